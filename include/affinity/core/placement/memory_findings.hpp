#pragma once

#include <affinity/core/placement/shares.hpp>

// Findings about the size of the ranks' budgets.
namespace AFFINITY_NAMESPACE::detail {

inline void diagnose_integrated_memory(node_plan& plan, std::size_t rank, const assignment& given) {
    if (!plan.is_integrated(given)) return;
    const bool by_default = leaves_host_a_part(plan, rank, given);
    plan.note(plan.records[rank].rank, "integrated_memory", severity::note,
              by_default
                  ? "the GPU shares its memory with the host, which keeps at least an eighth, and none is reserved."
                  : "the GPU shares its memory with the host, so none is reserved.",
              by_default ? "If the program needs more on the host, set AFFINITY_FRACTION."
                         : "Check that the budget leaves the host the memory that the program needs there.");
}

/// Whether the rank has nearly all of its quota. Its own context may take the rest.
[[nodiscard]] inline bool has_its_quota(const node_plan& plan, std::size_t rank, const assignment& given) {
    const std::optional<std::size_t> quota = quota_of(plan, rank, given);
    return quota && given.share_bytes + std::min(*quota / 2, std::max(*quota / 10, assumed_context_bytes)) >= *quota;
}

/// Whether claims that report what they hold account for over half of `bytes`.
[[nodiscard]] inline bool is_mostly_claimed(const node_plan& plan, const assignment& given, std::size_t bytes) {
    std::size_t claimed = 0;
    for (const gpu_claim& claim : plan.claims())
        if (!claim.idle && claim.terms.memory == given.claim.memory)
            claimed += claim.terms.held_bytes + claim.terms.context_bytes;
    return 2 * claimed > bytes;
}

inline void diagnose_low_free_memory(node_plan& plan) {
    std::vector<std::size_t> held(plan.hardware.devices.size());
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
        for (const assignment& given : plan.ranks[rank].assignments)
            held[given.device] += plan.entry(rank, given).held_bytes;
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        const rank_record& record = plan.records[rank];
        for (const assignment& given : plan.ranks[rank].assignments) {
            const physical_device& device = plan.device(given);
            const std::size_t taken =
                minus_or_zero(device.total_bytes, device.free_bytes + held[given.device] + device.own_bytes);
            if (2 * taken <= device.total_bytes || record.enforced || has_its_quota(plan, rank, given) ||
                is_mostly_claimed(plan, given, taken))
                continue;
            const std::size_t contexts = static_cast<std::size_t>(given.sharers) * assumed_context_bytes;
            if (given.sharers > 1 && 2 * contexts > taken &&
                (!device.usage_was_read || 2 * device.others_bytes.value_or(0) < taken)) {
                plan.note(
                    record.rank, "low_free_memory", severity::warning,
                    "over half of the rank's GPU is already taken, mostly by the contexts of the ranks that share it.",
                    "Start fewer ranks on each GPU, with more threads each.");
            } else {
                plan.note(record.rank, "low_free_memory", severity::warning,
                          "over half of the rank's GPU is already taken by something else.",
                          has_own_memory_limit(record)
                              ? "Look for other processes with nvidia-smi or rocm-smi."
                              : "Look for other processes with nvidia-smi or rocm-smi. Jobs of different users can "
                                "divide a GPU with AFFINITY_QUOTA.");
            }
        }
    }
}

/// Findings for a share that is probably not what the user meant.
inline void diagnose_share(node_plan& plan, std::size_t rank, const assignment& given) {
    const rank_record& record = plan.records[rank];
    if (record.enforced) return;
    const std::optional<std::size_t> quota = quota_of(plan, rank, given);
    if (quota && !has_its_quota(plan, rank, given))
        plan.note(
            record.rank, "quota_not_met", severity::warning,
            formatted("the rank's quota is {}, but less than that is left for it on its GPU.", format_bytes(*quota)),
            "Lower the quotas on this GPU until they fit together, and give every job that uses it one.");
    const bool limited = has_own_memory_limit(record) || plan.entry(rank, given).limit_bytes > 0;
    if (record.shards > 0 && !limited)
        plan.note(
            record.rank, "gpu_sharded", severity::warning,
            formatted("Slurm gave the job {} of a GPU that other jobs may use, but the budget counts on all of its "
                      "free memory.",
                      counted(static_cast<std::size_t>(record.shards), "shard")),
            "Set AFFINITY_QUOTA (--quota) to each rank's part of the GPU, such as 25% for one shard of four.");
    if (record.estimated && !record.visibility_known && given.sharers > 1 && !has_its_quota(plan, rank, given) &&
        plan.entry(rank, given).limit_bytes == 0)
        plan.note(record.rank, "sharing_unknown", severity::note,
                  formatted("the launcher does not say which GPUs the other ranks see, so {} ranks are counted on this "
                            "one. If the rank has it to itself, that costs it about {}.",
                            given.sharers,
                            format_bytes(given.share_bytes * static_cast<std::size_t>(given.sharers - 1))),
                  "Call exchange_to_verify() as soon as the program has a communicator, or start with local_group.");
}

/// "python3 (pid 4711, 10.0 GiB), pid 815 (512 MiB)", or nothing where no process is known.
[[nodiscard]] inline std::string process_list_text(std::span<const gpu_process> processes) {
    constexpr int most_named = 3;
    std::string text;
    int named = 0;
    for (const gpu_process& next : processes) {
        if (next.pid <= 0) continue;
        if (named++ == most_named) return text + " and more";
        std::string details = next.name.empty() ? "" : formatted("pid {}", next.pid);
        if (next.bytes > 0) append_item(details, ", ", format_bytes(next.bytes));
        append_item(text, ", ", next.name.empty() ? formatted("pid {}", next.pid) : printable(next.name, 40));
        if (!details.empty()) text += " (" + details + ')';
    }
    return text;
}

inline void diagnose_other_processes(node_plan& plan) {
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        for (const assignment& given : plan.ranks[rank].assignments) {
            const physical_device& device = plan.device(given);
            const std::size_t bytes = device.others_bytes.value_or(0);
            // Free memory alone also lacks the driver's part and the contexts.
            const std::size_t contexts = static_cast<std::size_t>(given.sharers) * assumed_context_bytes;
            const bool is_low_free_memory = 2 * bytes > device.total_bytes && !has_its_quota(plan, rank, given);
            const bool evident = device.usage_was_read ? bytes >= evident_process_bytes
                                                       : bytes >= contexts + std::max(gib, device.total_bytes / 8) &&
                                                             !is_low_free_memory && !plan.is_integrated(given);
            if (!evident || is_mostly_claimed(plan, given, bytes)) continue;
            const std::string names = process_list_text(device.other_processes);
            plan.note(
                plan.records[rank].rank, "other_processes", severity::note,
                formatted("other processes hold {} of the rank's GPU{}{}.", format_bytes(bytes),
                          names.empty() ? "" : ": ", names),
                "The budget leaves out what they held at start-up. If they should not be there, end them; if they "
                "may grow, raise AFFINITY_HEADROOM.");
        }
    }
}

} // namespace AFFINITY_NAMESPACE::detail
