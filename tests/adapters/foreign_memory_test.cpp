#include "support/machines.hpp"

#include <doctest/doctest.h>

namespace {

using affinity::simulated;
using support::mib;

support::context small_context() {
    affinity::options wishes;
    wishes.cap = 8 * mib;
    return support::context{affinity::single_process{}, wishes, support::lone_process()};
}

} // namespace

TEST_CASE("Thrust's allocator draws on the budget, and past it throws a bad_alloc that explains") {
    const support::context gpu = small_context();
    const auto lane = gpu.acquire();
    const affinity::thrust_allocator allocator{lane};
    char* block = allocator.allocate(mib);
    CHECK(gpu.available() == 7 * mib);
    const std::string message = support::message_of<std::bad_alloc>([&] { return allocator.allocate(8 * mib); });
    CHECK(message == support::message_of<affinity::out_of_memory>([&] { return lane.allocate(8 * mib); }));
    CHECK(message.find("budget") != std::string::npos);
    allocator.deallocate(block, mib);
    CHECK(gpu.available() == 8 * mib);
}

TEST_CASE("a CUB algorithm runs with storage even when it asks for none, and not after a failed query") {
    const support::context gpu = small_context();
    const auto lane = gpu.acquire();
    for (const std::size_t needed : {std::size_t{0}, mib}) {
        const int status = affinity::with_temporary_storage(lane, [&](void* storage, std::size_t& bytes) {
            if (storage != nullptr) return bytes == needed && gpu.statistics().live >= needed ? 7 : 1;
            bytes = needed;
            return 0;
        });
        CHECK(status == 7);
        CHECK(gpu.available() == 8 * mib);
    }
    int calls = 0;
    CHECK(affinity::with_temporary_storage(lane, [&](void*, std::size_t&) { return ++calls; }) == 1);
}

TEST_CASE("a block freed on the program's own stream is reused only after that stream's work") {
    const support::context gpu = small_context();
    const simulated& runtime = gpu.runtime();
    const simulated::stream_type own = runtime.create_stream(false);
    auto* block = static_cast<int*>(affinity::detail::allocate_on(gpu, 0, own, 8 * mib));
    simulated::launch(own, [=] { *block = 1; });
    affinity::detail::deallocate_on(gpu, 0, own, block, 8 * mib);

    const auto lane = gpu.acquire();
    const auto reused = lane.make_buffer<int>(8 * mib / sizeof(int));
    REQUIRE(reused.data() == block);
    simulated::launch(lane.stream(), [=] { *block = 2; });
    lane.synchronize();
    runtime.synchronize_stream(own);
    CHECK(*block == 2);
    runtime.destroy_stream(own);
}

TEST_CASE("a free that cannot be ordered leaks no event, and can be tried again") {
    const support::context gpu = small_context();
    const simulated& runtime = gpu.runtime();
    const simulated::stream_type own = runtime.create_stream(false);
    void* block = affinity::detail::allocate_on(gpu, 0, own, mib);
    const std::size_t objects = runtime.live_objects();
    runtime.fail_call(1, "wait");
    CHECK_THROWS_AS(affinity::detail::deallocate_on(gpu, 0, own, block, mib), affinity::backend_error);
    CHECK(runtime.live_objects() == objects);
    affinity::detail::deallocate_on(gpu, 0, own, block, mib);
    CHECK(gpu.available() == 8 * mib);
    runtime.destroy_stream(own);
}

TEST_CASE("a free in a destructor does not throw: a failed call frees later, and a misuse keeps the block") {
    const support::context gpu = small_context();
    const auto lane = gpu.make_lane();
    const affinity::thrust_allocator allocator{lane};
    char* block = allocator.allocate(8 * mib);
    static_assert(noexcept(allocator.deallocate(block, mib)));
    allocator.deallocate(block, mib);
    CHECK(gpu.available() == 0);

    gpu.runtime().fail_call(1, "synchronize_device");
    affinity::detail::free_without_throwing(
        block,
        [&] { gpu.deallocate(block); }, [&]() -> auto& { return affinity::detail::core_access::device_of(lane); });
    CHECK(lane.make_buffer<char>(8 * mib).size() == 8 * mib);
}
