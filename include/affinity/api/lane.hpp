#pragma once

#include <affinity/api/buffer.hpp>
#include <affinity/api/graph.hpp>
#include <affinity/detail/handle_adapter.hpp>

namespace AFFINITY_NAMESPACE {

template <backend Backend>
class device_context;

namespace detail {
struct core_access;
}

/// A device, a stream, lazily made handles and fast memory, for one thread at a time.
///
/// From `acquire()` it is *scoped*: it belongs to that thread, and keeps it on the device until it is destroyed.
/// From `make_lane()` it is *owned*: any thread may use it, and `stream()` and the handles bind the thread that asks.
/// A thread destroys its scoped lanes in the reverse order of acquiring them.
/// Destroying a lane orders nothing and waits for nothing, except to destroy the handles on an adopted stream.
template <backend Backend>
class lane {
    using kind = detail::memory_kind;
    using lane_core = detail::lane_core;
    using use = detail::block::state;

public:
    using stream_type = typename Backend::stream_type;

    /// An empty lane, as one that was moved from: it can only be assigned to.
    lane() = default;
    lane(lane&& other) noexcept { swap(other); }
    lane& operator=(lane&& other) noexcept {
        lane replaced{std::move(other)};
        swap(replaced);
        if (replaced.has_device_to_restore() && thread_ == replaced.thread_) take_over_restoring(replaced);
        return *this;
    }
    ~lane() {
        if (core_ == nullptr) return;
        if (has_device_to_restore()) [[unlikely]]
            detail::typed_device<Backend>{core_->device}.restore(previous_);
        core_->release(thread_ == 0);
    }

    [[nodiscard]] int ordinal() const { return core().device.ordinal; }

    [[nodiscard]] stream_type stream() const { return detail::from_opaque<stream_type>(enter(true).stream); }

    /// This lane's BLAS handle, on its stream. Made on first use, charged to the budget, and as new for each user.
    [[nodiscard]] auto blas() const {
        static_assert(detail::has_blas<Backend>,
                      "blas() needs the backend's BLAS header (cublas_v2.h or hipblas/hipblas.h) on the include path, "
                      "and AFFINITY_WITHOUT_BLAS not defined");
        return handle<detail::blas_of<Backend>>();
    }
    /// As `blas()`, for the vendor's dense solver library.
    [[nodiscard]] auto solver() const {
        static_assert(detail::has_solver<Backend>, "solver() needs AFFINITY_WITH_CUSOLVER or AFFINITY_WITH_HIPSOLVER");
        return handle<detail::solver_of<Backend>>();
    }
    /// As `blas()`, for the vendor's sparse library.
    [[nodiscard]] auto sparse() const {
        static_assert(detail::has_sparse<Backend>, "sparse() needs AFFINITY_WITH_CUSPARSE or AFFINITY_WITH_HIPSPARSE");
        return handle<detail::sparse_of<Backend>>();
    }
    /// As `blas()`, for any library.
    template <handle_traits<Backend> Traits>
    [[nodiscard]] typename Traits::type handle() const {
        using adapter = detail::handle_adapter<Traits, Backend>;
        return static_cast<const adapter&>(call_core(enter(true), &lane_core::handle, adapter::factory())).value;
    }

    /// A 256-byte aligned block for work on this lane's stream; null for 0 bytes. Throws `out_of_memory`.
    /// A `label` names the block in memory reports, and is copied.
    [[nodiscard]] void* allocate(std::size_t bytes, std::string_view label = {}) const {
        enter(false);
        return take(kind::device, bytes, use::pointer, label);
    }
    /// Frees in the order of this lane's stream, whichever lane of the device allocated. Null is ignored.
    void deallocate(void* pointer, std::size_t bytes) const {
        detail::arena& memory = enter(false).memory;
        if (!is_running() || !memory.try_free(pointer, bytes, use::pointer, memory.epoch)) [[unlikely]]
            call_core(*core_, &lane_core::deallocate, kind::device, pointer, bytes);
    }
    template <class T>
    [[nodiscard]] buffer<T, Backend> make_buffer(std::size_t count, std::string_view label = {}) const {
        buffer<T, Backend> made;
        fill(made, count, label);
        return made;
    }

