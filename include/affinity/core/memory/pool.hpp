#pragma once

#include <affinity/core/memory/chunk_source.hpp>
#include <affinity/core/memory/free_queue.hpp>
#include <affinity/core/memory/pool_budget.hpp>
#include <affinity/core/text/sizes.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Why a request failed, other than for the budget.
struct refusal {
    bool by_driver = false;
    bool by_capture = false; ///< memory could not be taken back while a stream is being captured
    bool by_account = false; ///< the rank's other contexts and processes hold the rest of its budget
    bool by_claims = false;  ///< other claims hold memory on the GPU
};

/// Device or pinned memory under one budget: the slow path behind the arenas. Each chunk belongs to one arena: a
/// lane's, or the shared one, which has the context's own blocks, the graphs' and the reservation.
/// Members that may call the driver need the thread on the device, and inside its `pool_gate`.
class pool {
    using account = pool_budget::account;

public:
    static constexpr std::uint64_t all_lanes = ~std::uint64_t{0};
    /// Each takes host memory, so this many are not left waiting.
    static constexpr std::size_t many_waiting_blocks = 4096;

    pool(const any_backend& runtime, memory_kind kind)
        : shared{kind, nullptr}, source{runtime, kind}, runtime_{runtime} {}

    /// The arena must live as long as the pool.
    void add(pool_arena& added) {
        const std::lock_guard locked{lock_};
        restart_rule(added);
        added.next = lanes_;
        lanes_ = &added;
        ++lane_count_;
    }

    void set_limit(std::size_t bytes) {
        budget_.set_limit(bytes);
        restart_rule();
    }

    /// A withheld block that is ready for work on the stream of `arena`, or null. This is the one order in which memory
    /// is looked for. Only a `last_try` may break the rule.
    [[nodiscard]] block* take(pool_arena& arena, std::size_t size, bool last_try, refusal& why) {
        const std::size_t medium = medium_chunk_for(budget_.statistics().budget);
        const std::size_t near = largest_chunk_for(size, 0, medium);
        if (const std::uint64_t lanes = lanes_worth_collecting(arena)) collect(lanes, false);
        if (block* found = arena.take_hole(size, near)) return found;
        if (block* found = borrow_chunk(shared, arena, size, near)) return found;
        const std::size_t wanted = new_chunk_for(size, arena.bytes_in_use(), medium);
        if (block* found = grow(arena, size, wanted, false, why)) return found;

        // The budget is short, so other lanes must give, and the host may have to wait.
        std::size_t limit = largest_chunk_for(size, share_slack(size), medium);
        for (const bool wait : {false, true}) {
            collect(all_lanes, wait);
            if (block* found = borrow(arena, size, near)) return found;
            if (block* found = limit > near ? borrow(arena, size, limit) : nullptr) return found;
        }
        const std::size_t bytes = std::min(wanted, possible_room(true));
        if (block* found = bytes >= size ? grow(arena, size, bytes, true, why) : nullptr)
            return counted_as_turnover(found);
        if (why.by_driver) {
            for_each_arena([&](pool_arena& each) { release_empty_chunks(each, largest_size); });
            if (block* found = grow(arena, size, size, true, why)) return found;
        }

        // No chunk can be made, so the smallest chunk with a hole is pinned.
        for (const std::size_t held = budget_.statistics().held; last_try && limit < held;)
            if (block* found = borrow(arena, size, limit *= 2)) return found;
        return nullptr;
    }

    [[nodiscard]] bool charge(std::size_t size) {
        before_charges_change();
        if (!make_room(account::charges, size, nullptr)) {
            collect(all_lanes, true);
            if (!make_room(account::charges, size, &shared)) return false;
        }
        for (const bool last_try : {false, true}) {
            if (may_hold(true)) return true;
            if (!last_try) trim();
        }
        uncount(account::charges, size);
        return false;
    }
    void refund(std::size_t size) {
        static_cast<void>(statistics()); // the peak so far goes with the old charges
        uncount(account::charges, size);
    }

