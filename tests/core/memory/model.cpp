// Threads work a pool at random, on streams that run late, and the reference checks all that it does.
// MODEL_OPERATIONS sets the length of each run. Each thread's choices are seeded; their interleaving is not.

#include "reference.hpp"

#include <doctest/doctest.h>

#include <random>
#include <shared_mutex>

namespace model {
namespace {

using support::mib;
using backend = watched_backend;
using lane = affinity::lane<backend>;

constexpr int threads = 8;

struct held_block : block {
    const lane* user = nullptr;              ///< the lane that last worked on it
    affinity::buffer<char, backend> owner{}; ///< empty for a plain pointer
};

struct job {
    job(std::size_t budget, bool reserve)
        : gpu{affinity::single_process{},
              {.cap = account.budget = budget, .reserve = reserve},
              backend{support::lone_process(), &account}} {
        for (lane& next : lanes) next = gpu.make_lane();
    }

    reference account;
    affinity::device_context<backend> gpu;
    std::array<lane, threads> lanes;
    std::shared_mutex working; ///< taken alone to ask questions that have an answer only at rest
    std::mutex passing;
    std::vector<held_block> passed; ///< for any thread to take
    std::atomic<std::size_t> refusals{0};
};

class worker {
public:
    worker(job& shared, int number)
        : job_{shared}, lane_{shared.lanes.at(static_cast<std::size_t>(number))}, random_{static_cast<std::uint32_t>(
                                                                                      number)} {}

    void run(std::size_t operations) {
        lane_.bind();
        for (std::size_t done = 0; done < operations && job_.account.first_fault == nullptr; ++done) {
            if (done % 500 == 0) quota_ = one_in(3) ? 4 : 90; // the pool goes from loose to tight and back
            if (const std::size_t refused = step()) confirm_refusal(refused);
        }
        const std::shared_lock working{job_.working};
        while (!blocks_.empty()) free(take_own());
        if (has_charge_) charge_or_refund();
    }

    /// With the thread on the device.
    void free(held_block freed) {
        const bool on_own_lane = freed.owner.empty() || one_in(2);
        if (on_own_lane && freed.owner.empty()) lane_.wait(*freed.user);
        if (on_own_lane) lane_.take_over(freed.owner);
        const block plain = freed;
        job_.account.freeing(plain);
        backend::launch((on_own_lane ? lane_ : *freed.user).stream(),
                        [&account = job_.account, plain] { account.last_use(plain); });
        if (!freed.owner.empty()) return freed.owner.reset();
        one_in(100) ? job_.gpu.deallocate(freed.pointer) : lane_.deallocate(freed.pointer, freed.bytes);
    }

private:
    bool one_in(unsigned chances) { return random_() % chances == 0; }

    /// Gives the size of an allocation that was refused, or 0.
    std::size_t step() {
        const std::shared_lock working{job_.working};
        if (one_in(2000)) job_.gpu.trim();
        if (one_in(300)) charge_or_refund();
        if (one_in(40)) lane_.synchronize();
        if (one_in(8)) trade();
        if (random_() % (2 * quota_) < blocks_.size()) {
            free(take_own());
            return 0;
        }
        const std::size_t bytes = 1 + random_() % (std::size_t{256} << random_() % 19);
        return allocate(bytes) ? 0 : bytes;
    }

    bool allocate(std::size_t bytes) {
        held_block made{{nullptr, bytes}, &lane_};
        try {
            if (one_in(3)) made.pointer = (made.owner = lane_.make_buffer<char>(bytes)).data();
            if (made.pointer == nullptr) made.pointer = one_in(50) ? job_.gpu.allocate(bytes) : lane_.allocate(bytes);
        } catch (const affinity::out_of_memory& failure) {
            job_.account.require(failure.largest_free_block < bytes, "a request that fits was refused");
            return false;
        }
        const block plain = made;
        job_.account.allocated(plain);
        backend::launch(lane_.stream(), [&account = job_.account, plain] { account.first_use(plain); });
        blocks_.push_back(std::move(made));
        return true;
    }

    void confirm_refusal(std::size_t bytes) {
        if (++job_.refusals % 8 != 0) return;
        const std::lock_guard alone{job_.working};
        const std::size_t possible = job_.account.largest_possible();
        job_.account.require(allocate(bytes) == (bytes <= possible), "out of memory differs from the reference");
        job_.account.require(job_.gpu.largest_block() == job_.account.largest_possible(), "largest_block is wrong");
    }

    void charge_or_refund() {
        constexpr std::ptrdiff_t bytes = 8 * mib;
        if (std::exchange(has_charge_, false)) {
            job_.account.charged(-bytes);
            return job_.gpu.refund(bytes);
        }
        has_charge_ = affinity::detail::attempt([&] { job_.gpu.charge(bytes); });
        if (has_charge_) job_.account.charged(bytes);
    }

    held_block take_own() {
        std::swap(blocks_[random_() % blocks_.size()], blocks_.back());
        held_block taken = std::move(blocks_.back());
        blocks_.pop_back();
        return taken;
    }

    /// Swaps one of its blocks for one that any thread has passed on.
    void trade() {
        if (blocks_.empty()) return;
        const std::lock_guard locked{job_.passing};
        if (job_.passed.size() < 16) return job_.passed.push_back(take_own());
        std::swap(blocks_[random_() % blocks_.size()], job_.passed[random_() % job_.passed.size()]);
    }

    job& job_;
    const lane& lane_;
    std::mt19937 random_;
    std::vector<held_block> blocks_;
    std::size_t quota_ = 1;
    bool has_charge_ = false;
};

/// Gives the number of requests that were refused.
std::size_t run_job(std::size_t budget, bool reserve) {
    const char* const length = std::getenv("MODEL_OPERATIONS");
    const std::size_t operations = length != nullptr ? std::stoul(length) : 12'000;
    job work{budget, reserve};
    support::run_ranks(threads, [&](int number, const auto& /*group*/) {
        worker{work, number}.run(operations / threads);
    });
    worker last{work, 0};
    for (held_block& left : work.passed) last.free(std::move(left));
    work.gpu.synchronize();

    const char* const fault = work.account.first_fault;
    CHECK(std::string{fault != nullptr ? fault : "none"} == "none");
    CHECK(work.gpu.statistics().live == 0);
    CHECK(work.gpu.largest_block() == budget);
    work.gpu.trim();
    CHECK(work.gpu.runtime().used_bytes(0) == 0);
    return work.refusals;
}

TEST_CASE("the pool follows the reference under a tight budget") { CHECK(run_job(256 * mib, false) > 0); }
TEST_CASE("the pool follows the reference within a reservation") { CHECK(run_job(256 * mib, true) > 0); }
TEST_CASE("the pool follows the reference as it goes from loose to tight") { run_job(2048 * mib, false); }
TEST_CASE("the pool follows the reference, and refuses nothing, with room to spare") {
    CHECK(run_job(14'000 * mib, false) == 0);
}

} // namespace
} // namespace model
