#pragma once

#include <affinity/api/device_info.hpp>
#include <affinity/api/error.hpp>
#include <affinity/api/memory_size.hpp>

#include <cstdint>
#include <memory>
#include <string_view>

namespace AFFINITY_NAMESPACE {
namespace detail {

/// Which devices can use an address.
struct pointer_home {
    enum class kind { device, every_device, host_only };

    kind where = kind::host_only;
    int ordinal = 0;             ///< for `kind::device`
    bool is_addressable = false; ///< for `kind::host_only`: the current device can use pageable memory
};

/// A library's adapter specialises one of these with the handle traits that `lane::blas()`, `lane::solver()` or
/// `lane::sparse()` uses.
template <class Backend>
struct blas_of {};
template <class Backend>
struct solver_of {};
template <class Backend>
struct sparse_of {};

/// Tells a tool that watches the program's memory, such as compute-sanitizer, of the pool's chunks and blocks.
class memory_tool {
public:
    virtual ~memory_tool() = default;
    /// Gives the tool's name for it.
    [[nodiscard]] virtual void* add_chunk(const void* start, std::size_t bytes) = 0;
    virtual void remove_chunk(void* name) = 0;
    virtual void add_block(void* chunk, const void* start, std::size_t bytes) = 0;
    virtual void remove_block(const void* start) = 0;
};
/// A vendor's adapter specialises this. `attach` gives null unless such a tool is watching.
template <class Backend>
struct memory_tool_of {
    [[nodiscard]] static std::unique_ptr<memory_tool> attach() { return nullptr; }
};

template <class Runtime>
concept repairs_streams = requires(typename Runtime::stream_type stream) {
    Runtime::repair(stream);
};

} // namespace detail

/// Translates to one vendor's runtime, and decides nothing. A failed call throws `backend_error`.
/// Calls that take no device act on the calling thread's current one. A `binding` is what a thread has current;
/// `binding{}` is "nothing".
// clang-format off
template <class B>
concept backend = std::copy_constructible<B> && std::equality_comparable<typename B::binding> &&
    requires(B& starting, const B& runtime, typename B::binding binding, typename B::stream_type stream,
             typename B::event_type event, typename B::graph_type graph, int ordinal, int mode, void* pointer,
             std::size_t bytes, std::shared_ptr<void> owner) {
    { B::name } -> std::convertible_to<std::string_view>;

    { starting.devices() } -> std::same_as<std::vector<device_info>>;     // called first; creates no context
    { runtime.open(ordinal) } -> std::same_as<typename B::binding>;       // creates the context, and binds to it
    runtime.reset_device();                                               // destroys it
    { runtime.incarnation(binding) } -> std::same_as<std::uint64_t>;      // changes when it is destroyed; cheap
    { runtime.current() } -> std::same_as<typename B::binding>;           // never cached, and cheap
    { runtime.current_ordinal() } -> std::same_as<std::optional<int>>;
    runtime.make_current(binding);
    runtime.synchronize_device();

    { runtime.free_memory() } -> std::same_as<std::size_t>;
    { runtime.allocate(bytes) } -> std::same_as<void*>;                   // null when the device is full
    runtime.deallocate(pointer);                                          // waits for the device
    { runtime.allocate_pinned(bytes) } -> std::same_as<void*>;            // for all devices; null when refused
    runtime.deallocate_pinned(pointer);                                   // waits for the device
    { runtime.home_of(pointer) } -> std::same_as<detail::pointer_home>;
    runtime.copy(pointer, pointer, bytes, stream);                        // in any direction
    runtime.fill(pointer, std::byte{}, bytes, stream);

    { runtime.create_stream(true) } -> std::same_as<typename B::stream_type>; // true: blocks on the default stream
    runtime.destroy_stream(stream);
    runtime.synchronize_stream(stream);
    { runtime.is_per_thread(stream) } -> std::same_as<bool>;              // means another stream on each thread
    { runtime.device_of(stream) } -> std::same_as<std::optional<int>>;    // nothing where the runtime cannot say
    { runtime.stream_id(stream) } -> std::same_as<std::optional<std::uint64_t>>; // likewise; never repeats, and cheap

    { runtime.create_event() } -> std::same_as<typename B::event_type>;
    runtime.destroy_event(event);
    runtime.record(event, stream);
    runtime.wait(stream, event);
    { runtime.is_done(event) } -> std::same_as<bool>;
    runtime.synchronize_event(event);

    // In relaxed mode, allocating, freeing and waiting for a stream or an event spare every capture in progress.
    // Waiting for the whole device never does. Under CUDA, changing the mode puts a thread with no device on device 0.
    { runtime.relax_capture() } -> std::same_as<int>;                     // gives the thread's old mode
    runtime.restore_capture(mode);
    { runtime.is_capturing(stream) } -> std::same_as<bool>;               // cheap, on a thread with any device or none
    { runtime.capture_id(stream) } -> std::same_as<std::optional<std::uint64_t>>; // of a capture that is still valid
    runtime.retain_in_capture(stream, owner);                             // until its graphs and their launches end
    runtime.begin_capture(stream);                                        // in relaxed mode
    { runtime.end_capture(stream) } -> std::same_as<typename B::graph_type>; // the capture ends even if this throws
    runtime.launch(graph, stream);
    runtime.destroy_graph(graph);                                         // its launches still run; does not wait

    runtime.pin(pointer, bytes);                                          // host memory, for asynchronous copies
    runtime.unpin(pointer);
    { runtime.can_access_peer(ordinal, ordinal) } -> std::same_as<bool>;
    { runtime.is_exportable(pointer) } -> std::same_as<bool>;             // to another process
};

/// A library handle that each lane makes on first use. `charge` is what it takes on the device, which counts against
/// the budget: measuring that would race with other sharers. `charge_on(runtime, ordinal)` replaces it where the size
/// depends on the GPU. These members are optional:
/// - `stream_of(handle)` lets lanes check the handle.
/// - `spares_captures(ordinal)` is false if the handle cannot be made while any stream is being captured.
/// - `reset(handle, stream)` makes it as new for the lane's next user. Without it, a handle on another stream is
///   replaced. With `settings_of(handle)`, `reset` gets what that gave for the new handle as a third argument.
template <class Traits, class Backend>
concept handle_traits = requires(typename Traits::type handle, typename Backend::stream_type stream) {
    { Traits::name } -> std::convertible_to<std::string_view>;
    { Traits::create(stream) } -> std::same_as<typename Traits::type>;
    Traits::destroy(handle);
} && (requires { Traits::charge; } || requires(const Backend& runtime) { Traits::charge_on(runtime, 0); });
// clang-format on

namespace detail {

/// Runs clean-up that has no one to report to. Gives whether it succeeded.
template <class Step>
bool attempt(Step&& step) noexcept {
    try {
        step();
        return true;
    } catch (...) {
        return false;
    }
}

} // namespace detail
} // namespace AFFINITY_NAMESPACE
