#pragma once

#include <affinity/memory/lane_cache.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Keeps blocks that a lane gave up from being used before its stream has finished with them. One event covers all
/// that a lane has given up so far, and is recorded only when another wants memory and the stream is still busy.
/// Needs the pool's lock, and the thread on the device.
template <backend Backend>
class fences {
public:
    using cache = lane_cache<Backend>;

    explicit fences(const Backend& runtime) : runtime_{runtime} {}

    /// An event in a stream that is being captured would become part of the graph.
    [[nodiscard]] bool is_capturing(const cache& lane) const {
        return lane.has_stream && runtime_.is_capturing(lane.stream);
    }
    void refuse_if_capturing(const cache& lane) const {
        if (is_capturing(lane))
            throw usage_error{"the pool has to move memory while a lane's stream is being captured, which it cannot "
                              "do. Allocate before the capture begins, and free after the graph's last launch."};
    }

    /// Call before the lane gives blocks up.
    void require(cache& lane) {
        if (std::find(waiting_.begin(), waiting_.end(), &lane) == waiting_.end()) waiting_.push_back(&lane);
        lane.pending = cache::fence::needed;
    }

    /// Covers what the lane has given up, so that its stream is no longer needed for that.
    void place(cache& lane) {
        if (lane.pending != cache::fence::needed) return;
        refuse_if_capturing(lane);
        if (!lane.has_stream) runtime_.synchronize_device();
        if (!lane.has_stream || runtime_.is_idle(lane.stream)) {
            lane.pending = cache::fence::none;
            return;
        }
        runtime_.record(lane.event, lane.stream);
        lane.pending = cache::fence::recorded;
        lane.fence_number = ++count_;
    }

    /// Makes all that was given up safe for `taker`'s stream or, with no taker, for every stream.
    void pass(cache* taker) {
        for (std::size_t index = waiting_.size(); index-- > 0;) {
            cache& lane = *waiting_[index];
            if (&lane == taker || !is_over_after_waiting(lane, taker)) continue;
            lane.pending = cache::fence::none;
            waiting_.erase(waiting_.begin() + static_cast<std::ptrdiff_t>(index));
        }
        if (taker != nullptr) taker->fences_passed = count_;
    }

private:
    /// Gives whether nobody else needs to wait for this fence.
    bool is_over_after_waiting(cache& lane, const cache* taker) {
        const bool fresh = lane.pending == cache::fence::needed;
        place(lane);
        if (lane.pending == cache::fence::none) return true;
        if (taker == nullptr) {
            runtime_.synchronize_event(lane.event);
            return true;
        }
        if (lane.fence_number <= taker->fences_passed) return false;
        if (!fresh && runtime_.is_done(lane.event)) return true;
        runtime_.wait(taker->stream, lane.event);
        return false;
    }

    const Backend& runtime_;
    std::vector<cache*> waiting_; ///< those whose fence may be pending
    std::uint64_t count_ = 0;
};

} // namespace AFFINITY_NAMESPACE::detail
