// Sixteen threads a rank write patterns, pass blocks to each other and free them at once, in a pool that is too small.
// STRESS_STEPS sets the number of steps of each thread.

#include "job.hpp"
#include "rig.hpp"

#include <cstdlib>
#include <mutex>
#include <random>

namespace hardware {

struct written_block {
    void* address = nullptr;
    std::size_t bytes = 0;
    int pattern = 0;
    const lane* writer = nullptr;
};

struct stress_job {
    const context& gpu;
    std::mutex lock{};
    std::vector<written_block> slots = std::vector<written_block>(96);
    std::atomic<std::uint64_t> verified{0}, foreign{0}, refused{0}, corrupt{0};

    written_block exchange(std::size_t slot, written_block next) {
        const std::lock_guard locked{lock};
        return std::exchange(slots[slot % slots.size()], next);
    }
};

class stress_thread {
public:
    stress_thread(stress_job& job, const lane& own, unsigned seed) : job_{job}, lane_{own}, random_{seed} {}

    void step() {
        if (random_() % 64 == 0)
            vendor_rig::call_in_order(
                lane_.stream(), [](void*) { std::this_thread::sleep_for(100us); }, nullptr);
        const written_block fresh = write();
        retire(random_() % 4 == 0 ? fresh : job_.exchange(random_(), fresh));
    }

    /// Queues a copy of the block and frees it without waiting.
    void retire(const written_block& block) {
        if (block.address == nullptr) return;
        if (used_ + block.bytes > capacity) verify();
        lane_.wait(*block.writer);
        job_.gpu.runtime().copy(host_.data() + used_, block.address, block.bytes, lane_.stream());
        lane_.deallocate(block.address, block.bytes);
        job_.foreign += block.writer != &lane_ ? 1 : 0;
        copies_.push_back({host_.data() + used_, block.bytes, block.pattern});
        used_ += block.bytes;
    }

    void verify() {
        lane_.synchronize();
        for (const written_block& copy : copies_)
            ++(all_are(copy.address, copy.bytes, copy.pattern) ? job_.verified : job_.corrupt);
        copies_.clear();
        used_ = 0;
    }

private:
    written_block write() {
        const std::size_t least = std::size_t{128} << (random_() % 12);
        written_block block{nullptr, least + random_() % least, static_cast<int>(random_() % 255) + 1, &lane_};
        try {
            block.address = lane_.allocate(block.bytes);
            job_.gpu.runtime().fill(block.address, static_cast<std::byte>(block.pattern), block.bytes, lane_.stream());
        } catch (const affinity::out_of_memory&) {
            ++job_.refused;
        }
        return block;
    }

    static constexpr std::size_t capacity = 2 * mib;
    stress_job& job_;
    const lane& lane_;
    std::minstd_rand random_;
    const pinned<affinity::default_backend> host_{job_.gpu.runtime(), capacity};
    std::size_t used_ = 0;
    std::vector<written_block> copies_;
};

TEST_CASE("patterns survive cross-lane frees under a tight budget" * doctest::test_suite("stress")) {
    constexpr int threads = 16;
    const char* asked = std::getenv("STRESS_STEPS");
    const int steps = asked != nullptr ? std::stoi(asked) : 2000;
    context gpu{affinity::options{.gpu = "0", .cap = 4 * mib, .blocking_streams = false}};
    stress_job job{gpu};
    const int first_seed = 1 + threads * own_rank();
    affinity::parallel(gpu, threads, [&](const lane& own) {
        stress_thread worker{job, own, static_cast<unsigned>(first_seed + omp_get_thread_num())};
        for (int step = 0; step < steps; ++step) CHECK_NOTHROW(worker.step());
#pragma omp barrier
        for (std::size_t slot = 0; slot < job.slots.size(); ++slot) worker.retire(job.exchange(slot, {}));
        worker.verify();
    });
    fmt::print("rank {}: {} blocks verified, {} freed by another lane, {} refused\n", own_rank(), job.verified.load(),
               job.foreign.load(), job.refused.load());
    CHECK(job.corrupt == 0);
    CHECK(job.verified + job.refused == static_cast<std::uint64_t>(threads * steps));
    CHECK(job.foreign > 0);
    CHECK(job.refused > 0);
    CHECK(gpu.statistics().peak_held <= 4 * mib);
    CHECK_NOTHROW(gpu.close());
}

} // namespace hardware
