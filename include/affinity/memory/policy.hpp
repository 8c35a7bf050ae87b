#pragma once

#include <affinity/memory/heap.hpp>

// The pool's trade between speed and memory, as functions of plain figures.
namespace AFFINITY_NAMESPACE::detail {

inline constexpr std::size_t chunk_unit = 2 * mib;
/// Up to this size a block is small: such blocks are many, weigh little, and always stay with their lane.
inline constexpr std::size_t small_block = 1 * mib;
/// What a lane takes at once for small blocks. Keeping them together keeps them from breaking up large holes.
inline constexpr std::size_t small_span = 2 * mib;
/// What a lane takes at once for large blocks. In one piece it serves far more of them than in several.
inline constexpr std::size_t home_span = 120 * mib;
/// A lane does not cut a block from a loan that has this much more: it may be a chunk that should go back whole.
inline constexpr std::size_t wide_rest = home_span;

struct pool_figures {
    std::size_t budget = 0; ///< less charges
    std::size_t held = 0;
    std::size_t live = 0; ///< with the request in hand
    std::size_t peak_live = 0;
    std::size_t untouched = 0; ///< the largest piece that no lane has, or that the budget still allows
    std::size_t lanes = 0;
};

/// A tight pool places each large block in the best hole of all, as a single heap would. That costs a trip to the
/// shared heap for each, and lets the pool fill far higher than lanes that choose among their own few holes.
[[nodiscard]] constexpr bool is_tight(const pool_figures& pool) {
    const std::size_t homes = pool.lanes * home_span;
    return pool.live + homes > pool.budget / 5 * 3 && pool.untouched < std::max(2 * homes, pool.budget / 8);
}

/// Whether the pool holds less than `percent` of its peak live memory, or too little to care.
[[nodiscard]] constexpr bool holds_under(const pool_figures& pool, std::size_t percent) {
    return pool.held < std::max(pool.peak_live / 100 * percent, 32 * mib);
}

/// When memory is short the pool grows while it holds under the first of these, and then takes back what lanes have
/// on loan; grows while under the second, and then takes from their homes too.
inline constexpr std::size_t lean_percent = 120;
inline constexpr std::size_t hoarding_percent = 160;

/// A lane's record of trips to the shared heap: each adds to its debt, and each allocation pays one off.
/// A lane that makes a trip more often than once in `trip_cost` allocations, for long enough, needs a larger home.
struct trip_account {
    static constexpr std::size_t trip_cost = 16;
    static constexpr std::size_t patience = 64 * trip_cost;

    std::size_t allocations = 0;
    std::size_t debt = 0;

    /// Books a trip, and says whether it should enlarge the home.
    [[nodiscard]] constexpr bool trip() {
        debt = minus_or_zero(debt, allocations) + trip_cost;
        allocations = 0;
        if (debt < patience) return false;
        debt = 0;
        return true;
    }
};

/// The size of a new chunk for a request that fits in `room`. Chunks grow with the request and the pool, since blocks
/// cannot merge across them, but never into `kept_free`: a chunk with one live block cannot make way for a handle.
/// A very large block gets a chunk of its own, and a tight pool takes small chunks: those are likely to be empty again
/// soon, and the driver can then join what the heap cannot.
[[nodiscard]] constexpr std::size_t chunk_size(std::size_t request, std::size_t held, std::size_t room,
                                               std::size_t kept_free, bool tight) {
    const std::size_t for_request = std::min((tight ? 2 : 4) * request, home_span);
    const std::size_t wanted = request <= 16 * mib ? std::max(for_request, held / 32) : 0;
    const std::size_t spare = round_down(minus_or_zero(room, kept_free), chunk_unit);
    return std::min(room, std::max(round_up(request, chunk_unit), std::min(round_up(wanted, chunk_unit), spare)));
}

} // namespace AFFINITY_NAMESPACE::detail
