#pragma once

#include <affinity/memory/chunk_store.hpp>
#include <affinity/memory/fences.hpp>
#include <affinity/memory/statistics.hpp>

#include <utility>

namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] constexpr std::size_t padded_size(std::size_t bytes) {
    return round_up(std::min(bytes, largest_size + 1), block_alignment);
}

/// Finds memory for lanes that have none: in the shared heap, from the driver, or from other lanes.
/// All but `newest` needs the pool's lock, and what may reach the driver needs the thread on the device.
/// The pool's lock comes before any cache's, and caches are locked newest first.
template <backend Backend>
class supply {
public:
    using cache = lane_cache<Backend>;

    explicit supply(const opened_device<Backend>& device)
        : store{device.runtime}, order{device.runtime}, ordinal_{device.ordinal} {}

    [[nodiscard]] cache* newest() const { return newest_.load(std::memory_order_acquire); }

    void add(cache& added) {
        added.number = lanes_++;
        added.older = newest();
        added.largest_local = tight_ ? small_block : largest_size;
        newest_.store(&added, std::memory_order_release);
    }

    /// A block for a lane, with more like it where that will save trips.
    [[nodiscard]] void* allocate(cache& lane, std::size_t bytes, bool for_buffer) {
        const std::size_t size = padded_size(bytes);
        review(size);
        const std::size_t span = span_for(lane, size);
        heap::block* found = span > size && !tight_ ? find_span(span, lane) : nullptr;
        if (found == nullptr) found = find(size, bytes);
        found = sparing_handles(found, std::max(span, size), bytes);
        order.pass(&lane);

        const holding own{lane.lock};
        heap& destination = span > 0 ? lane.home : lane.loans;
        shared.prepare();
        destination.prepare();
        shared.allocate(found, std::min(found->size, std::max(span, size)));
        heap::block* taken = destination.insert(shared.remove(found));
        destination.free(taken);
        return lane.hand_out(destination, taken, size, for_buffer);
    }

    /// A block that is safe on every stream.
    [[nodiscard]] void* allocate(std::size_t bytes) {
        const std::size_t size = padded_size(bytes);
        review(size);
        heap::block* found = sparing_handles(find(size, bytes), size, bytes);
        order.pass(nullptr);
        shared.prepare();
        return pointer_to(shared.allocate(found, size)->address);
    }

    /// Moves all free blocks of a locked cache to the shared heap.
    void take_back_all(cache& lane) {
        take_back(lane, lane.home, 0);
        take_back(lane, lane.loans, 0);
    }

    void charge(std::size_t bytes) {
        const std::size_t size = padded_size(bytes);
        if (store.room() < size && store.room() + store.spare() >= size)
            store.set_spare(round_down(store.room() + store.spare() - size, chunk_unit));
        if (store.room() < size) {
            const drained stopped{*this};
            if (!make_room(size)) throw shortage(bytes, store.room() + store.releasable(shared), false);
        }
        store.charged += size;
    }

    void reserve() {
        const std::size_t room = store.room();
        reserved_ = true;
        if (!take_all_room()) throw shortage(room, shared.largest_free(), true);
    }

    void trim() {
        const drained stopped{*this};
        release_unused();
        reserved_ = false;
        peak_live_ = 0;
    }

    [[nodiscard]] std::size_t largest_block() {
        const drained stopped{*this};
        return largest_when_drained();
    }

    [[nodiscard]] memory_statistics statistics() const {
        return {store.budget, live_bytes(), store.charged, store.held(), store.peak_held(), store.count(), lanes_};
    }

