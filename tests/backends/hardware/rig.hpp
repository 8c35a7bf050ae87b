#pragma once

// The conformance suite's rig for whichever vendor is switched on.

#include "vendor_names.hpp"

#include <affinity/all.hpp>
#include <doctest/doctest.h>

/// A function of CUDA's driver, or null.
#define DRIVER_CALL(name, version)                                                                                     \
    reinterpret_cast<decltype(&(name))>(affinity::detail::find_cuda_driver_call(#name, version))

/// HIP cannot say which devices a process has touched. Its stand-in can, and defines this.
[[gnu::weak]] bool stand_in_has_context(int ordinal);

struct vendor_rig {
    using backend = affinity::default_backend;
    using stream_type = backend::stream_type;
    static constexpr bool threads_start_on_device_0 = backend::name == "HIP";

    backend runtime;

    static std::optional<stream_type> per_thread_stream() { return VENDOR(StreamPerThread); }
    static bool graphs_keep_objects() {
#if defined(AFFINITY_WITH_HIP)
        return HIP_VERSION >= 60300000;
#else
        return true;
#endif
    }
    static bool has_pending_error() { return VENDOR(GetLastError)() != VENDOR(Success); }

    static std::optional<bool> has_context(int ordinal) {
#if defined(AFFINITY_WITH_CUDA)
        unsigned flags = 0;
        int active = 0;
        if (DRIVER_CALL(cuDevicePrimaryCtxGetState, 7000)(ordinal, &flags, &active) != CUDA_SUCCESS)
            throw std::runtime_error{"cuDevicePrimaryCtxGetState failed"};
        return active != 0;
#else
        if (stand_in_has_context == nullptr) return std::nullopt;
        return stand_in_has_context(ordinal);
#endif
    }

    static void call_in_order(stream_type stream, void (*function)(void*), void* argument) {
        using call = std::pair<void (*)(void*), void*>;
        const auto forward = [](stream_type, VENDOR(Error_t), void* stored) {
            const std::unique_ptr<call> pending{static_cast<call*>(stored)};
            pending->first(pending->second);
        };
        CHECK(VENDOR(StreamAddCallback)(stream, forward, new call{function, argument}, 0) == VENDOR(Success));
    }

    static void begin_capture(stream_type stream, affinity::simulated::capture_mode mode) {
        CHECK(VENDOR(StreamBeginCapture)(stream, static_cast<VENDOR(StreamCaptureMode)>(mode)) == VENDOR(Success));
    }
    static void abandon_capture(stream_type stream) {
        VENDOR(Graph_t) graph = nullptr;
        CHECK(VENDOR(StreamEndCapture)(stream, &graph) != VENDOR(Success));
        static_cast<void>(VENDOR(GetLastError)());
    }
};
TYPE_TO_STRING(vendor_rig);

#define RIGS_UNDER_TEST vendor_rig
#include "../conformance/fixtures.hpp"

namespace hardware {
using namespace conformance;
using context = context_of<vendor_rig>;
using lane = affinity::lane<affinity::default_backend>;
} // namespace hardware
