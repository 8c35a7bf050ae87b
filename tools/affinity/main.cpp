#include "dry_run.hpp"
#include "live.hpp"

#include <affinity/core/system/environment.hpp>

#include <cstdio>

namespace affinity::command {
namespace {

/// The variables that shape a plan, then the flags that override them.
std::vector<option_value> settings_in_force(const invocation& call, const detail::environment& variables) {
    std::vector<option_value> settings;
    for (const detail::option_entry& entry : detail::option_table) {
        const std::string_view text = detail::trimmed(variables.find(detail::variable_name(entry)).value_or(""));
        const bool overridden = std::any_of(call.settings.begin(), call.settings.end(),
                                            [&](const option_value& given) { return given.entry == &entry; });
        if (!detail::shapes_plan(entry) || text.empty() || overridden) continue;
        options trial;
        detail::set_option(trial, entry, text, detail::variable_name(entry));
        settings.push_back({&entry, std::string{text}});
    }
    settings.insert(settings.end(), call.settings.begin(), call.settings.end());
    return settings;
}

void protect_input(const std::string& input, const invocation& call) {
    struct stat read {};
    struct stat written {};
    for (const std::string& output : {call.svg, call.save})
        if (::stat(input.c_str(), &read) == 0 && ::stat(output.c_str(), &written) == 0 && S_ISREG(read.st_mode) &&
            read.st_dev == written.st_dev && read.st_ino == written.st_ino)
            throw bad_option{detail::in_quotes(output) + " is being read. Write to another file."};
}

exit_status plan_command(const invocation& call) {
    const auto variables = detail::environment::of_process();
    std::fputs(detail::unknown_variable_warnings(variables).c_str(), stderr);
    const std::vector<option_value> settings = settings_in_force(call, variables);
    if (!call.operands.empty()) protect_input(call.operands.front(), call);
    return present(dry_run(call, settings), call);
}

exit_status run(const invocation& call) {
    if (!call.help.empty() || call.version) {
        print(!call.help.empty() ? call.help : fmt::format("{}\n{}\n", release_name(), build_description()));
        return valid_plan;
    }
    protect_input(call.simulate, call);
    protect_input(call.topology_file, call);
    if (call.action == top_verb) return top(call);
    return call.action == plan_verb ? plan_command(call) : call.action == show_verb ? show(call) : exec(call);
}

} // namespace
} // namespace affinity::command

int main(int count, char** arguments) {
    using namespace affinity::command;
    invocation call;
    try {
        call = parse_arguments(std::vector<std::string_view>(arguments + std::min(count, 1), arguments + count),
                               affinity::detail::environment::of_process());
        return run(call);
    } catch (const std::exception& failure) {
        present_failure(failure, call);
        return status_of(failure);
    }
}
