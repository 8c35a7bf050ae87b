#pragma once

#include <affinity/core/memory/memory_report.hpp>
#include <affinity/core/runtime/startup.hpp>

// What the plan means for this rank's context and pools.
namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] inline rank_summary summarize(const node_state& state) {
    rank_summary summary{.local_rank = static_cast<int>(state.local_rank),
                         .local_size = static_cast<int>(state.plan.ranks.size()),
                         .estimated = state.own.estimated,
                         .thread_map = state.mine().thread_map,
                         .findings = state.plan.findings};
    for (const assignment& given : state.mine().assignments)
        summary.devices.push_back(
            {state.plan.entry(state.local_rank, given), given.sharers + given.other_sharers, given.budget_bytes});
    return summary;
}

/// A reservation takes the budget that the rank has among all claims now, and keeps it.
inline void fix_share(claim_slot& slot, std::size_t budget) {
    slot.entitled.limit_bytes = budget;
    const std::size_t share = std::min(slot.entitled.rule.share_for(budget), slot.total_bytes);
    slot.terms.fixed_bytes = scaled(share, 1, slot.entitled.part_of_account) + 1;
}

/// Names the one setting that limits this budget.
[[nodiscard]] inline std::string larger_budget_advice(const node_state& state, const assignment& given) {
    const std::optional<std::size_t> cap = bytes_of(state.plan.node_options().cap, given.share_bytes);
    if (cap && *cap < given.entitled.limit_bytes + small_chunk) return "Or raise AFFINITY_CAP.";
    if (!to_string(state.settings.quota).empty()) return "Or raise AFFINITY_QUOTA.";
    if (given.sharers > 1 && state.own.estimated)
        return formatted("Or call exchange_to_verify(): that {} ranks share this GPU is an estimate.", given.sharers);
    if (given.sharers > 1) return formatted("Or start fewer than {} ranks on each GPU.", given.sharers);
    if (state.plan.node_options().fraction.value_or(1) < 1) return "Or raise AFFINITY_FRACTION.";
    return formatted("Or use more GPUs; lowering AFFINITY_HEADROOM would give at most {} more.",
                     format_bytes(minus_or_zero(given.share_bytes, given.entitled.limit_bytes)));
}

[[nodiscard]] inline pool_identity identify_pool(const node_state& state, const assignment& given) {
    const device_info& device = state.plan.entry(state.local_rank, given);
    return {formatted("rank {} on {}", state.own.rank, printable(state.own.hostname, 64)), to_string(device),
            device.total_bytes, given.sharers, larger_budget_advice(state, given)};
}

/// The least that the host and the rank's cgroups have available.
[[nodiscard]] inline std::size_t available_host_bytes(const std::vector<memory_limit>& limits) {
    auto bytes = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
    if (!limits.empty()) bytes = limits.front().available_bytes;
    for (const memory_limit& limit : limits) bytes = std::min(bytes, limit.available_bytes);
    return bytes;
}

/// One device's part of the node's limit on pinned memory, which is a quarter of `host_bytes` by default.
[[nodiscard]] inline std::size_t pinned_budget(const node_state& state, std::size_t host_bytes) {
    std::size_t ranks = 0;
    for (const rank_plan& rank : state.plan.ranks) ranks += rank.assignments.empty() ? 0U : 1U;
    const std::size_t limit = bytes_of(state.settings.pinned_limit, host_bytes).value_or(host_bytes / 4);
    return round_down(limit / ranks / state.mine().assignments.size(), block_alignment);
}

[[nodiscard]] inline std::string peak_text(const pool_identity& owner, const memory_statistics& device,
                                           const memory_statistics& pinned) {
    return formatted("affinity: {}, {}: peak {} in use and {} held, of a budget of {}; pinned peak {} of {}\n",
                     owner.rank, owner.device, format_bytes(device.peak_in_use), format_bytes(device.peak_held),
                     format_bytes(device.budget), format_bytes(pinned.peak_in_use), format_bytes(pinned.budget));
}

} // namespace AFFINITY_NAMESPACE::detail