    /// From now on, `fill_reservation` takes all that the budget allows from the driver.
    void set_reserving(bool on) { reserving_ = on; }
    [[nodiscard]] bool is_reserving() const { return reserving_; }
    /// Fills the room with empty chunks: a few of the two shared sizes, and the rest in pieces that can be given back
    /// one at a time. False where the driver refuses.
    bool fill_reservation() {
        if (!reserving_ || budget_.room() < block_alignment) return true;
        constexpr std::size_t of_each_size = 16;
        const std::size_t medium = medium_chunk_for(budget_.statistics().budget);
        const std::size_t large = std::max(round_up(budget_.statistics().budget / 32, small_chunk), medium);
        std::size_t smalls = empty_shared_chunks(small_chunk);
        std::size_t mediums = empty_shared_chunks(medium);
        for (std::size_t room = 0; (room = round_down(budget_.room(), block_alignment)) > 0;) {
            const std::size_t wanted = smalls++ < of_each_size    ? small_chunk
                                       : mediums++ < of_each_size ? medium
                                                                  : large;
            const std::size_t bytes = std::min(wanted, room);
            if (!budget_.try_add(account::chunks, bytes, false)) continue;
            block* whole = new_chunk(shared, bytes, bytes);
            if (whole == nullptr) return false;
            put_back(whole);
        }
        return true;
    }

    void trim() {
        collect(all_lanes, true);
        for_each_arena([&](pool_arena& each) { release_empty_chunks(each, largest_size); });
        restart_rule();
    }
    /// Gives back what the shared arena has in empty chunks beyond `kept`, unless that is a reservation.
    void trim_shared(std::size_t kept) {
        std::unique_lock locked{shared.lock};
        const std::size_t excess = minus_or_zero(shared.blocks.empty_bytes(), kept);
        locked.unlock();
        if (!reserving_) release_empty_chunks(shared, excess);
    }

    /// Frees the blocks that `lanes` have deferred, as far as their work has ended or is waited for.
    void collect(std::uint64_t lanes, bool wait) {
        for (pool_arena* each = lanes_; each != nullptr; each = each->next)
            if ((each->lane->bit & lanes) != 0) each->lane->collect(wait);
    }

    /// The largest block that could be had, if the driver would give `from_driver` more. A charge cannot use holes.
    [[nodiscard]] std::size_t largest_block(std::size_t from_driver, bool in_holes) {
        std::size_t hole = 0;
        std::size_t chunk = std::min(budget_.room(), from_driver);
        for_each_arena([&](pool_arena& each) {
            const std::lock_guard locked{each.lock};
            chunk += each.blocks.empty_bytes();
            each.blocks.for_each_block([&](const block& next) {
                if (in_holes && next.is == block::state::free) hole = std::max(hole, next.size);
            });
        });
        return std::max(hole, round_down(chunk, block_alignment));
    }

    [[nodiscard]] memory_statistics statistics() {
        const std::lock_guard locked{lock_};
        return measure();
    }

    /// The size of a request's block. Under a tool, a gap after each block shows an overrun.
    [[nodiscard]] std::size_t padded_size(std::size_t bytes) const { return block_size(bytes) + padding(); }
    [[nodiscard]] std::size_t padding() const { return source.marks ? block_alignment : 0; }

    /// Chunks and charges.
    [[nodiscard]] std::size_t counted_bytes() const {
        const memory_statistics now = budget_.statistics();
        return now.held + now.charged;
    }
    [[nodiscard]] std::size_t empty_bytes() { return minus_or_zero(possible_room(true), budget_.room()); }

    template <class Visit>
    void for_each_arena(Visit visit) {
        for (pool_arena* each = &shared; each != nullptr; each = after(*each)) visit(*each);
    }

    pool_arena shared;
    chunk_source source;
    /// Told of each change of `counted_bytes`. It may refuse a rise, as the driver may.
    std::function<bool(bool rises)> may_hold = [](bool) { return true; };

private:
    void uncount(account from, std::size_t bytes) {
        budget_.remove(from, bytes);
        may_hold(false);
    }

    /// Each collection costs an event, so it is put off until a quarter of the arena waits, or very many blocks.
    [[nodiscard]] static std::uint64_t lanes_worth_collecting(pool_arena& arena) {
        const std::lock_guard locked{arena.lock};
        return (arena.waiting > 0 && arena.waiting >= arena.held / 4) || arena.waiting_blocks >= many_waiting_blocks
                   ? arena.freed_by
                   : 0;
    }

