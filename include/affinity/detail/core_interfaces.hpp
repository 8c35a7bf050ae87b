#pragma once

// What the front sees of the core: the data that inner loops read, and virtual functions for everything else.
// A source file that neither makes nor destroys a context or a graph therefore generates no code for the core.

#include <affinity/api/finding.hpp>
#include <affinity/api/statistics.hpp>
#include <affinity/detail/any_backend.hpp>
#include <affinity/detail/arena.hpp>

#include <typeinfo>

namespace AFFINITY_NAMESPACE::detail {

enum class memory_kind : std::uint8_t { device, pinned };

/// Calls a virtual function of the core. For a plain call, g++ compiles every override, and all that those need, in
/// order to guess the target. That doubles the time to compile a file that only uses a lane.
template <class Core, class Function, class... Arguments>
decltype(auto) call_core(Core& core, Function Core::*function, Arguments&&... arguments) {
    return (core.*function)(std::forward<Arguments>(arguments)...);
}

/// A handle of any library.
class any_handle {
public:
    virtual ~any_handle() = default;

    /// Not the destructor's job, because after a device reset the handle must be left alone.
    virtual void destroy() = 0;
    /// Makes it as new, on the lane's stream. False where only a new handle will do.
    [[nodiscard]] virtual bool reset(opaque lane_stream) = 0;
    /// Nothing where its traits cannot tell.
    [[nodiscard]] virtual std::optional<opaque> stream() const = 0;
};

/// How to make one library's handle.
struct handle_factory {
    const std::type_info& traits; ///< compared by name, so the same across shared objects
    std::string_view name;
    std::size_t (*charge)(const any_backend& runtime, int ordinal);
    bool (*spares_captures)(int ordinal);
    std::unique_ptr<any_handle> (*create)(opaque stream);
};

/// A capture in progress, and then its graph. Destroying it abandons the capture.
class graph_core {
public:
    virtual ~graph_core() = default;
    virtual void end_capture() = 0;
};

class device_core;

/// A stream, its handles and its memory. It lives as long as its device, and passes from one `lane` to the next.
class lane_core {
public:
    // The values of `user`, other than a thread's name.
    static constexpr std::uintptr_t nobody = 0;
    static constexpr std::uintptr_t orphaned = 1; ///< a flag, added when the context is destroyed
    static constexpr std::uintptr_t program = 2;  ///< the user of an owned lane, which no thread can acquire

    [[nodiscard]] bool claim(std::uintptr_t claimant) {
        std::uintptr_t expected = nobody;
        return user.compare_exchange_strong(expected, claimant, std::memory_order_acquire, std::memory_order_relaxed);
    }
    /// May destroy this object, if the context is gone.
    void release(bool owned) noexcept {
        if (--depth > 0) return;
        ++releases;
        if (owned) [[unlikely]]
            return call_core(*this, &lane_core::release_owned);
        if ((user.exchange(nobody, std::memory_order_acq_rel) & orphaned) != 0) [[unlikely]]
            call_core(*this, &lane_core::release_orphaned);
    }

    [[nodiscard]] virtual void* allocate(memory_kind kind, std::size_t bytes, block::state use,
                                         std::string_view label) = 0;
    virtual void deallocate(memory_kind kind, void* pointer, std::size_t bytes) = 0;
    /// From any thread. Only the lane's `last_thread` calls the driver. May destroy this object.
    virtual void free_buffer(memory_kind kind, void* pointer, std::size_t bytes, std::uint64_t made_in) noexcept = 0;
    /// Becomes the lane of a buffer that `previous` had in its epoch `made_in`.
    virtual void take_over(lane_core& previous, std::uint64_t made_in) = 0;
    virtual void wait(lane_core& other) = 0;
    virtual void synchronize() = 0;
    [[nodiscard]] virtual any_handle& handle(const handle_factory& factory) = 0;

    [[nodiscard]] virtual std::unique_ptr<graph_core> begin_capture() = 0;
    virtual void launch(graph_core& graph) = 0;

