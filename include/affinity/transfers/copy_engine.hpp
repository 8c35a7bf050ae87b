#pragma once

#include <affinity/all.hpp>
#include <affinity/core/runtime/any_device.hpp>
#include <affinity/transfers/flow.hpp>
#include <affinity/transfers/host_region.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The device side of an exchange: a stream for each direction, so that both run at once. Its members, and the classes
/// below, need the device to be current, except to be destroyed.
template <backend Backend>
class copy_engine {
public:
    copy_engine(const device_context<Backend>& gpu, int index)
        : lanes_{gpu.make_lane(index), gpu.make_lane(index)}, core_{core_access::device_of(gpu, index)},
          device_{*core_.runtime, core_.ordinal, core_.binding} {
        const driver_scope here{device_};
        streams_ = {lanes_[0].stream(), lanes_[1].stream()};
    }
    copy_engine(const copy_engine&) = delete;
    copy_engine& operator=(const copy_engine&) = delete;

    [[nodiscard]] const Backend& runtime() const { return typed_device<Backend>{core_}.runtime(); }
    [[nodiscard]] const any_device& device() const { return device_; }
    [[nodiscard]] typename Backend::stream_type stream(bool sends) const { return streams_[sends ? 0 : 1]; }

    /// Starts copying the flow's next bytes into `contiguous` if it `sends`, and otherwise out of it.
    void copy(const flow& data, flow_cursor& cursor, std::span<std::byte> contiguous, bool sends) const {
        cursor.take(data, contiguous.size(), [&](device_range piece, std::size_t offset) {
            std::byte* const position = contiguous.data() + offset;
            runtime().copy(sends ? position : piece.data(), sends ? piece.data() : position, piece.size(),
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
            if (core_.fork.in_child() || device_.runtime.incarnation(device_.binding) != core_.incarnation) return;
            const driver_scope here{device_};
            step();
        });
    }

private:
    std::array<lane<Backend>, 2> lanes_; ///< they keep `core_` alive, even after the context is destroyed
    const device_core& core_;
    any_device device_;
    std::array<typename Backend::stream_type, 2> streams_{};
};

template <backend Backend>
class copy_event {
public:
    explicit copy_event(const copy_engine<Backend>& engine) : event{engine.runtime().create_event()}, engine_{engine} {}
    copy_event(const copy_event&) = delete;
    copy_event& operator=(const copy_event&) = delete;
    ~copy_event() {
        engine_.clean_up([&] { engine_.runtime().destroy_event(event); });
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
        engine.runtime().pin(memory.bytes().data(), memory.bytes().size());
    }
    ~pinned_ring() {
        engine_.clean_up([&] { engine_.runtime().unpin(memory.bytes().data()); });
    }

    host_region memory;
    const bool shared;

private:
    const copy_engine<Backend>& engine_;
};

} // namespace AFFINITY_NAMESPACE::detail
