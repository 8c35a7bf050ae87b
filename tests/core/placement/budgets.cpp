#include "layouts.hpp"

namespace layouts {
namespace {

int budget_of_lone_rank(std::size_t free_bytes, const options& wishes = {}) {
    return budgets_mib(
        with_devices(with(node({{0}}), wishes), [&](device_info& device) { device.free_bytes = free_bytes; }))[0];
}

TEST_CASE("the default headroom is 5%, at least 1 GiB and at most an eighth") {
    CHECK(budget_of_lone_rank(80 * gib) == 77824);
    CHECK(budget_of_lone_rank(8 * gib) == 7168);
    CHECK(budget_of_lone_rank(2 * gib) == 1792);
    CHECK(budget_of_lone_rank(8 * gib + 2 * mib - 1) == 7168);
}

TEST_CASE("headroom, fraction and cap shape the budget") {
    CHECK(budget_of_lone_rank(10 * gib, {.headroom = 0}) == 10240);
    CHECK(budget_of_lone_rank(10 * gib, {.headroom = "10%"}) == 9216);
    CHECK(budget_of_lone_rank(10 * gib, {.fraction = 0.5}) == 4480);
    CHECK(budget_of_lone_rank(10 * gib, {.cap = "1001M"}) == 1000);
    CHECK(budget_of_lone_rank(10 * gib, {.cap = "25%"}) == 2560);
    CHECK(budget_of_lone_rank(10 * gib, {.cap = "1T"}) == 9216);
}

TEST_CASE("headroom for each thread counts the threads on that device") {
    const options wishes{.gpu = "0,0,1", .threads = 4, .headroom = 0, .headroom_per_thread = "1G"};
    const job_plan plan = plan_job(with(node({{0, 1}}), wishes));
    CHECK(plan.nodes[0].ranks[0].assignments[0].budget_bytes == 77 * gib);
    CHECK(plan.nodes[0].ranks[0].assignments[1].budget_bytes == 79 * gib);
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

TEST_CASE("integrated devices leave an eighth of what the host and the cgroup have") {
    snapshot job =
        with_devices(with(node({{0}, {1}}), {.headroom = 0}), [](device_info& device) { device.integrated = true; });
    CHECK(budgets_mib(job) == numbers{71680, 71680});
    for (rank_record& record : job.ranks) record.memory_limits = {{"host", 100 * gib}};
    CHECK(budgets_mib(job) == numbers{44800, 44800});
    job.ranks[1].memory_limits.push_back({"/job/task_1", 10 * gib});
    CHECK(budgets_mib(job) == numbers{44800, 8960});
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

TEST_CASE("a quota is a part of the whole GPU, whoever started first") {
    CHECK(budget_of_lone_rank(79 * gib, {.quota = "25%"}) == 19456);
    CHECK(budget_of_lone_rank(21 * gib, {.quota = "25%"}) == 19456);
    CHECK(budget_of_lone_rank(79 * gib, {.quota = "10G"}) == 9216);
    CHECK(budget_of_lone_rank(79 * gib, {.headroom = 0, .fraction = 0.5, .quota = "10G"}) == 5120);
    const auto with_free = [](std::size_t bytes) {
        return with_devices(with(node({{0}}), {.quota = "25%"}),
                            [&](device_info& device) { device.free_bytes = bytes; });
    };
    CHECK(codes(with_free(79 * gib)).empty());
    CHECK(codes(with_free(19 * gib)) == "other_processes");
    CHECK(codes(with_free(10 * gib)) == "low_free_memory quota_not_met");
    CHECK(codes(with(node({{0}}), {.quota = 25})) == "no_budget");
}

TEST_CASE("a quota replaces the default of half on an integrated GPU") {
    for (const std::size_t free_bytes : {80 * gib, 20 * gib})
        CHECK(budget_of_lone_rank(free_bytes, {.headroom = 0, .integrated = true, .quota = "25%"}) == 20480);
}

TEST_CASE("ranks that meet get their quotas, the rest divide the remainder, and too much is scaled down") {
    snapshot job = with(node({{0}, {0}, {0}}), {.headroom = 0});
    job.ranks[0].wishes.quota = "75%";
    CHECK(budgets_mib(job) == numbers{61440, 10240, 10240});
    job.ranks[1].wishes.quota = "50%";
    job.ranks[2].wishes.quota = "75%";
    CHECK(budgets_mib(job) == numbers{30720, 20480, 30720});
    CHECK(codes(job) == "quota_not_met quota_not_met shared_device");
}

TEST_CASE("a limit on each process is not divided again, but mps alone is") {
    snapshot job = with_devices(with(node(table(4, {0})), {.headroom = 0}), [](device_info& device) {
        device.mps = true;
        device.free_bytes = 19 * gib;
    });
    CHECK(budgets_mib(job) == numbers(4, 4864));
    job = with_devices(job, [](device_info& device) { device.limit_bytes = 20 * gib; });
    CHECK(budgets_mib(job) == numbers(4, 19456));
    CHECK(codes(job) == "shared_device");
    CHECK(budgets_mib(with_devices(job, [](device_info& device) { device.used_bytes = 40 * gib; })) ==
          numbers(4, 10240));
}

TEST_CASE("an enforced budget is kept as it is, whatever options shaped it") {
    snapshot job = with(node({{0}, {0}}), {.headroom = "1G", .fraction = 0.5, .cap = "50%", .quota = "25%"});
    for (rank_record& record : job.ranks) {
        device_info& device = record.devices[0];
        record.enforced = true;
        device.free_bytes = device.total_bytes = device.limit_bytes = (record.rank == 0 ? 30 : 2) * gib;
    }
    CHECK(budgets_mib(job) == numbers{30720, 2048});
    CHECK(codes(job) == "shared_device");
    CHECK(budgets_mib(with(job, {.cap = "10G"})) == numbers{10240, 2048});
}

TEST_CASE("the page cache is not taken memory on an integrated NVIDIA GPU") {
    snapshot job = with_devices(with(node({{0}}), {.headroom = 0}), [](device_info& device) {
        device.integrated = true;
        device.free_bytes = gib;
    });
    job.ranks[0].memory_limits = {{"host", 70 * gib}};
    CHECK(budgets_mib(job) == numbers{1024});
    job.ranks[0].backend = "CUDA";
    CHECK(budgets_mib(job) == numbers{62720});
    CHECK(codes(job) == "integrated_memory");
}

TEST_CASE("a quota may be a list by local rank, in which each size has its unit") {
    CHECK(budgets_mib(with(node({{0}, {0}, {0}}), {.headroom = 0, .quota = "8GiB,25%"})) == numbers{8192, 20480, 8192});
    CHECK(to_string(read_sizes(" 1 G, 1000 b,10%")) == "1GiB,1000B,10%");
    CHECK_THROWS_WITH_AS(static_cast<void>(read_sizes("1,5GiB")), doctest::Contains("ambiguous"), bad_option);
}

TEST_CASE("small needs are met, and the other ranks divide the rest") {
    const auto budgets_for = [](std::initializer_list<std::optional<std::size_t>> needs) {
        snapshot job = with(node(table(needs.size(), {0})), {.headroom = 0});
        for (rank_record& record : job.ranks) record.devices[0].need_bytes = needs.begin()[record.rank];
        return budgets_mib(job);
    };
    CHECK(budgets_for({8 * gib, std::nullopt, 70 * gib}) == numbers{9220, 36350, 36350});
    CHECK(budgets_for({0, 0, 0, 100 * gib}) == numbers{4, 4, 4, 81908});
    CHECK(budgets_for({16 * gib, 0}) == numbers{50176, 31744});
}

TEST_CASE("MIG compute instances of one GPU instance divide its memory") {
    snapshot job = with_devices(with(node({{0}, {1}, {2}}), {.headroom = 0}), [](device_info& device) {
        device.gpu_instance = device.pci[6] == '3' ? 2 : 1;
        device.pci = "0000:07:00.0";
    });
    CHECK(budgets_mib(job) == numbers{40960, 40960, 81920});
}

TEST_CASE("the ranks stay within MPS's soft limit together") {
    const auto limited = [](device_info& device) { device.soft_room_bytes = 20 * gib; };
    CHECK(budgets_mib(with_devices(with(node({{0}, {0}}), {.headroom = 0}), limited)) == numbers{9640, 9640});
}

TEST_CASE("options that leave nothing are an error, and a full device is a warning") {
    CHECK(codes(with(node({{0}}), {.headroom = "80G"})) == "no_budget");
    CHECK(codes(with(node({{0}}), {.cap = 1000})) == "no_budget");
    CHECK(codes(with_devices(node({{0}}), [](device_info& device) { device.free_bytes = 0; })) == "low_free_memory");
}

} // namespace
} // namespace layouts
