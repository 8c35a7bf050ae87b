#pragma once

#include <affinity/backend/simulator/process.hpp>

namespace AFFINITY_NAMESPACE {

/// A backend with no GPU, for testing: one rank of a `simulated_machine`. Copies are the same rank.
/// Its "device" memory is host memory, which work on its streams may read and write.
class simulated {
public:
    using binding = std::optional<int>;
    using stream_type = detail::simulated_stream*;
    using event_type = detail::simulated_event*;
    static constexpr std::string_view name = "simulated";
    static constexpr std::size_t blas_bytes = 64 * detail::mib;

    /// A rank that sees both GPUs of a built-in node, with 16 GiB each.
    simulated() : simulated{std::make_shared<detail::simulated_hardware>(built_in_node(), simulation{}), 0} {}

    /// The simulator's kernel launch: `work` runs in the stream's order, and as late as possible. It may not call
    /// the backend. As on a GPU, the calling thread must be on the stream's device.
    template <std::invocable Work>
    static void launch(stream_type stream, Work work) {
        if (stream == nullptr) detail::simulated_process::refuse("launch", "it needs a stream");
        const auto call = stream->process->enter("launch");
        if (stream->process->touch() != stream->ordinal)
            detail::simulated_process::refuse("launch", "the stream is not on the thread's current device");
        stream->enqueue(std::move(work));
    }

    /// Makes the `nth` call from now fail, once; with a name, the `nth` call of that member. 0 calls it off.
    void fail_call(std::size_t nth, std::string_view member = "") const {
        const detail::holding locked{process_->lock};
        process_->failing_call = member;
        process_->calls_until_failure = nth;
    }
    [[nodiscard]] std::size_t calls() const {
        const detail::holding locked{process_->lock};
        return process_->calls;
    }
    [[nodiscard]] bool has_context(int ordinal) const {
        const detail::holding locked{process_->lock};
        return process_->has_context(ordinal);
    }
    /// How many ranks of the whole machine have a context on this rank's device `ordinal`.
    [[nodiscard]] int contexts_on(int ordinal) const { return process_->account(ordinal).contexts; }
    /// What this rank has taken of the device, beyond its context.
    [[nodiscard]] std::size_t used_bytes(int ordinal) const {
        const detail::holding locked{process_->lock};
        return detail::minus_or_zero(process_->used_bytes(ordinal), process_->hardware->behaviour.context_bytes);
    }
    /// Allocations, pinned ranges, streams and events that are alive, for finding leaks.
    [[nodiscard]] std::size_t live_objects() const {
        const detail::holding locked{process_->lock};
        return process_->allocations.size() + process_->streams.size() + process_->events.size();
    }
    /// The record that this rank plays. Start-up takes its host, boot id, NUMA nodes and memory limits from it.
    [[nodiscard]] const rank_record& record() const { return process_->record; }

    // The `backend` concept.

    [[nodiscard]] std::vector<device_info> devices() const {
        const auto call = process_->enter("devices");
        if (!record().fault.empty()) throw no_device{record().fault};
        std::vector<device_info> listed = record().devices;
        for (device_info& device : listed) {
            device.free_bytes.reset();
            device.held_bytes = 0;
        }
        return listed;
    }
    binding open(int ordinal) const {
        const auto call = process_->enter("open");
        process_->set_current(ordinal);
        return process_->touch();
    }
    void reset_device() const {
        const auto call = process_->enter("reset_device");
        process_->destroy_context(process_->current().value_or(0));
    }
    [[nodiscard]] std::uint64_t incarnation(binding device) const {
        const auto call = process_->enter("incarnation");
        return process_->incarnation(device.value_or(0));
    }
    [[nodiscard]] binding current() const { return process_->current(); }
    [[nodiscard]] std::optional<int> current_ordinal() const { return process_->current(); }
    void make_current(binding device) const {
        const auto call = process_->enter("make_current");
        process_->set_current(device.value_or(0));
    }
    void synchronize_device() const {
        const auto call = process_->enter("synchronize_device");
        process_->finish(process_->touch(), false);
    }

    [[nodiscard]] std::size_t free_memory() const {
        const auto call = process_->enter("free_memory");
        return process_->free_bytes(process_->touch());
    }
    [[nodiscard]] void* allocate(std::size_t bytes) const {
        const auto call = process_->enter("allocate");
        return allocate_on(*process_, process_->touch(), bytes);
    }
    void deallocate(void* pointer) const {
        const auto call = process_->enter("deallocate");
        deallocate_from(*process_, pointer);
    }
    [[nodiscard]] detail::pointer_home home_of(const void* pointer) const {
        const auto call = process_->enter("home_of");
        const auto* found = process_->find(pointer);
        return found != nullptr ? found->second.home : detail::pointer_home{};
    }
    void copy(void* to, const void* from, std::size_t bytes, stream_type stream) const {
        const auto call = process_->enter("copy");
        require_one_allocation("copy", to, bytes);
        require_one_allocation("copy", from, bytes);
        if (bytes > 0) submit(stream, [=] { std::memmove(to, from, bytes); });
        // As in the real runtimes, a copy to or from pageable memory has dealt with that memory on return.
        if (stream != nullptr && (process_->find(to) == nullptr || process_->find(from) == nullptr)) stream->finish();
    }
    void fill(void* to, std::byte value, std::size_t bytes, stream_type stream) const {
        const auto call = process_->enter("fill");
        require_one_allocation("fill", to, bytes);
        if (bytes > 0) submit(stream, [=] { std::memset(to, static_cast<int>(value), bytes); });
    }

