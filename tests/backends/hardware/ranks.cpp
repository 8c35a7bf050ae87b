// Four ranks of four threads on one device.

#include "job.hpp"
#include "rig.hpp"

namespace hardware {

void check_products(const context& gpu) {
    std::atomic<int> correct{0};
    const int rank = own_rank();
    affinity::parallel(gpu, 4, [&](const lane& own) {
        correct += multiplies_correctly(gpu.runtime(), own, 4 * rank + omp_get_thread_num()) ? 1 : 0;
    });
    CHECK(correct == 4);
}

/// All ranks hold their whole budgets at the same moment, in four handles and one block.
void check_filling(const context& gpu) {
    std::vector<lane> with_handles(4); // in use, so that their handles cannot be taken back
    for (lane& next : with_handles) static_cast<void>((next = gpu.make_lane()).blas());
    gpu.trim();
    const std::size_t whole = gpu.available();
    CHECK_THROWS_AS(static_cast<void>(gpu.allocate(whole + 1)), affinity::out_of_memory);
    std::vector<affinity::buffer<char, affinity::default_backend>> parts(4);
    const std::size_t part = whole / (4 * mib) * mib;
    barrier();
    char* block = nullptr;
    CHECK_NOTHROW(block = static_cast<char*>(gpu.allocate(whole)));
    if (block != nullptr) gpu.runtime().fill(block + whole - mib, std::byte{1}, mib, {});
    gpu.synchronize();
    barrier();
    if (own_rank() == 0)
        fmt::print("{}; {} MiB are left on the device\n", gpu.statistics(), gpu.runtime().free_memory() / mib);
    CHECK(gpu.available() == 0);
    CHECK_THROWS_AS(static_cast<void>(gpu.allocate(1)), affinity::out_of_memory);
    barrier();
    gpu.deallocate(block);
    CHECK_NOTHROW(affinity::parallel(gpu, 4, [&](const lane& own) {
        parts[static_cast<std::size_t>(omp_get_thread_num())] = own.make_buffer<char>(part - 32 * mib);
    }));
    barrier();
}

TEST_CASE("four ranks get equal budgets, and can all fill them at once" * doctest::test_suite("ranks")) {
    const context gpu{affinity::options{.gpu = "0", .threads = 4}};
    if (own_rank() == 0) fmt::print("{}\n", gpu.report());
    CHECK(gpu.sharing_count() == 4);
    CHECK(sum_over_ranks(gpu.budget()) == 4 * gpu.budget());
    CHECK(gpu.budget() > gpu.device().total_bytes / 16);
    check_products(gpu);
    check_filling(gpu);
    check_products(gpu);
}

TEST_CASE("the budget is taken again after one rank allocates outside the pool" * doctest::test_suite("ranks")) {
    if (!runs_kernels()) return skip_case("each process has the model's memory to itself");
    barrier(); // the last test's memory is back
    context gpu{affinity::options{.gpu = "0", .threads = 4}};
    check_products(gpu);
    const std::size_t before = gpu.budget();
    void* outside = own_rank() == 1 ? gpu.runtime().allocate(2 * before) : nullptr;
    gpu.exchange_budget();
    if (own_rank() == 0) fmt::print("the budget goes from {} to {} MiB\n", before / mib, gpu.budget() / mib);
    CHECK(gpu.budget() < before / 10 * 8);
    CHECK(gpu.budget() > before / 10 * 4);
    check_filling(gpu);
    if (outside != nullptr) gpu.runtime().deallocate(outside);
    gpu.exchange_budget();
    CHECK(gpu.budget() > before / 10 * 9);
}

} // namespace hardware
