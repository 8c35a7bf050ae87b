#pragma once

#include <affinity/api/options.hpp>
#include <affinity/core/memory/pending_frees.hpp>
#include <affinity/core/memory/pool_gate.hpp>
#include <affinity/core/runtime/any_device.hpp>
#include <affinity/core/runtime/capture_gate.hpp>
#include <affinity/core/runtime/device_claim.hpp>
#include <affinity/core/runtime/handle_store.hpp>

#include <limits>

namespace AFFINITY_NAMESPACE::detail {

inline constexpr std::byte poison{0xFF}; ///< of freed blocks in the checking mode. It reads as NaN or -1.

class lane_state;

/// The memory of one device: its two pools, what is charged, and the slow path that serves both.
class device_memory : public device_core, public std::enable_shared_from_this<device_memory> {
public:
    [[nodiscard]] any_device device() const { return {*runtime, ordinal, binding}; }
    [[nodiscard]] pool& pool_of(memory_kind kind) { return kind == memory_kind::device ? device_pool : pinned_pool; }
    [[nodiscard]] bool was_reset() const { return runtime->incarnation(binding) != incarnation; }
    void require_no_reset() const {
        if (was_reset())
            throw usage_error{formatted("GPU {} was reset, which destroyed the context's streams and memory. Make a "
                                        "new device_context, or reset only after the last use of this one.",
                                        ordinal)};
    }

    /// A withheld block that is ready for work on the stream of `arena`.
    [[nodiscard]] block* take(pool_arena& arena, std::size_t bytes) {
        const std::size_t size = pool_of(arena.kind).padded_size(bytes);
        block* taken = arena.take_by_rule(size);
        if (taken == nullptr)
            find_room({arena.kind, bytes, true}, [&](bool is_last, refusal& why) {
                return (taken = pool_of(arena.kind).take(arena, size, is_last, why)) != nullptr;
            });
        return taken;
    }
    void add_charge(std::size_t bytes) {
        find_room({memory_kind::device, bytes, false},
                  [&](bool, refusal&) { return device_pool.charge(block_size(bytes)); });
    }

    /// Whether no lane is being captured, within `seconds`. Call with `captures` locked.
    [[nodiscard]] bool await_captures(double seconds) {
        return !is_capturing_on_this_thread() &&
               wait_until(seconds, [&] { return captures.is_empty() && !frees.is_captured_by_program(); });
    }
    /// A tool that watches the blocks would take the poison for a use after the free.
    [[nodiscard]] bool poisons() const { return checking && !device_pool.source.marks; }

    /// Destroys the retired handles, and with `idle_lanes` those that no lane's user has. False if captures that do not
    /// end within `seconds` prevent it. Call with the thread on the device, and outside the gate: traits may allocate.
    bool destroy_handles(bool idle_lanes, double seconds) {
        const auto is_needed = [&] { return handles.has_unused() || (idle_lanes && offer_idle_handles(false)); };
        if (!is_needed()) return true;
        const std::shared_lock excluded{captures};
        if (!await_captures(seconds)) return false;
        if (idle_lanes) offer_idle_handles(true);
        handles.destroy_unused([&] { runtime->synchronize_device(); });
        refill_reservation();
        return true;
    }

    /// The runtime lets go of a graph that the program destroyed on a thread of its own, soon after its last launch.
    /// Gives whether at most `count` of the program's graphs hold memory or handles by then.
    bool await_program_graphs(long count) {
        return wait_until(0.1, [&] { return program_graph_count() <= count; });
    }
    [[nodiscard]] long program_graph_count() const { return program_graph_token.use_count() - 1; }

    /// Takes back a lane that the program owned.
    virtual void put_back(lane_state& lane) noexcept = 0;