    [[nodiscard]] stream_type create_stream(bool blocking) const {
        const auto call = process_->enter("create_stream");
        const auto stream = std::make_shared<detail::simulated_stream>(process_.get(), process_->touch(), blocking);
        process_->streams.emplace(stream.get(), stream);
        return stream.get();
    }
    void destroy_stream(stream_type stream) const {
        const auto call = process_->enter("destroy_stream");
        known(stream)->finish();
        process_->streams.erase(stream);
    }
    void synchronize_stream(stream_type stream) const {
        const auto call = process_->enter("synchronize_stream");
        if (stream == nullptr) return process_->finish(process_->touch(), true);
        known(stream)->finish();
    }
    [[nodiscard]] bool is_idle(stream_type stream) const {
        const auto call = process_->enter("is_idle");
        return stream == nullptr || known(stream)->has_reached(stream->end());
    }
    [[nodiscard]] bool is_capturing(stream_type stream) const {
        const auto call = process_->enter("is_capturing");
        return stream != nullptr && known(stream)->capturing;
    }
    [[nodiscard]] static bool is_per_thread(stream_type /*stream*/) { return false; }
    [[nodiscard]] std::optional<int> device_of(stream_type stream) const {
        const auto call = process_->enter("device_of");
        return stream != nullptr ? known(stream)->ordinal : process_->current().value_or(0);
    }

    [[nodiscard]] event_type create_event() const {
        const auto call = process_->enter("create_event");
        auto event = std::make_unique<detail::simulated_event>();
        event->ordinal = process_->touch();
        const void* const key = event.get();
        return process_->events.emplace(key, std::move(event)).first->second.get();
    }
    void destroy_event(event_type event) const {
        const auto call = process_->enter("destroy_event");
        process_->events.erase(&known(event));
    }
    void record(event_type event, stream_type stream) const {
        const auto call = process_->enter("record");
        if (known(event).ordinal != (stream != nullptr ? known(stream)->ordinal : process_->touch()))
            detail::simulated_process::refuse("record", "the event and the stream are on different devices");
        if (stream == nullptr) process_->finish(event->ordinal, true);
        *event = {event->ordinal, stream != nullptr ? known(stream) : nullptr, stream != nullptr ? stream->end() : 0};
    }
    void wait(stream_type stream, event_type event) const {
        const auto call = process_->enter("wait");
        if (known(event).stream && event->stream.get() != stream)
            submit(stream, [source = std::weak_ptr{event->stream}, position = event->position] {
                if (const auto alive = source.lock()) alive->run_until(position);
            });
    }
    [[nodiscard]] bool is_done(event_type event) const {
        const auto call = process_->enter("is_done");
        return !known(event).stream || event->stream->poll(event->position);
    }
    void synchronize_event(event_type event) const {
        const auto call = process_->enter("synchronize_event");
        if (known(event).stream) event->stream->run_until(event->position);
    }

    void pin(void* pointer, std::size_t bytes) const {
        const auto call = process_->enter("pin");
        const detail::pointer_home home{detail::pointer_home::kind::every_device, process_->touch()};
        if (process_->find(pointer) != nullptr) detail::simulated_process::refuse("pin", "it is already pinned");
        process_->allocations.insert({pointer, {bytes, home}});
    }
    void unpin(void* pointer) const {
        const auto call = process_->enter("unpin");
        if (process_->allocations.erase(pointer) == 0) detail::simulated_process::refuse("unpin", "it is not pinned");
    }
    [[nodiscard]] bool can_access_peer(int ordinal, int peer) const {
        const auto call = process_->enter("can_access_peer");
        return ordinal != peer && detail::entry_of(record(), ordinal) && detail::entry_of(record(), peer);
    }
    [[nodiscard]] bool is_exportable(const void* pointer) const {
        return home_of(pointer).where == detail::pointer_home::kind::device;
    }

    /// What `lane::blas()` gives: it takes memory and has a stream, as a real handle does.
    struct blas_handle {
        stream_type stream;
        void* workspace;
        detail::simulated_process* process;
    };

private:
    friend class simulated_machine;
    friend struct detail::blas_of<simulated>;

