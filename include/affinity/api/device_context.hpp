#pragma once

#include <affinity/api/group.hpp>
#include <affinity/api/lane.hpp>

namespace AFFINITY_NAMESPACE {
namespace detail {

template <group Group>
class group_adapter final : public any_group {
public:
    explicit group_adapter(Group given) : ranks_{std::move(given)} {}

    std::unique_ptr<any_group> clone() const override { return std::unique_ptr<any_group>{new group_adapter{ranks_}}; }
    void connected(const options& settings, collective& call) override {
        auto link = connect(ranks_, settings);
        call.run(link);
    }

private:
    Group ranks_;
};

} // namespace detail

/// This rank's devices, its share of their memory, and the lanes that its threads work in.
///
/// Construction and the `exchange_` members are collective: a failure on one rank throws the same error on all.
/// Everything else is local, and safe from any thread, though not during `close()` or an `exchange_` call.
/// The destructor never throws and is never collective. Lanes and buffers that are still out keep what they need alive.
/// An `index` counts the rank's own devices, in ordinal order.
template <backend Backend>
class device_context {
    using device_core = detail::device_core;
    using rank_core = detail::rank_core;

public:
    using backend_type = Backend;
    using stream_type = typename Backend::stream_type;

    /// Places the group's ranks, and leaves the calling thread on this rank's device.
    template <group Group>
    explicit device_context(Group ranks, const options& settings = {}, Backend runtime = {})
        : backend_{std::move(runtime)} {
        detail::group_adapter<Group> erased{std::move(ranks)};
        core_ = detail::start_rank(erased, settings, backend_, summary_);
    }

    /// Meets the launcher's other ranks on this node, and is alone when there is no launcher.
    explicit device_context(const options& settings = {}, Backend runtime = {})
        : device_context{local_group{}, settings, std::move(runtime)} {}

    device_context(device_context&& other) noexcept
        : backend_{std::move(other.backend_.runtime)}, summary_{std::exchange(other.summary_, {})}, core_{std::move(
                                                                                                        other.core_)} {}
    device_context& operator=(device_context&& other) noexcept {
        device_context taken{std::move(other)};
        std::swap(backend_.runtime, taken.backend_.runtime);
        std::swap(summary_, taken.summary_);
        core_.swap(taken.core_);
        return *this;
    }

    [[nodiscard]] int local_rank() const { return summary_.local_rank; }
    [[nodiscard]] int local_size() const { return summary_.local_size; }
    [[nodiscard]] bool has_device() const { return device_count() > 0; }
    [[nodiscard]] int device_count() const { return static_cast<int>(summary_.devices.size()); }
    [[nodiscard]] int ordinal(int index = 0) const { return device(index).ordinal; }
    /// The reference holds until the next `exchange_` call, as does that from `findings()`.
    [[nodiscard]] const device_info& device(int index = 0) const { return planned(index).info; }

    /// The `index` of the device that thread number `thread` belongs to. It never changes.
    [[nodiscard]] int device_of_thread(int thread) const {
        static_cast<void>(planned(0));
        if (thread < 0) throw usage_error{"a thread's number cannot be negative. Count threads from 0."};
        return static_cast<int>(summary_.thread_map[static_cast<std::size_t>(thread) % summary_.thread_map.size()]);
    }

    /// How many ranks use the device, this one and other launches' included; 0 on a rank with none, as are the sizes
    /// below.
    [[nodiscard]] int sharing_count(int index = 0) const {
        return has_device() ? call_core(*core_, &rank_core::sharers_of, index, planned(index)) : 0;
    }
    /// True after a start `from_launcher`, until `exchange_to_verify`.
    [[nodiscard]] bool sharing_is_estimate() const { return summary_.estimated; }
    /// The rank's share among all who use the device now. It reads a file, so keep it out of inner loops.
    [[nodiscard]] std::size_t budget(int index = 0) const {
        return has_device() ? call_core(*core_, &rank_core::budget_of, index, planned(index)) : 0;
    }

