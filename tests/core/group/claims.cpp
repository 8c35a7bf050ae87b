// The claims file among real processes.

#include "process.hpp"
#include "support/machines.hpp"

#include <sys/resource.h>

#include <random>

namespace support {
namespace {

namespace core = affinity::detail;

/// A launch of one rank, on two GPUs that it shares with the other launches in its meeting directory.
context separate_launch() {
    const affinity::simulation behaviour{.context_bytes = 0, .claims_in_meeting_directory = true};
    return context{
        affinity::single_process{}, {}, affinity::simulated_machine{node_seeing({{0, 1}}), behaviour}.process(0)};
}

std::string claims_of(const meeting_place& place) { return core::claims_path_in(place.path, ".simulated"); }

std::vector<core::claim_slot> live_claims(const meeting_place& place) {
    const core::claim_file file{claims_of(place).c_str()};
    std::vector<core::claim_slot> live;
    file.for_each_slot([&](std::size_t index, core::claim_slot& slot) {
        if (file.is_live(index, slot)) live.push_back(slot);
    });
    return live;
}

/// What all claims of one reading would advise on the GPU where that is most.
std::size_t most_advised(const std::vector<core::claim_slot>& live) {
    std::map<std::size_t, std::size_t> sums;
    for (const core::claim_slot& own : live) {
        std::vector<affinity::claim_terms> beside;
        for (const core::claim_slot& other : live)
            if (other.terms.memory == own.terms.memory) beside.push_back(other.terms);
        sums[own.terms.memory] += advised_budget(own.entitled, core::add_up(beside, own.terms));
    }
    std::size_t most = 0;
    for (const auto& [memory, bytes] : sums) most = std::max(most, bytes);
    return most;
}

[[noreturn]] void sleep_until_killed() {
    for (;;) ::pause();
}

TEST_CASE("200 processes start, allocate, fork, stop and are killed: shares add up, and nothing stays claimed") {
    const meeting_place place;
    std::mt19937 random{22};
    std::list<process> running;
    int readings_with_sharers = 0;
    for (unsigned started = 0; started < 200; ++started) {
        running.emplace_back(place.variable(), [started] {
            std::mt19937 own{started};
            const context gpu = separate_launch();
            for (auto steps = own() % 8; steps > 0; --steps) {
                const auto block = gpu.acquire().make_buffer<char>(own() % (gpu.available() / 2 + 1));
                if (own() % 8 == 0 && ::fork() == 0) ::sleep(2), ::_exit(0);
                if (own() % 16 == 0) ::raise(SIGSTOP);
            }
            if (own() % 2 == 0) sleep_until_killed();
            return "ended";
        });
        ::usleep(static_cast<unsigned>(random() % 6000));
        if (running.size() > 1 + random() % 24)
            running.erase(std::next(running.begin(), static_cast<long>(random() % running.size())));
        const std::vector<core::claim_slot> live = live_claims(place);
        readings_with_sharers += live.size() > 2 ? 1 : 0;
        REQUIRE(most_advised(live) <= 16 * gib);
    }
    CHECK(readings_with_sharers > 20);
    CHECK(process(place.variable(), [] { return std::to_string(separate_launch().has_device()); }).result() == "1");
    running.clear();
    CHECK(live_claims(place).empty());
}

TEST_CASE("a process that is stopped in the middle of its start holds nobody up for long") {
    const meeting_place place;
    const core::claim_file stopped{claims_of(place).c_str(), true};
    REQUIRE(stopped.lock(core::claim_file::start_up_lock, 0));
    CHECK(process(place.variable(), [] { return std::to_string(separate_launch().budget() / gib); }).result() == "15");
}

TEST_CASE("a claims file in any state leaves a lone job its whole budget") {
    const meeting_place place;
    const std::string path = claims_of(place);
    const auto start = [] {
        const context gpu = separate_launch();
        gpu.deallocate(gpu.allocate(gib));
        return fmt::format("{} {}", gpu.budget() / gib, gpu.findings().empty() ? "" : gpu.findings().front().code);
    };
    const auto outcome = [&] { return process(place.variable(), start).result(); };
    process killed{place.variable(), []() -> std::string {
                       const context first = separate_launch(), second = separate_launch();
                       sleep_until_killed();
                   }};
    await([&] { return live_claims(place).size() == 2 && live_claims(place).back().terms.weight > 0; });
    killed.kill();
    const std::string stale = core::read_small_file(path).value_or("");
    std::string later = stale, garbage(9 * mib, '\0');
    for (std::size_t at = 7; at < later.size(); at += sizeof(core::claim_slot)) later[at] = 2;
    std::generate(garbage.begin(), garbage.end(), std::mt19937{1});
    for (const std::string& content : {stale, stale.substr(0, 1500), garbage, later}) {
        core::write_file(path, content);
        const core::claim_file other_release{path.c_str()};
        if (content == later) other_release.lock(0, 0), other_release.lock(1, 0);
        CHECK(outcome() == "15 ");
    }
    CHECK(process(place.variable(), [&] {
              const rlimit full{0, 0};
              ::setrlimit(RLIMIT_FSIZE, &full);
              return start();
          }).result() == "15 claims_unavailable");
    ::unlink(path.c_str());
    SUBCASE("a link") { REQUIRE(::symlink("/dev/null", path.c_str()) == 0); }
    SUBCASE("a pipe") { REQUIRE(::mkfifo(path.c_str(), 0600) == 0); }
    SUBCASE("another user's, or else a folder") {
        if (::geteuid() == 0) core::write_file(path, stale);
        REQUIRE((::geteuid() == 0 ? ::chown(path.c_str(), 1, 1) : ::mkdir(path.c_str(), 0700)) == 0);
    }
    CHECK(outcome() == "15 claims_unavailable");
}

TEST_CASE("a running job outlives the truncation and the removal of the file") {
    const meeting_place place;
    const auto body = [&] {
        const context gpu = separate_launch();
        if (::truncate(claims_of(place).c_str(), 0) != 0) return std::string{"not truncated"};
        gpu.deallocate(gpu.allocate(8 * gib));
        const std::size_t rewritten = live_claims(place).size();
        ::unlink(claims_of(place).c_str());
        gpu.deallocate(gpu.allocate(9 * gib));
        return fmt::format("{} {}", rewritten, gpu.budget() / gib);
    };
    CHECK(process(place.variable(), body).result() == "1 15");
}

TEST_CASE("after a minute, a launch counts only if its program may use the GPU") {
    const process shell{"", []() -> std::string { sleep_until_killed(); }};
    core::claim_slot launch{.kind = core::claim_kind::launch,
                            .pid = static_cast<std::uint64_t>(shell.id()),
                            .pid_namespace = core::own_pid_namespace(),
                            .since = core::monotonic_microseconds()};
    CHECK(core::activity_judge{}.of(launch) == core::claim_activity::active);
    launch.since -= core::activity_judge::idle_after;
    const bool lists_children = ::access(fmt::format("/proc/{0}/task/{0}/children", ::getpid()).c_str(), R_OK) == 0;
    CHECK((core::activity_judge{}.of(launch) == core::claim_activity::idle) == lists_children);
    ++launch.pid_namespace;
    CHECK(core::activity_judge{}.of(launch) == core::claim_activity::active);
    launch.is_counted = 1;
    CHECK(core::activity_judge{}.of(launch) == core::claim_activity::idle);
}

} // namespace
} // namespace support
