// What only a vendor's runtime can show: what handles cost, and destructors after a reset, a fork and main.

#include "rig.hpp"

#include <sys/wait.h>

namespace hardware {

/// A context with a stream, a handle and a block out.
struct in_use {
    context gpu{affinity::single_process{}, {.gpu = "0"}};
    lane own = gpu.make_lane();
    affinity::buffer<char, affinity::default_backend> block = own.make_buffer<char>(mib);

    in_use() { CHECK(works()); }
    [[nodiscard]] bool works() const { return multiplies_correctly(gpu.runtime(), own); }
};

TEST_CASE("a BLAS handle takes no more than its charge" * doctest::test_suite("lifetime")) {
    const context gpu{affinity::single_process{}, {.gpu = "0"}};
    std::vector<lane> lanes;
    for (int count = 1; count <= 4; ++count) {
        const lane& next = lanes.emplace_back(gpu.make_lane());
        const std::size_t before = gpu.runtime().free_memory();
        static_cast<void>(next.blas());
        const std::size_t taken = affinity::detail::minus_or_zero(before, gpu.runtime().free_memory());
        fmt::print("handle {} takes {} MiB\n", count, taken / mib);
        CHECK(taken <= affinity::default_backend::blas_bytes);
    }
}

TEST_CASE("destructors after a device reset leave the runtime alone" * doctest::test_suite("lifetime")) {
    std::optional<in_use> old{std::in_place};
    old->gpu.runtime().reset_device();
    SUBCASE("and make no new context") {
        old.reset();
        CHECK(vendor_rig::has_context(0) != std::optional{true});
    }
    SUBCASE("and take nothing from a context that was made since") {
        const in_use fresh;
        fresh.gpu.runtime().fill(fresh.block.data(), std::byte{6}, mib, fresh.own.stream());
        old.reset();
        std::vector<char> result(mib);
        fresh.gpu.runtime().copy(result.data(), fresh.block.data(), mib, fresh.own.stream());
        CHECK(fresh.works());
        CHECK(all_are(result.data(), mib, 6));
    }
    CHECK_FALSE(vendor_rig::has_pending_error());
    CHECK(in_use{}.works());
}

TEST_CASE("a forked child is refused, and its destructors spare the parent" * doctest::test_suite("lifetime")) {
    std::optional<in_use> parent{std::in_place};
    const pid_t child = ::fork();
    if (child == 0) {
        int status = 1;
        try {
            static_cast<void>(parent->gpu.acquire());
        } catch (const affinity::usage_error&) {
            status = 0;
        }
        parent.reset();
        ::_exit(status);
    }
    int status = -1;
    CHECK(::waitpid(child, &status, 0) == child);
    CHECK(status == 0);
    CHECK(parent->works());
}

TEST_CASE("a new thread's lane leaves no context on another device" * doctest::test_suite("lifetime")) {
    affinity::default_backend runtime;
    const int last = runtime.devices().back().ordinal;
    static_cast<void>(runtime.open(0));
    runtime.reset_device();
    on_new_thread([&] {
        const context gpu{affinity::single_process{}, {.gpu = std::to_string(last), .check = true}};
        on_new_thread([&] {
            CHECK(multiplies_correctly(gpu.runtime(), gpu.acquire()));
            CHECK(runtime.current_ordinal() == (vendor_rig::threads_start_on_device_0 ? 0 : last));
        });
        on_new_thread([&] { gpu.deallocate(gpu.allocate(mib)); });
        on_new_thread([&] { gpu.trim(); });
    });
    CHECK(vendor_rig::has_context(0) != std::optional{last != 0});
}

// Constructed before the runtime starts, and so destroyed after it has shut down. The exit status is the test.
std::optional<in_use> kept_until_exit;

TEST_CASE("a static context is destroyed quietly at exit" * doctest::test_suite("exit")) {
    CHECK(kept_until_exit.emplace().works());
}

} // namespace hardware
