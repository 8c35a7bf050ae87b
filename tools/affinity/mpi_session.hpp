#pragma once

#include "mpi_launch.hpp"

#include <affinity/adapters/mpi.hpp>

namespace affinity::command {

/// MPI for the length of a scope.
class mpi_session {
public:
#if defined(OPEN_MPI)
    static constexpr mpi_family family = mpi_family::open_mpi;
#else
    static constexpr mpi_family family = mpi_family::mpich;
#endif

    mpi_session() { detail::check_mpi(MPI_Init(nullptr, nullptr), "MPI_Init"); }
    mpi_session(const mpi_session&) = delete;
    mpi_session& operator=(const mpi_session&) = delete;
    ~mpi_session() { MPI_Finalize(); }

    /// False where MPI did not understand the launcher, and made this rank a job of its own.
    [[nodiscard]] static bool has_joined(const detail::environment& variables, const options& settings) {
        int size = 0;
        MPI_Comm_size(MPI_COMM_WORLD, &size);
        if (size > 1) return true;
        const detail::launch found = detail::launch_of_process(variables, settings);
        return found.world_size.value_or(1) == 1 && found.local_size.value_or(1) == 1;
    }
};

} // namespace affinity::command
