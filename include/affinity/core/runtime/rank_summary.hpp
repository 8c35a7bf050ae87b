#pragma once

#include <affinity/core/memory/memory_report.hpp>
#include <affinity/core/runtime/startup.hpp>

// What the plan means for this rank's context and pools.
namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] inline rank_summary summarize(const survey& known) {
    rank_summary summary{.local_rank = static_cast<int>(known.local_rank),
                         .local_size = static_cast<int>(known.plan.ranks.size()),
                         .estimated = known.own.estimated,
                         .thread_map = known.mine().thread_map,
                         .findings = known.plan.findings};
    for (const grant& given : known.mine().grants)
        summary.devices.push_back({known.plan.entry(known.local_rank, given), given.sharers, given.budget_bytes});
    return summary;
}

/// Names the one setting that limits this budget.
[[nodiscard]] inline std::string larger_budget_advice(const survey& known, const grant& given) {
    const std::optional<std::size_t> cap = bytes_of(known.plan.node_options().cap, given.share_bytes);
    if (cap && *cap < given.budget_bytes + small_chunk) return "Or raise AFFINITY_CAP.";
    if (!to_string(known.wishes.quota).empty()) return "Or raise AFFINITY_QUOTA.";
    if (given.sharers > 1 && known.own.estimated)
        return fmt::format("Or call exchange_to_verify(): that {} ranks share this GPU is an estimate.", given.sharers);
    if (given.sharers > 1) return fmt::format("Or start fewer than {} ranks on each GPU.", given.sharers);
    if (known.plan.node_options().fraction.value_or(known.plan.is_integrated(given) ? 0.5 : 1) < 1)
        return "Or raise AFFINITY_FRACTION.";
    return fmt::format("Or use more GPUs; lowering AFFINITY_HEADROOM would give at most {} more.",
                       format_bytes(minus_or_zero(given.share_bytes, given.budget_bytes)));
}

[[nodiscard]] inline pool_identity identify_pool(const survey& known, const grant& given) {
    const device_info& device = known.plan.entry(known.local_rank, given);
    return {fmt::format("rank {} on {}", known.own.rank, printable(known.own.hostname, 64)), to_string(device),
            device.total_bytes, given.sharers, larger_budget_advice(known, given)};
}

/// The least that the host and the rank's cgroups have available.
[[nodiscard]] inline std::size_t available_host_bytes(const std::vector<memory_limit>& limits) {
    auto bytes = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
    if (!limits.empty()) bytes = limits.front().available_bytes;
    for (const memory_limit& limit : limits) bytes = std::min(bytes, limit.available_bytes);
    return bytes;
}

/// One device's part of the node's limit on pinned memory, which is a quarter of `host_bytes` by default.
[[nodiscard]] inline std::size_t pinned_budget(const survey& known, std::size_t host_bytes) {
    std::size_t ranks = 0;
    for (const rank_plan& rank : known.plan.ranks) ranks += rank.grants.empty() ? 0U : 1U;
    const std::size_t limit = bytes_of(known.wishes.pinned_limit, host_bytes).value_or(host_bytes / 4);
    return round_down(limit / ranks / known.mine().grants.size(), block_alignment);
}

[[nodiscard]] inline std::string peak_text(const pool_identity& owner, const memory_statistics& device,
                                           const memory_statistics& pinned) {
    return fmt::format("affinity: {}, {}: peak {} in use and {} held, of a budget of {}; pinned peak {} of {}\n",
                       owner.rank, owner.device, format_bytes(device.peak_in_use), format_bytes(device.peak_held),
                       format_bytes(device.budget), format_bytes(pinned.peak_in_use), format_bytes(pinned.budget));
}

} // namespace AFFINITY_NAMESPACE::detail
