#pragma once

#include <affinity/backend/simulator/process.hpp>

#include <cstring>

namespace AFFINITY_NAMESPACE::detail {

/// The `backend` concept over a simulated process.
class simulated_backend {
public:
    using binding = std::optional<int>;
    using stream_type = simulated_stream*;
    using event_type = simulated_event*;
    static constexpr std::string_view name = "simulated";
    static constexpr std::size_t blas_bytes = 64 * mib;

    [[nodiscard]] std::vector<device_info> devices() const {
        const auto call = process_->enter("devices");
        if (!process_->record.fault.empty()) throw no_device{process_->record.fault};
        std::vector<device_info> listed = process_->record.devices;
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
        if (!device) return process_->unbind();
        process_->set_current(*device);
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
        return process_->allocate(bytes);
    }
    void deallocate(void* pointer) const {
        const auto call = process_->enter("deallocate");
        if (pointer != nullptr) process_->deallocate(pointer);
    }
    [[nodiscard]] pointer_home home_of(const void* pointer) const {
        const auto call = process_->enter("home_of");
        const auto* found = process_->find(pointer);
        return found != nullptr ? found->second.home : pointer_home{};
    }
    void copy(void* to, const void* from, std::size_t bytes, stream_type stream) const {
        const auto call = process_->enter("copy");
        require_one_allocation("copy", to, bytes);
        require_one_allocation("copy", from, bytes);
        if (bytes == 0) return;
        // As in the real runtimes, a copy to or from pageable memory has dealt with that memory on return.
        const bool waits = process_->find(to) == nullptr;
        if (!waits && process_->find(from) == nullptr) {
            const auto* source = static_cast<const char*>(from);
            return submit(stream, [to, staged = std::string{source, bytes}] {
                staged.copy(static_cast<char*>(to), staged.size());
            });
        }
        submit(stream, [=] { std::memmove(to, from, bytes); });
        if (waits && stream != nullptr) stream->finish();
    }
    void fill(void* to, std::byte value, std::size_t bytes, stream_type stream) const {
        const auto call = process_->enter("fill");
        require_one_allocation("fill", to, bytes);
        if (bytes > 0 && process_->find(to) == nullptr) simulated_process::refuse("fill", "it is not device memory");
        if (bytes > 0) submit(stream, [=] { std::memset(to, static_cast<int>(value), bytes); });
    }

    [[nodiscard]] stream_type create_stream(bool blocking) const {
        const auto call = process_->enter("create_stream");
        const auto stream = std::make_shared<simulated_stream>(process_.get(), process_->touch(), blocking);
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
        return stream == nullptr || known(stream)->poll(stream->end());
    }
    [[nodiscard]] bool is_capturing(stream_type stream) const {
        const auto call = process_->enter("is_capturing");
        if (stream != nullptr) return known(stream)->capturing;
        return std::any_of(process_->streams.begin(), process_->streams.end(), [&](const auto& next) {
            return next.second->capturing && next.second->blocking && next.second->ordinal == current();
        });
    }
    [[nodiscard]] static bool is_per_thread(stream_type /*stream*/) { return false; }
    [[nodiscard]] std::optional<int> device_of(stream_type stream) const {
        const auto call = process_->enter("device_of");
        return stream != nullptr ? known(stream)->ordinal : process_->current().value_or(0);
    }

    [[nodiscard]] event_type create_event() const {
        const auto call = process_->enter("create_event");
        auto event = std::make_unique<simulated_event>();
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
            simulated_process::refuse("record", "the event and the stream are on different devices");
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
        const pointer_home home{pointer_home::kind::every_device, process_->touch()};
        if (process_->find(pointer) != nullptr) simulated_process::refuse("pin", "it is already pinned");
        process_->allocations.insert({pointer, {bytes, home}});
    }
    void unpin(void* pointer) const {
        const auto call = process_->enter("unpin");
        const auto found = process_->allocations.find(pointer);
        if (found == process_->allocations.end() || found->second.is_on_device())
            simulated_process::refuse("unpin", "it is not pinned");
        process_->allocations.erase(found);
    }
    [[nodiscard]] bool can_access_peer(int ordinal, int peer) const {
        const auto call = process_->enter("can_access_peer");
        return ordinal != peer && entry_of(process_->record, ordinal) && entry_of(process_->record, peer);
    }
    [[nodiscard]] bool is_exportable(const void* pointer) const {
        return home_of(pointer).where == pointer_home::kind::device;
    }

protected:
    explicit simulated_backend(std::shared_ptr<simulated_process> process) : process_{std::move(process)} {}

    std::shared_ptr<simulated_process> process_;

private:
    void require_one_allocation(std::string_view call, const void* start, std::size_t bytes) const {
        const auto* found = process_->find(start);
        if (bytes > 0 && found != nullptr && found != process_->find(static_cast<const char*>(start) + bytes - 1))
            simulated_process::refuse(call, "the range runs past the end of its allocation");
    }
    [[nodiscard]] const std::shared_ptr<simulated_stream>& known(stream_type stream) const {
        const auto found = process_->streams.find(stream);
        if (found == process_->streams.end()) simulated_process::refuse("call", "unknown stream");
        return found->second;
    }
    [[nodiscard]] simulated_event& known(event_type event) const {
        if (!process_->events.contains(event)) simulated_process::refuse("call", "unknown event");
        return *event;
    }
    /// Work on the default stream runs at once, after the blocking streams.
    template <class Work>
    void submit(stream_type stream, Work work) const {
        if (stream != nullptr) return known(stream)->enqueue(std::move(work));
        process_->finish(process_->touch(), true);
        work();
    }
};

} // namespace AFFINITY_NAMESPACE::detail
