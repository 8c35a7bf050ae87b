#pragma once

#include <affinity/memory/supply.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// One device's memory: heaps for each lane, over a shared heap, over chunks from the driver.
/// A lane serves itself from its own heaps, with no driver call and no shared lock, and otherwise asks the supply.
template <backend Backend>
class pool {
public:
    using cache = lane_cache<Backend>;

    pool(opened_device<Backend> opened, bool poison) : device{std::move(opened)}, poison_{poison} {}

    /// The cache must live as long as the pool.
    void add(cache& added) {
        const holding locked{lock_};
        supply_.add(added);
    }

    /// Gives a cache with no blocks a stream.
    void attach(cache& lane, typename Backend::stream_type stream) {
        const holding locked{lock_};
        lane.stream = stream;
        lane.has_stream = true;
        lane.fences_passed = 0;
    }

    /// Ends all use of the cache's stream. Its blocks are from then on ordered by waiting for the whole device.
    void detach(cache& lane) noexcept {
        const holding locked{lock_};
        lane.has_stream = false;
        if (lane.pending == cache::fence::recorded) lane.pending = cache::fence::needed;
    }

    /// Whether a detached cache can take another stream. It is emptied if so.
    [[nodiscard]] bool vacate(cache& lane) {
        const holding locked{lock_};
        const holding own{lane.lock};
        if (lane.live_bytes() > 0) return false;
        supply_.take_back_all(lane);
        supply_.order.place(lane);
        return true;
    }

    [[nodiscard]] void* allocate(cache& lane, std::size_t bytes, bool for_buffer) {
        fork.require_parent();
        {
            const holding own{lane.lock};
            ++lane.trips.allocations;
            if (bytes - 1 < lane.largest_local) [[likely]] {
                const std::size_t size = round_up(bytes, block_alignment);
                heap* source = &lane.home;
                heap::block* found = source->fit(size);
                if (found == nullptr) [[unlikely]] {
                    found = (source = &lane.loans)->fit(size);
                    if (found != nullptr && found->size - size >= wide_rest) found = nullptr;
                }
                if (found != nullptr) [[likely]]
                    return lane.hand_out(*source, found, size, for_buffer);
            }
        }
        return bytes == 0 ? nullptr : allocate_slowly(lane, bytes, for_buffer);
    }

    /// A block that is safe on every stream.
    [[nodiscard]] void* allocate(std::size_t bytes) {
        if (bytes == 0) return nullptr;
        const exclusive access{*this};
        return supply_.allocate(bytes);
    }

    /// Frees in the order of the lane's stream, whoever allocated.
    void deallocate(cache& lane, void* pointer, std::size_t bytes) {
        fork.require_parent();
        if (!poison_) [[likely]] {
            const holding own{lane.lock};
            const located_block found = lane.find_live(pointer);
            if (found.block != nullptr && !found.block->in_buffer && has_size(*found.block, bytes)) [[likely]]
                return found.owner->free(found.block);
        }
        if (pointer != nullptr) deallocate_slowly(lane, pointer, bytes);
    }

    /// Frees once the device has finished all work, as `cudaFree` does.
    void deallocate(void* pointer) {
        fork.require_parent();
        if (pointer == nullptr) return;
        const device_scope here{device};
        device.runtime.synchronize_device();
        const holding locked{lock_};
        heap& shared = supply_.shared;
        if (heap::block* found = shared.find_live(pointer)) return shared.free(found);
        for (cache* lane = supply_.newest(); lane != nullptr; lane = lane->older) {
            const holding own{lane->lock};
            const located_block found = lane->find_live(pointer);
            if (found.block == nullptr) continue;
            require_freeable(*found.block, found.block->size);
            // Its own lane can have it back as it is, now that the device is idle.
            return found.owner->free(found.block);
        }
        refuse_unknown(pointer);
    }

    /// Frees a buffer's block, from any thread.
    void release(cache& lane, void* pointer, std::size_t bytes) noexcept {
        if (fork.in_child()) [[unlikely]]
            return;
        if (poison_) [[unlikely]]
            attempt([&] {
                const exclusive access{*this};
                if (!was_reset() && lane.has_stream) device.runtime.fill(pointer, poison_byte, bytes, lane.stream);
            });
        std::shared_ptr<void> last_owner;
        const holding own{lane.lock};
        const located_block found = lane.find_live(pointer);
        found.owner->free(found.block);
        last_owner = lane.release_holder();
    }

    /// Moves a buffer's block to another cache.
    void hand_over(cache& from, cache& to, void* pointer) {
        std::shared_ptr<void> last_owner;
        const both_locked locked{from, to};
        const located_block found = from.find_live(pointer);
        to.loans.take_from(*found.owner, found.block)->in_buffer = true;
        ++to.holders;
        last_owner = from.release_holder();
    }

    /// Makes `waiter`'s stream wait for what is now in `source`'s, which is one of this pool's.
    void order_after(cache& source, const cache& waiter) {
        const exclusive access{*this};
        if (!source.has_stream) return device.runtime.synchronize_device();
        device.runtime.record(source.event, source.stream);
        const device_scope there{waiter.owner.device};
        device.runtime.wait(waiter.stream, source.event);
    }

