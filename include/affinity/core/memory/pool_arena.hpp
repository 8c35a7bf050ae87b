#pragma once

#include <affinity/core/memory/chunk_rule.hpp>
#include <affinity/detail/core_interfaces.hpp>

#include <map>
#include <utility>

namespace AFFINITY_NAMESPACE::detail {

class free_queue;

/// Withheld blocks, linked through themselves so that a free never allocates.
class block_list {
public:
    [[nodiscard]] bool empty() const { return first_ == nullptr; }
    [[nodiscard]] block* newest() const { return first_; }
    void push(block* added) { added->next = std::exchange(first_, added); }
    [[nodiscard]] block* pop() { return std::exchange(first_, first_->next); }

    template <class Visit>
    void for_each(Visit visit) const {
        for (block* next = first_; next != nullptr; next = next->next) visit(next);
    }

private:
    block* first_ = nullptr;
};

/// An arena as the core sees it. The members that give a block take the lock, and withhold that block.
struct pool_arena : arena {
    pool_arena(memory_kind its_kind, free_queue* its_lane) : kind{its_kind}, lane{its_lane} {}

    /// Whether the lane's stream may still be working on the free blocks. In other arenas nothing is.
    [[nodiscard]] bool is_stream_ordered() const { return lane != nullptr && kind == memory_kind::device && !is_idle; }

    [[nodiscard]] std::size_t bytes_in_use() {
        const std::lock_guard locked{lock};
        return live + waiting;
    }

    /// A block that the rule allows, by what the arena knows by itself. Null while the arena is stopped.
    [[nodiscard]] block* take_by_rule(std::size_t size) {
        const std::lock_guard locked{lock};
        if (is_stopped) return nullptr;
        block* found = blocks.best_fit(size, largest_chunk_for(size, 0, medium_chunk));
        if (found == nullptr) {
            const std::size_t peak_now = std::max({peak, recent_peak, live + size});
            const std::size_t allowed = !allowance ? waste_allowed_with_room(peak_now, held, medium_chunk)
                                        : peak_now <= recent_peak ? *allowance
                                                                  : 0;
            const std::size_t slack = minus_or_zero(allowed, waste());
            if (slack > 0) found = blocks.best_fit(size, largest_chunk_for(size, slack, medium_chunk));
        }
        return found != nullptr ? blocks.take(found, size) : nullptr;
    }
    [[nodiscard]] block* take_hole(std::size_t size, std::size_t largest_chunk) {
        const std::lock_guard locked{lock};
        block* found = blocks.best_fit(size, largest_chunk);
        return found != nullptr ? blocks.take(found, size) : nullptr;
    }
    /// The size of the smallest empty chunk that is large enough, or 0.
    [[nodiscard]] std::size_t smallest_empty_chunk(std::size_t size, std::size_t largest_chunk) {
        const std::lock_guard locked{lock};
        const block* found = find_empty_chunk(size, largest_chunk);
        return found != nullptr ? found->size : 0;
    }
    /// All of that chunk.
    [[nodiscard]] block* take_empty_chunk(std::size_t size, std::size_t largest_chunk) {
        const std::lock_guard locked{lock};
        block* found = find_empty_chunk(size, largest_chunk);
        return found != nullptr ? blocks.take(found, found->size) : nullptr;
    }
    /// Adds empty chunks to `taken` until they amount to `bytes`: as few as it can, and with little to spare.
    void take_empty_chunks(std::size_t bytes, block_list& taken) {
        const std::lock_guard locked{lock};
        while (bytes > 0 && blocks.empty_bytes() > 0) {
            block* found = blocks.best_fit(std::clamp(bytes, small_chunk, largest_size), largest_size, true);
            if (found == nullptr) found = blocks.large_empty_chunk();
            taken.push(blocks.take(found, found->size));
            bytes = minus_or_zero(bytes, found->size);
        }
    }

    // The rest need the lock.

    /// Lets `change` alter who has the block, keeps the totals, and frees it once nobody has.
    template <class Change>
    void update(block* changed, Change change) {
        count(*changed, -1);
        change();
        count(*changed, 1);
        if (changed->is == block::state::withheld && changed->graphs == 0 && changed->events == 0) blocks.free(changed);
    }

    [[nodiscard]] std::size_t waste() const { return minus_or_zero(held, blocks.empty_bytes() + live + waiting); }

    const memory_kind kind;
    free_queue* const lane;         ///< null for the shared arena
    pool_arena* next = nullptr;     ///< in the pool's list
    bool is_stopped = false;        ///< a last try is running, so allocations wait and frees are deferred
    bool is_idle = false;           ///< that try has waited for the device, so no free block needs a fence
    std::size_t held = 0;           ///< in its chunks
    std::size_t waiting = 0;        ///< in freed blocks that wait for an event
    std::size_t waiting_blocks = 0; ///< their number
    std::size_t in_graphs = 0;      ///< the part of `live` that graphs own
    std::uint64_t freed_by = 0;     ///< has the `free_queue::bit` of each lane that has deferred one of its blocks
    std::map<const block*, std::string> labels; ///< an entry holds while its block is `labelled`

    std::size_t recent_peak = 0;          ///< of `live`, in the pool's present period, as far as the pool has looked
    std::optional<std::size_t> allowance; ///< its part of the waste that a short budget allows, up to that peak

private:
    [[nodiscard]] block* find_empty_chunk(std::size_t size, std::size_t largest_chunk) const {
        return blocks.empty_bytes() < size ? nullptr
                                           : blocks.best_fit(round_up(size, small_chunk), largest_chunk, true);
    }
    void count(const block& counted, std::ptrdiff_t sign) {
        const std::size_t bytes = static_cast<std::size_t>(sign) * counted.size;
        const bool is_live = counted.is != block::state::withheld || counted.graphs > 0;
        if (is_live || counted.events > 0) (is_live ? live : waiting) += bytes;
        if (!is_live && counted.events > 0) waiting_blocks += static_cast<std::size_t>(sign);
        if (counted.graphs > 0) in_graphs += bytes;
    }
};

/// `pool_arena::update` in the block's own arena, under its lock.
template <class Change>
void update_block(block* changed, Change change) {
    pool_arena& owner = *changed->source->owner;
    const std::lock_guard locked{owner.lock};
    owner.update(changed, change);
}

/// Puts a block that was taken, and given to nobody, back.
inline void put_back(block* taken) {
    update_block(taken, [] {});
}

/// Runs a step at the end of a scope, however that ends.
template <class Step>
class [[nodiscard]] finally {
public:
    explicit finally(Step step) : step_{std::move(step)} {}
    finally(const finally&) = delete;
    finally& operator=(const finally&) = delete;
    ~finally() { step_(); }

private:
    Step step_;
};

} // namespace AFFINITY_NAMESPACE::detail
