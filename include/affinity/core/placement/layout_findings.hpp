#pragma once

#include <affinity/core/placement/fitness.hpp>
#include <affinity/core/placement/mig.hpp>

// Findings about which rank has which GPU.
namespace AFFINITY_NAMESPACE::detail {

/// More ranks than this on a GPU without MPS get the finding `time_sliced`.
inline constexpr int most_time_sliced_ranks = 4;

/// The one fix for GPUs that ranks cannot see. No finding advises binding GPUs to tasks, which would undo it.
inline constexpr std::string_view show_all_gpus =
    "Let every rank see all GPUs (Slurm: --gpus-per-node with --gpu-bind=none, not --gpus-per-task; elsewhere, do not "
    "set CUDA_VISIBLE_DEVICES or the like for each rank).";

/// How a placed node's GPUs are used.
struct node_usage {
    std::vector<bool> used{}; ///< by device
    std::size_t used_count = 0;
    bool some_idle = false; ///< a GPU that is usable and fit has no rank and no claim
    bool only_mig_slices = true;
};

[[nodiscard]] inline node_usage usage_of(const node_plan& plan) {
    node_usage usage{std::vector<bool>(plan.hardware.devices.size())};
    for (const rank_plan& rank : plan.ranks)
        for (const assignment& given : rank.assignments) usage.used[given.device] = true;
    for (std::size_t device = 0; device < usage.used.size(); ++device) {
        if (usage.used[device]) ++usage.used_count;
        usage.only_mig_slices = usage.only_mig_slices && is_mig_slice(plan.first_entry(plan.hardware.devices[device]));
        const physical_device& each = plan.hardware.devices[device];
        usage.some_idle |= !usage.used[device] && each.is_fit() && each.claimed_by == 0;
    }
    return usage;
}

/// Whether the user or the program named the rank's GPUs.
[[nodiscard]] inline bool is_explicit(const rank_record& record) {
    return !record.bound.empty() || (!record.wishes.gpu.empty() && !parse_gpu_choice(record.wishes.gpu).empty());
}

/// The fix for a finding that an explicit choice causes.
[[nodiscard]] inline std::string_view explicit_choice_fix(const rank_record& record) {
    return record.bound.empty()
               ? "Name other GPUs in --gpu (AFFINITY_GPU), or leave it empty."
               : "The rank keeps the GPU that it already had. Make the device_context with all of the node's ranks, "
                 "before the program sets a device.";
}

[[nodiscard]] inline bool sees_all_gpus(const node_plan& plan, std::size_t rank) {
    return plan.records[rank].devices.size() == plan.hardware.devices.size();
}

inline void diagnose_idle_device(node_plan& plan, std::size_t rank, const assignment& given, const node_usage& usage) {
    if (given.sharers < 2 || !usage.some_idle) return;
    const rank_record& record = plan.records[rank];
    plan.note(record.rank, "idle_device", severity::warning, "ranks share a GPU while another on their node is unused.",
              is_explicit(record) ? explicit_choice_fix(record) : show_all_gpus);
}

inline void diagnose_identity(node_plan& plan, std::size_t rank, const assignment& given) {
    if (!plan.device(given).uncertain) return;
    const bool masked = !plan.records[rank].masks.empty() || !sees_all_gpus(plan, rank);
    plan.note(plan.records[rank].rank, "identity_uncertain", severity::warning,
              "some GPUs cannot be told apart by UUID or PCI address, so the sharing count may be too high.",
              masked ? show_all_gpus
                     : "The count is right if all ranks list the same GPUs in the same order. A newer driver may give "
                       "each GPU a UUID.");
}

inline void diagnose_sharing(node_plan& plan, std::size_t rank, const assignment& given, const node_usage& usage) {
    if (given.sharers < 2) return;
    const bool gpus_suffice = usage.some_idle || !unlisted_mig_slices(plan.records[rank]).empty();
    plan.note(plan.records[rank].rank, "shared_device", severity::note,
              "several ranks share a GPU, and its memory is divided among them.",
              gpus_suffice
                  ? "If that is not meant, follow the warning's fix. AFFINITY_SHARING=0 makes sharing an error."
                  : "If that is not meant, give each rank a GPU: start fewer ranks on a node, or ask for more "
                    "GPUs. AFFINITY_SHARING=0 makes sharing an error.");
}

inline void diagnose_hidden_peers(node_plan& plan, std::size_t rank, const node_usage& usage) {
    const std::vector<std::size_t>& seen = plan.hardware.of_entry[rank];
    const auto seen_in_use =
        std::count_if(seen.begin(), seen.end(), [&](std::size_t device) { return usage.used[device]; });
    if (static_cast<std::size_t>(seen_in_use) == usage.used_count) return;
    plan.note(plan.records[rank].rank, "peer_hidden", severity::note,
              "ranks on one node cannot see each other's GPUs, so direct transfers may be off.",
              usage.only_mig_slices
                  ? "MIG slices cannot exchange memory directly. If the ranks need that, ask for whole GPUs."
                  : show_all_gpus);
}

inline void diagnose_record(node_plan& plan, const rank_record& record) {
    if (ends_in_empty_group(record.wishes.gpu))
        plan.note(record.rank, "choice_ignored", severity::warning,
                  "the explicit GPU choice ends in ':', which makes all of it automatic, as in RELION.",
                  "Remove the last ':' from --gpu (AFFINITY_GPU), or leave the value empty.");
    if (record.estimated)
        plan.note(record.rank, "sharing_estimated", severity::note,
                  record.visibility_known
                      ? "the sharing count is an estimate, from what the launcher says of the ranks' GPUs."
                      : "the sharing count is an estimate: it assumes that all of the node's ranks see the same GPUs.",
                  "Call exchange_to_verify() as soon as the program has a communicator.");
    if (record.partial)
        plan.note(
            record.rank, "partial_group", severity::note,
            "the group is only a part of the job, so the sharing count is a lower bound.",
            has_own_memory_limit(record)
                ? "Make one device_context on all ranks that use GPUs, for an exact count."
                : "Make one device_context on all ranks that use GPUs, or set AFFINITY_QUOTA to leave room for the "
                  "other ranks.");
}

/// "a display card (Quadro P400, 0000:02:00.0, 2.00 GiB)".
[[nodiscard]] inline std::string unfit_text(const node_plan& plan, const physical_device& device) {
    const std::string_view kind = device.unfit == unfitness::full ? "a GPU that other processes have nearly filled"
                                  : device.unfit == unfitness::display_card ? "a display card"
                                  : device.unfit == unfitness::integrated
                                      ? "an integrated GPU"
                                      : "a GPU in Exclusive Process mode that another process has taken";
    const device_info& entry = plan.first_entry(device);
    std::string label = printable(entry.name, 40);
    if (!entry.pci.empty()) append_item(label, ", ", printable(canonical_pci(entry.pci), 20));
    append_item(label, ", ", format_bytes(device.total_bytes));
    return formatted("{} ({})", kind, label);
}

/// Warns where a rank is on a GPU that is unfit or outside the grant. A full one is `low_free_memory`.
inline void diagnose_choice(node_plan& plan, std::size_t rank, const assignment& given) {
    const rank_record& record = plan.records[rank];
    const physical_device& device = plan.device(given);
    if (!is_granted(record, given.ordinal))
        plan.note(record.rank, "device_not_granted", severity::warning,
                  "the rank was told to use a GPU that the scheduler did not give to this job.",
                  explicit_choice_fix(record));
    if (device.unfit == unfitness::taken) {
        plan.note(record.rank, "device_taken", severity::warning, "the rank is on " + unfit_text(plan, device) + '.',
                  is_explicit(record)
                      ? explicit_choice_fix(record)
                      : "Wait until that process ends, or ask the scheduler for a GPU of the job's own.");
    } else if (device.unfit > unfitness::full && !is_explicit(record)) {
        plan.note(record.rank, "unfit_device", severity::warning,
                  "the rank is on " + unfit_text(plan, device) + ", although the node has larger or discrete GPUs.",
                  sees_all_gpus(plan, rank)
                      ? "The other GPUs are taken, or too few: start the job on a node with more free GPUs. If this is "
                        "meant, set AFFINITY_ANY_GPU=1."
                      : std::string{show_all_gpus} + " If this is meant, set AFFINITY_ANY_GPU=1.");
    }
}

inline void diagnose_passed_over(node_plan& plan, const node_usage& usage) {
    const std::vector<physical_device>& devices = plan.hardware.devices;
    std::vector<std::string> messages; // by device; empty while no GPU was passed over
    for (std::size_t index = 0; index < devices.size(); ++index) {
        if (usage.used[index] || !devices[index].usable || devices[index].unfit == unfitness::none) continue;
        messages.resize(devices.size());
        messages[index] = unfit_text(plan, devices[index]) + " was passed over.";
    }
    for (std::size_t rank = 0; !messages.empty() && rank < plan.ranks.size(); ++rank) {
        if (plan.ranks[rank].assignments.empty() || is_explicit(plan.records[rank])) continue;
        for (const std::size_t device : plan.hardware.of_entry[rank])
            if (!messages[device].empty())
                plan.note(plan.records[rank].rank, "device_passed_over", severity::note, messages[device],
                          "To use it all the same, set AFFINITY_ANY_GPU=1 (--any-gpu), or name it in AFFINITY_GPU.");
    }
}

inline void diagnose_time_slicing(node_plan& plan, std::size_t rank, const assignment& given) {
    const rank_record& record = plan.records[rank];
    const device_info& entry = plan.entry(rank, given);
    if (given.sharers <= most_time_sliced_ranks || entry.mps) return;
    // AMD's GPUs run several processes at once, and have no MPS.
    if (record.backend == "HIP" || entry.name.starts_with("AMD")) return;
    plan.note(record.rank, "time_sliced", severity::note,
              "more than four ranks share a GPU without MPS, so their kernels take turns and never overlap.",
              "Start MPS before the job (nvidia-cuda-mps-control -d), or start fewer ranks with more threads each.");
}

inline void diagnose_mig_slices(node_plan& plan, std::size_t rank) {
    const rank_record& record = plan.records[rank];
    const std::size_t unlisted = unlisted_mig_slices(record).size();
    if (unlisted == 0) return;
    const bool shares = plan.ranks[rank].assignments.front().sharers > 1;
    plan.note(record.rank, "mig_slices_unlisted", shares ? severity::warning : severity::note,
              formatted("CUDA_VISIBLE_DEVICES names {} MIG slices, but the driver lists {} to a process{}.",
                        unlisted + record.devices.size(), record.devices.size(),
                        shares ? ", so ranks share a slice" : ""),
              "Start one rank for each slice, through `affinity exec`, which gives each rank a slice of its own.");
}

} // namespace AFFINITY_NAMESPACE::detail