    heap shared;
    chunk_store<Backend> store;
    fences<Backend> order;
    std::size_t handle_room = 0; ///< what the handles of the expected threads will need
    int sharers = 0;

private:
    class [[nodiscard]] all_locked {
    public:
        explicit all_locked(cache* first) : first_{first} {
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

    /// Stops every lane and takes back all its free blocks, so that what is then found is true at one moment.
    struct drained : all_locked {
        explicit drained(supply& owner) : all_locked{owner.newest()} {
            for (cache* lane = owner.newest(); lane != nullptr; lane = lane->older) owner.take_back_all(*lane);
        }
    };

    /// Moves the free blocks of about `least` bytes and more from one of a locked cache's heaps to the shared heap.
    void take_back(cache& lane, heap& source, std::size_t least) {
        const auto has_more = [&] { return source.top() != nullptr && source.top()->size >= least; };
        if (!has_more() || order.is_capturing(lane)) return;
        order.require(lane);
        while (has_more()) shared.free(shared.take_from(source, source.top()));
    }

    [[nodiscard]] std::size_t live_bytes() const {
        std::size_t bytes = shared.live_bytes();
        for (const cache* lane = newest(); lane != nullptr; lane = lane->older) bytes += lane->live_bytes();
        return bytes;
    }

    [[nodiscard]] pool_figures figures(std::size_t live) const {
        const std::size_t top = shared.top() != nullptr ? shared.top()->size : 0;
        return {store.budget - store.charged, store.held(), live, peak_live_, top + store.room(), lanes_};
    }

    /// Decides whether the pool is tight.
    void review(std::size_t request) {
        // Adding up the lanes' live memory disturbs them all, so it is done only where it can matter.
        if (!tight_ && !is_tight(figures(store.held() + request))) return;
        constexpr unsigned trips_between_reviews = 64;
        if (tight_ && ++trips_while_tight_ % trips_between_reviews != 0) return;
        if (std::exchange(tight_, is_tight(figures(live_bytes() + request))) == tight_) return;
        for (cache* lane = newest(); lane != nullptr; lane = lane->older) {
            const holding own{lane->lock};
            lane->largest_local = tight_ ? small_block : largest_size;
        }
    }

    /// How much to add to the lane's home on this trip; 0 to lend it just the block.
    [[nodiscard]] std::size_t span_for(cache& lane, std::size_t size) {
        const holding own{lane.lock};
        const std::size_t home = lane.home.live_bytes() + lane.home.free_bytes();
        take_back(lane, lane.loans, tight_ ? 0 : wide_rest);
        if (tight_) take_back(lane, lane.home, small_span);
        if (size <= small_block) return tight_ ? small_span : std::max(small_span, round_down(home / 16, small_span));
        if (tight_ || size > home_span / 2) return 0;
        const bool first = !lane.has_had_home && size >= home_span / 32;
        if (!lane.trips.trip() && !first) return 0;
        return std::max(home_span, round_down(home / 4, chunk_unit));
    }

    /// A span is a convenience: null rather than take from lanes' homes, or grow a pool that holds plenty.
    [[nodiscard]] heap::block* find_span(std::size_t span, cache& lane) {
        if (heap::block* found = shared.exact_fit(span)) return found;
        if (span < home_span) return nullptr;
        peak_live_ = std::max(peak_live_, live_bytes());
        const bool first = !std::exchange(lane.has_had_home, true);
        if (!first && !holds_under(figures(0), lean_percent)) return reclaim(span, false);
        return span + kept_free(lanes_) <= store.room() ? store.grow(shared, span) : nullptr;
    }

    /// A free block of the shared heap with at least `size` bytes, by the cheapest means that has one.
    [[nodiscard]] heap::block* find(std::size_t size, std::size_t requested) {
        if (size > store.budget) throw shortage(requested, largest_block(), false);
        heap::block* found = shared.exact_fit(size);
        if (found != nullptr) return found;
        peak_live_ = std::max(peak_live_, live_bytes() + size);
        if (!tight_ && holds_under(figures(0), lean_percent)) found = grow(size);
        if (found == nullptr) found = reclaim(size, tight_);
        if (found == nullptr && holds_under(figures(0), hoarding_percent)) found = grow(size);
        if (found == nullptr && !tight_) found = reclaim(size, true);
        return found != nullptr ? found : find_at_any_cost(size, requested);
    }

    [[nodiscard]] heap::block* find_at_any_cost(std::size_t size, std::size_t requested) {
        const drained stopped{*this};
        if (heap::block* found = shared.exact_fit(size)) return found;
        if (!make_room(size)) throw shortage(requested, largest_when_drained(), false);
        // Chunks that are empty and yet too small would pile up as requests grow.
        if (!reserved_ && !holds_under(figures(0), hoarding_percent)) store.release_empty(shared, store.room() + size);
        if (heap::block* found = grow(size)) return found;
        release_unused();
        if (heap::block* found = grow(size)) return found;
        throw shortage(requested, shared.largest_free(), true);
    }

    /// Goes round the lanes, taking back their loans and any home that lies idle, until the shared heap has `size`.
    [[nodiscard]] heap::block* reclaim(std::size_t size, bool busy_homes_too) {
        for (std::size_t visited = 0; visited < lanes_; ++visited) {
            victim_ = victim_ != nullptr && victim_->older != nullptr ? victim_->older : newest();
            const holding own{victim_->lock};
            take_back(*victim_, victim_->loans, 0);
            if (busy_homes_too || victim_->home.free_bytes() > 16 * victim_->home.live_bytes())
                take_back(*victim_, victim_->home, size);
            if (heap::block* found = shared.exact_fit(size)) return found;
        }
        return nullptr;
    }

    /// Room for the handles that `lanes` have yet to make, and always for one more.
    [[nodiscard]] std::size_t kept_free(std::size_t lanes) const {
        const std::size_t expected = std::max(handle_room, lanes * Backend::blas_bytes);
        return std::max(minus_or_zero(expected, store.charged), Backend::blas_bytes);
    }

    /// False when the driver refuses.
    bool take_all_room() {
        constexpr std::size_t lanes_provided_for = 16;
        const std::size_t room = store.room();
        const std::size_t spare = round_down(std::min(room / 2, kept_free(lanes_provided_for)), chunk_unit);
        return (room == spare || store.grow(shared, room - spare) != nullptr) && store.set_spare(store.spare() + spare);
    }

    /// A huge block may have taken the handles' room for its chunk, and one small block would keep it from them for
    /// good. Where cutting `cut` bytes from `found` would do that, empty chunks go back and another block is found.
    [[nodiscard]] heap::block* sparing_handles(heap::block* found, std::size_t cut, std::size_t requested) {
        const std::size_t plenty = cut + 2 * Backend::blas_bytes;
        if (found->size < plenty || store.room() + store.spare() >= Backend::blas_bytes) return found;
        if (store.releasable(shared) < plenty) return found;
        store.release_empty(shared, reserved_ ? SIZE_MAX : plenty);
        if (reserved_) take_all_room();
        return find(padded_size(requested), requested);
    }

    /// Null when the budget or the driver refuses.
    [[nodiscard]] heap::block* grow(std::size_t size) {
        if (size > store.room()) return nullptr;
        const std::size_t generous = chunk_size(size, store.held(), store.room(), kept_free(lanes_), tight_);
        const std::size_t least = std::min(round_up(size, chunk_unit), store.room());
        heap::block* added = store.grow(shared, generous);
        return added != nullptr || generous == least ? added : store.grow(shared, least);
    }

    void release_unused() {
        store.set_spare(0);
        store.release_empty(shared, SIZE_MAX);
    }

    /// Releases empty chunks until `size` more fits in the budget. A reservation is kept where that cannot succeed.
    [[nodiscard]] bool make_room(std::size_t size) {
        if (reserved_ && store.room() + store.releasable(shared) < size) return false;
        if (store.room() < size) store.set_spare(0);
        store.release_empty(shared, size);
        return store.room() >= size;
    }

    [[nodiscard]] std::size_t largest_when_drained() const {
        return std::max(shared.largest_free(), store.room() + store.releasable(shared));
    }

    [[nodiscard]] out_of_memory shortage(std::size_t requested, std::size_t largest, bool driver_refused) const {
        return shortage_error({requested, store.budget, live_bytes() + store.charged, largest, sharers}, ordinal_,
                              driver_refused);
    }

    const int ordinal_;
    cache* victim_ = nullptr;
    std::size_t lanes_ = 0;
    std::size_t peak_live_ = 0; ///< as seen whenever the shared heap ran short
    unsigned trips_while_tight_ = 0;
    bool tight_ = false;
    bool reserved_ = false;
    alignas(128) std::atomic<cache*> newest_{nullptr};
};

} // namespace AFFINITY_NAMESPACE::detail
