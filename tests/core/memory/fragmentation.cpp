// Holds the pool to what docs/concepts.md says that fragmentation can cost, and to real programs' traces.

#include "../../../benchmarks/programs.hpp"
#include "core/runtime/fixtures.hpp"
#include "support/assertions.hpp"

#include <random>

namespace fragmentation_test {
namespace {

using namespace support;
using affinity::detail::round_up;

/// The manual's bound on the chunk that a block can pin.
std::size_t worst_case(std::size_t bytes, std::size_t budget) {
    const std::size_t size = round_up(bytes, 256);
    if (size <= mib) return 2 * mib;
    return std::max(32 * mib, round_up(size + size / 32 + std::min(15 * size, budget / 4), 2 * mib));
}

/// Makes only requests that the bound promises, and as many of those as it can.
class adversary {
public:
    adversary(unsigned seed, bool reserve) : random_{seed}, reserve_{reserve} {}

    void run() {
        for (int phase = 0; phase < 12; ++phase) {
            // Sizes that grow never fit the holes of those before, and each leaves a small block behind.
            for (std::size_t bytes = 1 + below(mib); bytes < budget; bytes += bytes / (1 + below(4)) + 1) {
                const bool made = allocate(bytes);
                if (below(2) == 0 && allocate(1 + below(std::size_t{256} << below(15))) && made)
                    std::swap(blocks_.back(), blocks_[blocks_.size() - 2]);
                if (made && below(8) != 0) free(blocks_.size() - 1);
            }
            // A late handle, or one block, takes all that is promised.
            const std::size_t rest = budget - promised_;
            gpu_.charge(rest);
            check_reservation();
            gpu_.refund(rest);
            check_reservation();
            if (allocate((rest - std::min(rest, budget / 4 + 2 * mib)) / 33 * 32 + 1)) free(blocks_.size() - 1);
            for (std::size_t freed = below(blocks_.size() + 1); freed > 0; --freed) free(below(blocks_.size()));
        }
        while (!blocks_.empty()) free(0);
    }

private:
    static constexpr std::size_t budget = 4 * gib;

    std::size_t below(std::size_t limit) { return random_() % limit; }

    bool allocate(std::size_t bytes) {
        if (promised_ + worst_case(bytes, budget) > budget) return false;
        promised_ += worst_case(bytes, budget);
        const std::size_t by = below(lanes_.size() + 1);
        blocks_.emplace_back(by < lanes_.size() ? lanes_.at(by).allocate(bytes) : gpu_.allocate(bytes), bytes);
        check_reservation();
        return true;
    }
    void free(std::size_t index) {
        const auto [pointer, bytes] = blocks_[index];
        blocks_.erase(blocks_.begin() + static_cast<std::ptrdiff_t>(index));
        promised_ -= worst_case(bytes, budget);
        const std::size_t by = below(lanes_.size() + 1);
        by < lanes_.size() ? lanes_.at(by).deallocate(pointer, bytes) : gpu_.deallocate(pointer);
    }
    void check_reservation() const {
        const affinity::memory_statistics pool = gpu_.statistics();
        if (reserve_) REQUIRE(pool.held + pool.charged == budget);
    }

