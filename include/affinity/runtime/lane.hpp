#pragma once

#include <affinity/memory/buffer.hpp>
#include <affinity/runtime/device_checks.hpp>
#include <affinity/runtime/device_state.hpp>

#include <utility>

namespace AFFINITY_NAMESPACE {

template <backend Backend>
class device_context;

namespace detail {

template <class Backend>
concept has_blas = handle_traits<blas_of<Backend>, Backend>;

template <class Traits, backend Backend>
class handle_of final : public stored_handle {
public:
    handle_of(const opened_device<Backend>& device, typename Backend::stream_type stream)
        : stored_handle{typeid(Traits), Traits::charge}, value{Traits::create(stream)}, device_{device} {}

    void destroy() override { Traits::destroy(value); }
    void check() const override {
        if constexpr (requires { Traits::stream_of(value); }) check_handle<Traits>(device_, value, true);
    }

    typename Traits::type value;

private:
    const opened_device<Backend>& device_;
};

} // namespace detail

/// A device, a stream, lazily made handles and fast memory, for one thread at a time.
///
/// From `acquire()` it is *scoped*: it belongs to that thread, and keeps it on the device until it is destroyed.
/// From `make_lane()` it is *owned*: any thread may use it, and `stream()` and the handles bind the thread that asks.
/// A thread destroys its scoped lanes in the reverse order of acquiring them.
/// Destroying a lane orders nothing and waits for nothing.
template <backend Backend>
class lane {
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
        if (state_ == nullptr) return;
        if (has_device_to_restore()) [[unlikely]]
            device_->memory.device.restore(previous_);
        device_->release(*state_);
    }

    [[nodiscard]] int ordinal() const { return device().ordinal; }

    [[nodiscard]] stream_type stream() const {
        enter(true);
        return state_->cache.stream;
    }

    /// This lane's BLAS handle, on its stream. Made on first use, and charged to the budget.
    [[nodiscard]] auto blas() const {
        static_assert(detail::has_blas<Backend>,
                      "blas() needs the backend's BLAS header (cublas_v2.h or hipblas/hipblas.h) on the include path, "
                      "and AFFINITY_WITHOUT_BLAS not defined");
        using traits = detail::blas_of<Backend>;
        enter(true);
        if (state_->blas == nullptr) [[unlikely]]
            state_->blas = find_handle<traits>();
        return static_cast<typename traits::type>(state_->blas);
    }

    /// As `blas()`, for any library.
    template <handle_traits<Backend> Traits>
    [[nodiscard]] typename Traits::type handle() const {
        enter(true);
        return find_handle<Traits>();
    }

    /// A 256-byte aligned block for work on this lane's stream; null for 0 bytes. Throws `out_of_memory`.
    [[nodiscard]] void* allocate(std::size_t bytes) const {
        enter(false);
        return device_->memory.allocate(state_->cache, bytes, false);
    }

    /// Frees in the order of this lane's stream, whichever lane of the device allocated. Null is ignored.
    void deallocate(void* pointer, std::size_t bytes) const {
        enter(false);
        device_->memory.deallocate(state_->cache, pointer, bytes);
    }

    template <class T>
    [[nodiscard]] buffer<T, Backend> make_buffer(std::size_t count) const {
        enter(false);
        return {state_->cache, count};
    }

    /// Hands a buffer of the same device to this lane: its stream waits for the last lane's, and orders the free.
    template <class T>
    void take_over(buffer<T, Backend>& handed) const {
        enter(false);
        device();
        if (handed.empty() || handed.cache_ == &state_->cache) return;
        if (&handed.cache_->owner != &device_->memory)
            throw usage_error{"the buffer is from another device or context. Copy it to a buffer of this lane."};
        device_->memory.order_after(*handed.cache_, state_->cache);
        device_->memory.hand_over(*handed.cache_, state_->cache, handed.data());
        handed.cache_ = &state_->cache;
    }

    /// Later work on this lane waits for what `other` has been given so far. `other` may be another thread's.
    void wait(const lane& other) const {
        enter(false);
        other.device();
        if (other.state_ != state_) other.device_->memory.order_after(other.state_->cache, state_->cache);
    }

    /// Waits on the host for this lane's work.
    void synchronize() const {
        enter(false);
        const detail::device_scope here{device()};
        device().runtime.synchronize_stream(state_->cache.stream);
    }

    /// Makes the lane's device current on the calling thread, and restores nothing.
    void bind() const { device().bind(); }