    /// All that a use of the lane may need beyond its fast path. `thread` is 0 for an owned lane.
    virtual void enter(std::uintptr_t thread, bool for_launch) = 0;
    virtual void check(std::uintptr_t thread) = 0;
    virtual void check_stream(opaque given) const = 0;
    virtual void check_handle(opaque its_stream, std::string_view name) const = 0;
    virtual void check_pointer(const void* pointer, std::size_t position) const = 0;

    device_core& device;
    arena& memory;
    const bool adopts; ///< its streams are the program's
    std::atomic<std::uintptr_t> user{nobody};
    std::atomic<std::uintptr_t> last_thread{0}; ///< to use it. A capture of its stream is taken to be that thread's.
    // Only its user touches these.
    std::size_t depth = 0;
    opaque stream{};
    std::size_t releases = 0; ///< tells one user from the next

protected:
    lane_core(device_core& owner, arena& own, bool adopting) : device{owner}, memory{own}, adopts{adopting} {}
    ~lane_core() = default;

    virtual void release_owned() noexcept = 0;
    virtual void release_orphaned() noexcept = 0;
};

/// All that a context has on one device.
class device_core {
public:
    /// The calling thread's lane: the one that it is in, else its last if that is free, else any. On the device.
    [[nodiscard]] lane_core& acquire() {
        const std::uintptr_t self = this_thread();
        auto* lane = static_cast<lane_core*>(last_lane_.get());
        if (lane == nullptr || (lane->user.load(std::memory_order_relaxed) != self && !lane->claim(self))) [[unlikely]]
            lane = &call_core(*this, &device_core::acquire_another);
        ++lane->depth;
        lane->last_thread.store(self, std::memory_order_relaxed);
        return *lane;
    }
    /// A lane for the program to keep, on `stream` if one is given.
    [[nodiscard]] virtual lane_core& make_lane(std::optional<opaque> stream) = 0;

    [[nodiscard]] virtual void* allocate(std::size_t bytes, std::string_view label) = 0;
    virtual void deallocate(void* pointer) = 0;
    [[nodiscard]] virtual void* allocate_async(std::size_t bytes, opaque stream) = 0;
    virtual void deallocate_async(void* pointer, opaque stream) = 0;
    /// For a free that failed and may not throw: the block is reused after the next wait for the device.
    virtual void discard(void* pointer) noexcept = 0;
    virtual void charge(std::size_t bytes) = 0;
    virtual void refund(std::size_t bytes) = 0;
    virtual void synchronize() = 0;
    virtual void trim() = 0;
    [[nodiscard]] virtual std::size_t available() = 0;
    [[nodiscard]] virtual std::size_t largest_block() = 0;
    [[nodiscard]] virtual memory_statistics statistics(memory_kind kind) = 0;
    [[nodiscard]] virtual std::string memory_report() = 0;

    const std::unique_ptr<const any_backend> runtime;
    const int ordinal;
    const opaque binding;
    const std::uint64_t incarnation = runtime->incarnation(binding);
    const bool checking;
    const fork_guard fork;
    /// By stream id, wrapping round: the arena that last served such a stream of the program's.
    std::array<std::atomic<arena*>, 256> stream_arenas{};

protected:
    device_core(std::unique_ptr<const any_backend> backend, int number, opaque opened, bool checks)
        : runtime{std::move(backend)}, ordinal{number}, binding{opened}, checking{checks} {}
    ~device_core() = default;

    [[nodiscard]] virtual lane_core& acquire_another() = 0;

    const thread_slot last_lane_;
};

/// A device with the type of its backend, so that binding a thread inlines.
template <backend Backend>
struct typed_device {
    using binding_type = typename Backend::binding;

    [[nodiscard]] const Backend& runtime() const {
        return static_cast<const backend_adapter<Backend>&>(*core.runtime).runtime;
    }
    /// Makes the device current on this thread, and gives what must be restored: nothing if it already was current.
    binding_type bind() const {
        const binding_type before = runtime().current();
        if (before == from_opaque<binding_type>(core.binding)) [[likely]]
            return {};
        core.runtime->make_current(core.binding);
        return before;
    }
    /// A thread that had no context reports device 0; restoring that would create a context there.
    void restore(binding_type before) const noexcept {
        if (before != binding_type{}) attempt([&] { core.runtime->make_current(to_opaque(before)); });
    }

