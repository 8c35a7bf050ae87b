#pragma once

#include <affinity/core/memory/ordered_stream.hpp>
#include <affinity/core/memory/pool_arena.hpp>

#include <list>
#include <set>

namespace AFFINITY_NAMESPACE::detail {

/// Blocks that wait for one fence. Each entry counts once in its block's `events`.
struct free_batch {
    std::optional<fence> passed{}; ///< nothing until it is recorded
    block_list freed{};
    std::set<block*> of_graph{}; ///< the program may still have some of these

    void release() {
        const auto release_one = [](block* each) { update_block(each, [&] { --each->events; }); };
        while (!freed.empty()) release_one(freed.pop());
        for (block* each : std::exchange(of_graph, {})) release_one(each);
    }
};

/// One lane's frees that cannot take effect at once: those of pinned blocks, and of other arenas' blocks.
/// A free only links its block in. The thread that next needs the memory records one event for all that are linked.
class free_queue {
public:
    free_queue(const any_backend& runtime, std::size_t lane_number)
        : order{runtime}, bit{std::uint64_t{1} << lane_number % 64}, runtime_{runtime} {}

    [[nodiscard]] bool is_empty() {
        const std::lock_guard locked{lock};
        return deferred.empty() && unfenced_.empty() && fenced_.empty();
    }
    /// Takes batches that all have their fence, or that all lack it.
    void append(std::list<free_batch>& batches) noexcept {
        if (batches.empty()) return;
        const std::lock_guard locked{lock};
        std::list<free_batch>& queue = batches.front().passed ? fenced_ : unfenced_;
        queue.splice(queue.end(), batches);
    }
    /// Adds a batch behind `passed`, which `fill(blocks)` fills. Nobody sees the queue in between.
    template <class Fill>
    void append(fence passed, Fill fill) {
        std::list<free_batch> batch{1};
        batch.front().passed = std::move(passed);
        const std::lock_guard locked{lock};
        fill(batch.front().freed);
        fenced_.splice(fenced_.end(), batch);
    }
    [[nodiscard]] std::list<free_batch> take_unfenced() {
        const std::lock_guard locked{lock};
        if (!deferred.empty()) std::swap(unfenced_.emplace_back().freed, deferred);
        return std::exchange(unfenced_, {});
    }

    /// Frees the blocks whose work has ended, or waits and frees all.
    /// `before_fence` sees each block that is about to get its fence. Call with the thread on the device.
    template <class BeforeFence = void (*)(block*)>
    void collect(
        bool wait, BeforeFence before_fence = [](block*) {}) {
        add_fences(before_fence);
        std::unique_lock locked{lock};
        std::list<free_batch> taken = std::exchange(fenced_, {});
        locked.unlock();
        const finally keep_rest{[&] {
            locked.lock();
            fenced_.splice(fenced_.begin(), taken);
        }};
        for (; !taken.empty(); taken.pop_front()) {
            if (const fence& event = *taken.front().passed) {
                if (wait) runtime_.synchronize_event(*event);
                if (!wait && !runtime_.is_done(*event)) break;
            }
            taken.front().release();
        }
    }

    /// For the end of the device, when nothing runs. It can be called again after a failure.
    void destroy_events() {
        fenced_.clear();
        order.destroy_events();
    }

    ordered_stream order;
    const std::uint64_t bit;
    spin_lock lock; ///< for the lists, and taken before an arena's
    block_list deferred;

private:
    template <class BeforeFence>
    void add_fences(BeforeFence before_fence) {
        std::list<free_batch> taken = take_unfenced();
        if (taken.empty()) return;
        const finally requeue{[&] { append(taken); }};
        for (free_batch& batch : taken) batch.freed.for_each(before_fence);
        const std::optional<fence> passed = order.mark();
        for (free_batch& batch : taken) batch.passed = passed;
    }

    const any_backend& runtime_;
    std::list<free_batch> unfenced_;
    std::list<free_batch> fenced_; ///< oldest first
};

} // namespace AFFINITY_NAMESPACE::detail
