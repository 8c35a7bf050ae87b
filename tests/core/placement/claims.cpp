#include "layouts.hpp"

#include <affinity/core/placement/map_report.hpp>

namespace layouts {
namespace {

/// Other launches have a rank on each of these GPUs.
snapshot beside_claims(snapshot job, const numbers& gpus) {
    rank_record& reader = job.ranks[0];
    for (const int gpu : gpus)
        reader.claims.push_back(claim_on(reader.devices[static_cast<std::size_t>(gpu)], reader.claims.size() + 1));
    return job;
}

snapshot without_headroom(const table& visible) { return with(node(visible), {.headroom = 0}); }

TEST_CASE("a group spreads around the claims, and is named beside them") {
    CHECK(ordinals(beside_claims(node({{0, 1, 2}}), {0, 1})) == table{{2}});
    CHECK(codes(beside_claims(node({{0, 1}, {0, 1}, {0, 1}}), {0, 0, 0})) == "shared_device");
    const snapshot shared = beside_claims(node({{0}}), {0, 0});
    CHECK(contains(text_of(shared, "other_claims"), "rank 0 of job1, rank 0 of job2"));
    CHECK(contains(verdict(plan_job(shared)), "job2"));
    CHECK(contains(report_text(plan_job(beside_claims(node({{0, 1}}), {0}))), "is claimed by rank 0 of job1"));
}

TEST_CASE("claims divide a GPU equally by rank, and each group keeps its own weights") {
    CHECK(budgets_mib(beside_claims(without_headroom({{0}}), {0, 0, 0})) == numbers{20480});
    CHECK(budgets_mib(beside_claims(with(node({{0}, {0}}), {.weights = {3, 1}, .headroom = 0}), {0, 0})) ==
          numbers{30718, 10240});
}

TEST_CASE("a fixed share is met first, and an idle claim gets none") {
    snapshot job = beside_claims(without_headroom({{0}}), {0, 0});
    job.ranks[0].claims[0].terms.fixed_bytes = 60 * gib;
    CHECK(budgets_mib(job) == numbers{10240});
    job.ranks[0].wishes.quota = "50%";
    CHECK(budgets_mib(job) == numbers{20480});
    job.ranks[0].claims[0].idle = true;
    CHECK(budgets_mib(job) == numbers{40960});
}

TEST_CASE("a newcomer is advised what is really free, and may allocate as if it were alone") {
    snapshot job = beside_claims(without_headroom({{0}}), {0});
    job.ranks[0].devices[0].free_bytes = 10 * gib;
    job.ranks[0].measured = true;
    const assignment given = plan_job(job).nodes[0].ranks[0].assignments[0];
    CHECK(given.budget_bytes == 10 * gib);
    CHECK(given.entitled.limit_bytes == 80 * gib - assumed_context_bytes);
}

TEST_CASE("a rank's own account is no other sharer, and its process keeps its GPU") {
    snapshot job = beside_claims(without_headroom({{0, 1}}), {1});
    job.ranks[0].account = job.ranks[0].process = 1;
    CHECK(ordinals(job) == table{{1}});
    CHECK(budgets_mib(job) == numbers{81920});
    CHECK(codes(job).empty());
}

TEST_CASE("the ranks of a launcher under exec --enforce divide its budget") {
    snapshot job = with_devices(node({{0}, {0}}), [](device_info& device) { device.limit_bytes = 4 * gib; });
    for (rank_record& record : job.ranks) record.enforced = true;
    CHECK(budgets_mib(job) == numbers{4096, 4096});
    for (rank_record& record : job.ranks) record.account = 7;
    CHECK(budgets_mib(job) == numbers{2048, 2048});
}

TEST_CASE("claims make no start fail") {
    CHECK(codes(beside_claims(with(node({{0}}), {.sharing = false}), {0})) == "other_claims");
    snapshot job = beside_claims(node({{0}}), {0});
    job.ranks[0].claims[0].terms.fixed_bytes = 80 * gib;
    CHECK(codes(job) == "other_claims");
}

} // namespace
} // namespace layouts
