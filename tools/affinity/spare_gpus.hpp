#pragma once

#include <affinity/core/placement/plan.hpp>

// The GPUs that no rank of a launch needs. `exec` leaves them visible, since a task may start workers of its own.
namespace affinity::command {

/// By local rank: entries of its list of devices, in the order in which they follow its own.
using spare_list = std::vector<std::vector<std::size_t>>;

/// Deals each fit GPU that has no rank to the rank with the fewest, and of those to the nearest. Those that others have
/// claimed go last. A rank that has said which or how many it wants gets none.
[[nodiscard]] inline spare_list deal_spares(const detail::node_plan& plan) {
    spare_list spares(plan.ranks.size());
    const std::vector<detail::physical_device>& devices = plan.hardware.devices;
    const detail::node_usage usage = detail::usage_of(plan);
    std::vector<std::size_t> unused;
    for (std::size_t device = 0; device < devices.size(); ++device)
        if (!usage.used[device] && devices[device].is_fit()) unused.push_back(device);
    detail::sort_by(unused, [&](std::size_t device) { return devices[device].claimed_by; });
    for (const std::size_t device : unused) {
        std::optional<std::tuple<std::size_t, detail::gpu_distance, std::size_t, std::size_t>> best;
        for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
            const rank_record& record = plan.records[rank];
            const std::vector<std::size_t>& seen = plan.hardware.of_entry[rank];
            const auto entry = static_cast<std::size_t>(std::find(seen.begin(), seen.end(), device) - seen.begin());
            if (plan.ranks[rank].assignments.empty() || record.wishes.devices != 1 || detail::is_explicit(record) ||
                entry == seen.size() || !detail::is_granted(record, record.devices[entry].ordinal))
                continue;
            const std::tuple offer{spares[rank].size(), detail::distance_between(record, record.devices[entry]), rank,
                                   entry};
            best = std::min(best.value_or(offer), offer);
        }
        if (best) spares[std::get<2>(*best)].push_back(std::get<3>(*best));
    }
    return spares;
}

/// What one rank would get on each of its spares, in their order, if it used them all.
[[nodiscard]] inline std::vector<detail::assignment> budget_spares(const detail::node_plan& plan, std::size_t rank,
                                                                   std::span<const std::size_t> spares) {
    if (spares.empty()) return {};
    detail::node_plan wider = plan;
    std::vector<detail::assignment>& assignments = wider.ranks[rank].assignments;
    for (const std::size_t entry : spares) {
        const std::size_t index = plan.hardware.of_entry[rank][entry];
        detail::physical_device& device = wider.hardware.devices[index];
        const std::size_t taken = device.others_bytes.value_or(0) + detail::assumed_context_bytes;
        device.free_bytes = std::min(device.free_bytes, detail::minus_or_zero(device.total_bytes, taken));
        assignments.push_back({entry, index, plan.records[rank].devices[entry].ordinal, 1});
    }
    detail::budget(wider);
    return {assignments.end() - std::ssize(spares), assignments.end()};
}

} // namespace affinity::command
