#pragma once

#include <affinity/core/group/gathering_channel.hpp>
#include <affinity/core/runtime/any_device.hpp>
#include <affinity/core/system/find_launch.hpp>
#include <affinity/core/system/node_reader.hpp>
#include <affinity/core/system/process_limit.hpp>
#include <affinity/core/system/scheduler_grant.hpp>

// Builds this rank's record, without creating a context.
namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] inline rank_record describe_host(const any_backend& runtime, const options& settings,
                                               const membership& member, const environment& variables) {
    rank_record record{.rank = member.job_rank,
                       .wishes = settings,
                       .backend = std::string{runtime.name()},
                       .masks = visibility_masks(variables),
                       .partial = member.partial,
                       .estimated = member.estimated,
                       .shards = slurm_shards(variables)};
    runtime.node().name(record);
    runtime.node().locate_rank(record, variables);
    if (record.wishes.threads == 0) record.wishes.threads = openmp_threads(variables);
    // Headroom for each thread needs a count: OpenMP's default.
    if (record.wishes.threads == 0 && !to_string(settings.headroom_per_thread).empty())
        record.wishes.threads = static_cast<int>(rank_cpus(variables).size());
    try {
        record.launcher = launch_of_process(variables, settings).source;
    } catch (const bad_option&) { // a group that depends on the launcher has thrown this already
    }
    return record;
}

/// Gives the rank its account, and the path of the claims file; none if it takes no claim.
[[nodiscard]] inline std::string open_account(const node_reader& node, rank_record& record, const options& settings,
                                              const environment& variables) {
    if (!settings.claims || record.devices.empty()) return "";
    std::string path;
    try {
        path = node.claims_path(settings, variables);
    } catch (const group_error& failure) {
        const std::string_view text = failure.what();
        record.claims_fault = text.substr(0, text.rfind(". Set "));
        return "";
    }
    const inherited_account inherited = account_in(variables);
    record.process = node.process_key();
    record.account = inherited.path == path ? inherited.account : record.process;
    return path;
}

/// A group may be smaller than its launcher says, as when another MPI's `mpirun` has started the program. A rank
/// that is then alone prefers the GPU of its launcher's local rank, unless `exec` has put its own first.
inline void note_partial_launch(rank_record& record, int neighbours, const options& settings,
                                const environment& variables) {
    attempt([&] {
        const launch found = launch_of_process(variables, settings);
        if (record.estimated || found.local_size <= neighbours) return;
        record.partial = true;
        if (neighbours == 1 && !variables.has("AFFINITY_SHARING_COUNT"))
            record.launcher_rank = found.local_rank.value_or(0);
    });
}

/// A grant's numbers count all of the node's GPUs, so they mean nothing where a cgroup hides some.
inline void apply_scheduler_grant(const node_reader& node, rank_record& record, const environment& variables) {
    const std::optional<scheduler_grant> named = read_scheduler_grant(variables, record.hostname);
    if (!named || (!named->indices.empty() && !node.is_whole_node(record.devices))) return;
    record.granted = granted_ordinals(*named, record.devices);
    if (record.granted.size() == record.devices.size()) record.granted.clear();
}

/// A rank that wants no device asks no driver. One that has no driver says so in its record, for the plan to report.
inline void list_devices(any_backend& runtime, rank_record& record, const environment& variables, bool read_usage) {
    if (record.wishes.devices == 0) return;
    try {
        record.devices = runtime.node().list_devices(runtime, read_usage);
    } catch (const no_device& failure) {
        record.fault = failure.what();
        return;
    }
    apply_scheduler_grant(runtime.node(), record, variables);
    read_process_limits(record, variables);
    if (!record.wishes.adopt_device) return;
    const std::optional<int> current = runtime.current_ordinal();
    if (!current)
        throw bad_option{"the option adopt_device is on, but the calling thread has no current GPU. Set the device "
                         "first, or turn the option off."};
    record.bound = {*current};
}

} // namespace AFFINITY_NAMESPACE::detail
