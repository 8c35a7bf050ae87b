#pragma once

#include <affinity/memory/chunk_store.hpp>
#include <affinity/memory/lane_cache.hpp>
#include <affinity/memory/statistics.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// One device's memory: a heap for each lane, over a shared heap, over chunks from the driver.
///
/// A lane serves itself from its own heap, with no driver call and no shared lock. When that fails it takes from the
/// shared heap, and when that fails the pool either grows or takes other lanes' free blocks back. Those carry one
/// fence for each batch, which every lane passes before it next takes from the shared heap.
///
/// The pool's lock comes before any cache's, and caches are locked newest first.
template <backend Backend>
class pool {
public:
    using cache = lane_cache<Backend>;
    static constexpr std::size_t any_size = SIZE_MAX;

    pool(opened_device<Backend> opened, bool poison) : device{std::move(opened)}, poison_{poison} {}

    /// The cache must live as long as the pool.
    void add(cache& added) {
        const holding locked{lock_};
        added.number = cache_count_++;
        added.older = newest_.load(std::memory_order_relaxed);
        newest_.store(&added, std::memory_order_release);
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
        {
            const holding own{lane.lock};
            if (lane.blocks.live_bytes() > 0) return false;
            take_back(lane, 0);
        }
        if (lane.pending == cache::fence::needed) place_fence(lane);
        return true;
    }

    /// `holders` is 1 for a buffer.
    [[nodiscard]] void* allocate(cache& lane, std::size_t bytes, std::size_t holders) {
        fork.require_parent();
        if (bytes - 1 < largest_size) [[likely]] {
            const std::size_t size = round_up(bytes, block_alignment);
            const holding own{lane.lock};
            if (heap::block* found = lane.blocks.fit(size)) [[likely]]
                return hand_out(lane, found, size, holders);
        }
        return bytes == 0 ? nullptr : allocate_slowly(&lane, bytes, holders);
    }

    /// A block that is safe on every stream.
    [[nodiscard]] void* allocate(std::size_t bytes) {
        fork.require_parent();
        return bytes == 0 ? nullptr : allocate_slowly(nullptr, bytes, 0);
    }

    /// Frees in the order of the lane's stream, whoever allocated.
    void deallocate(cache& lane, void* pointer, std::size_t bytes) {
        fork.require_parent();
        if (!poison_) [[likely]] {
            const holding own{lane.lock};
            heap::block* found = lane.blocks.find_live(reinterpret_cast<std::uintptr_t>(pointer));
            if (found != nullptr && !found->in_buffer && has_size(*found, bytes)) [[likely]]
                return lane.blocks.free(found);
        }
        if (pointer != nullptr) deallocate_slowly(lane, pointer, bytes);
    }

    /// Frees a buffer's block, from any thread.
    void release(cache& lane, void* pointer, std::size_t bytes) noexcept {
        if (fork.in_child()) [[unlikely]]
            return;
        if (poison_) [[unlikely]]
            attempt([&] { poison(lane, pointer, bytes); });
        std::shared_ptr<void> last_owner;
        const holding own{lane.lock};
        lane.blocks.free(lane.blocks.find_live(reinterpret_cast<std::uintptr_t>(pointer)));
        last_owner = lane.release_holder();
    }

    /// Moves a buffer's block to another cache.
    void hand_over(cache& from, cache& to, void* pointer) {
        std::shared_ptr<void> last_owner;
        const both_locked locked{from, to};
        heap::block* found = from.blocks.find_live(reinterpret_cast<std::uintptr_t>(pointer));
        move(found, from.blocks, to.blocks)->in_buffer = true;
        ++to.holders;
        last_owner = from.release_holder();
    }

    /// Frees once the device has finished all work, as `cudaFree` does.
    void deallocate(void* pointer) {
        fork.require_parent();
        if (pointer == nullptr) return;
        const device_scope here{device};
        device.runtime.synchronize_device();
        const holding locked{lock_};
        if (heap::block* found = find_to_free(shared_, pointer, any_size)) return shared_.free(found);
        for (cache* lane = newest(); lane != nullptr; lane = lane->older) {
            const holding own{lane->lock};
            if (heap::block* found = find_to_free(lane->blocks, pointer, any_size))
                return shared_.free(move(found, lane->blocks, shared_));
        }
        refuse_unknown(pointer);
    }

