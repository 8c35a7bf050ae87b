#pragma once

// Runs the workloads on one allocator, with its calls inlined. An allocator `A` has:
//   A{budget, threads};  a.peak_held();  A::worker{a}, made on the thread that uses it;
//   worker.allocate(bytes), .deallocate(pointer, bytes), .stream(), and .iterate(body), which binds the thread as a
//   program would and calls body(allocator, cuBLAS handle).

#include "contender.hpp"
#include "team.hpp"

#include <cublas_v2.h>

#include <array>
#include <deque>

namespace bench {

/// A peer's thread: its own stream and, made once and kept, its own cuBLAS handle.
template <class Worker>
class peer_worker {
public:
    peer_worker() {
        check(cudaSetDevice(0));
        check(cudaStreamCreate(&stream_));
    }
    peer_worker(const peer_worker&) = delete;
    peer_worker& operator=(const peer_worker&) = delete;
    ~peer_worker() {
        static_cast<void>(cudaStreamSynchronize(stream_));
        if (handle_ != nullptr) cublasDestroy(handle_);
        static_cast<void>(cudaStreamDestroy(stream_));
    }

    [[nodiscard]] cudaStream_t stream() const { return stream_; }

    template <class Body>
    void iterate(Body body) {
        check(cudaSetDevice(0));
        body(static_cast<Worker&>(*this), handle());
    }

protected:
    cublasHandle_t handle() {
        if (handle_ == nullptr && (cublasCreate(&handle_) != CUBLAS_STATUS_SUCCESS ||
                                   cublasSetStream(handle_, stream_) != CUBLAS_STATUS_SUCCESS))
            throw std::runtime_error{"no cuBLAS handle"};
        return handle_;
    }

private:
    cudaStream_t stream_{};
    cublasHandle_t handle_{};
};

struct live_block {
    void* pointer = nullptr;
    std::size_t bytes = 0;
};

/// What one thread shows the others: its live bytes, and a queue of blocks for the next thread to free.
struct alignas(128) hand_off_queue {
    static constexpr std::size_t capacity = 64;
    std::atomic<std::ptrdiff_t> live{0};
    alignas(128) std::atomic<std::size_t> sent{0};
    alignas(128) std::atomic<std::size_t> taken{0};
    alignas(128) std::array<live_block, capacity> blocks{};
};

/// One thread's place in its trace. Each kind of step gives the number of allocations that it made.
template <class Worker>
class player {
public:
    player(Worker& worker, const trace& steps, hand_off_queue& own, hand_off_queue& previous)
        : worker_{worker}, trace_{steps}, own_{own}, previous_{previous}, slots_(steps.slots) {}
    player(const player&) = delete;
    player& operator=(const player&) = delete;
    ~player() {
        for (const live_block& block : slots_)
            if (block.pointer != nullptr) free(block);
    }

    void begin() {
        for (const operation& next : trace_.prologue) slots_[next.slot] = allocate(next.bytes);
    }

    template <pattern Kind>
    std::size_t step() {
        if constexpr (Kind == pattern::hand_off) return hand_off();
        if constexpr (Kind == pattern::application) return multiply();
        operation next = advance();
        for (; next.bytes == 0; next = advance()) free(std::exchange(slots_[next.slot], {}));
        slots_[next.slot] = allocate(next.bytes);
        if constexpr (Kind == pattern::touch)
            check(cudaMemsetAsync(slots_[next.slot].pointer, 1, 256, worker_.stream()));
        return 1;
    }

