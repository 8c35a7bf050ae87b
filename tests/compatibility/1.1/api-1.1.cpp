// What release 1.1 added to the C++ interface, as a user's program sees it. It must compile and pass unchanged.

#include <affinity/all.hpp>

#include <concepts>
#include <cstdio>
#include <cstdlib>
#include <string>

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), __LINE__)

namespace {

using affinity::simulated;
using context = affinity::device_context<simulated>;
using graph = affinity::graph<simulated>;

constexpr std::size_t mib = std::size_t{1} << 20U;

void expect(bool holds, int line) {
    if (holds) return;
    std::fprintf(stderr, "%s:%d no longer holds\n", __FILE__, line);
    std::abort();
}

static_assert(AFFINITY_VERSION_MAJOR == 1 && AFFINITY_VERSION_MINOR >= 1);
static_assert(affinity::backend<simulated>);

struct sized_traits {
    using type = int;
    static constexpr std::string_view name = "sized";
    static constexpr std::size_t charge = 0;
    static std::size_t charge_on(const simulated& /*runtime*/, int /*ordinal*/) { return 4 * mib; }
    static type create(simulated::stream_type /*stream*/) { return 1; }
    static void destroy(type /*handle*/) {}
};

void handles_and_labels(const context& gpu) {
    const auto lane = gpu.acquire();
    EXPECT(lane.handle<sized_traits>() == 1 && gpu.statistics().handles == 4 * mib);
    EXPECT(lane.solver()->stream == lane.stream() && lane.sparse()->stream == lane.stream());

    const auto values = lane.make_buffer<int>(1, "one");
    void* const block = lane.allocate(1, "two");
    void* const shared = gpu.allocate(1, 0, "three");
    const std::string report = gpu.memory_report(0);
    for (const char* label : {"one", "two", "three", "sized"}) EXPECT(report.find(label) != std::string::npos);
    lane.deallocate(block, 1);
    gpu.deallocate(shared);
    EXPECT(gpu.statistics().peak_in_use > gpu.statistics().charged);
}

void pinned_memory_and_graphs(const context& gpu) {
    const auto lane = gpu.acquire();
    affinity::pinned_buffer<int, simulated> total = lane.make_pinned<int>(2, "total");
    for (int& each : total) each = 0;
    lane.deallocate_pinned(lane.allocate_pinned(8, "raw"), 8);
    const affinity::memory_statistics pinned = gpu.pinned_statistics(0);
    EXPECT(pinned.budget == 64 * mib && pinned.live > 0 && total.size() == 2 && total.size_bytes() == 8);

    graph step;
    EXPECT(step.empty());
    step = lane.capture([&] {
        const auto scratch = lane.make_buffer<int>(1);
        simulated::launch(lane.stream(), [at = total.data()] { ++*at; });
    });
    EXPECT(!step.empty() && gpu.statistics().graphs > 0);
    lane.launch(step);
    lane.launch(step);
    lane.synchronize();
    EXPECT(total[0] == 2);
    gpu.make_lane().take_over(total);
}

void simulator(const context& gpu) {
    const auto lane = gpu.acquire();
    const simulated& process = gpu.runtime();
    bool called = false;
    const simulated::held_kernel kernel{lane.stream()};
    simulated::launch_callback(lane.stream(), [&] { called = true; });
    EXPECT(!kernel.is_awaited());
    kernel.release();
    lane.synchronize();
    EXPECT(called && process.calls_from_callbacks() == 0);
    process.begin_capture(lane.stream(), simulated::capture_mode::global);
    process.destroy_graph(process.end_capture(lane.stream()));
}

} // namespace

int main() {
    const affinity::device_info device{.uuid = "GPU-1",
                                       .total_bytes = 16384 * mib,
                                       .socket = 0,
                                       .cpus = "0-3",
                                       .used_bytes = 0,
                                       .processes = {{.pid = 1, .name = "other", .bytes = 0, .own = false}},
                                       .limit_bytes = 0};
    const affinity::snapshot job{
        {{.hostname = "n1", .devices = {device}, .cpus = "0-3", .sockets = {0}, .nics = {"mlx5_0"}, .granted = {0}}}};
    context gpu{affinity::single_process{},
                {.quota = "25%", .any_gpu = true, .pinned_limit = "64MiB", .report_peak = false},
                affinity::simulated_machine{job, {.pinned_bytes = 1024 * mib}}.process(0)};
    EXPECT(gpu.budget() > 2048 * mib && gpu.budget() <= 4096 * mib);
    handles_and_labels(gpu);
    pinned_memory_and_graphs(gpu);
    simulator(gpu);
    gpu.close();
}
