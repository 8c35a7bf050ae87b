#pragma once

#include <affinity/all.hpp>

namespace example {

/// Collective: whether any rank of the job sees a GPU. A rank that is to `simulate` asks no driver.
template <class Backend>
bool job_has_gpu(bool simulate) {
    int devices = 0;
    try {
        if (!simulate) devices = static_cast<int>(Backend{}.devices().size());
    } catch (const affinity::no_device&) { // no driver
    }
    MPI_Allreduce(MPI_IN_PLACE, &devices, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return devices > 0;
}

} // namespace example