    /// Whether the fast path may serve a stream, which nobody is capturing. A destructor must ask `after_any_reset`:
    /// once the device has a new context, a query about one of the old streams crashes.
    [[nodiscard]] bool is_running(const opaque& stream, bool after_any_reset = false) const noexcept {
        try {
            if (after_any_reset && runtime().incarnation(from_opaque<binding_type>(core.binding)) != core.incarnation)
                return false;
            return !runtime().is_capturing(from_opaque<typename Backend::stream_type>(stream));
        } catch (...) {
            return false;
        }
    }

    const device_core& core;
};

/// Calls `use(arena, id)` if a stream of the program's is not being captured, and one of `devices` may have its arena.
/// Gives whether that succeeded.
template <backend Backend, class Use>
[[nodiscard]] bool with_stream_arena(const Backend& runtime, const std::vector<device_core*>& devices,
                                     typename Backend::stream_type stream, Use use) {
    const std::optional<std::uint64_t> id = runtime.is_capturing(stream) ? std::nullopt : runtime.stream_id(stream);
    if (!id) [[unlikely]]
        return false;
    for (const device_core* device : devices) {
        arena* const known = device->stream_arenas[*id % device->stream_arenas.size()].load(std::memory_order_acquire);
        if (known != nullptr && use(*known, *id)) [[likely]]
            return true;
    }
    return false;
}

class channel;

/// A group of any type. It holds no communicator between calls, so none has to be freed.
class any_group {
public:
    struct collective {
        virtual void run(channel& link) = 0;

    protected:
        ~collective() = default;
    };

    virtual ~any_group() = default;
    [[nodiscard]] virtual std::unique_ptr<any_group> clone() const = 0;
    /// Connects the ranks for the length of one collective call.
    virtual void connected(const options& settings, collective& call) = 0;
};

/// What the plan gives one rank.
struct rank_summary {
    struct device {
        device_info info{};
        int sharers = 0;
        std::size_t budget = 0;
    };

    int local_rank = 0;
    int local_size = 0;
    bool estimated = false;
    std::vector<device> devices{};
    std::vector<std::size_t> thread_map{};
    std::vector<finding> findings{};
};

/// What is behind a `device_context`, from start-up to close.
class rank_core {
public:
    virtual ~rank_core() = default;

    /// Collective, in `ranks` or else in the group that it has. Gives whether the sharing counts stayed the same.
    virtual bool exchange(any_group* ranks, std::optional<std::size_t> need, any_backend& runtime,
                          rank_summary& summary) = 0;
    /// Among all claims that are live now; as `planned` once it is closed.
    [[nodiscard]] virtual int sharers_of(int index, const rank_summary::device& planned) const = 0;
    [[nodiscard]] virtual std::size_t budget_of(int index, const rank_summary::device& planned) const = 0;
    /// The device that `pointer` is on; the first, if it is on none of them.
    [[nodiscard]] virtual device_core& home_of(const void* pointer) const = 0;
    /// The same for a stream. A default stream is on the thread's current device.
    [[nodiscard]] virtual device_core& home_of_stream(opaque stream) const = 0;
    [[nodiscard]] virtual std::string report() const = 0;
    virtual void close() = 0;

    std::vector<device_core*> devices; ///< empty once closed
};

/// Collective.
[[nodiscard]] AFFINITY_CORE std::unique_ptr<rank_core> start_rank(any_group& ranks, const options& settings,
                                                                  any_backend& runtime, rank_summary& summary);

[[noreturn]] AFFINITY_CORE void refuse_closed();
[[noreturn]] AFFINITY_CORE void refuse_index(int index, int count);
[[noreturn]] AFFINITY_CORE void refuse_count(std::size_t count, std::size_t element_bytes);

} // namespace AFFINITY_NAMESPACE::detail