    void* allocate(std::size_t bytes, std::string_view label) final {
        if (bytes == 0) return nullptr;
        require_no_reset();
        return hand_out(device_pool, take(device_pool.shared, bytes), bytes, block::state::pointer, label);
    }
    void deallocate(void* pointer) final {
        const driver_scope here{device()};
        synchronize();
        const std::shared_lock working{gate};
        free_batch freed;
        withdraw(device_pool, ordinal, device_pool.shared, {pointer}, [&](block* each) {
            ++each->events;
            freed.freed.push(each);
        });
        // Older chunks leave the cache first. A failure here only leaves it larger.
        const std::size_t chunk_bytes = freed.freed.newest()->source->size;
        if (chunk_bytes <= cache_bytes) attempt([&] { device_pool.trim_shared(cache_bytes - chunk_bytes); });
        freed.release();
        attempt([&] { device_pool.trim_shared(cache_bytes); });
    }
    void discard(void* pointer) noexcept final {
        attempt([&] {
            withdraw(device_pool, ordinal, device_pool.shared, {pointer},
                     [&](block* each) { frees.add_unordered(each); });
        });
    }

    /// Kept apart from the other charges, so that the program cannot refund those.
    void charge(std::size_t bytes) final {
        add_charge(bytes);
        program_charges_ += block_size(bytes);
    }
    void refund(std::size_t bytes) final {
        const std::size_t size = block_size(bytes);
        const driver_scope here{device()};
        std::size_t charged = program_charges_;
        do {
            if (size > charged) throw usage_error{"more is refunded than was charged. Refund each charge once."};
        } while (!program_charges_.compare_exchange_weak(charged, charged - size));
        device_pool.refund(size);
        refill_reservation();
    }

    void synchronize() final {
        require_no_reset();
        const driver_scope here{device()};
        if (is_capturing_on_this_thread())
            throw usage_error{"the context cannot wait for the GPU while a lane is being captured on this thread. Free "
                              "through the lane, and synchronize after the capture."};
        const std::shared_lock excluded{captures};
        wait_until(std::numeric_limits<double>::infinity(), [&] { return captures.is_empty(); });
        const std::shared_lock working{gate};
        frees.wait_for_device(frees.is_captured_by_program());
    }
    void trim() final {
        require_no_reset();
        const driver_scope here{device()};
        device_pool.set_reserving(false);
        destroy_handles(true, capture_timeout);
        const std::shared_lock working{gate};
        frees.finish(false);
        device_pool.trim();
        pinned_pool.trim();
    }
    std::size_t available() final {
        require_no_reset();
        const driver_scope here{device()};
        const device_claim::reading share = read_claim();
        const std::size_t cached = share.standing.has_siblings ? claim.siblings_cache(false) : 0;
        const std::size_t more = std::min(driver_room(), share.advised_account_room) + cached;
        const memory_statistics now = device_pool.statistics();
        const std::size_t budget = minus_or_zero(std::min(now.budget, share.budget), now.charged);
        return minus_or_zero(std::min(budget, now.held + more), now.live);
    }
    std::size_t largest_block() final {
        require_no_reset();
        const driver_scope here{device()};
        destroy_handles(false, capture_timeout);
        static_cast<void>(claim.siblings_cache(true));
        const std::shared_lock working{gate};
        frees.finish(false);
        return device_pool.largest_block(std::min(driver_room(), read_claim().account_room), true);
    }

    memory_statistics statistics(memory_kind kind) final {
        memory_statistics now = pool_of(kind).statistics();
        now.lanes = lane_count_;
        if (kind == memory_kind::device) now.handles = handles.bytes();
        return now;
    }
    std::string memory_report() final {
        const driver_scope here{device()};
        std::string text =
            formatted("{}, {}:\n{}", identity.rank, identity.device, usage_text(identity, usage(memory_kind::device)));
        const memory_usage pinned = usage(memory_kind::pinned);
        return pinned.pool.peak_held > 0 ? text + "its pinned host memory:\n" + usage_text(identity, pinned) : text;
    }

