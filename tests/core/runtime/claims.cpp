// Contexts and groups that know of each other only through their claims.

#include "fixtures.hpp"

namespace support {
namespace {

context alone_on(const simulated& process, const affinity::options& wishes = {}) {
    return context{affinity::single_process{}, wishes, process};
}

/// Separate launches on one GPU of 16 GiB, whose contexts take nothing.
affinity::simulated_machine one_shared_gpu() {
    return affinity::simulated_machine{node_seeing({{0}, {0}, {0}}), {.context_bytes = 0}};
}

TEST_CASE("two contexts of a process have one account, and take each other's cache") {
    const simulated process;
    const context first = alone_on(process), second = alone_on(process);
    CHECK(second.ordinal() == first.ordinal());
    CHECK(second.sharing_count() == 1);
    const std::size_t most = process.free_memory() / 10 * 6;
    first.acquire().make_buffer<char>(most).reset();
    CHECK(second.available() > most);
    const auto kept = second.acquire().make_buffer<char>(most);
    CHECK(first.available() <= first.budget() - most);
    CHECK_CONTAINS(
        message_of<affinity::out_of_memory>([&] { return first.allocate(first.budget() - most + 16 * mib); }),
        "other contexts");
    first.deallocate(first.allocate(first.largest_block()));
}

TEST_CASE("a rank that has closed one of its two contexts is not counted twice") {
    const affinity::simulated_machine machine = one_shared_gpu();
    std::array<std::optional<context>, 2> kept, closed;
    run_ranks(2, [&](int rank, const affinity::callback_group& group) {
        const simulated process = machine.process(rank);
        kept.at(static_cast<std::size_t>(rank)).emplace(group, affinity::options{}, process);
        closed.at(static_cast<std::size_t>(rank)).emplace(group, affinity::options{}, process);
    });
    closed[1].reset();
    CHECK(closed[0]->sharing_count() == 2);
}

TEST_CASE("fraction limits a context, and not its account") {
    const simulated process;
    const affinity::options half{.headroom = 0, .fraction = 0.4};
    const context first = alone_on(process, half), second = alone_on(process, half);
    const auto block = first.acquire().make_buffer<char>(first.budget());
    CHECK(second.available() == second.budget());
}

TEST_CASE("sub-communicators spread over the GPUs, and their budgets fit together") {
    for (const std::vector<int>& seen : {std::vector{0, 1, 2, 3}, std::vector{0}}) {
        const affinity::simulated_machine machine{node_seeing({seen, seen, seen, seen})};
        const std::array models{affinity::thread_groups(2), affinity::thread_groups(2)};
        std::array<std::optional<context>, 4> ranks;
        run_ranks(4, [&](int rank, const affinity::callback_group& /*world*/) {
            const auto place = static_cast<std::size_t>(rank);
            ranks.at(place).emplace(models.at(place / 2).at(place % 2), affinity::options{}, machine.process(rank));
        });
        std::map<int, std::size_t> promised;
        for (const std::optional<context>& rank : ranks) {
            CHECK(rank->sharing_count() == 4 / std::ssize(seen));
            promised[rank->ordinal()] += rank->budget();
        }
        CHECK(promised.size() == seen.size());
        CHECK(promised[0] <= 16 * gib - 4 / seen.size() * 512 * mib);
        CHECK(promised[0] > 11 * gib);
    }
}

TEST_CASE("a budget falls when a sharer comes and rises when it goes, and what was promised is not refused") {
    const affinity::simulated_machine machine = one_shared_gpu();
    const context first = alone_on(machine.process(0));
    std::optional<context> second = alone_on(machine.process(1));
    CHECK(first.budget() == 7 * gib);
    CHECK(first.available() == 7 * gib);
    CHECK(second->budget() == 7 * gib);
    CHECK(first.largest_block() == 15 * gib);
    first.deallocate(first.allocate(15 * gib));
    second.reset();
    CHECK(first.budget() == 15 * gib);
    CHECK(first.sharing_count() == 1);
}

TEST_CASE("a restarted job gets what its predecessor took outside the pool, once that has ended") {
    const affinity::simulated_machine machine = one_shared_gpu();
    std::optional<context> old = alone_on(machine.process(0));
    void* const outside = old->runtime().allocate(14 * gib);
    const context restarted = alone_on(machine.process(1));
    CHECK(restarted.budget() == 1792 * mib);
    old->runtime().deallocate(outside);
    old.reset();
    CHECK(restarted.budget() > 14 * gib);
    restarted.deallocate(restarted.allocate(restarted.budget()));
}

TEST_CASE("quota, cap and reserve fix a share, and claims can be turned off") {
    const affinity::simulated_machine machine = one_shared_gpu();
    for (const affinity::options& fixed :
         {affinity::options{.headroom = 0, .cap = 12 * gib}, {.headroom = 0, .quota = "75%"}}) {
        const context first = alone_on(machine.process(0), fixed),
                      second = alone_on(machine.process(1), {.headroom = 0});
        CHECK(first.budget() == 12 * gib);
        CHECK(second.budget() == 4 * gib);
    }
    const context first = alone_on(machine.process(0)), reserving = alone_on(machine.process(1), {.reserve = true});
    CHECK(reserving.statistics().held == 7 * gib);
    const context unseen = alone_on(machine.process(2), {.claims = false});
    CHECK(unseen.sharing_count() == 1);
    CHECK(first.sharing_count() == 2);
    CHECK(alone_on(machine.process(2)).budget() < 4 * gib);
    CHECK(reserving.budget() == 7 * gib);
}

TEST_CASE("a rank above its share gives its cache back once a sharer has been short") {
    const affinity::simulated_machine machine = one_shared_gpu();
    const context first = alone_on(machine.process(0));
    first.acquire().make_buffer<char>(14 * gib).reset();
    const context second = alone_on(machine.process(1));
    CHECK_CONTAINS(message_of<affinity::out_of_memory>([&] { return second.allocate(6 * gib); }), "other launches");
    first.acquire().make_buffer<char>(mib).reset();
    second.deallocate(second.allocate(6 * gib));
}

TEST_CASE("ranks that start from the launcher are not counted twice") {
    const affinity::simulated_machine machine = one_shared_gpu();
    const auto start = [&](int rank) {
        return context{affinity::from_launcher{}, {.local_rank = rank, .local_size = 2}, machine.process(rank)};
    };
    const context first = start(0), second = start(1);
    CHECK(first.sharing_count() == 2);
    CHECK(second.budget() == first.budget());
    CHECK(alone_on(machine.process(2)).sharing_count() == 3);
}

TEST_CASE("the one rank of four that has work gets nearly all of the GPU") {
    const affinity::simulated_machine machine{node_seeing({{0}, {0}, {0}, {0}}), {.context_bytes = 0}};
    run_ranks(4, [&](int rank, const affinity::callback_group& ranks) {
        context gpu{ranks, {}, machine.process(rank)};
        rank == 2 ? gpu.exchange_budget() : gpu.exchange_budget(100 * mib);
        gpu.deallocate(gpu.allocate(rank == 2 ? 14 * gib : 100 * mib));
        gpu.exchange_budget();
        CHECK(gpu.budget() == 3584 * mib);
    });
}

TEST_CASE("a lone rank can fill most of a small GPU") {
    const affinity::simulated_machine machine{node_seeing({{0}}, 3 * gib), {.context_bytes = 100 * mib}};
    const context gpu = alone_on(machine.process(0));
    std::vector<affinity::buffer<char, simulated>> blocks(24);
    for (auto& block : blocks) CHECK_NOTHROW(block = gpu.acquire().make_buffer<char>(100 * mib));
}

} // namespace
} // namespace support
