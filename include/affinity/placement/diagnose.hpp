#pragma once

#include <affinity/core/gpu_choice.hpp>
#include <affinity/placement/node_plan.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// What holds for a node as a whole, once its ranks are placed.
struct node_usage {
    std::vector<bool> used{}; ///< by device
    std::size_t used_count = 0;
    bool some_idle = false;
};

[[nodiscard]] inline node_usage usage_of(const node_plan& plan) {
    node_usage usage{std::vector<bool>(plan.hardware.devices.size())};
    for (const rank_plan& rank : plan.ranks)
        for (const grant& given : rank.grants) usage.used[given.device] = true;
    for (std::size_t device = 0; device < usage.used.size(); ++device) {
        if (usage.used[device]) ++usage.used_count;
        usage.some_idle |= !usage.used[device] && !plan.hardware.devices[device].prohibited;
    }
    return usage;
}

inline void diagnose_grant(node_plan& plan, std::size_t rank, const grant& given, bool some_idle) {
    const rank_record& record = plan.records[rank];
    const device_info& entry = plan.entry(rank, given);
    const physical_device& device = plan.device(given);
    const auto note = [&](std::string_view code, severity level, std::string_view message, std::string_view fix) {
        plan.note(record.rank, code, level, message, fix);
    };
    if (given.sharers > 1 && some_idle)
        note("idle_device", severity::warning, "ranks share a GPU while another on their node is unused.",
             "Let every rank see all GPUs (Slurm: --gpu-bind=none; unset CUDA_VISIBLE_DEVICES and its kin), and "
             "leave --gpu empty.");
    if (entry.numa && !record.numa.empty() && !is_near(record, entry))
        note("far_device", severity::warning, "the rank's GPU is on another NUMA node than its CPUs.",
             "Spread the ranks over the GPUs' NUMA nodes (Slurm: --ntasks-per-socket or --gpu-bind=closest; "
             "Open MPI: --map-by numa).");
    if (device.uncertain)
        note("identity_uncertain", severity::warning,
             "some GPUs cannot be told apart by UUID or PCI address, so the sharing count may be too high.",
             "Let every rank see all GPUs in the same order (Slurm: --gpu-bind=none).");
    if (given.sharers > 1)
        note("shared_device", severity::note, "several ranks share a GPU, and its memory is divided among them.",
             "If that is not meant, start one rank per GPU (Slurm: --ntasks-per-gpu=1). AFFINITY_SHARING=0 makes it "
             "an error.");
    if (plan.is_integrated(given))
        note("integrated_memory", severity::note,
             "the GPU shares its memory with the host, so by default half is planned on, and none is reserved.",
             "Set AFFINITY_FRACTION to give the GPU more or less.");
}

inline void diagnose_memory(node_plan& plan) {
    std::vector<std::size_t> held(plan.hardware.devices.size());
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
        for (const grant& given : plan.ranks[rank].grants) held[given.device] += plan.entry(rank, given).held_bytes;
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
        for (const grant& given : plan.ranks[rank].grants)
            if (2 * (plan.device(given).free_bytes + held[given.device]) < plan.device(given).total_bytes)
                plan.note(plan.records[rank].rank, "low_free_memory", severity::warning,
                          "over half of the rank's GPU is already taken by something else.",
                          "Look for other processes with nvidia-smi or rocm-smi, or ask for whole nodes (Slurm: "
                          "--exclusive). Separate launches can divide a GPU through AFFINITY_MEETING_NAME.");
}

inline void diagnose_record(node_plan& plan, const rank_record& record) {
    if (ends_in_empty_group(record.wishes.gpu))
        plan.note(record.rank, "choice_ignored", severity::warning,
                  "the explicit GPU choice ends in ':', which makes all of it automatic, as in RELION.",
                  "Remove the last ':' from --gpu (AFFINITY_GPU), or leave the value empty.");
    if (record.estimated)
        plan.note(record.rank, "sharing_estimated", severity::note,
                  "the sharing count is an estimate: it assumes that all of the node's ranks see the same GPUs.",
                  "Call exchange_to_verify() once the ranks can talk.");
    if (record.partial)
        plan.note(record.rank, "partial_group", severity::note,
                  "the group is only a part of the job, so the sharing count is a lower bound.",
                  "Make one context on all ranks that use GPUs, or set AFFINITY_FRACTION to leave room for the rest.");
}

/// Adds the warnings and notes that a placed and budgeted node deserves.
inline void diagnose(node_plan& plan) {
    const node_usage usage = usage_of(plan);
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        if (plan.ranks[rank].grants.empty()) continue;
        for (const grant& given : plan.ranks[rank].grants) diagnose_grant(plan, rank, given, usage.some_idle);
        std::size_t seen = 0;
        for (const std::size_t device : plan.hardware.of_entry[rank])
            if (usage.used[device]) ++seen;
        if (seen < usage.used_count)
            plan.note(plan.records[rank].rank, "peer_hidden", severity::note,
                      "ranks on one node cannot see each other's GPUs, so direct transfers may be off.",
                      "If they exchange GPU memory, show every rank all GPUs (Slurm: --gpus-per-node with "
                      "--gpu-bind=none, not --gpus-per-task).");
        diagnose_record(plan, plan.records[rank]);
    }
    diagnose_memory(plan);
}

} // namespace AFFINITY_NAMESPACE::detail
