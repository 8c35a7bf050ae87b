#pragma once

// What the benchmark asks of each allocator.

#include "traces.hpp"

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

namespace bench {

inline void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    static_cast<void>(cudaGetLastError());
    throw std::runtime_error{cudaGetErrorString(status)};
}

enum class pattern {
    replay,      ///< each thread replays its trace
    whole,       ///< the same, timed in whole cycles, since a real program's steps are far from alike
    touch,       ///< the same as `replay`, with GPU work on every block
    hand_off,    ///< each thread's blocks are freed by the next thread
    application, ///< bind, allocate, a small GEMM, free
};

struct job {
    pattern kind = pattern::replay;
    std::vector<trace> traces{}; ///< one for each thread
    std::size_t budget = 0;      ///< 0 for all of the device
    std::size_t warm_up_steps = 0;
};

/// Times are for one allocation with its free, on one thread.
struct result {
    double median_ns = 0; ///< of five runs' means
    double p99_ns = 0;    ///< of single steps, clock included
    double held_over_live = 0;
};

/// In the order of the columns. A `copy` is affinity built another way, and a `floor` is no allocator at all.
enum class role { subject, copy, peer, floor };

/// The ns of an operation, by its name, for a number of threads or of lanes.
using timings = std::vector<std::pair<std::string, std::function<double(int)>>>;

/// Whatever an allocator lacks is left empty.
struct contender {
    std::string name;
    role part = role::peer;
    /// Throws where the allocator runs out of memory.
    std::function<result(const job&)> run{};
    /// The smallest budget in which the traces complete, up to twice their peak live memory.
    std::function<std::optional<std::size_t>(const job&)> smallest_budget{};
    /// `run`, for pinned host memory.
    std::function<result(const job&)> run_pinned{};
    timings by_threads{};
    timings by_lanes{};
};

inline std::vector<contender>& all_contenders() {
    static std::vector<contender> registered;
    return registered;
}

/// Each source file that the build includes adds its allocators with one of these.
struct registration {
    explicit registration(const std::vector<contender>& added) {
        all_contenders().insert(all_contenders().end(), added.begin(), added.end());
    }
};

} // namespace bench
