#pragma once

// The simulator's calls for devices and memory.

#include <affinity/backends/simulator/call.hpp>

namespace AFFINITY_NAMESPACE {

AFFINITY_CORE std::vector<device_info> simulated::devices() const {
    const detail::simulated_call call{*process_, "devices"};
    if (!process_->record.fault.empty()) throw no_device{process_->record.fault};
    std::vector<device_info> listed = process_->record.devices;
    for (device_info& device : listed) {
        process_->read_usage(device);
        device.free_bytes.reset();
        device.held_bytes = 0;
    }
    return listed;
}

AFFINITY_CORE simulated::binding simulated::open(int ordinal) const {
    const detail::simulated_call call{*process_, "open"};
    process_->set_current(ordinal);
    return process_->use_current_device();
}

AFFINITY_CORE void simulated::reset_device() const {
    std::vector<std::shared_ptr<void>> dropped; // captured work may own buffers, so it is destroyed after the lock
    detail::simulated_call call{*process_, "reset_device"};
    const int ordinal = current().value_or(0);
    call.wait_for_streams(ordinal);
    for (const auto& [key, graph] : process_->graphs)
        if (graph->ordinal == ordinal) dropped.push_back(graph->capture);
    for (const auto& [key, stream] : process_->streams) {
        if (stream->ordinal != ordinal || !stream->capture) continue;
        dropped.push_back(stream->capture);
        process_->capturing_streams.erase(stream.get());
    }
    process_->destroy_context(ordinal);
}

AFFINITY_CORE std::uint64_t simulated::incarnation(binding device) const {
    const std::lock_guard lock{process_->mutex};
    return process_->incarnation(device.value_or(0));
}

AFFINITY_CORE simulated::binding simulated::current() const { return process_->current(); }

AFFINITY_CORE void simulated::make_current(binding device) const {
    const detail::simulated_call call{*process_, "make_current"};
    process_->set_current(device);
}

AFFINITY_CORE void simulated::synchronize_device() const {
    detail::simulated_call call{*process_, "synchronize_device"};
    call.synchronize_device(process_->use_current_device());
}

AFFINITY_CORE bool simulated::can_access_peer(int ordinal, int peer) const {
    const detail::simulated_call call{*process_, "can_access_peer"};
    return ordinal != peer && detail::entry_of(process_->record, ordinal) && detail::entry_of(process_->record, peer);
}

AFFINITY_CORE std::size_t simulated::free_memory() const {
    const detail::simulated_call call{*process_, "free_memory"};
    const int ordinal = process_->use_current_device();
    const std::size_t limit = process_->record.devices[*detail::entry_of(process_->record, ordinal)].limit_bytes;
    return std::min(process_->free_bytes(ordinal),
                    limit > 0 ? detail::minus_or_zero(limit, process_->used_bytes(ordinal)) : SIZE_MAX);
}

AFFINITY_CORE void* simulated::allocate(std::size_t bytes) const {
    const detail::simulated_call call{*process_, "allocate"};
    call.check_unsafe_call();
    return process_->allocate(bytes, detail::simulated_memory::device);
}

AFFINITY_CORE void simulated::deallocate(void* pointer) const {
    detail::simulated_call call{*process_, "deallocate"};
    if (pointer != nullptr) call.release(pointer, detail::simulated_memory::device, "unknown pointer");
}

AFFINITY_CORE void* simulated::allocate_pinned(std::size_t bytes) const {
    const detail::simulated_call call{*process_, "allocate_pinned"};
    call.check_unsafe_call();
    return process_->allocate(bytes, detail::simulated_memory::pinned);
}

AFFINITY_CORE void simulated::deallocate_pinned(void* pointer) const {
    detail::simulated_call call{*process_, "deallocate_pinned"};
    if (pointer != nullptr) call.release(pointer, detail::simulated_memory::pinned, "unknown pointer");
}

AFFINITY_CORE void simulated::pin(void* pointer, std::size_t bytes) const {
    const detail::simulated_call call{*process_, "pin"};
    const int ordinal = process_->use_current_device();
    if (process_->find(pointer) != nullptr) call.refuse("it is already pinned");
    process_->allocations.insert({pointer, {bytes, detail::simulated_memory::registered, ordinal}});
}

AFFINITY_CORE void simulated::unpin(void* pointer) const {
    detail::simulated_call call{*process_, "unpin"};
    call.release(pointer, detail::simulated_memory::registered, "it is not pinned");
}

AFFINITY_CORE detail::pointer_home simulated::home_of(const void* pointer) const {
    using kind = detail::pointer_home::kind;
    const detail::simulated_call call{*process_, "home_of"};
    const auto* const block = process_->find(pointer);
    if (block == nullptr) return {};
    return {block->kind == detail::simulated_memory::device ? kind::device : kind::every_device, block->ordinal};
}

AFFINITY_CORE bool simulated::is_exportable(const void* pointer) const {
    return home_of(pointer).where == detail::pointer_home::kind::device;
}

AFFINITY_CORE void simulated::copy(void* to, const void* from, std::size_t bytes, stream_type stream) const {
    detail::simulated_call call{*process_, "copy"};
    if (bytes == 0) return;
    const bool to_pageable = !call.is_allocated(to, bytes);
    const bool from_pageable = !call.is_allocated(from, bytes);
    const bool captured = stream != nullptr && call.known(stream).capture;
    // As in the real runtimes, a copy has finished with pageable memory when the call returns.
    if (from_pageable && !to_pageable && !captured) {
        auto write = [to, staged = std::string{static_cast<const char*>(from), bytes}] {
            staged.copy(static_cast<char*>(to), staged.size());
        };
        return call.submit(stream, {detail::make_work(std::move(write))});
    }
    call.submit(stream, {detail::make_work([=] { std::memmove(to, from, bytes); })});
    if (to_pageable && stream != nullptr && !captured) call.wait_for(stream->queue->end());
}

AFFINITY_CORE void simulated::fill(void* to, std::byte value, std::size_t bytes, stream_type stream) const {
    detail::simulated_call call{*process_, "fill"};
    if (bytes == 0) return;
    if (!call.is_allocated(to, bytes)) call.refuse("it is not device memory");
    call.submit(stream, {detail::make_work([=] { std::memset(to, static_cast<int>(value), bytes); })});
}

AFFINITY_CORE detail::simulated_handle* detail::create_simulated_handle(simulated_stream* stream, std::size_t bytes) {
    if (stream == nullptr) refuse_simulated("create_handle", "it needs a stream");
    simulated_process& process = *stream->process;
    const simulated_call call{process, "create_handle"};
    call.check_unsafe_call();
    simulated_handle* const handle = add_object(process.handles, {stream, nullptr, &process});
    try {
        handle->workspace = process.allocate(bytes, simulated_memory::device);
        if (handle->workspace == nullptr) call.refuse("the device is full");
    } catch (...) {
        process.handles.erase(handle);
        throw;
    }
    return handle;
}

AFFINITY_CORE void detail::destroy_simulated_handle(simulated_handle* handle) {
    simulated_call call{*handle->process, "destroy_handle", simulated_call::failure::never_injected};
    if (const auto* const block = call.process.find(handle->workspace)) call.synchronize_device(block->ordinal);
    call.release(handle->workspace, simulated_memory::device, "unknown pointer");
    call.process.handles.erase(handle);
}

} // namespace AFFINITY_NAMESPACE