    /// Counts memory outside the pool against the budget.
    void charge(std::size_t bytes) {
        const exclusive access{*this};
        supply_.charge(bytes);
    }
    void refund(std::size_t bytes) {
        const holding locked{lock_};
        supply_.store.charged -= padded_size(bytes);
    }

    /// The budget cannot go below what is already taken. `handle_room` is for the handles that are expected.
    void set_budget(std::size_t bytes, int sharers, std::size_t handle_room) {
        const holding locked{lock_};
        supply_.store.budget = std::max(bytes, supply_.store.held() + supply_.store.charged);
        supply_.sharers = sharers;
        supply_.handle_room = handle_room;
    }

    /// Takes all that the budget still allows from the driver.
    void reserve() {
        const exclusive access{*this};
        supply_.reserve();
    }
    void trim() {
        const exclusive access{*this};
        supply_.trim();
    }
    [[nodiscard]] std::size_t largest_block() {
        const exclusive access{*this};
        return supply_.largest_block();
    }
    [[nodiscard]] memory_statistics statistics() {
        const holding locked{lock_};
        return supply_.statistics();
    }

    /// Gives all memory back, live or not. Nothing but this call may follow.
    void release_all() {
        const holding locked{lock_};
        supply_.store.release_all();
    }

    [[nodiscard]] bool was_reset() const { return device.runtime.incarnation(device.binding) != incarnation_; }

    const opened_device<Backend> device;
    const fork_guard fork;

private:
    /// Reads as NaN or -1, so that use after free shows.
    static constexpr std::byte poison_byte{0xFF};

    /// What the supply needs: the thread on the device, and the pool's lock.
    struct exclusive {
        explicit exclusive(pool& owner) : here{(owner.fork.require_parent(), owner.device)}, locked{owner.lock_} {}
        device_scope<Backend> here;
        holding<spin_lock> locked;
    };

    struct both_locked {
        both_locked(cache& one, cache& other)
            : newer{(one.number > other.number ? one : other).lock},
              older{(one.number > other.number ? other : one).lock} {}
        holding<spin_lock> newer, older;
    };

    [[gnu::noinline]] void* allocate_slowly(cache& lane, std::size_t bytes, bool for_buffer) {
        const device_scope here{device};
        supply_.order.refuse_if_capturing(lane);
        const holding locked{lock_};
        return supply_.allocate(lane, bytes, for_buffer);
    }

    [[nodiscard]] static bool has_size(const heap::block& live, std::size_t bytes) {
        return live.size - bytes < block_alignment && bytes <= live.size;
    }

    static void require_freeable(const heap::block& live, std::size_t bytes) {
        if (live.in_buffer)
            throw usage_error{fmt::format("{} belongs to a buffer, which frees it. Call the buffer's reset().",
                                          pointer_to(live.address))};
        if (!has_size(live, bytes))
            throw usage_error{fmt::format("{} is freed with a size of {} bytes, but its block has {}. Pass the size "
                                          "that was allocated.",
                                          pointer_to(live.address), bytes, live.size)};
    }

    [[noreturn]] void refuse_unknown(void* pointer) const {
        throw usage_error{fmt::format("{} is not a live block of the pool on GPU {}: it was freed already, or comes "
                                      "from another allocator, context or device. Free each block once, where it came "
                                      "from.",
                                      pointer, device.ordinal)};
    }

    /// Frees a block, if there is one, into `lane`. Call with the lane and the block's heap locked.
    bool free_into(cache& lane, located_block found, std::size_t bytes) {
        if (found.block == nullptr) return false;
        require_freeable(*found.block, bytes);
        if (poison_) {
            const device_scope here{device};
            device.runtime.fill(pointer_to(found.block->address), poison_byte, bytes, lane.stream);
        }
        if (found.owner != &lane.home && found.owner != &lane.loans)
            found = {&lane.loans, lane.loans.take_from(*found.owner, found.block)};
        found.owner->free(found.block);
        return true;
    }

    [[gnu::noinline]] void deallocate_slowly(cache& lane, void* pointer, std::size_t bytes) {
        const auto free_from = [&](cache& source) {
            if (&source == &lane) {
                const holding own{lane.lock};
                return free_into(lane, lane.find_live(pointer), bytes);
            }
            const both_locked locked{source, lane};
            return free_into(lane, source.find_live(pointer), bytes);
        };
        if (lane.last_source != nullptr && free_from(*lane.last_source)) return;
        for (cache* source = supply_.newest(); source != nullptr; source = source->older) {
            if (!free_from(*source)) continue;
            lane.last_source = source;
            return;
        }
        const holding locked{lock_};
        const holding own{lane.lock};
        if (!free_into(lane, {&supply_.shared, supply_.shared.find_live(pointer)}, bytes)) refuse_unknown(pointer);
    }

    const bool poison_;
    const std::uint64_t incarnation_ = device.runtime.incarnation(device.binding);
    alignas(128) spin_lock lock_; ///< away from what every allocation reads
    supply<Backend> supply_{device};
};

} // namespace AFFINITY_NAMESPACE::detail
