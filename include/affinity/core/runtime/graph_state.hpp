#pragma once

#include <affinity/core/runtime/graph_memory.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// What a capture needs of its lane.
struct capturable_lane {
    capturable_lane(const any_backend& runtime, std::size_t number) : frees{runtime, number} {}

    free_queue frees;
    std::mutex capture_lock;                            ///< for the next three
    std::weak_ptr<graph_memory> capture;                ///< of the stream's latest capture
    bool in_own_capture = false;                        ///< by `lane::capture`
    std::pair<opaque, std::uint64_t> program_capture{}; ///< otherwise, the stream and the id of that capture
    std::mutex launching;                               ///< for the graphs that it has captured
};

/// A `lane::capture`, and then its graph.
class graph_state final : public graph_core {
public:
    graph_state(device_memory& device, capturable_lane& lane, opaque stream)
        : memory_{std::make_shared<graph_memory>(device, lane.frees)}, device_{device}, lane_{lane}, stream_{stream} {
        ++device_.graphs;
    }
    graph_state(const graph_state&) = delete;
    graph_state& operator=(const graph_state&) = delete;

    ~graph_state() override {
        if (device_.fork.in_child()) return;
        const auto destroy = [&] {
            if (device_.was_reset()) return;
            const driver_scope here{device_.device()};
            if (std::exchange(stream_is_capturing_, false)) graph_ = runtime().end_capture(stream_);
            if (graph_) runtime().destroy_graph(*graph_);
        };
        if (!attempt(destroy)) attempt(destroy);
        leave_capture();
        --device_.graphs;
    }

    /// Call with the thread on the device.
    void begin_capture() {
        device_.captures.begin_capture();
        set_capturing(true);
        // The one event stands for the stream's work during the capture, and then for the graph's last launch.
        memory_->last_launch = *lane_.frees.order.record();
        lane_.frees.order.suspend(memory_->last_launch);
        runtime().begin_capture(stream_);
        stream_is_capturing_ = true;
    }
    void end_capture() override {
        const driver_scope here{device_.device()};
        const finally leave{[&] { leave_capture(); }};
        stream_is_capturing_ = false;
        graph_ = runtime().end_capture(stream_);
    }

    /// A handle's workspace serves one stream at a time. So a launch follows the other graphs that have its handles,
    /// and takes its turn with the lane that still has them. Call with the thread on the device.
    void launch(const device_core& on, const capturable_lane& user, opaque stream) {
        if (&on != &device_)
            throw usage_error{"the graph is from another device or context. Launch it on a lane of the device that "
                              "it was captured on."};
        const std::lock_guard locked{lane_.launching};
        const fence& last_launch = memory_->last_launch;
        bool shares_with_lane = false;
        runtime().wait(stream, *last_launch);
        for (const auto& each : memory_->handles()) {
            if (each->last_launch != nullptr && each->last_launch != last_launch)
                runtime().wait(stream, *each->last_launch);
            each->last_launch = last_launch;
            if (&user != &lane_ && !each->is_retired) each->ran_elsewhere = shares_with_lane = true;
        }
        if (&user != &lane_ && !memory_->handles().empty() && (shares_with_lane || !follows_lane_))
            wait_for_lane(stream);
        runtime().launch(*graph_, stream);
        if (!attempt([&] { runtime().record(*last_launch, stream); })) runtime().synchronize_stream(stream);
        follows_lane_ |= &user != &lane_ && !shares_with_lane;
        if (shares_with_lane) lane_.frees.order.wait_for(last_launch);
    }

private:
    [[nodiscard]] const any_backend& runtime() const { return *device_.runtime; }

    void wait_for_lane(opaque stream) {
        const std::optional<fence> last = lane_.frees.order.mark();
        if (last && *last != nullptr) runtime().wait(stream, **last);
        if (last) return;
        const std::shared_lock working{device_.gate};
        device_.frees.wait_for_device(true);
    }

    void set_capturing(bool on) noexcept {
        const std::lock_guard locked{lane_.capture_lock};
        lane_.in_own_capture = is_entered_ = on;
        lane_.capture = on ? memory_ : nullptr;
    }
    void leave_capture() noexcept {
        if (!is_entered_) return;
        lane_.frees.order.resume(stream_);
        set_capturing(false);
        device_.captures.end_capture();
    }

    const std::shared_ptr<graph_memory> memory_; ///< it keeps the device, and so the lane
    device_memory& device_;
    capturable_lane& lane_;
    const opaque stream_;
    std::optional<opaque> graph_;
    bool is_entered_ = false;
    bool stream_is_capturing_ = false;
    bool follows_lane_ = false; ///< a launch has waited for the lane's last use of the handles
};

} // namespace AFFINITY_NAMESPACE::detail
