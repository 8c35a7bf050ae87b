#pragma once

// Simulated machines for tests, and a way to run their ranks as threads.

#include <affinity/all.hpp>

#include <exception>
#include <functional>
#include <thread>

namespace support {

using affinity::detail::gib;
using affinity::detail::kib;
using affinity::detail::mib;
using context = affinity::device_context<affinity::simulated>;

/// The node's physical GPU `number`, as a rank that calls it `ordinal` lists it.
inline affinity::device_info gpu(int number, int ordinal, std::size_t bytes = 16 * gib) {
    return {.ordinal = ordinal,
            .uuid = fmt::format("GPU-{:08x}", number + 1),
            .pci = fmt::format("0000:{:02x}:00.0", number + 1),
            .total_bytes = bytes};
}

/// One node, where rank r sees the physical GPUs `visible[r]`, in that order.
inline affinity::snapshot node_seeing(const std::vector<std::vector<int>>& visible, std::size_t bytes = 16 * gib) {
    affinity::snapshot job;
    for (const std::vector<int>& numbers : visible) {
        affinity::rank_record record{.rank = static_cast<int>(job.ranks.size()), .hostname = "n1"};
        for (const int number : numbers)
            record.devices.push_back(gpu(number, static_cast<int>(record.devices.size()), bytes));
        job.ranks.push_back(record);
    }
    return job;
}

/// A lone rank that sees `gpus` GPUs.
inline affinity::simulated lone_process(int gpus = 1, const affinity::simulation& behaviour = {}) {
    std::vector<int> numbers;
    for (int number = 0; number < gpus; ++number) numbers.push_back(number);
    return affinity::simulated_machine{node_seeing({numbers}), behaviour}.process(0);
}

/// Runs `body(rank, group)` on `ranks` threads, and rethrows the lowest rank's exception.
inline void run_ranks(int ranks, const std::function<void(int, const affinity::callback_group&)>& body) {
    const std::vector<affinity::callback_group> groups = affinity::thread_groups(ranks);
    std::vector<std::exception_ptr> failures(groups.size());
    std::vector<std::thread> threads;
    for (std::size_t rank = 0; rank < groups.size(); ++rank)
        threads.emplace_back([&, rank] {
            try {
                body(static_cast<int>(rank), groups[rank]);
            } catch (...) {
                failures[rank] = std::current_exception();
            }
        });
    for (std::thread& thread : threads) thread.join();
    for (const std::exception_ptr& failure : failures)
        if (failure) std::rethrow_exception(failure);
}

/// The message of the `Error` that `step` throws; "nothing was thrown" otherwise.
template <class Error, class Step>
std::string message_of(Step step) {
    try {
        static_cast<void>(step());
    } catch (const Error& failure) {
        return failure.what();
    }
    return "nothing was thrown";
}

} // namespace support
