#include "support/machines.hpp"

#include <doctest/doctest.h>

namespace {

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