    /// The budget, less charges and live blocks, as far as the GPU still has it. It asks the driver.
    [[nodiscard]] std::size_t available(int index = 0) const {
        return has_device() ? call_core(at(index), &device_core::available) : 0;
    }
    /// The largest allocation that would succeed now. It may wait for the GPU, so keep it out of inner loops.
    [[nodiscard]] std::size_t largest_block(int index = 0) const {
        return has_device() ? call_core(at(index), &device_core::largest_block) : 0;
    }
    [[nodiscard]] memory_statistics statistics(int index = 0) const {
        return has_device() ? call_core(at(index), &device_core::statistics, detail::memory_kind::device)
                            : memory_statistics{};
    }
    /// The same for the pinned host memory of the device's lanes, whose `budget` is their part of `pinned_limit`.
    [[nodiscard]] memory_statistics pinned_statistics(int index = 0) const {
        return has_device() ? call_core(at(index), &device_core::statistics, detail::memory_kind::pinned)
                            : memory_statistics{};
    }
    /// What holds the device's memory, as lines of text. It visits every block, so keep it out of inner loops.
    [[nodiscard]] std::string memory_report(int index = 0) const {
        return has_device() ? call_core(at(index), &device_core::memory_report) : "";
    }

    /// The map of this rank's node, its findings and a verdict, as lines of text.
    [[nodiscard]] std::string report() const { return core_ ? call_core(*core_, &rank_core::report) : ""; }
    [[nodiscard]] const std::vector<finding>& findings() const { return summary_.findings; }
    [[nodiscard]] const Backend& runtime() const { return backend_.runtime; }

    /// Makes the device current on the calling thread. Creates nothing and restores nothing.
    void bind(int index = 0) const { detail::typed_device<Backend>{at(index)}.bind(); }

    /// Puts the calling thread on the device, in a lane of its own, until the result is destroyed.
    /// Nested calls give the same lane.
    [[nodiscard]] lane<Backend> acquire(int index = 0) const {
        device_core& owner = at(index);
        const detail::typed_device<Backend> typed{owner};
        const typename Backend::binding previous = typed.bind();
        try {
            return {repaired(owner.acquire()), detail::this_thread(), previous};
        } catch (...) {
            typed.restore(previous);
            throw;
        }
    }

    /// A lane for the program to keep, and to use from any thread, one at a time.
    [[nodiscard]] lane<Backend> make_lane(int index = 0) const {
        return {repaired(call_core(at(index), &device_core::make_lane, std::nullopt)), 0, {}};
    }

    /// As `make_lane`, on a stream of the program's, which must outlive the lane.
    [[nodiscard]] lane<Backend> adopt_stream(stream_type stream, int index = 0) const {
        return {call_core(at(index), &device_core::make_lane, detail::to_opaque(stream)), 0, {}};
    }

    /// A block that is safe on every stream, as from `cudaMalloc`; null for 0 bytes. Throws `out_of_memory`.
    [[nodiscard]] void* allocate(std::size_t bytes, int index = 0, std::string_view label = {}) const {
        return call_core(at(index), &device_core::allocate, bytes, label);
    }

    /// Waits for the device and frees, as `cudaFree` does, any block that no buffer owns. Null is ignored.
    /// The memory goes back to the driver, beyond a small cache, unless the option `reserve` is on.
    void deallocate(void* pointer) const {
        if (pointer == nullptr) return;
        static_cast<void>(at(0));
        call_core(call_core(*core_, &rank_core::home_of, pointer), &device_core::deallocate, pointer);
    }

    /// As `cudaMallocAsync`: a block for work on `stream`, which may be any stream of the rank's devices, in a capture
    /// too. It needs no lane, and the stream may be destroyed at any time. Null for 0 bytes. Throws `out_of_memory`.
    [[nodiscard]] void* allocate_async(std::size_t bytes, stream_type stream) const {
        static_cast<void>(at(0));
        void* pointer = nullptr;
        const auto take = [&](detail::arena& memory, std::uint64_t id) {
            return (pointer = memory.try_allocate(bytes, detail::block::state::pointer, id)) != nullptr;
        };
        if (detail::with_stream_arena(runtime(), core_->devices, stream, take)) [[likely]]
            return pointer;
        device_core& home = call_core(*core_, &rank_core::home_of_stream, detail::to_opaque(stream));
        return call_core(home, &device_core::allocate_async, bytes, detail::to_opaque(stream));
    }

