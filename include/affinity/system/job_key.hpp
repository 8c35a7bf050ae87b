#pragma once

#include <affinity/system/launcher.hpp>
#include <affinity/system/node.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The launcher's process on this node, as its id and start time: the nearest ancestor that was not itself given
/// this rank's number, which looks through wrapper scripts. Nothing where a container hides it.
[[nodiscard]] inline std::optional<std::string> launcher_process(std::string_view rank_variable,
                                                                 const environment& variables) {
    const std::string inherited = fmt::format("{}={}", rank_variable, variables.find(rank_variable).value_or(""));
    for (int process = ::getppid(), depth = 0; process > 0 && depth < 64; ++depth) {
        const std::string status = read_small_file(fmt::format("/proc/{}/stat", process)).value_or("");
        // The fields after the program's name, which may itself hold spaces and brackets.
        const std::vector<std::string_view> fields = split(std::string_view{status}.substr(status.rfind(')') + 1), ' ');
        constexpr std::size_t parent = 2;
        constexpr std::size_t start_time = 20;
        if (fields.size() <= start_time) break;
        const std::string its_variables = read_small_file(fmt::format("/proc/{}/environ", process)).value_or("");
        const std::vector<std::string_view> entries = split(its_variables, '\0');
        if (std::find(entries.begin(), entries.end(), inherited) == entries.end())
            return fmt::format("process {} started {}", process, fields[start_time]);
        process = parse_number<int>(fields[parent]).value_or(0);
    }
    return std::nullopt;
}

/// The same text for the ranks of one launch on one node, and for no one else's.
[[nodiscard]] inline std::string job_key(const launch& found, const environment& variables, const options& wishes) {
    if (!wishes.meeting_name.empty()) return "name " + wishes.meeting_name;
    if (found.by != nullptr && found.by->job_is_unique && !found.job.empty())
        return fmt::format("{} {}", found.by->key, found.job);
    const auto process =
        launcher_process(found.by != nullptr ? found.by->local_rank : "AFFINITY_LOCAL_RANK", variables);
    if (process && (found.by != nullptr || variables.has("AFFINITY_LOCAL_RANK"))) return found.job + ' ' + *process;
    throw bad_option{"nothing tells this job from others on the node: the launcher gives no job id, and its process "
                     "cannot be seen from here. Set AFFINITY_MEETING_NAME to a name that only this job's ranks use."};
}

/// A file name for `key`. It includes the node, since the folder may be on a shared file system.
[[nodiscard]] inline std::string job_file_name(std::string_view key) {
    const std::string boot = boot_id();
    return fmt::format("{:016x}", stable_hash((boot.empty() ? host_name() : boot) + std::string{key}));
}

} // namespace AFFINITY_NAMESPACE::detail
