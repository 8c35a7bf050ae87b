#pragma once

// The conformance suite's rig for whichever vendor is switched on.

#include "vendor_names.hpp"

#include <affinity/all.hpp>
#include <doctest/doctest.h>

struct vendor_rig {
    using backend = affinity::default_backend;
    using stream_type = backend::stream_type;
    static constexpr bool threads_start_on_device_0 = backend::name == "HIP";

    backend runtime;

    static std::optional<stream_type> per_thread_stream() { return VENDOR(StreamPerThread); }
    static bool has_pending_error() { return VENDOR(GetLastError)() != VENDOR(Success); }

    static std::optional<bool> has_context([[maybe_unused]] int ordinal) {
#if defined(AFFINITY_WITH_CUDA)
        void* address = nullptr;
        unsigned flags = 0;
        int active = 0;
        CHECK(cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxGetState", &address, 12000, 0, nullptr) == 0);
        CHECK(reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(address)(ordinal, &flags, &active) == 0);
        return active != 0;
#else
        return std::nullopt;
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

    static void begin_capture(stream_type stream) {
        CHECK(VENDOR(StreamBeginCapture)(stream, VENDOR(StreamCaptureModeGlobal)) == VENDOR(Success));
    }
    static void end_capture(stream_type stream) {
        VENDOR(Graph_t) graph{};
        CHECK(VENDOR(StreamEndCapture)(stream, &graph) == VENDOR(Success));
        CHECK(VENDOR(GraphDestroy)(graph) == VENDOR(Success));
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
