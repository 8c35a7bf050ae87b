#include "core/runtime/fixtures.hpp"
#include "support/assertions.hpp"

#include <set>

namespace pinned_test {
namespace {

using namespace support;

TEST_CASE("a pinned block is reused only after the lane's work on it") {
    const context gpu = small_context(lone_process(), {.pinned_limit = "4MiB"});
    const lane own = gpu.acquire();
    std::vector<int> sent;
    std::set<const int*> addresses;
    for (int round = 0; round < 10; ++round) {
        const auto staging = own.make_pinned<int>(mib / sizeof(int));
        staging[0] = round;
        addresses.insert(staging.data());
        simulated::launch(own.stream(), [&sent, at = staging.data()] { sent.push_back(*at); });
    }
    own.synchronize();
    CHECK(sent == std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
    CHECK(addresses.size() == 4);
    CHECK(gpu.pinned_statistics().peak_held == 4 * mib);
    CHECK(gpu.statistics().held == 0);
}

TEST_CASE("warm pinned buffers share an event, and take nothing more from the driver") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    own.make_pinned<char>(kib).reset();
    const std::size_t calls = gpu.runtime().calls();
    for (int round = 0; round < 5000; ++round) own.make_pinned<char>(kib).reset();
    CHECK(gpu.runtime().calls() - calls < 100);
    CHECK(gpu.pinned_statistics().held <= 4 * mib);
}

TEST_CASE("the pinned limit is the node's, divided among the ranks that have a GPU") {
    const affinity::simulated_machine machine{node_seeing({{0, 1}, {0, 1}, {0, 1}})};
    run_ranks(3, [&](int rank, const affinity::callback_group& ranks) {
        context gpu{ranks, {.devices = rank == 0 ? 0 : 1, .pinned_limit = "64MiB"}, machine.process(rank)};
        CHECK(gpu.pinned_statistics().budget == (rank == 0 ? 0 : 32 * mib));
        if (rank == 0) return;
        {
            const lane own = gpu.acquire();
            auto all = own.make_pinned<char>(32 * mib, "staging");
            CHECK_REFUSED(own.allocate_pinned(1), out_of_memory, "AFFINITY_PINNED_LIMIT");
            CHECK_REFUSED(own.allocate_pinned(1), out_of_memory, "\"staging\" 32.0 MiB");
            all.reset();
            own.deallocate_pinned(own.allocate_pinned(1), 1);
        }
        gpu.close();
        CHECK(gpu.runtime().live_objects() == 0);
    });
}

TEST_CASE("pinned memory that the host refuses is out_of_memory, and the two kinds are not mixed up") {
    const context gpu = small_context(lone_process(1, {.pinned_bytes = 8 * mib}), {.pinned_limit = "1GiB"});
    const lane own = gpu.acquire();
    CHECK_REFUSED(own.allocate_pinned(9 * mib), out_of_memory, "refused to pin");
    void* const pinned = own.allocate_pinned(5 * mib);
    void* const device = own.allocate(kib);
    CHECK_REFUSED(own.deallocate(pinned, 5 * mib), usage_error, "not a live block of the pool");
    CHECK_REFUSED(own.deallocate_pinned(device, kib), usage_error, "not a live block of the pinned pool");
    own.deallocate_pinned(pinned, 5 * mib);
    gpu.trim();
    CHECK(gpu.pinned_statistics().held == 0);
}

} // namespace
} // namespace pinned_test
