#pragma once

// The objects behind the simulator's streams, events and graphs. The process's lock guards them.

#include <affinity/backends/simulator/queue.hpp>

#include <set>
#include <vector>

namespace AFFINITY_NAMESPACE::detail {

/// A capture in progress. Other streams join it by waiting for an event that was recorded in it.
struct simulated_capture {
    const simulated_stream* origin = nullptr;
    simulated::capture_mode mode = simulated::capture_mode::relaxed;
    std::uint64_t id = 0;
    std::thread::id thread = std::this_thread::get_id();
    std::vector<simulated_step> steps{};
    std::vector<std::shared_ptr<void>> retained{};
    std::string_view invalidated_by{}; ///< the first call that was not allowed

    void invalidate(std::string_view call) {
        if (invalidated_by.empty()) invalidated_by = call;
    }

    /// Whether it forbids the calling thread, in `thread_mode`, to allocate, free or wait. This is the rule that CUDA
    /// documents for `cudaThreadExchangeStreamCaptureMode`.
    [[nodiscard]] bool forbids_unsafe_calls(simulated::capture_mode thread_mode) const {
        constexpr auto global = simulated::capture_mode::global;
        constexpr auto relaxed = simulated::capture_mode::relaxed;
        if (mode == relaxed || thread_mode == relaxed) return false;
        return thread == std::this_thread::get_id() || (mode == global && thread_mode == global);
    }
};

struct simulated_stream {
    simulated_process* process = nullptr;
    int ordinal = 0;
    bool blocking = false;
    std::shared_ptr<simulated_queue> queue{};
    std::uint64_t id = 0;
    std::shared_ptr<simulated_capture> capture{};
    std::set<std::size_t> dependencies{}; ///< the capture's steps that this stream's next one follows
};

struct simulated_event {
    int ordinal = 0;
    bool recorded = false;
    queue_position position{};
    bool captured = false; ///< it was last recorded in a capture, which may have ended
    std::weak_ptr<simulated_capture> capture{};
    std::set<std::size_t> dependencies{};
};

struct simulated_graph {
    int ordinal = 0;
    std::shared_ptr<simulated_capture> capture{}; ///< a copy; the order of its steps respects every dependency
    queue_position last_launch{};
};

} // namespace AFFINITY_NAMESPACE::detail
