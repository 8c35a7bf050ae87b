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

/// Claims of other launches, on other GPUs of this node. Each has a lock of its own, as it would
/// in a process of its own.
class other_claims {
public:
    explicit other_claims(std::size_t count) : held_(count) {
        const affinity::rank_record here{.hostname = affinity::detail::host_name(),
                                         .boot_id = affinity::detail::boot_id()};
        for (affinity::detail::held_claim& each : held_) {
            each.slot.node = affinity::detail::claim_key(affinity::detail::node_key(here));
            each.slot.terms = {.gpu = count % 8, .memory = count % 8, .account = count, .group = count};
            --count;
            if (each.take(path_.c_str()) != 0) throw std::runtime_error{"a claim could not be taken"};
        }
    }
    other_claims(const other_claims&) = delete;
    other_claims& operator=(const other_claims&) = delete;
    ~other_claims() {
        for (affinity::detail::held_claim& each : held_) each.release();
    }

private:
    std::string path_ = affinity::detail::claims_path_in("", "");
    std::vector<affinity::detail::held_claim> held_;
};

/// The medians of alternating runs: bare, through a context with no claims, with them, and beside 1000 others.
inline std::optional<std::array<double, 4>> time_startup(int ranks, int repeats) {
    std::array<std::vector<double>, 4> times;
    for (int repeat = 0; repeat < repeats; ++repeat)
        for (std::size_t kind = 0; kind < times.size(); ++kind) {
            const affinity::options wishes{
                .local_size = ranks, .meeting_name = fmt::format("benchmark {}", ::getpid()), .claims = kind > 1};
            const other_claims beside{kind == 3 ? 1000U : 0U};
            const auto time = time_ranks(ranks, [&] {
                kind == 0 ? check(cudaSetDevice(0))
                          : static_cast<void>(affinity::device_context<affinity::cuda>{wishes});
            });
            if (!time) return std::nullopt;
            times.at(kind).push_back(*time);
        }
    return std::array{quantile(times[0], 0.5), quantile(times[1], 0.5), quantile(times[2], 0.5),
                      quantile(times[3], 0.5)};
}

} // namespace bench
