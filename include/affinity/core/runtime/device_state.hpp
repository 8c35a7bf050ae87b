#pragma once

#include <affinity/core/runtime/lane_state.hpp>
#include <affinity/core/runtime/stream_memory.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// All that a context has on one device. This part keeps the lanes. It is shared by the context, the lanes that are in
/// use or have buffers, and the graphs.
class device_state final : public device_memory {
public:
    /// What a stream takes on the device. The headroom covers the first lanes, and later ones are charged.
    static constexpr std::size_t lane_bytes = 576 * kib;
    static constexpr std::size_t uncharged_lanes = 64;

    device_state(const any_device& opened, const options& settings)
        : device_memory{opened, settings.check}, blocking_{settings.blocking_streams} {}

    ~device_state() {
        // One failed call should not leak the rest, but a runtime that keeps failing is gone.
        if (!attempt([&] { close(); })) attempt([&] { close(); });
    }

    lane_core& make_lane(std::optional<opaque> stream) override {
        const driver_scope here{device()};
        if (stream && runtime->is_per_thread(*stream))
            throw usage_error{"the per-thread default stream cannot be a lane, since other threads cannot name it. "
                              "Use acquire(), or a stream that the program created."};
        if (stream) check_stream(device(), *stream, "the stream to adopt");
        lane_state& lane = claim_lane(lane_core::program, stream);
        lane.depth = 1;
        return lane;
    }
    void put_back(lane_state& lane) noexcept override {
        const std::lock_guard locked{lanes_lock_};
        (lane.adopts ? adopting_ : with_own_stream_).insert(owned_.extract(lane.number));
    }

    void* allocate_async(std::size_t bytes, opaque stream) override { return streams_.allocate(bytes, stream); }
    void deallocate_async(void* pointer, opaque stream) override { streams_.deallocate(pointer, stream); }

    void require_unused() {
        fork.require_parent();
        await_destroyed_graphs();
        const auto lanes = static_cast<std::size_t>(std::count_if(
            lanes_.begin(), lanes_.end(), [](const lane_state& lane) { return lane.user != lane_core::nobody; }));
        const std::size_t live = device_pool.statistics().live + pinned_pool.statistics().live;
        if (graphs > 0)
            throw usage_error{formatted("cannot close with {} still out on GPU {}. Destroy them first.",
                                        counted(graphs, "graph"), ordinal)};
        if (device_pool.statistics().graphs + pinned_pool.statistics().graphs > 0)
            throw usage_error{formatted("cannot close while a graph that the program captured has blocks on GPU {}. "
                                        "Destroy it and its executable graphs first.",
                                        ordinal)};
        if (lanes > 0 || live > 0)
            throw usage_error{
                formatted("cannot close with {} and {} of blocks still out on GPU {}. Release them first.",
                          counted(lanes, "lane"), format_bytes(live), ordinal)};
    }

    /// Ends the context's ownership of the lanes. Those that are in use or have buffers keep this object alive.
    void orphan() noexcept {
        if (fork.in_child()) {
            abandoned_ = shared_from_this();
            return;
        }
        await_destroyed_graphs();
        for (lane_state& lane : lanes_) {
            std::unique_lock locked{lanes_lock_};
            const bool idle = lane.orphan();
            locked.unlock();
            if (idle) lane.release_orphaned();
        }
    }

    /// Gives everything back to the driver, unless a device reset already has. After a failure it can be called again.
    void close() {
        claim.withdraw_cache();
        const finally unclaim{[&] { claim.release(); }};
        if (closed_ || (lanes_.empty() && streams_.is_unused() && device_pool.source.count() == 0) || was_reset())
            return;
        const driver_scope here{device()};
        device_pool.set_reserving(false);
        runtime->synchronize_device();
        for (lane_state& lane : lanes_) {
            // Fails on a stream that a reset has destroyed, where the runtime has no other way to tell.
            if (lane.has_stream) runtime->synchronize_stream(lane.stream);
            lane.retire_handles();
        }
        handles.destroy_unused([] {}, true);
        for (lane_state& lane : lanes_) {
            if (lane.has_stream) runtime->destroy_stream(lane.stream);
            lane.has_stream = false;
            lane.frees.destroy_events();
        }
        streams_.destroy_events();
        device_pool.source.release_all();
        pinned_pool.source.release_all();
        closed_ = true;
    }

private:
    using lane_map = std::map<std::size_t, lane_state*>; ///< by number

