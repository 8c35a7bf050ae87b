#include <support/machines.hpp>

#include <doctest/doctest.h>

template <bool HipRule>
struct simulated_rig {
    using backend = affinity::simulated;
    using stream_type = backend::stream_type;
    static constexpr bool threads_start_on_device_0 = HipRule;

    backend runtime = support::lone_process(2, {.threads_start_on_device_0 = HipRule});

    static std::optional<stream_type> per_thread_stream() { return std::nullopt; }
    static bool graphs_keep_objects() { return true; }
    static bool has_pending_error() { return false; }
    [[nodiscard]] std::optional<bool> has_context(int ordinal) const { return runtime.has_context(ordinal); }
    static void call_in_order(stream_type stream, void (*function)(void*), void* argument) {
        backend::launch_callback(stream, [=] { function(argument); });
    }
    void begin_capture(stream_type stream, backend::capture_mode mode) const { runtime.begin_capture(stream, mode); }
    void abandon_capture(stream_type stream) const {
        static_cast<void>(affinity::detail::attempt([&] { runtime.destroy_graph(runtime.end_capture(stream)); }));
    }
};
using under_cuda_rule = simulated_rig<false>;
using under_hip_rule = simulated_rig<true>;
TYPE_TO_STRING(under_cuda_rule);
TYPE_TO_STRING(under_hip_rule);

#define RIGS_UNDER_TEST under_cuda_rule, under_hip_rule
#include "../conformance/suite.hpp"
