#pragma once

#include <affinity/runtime/device_context.hpp>
#include <affinity/transfers/flow.hpp>
#include <affinity/transfers/host_region.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The device side of an exchange: a stream for each direction, so that both run at once. Its members, and the classes
/// below, need the device to be current, except to be destroyed.
template <backend Backend>
class copy_engine {
public:
    copy_engine(const device_context<Backend>& gpu, int index)
        : device{open(gpu, index)}, lanes_{gpu.make_lane(index), gpu.make_lane(index)} {
        const device_scope here{device};
        incarnation_ = device.runtime.incarnation(device.binding);
        streams_ = {lanes_[0].stream(), lanes_[1].stream()};
    }

    [[nodiscard]] typename Backend::stream_type stream(bool sends) const { return streams_[sends ? 0 : 1]; }

    /// Starts copying the flow's next bytes into `row` if it `sends`, and otherwise out of it.
    void copy(const flow& moved, flow_cursor& cursor, std::span<std::byte> row, bool sends) const {
        cursor.take(moved, row.size(), [&](device_range piece, std::size_t offset) {
            std::byte* const in_row = row.data() + offset;
            device.runtime.copy(sends ? in_row : piece.data(), sends ? piece.data() : in_row, piece.size(),
                                stream(sends));
        });
    }

    /// Pool memory that is ready for any stream, and for MPI.
    [[nodiscard]] buffer<std::byte, Backend> make_buffer(std::size_t bytes) const {
        auto made = lanes_[0].template make_buffer<std::byte>(bytes);
        if (bytes > 0) lanes_[0].synchronize();
        return made;
    }

    /// Runs a destructor's step on the device, unless a reset has done its work or this is a forked child.
    template <class Step>
    void clean_up(Step step) const noexcept {
        attempt([&] {
            if (::getpid() != process_ || device.runtime.incarnation(device.binding) != incarnation_) return;
            const device_scope here{device};
            step();
        });
    }

    const opened_device<Backend> device;

private:
    [[nodiscard]] static opened_device<Backend> open(const device_context<Backend>& gpu, int index) {
        const lane<Backend> here = gpu.acquire(index);
        return {gpu.runtime(), here.ordinal(), gpu.runtime().current()};
    }

    std::array<lane<Backend>, 2> lanes_;
    std::array<typename Backend::stream_type, 2> streams_{};
    std::uint64_t incarnation_ = 0;
    pid_t process_ = ::getpid();
};

template <backend Backend>
class copy_event {
public:
    explicit copy_event(const copy_engine<Backend>& engine)
        : event{engine.device.runtime.create_event()}, engine_{engine} {}
    copy_event(const copy_event&) = delete;
    copy_event& operator=(const copy_event&) = delete;
    ~copy_event() {
        engine_.clean_up([&] { engine_.device.runtime.destroy_event(event); });
    }

    const typename Backend::event_type event;

private:
    const copy_engine<Backend>& engine_;
};

/// The pinned memory that one flow's chunks pass through.
template <backend Backend>
class pinned_ring {
public:
    pinned_ring(const copy_engine<Backend>& engine, host_region given, bool both_ends_map_it)
        : memory{std::move(given)}, shared{both_ends_map_it}, engine_{engine} {
        engine.device.runtime.pin(memory.bytes().data(), memory.bytes().size());
    }
    pinned_ring(const pinned_ring&) = delete;
    pinned_ring& operator=(const pinned_ring&) = delete;
    ~pinned_ring() {
        engine_.clean_up([&] { engine_.device.runtime.unpin(memory.bytes().data()); });
    }

    host_region memory;
    const bool shared;

private:
    const copy_engine<Backend>& engine_;
};

} // namespace AFFINITY_NAMESPACE::detail
