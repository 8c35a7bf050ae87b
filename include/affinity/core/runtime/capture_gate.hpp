#pragma once

#include <affinity/detail/thread.hpp>

#include <algorithm>
#include <vector>

namespace AFFINITY_NAMESPACE::detail {

/// Keeps `lane::capture` and waits for the whole device apart, since such a wait invalidates every capture.
/// Any number of either kind run at once. A wait that is due goes before new captures.
class capture_gate {
public:
    void begin_capture() {
        for (unsigned attempt = 0;; back_off(attempt++)) {
            const std::lock_guard locked{lock_};
            if (waits_ == 0 || has_this_thread()) return capturing_.push_back(this_thread());
        }
    }
    void end_capture() noexcept {
        const std::lock_guard locked{lock_};
        capturing_.erase(std::find(capturing_.begin(), capturing_.end(), this_thread()));
    }

    [[nodiscard]] bool is_empty() {
        const std::lock_guard locked{lock_};
        return capturing_.empty();
    }
    [[nodiscard]] bool is_capturing_on_this_thread() {
        const std::lock_guard locked{lock_};
        return has_this_thread();
    }

    /// Keeps new captures from beginning. Any number of threads may hold it.
    void lock_shared() {
        const std::lock_guard locked{lock_};
        ++waits_;
    }

    void unlock_shared() { --waits_; }

private:
    [[nodiscard]] bool has_this_thread() const {
        return std::find(capturing_.begin(), capturing_.end(), this_thread()) != capturing_.end();
    }

    spin_lock lock_;
    std::vector<std::uintptr_t> capturing_;
    std::atomic<std::size_t> waits_{0};
};

} // namespace AFFINITY_NAMESPACE::detail
