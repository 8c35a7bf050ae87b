#pragma once

#include <affinity/core/memory/pool.hpp>
#include <affinity/core/system/held_claim.hpp>

#include <mutex>

namespace AFFINITY_NAMESPACE::detail {

/// A context's claim on one device. Safe from any thread. No fast path uses it.
class device_claim {
public:
    ~device_claim() { release(); }

    /// Takes or renews it; with no path, it is only the plan's figures.
    void take(const std::string& path, claim_slot slot, bool counts_held) {
        const std::lock_guard locked{lock_};
        if (path_.empty()) path_ = path;
        slot.terms.held_bytes = held_.slot.terms.held_bytes;
        slot.peak_bytes = held_.slot.peak_bytes;
        slot.refusals = held_.slot.refusals;
        held_.slot = slot;
        names_ = slot.terms;
        counts_held_ = counts_held;
        if (!path_.empty()) held_.take(path_.c_str());
    }
    /// After this, no other context asks for this one's cache.
    void withdraw_cache() {
        std::unique_lock locked{lock_};
        if (std::exchange(held_.slot.cache, nullptr) == nullptr) return;
        held_.publish();
        locked.unlock(); // a context that is taking the cache needs it
        held_.await_cache_users();
    }
    void release() {
        const std::lock_guard locked{lock_};
        held_.release();
    }

    /// Publishes what `memory` has counted. False if that `grows` past what the rank's account has left.
    bool hold(pool& memory, bool grows) {
        const std::lock_guard locked{lock_};
        const std::size_t bytes = memory.counted_bytes();
        const std::size_t peak =
            std::exchange(held_.slot.peak_bytes, std::max<std::size_t>(held_.slot.peak_bytes, bytes));
        if (!counts_held_ || held_.hold(bytes, !grows)) return true;
        held_.slot.peak_bytes = peak;
        return false;
    }
    void note_refusal() {
        const std::lock_guard locked{lock_};
        ++held_.slot.refusals;
        held_.publish();
    }
    void note_shortage() {
        const std::lock_guard locked{lock_};
        held_.slot.short_at = monotonic_microseconds();
        held_.publish();
    }

    [[nodiscard]] claim_standing standing() {
        const std::lock_guard locked{lock_};
        return held_.standing();
    }

    struct reading {
        claim_standing standing;
        std::size_t budget;
        std::size_t account_room;         ///< what the account's limit leaves
        std::size_t advised_account_room; ///< the same, for its share among all claims
    };
    template <class ReadFree>
    [[nodiscard]] reading read(ReadFree free_bytes) {
        const std::lock_guard locked{lock_};
        const claim_standing now = held_.standing();
        const std::size_t budget = held_.budget(now, free_bytes);
        if (!counts_held_ || now.account_held == 0) return {now, budget, largest_size, largest_size};
        const std::size_t used = now.account_held + held_.slot.terms.held_bytes;
        const std::size_t advised = scaled(now.account_limit, static_cast<double>(budget + 1),
                                           static_cast<double>(held_.slot.entitled.limit_bytes + 1));
        return {now, budget, minus_or_zero(now.account_limit, used), minus_or_zero(advised, used)};
    }

    /// Whether another account has been short since the last call, while this one holds more than its share. It reads
    /// the file only now and then.
    [[nodiscard]] bool is_asked_to_give_back() {
        constexpr std::size_t interval = 20000; // microseconds
        const std::size_t time = monotonic_microseconds();
        if (time < last_asked_ + interval) return false;
        const std::lock_guard locked{lock_};
        const claim_standing now = held_.standing();
        return now.last_shortage >= last_asked_.exchange(time) &&
               held_.slot.terms.held_bytes > advised_budget(held_.slot.entitled, now.totals);
    }

    /// What the process's other contexts on the device have cached, after releasing it if asked.
    [[nodiscard]] std::size_t siblings_cache(bool release_it) const { return held_.siblings_cache(names_, release_it); }

private:
    std::mutex lock_;
    std::string path_;
    held_claim held_;
    claim_terms names_;
    bool counts_held_ = false;
    std::atomic<std::size_t> last_asked_{monotonic_microseconds()};
};

} // namespace AFFINITY_NAMESPACE::detail
