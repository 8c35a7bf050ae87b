#include "process.hpp"

using namespace support;

namespace {

/// A rank with this ends the meeting for all, so the others can have the default time-out on a slow machine.
const char* const short_timeout = " AFFINITY_TIMEOUT=0.05 ";

void check_that_a_job_meets(const meeting_place& place) {
    process first{place.rank(0, 3), saying('x')};
    process second{place.rank(1, 3), saying('y')};
    process third{place.rank(2, 3), saying('z')};
    for (process* rank : {&first, &second, &third}) CHECK(rank->result() == "xyz");
    CHECK(std::filesystem::is_empty(place.private_folder()));
}

} // namespace

TEST_CASE("ranks take the launcher's local ranks, whoever comes first, and leave no file") {
    const meeting_place place;
    process server{place.rank(2, 3), saying('c')};
    await([&] { return server.serves(0); });
    process second{place.rank(1, 3), saying('b')};
    await([&] { return server.serves(1); });
    process last{place.rank(0, 3), saying('a')};
    for (process* rank : {&server, &second, &last}) CHECK(rank->result() == "abc");
    CHECK(std::filesystem::is_empty(place.private_folder()));
}

TEST_CASE("separately started processes meet by a name and a count, in order of arrival") {
    const meeting_place place;
    process first{place.named("farm", 3), saying('a')};
    await([&] { return first.serves(0); });
    process second{place.named("farm", 3) + slurm_step(0, 1), saying('b')};
    await([&] { return first.serves(1); });
    process third{place.named("farm", 3) + "AFFINITY_LOCAL_RANK=0", saying('c')};
    for (process* rank : {&first, &second, &third}) CHECK(rank->result() == "cab");

    SUBCASE("and one too many waits for a meeting of its own") {
        process surplus{place.named("farm", 3) + short_timeout, saying('d')};
        CHECK_HOLDS(surplus.result(), "group_error: local ranks 1-2 of 3 did not arrive");
    }
}

TEST_CASE("two jobs at once never mix") {
    const meeting_place place;
    process first_of_one{place.rank(0, 2, "one"), saying('a')};
    await([&] { return first_of_one.serves(0); });
    process last_of_two{place.rank(1, 2, "two"), saying('D')};
    await([&] { return last_of_two.serves(0); });
    process first_of_two{place.rank(0, 2, "two"), saying('C')};
    process last_of_one{place.rank(1, 2, "one"), saying('b')};
    CHECK(first_of_one.result() + last_of_one.result() == "abab");
    CHECK(first_of_two.result() + last_of_two.result() == "CDCD");
}

TEST_CASE("a restarted job does not meet a rank that is left from before") {
    const meeting_place place;
    process left_over{place.variable() + torchrun(0, 2), saying('!')};
    await([&] { return left_over.serves(0); });
    process second{place.variable() + torchrun(1, 2) + "TORCHELASTIC_RESTART_COUNT=1", saying('b')};
    await([&] { return second.serves(0); });
    process first{place.variable() + torchrun(0, 2) + "TORCHELASTIC_RESTART_COUNT=1", saying('a')};
    CHECK(first.result() + second.result() == "abab");
}

TEST_CASE("ranks that meet again and again under one name stay in step") {
    const meeting_place place;
    const auto twenty_meetings = [] {
        std::string heard;
        for (char letter = 'a'; letter < 'a' + 20; ++letter) heard += saying(letter)();
        return heard;
    };
    std::string expected;
    for (char letter = 'a'; letter < 'a' + 20; ++letter) expected.append(3, letter);
    process first{place.named("again", 3), twenty_meetings};
    process second{place.named("again", 3), twenty_meetings};
    process third{place.named("again", 3), twenty_meetings};
    for (process* rank : {&first, &second, &third}) CHECK(rank->result() == expected);
}

TEST_CASE("a meeting that cannot be completed is the same error for all who came, and the next job starts clean") {
    const meeting_place place;
    process server{place.rank(1, 5), saying('a')};
    await([&] { return server.serves(0); });
    process client{place.rank(2, 5), saying('b')};
    await([&] { return server.serves(1); });
    std::string last_words;
    std::string expected;
    SUBCASE("a local rank is claimed twice") {
        last_words = place.rank(2, 5);
        expected = "two processes both say that they are local rank 2";
    }
    SUBCASE("the sizes differ") {
        last_words = place.rank(0, 2);
        expected = "one rank expects 5 local ranks and another 2";
    }
    SUBCASE("time runs out") {
        last_words = place.rank(3, 5) + short_timeout;
        expected = "local ranks 0,4 of 5 did not arrive within 0.05 s";
    }
    process last{last_words, saying('c')};
    const std::string message = server.result();
    CHECK_HOLDS(message, "group_error: " + expected);
    CHECK(client.result() == message);
    CHECK(last.result() == message);
    check_that_a_job_meets(place);
}

TEST_CASE("the time-out says how to work alone") {
    const meeting_place place;
    CHECK_HOLDS(process(place.rank(0, 2) + short_timeout, saying('a')).result(), "affinity::single_process{}");
}

TEST_CASE("a rank that is killed during the meeting is named by the others, and the next job starts clean") {
    const meeting_place place;
    process server{place.rank(0, 4), saying('a')};
    await([&] { return server.serves(0); });
    process second{place.rank(1, 4), saying('b')};
    process third{place.rank(2, 4), saying('c')};
    await([&] { return server.serves(2); });
    process* survivor = &server;
    std::string expected = "local rank 1 of 4 did not arrive";
    SUBCASE("a client") {
        second.kill();
        await([&] { return server.serves(1); });
    }
    SUBCASE("the server, whose place a client takes") {
        server.kill();
        await([&] { return second.serves(1) || third.serves(1); });
        survivor = &second;
        expected = "local rank 0 of 4 did not arrive";
    }
    process last{place.rank(3, 4) + short_timeout, saying('d')};
    for (process* rank : {survivor, &third, &last}) CHECK_HOLDS(rank->result(), expected);
    check_that_a_job_meets(place);
}

