#include "layouts.hpp"

#include <affinity/placement/json.hpp>

#include <bit>
#include <numeric>
#include <random>

namespace layouts {
namespace {

/// A random node, with the truth about it that placement has to work out.
struct random_node {
    snapshot job;
    table physical; ///< by rank, then by ordinal
    table fixed;    ///< each rank's explicit ordinals, or none
    std::vector<device_info> gpus;
    bool sharing = true;
};

random_node make_random_node(std::mt19937& random) {
    const auto below = [&](int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); };
    random_node made{.job{}, .physical{}, .fixed{}, .gpus{}, .sharing = below(12) != 0};
    numbers all(static_cast<std::size_t>(1 + below(5)));
    std::iota(all.begin(), all.end(), 0);
    made.gpus = node({all}).ranks[0].devices;
    for (device_info& gpu : made.gpus) {
        gpu.mode = below(8) == 0    ? compute_mode::exclusive
                   : below(25) == 0 ? compute_mode::prohibited
                                    : compute_mode::shared;
        gpu.mps = below(4) == 0;
        if (below(6) != 0) gpu.numa = below(3);
    }
    const bool same_order = below(2) == 0;
    for (int rank = 0, ranks = 1 + below(6); rank < ranks; ++rank) {
        rank_record& record = made.job.ranks.emplace_back(rank_record{.rank = 3 * rank + 1, .hostname = "n1"});
        numbers seen = all;
        for (std::size_t last = seen.size(); last > 1; --last) std::swap(seen[last - 1], seen[random() % last]);
        if (below(2) == 0) seen.resize(1 + random() % seen.size());
        if (same_order) std::sort(seen.begin(), seen.end());
        for (const int gpu : seen) {
            device_info& entry = record.devices.emplace_back(made.gpus[static_cast<std::size_t>(gpu)]);
            entry.ordinal = static_cast<int>(record.devices.size()) - 1;
            entry.free_bytes = 20 * gib + 15 * std::size_t{random()};
            entry.total_bytes = 81 * gib;
        }
        for (int numa = 0; numa < 3; ++numa)
            if (below(3) == 0) record.numa.push_back(numa);
        const int count = static_cast<int>(seen.size());
        record.wishes = {.devices = below(12) == 0  ? 0
                                    : below(4) == 0 ? 1 + below(std::min(count, 3))
                                                    : 1,
                         .weights = {0.1 * (1 + below(30))},
                         .sharing = made.sharing,
                         .headroom = same_order ? "0" : ""};
        made.fixed.push_back(below(8) == 0 ? numbers{below(count), below(count)} : numbers{});
        record.wishes.gpu = joined(made.fixed.back());
        made.physical.push_back(seen);
    }
    return made;
}

/// Tries every plan, and keeps the best by the documented order. It shares no code with `place`.
class brute_force {
public:
    explicit brute_force(const random_node& made) : made_{made}, loads_(made.gpus.size()) { visit(0); }

    /// The sum of squared loads, the near devices negated, and the ordinals.
    std::optional<std::tuple<int, int, table>> best;

private:
    [[nodiscard]] bool allowed(std::size_t rank, unsigned subset) const {
        const int wants = made_.job.ranks[rank].wishes.devices;
        unsigned fixed = 0;
        for (const int ordinal : made_.fixed[rank]) fixed |= 1U << static_cast<unsigned>(ordinal);
        return wants > 0 && fixed != 0 ? subset == fixed : std::popcount(subset) == wants;
    }

