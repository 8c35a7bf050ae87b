#include "layouts.hpp"

#include <affinity/core/placement/snapshot_json.hpp>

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
    bool any_gpu = false;
    numbers granted{}; ///< physical GPUs, or none for all
    numbers claimed{}; ///< by physical GPU: the other accounts on it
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
        gpu.total_bytes = (below(6) == 0 ? 4 : 81) * gib;
        gpu.integrated = below(12) == 0;
        if (below(6) != 0) gpu.numa = below(3);
        if (gpu.numa && below(2) == 0) gpu.socket = *gpu.numa / 2;
        if (gpu.numa && below(2) == 0) gpu.cpus = std::to_string(2 * *gpu.numa + below(2));
        if (below(4) != 0)
            gpu.used_bytes = gpu.total_bytes / 8 * static_cast<std::size_t>(below(2) == 0 ? 0 : 4 + below(4));
        if (gpu.used_bytes > 0) gpu.processes = {{.pid = 9, .bytes = *gpu.used_bytes, .own = below(4) == 0}};
    }
    made.any_gpu = below(10) == 0;
    if (below(6) == 0)
        for (const int gpu : all)
            if (below(3) != 0) made.granted.push_back(gpu);
    const bool same_order = below(2) == 0;
    for (int rank = 0, ranks = 1 + below(6); rank < ranks; ++rank) {
        rank_record& record =
            made.job.ranks.emplace_back(rank_record{.rank = 3 * rank + 1, .hostname = "n1", .measured = true});
        numbers seen = all;
        for (std::size_t last = seen.size(); last > 1; --last) std::swap(seen[last - 1], seen[random() % last]);
        if (below(2) == 0) seen.resize(1 + random() % seen.size());
        if (same_order) std::sort(seen.begin(), seen.end());
        for (const int gpu : seen) {
            device_info& entry = record.devices.emplace_back(made.gpus[static_cast<std::size_t>(gpu)]);
            entry.ordinal = static_cast<int>(record.devices.size()) - 1;
            entry.free_bytes = entry.total_bytes / 4 + entry.total_bytes / 1000 * static_cast<std::size_t>(below(750));
            if (std::count(made.granted.begin(), made.granted.end(), gpu) > 0) record.granted.push_back(entry.ordinal);
        }
        // NUMA node n has CPUs 2n and 2n + 1, and is on socket n / 2.
        for (int numa = 0; numa < 3; ++numa) {
            if (below(3) != 0) continue;
            record.numa.push_back(numa);
            record.sockets.push_back(numa / 2);
            append_item(record.cpus, ",", std::to_string(2 * numa + below(2)));
        }
        const int count = static_cast<int>(seen.size());
        record.wishes = {.devices = below(12) == 0  ? 0
                                    : below(4) == 0 ? 1 + below(std::min(count, 3))
                                                    : 1,
                         .weights = {0.1 * (1 + below(30))},
                         .sharing = made.sharing,
                         .headroom = same_order ? "0" : "",
                         .any_gpu = made.any_gpu};
        made.fixed.push_back(below(8) == 0 ? numbers{below(count), below(count)} : numbers{});
        record.wishes.gpu = joined(made.fixed.back());
        made.physical.push_back(seen);
    }
    // Only one of the ranks that list a process is that process.
    std::vector<bool> claimed(made.gpus.size());
    for (std::size_t rank = 0; rank < made.physical.size(); ++rank) {
        for (device_info& entry : made.job.ranks[rank].devices) {
            const auto gpu = static_cast<std::size_t>(made.physical[rank][static_cast<std::size_t>(entry.ordinal)]);
            if (claimed[gpu] && !entry.processes.empty()) entry.processes[0].own = false;
            claimed[gpu] = true;
        }
    }
    made.claimed.resize(made.gpus.size());
    for (int count = below(2) * below(7); count > 0; --count) {
        const auto gpu = static_cast<std::size_t>(below(static_cast<int>(made.gpus.size())));
        gpu_claim claim = claim_on(made.gpus[gpu], static_cast<std::size_t>(count));
        claim.later = below(6) == 0;
        made.claimed[gpu] += claim.later ? 0 : 1;
        // An account counts once, however many of its processes are there.
        made.job.ranks[0].claims.insert(made.job.ranks[0].claims.end(), below(3) == 0 ? 2 : 1, claim);
    }
    return made;
}