    /// As `allocate`, for pinned host memory, which the host may use at once.
    [[nodiscard]] void* allocate_pinned(std::size_t bytes, std::string_view label = {}) const {
        return call_core(enter(false), &lane_core::allocate, kind::pinned, bytes, use::pointer, label);
    }
    /// The block is reused only when the work that this lane has been given so far has ended.
    void deallocate_pinned(void* pointer, std::size_t bytes) const {
        call_core(enter(false), &lane_core::deallocate, kind::pinned, pointer, bytes);
    }
    template <class T>
    [[nodiscard]] pinned_buffer<T, Backend> make_pinned(std::size_t count, std::string_view label = {}) const {
        pinned_buffer<T, Backend> made;
        fill(made, count, label);
        return made;
    }

    /// Hands a buffer of the same device to this lane: its stream waits for the last lane's, and orders the free.
    template <class T, detail::memory_kind Kind>
    void take_over(detail::basic_buffer<T, Backend, Kind>& handed) const {
        enter(false);
        if (handed.empty()) return;
        call_core(*core_, &lane_core::take_over, *handed.lane_, handed.epoch_);
        handed.lane_ = core_;
        handed.epoch_ = core_->memory.epoch;
    }

    /// Later work on this lane waits for what `other` has been given so far. `other` may be another thread's.
    void wait(const lane& other) const { call_core(enter(false), &lane_core::wait, other.core()); }

    /// Waits on the host for this lane's work.
    void synchronize() const { call_core(enter(false), &lane_core::synchronize); }

    /// Makes the lane's device current on the calling thread, and restores nothing.
    void bind() const { detail::typed_device<Backend>{core().device}.bind(); }

    /// Records the work that `body` gives this lane's stream, without running it. The body may allocate, free and make
    /// handles on this lane. It must not wait for the GPU or for another thread. If it throws, the capture is dropped.
    template <std::invocable Body>
    [[nodiscard]] graph<Backend> capture(Body&& body) const {
        graph<Backend> made;
        made.core_ = call_core(enter(true), &lane_core::begin_capture);
        std::forward<Body>(body)();
        call_core(*made.core_, &detail::graph_core::end_capture);
        return made;
    }
    /// Runs a graph of this device on this lane's stream, after the graph's earlier launches.
    void launch(const graph<Backend>& captured) const {
        enter(false);
        if (captured.empty()) throw usage_error{"the graph is empty or was moved from. Get one from capture()."};
        call_core(*core_, &lane_core::launch, *captured.core_);
    }

    /// Confirms that the calling thread, the stream, the lane's handles and each argument are on the lane's device,
    /// or throws `wrong_device` naming the one that is not. Takes pointers, buffers, streams and cuBLAS handles.
    template <class... Arguments>
    void check(const Arguments&... arguments) const {
        call_core(core(), &lane_core::check, thread_);
        [[maybe_unused]] std::size_t position = 0;
        (check_argument(arguments, ++position), ...);
    }

    /// As `check()`, with a handle of the program's. A hipBLAS handle is a `void*`, so `check` cannot tell it.
    template <handle_traits<Backend> Traits = detail::blas_of<Backend>>
    void check_handle(const typename Traits::type& given) const {
        check();
        call_core(*core_, &lane_core::check_handle, detail::to_opaque<stream_type>(Traits::stream_of(given)),
                  Traits::name);
    }

private:
    friend class device_context<Backend>;
    friend struct detail::core_access;

