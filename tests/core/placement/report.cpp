#include "layouts.hpp"

#include <affinity/core/placement/map_report.hpp>
#include <affinity/core/placement/snapshot_json.hpp>

namespace layouts {
namespace {

auto line_count(std::string_view text) { return std::count(text.begin(), text.end(), '\n'); }

TEST_CASE("the report is a headline, a table and a verdict") {
    snapshot job = node({{}, {0, 1}, {1, 0}});
    job.ranks[0].wishes.devices = 0;
    CHECK(report_text(plan_job(job)) == R"(affinity: 3 ranks on 1 node, using 2 of 2 GPUs

host  rank  local  GPU     name  identity                   sharers  budget
n1    0     0      none
n1    1     1      0 of 2  -     0000:a1:00.0 GPU-000000a1  1        76.0 GiB of 80.0 GiB
n1    2     2      0 of 2  -     0000:a2:00.0 GPU-000000a2  1        76.0 GiB of 80.0 GiB

verdict: good: no GPU is shared.
)");
}

TEST_CASE("a thousand alike nodes fold into one, though their free memory differs a little") {
    snapshot job;
    for (int host = 0; host < 1000; ++host) add_node(job, fmt::format("n{}", host), {{0}});
    for (rank_record& record : job.ranks)
        record.devices[0].free_bytes = 79 * gib - static_cast<std::size_t>(record.rank % 300) * mib;
    add_node(job, "odd", {{0}, {0}});
    const job_plan plan = plan_job(job);
    const std::string text = report_text(plan);
    CHECK(contains(text, "and 999 more nodes like it: n1, n2, n3, ..., n999"));
    CHECK(contains(text, "odd"));
    CHECK(line_count(text) < 15);
    CHECK(line_count(report_text(plan, {.fold = false})) > 1002);
}

TEST_CASE("a node with much less memory is not folded away") {
    snapshot job;
    for (const char* host : {"a", "b", "c"}) add_node(job, host, {{0}});
    job.ranks[2].devices[0].free_bytes = 70 * gib;
    CHECK(group_by_layout(plan_job(job)) == std::vector<std::vector<std::size_t>>{{0, 1}, {2}});
}

TEST_CASE("among too many layouts, the node that fails is still shown") {
    snapshot job;
    for (std::size_t ranks = 1; ranks <= 20; ++ranks) add_node(job, fmt::format("n{}", ranks), table(ranks, {0}));
    add_node(job, "broken", {{}});
    const std::string text = report_text(plan_job(job));
    CHECK(contains(text, "broken"));
    CHECK(contains(text, "and 9 nodes with other layouts"));
}

TEST_CASE("names cannot drive the terminal") {
    snapshot job = node({{0}, {}});
    const std::string hostile = "\x1b[2J\r\n\xff";
    rank_record& first = job.ranks[0];
    first.hostname = first.launcher = first.masks = first.backend = first.devices[0].name = hostile;
    first.devices[0].uuid = first.devices[0].pci = job.ranks[1].fault = job.ranks[1].masks = hostile;
    CHECK(report_text(plan_job(job)).find_first_of("\x1b\r\xff") == std::string::npos);
    CHECK(contains(report_text(plan_job(job), {.colour = true}), "\x1b[1;31merror"));
}

} // namespace
} // namespace layouts

TEST_CASE("a byte that is not UTF-8 is saved as the character that it is read back as") {
    CHECK(affinity::detail::json_string("n\xFF") == R"("n\ufffd")");
    CHECK(affinity::detail::json_string("n\xEF\xBF\xBD") == R"("n\ufffd")");
}