    /// Makes `waiter`'s stream wait for what is now in `source`'s, which is one of this pool's.
    void order_after(cache& source, const cache& waiter) {
        const device_scope here{device};
        const holding locked{lock_};
        if (!source.has_stream) return device.runtime.synchronize_device();
        device.runtime.record(source.event, source.stream);
        const device_scope there{waiter.owner.device};
        device.runtime.wait(waiter.stream, source.event);
    }

    /// Counts memory outside the pool against the budget.
    void charge(std::size_t bytes) {
        const device_scope here{device};
        const holding locked{lock_};
        const std::size_t size = padded(bytes);
        const std::size_t spare_left = minus_or_zero(store_.spare() + store_.room(), size);
        if (store_.room() < size && store_.room() + store_.spare() >= size) {
            store_.set_spare(round_down(spare_left, chunk_unit));
        } else if (store_.room() < size) {
            const all_locked stopped{*this};
            take_back_all();
            if (!make_room(size)) throw shortage(bytes, false);
        }
        store_.charged += size;
    }
    void refund(std::size_t bytes) {
        const holding locked{lock_};
        store_.charged -= padded(bytes);
    }

    /// The budget cannot go below what is already taken. `kept_free` is for handles that are yet to come.
    void set_budget(std::size_t bytes, int sharers, std::size_t kept_free) {
        const holding locked{lock_};
        store_.budget = std::max(bytes, store_.held() + store_.charged);
        sharers_ = sharers;
        handle_room_ = kept_free;
    }

    /// Takes all that the budget still allows from the driver.
    void reserve() {
        const device_scope here{device};
        const holding locked{lock_};
        constexpr std::size_t lanes_provided_for = 16;
        const std::size_t room = store_.room();
        const std::size_t for_handles = std::max(handle_room_, lanes_provided_for * Backend::blas_bytes);
        const std::size_t spare =
            round_down(std::min(room / 2, minus_or_zero(for_handles, store_.charged)), chunk_unit);
        reserved_ = true;
        if ((room > spare && grow(room - spare) == nullptr) || !store_.set_spare(store_.spare() + spare))
            throw shortage(room, true);
        peak_held_ = std::max(peak_held_, store_.held());
    }

    void trim() {
        const device_scope here{device};
        const holding locked{lock_};
        {
            const all_locked stopped{*this};
            take_back_all();
        }
        store_.set_spare(0);
        store_.release_empty(shared_, SIZE_MAX);
        reserved_ = false;
        peak_live_ = 0;
    }

    /// Gives all memory back, live or not. Nothing but this call may follow.
    void release_all() {
        const holding locked{lock_};
        store_.release_all();
    }

    [[nodiscard]] std::size_t largest_block() {
        const device_scope here{device};
        const holding locked{lock_};
        const all_locked stopped{*this};
        take_back_all();
        return largest_after_taking_back();
    }

    [[nodiscard]] memory_statistics statistics() {
        const holding locked{lock_};
        return {store_.budget, live_bytes(), store_.charged, store_.held(), peak_held_, store_.count(), cache_count_};
    }

    const opened_device<Backend> device;
    const fork_guard fork;

private:
    /// The pool grows freely up to this multiple of its peak live memory; past it, lanes give blocks back first.
    static constexpr double free_growth = 1.4;
    /// Below this size the pool always grows freely.
    static constexpr std::size_t small_pool = 64 * mib;

    class [[nodiscard]] all_locked {
    public:
        explicit all_locked(const pool& owner) : first_{owner.newest()} {
            for (cache* lane = first_; lane != nullptr; lane = lane->older) lane->lock.lock();
        }
        all_locked(const all_locked&) = delete;
        all_locked& operator=(const all_locked&) = delete;
        ~all_locked() {
            for (cache* lane = first_; lane != nullptr; lane = lane->older) lane->lock.unlock();
        }