    void visit(int near) {
        const std::size_t rank = chosen_.size();
        if (rank == made_.job.ranks.size()) {
            const int squares = std::inner_product(loads_.begin(), loads_.end(), loads_.begin(), 0);
            if (!best || std::tuple<int, int, const table&>{squares, -near, chosen_} < *best)
                best = {squares, -near, chosen_};
            return;
        }
        const numbers& numa = made_.job.ranks[rank].numa;
        for (unsigned subset = 0; subset < 1U << made_.physical[rank].size(); ++subset) {
            if (!allowed(rank, subset)) continue;
            const numbers before = loads_;
            numbers& mine = chosen_.emplace_back();
            bool possible = true;
            int nearer = near;
            for (unsigned ordinal = 0; subset >> ordinal != 0; ++ordinal) {
                if ((subset >> ordinal & 1U) == 0) continue;
                const auto number = static_cast<std::size_t>(made_.physical[rank][ordinal]);
                const device_info& gpu = made_.gpus[number];
                const bool alone = !made_.sharing || (gpu.mode == compute_mode::exclusive && !gpu.mps);
                possible &= ++loads_[number] == 1 || !alone;
                possible &= gpu.mode != compute_mode::prohibited;
                nearer += static_cast<int>(std::count(numa.begin(), numa.end(), gpu.numa.value_or(-1)));
                mine.push_back(static_cast<int>(ordinal));
            }
            if (possible) visit(nearer);
            chosen_.pop_back();
            loads_ = before;
        }
    }

    const random_node& made_;
    numbers loads_;
    table chosen_;
};

void require_budgets_fit(const random_node& made, const node_plan& plan) {
    std::vector<std::size_t> free_bytes(made.gpus.size(), SIZE_MAX);
    std::vector<std::size_t> promised(made.gpus.size());
    numbers users(made.gpus.size());
    const auto gpu_of = [&](std::size_t rank, int ordinal) {
        return static_cast<std::size_t>(made.physical[rank][static_cast<std::size_t>(ordinal)]);
    };
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        for (const device_info& entry : made.job.ranks[rank].devices) {
            std::size_t& least = free_bytes[gpu_of(rank, entry.ordinal)];
            least = std::min(least, *entry.free_bytes);
        }
        for (const grant& given : plan.ranks[rank].grants) {
            promised[gpu_of(rank, given.ordinal)] += given.budget_bytes;
            ++users[gpu_of(rank, given.ordinal)];
        }
    }
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        for (const grant& given : plan.ranks[rank].grants) {
            const std::size_t gpu = gpu_of(rank, given.ordinal);
            REQUIRE(given.sharers == users[gpu]);
            REQUIRE(promised[gpu] <= free_bytes[gpu]);
            REQUIRE(promised[gpu] >= free_bytes[gpu] / 10 * 7);
        }
    }
}

TEST_CASE("placement equals brute force on random nodes, in any order of records, within free memory") {
    std::mt19937 random{2024};
    int valid = 0;
    int impossible = 0;
    for (int round = 0; round < 5000; ++round) {
        const random_node made = make_random_node(random);
        INFO(snapshot_json(made.job));
        const brute_force truth{made};
        const job_plan plan = plan_job(made.job);
        REQUIRE((plan.count(severity::error) == 0) == truth.best.has_value());
        ++(truth.best ? valid : impossible);
        if (truth.best) REQUIRE(ordinals(plan) == std::get<table>(*truth.best));
        require_budgets_fit(made, plan.nodes.front());

        snapshot shuffled = made.job;
        std::shuffle(shuffled.ranks.begin(), shuffled.ranks.end(), std::mt19937{static_cast<unsigned>(round)});
        for (rank_record& record : shuffled.ranks) std::reverse(record.devices.begin(), record.devices.end());
        const job_plan again = plan_job(std::move(shuffled));
        const auto budget_of = [](const rank_plan& rank) {
            return rank.grants.empty() ? 0 : rank.grants[0].budget_bytes;
        };
        REQUIRE(ordinals(again) == ordinals(plan));
        REQUIRE(by_rank(again, budget_of) == by_rank(plan, budget_of));
    }
    CHECK(valid > 3000);
    CHECK(impossible > 300);
}

TEST_CASE("a long chain of ranks shifts to make room for the last") {
    table visible;
    table expected;
    for (int rank = 0; rank < 200; ++rank) {
        visible.push_back({rank, rank + 1});
        expected.push_back({1});
    }
    visible.push_back({0});
    expected.push_back({0});
    CHECK(ordinals(node(visible)) == expected);
}

} // namespace
} // namespace layouts