    /// Takes or renews its claim, and lets the process's other contexts take its cache.
    void take_claim(const std::string& path, claim_slot slot, bool counts_held) {
        slot.owner = this;
        slot.cache = [](void* owner, bool release) noexcept {
            std::size_t bytes = 0;
            attempt([&] { bytes = static_cast<device_memory*>(owner)->cached_bytes(release); });
            return bytes;
        };
        claim.take(path, slot, counts_held);
    }
    [[nodiscard]] device_claim::reading read_claim() {
        return claim.read([&] {
            std::size_t bytes = 0;
            attempt([&] {
                if (was_reset()) return;
                const driver_scope here{device()};
                bytes = runtime->free_memory();
            });
            return bytes;
        });
    }

    /// As `trim`, but leaves the handles.
    void release_empty_chunks() {
        const driver_scope here{device()};
        const std::shared_lock working{gate};
        device_pool.set_reserving(false);
        device_pool.trim();
    }
    /// From now on, all that the budget allows is kept taken from the driver.
    void reserve() {
        const driver_scope here{device()};
        const std::shared_lock working{gate};
        device_pool.set_reserving(true);
        if (device_pool.fill_reservation()) return;
        // Others may have taken the memory since it was measured.
        if (const claim_standing beside = claim.standing(); beside.totals.others_held + beside.account_held > 0) return;
        const memory_usage now = usage(memory_kind::device);
        throw shortage_error(identity, now, now.pool.budget - now.pool.held - now.pool.charged, 0, {.by_driver = true});
    }
    void refill_reservation() noexcept {
        if (!device_pool.is_reserving()) return;
        attempt([&] {
            const std::shared_lock working{gate};
            device_pool.fill_reservation();
        });
    }

    device_claim claim;
    pool_gate gate; ///< shared by all that moves memory between arenas or waits for it. No lane's free takes it.
    pool device_pool{*runtime, memory_kind::device};
    pool pinned_pool{*runtime, memory_kind::pinned};
    pending_frees frees{*runtime, device_pool, pinned_pool};
    handle_store handles{device_pool};
    capture_gate captures;
    pool_identity identity;
    std::size_t cache_bytes = 0;        ///< what `deallocate` keeps from the driver
    std::atomic<std::size_t> graphs{0}; ///< from `lane::capture`
    const std::shared_ptr<const void> program_graph_token = std::make_shared<char>(); ///< each other graph has a copy

protected:
    device_memory(const any_device& opened, bool checks)
        : device_core{opened.runtime.clone(), opened.ordinal, opened.binding, checks} {
        if (std::unique_ptr<memory_tool> tool = checks ? runtime->attach_memory_tool() : nullptr)
            device_pool.source.marks.emplace(std::move(tool));
        device_pool.may_hold = [this](bool rises) { return claim.hold(device_pool, rises); };
    }
    ~device_memory() = default;

    /// Whether an idle lane has handles that no graph uses. With `retiring`, those handles are retired.
    virtual bool offer_idle_handles(bool retiring) = 0;
    /// By `lane::capture`, or on a lane that the thread was the last to use.
    [[nodiscard]] virtual bool is_capturing_on_this_thread() = 0;

    std::atomic<std::size_t> lane_count_{0};

private:
    static constexpr double capture_timeout = 1; ///< seconds that other threads' captures are waited for

    struct request {
        memory_kind kind;
        std::size_t bytes;
        bool fits_in_hole; ///< a block does, and a charge does not
    };