    lane_core& acquire_another() override {
        const driver_scope here{device()};
        last_lane_.set(nullptr); // whatever storage the slot needs is made before a lane is claimed
        lane_core& lane = claim_lane(this_thread(), std::nullopt);
        last_lane_.set(&lane);
        return lane;
    }

    /// A lane for `user`, with all that it needs. One is made only when none is free.
    lane_state& claim_lane(std::uintptr_t user, std::optional<opaque> adopted) {
        std::unique_lock locked{lanes_lock_};
        lane_map& candidates = adopted ? adopting_ : with_own_stream_;
        fence earlier_work;
        lane_state* lane = adopted ? claim_for_stream(*adopted, earlier_work) : claim_first(user);
        if (lane == nullptr) lane = &add_lane(candidates, user);
        if (user == lane_core::program) owned_.insert(candidates.extract(lane->number));
        locked.unlock();
        try {
            if (!lane->is_charged && lane->number >= uncharged_lanes) add_charge(lane_bytes);
            lane->is_charged = true;
            if (!lane->has_stream) lane->attach(adopted ? *adopted : runtime->create_stream(blocking_), earlier_work);
        } catch (...) {
            if (user == lane_core::program) put_back(*lane);
            lane->user = lane_core::nobody;
            throw;
        }
        return *lane;
    }
    [[nodiscard]] lane_state* claim_first(std::uintptr_t user) {
        for (const auto& [number, lane] : with_own_stream_)
            if (lane->claim(user)) return lane;
        return nullptr;
    }
    /// The stream must wait for the lane's `earlier_work`. That costs nothing if the lane last had the same stream, or
    /// its work has ended. Otherwise a new lane is better, until many are idle.
    [[nodiscard]] lane_state* claim_for_stream(opaque stream, fence& earlier_work) {
        constexpr std::size_t most_idle = 16;
        for (const bool same_only : {true, false})
            for (const auto& [number, lane] : adopting_) {
                if (!lane->claim(lane_core::program)) continue;
                const bool same = lane->stream == stream;
                std::optional<fence> last;
                if (same || !same_only) attempt([&, idle = lane] { last = idle->frees.order.mark(); });
                earlier_work = last.value_or(nullptr);
                if (same || (last && (*last == nullptr || adopting_.size() >= most_idle))) return lane;
                lane->user = lane_core::nobody;
            }
        earlier_work = nullptr;
        return nullptr;
    }
    [[nodiscard]] lane_state& add_lane(lane_map& to, std::uintptr_t user) {
        auto entry = lane_map{{lanes_.size(), nullptr}}.extract(lanes_.size());
        lane_state& lane = lanes_.emplace_back(*this, lanes_.size(), &to == &adopting_);
        lane.user = user;
        entry.mapped() = &lane;
        to.insert(std::move(entry));
        device_pool.add(lane.device_arena);
        pinned_pool.add(lane.pinned_arena);
        ++lane_count_;
        return lane;
    }

    bool offer_idle_handles(bool retiring) override {
        const std::lock_guard locked{lanes_lock_};
        bool found = false;
        for (lane_state& lane : lanes_) {
            if (!lane.claim(lane_core::program)) continue;
            found |= lane.offer_handles(retiring);
            lane.user.store(lane_core::nobody, std::memory_order_release);
        }
        return found;
    }

    bool is_capturing_on_this_thread() override {
        if (captures.is_capturing_on_this_thread()) return true;
        const std::lock_guard locked{lanes_lock_};
        return std::any_of(lanes_.begin(), lanes_.end(), [](lane_state& lane) {
            return lane.last_thread == this_thread() && lane.frees.order.is_captured_by_program();
        });
    }
    /// So that it is this thread, and not the runtime's, that gives the device's memory back.
    void await_destroyed_graphs() noexcept {
        if (program_graph_count() == 0 || closed_) return;
        attempt([&] {
            if (was_reset()) return;
            const driver_scope here{device()};
            const std::shared_lock working{gate};
            frees.wait_for_device(true);
            await_program_graphs(0);
        });
    }

    const bool blocking_;
    stream_memory streams_{*this};
    std::mutex lanes_lock_; ///< for the four below. No allocation or free from an arena takes it.
    std::list<lane_state> lanes_;
    // Each lane is in one of these, so a search passes over no lane that the program owns.
    lane_map with_own_stream_, adopting_, owned_;
    bool closed_ = false;
    /// A forked child never takes this object apart: the parent's other threads may have been changing it.
    std::shared_ptr<device_memory> abandoned_;
};

} // namespace AFFINITY_NAMESPACE::detail
