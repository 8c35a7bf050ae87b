// What an out_of_memory error, the memory report and the peak line say.

#include "core/runtime/fixtures.hpp"
#include "support/assertions.hpp"

namespace memory_report_test {
namespace {

using namespace support;

std::string refusal_of(const lane& user, std::size_t bytes) {
    return message_of<affinity::out_of_memory>([&] { return user.make_buffer<char>(bytes); });
}

TEST_CASE("out_of_memory names the rank, the host, the GPU and all that holds memory") {
    const affinity::simulated_machine machine{on_nodes(node_seeing({{0}, {1}}), {7, 7})};
    run_ranks(2, [&](int rank, const affinity::callback_group& ranks) {
        const context gpu{ranks, {.cap = gib}, machine.process(rank)};
        const lane own = gpu.acquire();
        static_cast<void>(own.blas());
        static_cast<void>(own.solver());
        gpu.charge(100 * mib);
        const std::array blocks{own.make_buffer<char>(200 * mib, "fronts"), own.make_buffer<char>(100 * mib, "fronts"),
                                own.make_buffer<char>(40 * mib), own.make_buffer<char>(kib, "a\033[31m\nb")};
        const auto graph = own.capture([&] { own.make_buffer<char>(50 * mib).reset(); });
        void* const outside = gpu.runtime().allocate(3 * gib + 100 * mib); // with what was charged
        const std::string text = refusal_of(own, 400 * mib);
        CHECK_CONTAINS(text, fmt::format("out of memory: rank {} on n7 asked for 400 MiB", rank).c_str());
        CHECK_CONTAINS(text, fmt::format("on GPU 0 (0000:0{0}:00.0 GPU-0000000{0}", rank + 1).c_str());
        for (const char* part : {"blocks    340 MiB: \"fronts\" 300 MiB (2 blocks), no label 40.0 MiB (1 block)",
                                 "graphs   50.0 MiB", "simulated BLAS 64.0 MiB (1 handle), simulated solver 96.0 MiB",
                                 "charges   100 MiB", "outside  3.50 GiB"}) {
            CHECK_CONTAINS(text, part);
            CHECK_CONTAINS(gpu.memory_report(), part);
        }
        CHECK(text.find('\033') == std::string::npos);
        CHECK(text.size() < 1024);
        gpu.runtime().deallocate(outside);
    });
}

TEST_CASE("the advice follows what stands in the way") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    CHECK_CONTAINS(refusal_of(own, 2 * gib), "more than the whole budget. Split the request. Or raise AFFINITY_CAP.");
    auto block = own.make_buffer<char>(mib);
    CHECK_CONTAINS(refusal_of(own, gib), "Blocks hold the most");
    CHECK_CONTAINS(refusal_of(own, gib - mib), "not in one piece");
    const auto graph = own.capture([&] { own.make_buffer<char>(20 * mib).reset(); });
    CHECK_CONTAINS(refusal_of(own, gib), "Graphs hold the most");
    gpu.charge(30 * mib);
    CHECK_CONTAINS(refusal_of(own, gib), "Charges hold the most");
    static_cast<void>(own.blas());
    CHECK_CONTAINS(refusal_of(own, gib), "Handles hold the most");

    const affinity::simulated_machine machine{node_seeing({{0}, {0}})};
    run_ranks(2, [&](int rank, const affinity::callback_group& ranks) {
        const context shared{ranks, {}, machine.process(rank)};
        CHECK_CONTAINS(refusal_of(shared.acquire(), 10 * gib), "Or start fewer than 2 ranks on each GPU.");
    });
}

TEST_CASE("a label ends with its block") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    own.make_buffer<char>(kib, "gone").reset();
    const auto same_block = own.make_buffer<char>(kib);
    void* const labelled = gpu.allocate(kib, 0, "kept");
    CHECK(gpu.memory_report().find("gone") == std::string::npos);
    CHECK_CONTAINS(gpu.memory_report(), "\"kept\" 1.00 KiB");
    gpu.deallocate(labelled);
}

TEST_CASE("report_peak prints each device's peak once, whether the context is closed or destroyed") {
    for (const bool closed : {false, true}) {
        const std::string printed = standard_error_of([&] {
            context gpu = small_context(lone_process(), {.report_peak = true});
            gpu.acquire().make_buffer<char>(300 * mib).reset();
            static_cast<void>(gpu.acquire().blas());
            gpu.acquire().make_buffer<char>(296 * mib).reset();
            if (closed) gpu.close();
        });
        CHECK(occurrences(printed, "rank 0 on n1, GPU 0") == 1);
        CHECK_CONTAINS(printed, "peak 360 MiB in use and 300 MiB held, of a budget of 1.00 GiB");
    }
}

} // namespace
} // namespace memory_report_test
