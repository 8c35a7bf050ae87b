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

inline void must(cudaError_t status) {
    if (status == cudaSuccess) return;
    static_cast<void>(cudaGetLastError());
    throw std::runtime_error{cudaGetErrorString(status)};
}

enum class pattern {
    replay,      ///< each thread replays its trace
    touch,       ///< the same, with GPU work on every block
    hand_off,    ///< each thread's blocks are freed by the next thread
    application, ///< bind, allocate, a small GEMM, free
};

struct job {
    pattern kind = pattern::replay;
    std::vector<trace> traces{}; ///< one for each thread
    std::size_t budget = 0;      ///< 0 for all of the device
};

/// Times are for one allocation with its free, on one thread.
struct result {
    double median_ns = 0; ///< of five runs' means
    double p99_ns = 0;    ///< of single steps, clock included
    double held_over_live = 0;
};

struct contender {
    std::string name;
    /// Throws where the allocator runs out of memory. Empty where the allocator is not installed.
    std::function<result(const job&)> run{};
    /// The smallest budget in which the traces complete, up to twice their peak live memory.
    std::function<std::optional<std::size_t>(const job&)> smallest_budget{};
    /// Calls that bind a thread or fetch its handle, with their time in ns on that many threads.
    std::vector<std::pair<std::string, std::function<double(int)>>> calls{};
};

std::vector<contender> own_contenders();
std::vector<contender> runtime_contenders();
std::vector<contender> rmm_contenders();
std::vector<contender> torch_contenders();

} // namespace bench
