#include "layouts.hpp"

namespace layouts {
namespace {

snapshot in_mode(const snapshot& job, compute_mode mode, bool mps = false) {
    return with_devices(job, [&](device_info& device) {
        device.mode = mode;
        device.mps = mps;
    });
}

TEST_CASE("a sound layout has no findings") {
    CHECK(codes(node({{0, 1}, {0, 1}})).empty());
    CHECK(codes(node({{0, 1, 2, 3}})).empty());
    CHECK(codes(with(node({{}, {}}), {.devices = 0})).empty());
}

TEST_CASE("a GPU is idle only beside ranks that share, and if it could be used") {
    snapshot job = node({{0}, {0}, {1, 2}});
    CHECK(codes(job) == "idle_device shared_device peer_hidden");
    CHECK(plan_job(job).findings[0].ranks == numbers{0, 1});
    job.ranks[2].devices[1].mode = compute_mode::prohibited;
    CHECK(codes(job) == "shared_device peer_hidden");
}

TEST_CASE("a GPU is far only where both NUMA nodes are known") {
    snapshot job = with_devices(node({{0}}), [](device_info& device) { device.numa = 1; });
    CHECK(codes(job).empty());
    job.ranks[0].numa = {0, 1};
    CHECK(codes(job).empty());
    job.ranks[0].numa = {0};
    CHECK(codes(job) == "far_device");
    job.ranks[0].devices[0].numa.reset();
    CHECK(codes(job).empty());
}

TEST_CASE("free memory is low when over half is taken") {
    snapshot job = node({{0}});
    job.ranks[0].devices[0].free_bytes = 78 * gib;
    CHECK(codes(job).empty());
    job.ranks[0].devices[0].free_bytes = 40 * gib;
    CHECK(codes(job) == "other_processes");
    job.ranks[0].devices[0].free_bytes = 40 * gib - 1;
    CHECK(codes(job) == "low_free_memory");
}

TEST_CASE("an impossible request is an error that says what to change") {
    const auto error_of = [](const snapshot& job) { return to_string(plan_job(job).findings.at(0)); };
    const snapshot three_on_two = node({{0, 1}, {0, 1}, {0, 1}});
    CHECK(contains(error_of(in_mode(three_on_two, compute_mode::exclusive)), "error exclusive_conflict (rank 2)"));
    CHECK(contains(error_of(in_mode(three_on_two, compute_mode::exclusive)), "--ntasks-per-node=2"));
    CHECK(contains(error_of(in_mode(node({{0}, {0}, {1, 2}}), compute_mode::exclusive)), "--gpu-bind=none"));
    CHECK(contains(error_of(in_mode(three_on_two, compute_mode::prohibited)), "0 usable GPUs and 2 in Prohibited"));
    CHECK(contains(error_of(with(three_on_two, {.sharing = false})), "error sharing_forbidden"));
    CHECK(contains(error_of(with(three_on_two, {.devices = 3})), "wants 3 GPUs but sees 2"));
    CHECK(codes(in_mode(three_on_two, compute_mode::exclusive, true)) == "shared_device");
}

TEST_CASE("a conflict over an explicit choice blames the choice") {
    const snapshot job = with(in_mode(node({{0, 1}, {0, 1}}), compute_mode::exclusive), {.gpu = "0"});
    CHECK(contains(plan_job(job).findings.at(0).fix, "--gpu "));
}

TEST_CASE("with sharing off, ranks that may be on one GPU are refused") {
    CHECK(codes(with(node({{0, 0}, {0}}), {.sharing = false})) == "sharing_forbidden");
}

TEST_CASE("options of the node must match on the ranks that want a device") {
    snapshot job = node({{0}, {0}});
    job.ranks[1].wishes.headroom = "2GiB";
    CHECK(codes(job) == "options_differ");
    job.ranks[1].wishes.devices = 0;
    CHECK(codes(job).empty());
}

TEST_CASE("a finding that holds on many nodes is kept once, with its ranks and a count") {
    snapshot job;
    for (const char* host : {"a", "b", "c", "a", "b", "c"}) add_node(job, host, {{0}});
    add_node(job, "d", {{}});
    const job_plan plan = plan_job(job);
    REQUIRE(codes(job) == "no_device shared_device");
    CHECK(plan.findings[1].nodes == 3);
    CHECK(plan.findings[1].ranks == numbers{0, 1, 2, 3, 4, 5});
}

} // namespace
} // namespace layouts
