#pragma once

#include "call.hpp"

#include <mpi.h>

#include <algorithm>
#include <memory>

namespace port {

/// The process's one context. Any rank may be the first to need it, so making it is not collective.
inline affinity_context* context() {
    static affinity_context* const shared = [] {
        affinity_context* made = nullptr;
        call(affinity_create, AFFINITY_FROM_LAUNCHER, 0, nullptr, &made);
        return made; // never destroyed, since the host's static objects may still hold memory at exit
    }();
    return shared;
}

/// Collective over the solver's ranks; MPI_COMM_NULL for a solver without MPI. Binds the threads, and divides each GPU
/// by what its ranks expect to need.
inline void share_gpus(MPI_Comm solver, std::size_t need) {
    affinity_context* const gpu = context();
    const bool alone = solver == MPI_COMM_NULL;
    call(affinity_exchange_to_verify, gpu, alone ? AFFINITY_SINGLE_PROCESS : AFFINITY_MPI_GROUP,
         alone ? 0 : MPI_Comm_c2f(solver), nullptr);
    call(affinity_exchange_budget_for, gpu, need);
#pragma omp parallel
    call(affinity_bind, gpu, 0);
}

/// Gives the cache and the idle handles back to the host program.
inline void trim() { call(affinity_trim, context()); }

/// One for each GiB, so that handles take a small part of a small budget.
inline int lanes_that_fit(int wanted) {
    std::size_t bytes = 0;
    call(affinity_available, context(), 0, &bytes);
    return std::max(1, std::min(wanted, static_cast<int>(bytes >> 30U)));
}

inline std::size_t largest_block() {
    std::size_t bytes = 0;
    call(affinity_largest_block, context(), 0, &bytes);
    return bytes;
}

inline void* allocate(std::size_t bytes) {
    void* block = nullptr;
    call(affinity_allocate, context(), 0, bytes, &block);
    return block;
}

inline void deallocate(void* block) { call(affinity_deallocate, context(), block); }

/// Owns a stream and its handles, which count against the budget and are reused after it is destroyed.
class lane {
public:
    lane() {
        affinity_lane* made = nullptr;
        call(affinity_make_lane, context(), 0, &made);
        lane_.reset(made);
    }

    /// For example, get<cublasHandle_t>(affinity_lane_blas).
    template <class Handle, class Function>
    Handle get(Function function) const {
        void* handle = nullptr;
        call(function, lane_.get(), &handle);
        return static_cast<Handle>(handle);
    }

private:
    std::unique_ptr<affinity_lane, void (*)(affinity_lane*)> lane_{nullptr, affinity_release};
};

} // namespace port
