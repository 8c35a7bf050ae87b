#include "invocation.hpp"
#include "man_page.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/ranges.h>

#include <bit>

namespace affinity::command {
namespace {

using detail::in_quotes;

constexpr const char* usage = R"(affinity: the right GPU for every rank, and a fair share of its memory.

  affinity show [OPTIONS]                   under a launcher: print the live map, findings and verdict
  affinity plan FILE [OPTIONS]              the same from a snapshot, on any machine; - is standard input
  affinity plan --nodes N ... [OPTIONS]     the same for a job that you describe
  affinity exec [OPTIONS] -- PROGRAM ...    place this rank, set its environment and run the program
  affinity top [--json]                     your ranks on this node's GPUs, and what they hold
)";

constexpr const char* footer =
    R"(AFFINITY_BIND, AFFINITY_NIC, AFFINITY_ENFORCE, AFFINITY_PROGRAM_PICKS and AFFINITY_LOG give those flags' defaults.
A switch is turned off as --no-sharing. Sizes are written as 1000M, 1.5GiB, 2GB or 10%.
Exit status: 0 for a valid plan, 1 for none, 2 for bad input or usage. exec gives the program's own,
or 126 if it cannot be run and 127 if it is not found.)";

constexpr std::array<std::pair<verb, std::string_view>, 4> verb_names{
    {{show_verb, "show"}, {plan_verb, "plan"}, {exec_verb, "exec"}, {top_verb, "top"}}};

constexpr std::array<std::string_view, 5> site_defaults{"bind", "nic", "enforce", "program-picks", "log"};

/// Options that only a program's own `device_context` can act on.
constexpr std::array<std::string_view, 5> library_only{"adopt_device", "reserve", "pinned_limit", "blocking_streams",
                                                       "check"};

/// An error names `source`: the flag or variable that the user wrote.
template <class Read>
auto read_from(const std::string& source, const std::string& text, Read read) {
    try {
        return read(text);
    } catch (const bad_option& failure) {
        throw bad_option{fmt::format("{}={}: {}", source, in_quotes(text), failure.what())};
    }
}

