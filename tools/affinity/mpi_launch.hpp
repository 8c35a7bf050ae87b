#pragma once

#include <affinity/core/system/find_launch.hpp>

namespace affinity::command {

enum class mpi_family { open_mpi, mpich };

/// Whether `MPI_Init` of that family would join this process to its job. Where it would not, it aborts, or makes each
/// rank a job of its own.
[[nodiscard]] inline bool can_join_mpi(mpi_family family, const detail::environment& variables,
                                       const options& settings) {
    const bool pmix = std::any_of(variables.entries.begin(), variables.entries.end(),
                                  [](const std::string& entry) { return entry.starts_with("PMIX_SERVER_URI"); });
    const bool pmi = variables.has("PMI_FD") || variables.has("PMI_PORT") || variables.has("PALS_APID");
    const bool has_server = pmix || (family == mpi_family::mpich && pmi);
    if (!has_server || detail::gives_launch(settings) || detail::lower_case(settings.launcher) == "none") return false;
    const detail::launcher* innermost = detail::find_launcher(variables, settings.launcher);
    const std::string_view key = innermost != nullptr ? innermost->key : "";
    if (key == "torchrun") return false; // the server is an outer launcher's, whose one rank is the agent
    if (key == "slurm" && detail::typed_into_slurm_shell(variables)) return false; // the other tasks will never join
    if (key == "openmpi") return family == mpi_family::open_mpi;
    if (key == "hydra" || key == "intel" || key.starts_with("mvapich")) return family == mpi_family::mpich && pmi;
    return true;
}

} // namespace affinity::command