    std::mt19937_64 random_;
    bool reserve_;
    context gpu_{affinity::single_process{}, {.cap = budget, .reserve = reserve_}, lone_process()};
    std::array<lane, 3> lanes_{gpu_.make_lane(), gpu_.make_lane(), gpu_.make_lane()};
    std::vector<std::pair<void*, std::size_t>> blocks_;
    std::size_t promised_ = 0;
};

TEST_CASE("nothing is refused while the worst cases of the live blocks and the charges fit the budget") {
    for (unsigned seed = 0; seed < 8; ++seed) {
        CAPTURE(seed);
        CHECK_NOTHROW(adversary(seed, seed % 2 == 1).run());
    }
}

struct counting : simulated {
    [[nodiscard]] void* allocate(std::size_t bytes) const { return ++*allocations, simulated::allocate(bytes); }
    std::shared_ptr<std::size_t> allocations = std::make_shared<std::size_t>();
};

std::size_t peak_of(const bench::trace& steps) {
    std::vector<std::size_t> sizes(steps.slots);
    std::size_t live = 0;
    std::size_t peak = 0;
    for (const auto& [slot, bytes] : steps.cycle) {
        live -= std::exchange(sizes[slot], round_up(bytes, 256));
        peak = std::max(peak, live += sizes[slot]);
    }
    return peak;
}

/// A pool whose budget a trace fills to `percent`, and lanes that take its allocations in turn.
struct filled_pool {
    filled_pool(const bench::trace& its_steps, std::size_t percent, std::size_t lane_count, bool reserve = false)
        : steps{its_steps}, gpu{affinity::single_process{},
                                {.cap = round_up(peak_of(steps) * 100 / percent, 2 * mib), .reserve = reserve},
                                {affinity::simulated_machine{node_seeing({{0}}, 80 * gib)}.process(0)}} {
        while (lanes.size() < lane_count) lanes.push_back(gpu.make_lane());
    }

    /// Gives the share of the allocations that took memory from the driver.
    double replay() const {
        const std::size_t before = *gpu.runtime().allocations;
        std::vector<affinity::buffer<char, counting>> blocks(steps.slots);
        std::size_t count = 0;
        for (const auto& [slot, bytes] : steps.cycle) {
            blocks[slot].reset();
            if (bytes > 0) blocks[slot] = lanes[count++ % lanes.size()].make_buffer<char>(bytes);
        }
        return static_cast<double>(*gpu.runtime().allocations - before) / static_cast<double>(count);
    }

    const bench::trace& steps;
    affinity::device_context<counting> gpu;
    std::vector<affinity::lane<counting>> lanes;
};

TEST_CASE("each program completes in budgets that it nearly fills" * doctest::test_suite("slow")) {
    const std::vector<bench::program> programs = bench::all_programs(TRACE_FOLDER);
    CHECK(programs.size() == 12);
    for (const bench::program& each : programs) {
        CAPTURE(each.name);
        const std::size_t most = each.name == "mesh-refinement" ? 90 : 95;
        for (const std::size_t percent : {most, most - 1, most - 4, std::size_t{70}}) {
            CAPTURE(percent);
            CHECK_NOTHROW(filled_pool(each.steps, percent, 1, percent == most - 4).replay());
        }
        CHECK_NOTHROW(filled_pool(each.steps, 85, 16).replay());
    }
}

TEST_CASE("a program that has completed in its budget completes there again and again" * doctest::test_suite("slow")) {
    for (const bench::program& each : bench::all_programs(TRACE_FOLDER)) {
        CAPTURE(each.name);
        const filled_pool pool{each.steps, 91, 1};
        for (int replay = 0; replay < 8; ++replay) REQUIRE_NOTHROW(pool.replay());
    }
}

TEST_CASE("at half fill a warm pool seldom calls the driver, even after a peak of the whole budget") {
    for (const bench::program& each : bench::all_programs(TRACE_FOLDER))
        for (const bool early_peak : {false, true}) {
            CAPTURE(each.name);
            CAPTURE(early_peak);
            const filled_pool pool{each.steps, 50, 1};
            if (early_peak) pool.lanes[0].make_buffer<char>(pool.gpu.available()).reset();
            pool.replay();
            CHECK(pool.replay() < 0.02);
        }
}

TEST_CASE("at half fill a program that repeats itself all but stops calling the driver" * doctest::test_suite("slow")) {
    for (const bench::program& each : bench::all_programs(TRACE_FOLDER)) {
        CAPTURE(each.name);
        const filled_pool pool{each.steps, 50, 1};
        int replays = 1;
        while (replays < 16 && pool.replay() > 0.0015) ++replays;
        CHECK(replays < 16);
    }
}

} // namespace
} // namespace fragmentation_test
