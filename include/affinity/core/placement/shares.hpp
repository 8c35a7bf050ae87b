#pragma once

#include <affinity/core/placement/fitness.hpp>

namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] inline std::optional<std::size_t> quota_of(const node_plan& plan, std::size_t rank,
                                                         const assignment& given) {
    const std::string& list = to_string(plan.records[rank].wishes.quota);
    if (list.empty()) return std::nullopt;
    const std::vector<std::string_view> sizes = split(list, ',');
    return parse_size(sizes[rank % sizes.size()]).of(plan.device(given).total_bytes);
}

/// The most that the rank may have, by its quota and by a limit on its process. `SIZE_MAX` if it has neither.
[[nodiscard]] inline std::size_t limit_of(const node_plan& plan, std::size_t rank, const assignment& given) {
    const device_info& entry = plan.entry(rank, given);
    const std::size_t quota = plan.records[rank].enforced ? SIZE_MAX : quota_of(plan, rank, given).value_or(SIZE_MAX);
    if (entry.limit_bytes == 0) return quota;
    return std::min({quota, entry.limit_bytes, entry.free_bytes.value_or(entry.limit_bytes) + entry.held_bytes});
}

/// The host needs part of an integrated GPU's memory. It keeps an eighth, unless the user has said what the GPU gets.
[[nodiscard]] inline bool leaves_host_a_part(const node_plan& plan, std::size_t rank, const assignment& given) {
    return plan.is_integrated(given) && !plan.node_options().fraction && !quota_of(plan, rank, given);
}

/// One of the ranks that divide a GPU's or the host's memory.
struct sharer {
    assignment* given;
    double weight;
    std::size_t held_bytes; ///< what it already has, which no longer counts as free
    std::size_t limit_bytes;
    std::size_t need_bytes; ///< as a share; `SIZE_MAX` if it has named none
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

/// Where some sharers have named a need, turns all weights into bytes: the small needs are met, and the others divide
/// the remainder. What nobody needs is divided among all.
inline void meet_needs(std::vector<sharer>& sharers, std::size_t whole) {
    if (std::all_of(sharers.begin(), sharers.end(), [](const sharer& next) { return next.need_bytes == SIZE_MAX; }))
        return;
    const auto wanted = [](const sharer& next) {
        return static_cast<double>(std::max(std::min(next.need_bytes, next.limit_bytes), next.held_bytes));
    };
    sort_by(sharers, [&](const sharer& next) { return wanted(next) / next.weight; });
    long double weights = 0;
    for (const sharer& next : sharers) weights += next.weight;
    auto rest = static_cast<double>(whole);
    for (sharer& next : sharers) {
        const auto part = static_cast<double>(rest * next.weight / std::max<long double>(weights, next.weight));
        weights -= next.weight;
        next.weight = std::min(part, wanted(next));
        rest -= next.weight;
    }
    for (sharer& next : sharers) next.weight = std::max(1.0, next.weight + rest / static_cast<double>(sharers.size()));
}

/// Lowers each sharer's share to its weighted part of one memory. A rank that holds more than its part cannot be
/// made to give it up, so the others then divide what is really free.
inline void divide_memory(std::vector<sharer>& sharers, std::size_t free_bytes) {
    std::size_t whole = free_bytes;
    for (const sharer& next : sharers) whole += next.held_bytes;
    weights_to_bytes(sharers, whole);
    meet_needs(sharers, whole);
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

} // namespace AFFINITY_NAMESPACE::detail