    /// The slow path. `try_once(is_last, why)` gives whether it has met the request.
    template <class Try>
    void find_room(const request& wanted, Try try_once) {
        const driver_scope here{device()};
        const finally refill{[&] { refill_reservation(); }};
        const bool on_device = wanted.kind == memory_kind::device;
        if (on_device && claim.is_asked_to_give_back()) cached_bytes(true);
        {
            const std::shared_lock working{gate};
            if (frees.unordered_count() >= pool::many_waiting_blocks) frees.wait_for_device(true);
            if (refusal ignored; try_once(false, ignored)) return;
        }
        const bool could_fit = wanted.bytes <= pool_of(wanted.kind).statistics().budget;
        bool by_capture = false;
        bool has_asked_others = !could_fit || !on_device;
        for (int pass = 0;; ++pass) {
            const auto has_idle_handles = [&] {
                constexpr int most_passes = 64; // other threads may make and release handles for ever
                return could_fit && on_device && !by_capture && pass < most_passes &&
                       (handles.has_unused() || offer_idle_handles(false));
            };
            const bool had_idle_handles = has_idle_handles();
            const long graph_count = could_fit ? program_graph_count() : 0;
            refusal why{.by_capture = by_capture};
            const std::optional<out_of_memory> refused = last_try(wanted, try_once, why);
            if (!refused) return;
            if (!std::exchange(has_asked_others, true) && ask_others_for_room(why)) continue;
            if (had_idle_handles || has_idle_handles()) {
                by_capture = !destroy_handles(true, capture_timeout);
            } else if (graph_count == 0 || !await_program_graphs(graph_count - 1)) {
                if (on_device) claim.note_refusal();
                throw out_of_memory{*refused};
            }
        }
    }
    /// Takes back what the process's other contexts have cached. Other launches give theirs when they next need the
    /// slow path, so it waits a moment for that. Gives whether to try again.
    [[nodiscard]] bool ask_others_for_room(const refusal& why) {
        if (!why.by_driver && !why.by_account) return false;
        if (claim.siblings_cache(true) > 0) return true;
        const auto others_hold = [&] { return claim.standing().totals.others_held; };
        if (!why.by_claims) return false;
        const std::size_t before = others_hold();
        claim.note_shortage();
        return wait_until(0.1, [&] { return ::usleep(2000), others_hold() < before; });
    }
    /// What is in empty chunks, or with `release` what it has given back to the driver.
    std::size_t cached_bytes(bool release) {
        if (was_reset()) return 0;
        if (!release) return device_pool.empty_bytes();
        const driver_scope here{device()};
        const std::shared_lock working{gate};
        const std::size_t before = device_pool.counted_bytes();
        frees.finish(false);
        device_pool.trim();
        return minus_or_zero(before, device_pool.counted_bytes());
    }
    /// Stops all other allocations, so that the frees come to an end and the error's figures are of one moment.
    template <class Try>
    [[nodiscard]] std::optional<out_of_memory> last_try(const request& wanted, Try try_once, refusal& why) {
        const std::lock_guard alone{gate};
        frees.set_stopped(true);
        const finally resume{[&] { frees.set_stopped(false); }};
        do {
            frees.finish(program_graph_count() > 0);
            if (try_once(true, why = {.by_capture = why.by_capture})) return std::nullopt;
        } while (!frees.is_empty());
        std::size_t from_driver =
            wanted.kind == memory_kind::device && wanted.fits_in_hole ? driver_room() : largest_size;
        if (wanted.kind == memory_kind::device) {
            const device_claim::reading share = read_claim();
            const memory_statistics now = device_pool.statistics();
            why.by_claims = share.standing.totals.others_held > 0;
            why.by_account = share.account_room < block_size(wanted.bytes) + small_chunk &&
                             share.account_room < minus_or_zero(now.budget, now.held + now.charged);
            from_driver = std::min(from_driver, share.account_room);
        }
        if (why.by_driver && from_driver >= wanted.bytes) from_driver = 0; // it has less than it says
        const std::size_t largest = pool_of(wanted.kind).largest_block(from_driver, wanted.fits_in_hole);
        return shortage_error(identity, usage(wanted.kind), wanted.bytes, largest, why);
    }

    /// The driver needs a little of its free memory to map the rest.
    [[nodiscard]] std::size_t driver_room() const {
        return round_down(minus_or_zero(runtime->free_memory(), 2 * small_chunk), small_chunk);
    }

    [[nodiscard]] memory_usage usage(memory_kind kind) {
        memory_usage now{kind, statistics(kind), block_holders(pool_of(kind))};
        if (kind == memory_kind::pinned) return now;
        now.program_charges = program_charges_;
        attempt([&] { now.driver_free = runtime->free_memory(); });
        now.handles = handles.holders();
        return now;
    }

    std::atomic<std::size_t> program_charges_{0};
};

} // namespace AFFINITY_NAMESPACE::detail