    /// Frees what the previous thread has sent, but for `kept` blocks.
    void receive(std::size_t kept) {
        const std::size_t sent = previous_.sent.load(std::memory_order_acquire);
        for (std::size_t taken = previous_.taken; sent - taken > kept;
             previous_.taken.store(taken, std::memory_order_release))
            free(previous_.blocks[taken++ % hand_off_queue::capacity]);
    }

private:
    operation advance() {
        if (position_ == trace_.cycle.size()) position_ = 0;
        return trace_.cycle[position_++];
    }
    void count(std::ptrdiff_t bytes) {
        own_.live.store(own_.live.load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
    }
    live_block allocate(std::size_t bytes) {
        const live_block made{worker_.allocate(bytes), bytes};
        count(static_cast<std::ptrdiff_t>(bytes));
        return made;
    }
    void free(live_block block) {
        count(-static_cast<std::ptrdiff_t>(block.bytes));
        worker_.deallocate(block.pointer, block.bytes);
    }

    std::size_t hand_off() {
        receive(hand_off_queue::capacity / 2);
        const std::size_t sent = own_.sent.load(std::memory_order_relaxed);
        if (sent - own_.taken.load(std::memory_order_acquire) == hand_off_queue::capacity) return 0;
        operation next = advance();
        while (next.bytes == 0) next = advance();
        own_.blocks[sent % hand_off_queue::capacity] = allocate(next.bytes);
        own_.sent.store(sent + 1, std::memory_order_release);
        return 1;
    }

    std::size_t multiply() {
        worker_.iterate([](auto& memory, cublasHandle_t handle) {
            constexpr int order = 32;
            constexpr std::size_t bytes = sizeof(double) * order * order;
            const std::array matrices{memory.allocate(bytes), memory.allocate(bytes), memory.allocate(bytes)};
            const auto at = [&](std::size_t index) { return static_cast<double*>(matrices[index]); };
            const double one = 1;
            const double zero = 0;
            if (cublasDgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, order, order, order, &one, at(0), order, at(1), order,
                            &zero, at(2), order) != CUBLAS_STATUS_SUCCESS)
                throw std::runtime_error{"cublasDgemm failed"};
            for (void* matrix : matrices) memory.deallocate(matrix, bytes);
        });
        return 1;
    }

