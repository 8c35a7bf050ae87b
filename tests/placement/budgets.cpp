#include "layouts.hpp"

namespace layouts {
namespace {

int budget_of_lone_rank(std::size_t free_bytes, const options& wishes = {}) {
    return budgets_mib(
        with_devices(with(node({{0}}), wishes), [&](device_info& device) { device.free_bytes = free_bytes; }))[0];
}

TEST_CASE("the default headroom is 5%, at least 1 GiB and at most a quarter") {
    CHECK(budget_of_lone_rank(80 * gib) == 77824);
    CHECK(budget_of_lone_rank(8 * gib) == 7168);
    CHECK(budget_of_lone_rank(2 * gib) == 1536);
    CHECK(budget_of_lone_rank(8 * gib + 2 * mib - 1) == 7168);
}

TEST_CASE("headroom, fraction and cap shape the budget") {
    CHECK(budget_of_lone_rank(10 * gib, {.headroom = 0}) == 10240);
    CHECK(budget_of_lone_rank(10 * gib, {.headroom = "10%"}) == 9216);
    CHECK(budget_of_lone_rank(10 * gib, {.fraction = 0.5}) == 4096);
    CHECK(budget_of_lone_rank(10 * gib, {.cap = "1001M"}) == 1000);
    CHECK(budget_of_lone_rank(10 * gib, {.cap = "25%"}) == 2560);
    CHECK(budget_of_lone_rank(10 * gib, {.cap = "1T"}) == 9216);
}

TEST_CASE("headroom for each thread counts the threads on that device") {
    const options wishes{.gpu = "0,0,1", .threads = 4, .headroom = 0, .headroom_per_thread = "1G"};
    const job_plan plan = plan_job(with(node({{0, 1}}), wishes));
    CHECK(plan.nodes[0].ranks[0].grants[0].budget_bytes == 77 * gib);
    CHECK(plan.nodes[0].ranks[0].grants[1].budget_bytes == 79 * gib);
    CHECK(budget_of_lone_rank(80 * gib, {.threads = most_threads, .headroom_per_thread = "256T"}) == 0);
}

TEST_CASE("the smallest reading of free memory counts") {
    snapshot job = node({{0}, {0}, {1, 0}});
    job.ranks[2].devices[1].free_bytes = 60 * gib;
    CHECK(budgets_mib(job) == numbers{29184, 29184, 77824});
}

TEST_CASE("weights divide a shared device by local rank, and repeat") {
    const options wishes{.weights = {3, 1}, .headroom = 0};
    CHECK(budgets_mib(with(node({{0}, {0}, {0}, {0}}), wishes)) == numbers{30720, 10240, 30720, 10240});
    CHECK(budgets_mib(with(node({{0}, {1}}), wishes)) == numbers{81920, 81920});
}

TEST_CASE("equal weights that are not exact in binary give equal shares") {
    const snapshot job = node(table(10, {0}));
    CHECK(budgets_mib(with(job, {.weights = {0.7}, .headroom = 0})) == numbers(10, 8192));
    CHECK(budget_of_lone_rank(10 * gib, {.headroom = 0, .fraction = 0.7}) == 7168);
}

TEST_CASE("integrated devices plan on half, within what the host and the cgroup have") {
    snapshot job =
        with_devices(with(node({{0}, {1}}), {.headroom = 0}), [](device_info& device) { device.integrated = true; });
    CHECK(budgets_mib(job) == numbers{40960, 40960});
    for (rank_record& record : job.ranks) record.memory_limits = {{"host", 100 * gib}};
    CHECK(budgets_mib(job) == numbers{25600, 25600});
    job.ranks[1].memory_limits.push_back({"/job/task_1", 10 * gib});
    CHECK(budgets_mib(job) == numbers{25600, 5120});
    CHECK(budgets_mib(with(job, {.headroom = 0, .fraction = 1})) == numbers{51200, 10240});
    CHECK(budgets_mib(with(job, {.headroom = 0, .integrated = false})) == numbers{81920, 81920});
}

TEST_CASE("memory that a rank already holds stays in its budget, and is promised to no other") {
    snapshot job = with(node({{0}, {0}}), {.headroom = 0});
    const auto hold = [&](std::size_t held) {
        job.ranks[0].devices[0].held_bytes = held;
        job.ranks[0].devices[0].free_bytes = 80 * gib - held;
    };
    hold(30 * gib);
    CHECK(budgets_mib(job) == numbers{40960, 40960});
    hold(70 * gib);
    CHECK(budgets_mib(job) == numbers{71680, 10240});
    CHECK(codes(job) == "shared_device");
}

TEST_CASE("memory that is held is not free, whatever a record says") {
    snapshot job = with(node({{0}, {0}}), {.headroom = 0});
    for (rank_record& record : job.ranks) record.devices[0].held_bytes = 30 * gib;
    CHECK(budgets_mib(job) == numbers{40960, 40960});
    job.ranks[0].devices[0].held_bytes = 90 * gib;
    CHECK(budgets_mib(job)[0] == 81920);
}

TEST_CASE("options that leave nothing are an error, and a full device is a warning") {
    CHECK(codes(with(node({{0}}), {.headroom = "80G"})) == "no_budget");
    CHECK(codes(with(node({{0}}), {.cap = 1000})) == "no_budget");
    CHECK(codes(with_devices(node({{0}}), [](device_info& device) { device.free_bytes = 0; })) == "low_free_memory");
}

} // namespace
} // namespace layouts