    private:
        cache* first_;
    };

    struct both_locked {
        both_locked(cache& one, cache& other)
            : newer{(one.number > other.number ? one : other).lock},
              older{(one.number > other.number ? other : one).lock} {}
        holding<spin_lock> newer, older;
    };

    [[nodiscard]] cache* newest() const { return newest_.load(std::memory_order_acquire); }
    [[nodiscard]] static std::size_t padded(std::size_t bytes) {
        return round_up(std::min(bytes, largest_size + 1), block_alignment);
    }
    [[nodiscard]] static bool has_size(const heap::block& live, std::size_t bytes) {
        return live.size - bytes < block_alignment && bytes <= live.size;
    }
    [[nodiscard]] std::size_t live_bytes() const {
        std::size_t bytes = shared_.live_bytes();
        for (const cache* lane = newest(); lane != nullptr; lane = lane->older) bytes += lane->blocks.live_bytes();
        return bytes;
    }

    static void* hand_out(cache& lane, heap::block* found, std::size_t size, std::size_t holders) {
        lane.blocks.prepare();
        lane.blocks.allocate(found, size)->in_buffer = holders > 0;
        lane.holders += holders;
        return chunk_store<Backend>::pointer_to(found->address);
    }

    /// The block arrives live.
    static heap::block* move(heap::block* moving, heap& from, heap& to) {
        from.prepare();
        to.prepare();
        return to.insert(from.remove(moving));
    }

    // Freeing what another lane allocated.

    [[nodiscard]] static heap::block* find_to_free(const heap& blocks, void* pointer, std::size_t bytes) {
        heap::block* found = blocks.find_live(reinterpret_cast<std::uintptr_t>(pointer));
        if (found != nullptr && found->in_buffer)
            throw usage_error{
                fmt::format("{} belongs to a buffer, which frees it. Call the buffer's reset().", pointer)};
        if (found != nullptr && bytes != any_size && !has_size(*found, bytes))
            throw usage_error{fmt::format("{} is freed with a size of {} bytes, but its block has {}. Pass the size "
                                          "that was allocated.",
                                          pointer, bytes, found->size)};
        return found;
    }

    [[noreturn]] void refuse_unknown(void* pointer) const {
        throw usage_error{
            fmt::format("{} is not a live block of the pool on GPU {}: it was freed already, or comes from "
                        "another allocator, context or device. Free each block once, where it came from.",
                        pointer, device.ordinal)};
    }

    [[gnu::noinline]] void deallocate_slowly(cache& lane, void* pointer, std::size_t bytes) {
        // Call with `lane` and `blocks` locked.
        const auto free_from = [&](heap& blocks) {
            heap::block* found = find_to_free(blocks, pointer, std::min(bytes, any_size - 1));
            if (found == nullptr) return false;
            if (poison_) {
                const device_scope here{device};
                device.runtime.fill(pointer, poison_byte, found->size, lane.stream);
            }
            lane.blocks.free(&blocks == &lane.blocks ? found : move(found, blocks, lane.blocks));
            return true;
        };
        const auto free_from_cache = [&](cache& source) {
            if (&source == &lane) {
                const holding own{lane.lock};
                return free_from(lane.blocks);
            }
            const both_locked locked{source, lane};
            return free_from(source.blocks);
        };
        if (lane.last_source != nullptr && free_from_cache(*lane.last_source)) return;
        for (cache* source = newest(); source != nullptr; source = source->older) {
            if (!free_from_cache(*source)) continue;
            lane.last_source = source;
            return;
        }
        const holding locked{lock_};
        const holding own{lane.lock};
        if (!free_from(shared_)) refuse_unknown(pointer);
    }

    /// Reads as NaN or -1, so that use after free shows.
    static constexpr std::byte poison_byte{0xFF};

    void poison(cache& lane, void* pointer, std::size_t bytes) {
        const device_scope here{device};
        const holding locked{lock_};
        if (lane.has_stream) device.runtime.fill(pointer, poison_byte, bytes, lane.stream);
    }

