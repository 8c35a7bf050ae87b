#include "layouts.hpp"

namespace layouts {
namespace {

/// A RELION job: a leader that wants no GPU, then followers that see `gpus` GPUs, on these hosts.
snapshot relion_job(const std::string& gpu, int threads, const std::vector<std::string>& hosts,
                    const numbers& gpus = {0, 1, 2, 3}) {
    snapshot job;
    add_node(job, hosts.front(), {{}});
    for (const std::string& host : hosts) add_node(job, host, {gpus});
    job = with(job, {.gpu = gpu, .threads = threads});
    job.ranks[0].wishes.devices = 0;
    return job;
}

/// Each follower's ordinals by thread, as "0,1 / 2,3".
std::string devices_by_thread(const snapshot& job) {
    std::string text;
    for (const numbers& follower : by_rank(plan_job(job), [&](const rank_plan& rank) {
             numbers list;
             for (std::size_t thread = 0;
                  !rank.assignments.empty() && static_cast<int>(thread) < job.ranks[0].wishes.threads; ++thread)
                 list.push_back(rank.assignments[rank.thread_map[thread % rank.thread_map.size()]].ordinal);
             return list;
         }))
        if (!follower.empty()) append_item(text, " / ", joined(follower));
    return text;
}

TEST_CASE("an explicit choice means what it means in RELION") {
    CHECK(devices_by_thread(relion_job("0:1", 2, {"a", "a", "a", "a"})) == "0,0 / 1,1 / 0,0 / 1,1");
    CHECK(devices_by_thread(relion_job("0,1", 4, {"a", "a"})) == "0,1,0,1 / 0,1,0,1");
    CHECK(devices_by_thread(relion_job("0,1,2,3", 1, {"a", "a", "a", "a"})) == "0 / 0 / 0 / 0");
    CHECK(devices_by_thread(relion_job("0,0,1:2", 4, {"a", "a"})) == "0,0,1,0 / 2,2,2,2");
    CHECK(devices_by_thread(relion_job("3,1", 3, {"a"})) == "3,1,3");
}

TEST_CASE("surplus groups and entries take no device, and need not exist") {
    CHECK(ordinals(relion_job("0,1,2,9", 1, {"a"})) == table{{}, {0}});
    CHECK(ordinals(relion_job("1:2:9", 1, {"a", "a"})) == table{{}, {1}, {2}});
}

TEST_CASE("the groups of an explicit choice run across the job, not the node") {
    const job_plan plan = plan_job(relion_job("0:1:2:3", 1, {"a", "a", "b", "b"}, {0, 1}));
    REQUIRE(plan.count(severity::error) == 2);
    CHECK(plan.findings[0].code == "no_device");
    CHECK(plan.findings[0].ranks == numbers{3});
    CHECK(contains(plan.findings[0].message, "GPU 2 was chosen explicitly, but the rank sees 2 GPUs"));
}

TEST_CASE("an automatic choice is balanced on each node, wherever the followers are") {
    CHECK(devices_by_thread(relion_job("", 1, {"a", "a"})) == "0 / 1");
    CHECK(devices_by_thread(relion_job("", 1, {"a", "b", "a", "b"}, {0, 1})) == "0 / 0 / 1 / 1");
    CHECK(devices_by_thread(relion_job("", 2, {"a", "a", "a"}, {0, 1})) == "0,0 / 0,0 / 1,1");
    CHECK(devices_by_thread(relion_job("-1", 2, {"a", "a"})) == "0,0 / 1,1");
}

TEST_CASE("a choice that ends in a colon is automatic, with a warning") {
    const snapshot job = relion_job("3:2:", 2, {"a", "a"});
    CHECK(devices_by_thread(job) == "0,0 / 1,1");
    CHECK(codes(job) == "choice_ignored");
}

TEST_CASE("spread gives a rank's threads the devices that would be idle") {
    const auto spread = [](snapshot job) {
        for (rank_record& record : job.ranks) record.wishes.spread = true;
        return job;
    };
    CHECK(devices_by_thread(spread(relion_job("", 4, {"a", "a"}))) == "0,1,0,1 / 2,3,2,3");
    CHECK(devices_by_thread(spread(relion_job("0:1:", 2, {"a", "a"}))) == "0,1 / 2,3");
    CHECK(ordinals(spread(relion_job("", 1, {"a", "a"}))) == table{{}, {0}, {1}});
    CHECK(ordinals(spread(node({{0}, {0}, {0}}))) == table{{0}, {0}, {0}});
}

TEST_CASE("automatic ranks keep clear of an explicit choice and of a bound device") {
    snapshot job = node({{0, 1, 2}, {0, 1, 2}, {0, 1, 2}});
    job.ranks[1].wishes.gpu = "0";
    job.ranks[2].bound = {1};
    CHECK(ordinals(job) == table{{2}, {0}, {1}});
}

TEST_CASE("ordinals are the rank's own, even with gaps") {
    snapshot job =
        with_devices(node({{0, 1}, {0, 1}}), [](device_info& device) { device.ordinal = 7 - 3 * device.ordinal; });
    CHECK(ordinals(job) == table{{4}, {7}});
}

} // namespace
} // namespace layouts