/// Tries every plan, and keeps the best by the documented order. It shares no code with `place`.
class brute_force {
public:
    explicit brute_force(const random_node& made)
        : made_{made}, loads_(made.gpus.size()), penalties_(made.gpus.size()), steps_(made.gpus.size()) {
        if (!made.any_gpu) judge_gpus();
        visit(0);
    }

    /// The sums of penalties, of squared loads, of distances and of steps below the most free memory, and the ordinals.
    std::optional<std::tuple<int, int, int, int, table>> best;

    [[nodiscard]] bool has_unfit_gpu() const { return penalties_ != numbers(penalties_.size()); }

private:
    [[nodiscard]] bool in_grant(std::size_t rank, int ordinal) const {
        const numbers& granted = made_.job.ranks[rank].granted;
        return granted.empty() || std::count(granted.begin(), granted.end(), ordinal) > 0;
    }

    void judge_gpus() {
        std::vector<bool> at_hand(made_.gpus.size());
        for (std::size_t rank = 0; rank < made_.physical.size(); ++rank)
            for (std::size_t ordinal = 0; ordinal < made_.physical[rank].size(); ++ordinal)
                if (const auto gpu = static_cast<std::size_t>(made_.physical[rank][ordinal]);
                    in_grant(rank, static_cast<int>(ordinal)) && made_.gpus[gpu].mode != compute_mode::prohibited)
                    at_hand[gpu] = true;
        const auto some = [&](auto is) {
            for (std::size_t gpu = 0; gpu < at_hand.size(); ++gpu)
                if (at_hand[gpu] && is(made_.gpus[gpu], penalties_[gpu])) return true;
            return false;
        };
        const auto eighths_taken = [](const device_info& gpu) {
            return gpu.processes.empty() || gpu.processes[0].own ? 0 : 8 * gpu.processes[0].bytes / gpu.total_bytes;
        };
        const bool discrete = some([](const device_info& gpu, int) { return !gpu.integrated; });
        const bool large =
            some([](const device_info& gpu, int) { return !gpu.integrated && gpu.total_bytes > 4 * gib; });
        for (std::size_t index = 0; index < penalties_.size(); ++index) {
            const device_info& gpu = made_.gpus[index];
            if (gpu.total_bytes == 4 * gib && !gpu.integrated && large) penalties_[index] = 2;
            if (gpu.integrated && discrete) penalties_[index] = 3;
            if (gpu.mode == compute_mode::exclusive && !gpu.mps && eighths_taken(gpu) > 0) penalties_[index] = 4;
        }
        std::size_t fewest_eighths = 8, most_free = 0;
        const auto is_fit = [](int penalty) { return penalty == 0; };
        some([&](const device_info& gpu, int penalty) {
            if (is_fit(penalty) && gpu.used_bytes) fewest_eighths = std::min(fewest_eighths, eighths_taken(gpu));
            return false;
        });
        const auto free_on = [&](const device_info& gpu) {
            return gpu.total_bytes / 8 * (8 - (gpu.used_bytes ? eighths_taken(gpu) : fewest_eighths % 8));
        };
        some([&](const device_info& gpu, int penalty) {
            if (is_fit(penalty)) most_free = std::max(most_free, free_on(gpu));
            return false;
        });
        for (std::size_t index = 0; index < penalties_.size(); ++index) {
            const device_info& gpu = made_.gpus[index];
            const double ratio = static_cast<double>(most_free) / static_cast<double>(free_on(gpu));
            steps_[index] =
                static_cast<int>(std::clamp(std::ceil(std::log(ratio) / std::log(8.0 / 7) - 1 - 1e-9), 0.0, 30.0));
            if (eighths_taken(gpu) > 0 && fewest_eighths == 0) ++steps_[index];
            if (is_fit(penalties_[index]) && 4 * free_on(gpu) < gpu.total_bytes && ratio > 2) penalties_[index] = 1;
        }
    }