    /// From any arena, in a chunk of at most `limit`. An empty chunk moves to `arena`, and a hole is only lent.
    [[nodiscard]] block* borrow(pool_arena& arena, std::size_t size, std::size_t limit) {
        pool_arena* best = &arena;
        for_each_arena([&](pool_arena& each) {
            const std::size_t offered = each.smallest_empty_chunk(size, limit);
            if (offered == 0) return;
            if (offered < limit || best == &arena) best = &each;
            limit = offered;
        });
        if (block* found = arena.take_hole(size, limit)) return found;
        if (block* found = borrow_chunk(*best, arena, size, limit)) return found;
        for (pool_arena* lender = &shared; lender != nullptr; lender = after(*lender))
            if (block* found = ordered(lender->take_hole(size, limit), arena)) return found;
        return nullptr;
    }
    [[nodiscard]] block* borrow_chunk(pool_arena& lender, pool_arena& arena, std::size_t size, std::size_t limit) {
        if (&lender == &arena) return nullptr;
        block* whole = ordered(lender.take_empty_chunk(size, limit), arena);
        if (whole == nullptr) return nullptr;
        chunk& moved = *whole->source;
        const std::scoped_lock both{lender.lock, arena.lock};
        try {
            arena.blocks.prepare_chunk();
        } catch (...) {
            lender.blocks.free(whole);
            throw;
        }
        remove_chunk(lender, moved);
        source.set_owner(moved, arena);
        add_chunk(arena, moved);
        return arena.blocks.take(moved.first, size);
    }

    /// Puts `user` behind the last work on a withheld block. Where that cannot be done, the block goes back.
    [[nodiscard]] block* ordered(block* taken, pool_arena& user) {
        if (taken == nullptr) return nullptr;
        const finally undo{[&] {
            if (taken != nullptr) put_back(taken);
        }};
        return order_after(*taken->source->owner, user) ? std::exchange(taken, nullptr) : nullptr;
    }
    /// The shared arena has no stream, so the host waits for it.
    [[nodiscard]] bool order_after(pool_arena& lender, pool_arena& user) {
        if (&lender == &user || !lender.is_stream_ordered()) return true;
        const std::optional<fence> last = lender.lane->order.mark();
        if (last && *last != nullptr)
            user.lane != nullptr ? user.lane->order.wait_for(*last) : runtime_.synchronize_event(**last);
        return last.has_value();
    }

    /// The first `size` of a new chunk of `bytes`.
    [[nodiscard]] block* grow(pool_arena& arena, std::size_t size, std::size_t bytes, bool from_lanes, refusal& why) {
        if (!make_room(account::chunks, bytes, from_lanes ? &arena : nullptr)) return nullptr;
        block* taken = new_chunk(arena, size, bytes);
        why.by_driver = taken == nullptr;
        return taken;
    }
    /// `bytes` are counted already.
    [[nodiscard]] block* new_chunk(pool_arena& arena, std::size_t size, std::size_t bytes) {
        chunk* made = nullptr;
        bool added = false;
        const finally undo{[&] {
            if (added) return;
            if (made == nullptr || attempt([&] { source.release(*made); })) uncount(account::chunks, bytes);
        }};
        if (may_hold(true)) made = source.allocate(bytes, arena);
        if (made == nullptr) return nullptr;
        budget_.record_peak();
        const std::lock_guard locked{arena.lock};
        add_chunk(arena, *made);
        added = true;
        return arena.blocks.take(made->first, size);
    }

    /// Counts `bytes`. Releases empty chunks for them if that is enough: the shared arena's and, if there is a
    /// `first_lane`, that arena's and then all the others'.
    [[nodiscard]] bool make_room(account use, std::size_t bytes, pool_arena* first_lane) {
        if (budget_.try_add(use, bytes, false)) return true;
        if (possible_room(first_lane != nullptr) < bytes) return false;
        budget_.claim(bytes);
        const finally unclaim{[&] { budget_.drop_claim(bytes); }};
        const auto is_enough = [&](pool_arena& giver) {
            release_empty_chunks(giver, budget_.missing(bytes));
            return budget_.try_add(use, bytes, true);
        };
        if (is_enough(shared) || (first_lane != nullptr && is_enough(*first_lane))) return true;
        for (pool_arena* next = lanes_; first_lane != nullptr && next != nullptr; next = next->next)
            if (is_enough(*next)) return true;
        return false;
    }
    /// The room that there would be without empty chunks.
    [[nodiscard]] std::size_t possible_room(bool from_lanes) {
        std::size_t bytes = budget_.room();
        for (pool_arena* next = &shared; next != nullptr; next = from_lanes ? after(*next) : nullptr) {
            const std::lock_guard locked{next->lock};
            bytes += next->blocks.empty_bytes();
        }
        return round_down(bytes, block_alignment);
    }
    void release_empty_chunks(pool_arena& owner, std::size_t bytes) {
        block_list taken;
        const finally keep_rest{[&] {
            while (!taken.empty()) put_back(taken.pop());
        }};
        owner.take_empty_chunks(bytes, taken);
        // Releasing waits for the device anyway.
        const bool has_no_fence = owner.lane != nullptr && owner.lane->order.is_foreign();
        if (taken.empty() || !(has_no_fence || order_after(owner, shared))) return;
        while (!taken.empty()) {
            const auto released = source.release(*taken.newest()->source);
            chunk& gone = *taken.pop()->source;
            uncount(account::chunks, gone.size);
            const std::lock_guard locked{owner.lock};
            remove_chunk(owner, gone);
        }
    }

