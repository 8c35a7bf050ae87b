#pragma once

// Start-up beside a bare cudaSetDevice. It forks its ranks, so it must run before this process touches CUDA.

#include "contender.hpp"
#include "team.hpp"

#include <affinity/all.hpp>

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

namespace bench {

/// The ms from forking `ranks` processes until the last has finished `start`. Nothing if one fails.
template <class Start>
std::optional<double> time_ranks(int ranks, Start start) {
    std::array<int, 2> finished{};
    std::array<int, 2> exit_signal{};
    if (::pipe(finished.data()) != 0 || ::pipe(exit_signal.data()) != 0) return std::nullopt;
    const double begin = now_ns();
    for (int rank = 0; rank < ranks; ++rank) {
        if (::fork() != 0) continue;
        ::close(exit_signal[1]);
        char good = 1;
        try {
            start();
        } catch (const std::exception&) {
            good = 0;
        }
        // A rank that left early would slow the others with its teardown.
        ::_exit(::write(finished[1], &good, 1) == 1 && ::read(exit_signal[0], &good, 1) == 0 ? 0 : 1);
    }
    ::close(finished[1]);
    char good = 1;
    for (int rank = 0; rank < ranks && good == 1; ++rank)
        if (::read(finished[0], &good, 1) != 1) good = 0;
    const double elapsed = (now_ns() - begin) / 1e6;
    for (const int end : {finished[0], exit_signal[0], exit_signal[1]}) ::close(end);
    while (::wait(nullptr) > 0) {
    }
    return good == 1 ? std::optional{elapsed} : std::nullopt;
}

/// The medians of alternating runs: bare, then through a context.
inline std::optional<std::pair<double, double>> time_startup(int ranks, int repeats) {
    const affinity::options meeting{.local_size = ranks, .meeting_name = fmt::format("benchmark {}", ::getpid())};
    std::vector<double> bare;
    std::vector<double> own;
    for (int repeat = 0; repeat < repeats; ++repeat) {
        const auto first = time_ranks(ranks, [] { check(cudaSetDevice(0)); });
        const auto second = time_ranks(ranks, [&] { const affinity::device_context<affinity::cuda> gpu{meeting}; });
        if (!first || !second) return std::nullopt;
        bare.push_back(*first);
        own.push_back(*second);
    }
    return std::pair{quantile(bare, 0.5), quantile(own, 0.5)};
}

} // namespace bench
