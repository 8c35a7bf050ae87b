#pragma once

#include <affinity/backends/simulator/process_state.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// One call into the simulated runtime, with the rules that calls share. It holds the process's lock except while it
/// waits, so look a stream, an event or an allocation up again after a wait.
class simulated_call {
public:
    /// `fail_call` passes over calls that a real runtime has no reason to fail.
    enum class failure { can_be_injected, never_injected };

    simulated_call(simulated_process& owner, std::string_view name, failure kind = failure::can_be_injected)
        : process{owner}, name_{name}, lock_{owner.mutex} {
        ++process.calls;
        if (process.threads->own().runs_work) {
            ++process.calls_from_callbacks;
            refuse("a kernel or a stream callback may not call the runtime");
        }
        if (kind == failure::can_be_injected) fail_if_asked();
    }

    void fail_if_asked() const {
        if ((process.failing_call.empty() || process.failing_call == name_) && process.calls_until_failure > 0 &&
            --process.calls_until_failure == 0)
            refuse("a failure was injected");
    }

    /// HIP allows some calls beside a capture that CUDA refuses.
    [[nodiscard]] bool follows_hip() const { return process.hardware->behaviour.threads_start_on_device_0; }

    [[noreturn]] void refuse(std::string_view cause) const { refuse_simulated(name_, cause); }
    [[noreturn]] void refuse_and_invalidate(simulated_capture& capture, std::string_view cause) const {
        capture.invalidate(name_);
        refuse(cause);
    }

    simulated_stream& known(simulated_stream* stream) const { return known(process.streams, stream, "unknown stream"); }
    simulated_event& known(simulated_event* event) const { return known(process.events, event, "unknown event"); }
    simulated_graph& known(simulated_graph* graph) const { return known(process.graphs, graph, "unknown graph"); }

    /// False for pageable host memory. Refuses a range that starts in an allocation and leaves it.
    [[nodiscard]] bool is_allocated(const void* start, std::size_t bytes) const {
        const auto* const block = process.find(start);
        if (block != nullptr && block != process.find(static_cast<const char*>(start) + bytes - 1))
            refuse("the range runs past the end of its allocation");
        return block != nullptr;
    }

    /// For the calls that CUDA terms potentially unsafe: those that allocate, free, wait or ask about progress.
    void check_unsafe_call() const {
        const auto mode = static_cast<simulated::capture_mode>(process.threads->own().capture_mode);
        check_captures("it is not permitted during a capture, unless the thread is in relaxed capture mode",
                       [&](const simulated_stream& stream) { return stream.capture->forbids_unsafe_calls(mode); });
    }

    /// Where the stream's work so far ends, for a call that waits for it or asks about it.
    [[nodiscard]] queue_position end_of(simulated_stream* stream) const {
        if (known(stream).capture) refuse_and_invalidate(*stream->capture, "the stream is being captured");
        check_unsafe_call();
        return stream->queue->end();
    }
    /// Likewise for the work before an event.
    [[nodiscard]] queue_position end_of(simulated_event* event) const {
        const auto capture = known(event).capture.lock();
        if (capture) capture->invalidate(name_);
        if (event->captured && (capture || !follows_hip())) refuse("the event was last recorded in a capture");
        check_unsafe_call();
        return event->position;
    }

    void wait_for(const queue_position& position) {
        lock_.unlock();
        simulated_queue::run_until(position);
        lock_.lock();
    }
    /// The last thing that a call does.
    [[nodiscard]] bool poll(const queue_position& position) {
        lock_.unlock();
        return simulated_queue::poll(position);
    }

    /// Waits for the work that the device's streams have. Captured work is not among it.
    void wait_for_streams(int ordinal, bool only_blocking = false) {
        for (auto next = process.streams.begin(); next != process.streams.end();) {
            const void* const key = next->first;
            const simulated_stream& stream = *next->second;
            if (stream.ordinal == ordinal && (stream.blocking || !only_blocking)) wait_for(stream.queue->end());
            next = process.streams.upper_bound(key);
        }
    }

    /// `cudaDeviceSynchronize`, which no capture on the device survives, in any mode.
    void synchronize_device(int ordinal) {
        check_captures("waiting for the whole device is not permitted during a capture",
                       [&](const simulated_stream& stream) { return stream.ordinal == ordinal; });
        wait_for_streams(ordinal);
    }

    /// Work on the default stream runs at once, after that of the blocking streams.
    void use_default_stream() {
        const int ordinal = process.use_current_device();
        check_captures("the default stream would wait for a stream that is being captured",
                       [&](const simulated_stream& stream) {
                           return stream.ordinal == ordinal && stream.blocking && !follows_hip();
                       });
        wait_for_streams(ordinal, true);
    }

    /// Adds a step to the stream, or to its capture.
    void submit(simulated_stream* stream, const simulated_step& step) {
        if (stream == nullptr) {
            use_default_stream();
            const auto queue = std::make_shared<simulated_queue>(process.threads);
            queue->push(step);
            return wait_for(queue->end());
        }
        if (!known(stream).capture) return stream->queue->push(step);
        require_valid(*stream->capture);
        stream->capture->steps.push_back(step);
        stream->dependencies.insert(stream->capture->steps.size());
    }

    void require_valid(const simulated_capture& capture) const {
        if (!capture.invalidated_by.empty())
            refuse(formatted("the capture was invalidated by a call of {}", capture.invalidated_by));
    }

    /// Frees or unregisters memory once its device is idle, as `cudaFree` and `cudaFreeHost` do.
    void release(const void* pointer, simulated_memory kind, std::string_view otherwise) {
        const auto ordinal = [&] {
            const auto found = process.allocations.find(pointer);
            if (found == process.allocations.end() || found->second.kind != kind) refuse(otherwise);
            return found->second.ordinal;
        };
        check_unsafe_call();
        wait_for_streams(ordinal());
        static_cast<void>(ordinal()); // another thread may have freed it meanwhile
        process.release(pointer);
    }

    simulated_process& process;

private:
    template <class Object>
    Object& known(const simulated_process::objects<Object>& all, Object* object, std::string_view otherwise) const {
        if (!all.contains(object)) refuse(otherwise);
        return *object;
    }

    /// Refuses the call if it conflicts with any capturing stream, and invalidates the capture of each that it does.
    template <class Predicate>
    void check_captures(std::string_view cause, Predicate conflicts) const {
        bool refused = false;
        for (const simulated_stream* stream : process.capturing_streams) {
            if (!conflicts(*stream)) continue;
            stream->capture->invalidate(name_);
            refused = true;
        }
        if (refused) refuse(cause);
    }

    std::string_view name_;
    std::unique_lock<std::mutex> lock_;
};

/// Gives an object to the process, which owns it from then on.
template <class Object>
Object* add_object(simulated_process::objects<Object>& all, Object object) {
    auto owned = std::make_unique<Object>(std::move(object));
    const void* const key = owned.get();
    return all.emplace(key, std::move(owned)).first->second.get();
}

} // namespace AFFINITY_NAMESPACE::detail