    [[nodiscard]] std::size_t empty_shared_chunks(std::size_t size) {
        const std::lock_guard locked{shared.lock};
        std::size_t count = 0;
        for (const chunk* each : shared.blocks.chunks()) count += each->size == size && each->is_empty() ? 1U : 0U;
        return count;
    }

    /// Needs `lock_`. Takes each arena's peak into the pool's.
    [[nodiscard]] memory_statistics measure() {
        memory_statistics now = budget_.statistics();
        std::size_t all_falls = 0; // of the arenas from their peaks, which need not have come at once
        std::size_t largest_fall = 0;
        for_each_arena([&](pool_arena& each) {
            const std::lock_guard locked{each.lock};
            each.recent_peak = std::max(each.recent_peak, each.peak);
            now.live += each.live;
            now.graphs += each.in_graphs;
            const std::size_t fall = minus_or_zero(std::exchange(each.peak, each.live), each.live);
            all_falls += fall;
            largest_fall = std::max(largest_fall, fall);
        });
        now.live = std::min(now.live, now.held); // other threads go on meanwhile
        now.chunks = source.count();
        history_.note_use(now.live + largest_fall, now.budget);
        now.peak_in_use = peak_in_use_ =
            std::max(peak_in_use_, std::min(now.live + all_falls + now.charged, now.budget));
        return now;
    }
    /// The peak so far goes with the old charges. With many lanes it is only a bound, and not worth a visit to each.
    void before_charges_change() {
        constexpr std::size_t few_lanes = 64;
        const std::lock_guard locked{lock_};
        if (lane_count_ > few_lanes && !is_short_) return;
        static_cast<void>(measure());
        if (std::exchange(is_short_, false))
            for_each_arena([](pool_arena& each) {
                const std::lock_guard own{each.lock};
                each.allowance.reset();
            });
    }

    /// The slack for a block. Each arena gets its part of what is allowed, to use with no shared lock.
    [[nodiscard]] std::size_t share_slack(std::size_t size) {
        const std::lock_guard locked{lock_};
        const memory_statistics now = measure();
        const std::size_t allowed = history_.waste_allowed(now.budget - now.charged, now.live + size);
        std::size_t waste = 0;
        for_each_arena([&](pool_arena& each) {
            const std::lock_guard own{each.lock};
            waste += each.waste();
            each.allowance = std::min(
                scaled(allowed, static_cast<double>(each.held), static_cast<double>(now.held + 1)), now.budget / 4);
        });
        is_short_ = true;
        return std::min(minus_or_zero(allowed, waste), now.budget / 4);
    }

    [[nodiscard]] block* counted_as_turnover(block* taken) {
        const std::lock_guard locked{lock_};
        if (!history_.note_turnover(taken->source->size, budget_.statistics().budget)) return taken;
        for_each_arena([](pool_arena& each) {
            const std::lock_guard own{each.lock};
            each.recent_peak = 0;
        });
        return taken;
    }
    void restart_rule() {
        const std::lock_guard locked{lock_};
        static_cast<void>(measure());
        history_ = {};
        for_each_arena([&](pool_arena& each) { restart_rule(each); });
    }
    void restart_rule(pool_arena& restarted) {
        const std::size_t medium = medium_chunk_for(budget_.statistics().budget);
        const std::lock_guard own{restarted.lock};
        restarted.medium_chunk = medium;
        restarted.allowance.reset();
        restarted.recent_peak = 0;
    }

    // Both need the arena's lock.
    static void add_chunk(pool_arena& owner, chunk& added) {
        owner.blocks.add(added);
        owner.held += added.size;
    }
    static void remove_chunk(pool_arena& owner, chunk& removed) {
        owner.blocks.remove(removed);
        owner.held -= removed.size;
    }

    [[nodiscard]] pool_arena* after(const pool_arena& current) const {
        return &current == &shared ? lanes_.load() : current.next;
    }

    const any_backend& runtime_;
    pool_budget budget_;
    std::atomic<pool_arena*> lanes_{nullptr}; ///< only grows, so it is read with no lock
    std::atomic<bool> reserving_{false};
    spin_lock lock_; ///< for all below, and taken before an arena's
    std::size_t lane_count_ = 0;
    bool is_short_ = false; ///< the arenas have their `allowance`
    peak_history history_;  ///< of the live blocks
    std::size_t peak_in_use_ = 0;
};

} // namespace AFFINITY_NAMESPACE::detail
