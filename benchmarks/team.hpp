#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <exception>
#include <stdexcept>
#include <thread>
#include <vector>

namespace bench {

inline double now_ns() {
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double quantile(std::vector<double> values, double fraction) {
    if (values.empty()) return 0;
    std::sort(values.begin(), values.end());
    return values[static_cast<std::size_t>(std::lround(fraction * static_cast<double>(values.size() - 1)))];
}

/// Threads that start their timed runs together. One's exception ends the others at their next barrier.
class team {
public:
    explicit team(std::size_t threads) : size{threads} {}

    template <class Body>
    void run(Body body) {
        std::exception_ptr first;
        std::vector<std::thread> threads;
        for (std::size_t number = 0; number < size; ++number)
            threads.emplace_back([&, number] {
                try {
                    body(number);
                } catch (...) {
                    if (!failed_.exchange(true)) first = std::current_exception();
                }
            });
        for (std::thread& thread : threads) thread.join();
        if (first) std::rethrow_exception(first);
    }

    void barrier() {
        const std::size_t everyone = (arrivals_++ / size + 1) * size;
        while (arrivals_ < everyone) {
            if (failed_) throw std::runtime_error{"another thread failed"};
            std::this_thread::yield();
        }
    }

    const std::size_t size;

private:
    std::atomic<std::size_t> arrivals_{0};
    std::atomic<bool> failed_{false};
};

/// Times five runs of 20 ms on each thread, after one to warm up. The result is the median run's ns per step.
class stopwatch {
public:
    explicit stopwatch(team& threads) : threads_{threads}, runs_(threads.size) {}

    /// `batch()` does a few steps and gives their number; `settle()` runs, untimed, before each run.
    template <class Batch, class Settle>
    void time(std::size_t thread, Batch batch, Settle settle) {
        for (std::size_t run = 0; run <= runs; ++run) {
            settle();
            threads_.barrier();
            std::size_t steps = 0;
            const double start = now_ns();
            double elapsed = 0;
            for (std::size_t batches = 1; elapsed < 20e6; elapsed = now_ns() - start) {
                for (std::size_t done = 0; done < batches; ++done) steps += batch();
                if (elapsed < 100e3) batches *= 2; // fast steps read the clock rarely
            }
            if (run > 0) runs_[thread].push_back({elapsed, static_cast<double>(steps)});
        }
    }

    [[nodiscard]] double median_ns() const {
        std::vector<double> means;
        for (std::size_t run = 0; run < runs; ++run) {
            tally all;
            for (const std::vector<tally>& thread : runs_)
                all = {all.ns + thread[run].ns, all.steps + thread[run].steps};
            means.push_back(all.ns / all.steps);
        }
        return quantile(means, 0.5);
    }

private:
    static constexpr std::size_t runs = 5;
    struct tally {
        double ns = 0, steps = 0;
    };

    team& threads_;
    std::vector<std::vector<tally>> runs_;
};

/// The ns of one call on each of `threads` threads. `prepare()` runs on the thread, and gives the call.
template <class Prepare>
double time_call(int threads, Prepare prepare) {
    team all{static_cast<std::size_t>(threads)};
    stopwatch watch{all};
    all.run([&](std::size_t thread) {
        const auto call = prepare();
        const auto batch = [&] {
            for (int repeat = 0; repeat < 16; ++repeat) {
                const auto value = call();
                __asm__ __volatile__("" : : "r"(value) : "memory"); // so that no part is hoisted out of the loop
            }
            return std::size_t{16};
        };
        watch.time(thread, batch, [] {});
    });
    return watch.median_ns();
}

} // namespace bench