    [[nodiscard]] static int distance(const rank_record& rank, const device_info& gpu) {
        if (!gpu.cpus.empty() && contains(rank.cpus, gpu.cpus)) return 0;
        if (std::count(rank.numa.begin(), rank.numa.end(), gpu.numa) > 0) return 1;
        return std::count(rank.sockets.begin(), rank.sockets.end(), gpu.socket) > 0 ? 2 : 3;
    }

    [[nodiscard]] bool allowed(std::size_t rank, unsigned subset) const {
        const int wants = made_.job.ranks[rank].wishes.devices;
        unsigned fixed = 0;
        for (const int ordinal : made_.fixed[rank]) fixed |= 1U << static_cast<unsigned>(ordinal);
        return wants > 0 && fixed != 0 ? subset == fixed : std::popcount(subset) == wants;
    }

    void visit(int distances) {
        const std::size_t rank = chosen_.size();
        if (rank == made_.job.ranks.size()) {
            int squares = 0;
            for (std::size_t gpu = 0; gpu < loads_.size(); ++gpu)
                squares += (loads_[gpu] + made_.claimed[gpu]) * (loads_[gpu] + made_.claimed[gpu]);
            const int penalties = std::inner_product(loads_.begin(), loads_.end(), penalties_.begin(), 0);
            const int steps = std::inner_product(loads_.begin(), loads_.end(), steps_.begin(), 0);
            if (!best ||
                std::tuple<int, int, int, int, const table&>{penalties, squares, distances, steps, chosen_} < *best)
                best = {penalties, squares, distances, steps, chosen_};
            return;
        }
        for (unsigned subset = 0; subset < 1U << made_.physical[rank].size(); ++subset) {
            if (!allowed(rank, subset)) continue;
            const numbers before = loads_;
            numbers& mine = chosen_.emplace_back();
            bool possible = true;
            int further = distances;
            for (unsigned ordinal = 0; subset >> ordinal != 0; ++ordinal) {
                if ((subset >> ordinal & 1U) == 0) continue;
                const auto number = static_cast<std::size_t>(made_.physical[rank][ordinal]);
                const device_info& gpu = made_.gpus[number];
                const bool alone = !made_.sharing || (gpu.mode == compute_mode::exclusive && !gpu.mps);
                possible &= ++loads_[number] == 1 || !alone;
                possible &= gpu.mode != compute_mode::prohibited;
                possible &= !made_.fixed[rank].empty() || in_grant(rank, static_cast<int>(ordinal));
                further += distance(made_.job.ranks[rank], gpu);
                mine.push_back(static_cast<int>(ordinal));
            }
            if (possible) visit(further);
            chosen_.pop_back();
            loads_ = before;
        }
    }

    const random_node& made_;
    numbers loads_;
    numbers penalties_;
    numbers steps_;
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
        for (const assignment& given : plan.ranks[rank].assignments) {
            promised[gpu_of(rank, given.ordinal)] += given.budget_bytes;
            ++users[gpu_of(rank, given.ordinal)];
        }
    }
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        for (const assignment& given : plan.ranks[rank].assignments) {
            const std::size_t gpu = gpu_of(rank, given.ordinal);
            REQUIRE(given.sharers == users[gpu]);
            REQUIRE(promised[gpu] <= free_bytes[gpu]);
            REQUIRE(given.other_sharers >= made.claimed[gpu]);
            if (!made.gpus[gpu].integrated && given.other_sharers == 0)
                REQUIRE(promised[gpu] >= free_bytes[gpu] / 10 * 7);
        }
    }
}

TEST_CASE("placement equals brute force on random nodes, in any order of records, within free memory") {
    std::mt19937 random{2024};
    int valid = 0;
    int impossible = 0;
    int with_unfit_gpu = 0;
    for (int round = 0; round < 5000; ++round) {
        const random_node made = make_random_node(random);
        INFO(snapshot_json(made.job));
        const brute_force truth{made};
        const job_plan plan = plan_job(made.job);
        REQUIRE((plan.count(severity::error) == 0) == truth.best.has_value());
        with_unfit_gpu += truth.best && truth.has_unfit_gpu() ? 1 : 0;
        ++(truth.best ? valid : impossible);
        if (truth.best) REQUIRE(ordinals(plan) == std::get<table>(*truth.best));
        require_budgets_fit(made, plan.nodes.front());

        snapshot shuffled = made.job;
        std::shuffle(shuffled.ranks.begin(), shuffled.ranks.end(), std::mt19937{static_cast<unsigned>(round)});
        for (rank_record& record : shuffled.ranks) std::reverse(record.devices.begin(), record.devices.end());
        const job_plan again = plan_job(std::move(shuffled));
        const auto budget_of = [](const rank_plan& rank) {
            return rank.assignments.empty() ? 0 : rank.assignments[0].budget_bytes;
        };
        REQUIRE(ordinals(again) == ordinals(plan));
        REQUIRE(by_rank(again, budget_of) == by_rank(plan, budget_of));
    }
    CHECK(valid > 3000);
    CHECK(impossible > 300);
    CHECK(with_unfit_gpu > 1000);
}