    lane(lane_core& claimed, std::uintptr_t thread, typename Backend::binding previous)
        : core_{&claimed}, fork_{claimed.device.fork.flag()}, thread_{thread},
          unchecked_thread_{claimed.device.checking ? 0 : thread}, previous_{previous} {}

    void swap(lane& other) noexcept {
        std::swap(core_, other.core_);
        std::swap(fork_, other.fork_);
        std::swap(thread_, other.thread_);
        std::swap(unchecked_thread_, other.unchecked_thread_);
        std::swap(previous_, other.previous_);
    }

    [[nodiscard]] bool has_device_to_restore() const {
        return previous_ != typename Backend::binding{} && thread_ == detail::this_thread() &&
               !core_->device.fork.in_child();
    }

    /// In `lane = gpu.acquire()` the older lane goes first, and must not take the thread off the newer one's device.
    void take_over_restoring(lane& replaced) noexcept {
        detail::attempt([&] {
            if (core().device.runtime->is_current(core_->device.binding))
                previous_ = std::exchange(replaced.previous_, {});
        });
    }

    lane_core& core() const {
        if (core_ == nullptr) throw usage_error{"the lane is empty or was moved from. Get one from the context."};
        core_->device.fork.require_parent();
        return *core_;
    }

    /// Begins a use of the lane; `for_launch` is for what work is launched with. It makes no call for a scoped lane
    /// on its own thread. `pthread_self()` is unchanged after `fork`, so that needs a test of its own.
    lane_core& enter(bool for_launch) const {
        if (unchecked_thread_ != detail::this_thread() || !*fork_) [[unlikely]]
            enter_slowly(for_launch);
        return *core_;
    }
    [[gnu::noinline]] void enter_slowly(bool for_launch) const {
        call_core(core(), &lane_core::enter, thread_, for_launch);
    }

    [[nodiscard]] bool is_running() const {
        return detail::typed_device<Backend>{core_->device}.is_running(core_->stream);
    }

    void* take(kind from, std::size_t bytes, use held_as, std::string_view label) const {
        const bool is_plain = from == kind::device && label.empty() && is_running();
        void* pointer = is_plain ? core_->memory.try_allocate(bytes, held_as) : nullptr;
        return pointer != nullptr ? pointer : call_core(*core_, &lane_core::allocate, from, bytes, held_as, label);
    }

    template <class T, detail::memory_kind Kind>
    void fill(detail::basic_buffer<T, Backend, Kind>& made, std::size_t count, std::string_view label) const {
        enter(false);
        if (count > SIZE_MAX / sizeof(T)) detail::refuse_count(count, sizeof(T));
        made.data_ = static_cast<T*>(take(Kind, count * sizeof(T), use::buffer, label));
        made.size_ = count;
        made.lane_ = core_;
        made.epoch_ = core_->memory.epoch;
    }

    template <class Argument>
    void check_argument(const Argument& argument, std::size_t position) const {
        using blas_traits = detail::blas_of<Backend>;
        if constexpr (requires { argument.data(); }) {
            call_core(*core_, &lane_core::check_pointer, argument.data(), position);
        } else if constexpr (std::same_as<Argument, stream_type>) {
            call_core(*core_, &lane_core::check_stream, detail::to_opaque(argument));
        } else if constexpr (!std::same_as<Argument, void*> && detail::is_blas_handle<Argument, Backend>) {
            call_core(*core_, &lane_core::check_handle,
                      detail::to_opaque<stream_type>(blas_traits::stream_of(argument)), blas_traits::name);
        } else {
            call_core(*core_, &lane_core::check_pointer, argument, position);
        }
    }

    lane_core* core_ = nullptr;
    const bool* fork_ = nullptr;
    std::uintptr_t thread_ = 0;           ///< 0 for an owned lane
    std::uintptr_t unchecked_thread_ = 0; ///< `thread_`, unless every use is to be checked
    typename Backend::binding previous_{};
};

} // namespace AFFINITY_NAMESPACE
