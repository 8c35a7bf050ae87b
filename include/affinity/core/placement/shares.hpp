#pragma once

#include <affinity/core/placement/fitness.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Budgets are multiples of this: the granularity of the drivers' allocations.
inline constexpr std::size_t budget_unit = 2 * mib;

[[nodiscard]] constexpr std::size_t default_headroom(std::size_t share) {
    return std::min(share / 4, std::max(gib, share / 20));
}

[[nodiscard]] inline std::optional<std::size_t> quota_of(const node_plan& plan, std::size_t rank,
                                                         const assignment& given) {
    return bytes_of(plan.records[rank].wishes.quota, plan.device(given).total_bytes);
}

/// The most that the rank may have, by its quota and by a limit on its process. `SIZE_MAX` if it has neither.
[[nodiscard]] inline std::size_t limit_of(const node_plan& plan, std::size_t rank, const assignment& given) {
    const device_info& entry = plan.entry(rank, given);
    const std::size_t quota = plan.records[rank].enforced ? SIZE_MAX : quota_of(plan, rank, given).value_or(SIZE_MAX);
    if (entry.limit_bytes == 0) return quota;
    return std::min({quota, entry.limit_bytes, entry.free_bytes.value_or(entry.limit_bytes) + entry.held_bytes});
}

/// The host needs part of an integrated GPU's memory. It keeps half, unless the user has said how much the GPU gets.
[[nodiscard]] inline bool defaults_to_half(const node_plan& plan, std::size_t rank, const assignment& given) {
    return plan.is_integrated(given) && !plan.node_options().fraction && !quota_of(plan, rank, given);
}

/// One of the ranks that divide a GPU's or the host's memory.
struct sharer {
    assignment* given;
    double weight;
    std::size_t held_bytes; ///< what it already has, which no longer counts as free
    std::size_t limit_bytes;
};

/// Where some sharers have a limit, turns all weights into bytes: those ask for their limits, and the others divide
/// the remainder. If nothing remains, each of the others asks for an equal part of the whole.
inline void weights_to_bytes(std::span<sharer> sharers, std::size_t whole) {
    double limits = 0;
    double other_weights = 0;
    std::size_t others = 0;
    for (const sharer& next : sharers) {
        if (next.limit_bytes == SIZE_MAX) {
            other_weights += next.weight;
            ++others;
        } else {
            limits += static_cast<double>(next.limit_bytes);
        }
    }
    if (others == sharers.size()) return;
    const auto bytes = static_cast<double>(whole);
    const double remainder =
        limits < bytes ? bytes - limits : bytes * static_cast<double>(others) / static_cast<double>(sharers.size());
    for (sharer& next : sharers)
        next.weight = std::max(1.0, next.limit_bytes == SIZE_MAX ? remainder * next.weight / other_weights
                                                                 : static_cast<double>(next.limit_bytes));
}

/// Lowers each sharer's share to its weighted part of one memory. A rank that holds more than its part cannot be
/// made to give it up, so the others then divide what is really free.
inline void divide_memory(std::span<sharer> sharers, std::size_t free_bytes) {
    std::size_t whole = free_bytes;
    for (const sharer& next : sharers) whole += next.held_bytes;
    weights_to_bytes(sharers, whole);
    long double exact_weights = 0;
    for (const sharer& next : sharers) exact_weights += next.weight;
    const auto weights = static_cast<double>(exact_weights);
    std::size_t missing = 0;
    for (const sharer& next : sharers) missing += minus_or_zero(scaled(whole, next.weight, weights), next.held_bytes);
    for (const sharer& next : sharers) {
        std::size_t share = scaled(whole, next.weight, weights);
        if (missing > free_bytes && share > next.held_bytes)
            share = next.held_bytes +
                    scaled(share - next.held_bytes, static_cast<double>(free_bytes), static_cast<double>(missing));
        next.given->share_bytes = std::min(next.given->share_bytes, share);
    }
}

