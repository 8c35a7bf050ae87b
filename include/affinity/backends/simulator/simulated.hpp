#pragma once

// The simulator's public classes. The headers in simulator/ define their members, as part of the core.

#include <affinity/api/backend.hpp>

#include <memory>
#include <utility>

namespace AFFINITY_NAMESPACE {

struct rank_record;
struct snapshot;

/// How a simulated machine behaves.
struct simulation {
    std::size_t context_bytes = 512 * detail::mib; ///< taken from a device by each process that touches it
    bool threads_start_on_device_0 = false;        ///< HIP's rules, for a new thread's device and for captures
    bool shared_by_launch = true; ///< the processes of one launch, as under `mpirun`, draw on the same devices
    std::size_t pinned_bytes = 64 * detail::gib; ///< the most pinned host memory that one process can allocate
    bool claims_in_meeting_directory = false;    ///< if one is named, other launches that set this see its claims
};

namespace detail {

class node_reader;
class simulated_process;
class simulated_queue;
struct simulated_event;
struct simulated_graph;
struct simulated_hardware;
struct simulated_stream;

/// A kernel or a callback. Unlike `std::function`, it can hold a function that only moves.
struct simulated_work {
    virtual ~simulated_work() = default;
    virtual void run() = 0;
};

template <class Function>
[[nodiscard]] std::shared_ptr<simulated_work> make_work(Function function) {
    struct work final : simulated_work {
        explicit work(Function&& given) : body{std::move(given)} {}
        void run() override { body(); }
        Function body;
    };
    return std::make_shared<work>(std::move(function));
}

/// A library handle. It takes device memory and has a stream, as a real one does.
struct simulated_handle {
    simulated_stream* stream = nullptr;
    void* workspace = nullptr;
    simulated_process* process = nullptr;
};

[[nodiscard]] AFFINITY_CORE simulated_handle* create_simulated_handle(simulated_stream* stream, std::size_t bytes);
/// Waits for the whole device, as `cublasDestroy` does.
AFFINITY_CORE void destroy_simulated_handle(simulated_handle* handle);

} // namespace detail

/// A backend with no GPU, for testing: one rank of a `simulated_machine`. Copies are the same rank.
/// Its "device" memory is host memory, which work on its streams may read and write.
class simulated {
public:
    using binding = std::optional<int>;
    using stream_type = detail::simulated_stream*;
    using event_type = detail::simulated_event*;
    using graph_type = detail::simulated_graph*;
    /// What `lane::blas()`, `solver()` and `sparse()` point to. Launch the work that stands in for a library call on
    /// its `stream`.
    using blas_handle = detail::simulated_handle;
    /// CUDA's `cudaStreamCaptureMode`, of a capture or of a thread.
    enum class capture_mode { global, thread_only, relaxed };

    static constexpr std::string_view name = "simulated";
    static constexpr std::size_t blas_bytes = 64 * detail::mib;

    /// A kernel that keeps its stream busy until `release()` is called or this object is destroyed.
    class [[nodiscard]] held_kernel {
    public:
        AFFINITY_CORE explicit held_kernel(stream_type stream);
        held_kernel(const held_kernel&) = delete;
        held_kernel& operator=(const held_kernel&) = delete;
        ~held_kernel() { release(); }

        AFFINITY_CORE void release() const;
        /// Whether some thread is blocked until this kernel ends.
        [[nodiscard]] AFFINITY_CORE bool is_awaited() const;

    private:
        std::shared_ptr<detail::simulated_queue> queue_;
    };

    /// A rank that sees both GPUs of a built-in node, with 16 GiB each.
    AFFINITY_CORE simulated();

    /// A kernel launch: `work` runs in the stream's order, as late as possible, on the thread that waits for it.
    /// It may not call the backend. As on a GPU, the calling thread must be on the stream's device.
    template <std::invocable Work>
    static void launch(stream_type stream, Work work) {
        submit(stream, detail::make_work(std::move(work)), false);
    }
    /// `cudaLaunchHostFunc`: like `launch`, but `work` runs and is destroyed on another thread, and must not throw.
    template <std::invocable Work>
    static void launch_callback(stream_type stream, Work work) {
        submit(stream, detail::make_work(std::move(work)), true);
    }
    /// Begins a capture as a program would by itself.
    AFFINITY_CORE void begin_capture(stream_type stream, capture_mode mode) const;

    /// Makes the `nth` call from now fail, once; with a name, the `nth` call of that member. 0 cancels the failure.
    AFFINITY_CORE void fail_call(std::size_t nth, std::string_view member = "") const;
    /// Leaves out those that are cheap on a GPU and cannot fail: `current`, `incarnation`, `is_capturing`,
    /// `capture_id`, `stream_id`.
    [[nodiscard]] AFFINITY_CORE std::size_t calls() const;
    /// How many calls were refused because a kernel or a callback made them.
    [[nodiscard]] AFFINITY_CORE std::size_t calls_from_callbacks() const;
    [[nodiscard]] AFFINITY_CORE bool has_context(int ordinal) const;
    /// How many ranks of the whole machine have a context on this rank's device `ordinal`.
    [[nodiscard]] AFFINITY_CORE int contexts_on(int ordinal) const;
    /// What this rank has taken of the device, beyond its context.
    [[nodiscard]] AFFINITY_CORE std::size_t used_bytes(int ordinal) const;
    /// Allocations, pinned ranges, streams, events and graphs that are alive, for finding leaks.
    [[nodiscard]] AFFINITY_CORE std::size_t live_objects() const;
    /// The record that this rank plays. Start-up takes its host, boot id, NUMA nodes and memory limits from it.
    [[nodiscard]] AFFINITY_CORE const rank_record& record() const;
    /// The node of that record.
    [[nodiscard]] AFFINITY_CORE const detail::node_reader& node() const;

