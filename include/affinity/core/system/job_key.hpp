#pragma once

#include <affinity/core/system/launcher.hpp>
#include <affinity/core/system/node.hpp>
#include <affinity/core/system/process.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The variables that give this process its rank, as NAME=value. A wrapper script around it has them too.
[[nodiscard]] inline std::vector<std::string> rank_entries(const launch& found, const environment& variables) {
    std::vector<std::string_view> names{"AFFINITY_LOCAL_RANK"};
    if (const launcher* row = found.by) {
        names = {row->local_rank, row->local_size, row->world_rank, row->world_size, row->marker};
        // `affinity exec --virtual-local-rank` changes the launcher's variable, so a script around it has another
        // value.
        if (variables.has("AFFINITY_SHARING_COUNT") && number_if_any(variables, row->local_rank) != found.local_rank)
            names.erase(names.begin());
    }
    std::vector<std::string> entries;
    for (const std::string_view name : names)
        if (const auto value = variables.find(name)) entries.push_back(formatted("{}={}", name, *value));
    return entries;
}

/// The launcher's process on this node: the nearest ancestor, from `process` up, that was
/// not itself started with all of `entries`. That looks through wrapper scripts. Nothing where a container hides it.
[[nodiscard]] inline std::optional<process_id> launcher_process(std::span<const std::string> entries, int process,
                                                                const std::string& root = "") {
    for (int depth = 0; process > 0 && depth < 64 && !entries.empty(); ++depth) {
        const auto status = status_of(process, root);
        if (!status) break;
        const std::vector<std::string> inherited = environment_of(process, root).entries;
        for (const std::string& entry : entries)
            if (std::find(inherited.begin(), inherited.end(), entry) == inherited.end()) return status->id;
        process = status->parent;
    }
    return std::nullopt;
}

/// The same text for the ranks of one launch on one node, and for no one else's.
[[nodiscard]] inline std::string job_key(const launch& found, const environment& variables, const options& settings) {
    if (!settings.meeting_name.empty()) return "name " + settings.meeting_name;
    if (found.by != nullptr && found.job_is_unique) return formatted("{} {}", found.by->key, found.job);
    if (const auto process = launcher_process(rank_entries(found, variables), ::getppid()))
        return formatted("process {} started {} {}", process->number, process->start_time, found.job);
    throw bad_option{"nothing tells this job from others on the node: the launcher gives no job id, and its process "
                     "cannot be seen from here. Set AFFINITY_MEETING_NAME to a name that only this job's ranks use."};
}

/// A file name for `key`. It includes the node, since the folder may be on a shared file system.
[[nodiscard]] inline std::string job_file_name(std::string_view key) {
    const std::string boot = boot_id();
    return formatted("{:016x}", stable_hash((boot.empty() ? host_name() : boot) + std::string{key}));
}

} // namespace AFFINITY_NAMESPACE::detail
