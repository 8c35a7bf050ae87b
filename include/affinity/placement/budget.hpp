#pragma once

#include <affinity/placement/node_plan.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Budgets are multiples of this: the granularity of the drivers' allocations.
inline constexpr std::size_t budget_unit = 2 * mib;
/// What one rank's context is taken to cost where free memory was not read with all contexts alive.
inline constexpr std::size_t assumed_context_bytes = 600 * mib;

[[nodiscard]] constexpr std::size_t default_headroom(std::size_t share) {
    return std::min(share / 4, std::max(gib, share / 20));
}

/// One grant's claim on some memory.
struct claim {
    grant* given;
    double weight;
    std::size_t held; ///< what it already has, which no longer counts as free
};

/// Lowers each claim's share to its weighted part of one memory. A rank that holds more than its part cannot be
/// made to give it up, so the others then divide what is really free.
inline void divide(std::span<const claim> claims, std::size_t free_bytes) {
    long double exact_weights = 0;
    std::size_t whole = free_bytes;
    for (const claim& next : claims) {
        exact_weights += next.weight;
        whole += next.held;
    }
    const auto weights = static_cast<double>(exact_weights);
    std::size_t missing = 0;
    for (const claim& next : claims) missing += minus_or_zero(scaled(whole, next.weight, weights), next.held);
    for (const claim& next : claims) {
        std::size_t share = scaled(whole, next.weight, weights);
        if (missing > free_bytes && share > next.held)
            share =
                next.held + scaled(share - next.held, static_cast<double>(free_bytes), static_cast<double>(missing));
        next.given->share_bytes = std::min(next.given->share_bytes, share);
    }
}

inline void divide_memories(node_plan& plan) {
    struct memory {
        std::size_t free_bytes = SIZE_MAX;
        std::size_t unheld_bytes = SIZE_MAX; ///< bounds `free_bytes`, which a typed snapshot may leave too high
        std::vector<claim> claims{};
    };
    std::vector<memory> memories(plan.hardware.devices.size()); // the devices', then the host's and its cgroups'
    std::map<std::string, std::size_t> of_scope;
    for (const physical_device& device : plan.hardware.devices) {
        memory& its = memories[device.memory];
        its.free_bytes = std::min(its.free_bytes, device.free_bytes);
        its.unheld_bytes = std::min(its.unheld_bytes, device.total_bytes);
    }
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        const rank_record& record = plan.records[rank];
        const std::vector<double>& weights = record.wishes.weights;
        for (grant& given : plan.ranks[rank].grants) {
            const claim mine{&given, weights.empty() ? 1 : weights[rank % weights.size()],
                             plan.entry(rank, given).held_bytes};
            given.share_bytes = SIZE_MAX;
            memory& its = memories[plan.device(given).memory];
            its.claims.push_back(mine);
            its.unheld_bytes = minus_or_zero(its.unheld_bytes, mine.held);
            if (!plan.is_integrated(given)) continue;
            for (const memory_limit& limit : record.memory_limits) {
                const std::size_t index = of_scope.try_emplace(limit.scope, memories.size()).first->second;
                if (index == memories.size()) memories.emplace_back();
                memories[index].free_bytes = std::min(memories[index].free_bytes, limit.available_bytes);
                memories[index].claims.push_back(mine);
            }
        }
    }
    for (const memory& next : memories) divide(next.claims, std::min(next.free_bytes, next.unheld_bytes));
}

/// How many of a rank's threads use its grant `index`. With no thread count, each entry of the map stands for one.
[[nodiscard]] inline std::size_t threads_on(const rank_plan& rank, std::size_t index, int threads) {
    const std::size_t period = rank.thread_map.size();
    const std::size_t count = threads > 0 ? static_cast<std::size_t>(threads) : period;
    std::size_t found = 0;
    for (std::size_t entry = 0; entry < period; ++entry)
        if (rank.thread_map[entry] == index) found += count / period + (entry < count % period ? 1 : 0);
    return found;
}

/// Sets each grant's share and budget.
inline void budget(node_plan& plan) {
    divide_memories(plan);
    const options& rules = plan.rules();
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        std::vector<grant>& grants = plan.ranks[rank].grants;
        for (std::size_t index = 0; index < grants.size(); ++index) {
            grant& given = grants[index];
            const std::size_t whole = given.share_bytes;
            const std::size_t share = scaled(whole, rules.fraction.value_or(plan.is_integrated(given) ? 0.5 : 1));
            const std::size_t threads = threads_on(plan.ranks[rank], index, plan.records[rank].wishes.threads);
            std::size_t bytes = minus_or_zero(share, bytes_of(rules.headroom, share).value_or(default_headroom(share)));
            bytes = minus_or_zero(
                bytes, std::min(bytes_of(rules.headroom_per_thread, share).value_or(0), largest_size - 1) * threads);
            bytes = round_down(std::min(bytes, bytes_of(rules.cap, share).value_or(SIZE_MAX)), budget_unit);
            given.budget_bytes = std::max(bytes, plan.entry(rank, given).held_bytes);
            // A device that is simply full is `low_free_memory`; this is for options that cannot be met.
            if (given.budget_bytes == 0 && whole >= 4 * budget_unit)
                plan.note(
                    plan.records[rank].rank, "no_budget", severity::error,
                    fmt::format("the options leave a budget of under 2 MiB from a share of {}.", format_bytes(whole)),
                    "Lower headroom or headroom_per_thread, or raise cap or fraction. A size with no unit is "
                    "in bytes.");
        }
    }
}

} // namespace AFFINITY_NAMESPACE::detail