    Worker& worker_;
    const trace& trace_;
    hand_off_queue& own_;
    hand_off_queue& previous_;
    std::vector<live_block> slots_;
    std::size_t position_ = 0;
};

inline std::ptrdiff_t live_bytes(std::span<const hand_off_queue> queues) {
    std::ptrdiff_t bytes = 0;
    for (const hand_off_queue& queue : queues) bytes += queue.live.load(std::memory_order_relaxed);
    return bytes;
}

/// The timed runs, then 30 ms in which each step is timed by itself and the live memory of all threads is sampled.
/// Sampling can only miss a peak, so it never flatters the ratio of held to live memory.
template <class Allocator, pattern Kind>
result run_pattern(const job& work) {
    const std::size_t threads = work.traces.size();
    Allocator allocator{work.budget, threads};
    team all{threads};
    stopwatch watch{all};
    std::vector<hand_off_queue> queues(threads);
    std::vector<std::vector<double>> steps(threads);
    std::vector<double> peaks(threads);
    all.run([&](std::size_t thread) {
        typename Allocator::worker worker{allocator};
        player own{worker, work.traces[thread], queues[thread], queues[(thread + threads - 1) % threads]};
        if (Kind == pattern::replay || Kind == pattern::touch) own.begin();
        if (Kind == pattern::application) own.template step<Kind>(); // makes the handle, and loads the kernel
        for (std::size_t step = 0; step < work.warm_up_steps; ++step) own.template step<Kind>();
        const std::size_t steps_at_once = Kind == pattern::whole ? allocations_in(work.traces[thread]) : 1;
        const auto batch = [&] {
            if constexpr (Kind != pattern::whole) return own.template step<Kind>();
            for (std::size_t step = 0; step < steps_at_once; ++step) own.template step<Kind>();
            return steps_at_once;
        };
        const auto settle = [&] { check(cudaStreamSynchronize(worker.stream())); };
        watch.time(thread, batch, settle);
        settle();
        all.barrier();
        std::vector<double> times;
        std::ptrdiff_t peak = 0;
        for (double start = now_ns(), end = start + 30e6;
             start < end || (Kind == pattern::whole && times.size() < steps_at_once); start = now_ns()) {
            if (own.template step<Kind>() > 0) times.push_back(now_ns() - start);
            if (times.size() % std::min<std::size_t>(threads, 8) == 0) peak = std::max(peak, live_bytes(queues));
        }
        steps[thread] = std::move(times);
        peaks[thread] = static_cast<double>(peak);
        all.barrier();
        own.receive(0);
        all.barrier();
    });
    for (std::size_t thread = 1; thread < threads; ++thread)
        steps[0].insert(steps[0].end(), steps[thread].begin(), steps[thread].end());
    const double peak_live = quantile(peaks, 1);
    return {watch.median_ns(), quantile(steps[0], 0.99),
            peak_live > 0 ? static_cast<double>(allocator.peak_held()) / peak_live : 0};
}

template <class Allocator>
result run_job(const job& work) {
    switch (work.kind) {
    case pattern::whole: return run_pattern<Allocator, pattern::whole>(work);
    case pattern::touch: return run_pattern<Allocator, pattern::touch>(work);
    case pattern::hand_off: return run_pattern<Allocator, pattern::hand_off>(work);
    case pattern::application: return run_pattern<Allocator, pattern::application>(work);
    default: return run_pattern<Allocator, pattern::replay>(work);
    }
}

/// Plays 2,048 steps of each trace, or a recorded one whole. The traces take turns on one thread, so that every
/// allocator sees the same order. Gives the peak live bytes, and throws where memory runs out.
template <class Allocator>
std::size_t take_turns(const job& work, Allocator& allocator) {
    const std::size_t threads = work.traces.size();
    std::vector<hand_off_queue> queues(threads);
    std::deque<typename Allocator::worker> workers;
    std::deque<player<typename Allocator::worker>> players;
    for (std::size_t thread = 0; thread < threads; ++thread)
        players.emplace_back(workers.emplace_back(allocator), work.traces[thread], queues[thread],
                             queues[(thread + threads - 1) % threads]);
    const auto finish = [&] {
        for (auto& next : players) next.receive(0);
    };
    std::ptrdiff_t peak = 0;
    try {
        if (work.kind != pattern::hand_off)
            for (auto& next : players) next.begin();
        const std::size_t rounds = work.kind == pattern::whole ? allocations_in(work.traces.front()) : 2048;
        for (std::size_t round = 0; round < rounds; ++round) {
            for (auto& next : players) {
                work.kind == pattern::hand_off ? next.template step<pattern::hand_off>()
                                               : next.template step<pattern::replay>();
                peak = std::max(peak, live_bytes(queues));
            }
        }
    } catch (const std::exception&) {
        finish();
        throw;
    }
    finish();
    return static_cast<std::size_t>(peak);
}

/// Allocates nothing, so that a trace can be played for its figures alone.
struct no_allocator {
    struct worker {
        explicit worker(no_allocator& owner) : allocator{owner} {}
        [[nodiscard]] void* allocate(std::size_t /*bytes*/) const { return &allocator; }
        static void deallocate(void* /*pointer*/, std::size_t /*bytes*/) {}
        no_allocator& allocator;
    };
};

inline std::size_t peak_live_bytes(const job& work) {
    no_allocator nothing;
    return take_turns(work, nothing);
}

/// By bisection over the percentages of the budget that the peak would fill, from 50 to 100.
template <class Allocator>
std::optional<std::size_t> smallest_budget(const job& work) {
    constexpr std::size_t unit = 2 * mib;
    const std::size_t peak = peak_live_bytes(work);
    const auto budget_at = [&](std::size_t percent) { return peak * 100 / percent / unit * unit; };
    std::size_t works = 49, fails = 100;
    while (fails - works > 1) {
        const std::size_t middle = (fails + works) / 2;
        try {
            Allocator allocator{budget_at(middle), work.traces.size()};
            take_turns(work, allocator);
            if constexpr (requires { allocator.require_within_budget(); }) allocator.require_within_budget();
            works = middle;
        } catch (const std::exception&) {
            fails = middle;
        }
    }
    return works >= 50 ? std::optional{budget_at(works)} : std::nullopt;
}

template <class Allocator>
contender contender_for(std::string name, role part = role::peer) {
    return {std::move(name), part, run_job<Allocator>, smallest_budget<Allocator>};
}

} // namespace bench