bool has(std::span<const std::string_view> names, std::string_view name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

/// "show and plan".
std::string names_of(unsigned verbs) {
    std::string names;
    for (const auto& [action, name] : verb_names)
        if ((verbs & action) != 0) detail::append_item(names, verbs < 2 * action ? " and " : ", ", name);
    return names;
}

std::string with_replaced(std::string_view name, char from, char to) {
    std::string text = detail::lower_case(detail::trimmed(name));
    std::replace(text.begin(), text.end(), from, to);
    return text;
}

std::string read_path(std::string_view text) {
    if (text.empty()) throw bad_option{"expected a file name."};
    return std::string{text};
}
std::size_t read_gpu_memory(std::string_view text) {
    const detail::parsed_size size = detail::parse_size(text);
    if (size.percent || size.bytes < detail::mib) throw bad_option{"expected a size of 1 MiB or more, as in 80GiB."};
    return size.bytes;
}
bool read_sees_all(std::string_view text) {
    const std::string word = detail::lower_case(detail::trimmed(text));
    if (word != "all" && word != "own") throw bad_option{"expected all or own."};
    return word == "all";
}
program_picks read_program_picks(std::string_view text) {
    const std::string word = with_replaced(text, '_', '-');
    if (word != "zero" && word != "local-rank" && word != "rank")
        throw bad_option{"expected zero, local-rank or rank."};
    return word == "zero" ? program_picks::zero : word == "rank" ? program_picks::rank : program_picks::local_rank;
}

/// Declares the flags to CLI11, which stores their values in `call`.
class command_line {
public:
    command_line(invocation& call, const detail::environment& variables) : call_{call}, variables_{variables} {
        using detail::read_count;
        parser.footer(footer);
        parser.get_formatter()->column_width(30);
        parser.set_help_flag("-h,--help", "print this text");
        parser.allow_extras()->prefix_command(call.action == exec_verb)->option_defaults()->ignore_case()->take_all();
        parser.add_flag("-V,--version", call.version, "print the version, and what this build supports");
        parser.add_flag("--man")->description("print this text as a man page");

        verbs_ = show_verb | plan_verb | exec_verb;
        add("strict", call.strict, "treat warnings as no valid plan");
        add("bind", call.bind, "give each rank cores of its own near its GPU");
        add("nic", call.nic, "give each rank the nearest fabric NICs");
        add("topology", "FILE", call.topology_file, read_path, "take the node from lstopo's XML");
        verbs_ = show_verb | plan_verb | top_verb;
        add("json", call.json, "print JSON");
        verbs_ = show_verb | plan_verb;
        add("svg", "FILE", call.svg, read_path, "draw the plan; - is standard output");
        add("save", "FILE", call.save, read_path, "keep the snapshot; - is standard output");
        add("all", call.all, "show every node and finding, without folding");
        verbs_ = show_verb | exec_verb | top_verb;
        add("simulate", "FILE", call.simulate, read_path,
            "use a simulated machine: rank i plays the snapshot's i-th rank");
        verbs_ = show_verb;
        add("no-mpi", call.no_mpi, "meet without MPI; each node prints its own map");
        add("transfers", call.transfers, "also measure transfers between the ranks' GPUs");
        verbs_ = plan_verb;
        what_if& shape = call.shape;
        add("nodes", "N", shape.nodes, read_count<1, 1'000'000>, "what if: so many nodes (1)");
        add("ranks-per-node", "N", shape.ranks_per_node, read_count<1, detail::most_local_ranks>,
            "what if: ranks on each (one for each GPU)");
        add("gpus-per-node", "N", shape.gpus_per_node, read_count<0, detail::most_devices>,
            "what if: GPUs on each (4, or the topology's)");
        add("memory", "SIZE", shape.memory, read_gpu_memory, "what if: memory of each GPU (80GiB, or the topology's)");
        add("visible", "all|own", shape.sees_all, read_sees_all,
            "what if: a rank sees all of its node's GPUs, or only its own (all)");
        add("exclusive", "", shape.exclusive, detail::read_switch, "what if: the GPUs are in Exclusive Process mode");
        verbs_ = exec_verb;
        add("keep-peers", call.keep_peers, "leave the other GPUs visible, after the rank's own");
        add("program-picks", "HOW", call.picks, read_program_picks,
            "the device that the program takes: zero, local-rank or rank (by the launcher)");
        add("virtual-local-rank", call.virtual_local_rank,
            "set LOCAL_RANK to the rank's device, for more workers than GPUs");
        add("enforce", call.enforce, "hold the program to its budget");
        add("log", "FILE", call.log, read_path, "append a JSON line for each rank, with its budget, peak and refusals");
        for (const detail::option_entry& entry : detail::option_table) add(entry);
    }

    CLI::App parser{usage, "affinity COMMAND"};
    std::vector<std::string> names;
    std::vector<std::function<void()>> defaults; ///< each sets a flag that was not given from its variable

private:
    void add(const std::string& name, bool& flag, const char* help) { add(name, "", flag, detail::read_switch, help); }

    template <class Value, class Read>
    void add(const std::string& name, std::string_view value_name, Value& value, Read read, const char* help) {
        const bool applies = call_.action == no_verb || (verbs_ & call_.action) != 0;
        const std::string commands = names_of(verbs_);
        if (applies && has(site_defaults, name)) add_default(name, value, read);
        declare(
            name, value_name, help, applies ? "Flags of " + commands : "", [=, this, &value](const std::string& text) {
                given_.push_back(name);
                if (!applies)
                    throw bad_option{fmt::format("--{} is a flag of {}. Put that command before it.", name, commands)};
                value = read_from("--" + name, text, read);
            });
    }

    template <class Value, class Read>
    void add_default(const std::string& name, Value& value, Read read) {
        const std::string key = with_replaced(name, '-', '_');
        const std::string variable = detail::variable_name({key, {}, {}, {}, nullptr, nullptr});
        const std::string text{detail::unquoted(variables_.find(variable).value_or(""))};
        defaults.emplace_back([=, this, &value] {
            if (text.empty() || std::find(given_.begin(), given_.end(), name) != given_.end()) return;
            if (call_.action == plan_verb && call_.topology_file.empty()) return; // it has no node to divide
            value = read_from(variable, text, read);
        });
    }

    void add(const detail::option_entry& entry) {
        const std::string name = with_replaced(entry.name, '_', '-');
        const bool is_useless = call_.action == top_verb ? entry.name != "meeting_directory"
                                                         : call_.action == exec_verb && has(library_only, entry.name);
        const bool shown = !is_useless && (call_.action != plan_verb || detail::shapes_plan(entry));
        declare(name, entry.value_name, entry.help,
                shown ? "Options, which override variables such as AFFINITY_HEADROOM" : "",
                [this, name, is_useless, &entry](const std::string& text) {
                    if (is_useless && call_.action == top_verb)
                        throw bad_option{fmt::format("--{} means nothing to top. Leave it out.", name)};
                    if (is_useless)
                        throw bad_option{fmt::format("--{} can do nothing for an unmodified program. For one that uses "
                                                     "the library, set {}.",
                                                     name, detail::variable_name(entry))};
                    options trial;
                    detail::set_option(trial, entry, text, "--" + name);
                    call_.settings.push_back({&entry, text});
                });
    }

    /// A flag with no `value_name` is a switch, and one in no `group` is left out of the help.
    void declare(const std::string& name, std::string_view value_name, std::string_view help, const std::string& group,
                 const std::function<void(const std::string&)>& set) {
        const auto spell = [&](const std::string& spelling, const std::string& shown_in) {
            CLI::Option* option = value_name.empty() ? parser.add_flag(spelling) : parser.add_option(spelling);
            option->description(std::string{help})->type_name(std::string{value_name})->group(shown_in);
            option->take_all()->trigger_on_parse()->each([=](const std::string& text) {
                if (text.starts_with("--"))
                    throw bad_option{fmt::format("--{0} needs a value: --{0} {1}.", name, value_name)};
                set(text);
            });
        };
        spell(names.emplace_back("--" + name), group);
        if (name.find('-') != std::string::npos) spell("--" + with_replaced(name, '-', '_'), "");
        if (value_name.empty()) spell("!--no-" + name, "");
    }

    invocation& call_;
    const detail::environment& variables_;
    std::vector<std::string> given_;
    unsigned verbs_ = 0; ///< that take the flags being declared
};

void read_operands(invocation& call, const command_line& flags) {
    bool may_be_flag = true;
    for (const std::string& word : flags.parser.remaining()) {
        if (may_be_flag && word == "--") {
            may_be_flag = false;
        } else if (may_be_flag && word.size() > 1 && word.starts_with('-')) {
            const std::string name = word.substr(0, word.find('='));
            throw bad_option{fmt::format("unknown flag {}. Did you mean {}? `affinity --help` lists them all.",
                                         in_quotes(name), detail::nearest(name, flags.names))};
        } else {
            call.operands.push_back(word);
            may_be_flag &= call.action != exec_verb;
        }
    }
}

void validate(const invocation& call) {
    const std::size_t most_operands = call.action == plan_verb ? 1 : call.action == exec_verb ? SIZE_MAX : 0;
    if (call.action == no_verb)
        throw bad_option{"name a command: show, plan, exec or top. `affinity --help` has examples."};
    if (call.operands.size() > most_operands)
        throw bad_option{fmt::format("unexpected argument {}. {}", detail::in_quotes(call.operands[most_operands]),
                                     call.action == plan_verb
                                         ? "plan takes one snapshot, and a value with a space needs quotes."
                                         : "To replay a snapshot, use `affinity plan FILE`.")};
    if (call.action == exec_verb && call.operands.empty())
        throw bad_option{"exec needs a program: affinity exec -- PROGRAM [ARGUMENT...]"};
    const bool describes_job = call.shape != what_if{} || (call.operands.empty() && !call.topology_file.empty());
    if (call.action == plan_verb && call.operands.empty() != describes_job)
        throw bad_option{"plan needs either a snapshot (a file, or - for standard input) or what-if flags such as "
                         "--nodes 2 --ranks-per-node 8 --topology node.xml, and not both."};
    if (call.action == plan_verb && (call.bind || call.nic) && call.topology_file.empty())
        throw bad_option{"plan needs --topology FILE for --bind and --nic. Run `lstopo node.xml` on a compute node."};
    if (int{call.json} + int{call.svg == "-"} + int{call.save == "-"} > 1)
        throw bad_option{"only one of --json, --svg - and --save - can have standard output. Name a file."};
    if (!call.svg.empty() && call.svg == call.save)
        throw bad_option{"--svg and --save name the same file. Give each its own."};
}

} // namespace