    // The members that the `backend` concept describes.

    [[nodiscard]] AFFINITY_CORE std::vector<device_info> devices() const;
    AFFINITY_CORE binding open(int ordinal) const;
    AFFINITY_CORE void reset_device() const;
    [[nodiscard]] AFFINITY_CORE std::uint64_t incarnation(binding device) const;
    [[nodiscard]] AFFINITY_CORE binding current() const;
    [[nodiscard]] std::optional<int> current_ordinal() const { return current(); }
    AFFINITY_CORE void make_current(binding device) const;
    AFFINITY_CORE void synchronize_device() const;

    [[nodiscard]] AFFINITY_CORE std::size_t free_memory() const;
    [[nodiscard]] AFFINITY_CORE void* allocate(std::size_t bytes) const;
    AFFINITY_CORE void deallocate(void* pointer) const;
    [[nodiscard]] AFFINITY_CORE void* allocate_pinned(std::size_t bytes) const;
    AFFINITY_CORE void deallocate_pinned(void* pointer) const;
    AFFINITY_CORE void pin(void* pointer, std::size_t bytes) const;
    AFFINITY_CORE void unpin(void* pointer) const;
    [[nodiscard]] AFFINITY_CORE detail::pointer_home home_of(const void* pointer) const;
    [[nodiscard]] AFFINITY_CORE bool is_exportable(const void* pointer) const;
    [[nodiscard]] AFFINITY_CORE bool can_access_peer(int ordinal, int peer) const;
    AFFINITY_CORE void copy(void* to, const void* from, std::size_t bytes, stream_type stream) const;
    AFFINITY_CORE void fill(void* to, std::byte value, std::size_t bytes, stream_type stream) const;

    [[nodiscard]] AFFINITY_CORE stream_type create_stream(bool blocking) const;
    AFFINITY_CORE void destroy_stream(stream_type stream) const;
    AFFINITY_CORE void synchronize_stream(stream_type stream) const;
    [[nodiscard]] AFFINITY_CORE bool is_capturing(stream_type stream) const;
    [[nodiscard]] static bool is_per_thread(stream_type /*stream*/) { return false; }
    [[nodiscard]] AFFINITY_CORE std::optional<int> device_of(stream_type stream) const;
    [[nodiscard]] AFFINITY_CORE std::optional<std::uint64_t> stream_id(stream_type stream) const;

    [[nodiscard]] AFFINITY_CORE event_type create_event() const;
    AFFINITY_CORE void destroy_event(event_type event) const;
    AFFINITY_CORE void record(event_type event, stream_type stream) const;
    AFFINITY_CORE void wait(stream_type stream, event_type event) const;
    [[nodiscard]] AFFINITY_CORE bool is_done(event_type event) const;
    AFFINITY_CORE void synchronize_event(event_type event) const;

    [[nodiscard]] AFFINITY_CORE int relax_capture() const;
    AFFINITY_CORE void restore_capture(int mode) const;
    [[nodiscard]] AFFINITY_CORE std::optional<std::uint64_t> capture_id(stream_type stream) const;
    AFFINITY_CORE void retain_in_capture(stream_type stream, std::shared_ptr<void> owner) const;
    void begin_capture(stream_type stream) const { begin_capture(stream, capture_mode::relaxed); }
    [[nodiscard]] AFFINITY_CORE graph_type end_capture(stream_type stream) const;
    AFFINITY_CORE void launch(graph_type graph, stream_type stream) const;
    AFFINITY_CORE void destroy_graph(graph_type graph) const;

private:
    friend class simulated_machine;

    explicit simulated(std::shared_ptr<detail::simulated_process> process) : process_{std::move(process)} {}

    AFFINITY_CORE static void submit(stream_type stream, const std::shared_ptr<detail::simulated_work>& work,
                                     bool is_callback);

    std::shared_ptr<detail::simulated_process> process_;
};

/// Simulated nodes and devices, laid out as in a snapshot. Its `free_bytes` is what is free before any context exists.
class simulated_machine {
public:
    AFFINITY_CORE explicit simulated_machine(snapshot job, const simulation& behaviour = {});

    /// A new process that plays the `rank`-th record, in rank order.
    [[nodiscard]] AFFINITY_CORE simulated process(int rank) const;

private:
    std::shared_ptr<detail::simulated_hardware> hardware_;
};

namespace detail {

template <std::size_t Charge>
struct simulated_library {
    using type = simulated_handle*;
    static constexpr std::size_t charge = Charge;

    [[nodiscard]] static type create(simulated::stream_type stream) { return create_simulated_handle(stream, charge); }
    static void destroy(type handle) { destroy_simulated_handle(handle); }
    static void reset(type handle, simulated::stream_type stream) { handle->stream = stream; }
    [[nodiscard]] static simulated::stream_type stream_of(type handle) { return handle->stream; }
};

template <>
struct blas_of<simulated> : simulated_library<simulated::blas_bytes> {
    static constexpr std::string_view name = "simulated BLAS";
};
template <>
struct solver_of<simulated> : simulated_library<96 * mib> {
    static constexpr std::string_view name = "simulated solver";
};
template <>
struct sparse_of<simulated> : simulated_library<2 * mib> {
    static constexpr std::string_view name = "simulated sparse";
};

} // namespace detail
} // namespace AFFINITY_NAMESPACE
