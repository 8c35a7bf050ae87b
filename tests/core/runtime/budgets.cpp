// Charges, handles, reservations, and taking the budget again.

#include "fixtures.hpp"
#include "support/assertions.hpp"

using namespace support;
using affinity::callback_group;

namespace {

/// A context that starts as local rank `rank` of `size`, talking to nobody.
context estimated_context(const simulated& process, int rank, int size, affinity::options wishes = {}) {
    wishes.local_rank = rank;
    wishes.local_size = size;
    return context{affinity::from_launcher{}, wishes, process};
}

struct failing_handle : counted_handle {
    static type create(simulated::stream_type /*stream*/) { throw std::runtime_error{"no licence"}; }
};

} // namespace

TEST_CASE("the whole budget can be had, one byte more cannot, and the context stays usable") {
    const context gpu = small_context(lone_process());
    void* const all = gpu.allocate(gpu.available());
    try {
        static_cast<void>(gpu.allocate(1));
        FAIL("nothing was thrown");
    } catch (const affinity::out_of_memory& full) {
        CHECK(full.requested == 1);
        CHECK(full.budget == gib);
        CHECK(full.in_use == gib);
        CHECK(full.largest_free_block == 0);
        CHECK(full.sharing_count == 1);
    }
    gpu.deallocate(all);
    CHECK(gpu.largest_block() == gib);
    gpu.trim();
    CHECK(gpu.runtime().used_bytes(0) == 0);
}

TEST_CASE("a handle is made on first use, once for each lane, and charged") {
    for (const bool reserve : {false, true}) {
        CAPTURE(reserve);
        const simulated process = lone_process();
        context gpu = small_context(process, {.reserve = reserve});
        CHECK(process.used_bytes(0) == (reserve ? gib : 0));
        {
            const lane one = gpu.acquire();
            const lane other = gpu.make_lane();
            const auto pins_a_chunk = one.make_buffer<char>(256);
            CHECK(gpu.statistics().charged == 0);
            const auto first = one.blas();
            CHECK(one.blas() == first);
            CHECK(first->stream == one.stream());
            CHECK(other.blas() != first);
            CHECK(gpu.available() == gib - 2 * simulated::blas_bytes - 256);
            CHECK(process.used_bytes(0) <= gib);
        }
        gpu.close();
        CHECK(process.live_objects() == 0);
    }
}

TEST_CASE("a handle that does not fit is out_of_memory, and can be made later") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    auto most = own.make_buffer<char>(gib - mib);
    CHECK_THROWS_AS(static_cast<void>(own.blas()), affinity::out_of_memory);
    most.reset();
    CHECK(own.blas() != nullptr);
}

TEST_CASE("a user's handle traits get the same treatment, and a handle that fails costs nothing") {
    context gpu = small_context(lone_process());
    {
        const lane own = gpu.acquire();
        CHECK_THROWS_WITH(static_cast<void>(own.handle<failing_handle>()), "no licence");
        CHECK(gpu.available() == gib);
        CHECK(own.handle<counted_handle>().stream == own.stream());
    }
    static_cast<void>(gpu.acquire().handle<counted_handle>());
    CHECK(counted_handle::alive == 1);
    CHECK(gpu.available() == gib - counted_handle::charge);
    gpu.close();
    CHECK(counted_handle::alive == 0);
}

TEST_CASE("a charge counts against the budget until it is refunded, and only that can be refunded") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    static_cast<void>(own.blas());
    const std::size_t before = gpu.available();
    gpu.charge(1000);
    CHECK(gpu.available() == before - 1024);
    CHECK_THROWS_AS(gpu.charge(before), affinity::out_of_memory);
    CHECK_THROWS_AS(gpu.charge(SIZE_MAX), affinity::out_of_memory);
    CHECK_REFUSED(gpu.refund(SIZE_MAX), usage_error, "more is refunded");
    gpu.refund(1000);
    CHECK_REFUSED(gpu.refund(1000), usage_error, "more is refunded");
    CHECK(gpu.available() == before);
}

