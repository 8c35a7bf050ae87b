#pragma once

// Environments as launchers leave them, each as NAME=value words.

#include <affinity/core/system/launcher.hpp>

#include <doctest/doctest.h>

#include <ostream>

/// Checks that a text holds a part, and shows the text if not.
#define CHECK_HOLDS(text, part)                                                                                        \
    do {                                                                                                               \
        const std::string whole_text{text};                                                                            \
        CHECK_MESSAGE(whole_text.find(part) != std::string::npos, whole_text);                                         \
    } while (false)

namespace support {

/// Of two words for one variable, the later counts.
inline affinity::detail::environment variables_of(std::string_view words) {
    affinity::detail::environment variables;
    for (const std::string_view word : affinity::detail::split(words, ' '))
        if (!word.empty()) variables.entries.emplace(variables.entries.begin(), word);
    return variables;
}

inline affinity::detail::launch launch_of(std::string_view words) {
    const auto variables = variables_of(words);
    return detect_launch(variables, resolved({}, variables));
}

/// "launcher rank/size", with '?' for what is unknown; or the message of the refusal.
inline std::string verdict(std::string_view words) {
    try {
        const affinity::detail::launch found = launch_of(words);
        const auto text = [](std::optional<int> number) { return number ? std::to_string(*number) : "?"; };
        return fmt::format("{} {}/{}", found.by != nullptr ? found.by->key : "none", text(found.local_rank),
                           text(found.local_size));
    } catch (const affinity::bad_option& failure) {
        return failure.what();
    }
}

inline std::string open_mpi(int rank, int size, std::string_view job = "1895497729") {
    return fmt::format(" OMPI_COMM_WORLD_LOCAL_RANK={0} OMPI_COMM_WORLD_LOCAL_SIZE={1} OMPI_COMM_WORLD_RANK={0} "
                       "OMPI_COMM_WORLD_SIZE={1} PMIX_RANK={0} PMIX_NAMESPACE={2} ",
                       rank, size, job);
}

inline std::string hydra(int rank, int size) {
    return fmt::format(" MPI_LOCALRANKID={0} MPI_LOCALNRANKS={1} PMI_RANK={0} PMI_SIZE={1} ", rank, size);
}

inline std::string torch_script(int rank, int size) {
    return fmt::format(" LOCAL_RANK={0} LOCAL_WORLD_SIZE={1} RANK={0} WORLD_SIZE={1} ", rank, size);
}

inline std::string torchrun(int rank, int size) {
    return torch_script(rank, size) + "TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=0 MASTER_PORT=29500 ";
}

inline std::string slurm_batch() {
    return " SLURM_JOB_ID=7 SLURM_LOCALID=0 SLURM_PROCID=0 SLURM_NODEID=0 SLURM_NTASKS=8 SLURM_TASKS_PER_NODE=8 ";
}

inline std::string slurm_step(int rank, int size) {
    return slurm_batch() + fmt::format("SLURM_STEP_ID=0 SLURM_LOCALID={0} SLURM_PROCID={0} SLURM_STEP_NUM_TASKS={1} "
                                       "SLURM_STEP_TASKS_PER_NODE={1} ",
                                       rank, size);
}

} // namespace support