/// Sets each assignment's `share_bytes` to its part of every memory that it uses, whatever its limit.
inline void assign_shares(node_plan& plan) {
    struct memory {
        std::size_t free_bytes = SIZE_MAX;
        std::size_t unheld_bytes = SIZE_MAX; ///< bounds `free_bytes`, which a typed snapshot may leave too high
        std::vector<sharer> sharers{};
    };
    std::vector<memory> memories(plan.hardware.devices.size()); // the GPUs', then the host's and its cgroups'
    name_index scopes;
    for (const physical_device& device : plan.hardware.devices) {
        memory& gpu = memories[device.memory];
        gpu.free_bytes = std::min(gpu.free_bytes, device.free_bytes);
        // Ranks under a limit cannot read the GPU's free memory, so the reading from before start-up stands in.
        gpu.unheld_bytes = std::min(
            gpu.unheld_bytes, minus_or_zero(device.total_bytes, device.limited ? device.others_bytes.value_or(0) : 0));
    }
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        const rank_record& record = plan.records[rank];
        const std::vector<double>& weights = record.wishes.weights;
        for (assignment& given : plan.ranks[rank].assignments) {
            const device_info& entry = plan.entry(rank, given);
            given.share_bytes = SIZE_MAX;
            if (record.enforced && entry.limit_bytes > 0) continue; // `exec` has divided already
            const sharer own{&given, weights.empty() ? 1 : weights[rank % weights.size()], entry.held_bytes,
                             limit_of(plan, rank, given)};
            memory& gpu = memories[plan.device(given).memory];
            gpu.sharers.push_back(own);
            gpu.unheld_bytes = minus_or_zero(gpu.unheld_bytes, own.held_bytes);
            if (!plan.is_integrated(given)) continue;
            for (const memory_limit& limit : record.memory_limits) {
                const std::size_t index = plan.hardware.devices.size() + scopes.number_of(limit.scope);
                if (index == memories.size()) memories.emplace_back();
                memories[index].free_bytes = std::min(memories[index].free_bytes, limit.available_bytes);
                memories[index].sharers.push_back(own);
            }
        }
    }
    for (memory& next : memories) divide_memory(next.sharers, std::min(next.free_bytes, next.unheld_bytes));
}

/// How many of a rank's threads use its assignment `index`. With no thread count, each entry of the map stands for one.
[[nodiscard]] inline std::size_t threads_on(const rank_plan& rank, std::size_t index, int threads) {
    const std::size_t period = rank.thread_map.size();
    const std::size_t count = threads > 0 ? static_cast<std::size_t>(threads) : period;
    std::size_t found = 0;
    for (std::size_t entry = 0; entry < period; ++entry)
        if (rank.thread_map[entry] == index) found += count / period + (entry < count % period ? 1 : 0);
    return found;
}

/// A share less its headroom, and within the option `cap`.
[[nodiscard]] inline std::size_t budget_of_share(std::size_t share, const options& settings, std::size_t threads) {
    const std::size_t per_thread =
        std::min(bytes_of(settings.headroom_per_thread, share).value_or(0), largest_size - 1);
    std::size_t bytes = minus_or_zero(share, bytes_of(settings.headroom, share).value_or(default_headroom(share)));
    bytes = minus_or_zero(bytes, per_thread * threads);
    return std::min(bytes, bytes_of(settings.cap, share).value_or(SIZE_MAX));
}

/// Sets each assignment's share and budget.
inline void budget(node_plan& plan) {
    assign_shares(plan);
    const options& settings = plan.node_options();
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        const rank_record& record = plan.records[rank];
        std::vector<assignment>& assignments = plan.ranks[rank].assignments;
        for (std::size_t index = 0; index < assignments.size(); ++index) {
            assignment& given = assignments[index];
            const device_info& entry = plan.entry(rank, given);
            const std::size_t part = given.share_bytes;
            given.share_bytes = std::min(part, limit_of(plan, rank, given));
            std::size_t bytes = given.share_bytes;
            if (record.enforced && entry.limit_bytes > 0) {
                // `exec` has applied the options to the limit, so they must not count twice.
                if (!to_string(settings.cap).ends_with('%'))
                    bytes = std::min(bytes, bytes_of(settings.cap, 0).value_or(SIZE_MAX));
            } else {
                if (settings.fraction) bytes = scaled(bytes, *settings.fraction);
                if (defaults_to_half(plan, rank, given)) bytes = std::min(bytes, part / 2);
                bytes = budget_of_share(bytes, settings, threads_on(plan.ranks[rank], index, record.wishes.threads));
            }
            given.budget_bytes = std::max(round_down(bytes, budget_unit), entry.held_bytes);
            // A GPU that is simply full is `low_free_memory`; this is for options that cannot be met.
            if (given.budget_bytes == 0 && (given.share_bytes >= 4 * budget_unit ||
                                            quota_of(plan, rank, given).value_or(SIZE_MAX) < 4 * budget_unit))
                plan.note(
                    record.rank, "no_budget", severity::error,
                    formatted("the options leave a budget of under 2 MiB from a share of {}.",
                              format_bytes(given.share_bytes)),
                    "Lower headroom or headroom_per_thread, or raise cap, fraction or quota. A size with no unit is "
                    "in bytes.");
        }
    }
}

} // namespace AFFINITY_NAMESPACE::detail