    // Fences. All that follows needs the pool's lock, and the thread on the device.

    /// An event in a stream that is being captured would become part of the graph.
    [[nodiscard]] bool is_capturing(const cache& lane) const {
        return lane.has_stream && device.runtime.is_capturing(lane.stream);
    }

    void place_fence(cache& lane) {
        if (!lane.has_stream) {
            device.runtime.synchronize_device();
            lane.pending = cache::fence::none;
        } else if (is_capturing(lane)) {
            refuse_capture();
        } else if (device.runtime.is_idle(lane.stream)) {
            lane.pending = cache::fence::none;
        } else {
            device.runtime.record(lane.event, lane.stream);
            lane.pending = cache::fence::recorded;
            lane.fence_number = ++fence_count_;
        }
    }

    /// Makes all free blocks of the shared heap safe for `taker`'s stream or, with no taker, for every stream.
    void pass_fences(cache* taker) {
        for (std::size_t index = fenced_.size(); index-- > 0;) {
            cache& lane = *fenced_[index];
            if (&lane == taker) continue;
            const bool fresh = lane.pending == cache::fence::needed;
            if (fresh) place_fence(lane);
            if (lane.pending == cache::fence::recorded) {
                if (taker == nullptr) {
                    device.runtime.synchronize_event(lane.event);
                } else if (lane.fence_number <= taker->fences_passed) {
                    continue;
                } else if (fresh || !device.runtime.is_done(lane.event)) {
                    device.runtime.wait(taker->stream, lane.event);
                    continue;
                }
            }
            lane.pending = cache::fence::none;
            fenced_.erase(fenced_.begin() + static_cast<std::ptrdiff_t>(index));
        }
        if (taker != nullptr) taker->fences_passed = fence_count_;
    }

    [[noreturn]] static void refuse_capture() {
        throw usage_error{"the pool has to move memory while a lane's stream is being captured, which it cannot do. "
                          "Allocate before the capture begins, and free after the graph's last launch."};
    }

    // Finding memory.

    /// Moves a locked cache's free blocks of about `least` bytes and more to the shared heap.
    void take_back(cache& lane, std::size_t least) {
        heap::block* top = lane.blocks.top();
        if (top == nullptr || top->size < least) return;
        if (std::find(fenced_.begin(), fenced_.end(), &lane) == fenced_.end()) fenced_.push_back(&lane);
        lane.pending = cache::fence::needed;
        for (; top != nullptr && top->size >= least; top = lane.blocks.top())
            shared_.free(move(top, lane.blocks, shared_));
    }

    /// Call with all caches locked.
    void take_back_all() {
        for (cache* lane = newest(); lane != nullptr; lane = lane->older)
            if (lane->blocks.top() != nullptr && !is_capturing(*lane)) take_back(*lane, 0);
    }

    /// Goes round the lanes, taking back blocks that could help, until the shared heap has `size` in one piece.
    heap::block* reclaim(std::size_t size) {
        for (std::size_t visited = 0; visited < cache_count_; ++visited) {
            next_victim_ = next_victim_ != nullptr && next_victim_->older != nullptr ? next_victim_->older : newest();
            if (is_capturing(*next_victim_)) continue;
            const holding own{next_victim_->lock};
            take_back(*next_victim_, size / 4);
            if (heap::block* found = shared_.exact_fit(size)) return found;
        }
        return nullptr;
    }

    heap::block* grow(std::size_t size) {
        heap::block* added = store_.grow(shared_, size);
        peak_held_ = std::max(peak_held_, store_.held());
        return added;
    }

    heap::block* grow_for(std::size_t size) {
        if (size > store_.room()) return nullptr;
        const std::size_t kept_free =
            minus_or_zero(std::max(handle_room_, cache_count_ * Backend::blas_bytes), store_.charged);
        const std::size_t generous = chunk_size(size, store_.held(), store_.room(), kept_free);
        const std::size_t least = chunk_size(size, 0, store_.room(), SIZE_MAX);
        heap::block* added = grow(generous);
        return added != nullptr || generous == least ? added : grow(least);
    }

