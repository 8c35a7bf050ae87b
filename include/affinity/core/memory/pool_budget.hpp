#pragma once

#include <affinity/api/memory_size.hpp>
#include <affinity/api/statistics.hpp>
#include <affinity/detail/thread.hpp>

#include <algorithm>

namespace AFFINITY_NAMESPACE::detail {

/// Counts chunks and charges against a limit. Safe from any thread.
class pool_budget {
public:
    enum class account { chunks, charges };

    /// The limit cannot go below what is already counted.
    void set_limit(std::size_t bytes) {
        const std::lock_guard locked{lock_};
        limit_ = std::max(bytes, held_ + charged_);
    }

    /// What is neither counted nor claimed.
    [[nodiscard]] std::size_t room() const {
        const std::lock_guard locked{lock_};
        return minus_or_zero(limit_, held_ + charged_ + claimed_);
    }

    /// A thread claims room while it releases chunks to make that room, so that other threads do not take it.
    void claim(std::size_t bytes) {
        const std::lock_guard locked{lock_};
        claimed_ += bytes;
    }
    void drop_claim(std::size_t bytes) {
        const std::lock_guard locked{lock_};
        claimed_ -= bytes;
    }

    /// How much must be released before a thread that has claimed `bytes` can count them.
    [[nodiscard]] std::size_t missing(std::size_t bytes) const {
        const std::lock_guard locked{lock_};
        return minus_or_zero(held_ + charged_ + bytes, limit_);
    }

    /// Counts `bytes` if they fit.
    [[nodiscard]] bool try_add(account to, std::size_t bytes, bool has_claim) {
        const std::lock_guard locked{lock_};
        if (held_ + charged_ + bytes + (has_claim ? 0 : claimed_) > limit_) return false;
        (to == account::chunks ? held_ : charged_) += bytes;
        return true;
    }
    void remove(account from, std::size_t bytes) {
        const std::lock_guard locked{lock_};
        (from == account::chunks ? held_ : charged_) -= bytes;
    }

    /// Call once the driver has given a chunk that was counted.
    void record_peak() {
        const std::lock_guard locked{lock_};
        peak_held_ = std::max(peak_held_, held_);
    }

    [[nodiscard]] memory_statistics statistics() const {
        const std::lock_guard locked{lock_};
        return {.budget = limit_, .charged = charged_, .held = held_, .peak_held = peak_held_};
    }

private:
    mutable spin_lock lock_;
    std::size_t limit_ = 0;
    std::size_t held_ = 0;
    std::size_t charged_ = 0;
    std::size_t claimed_ = 0;
    std::size_t peak_held_ = 0;
};

} // namespace AFFINITY_NAMESPACE::detail
