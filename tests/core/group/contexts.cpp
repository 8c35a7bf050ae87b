// Each group under a whole context, on the simulator's built-in node of two GPUs.

#include "process.hpp"
#include "support/machines.hpp"

using namespace support;

namespace {

std::string summary(const context& gpu) {
    return fmt::format("{}/{} on {} with {}{}", gpu.local_rank(), gpu.local_size(), gpu.ordinal(), gpu.sharing_count(),
                       gpu.sharing_is_estimate() ? "?" : "");
}

} // namespace

TEST_CASE("a context with no group meets the launcher's ranks, and so does a second one after it") {
    const meeting_place place;
    const auto body = [] {
        const context first;
        const context second;
        return summary(first) + ", " + summary(second);
    };
    process first{place.variable() + hydra(0, 3), body};
    process second{place.variable() + hydra(1, 3), body};
    process third{place.variable() + hydra(2, 3), body};
    CHECK(first.result() == "0/3 on 0 with 2, 0/3 on 0 with 2");
    CHECK(second.result() == "1/3 on 0 with 2, 1/3 on 0 with 2");
    CHECK(third.result() == "2/3 on 1 with 1, 2/3 on 1 with 1");
}

TEST_CASE("the report names the variable that gave the local rank") {
    const meeting_place place;
    process rank{place.variable() + slurm_step(0, 1) + hydra(0, 1), [] { return context{}.report(); }};
    CHECK_HOLDS(rank.result(), "MPI_LOCALRANKID");
}

TEST_CASE("one rank's bad option is the same error on the ranks that it met") {
    const meeting_place place;
    const auto body = [] { return summary(context{}); };
    process good{place.rank(0, 2), body};
    process bad{place.rank(1, 2) + "AFFINITY_HEADROOM=lots", body};
    const std::string message = good.result();
    CHECK_HOLDS(message, "rank 1 on simulated-node: AFFINITY_HEADROOM=\"lots\"");
    CHECK(bad.result() == message);
}

