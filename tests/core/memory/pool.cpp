#include "core/runtime/fixtures.hpp"
#include "support/assertions.hpp"

using support::gib;
using support::mib;

TEST_CASE("a lane that is served from its cache makes no driver call") {
    const auto process = support::lone_process();
    const auto gpu = support::small_context(process);
    const auto lane = gpu.acquire();
    const auto round = [&] {
        for (std::size_t bytes = 1; bytes <= 8 * mib; bytes *= 3) static_cast<void>(lane.make_buffer<char>(bytes));
    };
    round();
    const std::size_t calls = process.calls();
    for (int repeat = 0; repeat < 100; ++repeat) round();
    CHECK(process.calls() == calls);
}

TEST_CASE("an empty pool serves all that is available in one block, whatever its lanes have cached") {
    const auto gpu = support::small_context(support::lone_process());
    std::vector<support::lane> lanes;
    for (std::size_t bytes : {1000 * support::kib, 5 * mib, 70 * mib, 300 * mib})
        static_cast<void>(lanes.emplace_back(gpu.make_lane()).make_buffer<char>(bytes));
    static_cast<void>(lanes[0].blas());
    REQUIRE(gpu.available() == gib - 64 * mib);
    CHECK(gpu.largest_block() == gpu.available());
    CHECK(lanes[1].make_buffer<char>(gpu.available()).size() == gib - 64 * mib);
}

TEST_CASE("a small block that follows one of the whole budget leaves room for a handle") {
    for (unsigned variant = 0; variant < 12; ++variant) {
        CAPTURE(variant);
        const auto gpu = support::small_context(support::lone_process(), {.reserve = variant % 2 == 1});
        const std::array lanes{gpu.make_lane(), gpu.make_lane()};
        const auto allocate = [&](unsigned by, std::size_t bytes) {
            return by < lanes.size() ? lanes.at(by).allocate(bytes) : gpu.allocate(bytes);
        };
        gpu.deallocate(allocate(variant / 2 % 2 * 2, gib));
        void* const small = allocate(variant / 4, 1000);
        CHECK_NOTHROW(static_cast<void>(lanes[0].blas()));
        if (variant % 2 == 1) CHECK(gpu.runtime().used_bytes(0) == gib);
        gpu.deallocate(small);
    }
}

TEST_CASE("out_of_memory gives the figures, and its largest block can be had") {
    const auto gpu = support::small_context(support::lone_process(), {.reserve = true});
    const auto lane = gpu.acquire();
    std::vector<affinity::buffer<char, affinity::simulated>> blocks;
    for (int count = 0; count < 800; ++count) blocks.push_back(lane.make_buffer<char>(mib));
    for (std::size_t index = 0; index < blocks.size(); index += 2) blocks[index].reset();
    try {
        static_cast<void>(lane.allocate(600 * mib));
        FAIL("the holes cannot hold it");
    } catch (const affinity::out_of_memory& failure) {
        CHECK(failure.requested == 600 * mib);
        CHECK(failure.budget == gib);
        CHECK(failure.in_use == 400 * mib);
        CHECK(failure.sharing_count == 1);
        CHECK_THROWS_AS(static_cast<void>(lane.allocate(failure.largest_free_block + 1)), affinity::out_of_memory);
        CHECK_NOTHROW(static_cast<void>(lane.make_buffer<char>(failure.largest_free_block)));
    }
}

TEST_CASE("trim gives back all but the chunks with a live block") {
    const auto process = support::lone_process();
    const auto gpu = support::small_context(process);
    const auto lane = gpu.acquire();
    auto kept = lane.make_buffer<char>(200 * mib);
    static_cast<void>(lane.make_buffer<char>(300 * mib));
    gpu.trim();
    CHECK(process.used_bytes(0) == 200 * mib);
    kept.reset();
    gpu.trim();
    CHECK(process.used_bytes(0) == 0);
    CHECK(gpu.statistics().peak_held == 500 * mib);
}

TEST_CASE("memory that the driver refuses within the budget is an error that says so") {
    const auto process = support::lone_process();
    const support::context gpu{affinity::single_process{}, {}, process};
    void* const intruder = process.allocate(10 * gib);
    CHECK_REFUSED(gpu.allocate(8 * gib), out_of_memory, "driver");
    process.deallocate(intruder);
    CHECK_NOTHROW(gpu.deallocate(gpu.allocate(8 * gib)));
}

TEST_CASE("what the context frees goes back to the driver, beyond a cache, unless it is reserved") {
    for (const bool reserve : {false, true}) {
        const auto gpu = support::small_context(support::lone_process(), {.reserve = reserve});
        std::vector<void*> blocks;
        for (const std::size_t size : {500U, 100U, 90U, 80U, 20U, 20U, 3U, 1U})
            blocks.push_back(gpu.allocate(size * mib));
        for (void* each : blocks) gpu.deallocate(each);
        CHECK((reserve ? gpu.runtime().used_bytes(0) == gib : gpu.runtime().used_bytes(0) <= 128 * mib));
        gpu.deallocate(gpu.allocate(60 * mib));
        gpu.runtime().fail_call(1, "allocate"); // the newest chunk is the one that stays
        CHECK_NOTHROW(gpu.deallocate(gpu.allocate(60 * mib)));
    }
}

