#pragma once

#include "flags.hpp"

// From the words of the command line to an `invocation`. Every mistake is a `bad_option`.
namespace affinity::command {

using word_list = std::span<const std::string_view>;

[[noreturn]] inline void refuse_unknown_flag(std::string_view word, verb action) {
    std::vector<std::string> known;
    for (const flag& entry : flags)
        if (action == no_verb || (entry.verbs & action) != 0) known.push_back("--" + std::string{entry.name});
    for (const option_entry& entry : option_table) known.push_back("--" + dashed(entry.name));
    const auto longer = std::find_if(
        known.begin(), known.end(), [&](const std::string& name) { return word.size() > 4 && name.starts_with(word); });
    throw bad_option{fmt::format("unknown flag {}. Did you mean {}? `affinity --help` lists them all.", in_quotes(word),
                                 longer != known.end() ? *longer : nearest(word, known))};
}

/// Whether the next word is the value of a switch, as in `--sharing off`, and not a file or a program.
[[nodiscard]] inline bool starts_with_switch_value(word_list rest, verb action) {
    return !rest.empty() && parse_switch(rest.front()).has_value() &&
           (action != exec_verb || std::find(rest.begin(), rest.end(), "--") != rest.end());
}

/// Applies the flag `word`, taking its value off the front of `rest` if it is there.
inline void apply_flag(invocation& call, std::string_view word, word_list& rest) {
    const auto equals = word.find('=');
    const std::string_view spelt = word.substr(0, equals);
    std::string name = word == "-h"              ? "help"
                       : word == "-V"            ? "version"
                       : spelt.starts_with("--") ? dashed(spelt.substr(2))
                                                 : "";
    const bool negated = name.starts_with("no-") && find_flag(name) == nullptr;
    if (negated) name.erase(0, 3);
    const flag* own = find_flag(name);
    const option_entry* entry = find_option(name);
    if (own == nullptr && entry == nullptr) refuse_unknown_flag(spelt, call.action);
    const std::string_view value_name = own != nullptr ? own->value_name : entry->value_name;
    if (negated && (!value_name.empty() || equals != std::string_view::npos)) refuse_unknown_flag(word, call.action);
    if (own != nullptr && (own->verbs & call.action) == 0 && name != "help" && name != "version")
        throw bad_option{fmt::format("--{} is a flag of {}. Put that command before it.", name, names_of(own->verbs))};

    std::string_view text = negated ? "0" : value_name.empty() ? "1" : "";
    if (equals != std::string_view::npos) {
        text = word.substr(equals + 1);
    } else if (value_name.empty() ? !negated && starts_with_switch_value(rest, call.action)
                                  : !rest.empty() && !rest.front().starts_with("--")) {
        text = rest.front();
        rest = rest.subspan(1);
    } else if (!value_name.empty() && name != "gpu") { // as in RELION, a bare --gpu is automatic
        throw bad_option{fmt::format("--{0} needs a value: --{0} {1}.", name, value_name)};
    }

    if (entry != nullptr) {
        options trial;
        set_option(trial, *entry, text, "--" + name);
        return call.settings.push_back({entry, std::string{text}});
    }
    try {
        own->set(call, text);
    } catch (const bad_option& failure) {
        throw bad_option{fmt::format("--{}={}: {}", name, in_quotes(text), failure.what())};
    }
}

inline void apply_verb(invocation& call, std::string_view word) {
    std::vector<std::string> known;
    for (const auto& [action, name] : verb_names) {
        if (word == name) call.action = action;
        known.emplace_back(name);
    }
    call.help |= word == "help";
    if (call.action == no_verb && word != "help")
        throw bad_option{fmt::format("unknown command {}. Did you mean {}? The commands are show, plan and exec.",
                                     in_quotes(word), nearest(word, known))};
}

inline void require_complete(const invocation& call) {
    const std::size_t most_operands = call.action == plan_verb ? 1 : call.action == show_verb ? 0 : SIZE_MAX;
    if (call.action == no_verb) throw bad_option{"name a command: show, plan or exec. `affinity --help` has examples."};
    if (call.operands.size() > most_operands)
        throw bad_option{fmt::format("unexpected argument {}. {}", in_quotes(call.operands[most_operands]),
                                     call.action == plan_verb
                                         ? "plan takes one snapshot, and a value with a space needs quotes."
                                         : "To replay a snapshot, use `affinity plan FILE`.")};
    if (call.action == exec_verb && call.operands.empty())
        throw bad_option{"exec needs a program: affinity exec -- PROGRAM [ARGUMENT...]"};
    if (call.action == plan_verb && call.operands.empty() == !call.imagined)
        throw bad_option{"plan needs either a snapshot (a file, or - for standard input) or what-if flags such as "
                         "--nodes 2 --ranks-per-node 8 --gpus-per-node 4, and not both."};
    if (int{call.json} + int{call.svg == "-"} + int{call.save == "-"} > 1)
        throw bad_option{"only one of --json, --svg - and --save - can have standard output. Name a file."};
    if (!call.svg.empty() && call.svg == call.save)
        throw bad_option{"--svg and --save name the same file. Give each its own."};
}

/// `words` are without the program's name. All that follows `--`, or the program of `exec`, is taken as it is.
[[nodiscard]] inline invocation parse_arguments(word_list words) {
    invocation call;
    bool only_operands = false;
    while (!words.empty()) {
        const std::string_view word = words.front();
        words = words.subspan(1);
        if (!only_operands && word == "--") {
            only_operands = true;
        } else if (!only_operands && word.size() > 1 && word.starts_with('-')) {
            apply_flag(call, word, words);
        } else if (call.action == no_verb) {
            apply_verb(call, word);
        } else {
            call.operands.emplace_back(word);
            only_operands |= call.action == exec_verb;
        }
    }
    if (!call.help && !call.version) require_complete(call);
    return call;
}

} // namespace affinity::command