TEST_CASE("a rank that is killed and started again takes its local rank back") {
    const meeting_place place;
    process server{place.rank(0, 3), saying('a')};
    await([&] { return server.serves(0); });
    process killed{place.rank(1, 3), saying('!')};
    await([&] { return server.serves(1); });
    killed.kill();
    process again{place.rank(1, 3), saying('b')};
    process last{place.rank(2, 3), saying('c')};
    for (process* rank : {&server, &again, &last}) CHECK(rank->result() == "abc");
}

TEST_CASE("the files of a killed job do not disturb the next with its id") {
    const meeting_place place;
    process killed{place.rank(0, 8), saying('!')};
    await([&] { return killed.serves(0); });
    killed.kill();
    REQUIRE_FALSE(std::filesystem::is_empty(place.private_folder()));
    check_that_a_job_meets(place);
}

TEST_CASE("a rank that dies between rounds is named by the others, who then refuse further rounds") {
    for (const int victim : {0, 1}) {
        const meeting_place place;
        const auto body = [victim] {
            affinity::local_group ranks;
            auto link = connect(ranks, {});
            if (link.rank() == victim) ::raise(SIGKILL);
            std::string messages;
            for (int round = 0; round < 2; ++round) {
                try {
                    messages += exchange_letters(link, 'a');
                } catch (const affinity::group_error& failure) {
                    messages += failure.what();
                }
            }
            return messages;
        };
        process server{place.rank(0, 3), body};
        await([&] { return server.serves(0); });
        process second{place.rank(1, 3), body};
        process third{place.rank(2, 3), body};
        const std::string messages = third.result();
        CHECK_HOLDS(messages, fmt::format("local rank {} left in the middle of a collective call", victim));
        CHECK_HOLDS(messages, "the node's meeting has already failed");
        CHECK((victim == 0 ? second : server).result() == messages);
    }
}

TEST_CASE("a rank that stalls after the meeting is named when the time is up") {
    const meeting_place place;
    process stalled{place.rank(1, 2), [] {
                        affinity::local_group ranks;
                        static_cast<void>(connect(ranks, {}));
                        ::raise(SIGSTOP);
                        return "";
                    }};
    await([&] { return stalled.serves(0); });
    CHECK_HOLDS(process(place.rank(0, 2) + short_timeout, saying('a')).result(), "local rank 1 did not answer within");
}

TEST_CASE("pieces larger than a socket's buffer arrive whole, and pieces of unequal size are an error for all") {
    const meeting_place place;
    const auto sending = [](std::size_t bytes, char letter) {
        return [=] {
            affinity::local_group ranks;
            const std::string mine(bytes, letter);
            std::string all(2 * bytes, '?');
            connect(ranks, {}).gather_neighbours(std::as_bytes(std::span{mine}),
                                                 std::as_writable_bytes(std::span{all}));
            return all == std::string(bytes, 'a') + std::string(bytes, 'b') ? "whole" : "damaged";
        };
    };
    process first{place.rank(0, 2), sending(3'000'000, 'a')};
    SUBCASE("equal") {
        process second{place.rank(1, 2), sending(3'000'000, 'b')};
        CHECK(first.result() + second.result() == "wholewhole");
    }
    SUBCASE("unequal") {
        process second{place.rank(1, 2), sending(2'000'000, 'b')};
        for (process* rank : {&first, &second}) CHECK_HOLDS(rank->result(), "is in another call");
    }
}

TEST_CASE("a join request from another release, or with impossible numbers, is refused") {
    using affinity::detail::join_request;
    const std::array server{join_request{.local_rank = 0, .size = 2}};
    CHECK(validate_join(server, join_request{.local_rank = 1, .size = 2}).empty());
    for (const join_request& odd : {join_request{.magic = 1, .local_rank = 1, .size = 2},
                                    join_request{.local_rank = 2, .size = 2}, join_request{.local_rank = -2, .size = 2},
                                    join_request{.seconds_left = std::nan(""), .local_rank = 1, .size = 2}})
        CHECK_HOLDS(validate_join(server, odd), "not a rank of this release");
}

TEST_CASE("a forked child that destroys its copy of the group leaves the parent connected") {
    const meeting_place place;
    const auto body = [] {
        std::optional<affinity::local_group> ranks{std::in_place};
        auto link = connect(*ranks, {});
        if (::fork() == 0) {
            ranks.reset();
            ::_exit(0);
        }
        ::wait(nullptr);
        return exchange_letters(link, 'a');
    };
    process first{place.rank(0, 2), body};
    process second{place.rank(1, 2), body};
    CHECK(first.result() + second.result() == "aaaa");
}

TEST_CASE("torchrun's workers meet when all of them are told that they are local rank 0") {
    const meeting_place place;
    const auto worker = [&](int rank) {
        return place.variable() + torchrun(rank, 3) + fmt::format("LOCAL_RANK=0 CUDA_VISIBLE_DEVICES={}", rank);
    };
    process first{worker(2), saying('x')};
    process second{worker(0), saying('x')};
    process third{worker(1), saying('x')};
    for (process* rank : {&first, &second, &third}) CHECK(rank->result() == "xxx");
}
