// What only a vendor's runtime can show: stray and green contexts, and destructors after a reset, a fork and main.

#include "job.hpp"
#include "rig.hpp"

#include <sys/wait.h>

namespace hardware {

/// A context with a stream, a handle and a block in use.
struct in_use {
    context gpu{affinity::single_process{}, {.gpu = "0"}};
    lane own = gpu.make_lane();
    affinity::buffer<char, affinity::default_backend> block = own.make_buffer<char>(mib);

    in_use() { CHECK(works()); }
    [[nodiscard]] bool works() const { return multiplies_correctly(gpu.runtime(), own); }
};

TEST_CASE("destructors after a device reset make no new context" * doctest::test_suite("contexts")) {
    std::optional<in_use> old{std::in_place};
    CHECK(vendor_rig::has_context(0) == true);
    old->gpu.runtime().reset_device();
    old.reset();
    CHECK(vendor_rig::has_context(0) == false);
}

TEST_CASE("destructors after a device reset leave the runtime alone" * doctest::test_suite("lifetime")) {
    std::optional<in_use> old{std::in_place};
    old->gpu.runtime().reset_device();
    SUBCASE("and leave no error") { old.reset(); }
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

TEST_CASE("a forked child is refused, and its destructors leave the parent alone" * doctest::test_suite("lifetime")) {
    std::optional<in_use> parent{std::in_place};
    const pid_t child = ::fork();
    REQUIRE(child >= 0);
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

TEST_CASE("a new thread's lane leaves no context on another device" * doctest::test_suite("two_gpus")) {
    affinity::default_backend runtime;
    const int last = runtime.devices().back().ordinal;
    on_new_thread([&] {
        const context gpu{affinity::single_process{}, {.gpu = std::to_string(last), .check = true}};
        on_new_thread([&] {
            CHECK(multiplies_correctly(gpu.runtime(), gpu.acquire()));
            CHECK(runtime.current_ordinal() == (vendor_rig::threads_start_on_device_0 ? 0 : last));
        });
        on_new_thread([&] { gpu.deallocate(gpu.allocate(mib)); });
        on_new_thread([&] { gpu.trim(); });
    });
    CHECK(vendor_rig::has_context(last) != false);
    CHECK(vendor_rig::has_context(0) != true);
}

#if defined(AFFINITY_WITH_CUDA) && CUDART_VERSION >= 12040
bool has_green_contexts() { return DRIVER_CALL(cuGreenCtxCreate, 12040) != nullptr; }

TEST_CASE("adopt_device keeps the thread's green context" * doctest::test_suite("green_context")) {
    affinity::cuda runtime;
    static_cast<void>(runtime.devices());
    CUcontext primary = runtime.open(0);
    CUdevResource whole{};
    CUdevResource part{};
    CUdevResourceDesc description{};
    CUgreenCtx green{};
    CUcontext own{};
    unsigned parts = 1;
    REQUIRE(DRIVER_CALL(cuDeviceGetDevResource, 12040)(0, &whole, CU_DEV_RESOURCE_TYPE_SM) == 0);
    REQUIRE(DRIVER_CALL(cuDevSmResourceSplitByCount, 12040)(&part, &parts, &whole, nullptr, 0, 8) == 0);
    REQUIRE(DRIVER_CALL(cuDevResourceGenerateDesc, 12040)(&description, &part, 1) == 0);
    REQUIRE(DRIVER_CALL(cuGreenCtxCreate, 12040)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM) == 0);
    REQUIRE(DRIVER_CALL(cuCtxFromGreenCtx, 12040)(&own, green) == 0);
    for (const bool adopts : {true, false}) {
        runtime.make_current(own);
        const context gpu{affinity::single_process{}, {.adopt_device = adopts, .check = true}};
        CHECK((runtime.current() == (adopts ? own : primary)));
        on_new_thread([&] {
            const lane used = gpu.acquire();
            CUgreenCtx of_stream{};
            CHECK(DRIVER_CALL(cuStreamGetGreenCtx, 12040)(used.stream(), &of_stream) == 0);
            CHECK((of_stream == (adopts ? green : nullptr)));
            CHECK(multiplies_correctly(runtime, used));
        });
    }
    CHECK(DRIVER_CALL(cuGreenCtxDestroy, 12040)(green) == 0);
}
#else
bool has_green_contexts() { return false; }
#endif

// Constructed before the runtime starts, and so destroyed after it has shut down. The exit status is the test.
std::optional<in_use> kept_until_exit;

TEST_CASE("a static context is destroyed quietly at exit" * doctest::test_suite("exit")) {
    CHECK(kept_until_exit.emplace().works());
}

} // namespace hardware