TEST_CASE("available and largest_block name no more than the GPU has, and the error agrees with them") {
    const auto process = support::lone_process();
    const support::context gpu{affinity::single_process{}, {}, process};
    gpu.acquire().make_buffer<char>(gib).reset();
    void* const outside = process.allocate(10 * gib);
    const std::size_t largest = gpu.largest_block();
    CHECK(largest == gpu.available());
    CHECK(largest <= process.free_memory() + gib);
    CHECK(largest > process.free_memory() + gib - 16 * mib);
    gpu.deallocate(gpu.allocate(largest));
    CHECK_REFUSED(gpu.allocate(8 * gib), out_of_memory, "largest free block is 5.50 GiB");
    process.deallocate(outside);
}

TEST_CASE("an error never names a free block as large as the request") {
    const auto gpu = support::small_context(support::lone_process());
    CHECK_REFUSED(gpu.allocate(gib + 1), out_of_memory, "largest free block is 1073741824 bytes");
    const auto lane = gpu.acquire();
    std::vector<affinity::buffer<char, affinity::simulated>> blocks;
    while (gpu.available() > 0) blocks.push_back(lane.make_buffer<char>(mib));
    blocks.pop_back();
    CHECK_REFUSED(gpu.charge(mib), out_of_memory, "largest free block is 0 B");
}

TEST_CASE("hand-overs beside a large block do not pile up") {
    const auto gpu = support::small_context(support::lone_process());
    const std::array lanes{gpu.make_lane(), gpu.make_lane()};
    const auto matrix = lanes[0].make_buffer<char>(900 * mib);
    for (int round = 1; round <= 50000; ++round) {
        lanes[1].deallocate(lanes[0].allocate(8), 8);
        if (round % 1000 == 0) lanes[1].synchronize();
    }
    CHECK(gpu.statistics().held <= 906 * mib);
}

TEST_CASE("one small block does not pin the chunk that a large one has left") {
    for (const bool reserve : {false, true}) {
        const auto gpu = support::small_context(support::lone_process(), {.reserve = reserve});
        const auto lane = gpu.acquire();
        lane.make_buffer<char>(gib / 2).reset();
        const auto scalar = lane.make_buffer<double>(1);
        CHECK_NOTHROW(lane.make_buffer<char>(gib - 2 * mib).reset());
        std::vector<support::lane> others(15);
        for (support::lane& each : others) CHECK_NOTHROW(static_cast<void>((each = gpu.make_lane()).blas()));
    }
}

TEST_CASE("many lanes with one block each hold little more than those blocks") {
    const support::context gpu{affinity::single_process{}, {}, support::lone_process()};
    std::vector<support::lane> lanes(16);
    std::vector<affinity::buffer<char, affinity::simulated>> blocks;
    blocks.reserve(lanes.size());
    for (support::lane& each : lanes) blocks.push_back((each = gpu.make_lane()).make_buffer<char>(3 * mib));
    CHECK(gpu.statistics().held == lanes.size() * 4 * mib);
}

TEST_CASE("a lane with a few large blocks of changing size caches only a few times their peak") {
    const support::context gpu{affinity::single_process{}, {}, support::lone_process()};
    const auto lane = gpu.acquire();
    std::array<affinity::buffer<char, affinity::simulated>, 2> blocks;
    for (std::size_t step = 0; step < 300; ++step) {
        blocks[step % 2].reset();
        blocks[step % 2] = lane.make_buffer<char>((34 + step * 37 % 64) * mib);
    }
    CHECK(gpu.statistics().held <= 4 * gpu.statistics().peak_in_use);
}

TEST_CASE("the handles of idle lanes go at trim, and before an out_of_memory") {
    const auto gpu = support::small_context(support::lone_process());
    const auto in_use = gpu.make_lane();
    const auto kept = in_use.blas();
    const auto leave_idle_handles = [&] {
        std::vector<support::lane> lanes(12);
        for (support::lane& each : lanes) static_cast<void>((each = gpu.make_lane()).blas());
    };
    leave_idle_handles();
    CHECK(gpu.statistics().handles == 13 * 64 * mib);
    gpu.trim();
    CHECK(gpu.runtime().used_bytes(0) == 64 * mib);
    leave_idle_handles();
    CHECK_NOTHROW(gpu.deallocate(gpu.allocate(gib - 64 * mib)));
    CHECK(gpu.statistics().charged == 64 * mib);
    CHECK(in_use.blas() == kept);
}

TEST_CASE("blocks that another lane frees are reused, and the pool does not keep growing") {
    const auto gpu = support::small_context(support::lone_process());
    const std::array lanes{gpu.make_lane(), gpu.make_lane()};
    for (int round = 0; round < 200; ++round) {
        lanes[1].deallocate(lanes[0].allocate(mib), mib);
        lanes[1].synchronize();
    }
    CHECK(gpu.statistics().peak_held <= 8 * mib);
}
