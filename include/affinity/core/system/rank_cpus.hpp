#pragma once

#include <affinity/core/system/environment.hpp>
#include <affinity/core/system/node.hpp>

namespace AFFINITY_NAMESPACE::detail {

// Weak, and under names of our own: null in a program with no OpenMP runtime, and no clash with <omp.h>.
[[gnu::weak, gnu::visibility("default")]] int openmp_place_count() __asm__("omp_get_num_places");
[[gnu::weak, gnu::visibility("default")]] int openmp_place_size(int place) __asm__("omp_get_place_num_procs");
[[gnu::weak, gnu::visibility("default")]] void openmp_place(int place, int* cpus) __asm__("omp_get_place_proc_ids");

/// The CPUs that the rank's threads run on, ascending. An OpenMP runtime that binds threads pins the first to one
/// place, libgomp even before `main`, so the calling thread's mask may be a small part of them.
[[nodiscard]] inline std::vector<int> rank_cpus(const environment& variables) {
    std::vector<int> cpus = allowed_cpus();
    // Asking starts the runtime, so ask only one that was told to bind.
    const bool binds = variables.has("OMP_PROC_BIND") || variables.has("OMP_PLACES") ||
                       variables.has("GOMP_CPU_AFFINITY") || variables.has("KMP_AFFINITY");
    if (!binds || &openmp_place_count == nullptr || &openmp_place_size == nullptr || &openmp_place == nullptr)
        return cpus;
    for (int place = 0; place < openmp_place_count(); ++place) {
        const std::size_t known = cpus.size();
        cpus.resize(known + static_cast<std::size_t>(openmp_place_size(place)));
        openmp_place(place, cpus.data() + known);
    }
    return sorted_set(cpus);
}

} // namespace AFFINITY_NAMESPACE::detail