TEST_CASE("after start-up a collective call outwaits the time-out, and ends only if a rank has gone") {
    const meeting_place place;
    const auto later_round = [](bool late) {
        return [late] {
            affinity::local_group ranks;
            static_cast<void>(connect(ranks, {}));
            if (late) ::raise(SIGSTOP);
            auto link = connect(ranks, {});
            return exchange_letters(link, late ? 'a' : 'b');
        };
    };
    process late{place.rank(0, 2), later_round(true)};
    await([&] { return late.serves(0); });
    process early{place.rank(1, 2) + "AFFINITY_TIMEOUT=0.02", later_round(false)};
    late.await_stop();
    ::usleep(200'000);
    SUBCASE("late") {
        late.resume();
        CHECK(late.result() + early.result() == "abab");
    }
    SUBCASE("gone") {
        late.kill();
        CHECK_HOLDS(early.result(), "local rank 0 left");
    }
}

TEST_CASE("exchange_budget ends when a rank is killed, even if it had forked a worker") {
    for (const int victim : {0, 1}) {
        const meeting_place place;
        const auto body = [&] {
            context gpu;
            ::alarm(20);
            if (gpu.local_rank() != victim) return message_of<affinity::group_error>([&] { gpu.exchange_budget(); });
            if (::fork() != 0) ::raise(SIGKILL);
            // The worker outlives the other rank, and so cannot be what ends its wait.
            for (std::error_code gone; std::filesystem::exists(place.path, gone);) ::usleep(10'000);
            ::_exit(0);
        };
        process server{place.rank(0, 2), body};
        await([&] { return server.serves(0); });
        process client{place.rank(1, 2), body};
        CHECK_HOLDS((victim == 0 ? client : server).result(), fmt::format("local rank {} left", victim));
    }
}

TEST_CASE("the budget is taken again over the first meeting's connections") {
    const meeting_place place;
    const auto body = [&] {
        context gpu{affinity::options{.gpu = "0"}};
        const std::size_t before = gpu.budget();
        ::setenv("AFFINITY_MEETING_DIRECTORY", (place.path + "/gone").c_str(), 1);
        gpu.exchange_budget();
        return summary(gpu) + (gpu.budget() == before ? ", same budget" : ", another budget");
    };
    process first{place.rank(0, 2), body};
    process second{place.rank(1, 2), body};
    CHECK(first.result() == "0/2 on 0 with 2, same budget");
    CHECK(second.result() == "1/2 on 0 with 2, same budget");
}

TEST_CASE("a group that is smaller than its launcher says still spreads, and counts its sharers") {
    const meeting_place place;
    const auto body = [] {
        const context gpu{affinity::thread_groups(1).front()};
        affinity::local_group all;
        const auto barrier = [&] { static_cast<void>(connect(all, {}).count_before(false)); };
        barrier();
        std::string text = summary(gpu);
        barrier();
        return text;
    };
    std::array<std::optional<process>, 4> ranks;
    for (int rank = 0; rank < 4; ++rank) ranks.at(static_cast<std::size_t>(rank)).emplace(place.rank(rank, 4), body);
    std::multiset<std::string> results;
    for (std::optional<process>& rank : ranks) results.insert(rank->result());
    CHECK(results.count("0/1 on 0 with 2") == 2);
    CHECK(results.count("0/1 on 1 with 2") == 2);
}

TEST_CASE("single_process meets nobody, even under a launcher that cannot be read") {
    const meeting_place place;
    const auto body = [] { return summary(context{affinity::single_process{}}); };
    CHECK(process(place.rank(3, 4), body).result() == "0/1 on 1 with 1");
    CHECK(process(place.variable() + "PMI_SIZE=4", body).result() == "0/1 on 0 with 1");
}

TEST_CASE("the start from the launcher waits for nobody, and marks its count as an estimate") {
    const meeting_place place;
    const auto body = [] { return summary(context{affinity::from_launcher{}}); };
    CHECK(process(place.rank(1, 4), body).result() == "1/4 on 0 with 2?");
    CHECK(process(place.rank(2, 4) + "OMPI_COMM_WORLD_RANK=6 OMPI_COMM_WORLD_SIZE=8", body).result() ==
          "2/4 on 1 with 2?");
    CHECK(process(place.variable(), body).result() == "0/1 on 0 with 1");
    CHECK_HOLDS(process(place.named("farm", 2), body).result(), "Set AFFINITY_LOCAL_RANK");
    CHECK_HOLDS(process(place.variable() + "PMI_SIZE=4", body).result(), "their launcher is unknown");
}

TEST_CASE("the start from the launcher takes the sharing count that affinity exec has found") {
    const auto body = [] { return summary(context{affinity::from_launcher{}, {}, lone_process()}); };
    const std::string rank = open_mpi(2, 4) + "CUDA_VISIBLE_DEVICES=1 AFFINITY_LOCAL_RANK=2 ";
    CHECK(process(rank, body).result() == "2/4 on 0 with 4?");
    CHECK(process(rank + "AFFINITY_SHARING_COUNT=1", body).result() == "2/4 on 0 with 1?");
    CHECK(process(rank + "AFFINITY_SHARING_COUNT=3", body).result() == "2/4 on 0 with 3?");
}

TEST_CASE("verifying says whether the estimate was right, and replaces it by the true count") {
    const meeting_place place;
    const auto results_seeing = [&](const std::vector<std::vector<int>>& visible) {
        const auto playing = [&](int rank) {
            return [&visible, rank] {
                const affinity::simulated_machine machine{node_seeing(visible)};
                context gpu{affinity::from_launcher{}, {}, machine.process(rank)};
                const std::string estimate = summary(gpu);
                const bool right = gpu.exchange_to_verify(affinity::local_group{});
                return fmt::format("{} {} {}", estimate, right ? "is" : "is not", summary(gpu));
            };
        };
        process first{place.rank(0, 2), playing(0)};
        process second{place.rank(1, 2), playing(1)};
        return first.result() + "; " + second.result();
    };
    CHECK(results_seeing({{0}, {0}}) == "0/2 on 0 with 2? is 0/2 on 0 with 2; 1/2 on 0 with 2? is 1/2 on 0 with 2");
    CHECK(results_seeing({{0}, {1}}) ==
          "0/2 on 0 with 2? is not 0/2 on 0 with 1; 1/2 on 0 with 2? is not 1/2 on 0 with 1");
}

TEST_CASE("a group made from the program's all-gather places the ranks of each node apart") {
    affinity::snapshot job = node_seeing({{0}, {0}, {0}});
    job.ranks[1].hostname = "n2";
    const affinity::simulated_machine machine{job};
    affinity::detail::thread_exchange transport{3};
    std::array<std::string, 3> results;
    run_ranks(3, [&](int rank, const affinity::callback_group& /*unused*/) {
        const auto index = static_cast<std::size_t>(rank);
        const int size = 3;
        const auto all_gather = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
            transport.all_gather(index, mine, all);
        };
        const affinity::callback_group ranks{rank, size, all_gather};
        results[index] = summary(context{ranks, {}, machine.process(rank)});
    });
    CHECK(results == std::array<std::string, 3>{"0/2 on 0 with 2", "0/1 on 0 with 1", "1/2 on 0 with 2"});
}

TEST_CASE("a transport that fails, or delivers nothing, gives an error and no placement") {
    const auto start_with = [](void (*all_gather)(std::span<const std::byte>, std::span<std::byte>)) {
        return message_of<std::exception>([&] { return context{affinity::callback_group{0, 2, all_gather}}; });
    };
    CHECK(start_with([](auto, auto) { throw std::runtime_error{"the link is down"}; }) == "the link is down");
    CHECK_HOLDS(start_with([](auto, auto) {}), "does not deliver");
    CHECK_HOLDS(start_with([](auto mine, auto all) {
                    std::copy(mine.begin(), mine.end(), std::copy(mine.begin(), mine.end(), all.begin()));
                }),
                "2 ranks of the group say that they are rank 0");
}

TEST_CASE("a rank outside its group is refused at once") {
    const auto unused = [](std::span<const std::byte>, std::span<std::byte>) {};
    CHECK_THROWS_AS(affinity::callback_group(2, 2, unused), affinity::usage_error);
    CHECK_THROWS_AS(affinity::callback_group(-1, 2, unused), affinity::usage_error);
}

TEST_CASE("threads that are in different collective calls all get an error") {
    std::array<std::string, 2> messages;
    run_ranks(2, [&](int rank, const affinity::callback_group& ranks) {
        const auto index = static_cast<std::size_t>(rank);
        std::vector<std::int64_t> values(index + 1);
        messages[index] = message_of<affinity::group_error>([&] { connect(ranks, {}).minimum(values); });
    });
    CHECK_HOLDS(messages[0], "in different calls");
    CHECK(messages[1] == messages[0]);
}

TEST_CASE("each type of error keeps its type on the ranks that did not throw it") {
    const auto check_type = []<class Error>(const Error& thrown) {
        std::array<bool, 2> same_type{};
        run_ranks(2, [&](int rank, const affinity::callback_group& ranks) {
            auto link = connect(ranks, {});
            try {
                affinity::detail::agreement{link}.run([&] {
                    if (rank == 1) throw Error{thrown};
                });
            } catch (const affinity::error& caught) {
                same_type[static_cast<std::size_t>(rank)] = typeid(caught) == typeid(Error);
            }
        });
        CHECK(same_type == std::array{true, true});
    };
    check_type(affinity::error{"x"});
    check_type(affinity::bad_option{"x"});
    check_type(affinity::no_device{"x"});
    check_type(affinity::backend_error{"x"});
    check_type(affinity::group_error{"x"});
    check_type(affinity::usage_error{"x"});
    check_type(affinity::wrong_device{"x"});
    check_type(affinity::out_of_memory{"x", {}});
}

TEST_CASE("each of as many votes as a channel can carry becomes its least on any rank") {
    using votes = std::array<std::int64_t, affinity::detail::channel::most_values - 1>;
    std::array<votes, 2> results{};
    results[0].back() = -7;
    results[1].front() = -3;
    run_ranks(2, [&](int rank, const affinity::callback_group& ranks) {
        auto link = connect(ranks, {});
        affinity::detail::agreement{link}.run([] {}, results[static_cast<std::size_t>(rank)]);
    });
    CHECK(results[0] == results[1]);
    CHECK(results[0].front() == -3);
    CHECK(results[0].back() == -7);
}