invocation parse_arguments(std::span<const std::string_view> words, const detail::environment& variables) {
    invocation call;
    std::vector<std::string> rest{words.rbegin(), words.rend()}; // as CLI11 takes them
    if (!rest.empty() && !rest.back().starts_with('-')) {
        std::vector<std::string> verbs;
        for (const auto& [action, name] : verb_names)
            if (verbs.emplace_back(name) == rest.back()) call.action = action;
        if (call.action == no_verb && rest.back() != "help")
            throw bad_option{fmt::format("unknown command {}. Did you mean {}? The commands are {}.",
                                         in_quotes(rest.back()), detail::nearest(rest.back(), verbs),
                                         fmt::join(verbs, ", "))};
        call.action == no_verb ? static_cast<void>(rest.back() = "--help") : rest.pop_back();
    }
    command_line flags{call, variables};
    try {
        flags.parser.parse(rest);
    } catch (const CLI::CallForHelp&) {
        return {.help = flags.parser.help()};
    } catch (const CLI::ParseError& failure) {
        throw bad_option{detail::printable(failure.what()) + ". `affinity --help` lists the flags."};
    }
    if (flags.parser.count("--man") > 0) return {.help = man_page(flags.parser)};
    read_operands(call, flags);
    if (call.version) return call;
    for (const auto& set_default : flags.defaults) set_default();
    validate(call);
    return call;
}

} // namespace affinity::command