TEST_CASE("exchange_budget follows memory taken outside the pool, and does not count the pool's own twice") {
    const affinity::simulated_machine machine{node_seeing({{0}, {0}})};
    for (const bool reserve : {false, true})
        run_ranks(2, [&](int rank, const callback_group& ranks) {
            const simulated process = machine.process(rank);
            context gpu{ranks, {.headroom = "2GiB", .reserve = reserve}, process};
            const std::size_t first = 7680 * mib - 2 * gib;
            CHECK(gpu.budget() == first);
            void* const outside = rank == 0 ? process.allocate(2 * gib) : nullptr;
            gpu.exchange_budget();
            CHECK(gpu.budget() == first - gib);
            CHECK(gpu.statistics().held == (reserve ? first - gib : 0));

            if (rank == 0) process.deallocate(outside);
            void* const block = gpu.allocate(rank == 0 ? gib : mib);
            static_cast<void>(gpu.acquire().blas());
            gpu.exchange_budget();
            CHECK(gpu.budget() == first);
            CHECK(gpu.statistics().budget == first);
            gpu.deallocate(block);
            gpu.deallocate(gpu.allocate(gpu.available()));
        });
}

TEST_CASE("exchange_budget never takes away what a rank holds") {
    const simulated process = lone_process();
    context gpu{affinity::single_process{}, {}, process};
    const auto kept = gpu.acquire().make_buffer<char>(10 * gib);
    void* const outside = process.allocate(process.free_memory());
    gpu.exchange_budget();
    CHECK(gpu.budget() == 10 * gib);
    CHECK(gpu.available() == 0);
    process.deallocate(outside);
}

TEST_CASE("an exchange with a rank that has closed fails on all, and changes nothing") {
    const affinity::simulated_machine machine{node_seeing({{0}, {0}})};
    run_ranks(2, [&](int rank, const callback_group& ranks) {
        context gpu{ranks, {.cap = gib, .reserve = true}, machine.process(rank)};
        if (rank == 1) gpu.close();
        CHECK_REFUSED(gpu.exchange_budget(), usage_error, "rank 1 on n1: the device_context was closed");
        CHECK_REFUSED(gpu.exchange_to_verify(ranks), usage_error, "rank 1 on n1: the device_context was closed");
        if (rank == 0) CHECK(gpu.statistics().held == gib);
    });
}

TEST_CASE("a start from the launcher is an estimate, which an exchange confirms or corrects") {
    const auto verify = [](const affinity::snapshot& job, int estimate, int truth) {
        const affinity::simulated_machine machine{job};
        run_ranks(2, [&](int rank, const callback_group& ranks) {
            context gpu = estimated_context(machine.process(rank), rank, 2);
            const int ordinal = gpu.ordinal();
            CHECK(gpu.sharing_is_estimate());
            CHECK(gpu.sharing_count() == estimate);
            CHECK_CONTAINS(gpu.report(), "sharing_estimated");
            CHECK(gpu.exchange_to_verify(ranks) == (estimate == truth));
            gpu.exchange_budget();
            CHECK_FALSE(gpu.sharing_is_estimate());
            CHECK(gpu.sharing_count() == truth);
            CHECK(gpu.ordinal() == ordinal);
            CHECK(gpu.available() == (truth == 1 ? 14848 : 6720) * mib);
        });
    };
    verify(node_seeing({{0, 1}, {0, 1}}), 1, 1);
    verify(node_seeing({{0}, {0}}), 2, 2);
    verify(node_seeing({{0}, {1}}), 2, 1);
    verify(node_seeing({{0, 1}, {1, 0}}), 1, 2);
    verify(exclusive(node_seeing({{0}, {1}})), 1, 1);
}

TEST_CASE("with sharing off, ranks that each see one GPU can start from the launcher, and are found out if it is the "
          "same") {
    const affinity::simulated_machine machine{node_seeing({{0}, {0}})};
    run_ranks(2, [&](int rank, const callback_group& ranks) {
        context gpu = estimated_context(machine.process(rank), rank, 2, {.sharing = false});
        CHECK_REFUSED(gpu.exchange_to_verify(ranks), no_device, "sharing is off");
        CHECK(gpu.sharing_is_estimate());
    });
}

TEST_CASE("an estimated budget does not grow with what the rank already holds") {
    context gpu = estimated_context(lone_process(), 0, 2);
    const std::size_t first = gpu.budget();
    const auto kept = gpu.acquire().make_buffer<char>(4 * gib);
    gpu.exchange_budget();
    CHECK(gpu.budget() == first);
}

TEST_CASE("an integrated device is never reserved") {
    const context gpu = small_context(lone_process(), {.integrated = true, .reserve = true});
    CHECK(gpu.statistics().held == 0);
}
