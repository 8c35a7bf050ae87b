#pragma once

#include <affinity/api/memory_size.hpp>

#include <algorithm>
#include <cstdint>

namespace AFFINITY_NAMESPACE::detail {

/// Budgets are multiples of this: the granularity of the drivers' allocations.
inline constexpr std::size_t budget_unit = 2 * mib;

[[nodiscard]] constexpr std::size_t default_headroom(std::size_t share) {
    return std::min(share / 8, std::max(gib, share / 20));
}

/// A size option as plain numbers, of which at most one is not 0.
struct size_term {
    std::size_t bytes = 0;
    double percent = 0;

    [[nodiscard]] std::size_t of(std::size_t share) const { return bytes + scaled(share, percent, 100); }
};

/// How a rank's options turn a share into a budget.
struct budget_rule {
    double fraction = 1;
    std::uint64_t has_headroom = 0; ///< without it, the default
    size_term headroom{}, headroom_per_thread{};
    std::size_t threads = 0;
    size_term cap{largest_size};

    [[nodiscard]] std::size_t of(std::size_t share) const {
        share = scaled(share, fraction);
        std::size_t bytes = minus_or_zero(share, has_headroom != 0 ? headroom.of(share) : default_headroom(share));
        bytes = minus_or_zero(bytes, std::min(headroom_per_thread.of(share), largest_size - 1) * threads);
        return round_down(std::min(bytes, cap.of(share)), budget_unit);
    }

    /// The least share that gives `budget`; `largest_size` if none does.
    [[nodiscard]] std::size_t share_for(std::size_t budget) const {
        std::size_t share = largest_size;
        for (std::size_t step = largest_size / 2; step > 0; step /= 2)
            if (of(share - step) >= budget) share -= step;
        return share;
    }
};

} // namespace AFFINITY_NAMESPACE::detail
