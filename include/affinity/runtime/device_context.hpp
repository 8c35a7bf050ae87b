#pragma once

#include <affinity/group/local_group.hpp>
#include <affinity/runtime/lane.hpp>
#include <affinity/runtime/rank_state.hpp>

namespace AFFINITY_NAMESPACE {

/// This rank's devices, its share of their memory, and the lanes that its threads work in.
///
/// Construction and the `exchange_` members are collective: a failure on one rank throws the same error on all.
/// Everything else is local, and safe from any thread, though not during `close()` or an `exchange_` call.
/// The destructor never throws and is never collective. Lanes and buffers that are still out keep what they need alive.
/// An `index` counts the rank's own devices, in ordinal order.
template <backend Backend>
class device_context {
public:
    using backend_type = Backend;
    using stream_type = typename Backend::stream_type;

    /// Places the group's ranks, and leaves the calling thread on this rank's device.
    template <group Group>
    explicit device_context(Group ranks, const options& wishes = {}, Backend runtime = {})
        : self_{ranks, wishes, std::move(runtime)} {}

    /// Meets the launcher's other ranks on this node, and is alone when there is no launcher.
    explicit device_context(const options& wishes = {}, Backend runtime = {})
        : device_context{local_group{}, wishes, std::move(runtime)} {}

    [[nodiscard]] int local_rank() const { return static_cast<int>(known().local_rank); }
    [[nodiscard]] int local_size() const { return static_cast<int>(known().plan.ranks.size()); }
    [[nodiscard]] bool has_device() const { return device_count() > 0; }
    [[nodiscard]] int device_count() const { return self_.device_count(); }
    [[nodiscard]] int ordinal(int index = 0) const { return grant_at(index).ordinal; }
    /// The reference holds until the next `exchange_` call, as does that from `findings()`.
    [[nodiscard]] const device_info& device(int index = 0) const {
        return known().plan.entry(known().local_rank, grant_at(index));
    }

    /// The `index` of the device that thread number `thread` belongs to. It never changes.
    [[nodiscard]] int device_of_thread(int thread) const {
        static_cast<void>(grant_at(0));
        if (thread < 0) throw usage_error{"a thread's number cannot be negative. Count threads from 0."};
        const std::vector<std::size_t>& map = known().mine().thread_map;
        return static_cast<int>(map[static_cast<std::size_t>(thread) % map.size()]);
    }

    /// How many ranks use the device, this one included; 0 on a rank with none, as are the sizes below.
    [[nodiscard]] int sharing_count(int index = 0) const { return has_device() ? grant_at(index).sharers : 0; }
    /// True after a start `from_launcher`, until `exchange_to_verify`.
    [[nodiscard]] bool sharing_is_estimate() const { return known().own.estimated; }
    [[nodiscard]] std::size_t budget(int index = 0) const { return has_device() ? grant_at(index).budget_bytes : 0; }

    /// The budget, less charges and live blocks.
    [[nodiscard]] std::size_t available(int index = 0) const {
        const memory_statistics pool = statistics(index);
        return detail::minus_or_zero(pool.budget, pool.charged + pool.live);
    }
    /// The largest allocation that would succeed now. It empties the lanes' caches, so keep it out of inner loops.
    [[nodiscard]] std::size_t largest_block(int index = 0) const {
        return has_device() ? at(index).memory.largest_block() : 0;
    }
    [[nodiscard]] memory_statistics statistics(int index = 0) const {
        return has_device() ? at(index).memory.statistics() : memory_statistics{};
    }

    /// The map of this rank's node, its findings and a verdict, as lines of text.
    [[nodiscard]] std::string report() const {
        return known().plan.ranks.empty() ? "" : detail::report_text(detail::combine({known().plan}));
    }
    [[nodiscard]] const std::vector<finding>& findings() const { return known().plan.findings; }
    [[nodiscard]] const Backend& runtime() const { return self_.runtime; }

    /// Makes the device current on the calling thread. Creates nothing and restores nothing.
    void bind(int index = 0) const { at(index).memory.device.bind(); }

    /// Puts the calling thread on the device, in a lane of its own, until the result is destroyed.
    /// Nested calls give the same lane.
    [[nodiscard]] lane<Backend> acquire(int index = 0) const {
        state& owner = at(index);
        const typename Backend::binding previous = owner.memory.device.bind();
        try {
            return {owner, owner.acquire(), detail::this_thread(), previous};
        } catch (...) {
            owner.memory.device.restore(previous);
            throw;
        }
    }

    /// A lane for the program to keep, and to use from any thread, one at a time.
    [[nodiscard]] lane<Backend> make_lane(int index = 0) const {
        state& owner = at(index);
        const detail::device_scope here{owner.memory.device};
        return {owner, owner.own(std::nullopt), 0, {}};
    }

    /// As `make_lane`, on a stream of the program's, which must outlive the lane.
    [[nodiscard]] lane<Backend> adopt_stream(stream_type stream, int index = 0) const {
        state& owner = at(index);
        const detail::device_scope here{owner.memory.device};
        if (runtime().is_per_thread(stream))
            throw usage_error{"the per-thread default stream cannot be a lane, since other threads cannot name it. "
                              "Use acquire(), or a stream that the program created."};
        detail::check_stream(owner.memory.device, stream, "the stream to adopt");
        return {owner, owner.own(stream), 0, {}};
    }

    /// A block that is safe on every stream, as from `cudaMalloc`; null for 0 bytes. Throws `out_of_memory`.
    [[nodiscard]] void* allocate(std::size_t bytes, int index = 0) const { return at(index).memory.allocate(bytes); }

    /// Waits for the device and frees, as `cudaFree` does, any block that no buffer owns. Null is ignored.
    void deallocate(void* pointer) const {
        if (pointer != nullptr) self_.home_of(pointer).memory.deallocate(pointer);
    }

    /// Counts memory that the program allocates elsewhere against the budget. Throws `out_of_memory`.
    void charge(std::size_t bytes, int index = 0) const { at(index).charge(bytes); }
    /// Takes back one `charge`.
    void refund(std::size_t bytes, int index = 0) const { at(index).refund(bytes); }

    /// Waits for all of this process's work on its devices.
    void synchronize() const {
        for (int index = 0; index < device_count(); ++index) {
            const detail::device_scope here{at(index).memory.device};
            runtime().synchronize_device();
        }
    }

    /// Gives every chunk that has no live block back to the driver, a reservation included.
    void trim() const {
        for (int index = 0; index < device_count(); ++index) at(index).memory.trim();
    }

    /// Collective: takes the budget again from what is free now, for programs that allocate outside the pool between
    /// phases. The communicator that the context was made from must still be valid.
    void exchange_budget() { self_.exchange_budget(); }

    /// Collective: learns the true sharing count and budget from `ranks`, which becomes the context's group. Devices
    /// stay as they are. Gives whether this rank's sharing counts were already right.
    template <group Group>
    bool exchange_to_verify(Group ranks) {
        return self_.change_group(ranks);
    }

    /// Gives everything back and reports errors, which the destructor cannot. With lanes or blocks out it throws
    /// `usage_error` and changes nothing; after any other error it is closed all the same. The map stays readable,
    /// and a second call does nothing.
    void close() { self_.close(); }

private:
    using state = detail::device_state<Backend>;

    [[nodiscard]] const detail::survey& known() const { return self_.known; }
    [[nodiscard]] const detail::grant& grant_at(int index) const { return self_.grant_at(index); }
    [[nodiscard]] state& at(int index) const { return self_.at(index); }

    detail::rank_state<Backend> self_;
};

} // namespace AFFINITY_NAMESPACE