    simulated(std::shared_ptr<detail::simulated_hardware> machine, std::size_t rank)
        : process_{std::make_shared<detail::simulated_process>(std::move(machine), rank)} {}

    [[nodiscard]] static snapshot built_in_node() {
        snapshot job;
        job.ranks.emplace_back().hostname = "simulated-node";
        for (int ordinal = 0; ordinal < 2; ++ordinal)
            job.ranks[0].devices.push_back({.ordinal = ordinal,
                                            .uuid = fmt::format("GPU-5111000{}", ordinal),
                                            .pci = fmt::format("0000:{}7:00.0", ordinal + 1),
                                            .name = "simulated GPU",
                                            .total_bytes = 16 * detail::gib});
        return job;
    }

    /// Pages that are never touched cost nothing, so a laptop can play an 80 GiB device.
    [[nodiscard]] static void* allocate_on(detail::simulated_process& process, int ordinal, std::size_t bytes) {
        if (!process.take(ordinal, bytes)) return nullptr;
        void* memory =
            ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        const detail::pointer_home home{detail::pointer_home::kind::device, ordinal};
        if (memory != MAP_FAILED && detail::attempt([&] { process.allocations.insert({memory, {bytes, home}}); }))
            return memory;
        if (memory != MAP_FAILED) ::munmap(memory, bytes);
        process.give(ordinal, bytes);
        throw std::bad_alloc{};
    }
    static void deallocate_from(detail::simulated_process& process, void* pointer) {
        const auto found = process.allocations.find(pointer);
        if (found == process.allocations.end()) detail::simulated_process::refuse("deallocate", "unknown pointer");
        process.finish(found->second.home.ordinal, false);
        process.give(found->second.home.ordinal, found->second.bytes);
        ::munmap(pointer, found->second.bytes);
        process.allocations.erase(found);
    }

    void require_one_allocation(std::string_view call, const void* start, std::size_t bytes) const {
        const auto* found = process_->find(start);
        if (bytes > 0 && found != nullptr && found != process_->find(static_cast<const char*>(start) + bytes - 1))
            detail::simulated_process::refuse(call, "the range runs past the end of its allocation");
    }
    [[nodiscard]] const std::shared_ptr<detail::simulated_stream>& known(stream_type stream) const {
        const auto found = process_->streams.find(stream);
        if (found == process_->streams.end()) detail::simulated_process::refuse("call", "unknown stream");
        return found->second;
    }
    [[nodiscard]] detail::simulated_event& known(event_type event) const {
        if (!process_->events.contains(event)) detail::simulated_process::refuse("call", "unknown event");
        return *event;
    }
    /// Work on the default stream runs at once, after the blocking streams.
    template <class Work>
    void submit(stream_type stream, Work work) const {
        if (stream != nullptr) return known(stream)->enqueue(std::move(work));
        process_->finish(process_->touch(), true);
        work();
    }

    std::shared_ptr<detail::simulated_process> process_;
};

/// Simulated nodes and devices, laid out as in a snapshot. Its `free_bytes` is what is free before any context exists.
class simulated_machine {
public:
    explicit simulated_machine(snapshot job, const simulation& behaviour = {})
        : hardware_{std::make_shared<detail::simulated_hardware>(std::move(job), behaviour)} {}

    /// A new process that plays the `rank`-th record, in rank order.
    [[nodiscard]] simulated process(int rank) const {
        if (rank < 0 || static_cast<std::size_t>(rank) >= hardware_->ranks.size())
            throw usage_error{fmt::format("the simulated machine has {}, so there is no rank {}. Start fewer ranks, or "
                                          "describe more.",
                                          detail::counted(hardware_->ranks.size(), "rank"), rank)};
        return {hardware_, static_cast<std::size_t>(rank)};
    }

private:
    std::shared_ptr<detail::simulated_hardware> hardware_;
};

template <>
struct detail::blas_of<simulated> {
    using type = simulated::blas_handle*;
    static constexpr std::string_view name = "simulated BLAS";
    static constexpr std::size_t charge = simulated::blas_bytes;

    static type create(simulated::stream_type stream) {
        if (stream == nullptr) simulated_process::refuse("create_handle", "it needs a stream");
        simulated_process& process = *stream->process;
        const auto call = process.enter("create_handle");
        auto handle = std::make_unique<simulated::blas_handle>();
        *handle = {stream, simulated::allocate_on(process, process.touch(), charge), &process};
        if (handle->workspace == nullptr) simulated_process::refuse("create_handle", "the device is full");
        return handle.release();
    }
    static void destroy(type handle) {
        const std::unique_ptr<simulated::blas_handle> owned{handle};
        const holding locked{handle->process->lock};
        simulated::deallocate_from(*handle->process, handle->workspace);
    }
    static simulated::stream_type stream_of(type handle) { return handle->stream; }
};

} // namespace AFFINITY_NAMESPACE
