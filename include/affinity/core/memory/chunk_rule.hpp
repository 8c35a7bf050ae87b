#pragma once

#include <affinity/detail/heap.hpp>

#include <algorithm>
#include <tuple>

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

/// The free space that an arena may have in chunks that are in use, while the budget has room. A new chunk then packs
/// best, until far more is `held` than is ever used.
[[nodiscard]] constexpr std::size_t waste_allowed_with_room(std::size_t peak, std::size_t held,
                                                            std::size_t medium_chunk) {
    return held > 2 * peak ? std::min(peak, 8 * medium_chunk) : 0;
}

/// A pool's highest use in the present period and the last. Time is counted in turnover: the bytes of new chunks that
/// took the place of others. A period lasts as long as all before it, up to a limit, so that an early peak is soon
/// forgotten, and one that a long cycle returns to is not.
class peak_history {
public:
    void note_use(std::size_t bytes, std::size_t budget) {
        peaks_[0] = std::max(peaks_[0], bytes);
        if (bytes > settled_peak_ + budget / 64) std::tie(settled_peak_, settled_since_) = std::pair{bytes, turnover_};
    }

    /// Gives whether a period has ended.
    [[nodiscard]] bool note_turnover(std::size_t bytes, std::size_t budget) {
        if ((turnover_ += bytes) - period_start_ < std::clamp(period_start_, budget, 128 * budget)) return false;
        period_start_ = turnover_;
        peaks_ = {0, peaks_[0]};
        settled_peak_ = std::min(settled_peak_, peaks_[1]);
        return true;
    }

    /// The free space that the pool may have in chunks that are in use, once the budget is short. While the peak may
    /// still rise, that is little. As it settles, it grows to 40% of what the peak leaves beyond a sixteenth.
    [[nodiscard]] std::size_t waste_allowed(std::size_t budget, std::size_t in_use) const {
        const std::size_t spare = minus_or_zero(budget, std::max({peaks_[0], peaks_[1], in_use}));
        const auto whole = static_cast<double>(budget + 1);
        const double settled = std::min(1.0, static_cast<double>(turnover_ - settled_since_) / (16 * whole));
        return scaled(spare / 4, static_cast<double>(spare), whole) +
               scaled(minus_or_zero(spare, budget / 16), 0.4 * settled);
    }

private:
    std::array<std::size_t, 2> peaks_{};
    std::size_t turnover_ = 0, period_start_ = 0;
    std::size_t settled_peak_ = 0, settled_since_ = 0; ///< the peak when it last rose, and the turnover by then
};

} // namespace AFFINITY_NAMESPACE::detail
