#pragma once

#include <affinity/detail/heap.hpp>

#include <algorithm>

// Which chunks a block may lie in. The driver can join the chunks that it gets back and a heap cannot, so a block must
// not pin a chunk that is much larger than itself, unless the budget can spare the difference for as long as it lives.
namespace AFFINITY_NAMESPACE::detail {

/// The size of a request's block. No budget can hold the largest.
[[nodiscard]] constexpr std::size_t block_size(std::size_t bytes) {
    return round_up(std::min(bytes, largest_size + 1), block_alignment);
}

/// The largest chunk that blocks share.
[[nodiscard]] constexpr std::size_t medium_chunk_for(std::size_t budget) {
    return std::clamp(round_down(budget / 256, small_chunk), 2 * small_chunk, 32 * mib);
}

/// A shared chunk is no larger than what its arena has `in_use`, so that many lanes with few blocks waste little.
[[nodiscard]] constexpr std::size_t new_chunk_for(std::size_t size, std::size_t in_use, std::size_t medium_chunk) {
    if (size <= small_block || size > medium_chunk / 2 || in_use <= size) return round_up(size, small_chunk);
    return std::min(round_up(in_use, small_chunk), medium_chunk);
}

/// The largest chunk that a block may pin, if `slack` bytes can be spared.
[[nodiscard]] constexpr std::size_t largest_chunk_for(std::size_t size, std::size_t slack, std::size_t medium_chunk) {
    if (size <= small_block) return small_chunk;
    return std::max(round_up(size + size / 32 + std::min(slack, 15 * size), small_chunk), medium_chunk);
}

/// The use of a budget, or of one arena's part of it.
struct memory_load {
    std::size_t budget = 0;
    std::size_t peak = 0;  ///< of the recent use
    std::size_t waste = 0; ///< the free space in chunks that are in use
    double settled = 0;    ///< from 0 to 1: how long the peak has stayed put
};

/// What can be spared for a block. It grows with the square of what the peak leaves, since a tight budget can least
/// afford waste, and as the peak settles. `unused` is the part of the peak that is not in use whenever such a block
/// lives.
[[nodiscard]] inline std::size_t slack_of(const memory_load& load, std::size_t unused) {
    const auto spare = static_cast<double>(minus_or_zero(load.budget, load.peak));
    const auto affordable = static_cast<std::size_t>(spare * spare / static_cast<double>(load.budget + 1));
    const std::size_t allowed = (affordable + unused) / 4 + scaled(affordable, load.settled);
    return std::min(minus_or_zero(allowed, load.waste), load.budget / 4);
}

/// The same while the budget has room. A new chunk then packs best, until far more is `held` than is ever used.
[[nodiscard]] constexpr std::size_t slack_with_room(const memory_load& load, std::size_t held,
                                                    std::size_t medium_chunk) {
    return held > 2 * load.peak ? minus_or_zero(std::min(load.peak, 8 * medium_chunk), load.waste) : 0;
}

/// How high one arena's use has risen while blocks of each size pinned their chunks. It remembers few sizes, and
/// counts use in steps of 1/32 of the budget.
class size_history {
public:
    void restart(std::size_t budget) {
        sizes_ = {};
        step_ = budget / reached_at_.size() + 1;
    }

    void note_use(std::size_t bytes) {
        std::fill_n(reached_at_.begin(), std::min(bytes / step_ + 1, reached_at_.size()), clock_);
    }
    void note_pinned(chunk& pinned, std::size_t size) {
        pinned.pinned_by = size;
        pinned.pinned_at = ++clock_;
    }
    void note_emptied(const chunk& emptied) {
        entry& known = sizes_[slot_of(emptied.pinned_by)];
        if (known.size != emptied.pinned_by) known = {emptied.pinned_by};
        while (known.steps < reached_at_.size() && reached_at_[known.steps] >= emptied.pinned_at) ++known.steps;
        known.lives += known.lives < trusted_lives ? 1 : 0;
    }

    /// The most that has been in use during the life of a block of this size; unbounded unless the size repeats.
    [[nodiscard]] std::size_t highest_use(std::size_t size) const {
        const entry& known = sizes_[slot_of(size)];
        return known.size == size && known.lives == trusted_lives ? known.steps * step_ : largest_size;
    }

private:
    static constexpr unsigned trusted_lives = 8;

    struct entry {
        std::size_t size = 0;
        unsigned lives = 0;
        unsigned steps = 0;
    };

    [[nodiscard]] static std::size_t slot_of(std::size_t size) { return size * 0x9E3779B97F4A7C15 >> 56U; }

    std::size_t step_ = 1;
    std::size_t clock_ = 0;
    std::array<std::size_t, 32> reached_at_{}; ///< when the use last reached each step
    std::array<entry, 256> sizes_{};
};

} // namespace AFFINITY_NAMESPACE::detail
