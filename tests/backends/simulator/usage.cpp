// A program's own tests, as docs/simulator.md shows them.

#include <affinity/all.hpp>
#include <doctest/doctest.h>

#include <thread>

namespace usage {

using affinity::simulated;

TEST_CASE("a missing wait shows as wrong data") {
    const affinity::device_context<simulated> gpu{affinity::single_process{}};
    const auto writer = gpu.make_lane();
    const auto reader = gpu.make_lane();
    const auto value = writer.make_buffer<int>(1);
    int seen = -1;
    simulated::launch(writer.stream(), [&] { *value.data() = 42; });
    reader.wait(writer); // without this line, the reader sees 0 every time
    simulated::launch(reader.stream(), [&] { seen = *value.data(); });
    reader.synchronize();
    CHECK(seen == 42);
}

TEST_CASE("two ranks on one small GPU") {
    const affinity::device_info card{.uuid = "GPU-1", .total_bytes = 4UL << 30U};
    const affinity::simulated_machine machine{{{{.rank = 0, .devices = {card}}, {.rank = 1, .devices = {card}}}}};
    const auto groups = affinity::thread_groups(2);
    const auto run = [&](unsigned rank) {
        const affinity::device_context<simulated> gpu{groups[rank], {}, machine.process(static_cast<int>(rank))};
        CHECK(gpu.sharing_count() == 2);
        CHECK_THROWS_AS(gpu.deallocate(gpu.allocate(2UL << 30U)), affinity::out_of_memory);
    };
    std::thread other{run, 1};
    run(0);
    other.join();
}

TEST_CASE("a failing driver leaks nothing") {
    const simulated process;
    {
        const affinity::device_context<simulated> gpu{affinity::single_process{}, {}, process};
        process.fail_call(1, "create_stream");
        CHECK_THROWS_AS(gpu.acquire().synchronize(), affinity::backend_error);
    }
    CHECK(process.live_objects() == 0);
}

} // namespace usage
