#pragma once

#include <affinity/core/placement/layout_findings.hpp>
#include <affinity/core/placement/place.hpp>

// Findings about where the ranks' CPUs are.
namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] inline bool is_far(const rank_record& record, const device_info& device) {
    return device.numa && !record.numa.empty() && !is_among(device.numa, record.numa) &&
           distance_between(record, device) != gpu_distance::own_cpus;
}

[[nodiscard]] inline bool has_far_device(const node_plan& plan) {
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
        for (const assignment& given : plan.ranks[rank].assignments)
            if (is_far(plan.records[rank], plan.entry(rank, given))) return true;
    return false;
}

/// The node's records if every rank saw all of its GPUs.
[[nodiscard]] inline std::vector<rank_record> with_all_gpus_visible(const node_plan& plan) {
    std::vector<rank_record> node = plan.records;
    for (std::size_t rank = 0; rank < node.size(); ++rank) {
        const std::vector<std::size_t>& seen = plan.hardware.of_entry[rank];
        std::vector<device_info>& devices = node[rank].devices;
        for (std::size_t device = 0; device < plan.hardware.devices.size(); ++device) {
            if (std::find(seen.begin(), seen.end(), device) != seen.end()) continue;
            device_info& added = devices.emplace_back(plan.first_entry(plan.hardware.devices[device]));
            added.ordinal = most_devices + static_cast<int>(device); // after the rank's own
            added.processes.clear();                                 // the rank that listed them may be one of them
        }
    }
    return node;
}

/// Advises showing all GPUs only if a trial placement then has no far GPU. Moving the CPUs always works.
[[nodiscard]] inline std::string_view far_device_fix(const node_plan& plan) {
    constexpr std::size_t largest_trial = 1024; // ranks times GPUs
    bool some_hidden = false;
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
        some_hidden |= !plan.ranks[rank].assignments.empty() && !sees_all_gpus(plan, rank);
    if (some_hidden && plan.ranks.size() * plan.hardware.devices.size() <= largest_trial) {
        work_limit work;
        const node_plan trial = place(with_all_gpus_visible(plan), work);
        if (trial.first_error() == nullptr && !has_far_device(trial)) return show_all_gpus;
    }
    return "Bind each rank to the CPUs of its GPU's NUMA node: start the program through `affinity exec --bind`, with "
           "the launcher's own binding off. The job must have CPUs there.";
}

inline void diagnose_far_device(node_plan& plan, std::size_t rank, const assignment& given, std::string_view fix) {
    if (is_far(plan.records[rank], plan.entry(rank, given)))
        plan.note(plan.records[rank].rank, "far_device", severity::warning,
                  "the rank's GPU is on another NUMA node than its CPUs.", fix);
}

/// Ascending.
[[nodiscard]] inline std::vector<int> numa_nodes_with_gpus(const node_plan& plan) {
    std::vector<int> nodes;
    if (std::none_of(plan.records.begin(), plan.records.end(),
                     [](const rank_record& record) { return record.numa.size() > 1; }))
        return nodes; // only ranks on several NUMA nodes need the list
    for (const physical_device& device : plan.hardware.devices)
        if (const std::optional<int> numa = plan.first_entry(device).numa) nodes.push_back(*numa);
    return sorted_set(nodes);
}

inline void diagnose_unbound_rank(node_plan& plan, std::size_t rank, std::span<const int> gpu_numa_nodes) {
    const rank_record& record = plan.records[rank];
    const std::vector<assignment>& assignments = plan.ranks[rank].assignments;
    int spanned = 0;
    bool beyond_own_gpus = false;
    for (const int numa : record.numa) {
        if (!std::binary_search(gpu_numa_nodes.begin(), gpu_numa_nodes.end(), numa)) continue;
        ++spanned;
        beyond_own_gpus |= std::none_of(assignments.begin(), assignments.end(),
                                        [&](const assignment& given) { return plan.entry(rank, given).numa == numa; });
    }
    if (spanned > 1 && beyond_own_gpus)
        plan.note(
            record.rank, "cpus_unbound", severity::note,
            "the rank's CPUs span several NUMA nodes that have GPUs, so its threads and memory may be far from its "
            "GPU.",
            "Start the program through `affinity exec --bind`, or let the launcher bind each rank to one NUMA node.");
}

} // namespace AFFINITY_NAMESPACE::detail