    /// Releases empty chunks until `size` more fits in the budget. A reservation is kept where that cannot succeed.
    bool make_room(std::size_t size) {
        if (reserved_ && store_.room() + store_.releasable(shared_) < size) return false;
        if (store_.room() < size) store_.set_spare(0);
        store_.release_empty(shared_, size);
        return store_.room() >= size;
    }

    /// A free block of the shared heap with at least `size` bytes, by the cheapest means that has one.
    heap::block* find_shared(std::size_t size, std::size_t requested) {
        if (heap::block* found = shared_.exact_fit(size)) return found;
        peak_live_ = std::max(peak_live_, live_bytes() + size);
        const bool lean =
            store_.held() + size <= small_pool ||
            static_cast<double>(store_.held() + store_.held() / 16) < free_growth * static_cast<double>(peak_live_);
        heap::block* found = lean ? grow_for(size) : nullptr;
        if (found == nullptr) found = reclaim(size);
        if (found != nullptr) return found;

        // With every lane stopped, a refusal is true at one moment.
        const all_locked stopped{*this};
        take_back_all();
        found = shared_.exact_fit(size);
        if (found != nullptr) return found;
        if (!make_room(size)) throw shortage(requested, false);
        found = grow_for(size);
        if (found != nullptr) return found;
        store_.set_spare(0);
        store_.release_empty(shared_, SIZE_MAX);
        found = grow_for(size);
        if (found == nullptr) throw shortage(requested, true);
        return found;
    }

    [[gnu::noinline]] void* allocate_slowly(cache* lane, std::size_t bytes, std::size_t holders) {
        const std::size_t size = padded(bytes);
        const device_scope here{device};
        if (lane != nullptr && device.runtime.is_capturing(lane->stream)) refuse_capture();
        const holding locked{lock_};
        if (size > store_.budget) {
            const all_locked stopped{*this};
            take_back_all();
            throw shortage(bytes, false);
        }
        heap::block* found = find_shared(size, bytes);
        pass_fences(lane);
        shared_.prepare();
        if (lane == nullptr) return chunk_store<Backend>::pointer_to(shared_.allocate(found, size)->address);

        const holding own{lane->lock};
        lane->blocks.prepare();
        const std::size_t batch = std::min(found->size, std::max(size, refill_bytes(size, *lane)));
        heap::block* taken = lane->blocks.insert(shared_.remove(shared_.allocate(found, batch)));
        lane->blocks.free(taken);
        return hand_out(*lane, taken, size, holders);
    }

    /// How much a lane takes at once: enough for more requests like this one, and more as it proves to need more.
    [[nodiscard]] static std::size_t refill_bytes(std::size_t size, const cache& lane) {
        return round_up(std::clamp(std::max(8 * size, lane.blocks.live_bytes() / 4), 1 * mib, 32 * mib),
                        block_alignment);
    }

    [[nodiscard]] std::size_t largest_after_taking_back() const {
        return std::max(shared_.largest_free(), store_.room() + store_.releasable(shared_));
    }

    [[nodiscard]] out_of_memory shortage(std::size_t requested, bool driver_refused) const {
        const std::size_t largest = driver_refused ? shared_.largest_free() : largest_after_taking_back();
        return shortage_error({requested, store_.budget, live_bytes() + store_.charged, largest, sharers_},
                              device.ordinal, driver_refused);
    }

    const bool poison_;
    std::atomic<cache*> newest_{nullptr};

    // On a cache line of its own, away from what every allocation reads.
    alignas(128) spin_lock lock_;
    chunk_store<Backend> store_{device.runtime};
    std::vector<cache*> fenced_; ///< those whose fence may be pending
    cache* next_victim_ = nullptr;
    std::size_t cache_count_ = 0;
    std::uint64_t fence_count_ = 0;
    std::size_t peak_live_ = 0; ///< as seen whenever the shared heap ran short
    std::size_t peak_held_ = 0;
    std::size_t handle_room_ = 0;
    int sharers_ = 0;
    bool reserved_ = false;
    heap shared_;
};

} // namespace AFFINITY_NAMESPACE::detail