/// The same node, after the fix that lets every rank see all GPUs.
snapshot with_all_gpus_shown(const random_node& made) {
    snapshot job = made.job;
    for (std::size_t rank = 0; rank < job.ranks.size(); ++rank) {
        rank_record& record = job.ranks[rank];
        const numbers& seen = made.physical[rank];
        const auto is_seen = [](const numbers& list, int gpu) { return std::count(list.begin(), list.end(), gpu) > 0; };
        for (int gpu = 0; gpu < static_cast<int>(made.gpus.size()); ++gpu) {
            const auto by_some = [&](const numbers& list) { return is_seen(list, gpu); };
            if (is_seen(seen, gpu) || std::none_of(made.physical.begin(), made.physical.end(), by_some)) continue;
            device_info& entry = record.devices.emplace_back(made.gpus[static_cast<std::size_t>(gpu)]);
            entry.ordinal = static_cast<int>(record.devices.size()) - 1;
            entry.processes.clear();
        }
    }
    return job;
}

TEST_CASE("on random nodes, showing all GPUs is advised only where it helps, and never twice") {
    std::mt19937 random{7};
    const auto advises_showing = [](const finding& found) { return contains(found.fix, "see all GPUs"); };
    std::map<std::string, int> advised;
    for (int round = 0; round < 2500; ++round) {
        const random_node made = make_random_node(random);
        if (!made.granted.empty()) continue;
        INFO(snapshot_json(made.job));
        const node_plan before = plan_job(made.job).nodes.front();
        const node_plan after = plan_job(with_all_gpus_shown(made)).nodes.front();
        for (const finding& found : after.findings) REQUIRE_MESSAGE(!advises_showing(found), to_string(found));
        for (const finding& found : before.findings) {
            if (!advises_showing(found)) continue;
            ++advised[found.code];
            if (found.code == "far_device") CHECK_FALSE(has_far_device(after));
        }
    }
    for (const char* code : {"idle_device", "far_device", "unfit_device", "peer_hidden"}) CHECK(advised[code] > 2);
}

TEST_CASE("on random nodes, quotas and limits on each process are kept, within free memory") {
    std::mt19937 random{11};
    int limited = 0;
    for (int round = 0; round < 1000; ++round) {
        random_node made = make_random_node(random);
        for (rank_record& record : made.job.ranks) {
            if (random() % 2 == 0) record.wishes.quota = fmt::format("{}%", 1 + random() % 100);
            for (device_info& entry : record.devices)
                if (random() % 4 == 0) entry.limit_bytes = *entry.free_bytes;
        }
        INFO(snapshot_json(made.job));
        const node_plan plan = plan_node(made.job.ranks);
        std::vector<std::size_t> promised(plan.hardware.devices.size());
        for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
            const std::string quota = to_string(plan.records[rank].wishes.quota);
            for (const assignment& given : plan.ranks[rank].assignments) {
                const device_info& entry = plan.entry(rank, given);
                if (!quota.empty()) REQUIRE(100 * given.budget_bytes <= entry.total_bytes * std::stoul(quota));
                if (entry.limit_bytes > 0) REQUIRE(given.budget_bytes <= entry.limit_bytes);
                limited += !quota.empty() || entry.limit_bytes > 0 ? 1 : 0;
                REQUIRE((promised[given.device] += given.budget_bytes) <= plan.device(given).free_bytes);
            }
        }
    }
    CHECK(limited > 1000);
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
