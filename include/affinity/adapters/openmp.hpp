#pragma once

#include <affinity/api/device_context.hpp>

#include <omp.h>

#include <atomic>
#include <exception>

namespace AFFINITY_NAMESPACE {

/// Runs `body(lane)` on each thread of an OpenMP team, in a lane on that thread's device. The first exception is
/// rethrown after the region. If any thread gets no lane, no body runs, so a body may contain barriers and `omp for`;
/// but as always in OpenMP, an exception must not leave such a construct, or skip a barrier that others wait at.
template <backend Backend, std::invocable<lane<Backend>&> Body>
void parallel(const device_context<Backend>& gpu, int threads, Body&& body) {
    if (threads < 1) throw usage_error{"a team needs at least one thread. Pass 1 or more, or leave the count out."};
    std::exception_ptr first;
    std::atomic<bool> failed{false};
    std::atomic<bool> all_have_lanes{true};
    const auto guarded = [&](auto&& step) {
        try {
            step();
            return true;
        } catch (...) {
            if (!failed.exchange(true)) first = std::current_exception();
            return false;
        }
    };
#pragma omp parallel num_threads(threads)
    {
        lane<Backend> own;
        if (!guarded([&] { own = gpu.acquire(gpu.device_of_thread(omp_get_thread_num())); })) all_have_lanes = false;
#pragma omp barrier
        if (all_have_lanes) guarded([&] { body(own); });
            // Tasks that the body left behind run here, while the lanes are still held.
#pragma omp barrier
    }
    if (first) std::rethrow_exception(first);
}

/// With OpenMP's default number of threads.
template <backend Backend, std::invocable<lane<Backend>&> Body>
void parallel(const device_context<Backend>& gpu, Body&& body) {
    parallel(gpu, omp_get_max_threads(), std::forward<Body>(body));
}

} // namespace AFFINITY_NAMESPACE
