#pragma once

// The pool, on the terms of libraries that bring their own streams and expect `std::bad_alloc`.

#include <affinity/api/device_context.hpp>

#include <cstdio>
#include <new>

namespace AFFINITY_NAMESPACE::detail {

/// Keeps the message, which says what the budget was spent on.
class explained_bad_alloc final : public std::bad_alloc {
public:
    // NOLINTNEXTLINE(bugprone-throw-keyword-missing): kept for its message
    explicit explained_bad_alloc(const out_of_memory& cause) : cause_{cause} {}
    [[nodiscard]] const char* what() const noexcept override { return cause_.what(); }

private:
    error cause_;
};

template <std::invocable Allocate>
[[nodiscard]] void* or_bad_alloc(Allocate allocate) {
    try {
        return allocate();
    } catch (const out_of_memory& cause) {
        throw explained_bad_alloc{cause};
    }
}

/// Runs a free that may be in a destructor, and so may not throw. A broken contract is reported on standard error, and
/// the block stays allocated. After any other failure the block is reused once the device has been waited for.
template <std::invocable Free, std::invocable DeviceOf>
void free_without_throwing(void* pointer, Free free, DeviceOf device_of) noexcept {
    try {
        free();
    } catch (const usage_error& failure) {
        static_cast<void>(std::fprintf(stderr, "affinity: a block was not freed: %s\n", failure.what()));
    } catch (...) {
        attempt([&] { device_of().discard(pointer); });
    }
}

/// A block for work on any stream of the device. Quickest on the stream of the calling thread's lane.
template <backend Backend>
[[nodiscard]] void* allocate_on(const device_context<Backend>& gpu, int index, typename Backend::stream_type stream,
                                std::size_t bytes) {
    const lane<Backend> own = gpu.acquire(index);
    if (stream == own.stream()) return own.allocate(bytes);
    if (gpu.runtime().capture_id(stream)) return gpu.adopt_stream(stream, index).allocate(bytes);
    return gpu.allocate(bytes, index);
}

/// Frees in the order of any stream of the device, without waiting for it on the host.
template <backend Backend>
void deallocate_on(const device_context<Backend>& gpu, int index, typename Backend::stream_type stream, void* pointer,
                   std::size_t bytes) {
    if (pointer == nullptr) return;
    const lane<Backend> own = gpu.acquire(index);
    if (stream != own.stream()) {
        const Backend& runtime = gpu.runtime();
        if (runtime.capture_id(stream)) return gpu.adopt_stream(stream, index).deallocate(pointer, bytes);
        const typename Backend::event_type done = runtime.create_event();
        try {
            runtime.record(done, stream);
            runtime.wait(own.stream(), done);
        } catch (...) {
            attempt([&] { runtime.destroy_event(done); });
            throw;
        }
        runtime.destroy_event(done); // the wait outlives it
    }
    own.deallocate(pointer, bytes);
}

} // namespace AFFINITY_NAMESPACE::detail