    /// As `cudaFreeAsync`: frees, in the order of any `stream`, any block that no buffer owns. Null is ignored.
    void deallocate_async(void* pointer, stream_type stream) const {
        if (pointer == nullptr) return;
        static_cast<void>(at(0));
        const auto free = [&](detail::arena& memory, std::uint64_t id) {
            return memory.try_free(pointer, std::nullopt, detail::block::state::pointer, id);
        };
        if (!detail::with_stream_arena(runtime(), core_->devices, stream, free)) [[unlikely]]
            call_core(call_core(*core_, &rank_core::home_of, pointer), &device_core::deallocate_async, pointer,
                      detail::to_opaque(stream));
    }

    /// Counts memory that the program allocates elsewhere against the budget. Throws `out_of_memory`.
    void charge(std::size_t bytes, int index = 0) const { call_core(at(index), &device_core::charge, bytes); }
    /// Takes back one `charge`.
    void refund(std::size_t bytes, int index = 0) const { call_core(at(index), &device_core::refund, bytes); }

    /// Waits for all of this process's work on its devices.
    void synchronize() const {
        for (int index = 0; index < device_count(); ++index) call_core(at(index), &device_core::synchronize);
    }

    /// Destroys the handles of idle lanes, and gives every empty chunk back to the driver, a reservation included.
    void trim() const {
        for (int index = 0; index < device_count(); ++index) call_core(at(index), &device_core::trim);
    }

    /// Collective: takes the budget again from what is free now, for programs that allocate outside the pool between
    /// phases. The communicator that the context was made from must still be valid.
    void exchange_budget() { exchange(nullptr, std::nullopt); }
    /// The same, for a rank that expects to need `bytes` on each of its devices, handles included. Small needs are met,
    /// and the other ranks divide the rest.
    void exchange_budget(std::size_t bytes) { exchange(nullptr, bytes); }

    /// Collective: learns the true sharing count and budget from `ranks`, which becomes the context's group. Devices
    /// stay as they are. Gives whether this rank's sharing counts were already right.
    template <group Group>
    bool exchange_to_verify(Group ranks) {
        detail::group_adapter<Group> erased{std::move(ranks)};
        return exchange(&erased, std::nullopt);
    }

    /// Gives everything back and reports errors, which the destructor cannot. With lanes, blocks or graphs out it
    /// throws `usage_error` and changes nothing; after any other error it is closed all the same. The map stays
    /// readable, and a second call does nothing.
    void close() {
        if (core_) call_core(*core_, &rank_core::close);
    }

private:
    friend struct detail::core_access;

    /// Readable after `close` too.
    [[nodiscard]] const detail::rank_summary::device& planned(int index) const {
        if (!core_) detail::refuse_closed();
        if (index < 0 || index >= device_count()) detail::refuse_index(index, device_count());
        return summary_.devices[static_cast<std::size_t>(index)];
    }

    [[nodiscard]] device_core& at(int index) const {
        if (!core_ || static_cast<std::size_t>(index) >= core_->devices.size()) [[unlikely]] {
            static_cast<void>(planned(index));
            detail::refuse_closed();
        }
        device_core& found = *core_->devices[static_cast<std::size_t>(index)];
        found.fork.require_parent();
        return found;
    }

    /// A capture that the lane's last user began may have failed, and left the stream unusable.
    [[nodiscard]] detail::lane_core& repaired(detail::lane_core& claimed) const {
        if constexpr (detail::repairs_streams<Backend>)
            if (claimed.depth == 1) runtime().repair(detail::from_opaque<stream_type>(claimed.stream));
        return claimed;
    }

    bool exchange(detail::any_group* ranks, std::optional<std::size_t> need) {
        if (!core_) detail::refuse_closed();
        return call_core(*core_, &rank_core::exchange, ranks, need, backend_, summary_);
    }

    detail::backend_adapter<Backend> backend_;
    detail::rank_summary summary_;
    std::unique_ptr<rank_core> core_; ///< null once moved from
};

/// For the library's own adapters.
struct detail::core_access {
    template <backend Backend>
    [[nodiscard]] static device_core& device_of(const device_context<Backend>& gpu, int index) {
        return gpu.at(index);
    }
    template <backend Backend>
    [[nodiscard]] static device_core& device_of(const lane<Backend>& user) {
        return user.core().device;
    }
};

} // namespace AFFINITY_NAMESPACE
