#pragma once

#include <affinity/core/memory/program_blocks.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Completes the frees of one device's pools, by waiting for the whole device where no event can stand for their work.
/// Members that wait need the thread on the device, and inside its `pool_gate`.
class pending_frees {
public:
    pending_frees(const any_backend& runtime, pool& device, pool& pinned)
        : runtime_{runtime}, device_{device}, pinned_{pinned} {}

    /// For a block whose work is on a stream that is no lane's, from within `withdraw`.
    void add_unordered(block* freed) {
        ++freed->events;
        const std::lock_guard locked{lock_};
        unordered_.push(freed);
        ++unordered_count_;
    }
    [[nodiscard]] std::size_t unordered_count() const { return unordered_count_; }

    [[nodiscard]] bool is_empty() {
        return unordered_count_ == 0 && !any_lane([](free_queue& each) { return !each.is_empty(); });
    }
    [[nodiscard]] bool is_captured_by_program() {
        return any_lane([](free_queue& each) { return each.order.is_captured_by_program(); });
    }

    /// Waits for the device, and frees the unordered blocks. Unless it `spares_captures`, none may be in progress.
    void wait_for_device(bool spares_captures) {
        free_batch waiting;
        std::unique_lock locked{lock_};
        std::swap(waiting.freed, unordered_);
        const std::size_t count = unordered_count_.exchange(0);
        locked.unlock();
        try {
            // Freeing is the one wait for the whole device that a capture survives.
            void* const scratch = spares_captures ? runtime_.allocate(1) : nullptr;
            scratch != nullptr ? runtime_.deallocate(scratch) : runtime_.synchronize_device();
        } catch (...) {
            locked.lock();
            while (!waiting.freed.empty()) unordered_.push(waiting.freed.pop());
            unordered_count_ += count;
            throw;
        }
        waiting.release();
    }

    /// Completes every free that has begun. With `always_waits`, all other work of the device ends too.
    void finish(bool always_waits) {
        device_.collect(pool::all_lanes, true);
        const auto lacks_fence = [](free_queue& each) {
            return each.order.unfenced_suspension() != 0 || each.order.is_captured_by_program();
        };
        if (!always_waits && unordered_count_ == 0 && !any_lane(lacks_fence)) return;

        struct unfenced_lane {
            free_queue& queue;
            std::size_t suspension;
            std::list<free_batch> frees{};
        };
        std::list<unfenced_lane> lanes;
        const finally keep_rest{[&] {
            for (unfenced_lane& each : lanes) each.queue.append(each.frees);
        }};
        device_.for_each_arena([&](pool_arena& each) {
            if (each.lane == nullptr) return;
            lanes.push_back({*each.lane, each.lane->order.unfenced_suspension()});
            lanes.back().frees = each.lane->take_unfenced();
        });
        wait_for_device(true);
        for (unfenced_lane& each : lanes) {
            each.queue.order.after_device_wait(each.suspension);
            for (; !each.frees.empty(); each.frees.pop_front()) each.frees.front().release();
        }
        change_arenas([](pool_arena& each) { each.is_idle = each.is_stopped; });
    }

    /// While the arenas are stopped, every allocation goes to the gate and every free is deferred.
    void set_stopped(bool stopped) noexcept {
        change_arenas([&](pool_arena& each) {
            each.is_idle = false;
            if (std::exchange(each.is_stopped, stopped) != stopped) stopped ? ++each.detours : --each.detours;
        });
    }

private:
    template <class Predicate>
    [[nodiscard]] bool any_lane(Predicate holds) {
        bool found = false;
        device_.for_each_arena([&](pool_arena& each) { found = found || (each.lane != nullptr && holds(*each.lane)); });
        return found;
    }
    template <class Change>
    void change_arenas(Change change) {
        for (pool* both : {&device_, &pinned_})
            both->for_each_arena([&](pool_arena& each) {
                const std::lock_guard locked{each.lock};
                change(each);
            });
    }

    const any_backend& runtime_;
    pool& device_;
    pool& pinned_;
    spin_lock lock_; ///< for the list, and taken after an arena's
    block_list unordered_;
    std::atomic<std::size_t> unordered_count_{0};
};

} // namespace AFFINITY_NAMESPACE::detail
