// Fails each backend call and each host allocation in turn, on each rank in turn, through a job's whole life.
//
//     runtime_faults [STRIDE]
//
// With a stride, only every STRIDE-th host allocation of the collective calls is failed.

#include "fixtures.hpp"

#include <condition_variable>
#include <mutex>
#include <typeinfo>

using namespace support;

namespace {

std::atomic<std::ptrdiff_t> live_allocations{0};
thread_local std::size_t allocations = 0;
thread_local std::size_t failing_allocation = 0;

void* counted_new(std::size_t bytes, std::size_t alignment) {
    void* memory = nullptr;
    if (++allocations == failing_allocation || ::posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc{};
    ++live_allocations;
    return memory;
}
void counted_delete(void* memory) {
    if (memory != nullptr) --live_allocations;
    std::free(memory);
}

constexpr int rank_count = 3;

/// An all-gather among threads that tells a hang, with no clock: a rank waits for one that has left.
class watched_exchange {
public:
    void all_gather(std::size_t rank, std::span<const std::byte> mine, std::span<std::byte> all) {
        std::unique_lock locked{lock_};
        const std::size_t round = arrivals_++ / rank_count;
        // No rank can be more than one round ahead, so two sets of pieces are enough.
        auto& pieces = pieces_.at(round % 2);
        std::copy(mine.begin(), mine.end(), std::span{pieces.at(rank)}.first(mine.size()).begin());
        const auto complete = [&] { return arrivals_ >= (round + 1) * rank_count; };
        if (complete()) changed_.notify_all();
        changed_.wait(locked, [&] { return complete() || someone_left_; });
        if (!complete()) throw std::logic_error{"this rank would wait for ever"};
        auto next = all.begin();
        for (const auto& piece : pieces) next = std::copy_n(piece.begin(), mine.size(), next);
    }
    void leave() {
        const std::scoped_lock locked{lock_};
        someone_left_ = true;
        changed_.notify_all();
    }

private:
    std::mutex lock_;
    std::condition_variable changed_;
    std::array<std::array<std::array<std::byte, 8192>, rank_count>, 2> pieces_{};
    std::size_t arrivals_ = 0;
    bool someone_left_ = false;
};

struct fault {
    int rank = -1;
    std::size_t call = 0;
    std::size_t allocation = 0;
};

/// What one rank saw, kept without allocating.
struct outcome {
    std::array<char, 1024> collective_error{}; ///< with the call and the type
    std::array<char, 256> problem{};
    int errors = 0;
    std::size_t calls = 0;
    std::size_t allocations = 0;
    std::size_t work_begins = 0; ///< counted in allocations
    std::size_t work_ends = 0;
};

void expect(bool holds, const char* otherwise) {
    if (!holds) throw std::logic_error{otherwise};
}

/// One rank of a job in which rank 0 leads, rank 1 reserves GPUs 1 and 2, and rank 2 shares GPU 2 in the checking mode.
class player {
public:
    player(int rank, const simulated& process, outcome& seen) : rank_{rank}, process_{process}, seen_{seen} {}

    void play(const affinity::callback_group& ranks, const affinity::options& wishes) {
        std::optional<context> gpu;
        if (!collective("start", [&] { gpu.emplace(ranks, wishes, process_); })) return;
        seen_.work_begins = allocations;
        if (gpu->has_device()) work(*gpu);
        seen_.work_ends = allocations;
        // After an exchange that failed, the context must still be good for the next.
        collective("exchange_budget", [&] { gpu->exchange_budget(); });
        collective("exchange_to_verify", [&] { expect(gpu->exchange_to_verify(ranks), "the sharing count changed"); });
        for (int index = 0; index < gpu->device_count(); ++index) {
            void* all = nullptr;
            expect(gpu->statistics(index).live == 0, "a block was lost");
            local([&] { all = gpu->allocate(gpu->available(index), index); });
            local([&] { gpu->deallocate(all); });
        }
        if (rank_ != 2) local([&] { gpu->close(); }); // rank 2 leaves it to the destructor
    }

private:
    template <class Step>
    bool collective(std::string_view name, Step step) {
        try {
            step();
            return true;
        } catch (const affinity::error& failure) {
            ++seen_.errors;
            auto& text = seen_.collective_error;
            fmt::format_to_n(text.data(), text.size() - 1, "{}: {}: {}", name, typeid(failure).name(), failure.what());
            return false;
        }
    }

    /// A local call may throw what was injected, and must then work when it is tried again.
    template <class Step>
    void local(Step step) {
        try {
            return step();
        } catch (const std::bad_alloc&) {
        } catch (const affinity::backend_error& failure) {
            if (std::string_view{failure.what()}.find("injected") == std::string_view::npos) throw;
        }
        ++seen_.errors;
        step();
    }

    void round_trip(const lane& writer, const lane& reader) const {
        auto number = writer.make_buffer<int>(1);
        process_.fill(number.data(), std::byte{1}, sizeof(int), writer.stream());
        reader.take_over(number);
        int read = 0;
        process_.copy(&read, number.data(), sizeof read, reader.stream());
        expect(read == 0x01010101, "the data was wrong");
    }

    void work(const context& gpu) {
        const int last = gpu.device_count() - 1;
        lane owned;
        void* block = nullptr;
        simulated::stream_type stream{};
        local([&] { owned = gpu.make_lane(last); });
        local([&] { round_trip(gpu.acquire(last), owned); });
        local([&] { gpu.acquire().check(gpu.acquire().blas()); });
        local([&] { static_cast<void>(owned.handle<counted_handle>()); });
        local([&] { gpu.acquire().wait(owned); });
        local([&] { block = gpu.acquire(last).allocate(4 * kib); });
        local([&] { owned.deallocate(block, 4 * kib); });
        local([&] { block = owned.allocate(300); });
        local([&] { gpu.deallocate(block); });
        local([&] { owned.bind(); });
        local([&] { stream = process_.create_stream(false); });
        for (int use = 0; use < 2; ++use)
            local([&] {
                const lane adopted = gpu.adopt_stream(stream, last);
                static_cast<void>(adopted.blas());
                round_trip(adopted, owned);
            });
        local([&] { process_.destroy_stream(stream); });
        local([&] { static_cast<void>(owned.make_pinned<int>(1, "staging")); });
        local([&] { owned.launch(owned.capture([&] { static_cast<void>(owned.make_buffer<int>(1, "temporary")); })); });
        local([&] { expect(!gpu.memory_report(last).empty(), "the memory report is empty"); });
        local([&] { gpu.charge(8 * mib); });
        local([&] { gpu.refund(8 * mib); });
        local([&] {
            const auto too_much = [&] { return owned.allocate(gpu.budget(last) - mib); };
            expect(message_of<affinity::out_of_memory>(too_much).starts_with("out of memory"), "the budget is soft");
        });
        local([&] { expect(gpu.largest_block(last) == gpu.available(last), "an empty pool is in pieces"); });
        local([&] { expect(!gpu.report().empty(), "the report is empty"); });
        local([&] { owned.synchronize(); });
        local([&] { gpu.synchronize(); });
        local([&] { gpu.trim(); });
        expect(gpu.statistics(last).charged == counted_handle::charge, "a charge was lost or doubled");
    }

    int rank_;
    const simulated& process_;
    outcome& seen_;
};

using outcomes = std::array<outcome, rank_count>;

void run_rank(int rank, const affinity::simulated_machine& machine, const fault& injected, const std::string& snapshot,
              watched_exchange& exchange, outcome& seen) {
    const simulated process = machine.process(rank);
    const affinity::callback_group ranks{
        rank, rank_count, [&](auto mine, auto all) { exchange.all_gather(static_cast<std::size_t>(rank), mine, all); }};
    const affinity::options wishes{.devices = rank == 0 ? 0 : 1,
                                   .gpu = "1,2:2",
                                   .cap = 512 * mib,
                                   .reserve = rank == 1,
                                   .check = rank == 2,
                                   .report = rank == 0,
                                   .snapshot = rank == 1 ? snapshot : ""};
    allocations = 0;
    if (rank == injected.rank) {
        process.fail_call(injected.call);
        failing_allocation = injected.allocation;
    }
    try {
        player{rank, process, seen}.play(ranks, wishes);
        seen.calls = process.calls();
        seen.allocations = allocations;
        failing_allocation = 0;
        expect(process.live_objects() == 0, "a stream, event or allocation leaked");
        expect(process.used_bytes(1) + process.used_bytes(2) == 0, "device memory leaked");
        expect(!process.has_context(0) && (rank == 1 || !process.has_context(1)), "there is a stray context");
    } catch (const std::exception& failure) {
        fmt::format_to_n(seen.problem.data(), seen.problem.size() - 1, "rank {}: {}", rank, failure.what());
    }
    exchange.leave();
}

outcomes run_job(const fault& injected, const std::string& snapshot) {
    const affinity::simulated_machine machine{node_seeing(std::vector(rank_count, std::vector{0, 1, 2}))};
    watched_exchange exchange;
    outcomes seen{};
    std::vector<std::thread> threads;
    for (int rank = 0; rank < rank_count; ++rank)
        threads.emplace_back([&, rank] {
            run_rank(rank, machine, injected, snapshot, exchange, seen.at(static_cast<std::size_t>(rank)));
        });
    for (std::thread& thread : threads) thread.join();
    return seen;
}

struct tally {
    std::size_t injected = 0;
    std::size_t thrown = 0;
    std::size_t problems = 0;
};

outcomes judge(const fault& injected, const std::string& snapshot, tally& counts) {
    const std::ptrdiff_t before = live_allocations;
    const outcomes seen = run_job(injected, snapshot);
    const bool leaked = live_allocations != before || counted_handle::alive.exchange(0) != 0;
    const auto complain = [&](std::string_view problem) {
        if (++counts.problems <= 20)
            fmt::print("with call {} or allocation {} failing on rank {}: {}\n", injected.call, injected.allocation,
                       injected.rank, problem);
    };
    if (leaked) complain("host memory or a handle leaked");
    for (const outcome& next : seen) {
        if (next.problem[0] != '\0') complain(next.problem.data());
        if (next.collective_error != seen[0].collective_error) complain("the ranks' errors differ");
    }
    if (injected.rank < 0) return seen;
    const outcome& victim = seen.at(static_cast<std::size_t>(injected.rank));
    if (victim.calls < injected.call || victim.allocations < injected.allocation) complain("it was never reached");
    ++counts.injected;
    counts.thrown += victim.errors > 0 ? 1 : 0;
    return seen;
}

} // namespace

// The array and nothrow forms call these.
void* operator new(std::size_t bytes) { return counted_new(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t unit) {
    return counted_new(bytes, static_cast<std::size_t>(unit));
}
void operator delete(void* memory) noexcept { counted_delete(memory); }
void operator delete(void* memory, std::size_t) noexcept { counted_delete(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { counted_delete(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { counted_delete(memory); }

int main(int argc, char** argv) {
    const std::size_t stride = argc > 1 ? std::max<std::size_t>(std::strtoul(argv[1], nullptr, 10), 1) : 1;
    ::clearenv(); // each variable is one more allocation, all alike
    const scratch_file snapshot;
    std::FILE* const real_stderr = std::exchange(stderr, std::fopen("/dev/null", "w")); // for the reports
    tally calls;
    tally host;
    const outcomes clean = judge({}, snapshot.path, calls);
    for (int rank = 0; rank < rank_count; ++rank) {
        const outcome& whole = clean.at(static_cast<std::size_t>(rank));
        if (whole.errors > 0) ++calls.problems;
        for (std::size_t call = 1; call <= whole.calls; ++call) judge({rank, call, 0}, snapshot.path, calls);
        for (std::size_t nth = 1; nth <= whole.allocations; ++nth)
            if (nth % stride == 0 || (nth > whole.work_begins && nth <= whole.work_ends))
                judge({rank, 0, nth}, snapshot.path, host);
    }
    std::fclose(std::exchange(stderr, real_stderr));
    fmt::print("{} backend calls failed ({} thrown), {} host allocations failed ({} thrown): {} problems\n",
               calls.injected, calls.thrown, host.injected, host.thrown, calls.problems + host.problems);
    return calls.problems + host.problems == 0 && calls.thrown > 0 && host.thrown > 0 ? 0 : 1;
}