    /// Confirms that the calling thread, the stream, the lane's handles and each argument are on the lane's device,
    /// or throws `wrong_device` naming the one that is not. Takes pointers, buffers, streams and cuBLAS handles.
    template <class... Arguments>
    void check(const Arguments&... arguments) const {
        require_own_thread();
        device_->require_no_reset();
        detail::check_thread(device());
        detail::check_stream(device(), state_->cache.stream, "the lane's stream");
        for (const auto& stored : state_->handles) stored->check();
        [[maybe_unused]] std::size_t position = 0;
        (check_argument(arguments, ++position), ...);
    }

    /// As `check()`, with a handle of the program's. A hipBLAS handle is a `void*`, so `check` cannot tell it.
    template <handle_traits<Backend> Traits = detail::blas_of<Backend>>
    void check_handle(const typename Traits::type& given) const {
        check();
        detail::check_handle<Traits>(device(), given, false);
    }

private:
    friend class device_context<Backend>;

    lane(detail::device_state<Backend>& owner, detail::lane_state<Backend>& state, std::uintptr_t thread,
         typename Backend::binding previous)
        : device_{&owner}, state_{&state}, thread_{thread},
          unchecked_thread_{owner.checking ? 0 : thread}, previous_{previous} {}

    void swap(lane& other) noexcept {
        std::swap(device_, other.device_);
        std::swap(state_, other.state_);
        std::swap(thread_, other.thread_);
        std::swap(unchecked_thread_, other.unchecked_thread_);
        std::swap(previous_, other.previous_);
    }

    [[nodiscard]] bool has_device_to_restore() const {
        return previous_ != typename Backend::binding{} && thread_ == detail::this_thread() &&
               !device_->memory.fork.in_child();
    }

    /// In `lane = gpu.acquire()` the older lane goes first, and must not take the thread off the newer one's device.
    void take_over_restoring(lane& replaced) noexcept {
        detail::attempt([&] {
            if (device().runtime.current() == device().binding) previous_ = std::exchange(replaced.previous_, {});
        });
    }

    const detail::opened_device<Backend>& device() const {
        if (state_ == nullptr) throw usage_error{"the lane is empty or was moved from. Get one from the context."};
        device_->memory.fork.require_parent();
        return device_->memory.device;
    }

    void require_own_thread() const {
        device();
        if (thread_ != 0 && thread_ != detail::this_thread())
            throw usage_error{"this lane was acquired by another thread. Call acquire() on each thread, or use "
                              "make_lane() for a lane that moves between threads."};
    }

    /// No call for a scoped lane on its own thread. `for_launch` is for what work is launched with; the rest goes
    /// through the pool or `device()`, which look for a fork themselves. A child's thread keeps its parent's name.
    void enter(bool for_launch) const {
        if (unchecked_thread_ != detail::this_thread() || (for_launch && device_->memory.fork.in_child())) [[unlikely]]
            enter_slowly(for_launch);
    }
    [[gnu::noinline]] void enter_slowly(bool for_launch) const {
        require_own_thread();
        if (device_->checking) device_->require_no_reset();
        if (thread_ == 0 && for_launch) bind();
        if (device_->checking && (thread_ != 0 || for_launch)) check();
    }

    template <class Traits>
    [[gnu::noinline]] typename Traits::type find_handle() const {
        using stored = detail::handle_of<Traits, Backend>;
        for (const auto& next : state_->handles)
            if (next->traits == typeid(Traits)) return static_cast<const stored&>(*next).value;
        const detail::device_scope here{device()};
        state_->handles.reserve(state_->handles.size() + 1);
        device_->memory.charge(Traits::charge);
        try {
            state_->handles.push_back(std::make_unique<stored>(device(), state_->cache.stream));
        } catch (...) {
            device_->memory.refund(Traits::charge);
            throw;
        }
        return static_cast<const stored&>(*state_->handles.back()).value;
    }

    template <class Argument>
    void check_argument(const Argument& argument, std::size_t position) const {
        if constexpr (requires { argument.data(); }) {
            detail::check_pointer(device(), argument.data(), position);
        } else if constexpr (std::same_as<Argument, stream_type>) {
            detail::check_stream(device(), argument, "the given stream");
        } else if constexpr (!std::same_as<Argument, void*> &&
                             requires { requires std::same_as<Argument, typename detail::blas_of<Backend>::type>; }) {
            detail::check_handle<detail::blas_of<Backend>>(device(), argument, false);
        } else {
            detail::check_pointer(device(), argument, position);
        }
    }

    detail::device_state<Backend>* device_ = nullptr;
    detail::lane_state<Backend>* state_ = nullptr;
    std::uintptr_t thread_ = 0;           ///< 0 for an owned lane
    std::uintptr_t unchecked_thread_ = 0; ///< `thread_`, unless every use is to be checked
    typename Backend::binding previous_{};
};

} // namespace AFFINITY_NAMESPACE
