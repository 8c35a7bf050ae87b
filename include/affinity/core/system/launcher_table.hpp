#pragma once

#include <affinity/core/system/environment.hpp>

// The launchers that are known, and the variables of each. docs/launchers.md says how each row was checked.
namespace AFFINITY_NAMESPACE::detail {

enum class launcher_kind { framework, mpi, scheduler, script };

/// The variables of one launcher. An empty name is one that it does not have.
struct launcher {
    std::string_view key; ///< for `AFFINITY_LAUNCHER`
    std::string_view name;
    launcher_kind kind;
    std::string_view local_rank;
    std::string_view local_size{};
    std::string_view world_rank{};
    std::string_view world_size{};
    std::array<std::string_view, 3> job{};
    bool job_is_unique = false; ///< otherwise the launcher's process on the node tells launches apart
    std::string_view marker{};  ///< must be set too, for this to be the launcher
    bool (*applies)(const environment&) = nullptr;
    std::string_view size_hint{}; ///< the variable that `derive_local_size` reads, where `local_size` is not set
    std::optional<int> (*derive_local_size)(const environment&) = nullptr;
};

/// A launcher's number, or nothing where the variable is not set.
[[nodiscard]] inline std::optional<int> launcher_number(const environment& variables, std::string_view name, int least,
                                                        int most = INT32_MAX) {
    const auto text = variables.find(name);
    if (!text) return std::nullopt;
    const auto number = parse_number<int>(*text);
    if (!number || *number < least || *number > most)
        throw bad_option{formatted("{}={}: expected a whole number from {} to {} from the launcher. Correct or unset "
                                   "it, or name the right launcher (or none) in AFFINITY_LAUNCHER.",
                                   name, in_quotes(*text), least, most)};
    return number;
}

/// A batch script is local rank 0 with no step. It and an interactive shell may have a special step id instead:
/// negative, or above 0xfffffff0.
[[nodiscard]] inline bool is_slurm_step(const environment& variables) {
    if (const auto step = parse_number<std::int64_t>(variables.find("SLURM_STEP_ID").value_or("")))
        return *step >= 0 && *step <= 0xFFFFFFF0;
    const auto is_zero = [&](std::string_view name) {
        return parse_number<int>(variables.find(name).value_or("0")) == 0;
    };
    return variables.has("SLURM_STEP_TASKS_PER_NODE") || !is_zero("SLURM_LOCALID") || !is_zero("SLURM_PROCID");
}

/// Entry `SLURM_NODEID` of a list such as "4(x2),3".
[[nodiscard]] inline std::optional<int> slurm_local_size(const environment& variables) {
    const auto list = variables.find("SLURM_STEP_TASKS_PER_NODE");
    const auto node = launcher_number(variables, "SLURM_NODEID", 0);
    if (!list || (!node && list->find(',') != std::string_view::npos)) return std::nullopt;
    int nodes_left = node.value_or(0);
    for (const std::string_view run : split(*list, ',')) {
        const auto open = run.find("(x");
        const std::string_view repeat = open == std::string_view::npos ? "1)" : trimmed(run.substr(open + 2));
        const int tasks = parse_number<int>(run.substr(0, open)).value_or(-1);
        const int nodes =
            repeat.ends_with(')') ? parse_number<int>(repeat.substr(0, repeat.size() - 1)).value_or(0) : 0;
        if (tasks < 0 || tasks > most_local_ranks || nodes < 1) break;
        if (nodes_left < nodes) return tasks;
        nodes_left -= nodes;
    }
    throw bad_option{formatted("SLURM_STEP_TASKS_PER_NODE={} is not a list such as 4(x2),3 with an entry for "
                               "SLURM_NODEID={}. Correct or unset them, or set AFFINITY_LOCAL_SIZE.",
                               in_quotes(*list), node.value_or(0))};
}

/// Flux may lay tasks out unevenly, so only one node, or one task on each, is certain. `find_launch` asks
/// Flux about the rest.
[[nodiscard]] inline std::optional<int> flux_local_size(const environment& variables) {
    const auto nodes = launcher_number(variables, "FLUX_JOB_NNODES", 1);
    const auto tasks = launcher_number(variables, "FLUX_JOB_SIZE", 1, nodes == 1 ? most_local_ranks : INT32_MAX);
    if (nodes == 1) return tasks;
    return tasks && tasks == nodes ? std::optional{1} : std::nullopt;
}

/// Slurm's Cray plugin sets the rank of PALS too, but never its size.
[[nodiscard]] inline bool is_pals_itself(const environment& variables) {
    return variables.has("PALS_LOCAL_SIZE") || !variables.has("SLURM_STEP_TASKS_PER_NODE");
}

[[nodiscard]] inline std::optional<int> pals_local_size(const environment& variables) {
    return launcher_number(variables, "PMI_LOCAL_SIZE", 1, most_local_ranks);
}

/// HPE MPT exports no size, so its local rank 0 may be a whole job.
[[nodiscard]] inline bool is_mpt_with_several(const environment& variables) {
    return number_if_any(variables, "MPT_LRANK") != 0 || variables.has("AFFINITY_LOCAL_SIZE");
}

/// Innermost first. The environment has no nesting order, but schedulers start MPI launchers, and both start the
/// frameworks' launchers. Last come variables that scripts and libraries often copy from another launcher's.
// clang-format off
inline constexpr std::array launchers{
    launcher{.key = "torchrun", .name = "torchrun", .kind = launcher_kind::framework,
             .local_rank = "LOCAL_RANK", .local_size = "LOCAL_WORLD_SIZE",
             .world_rank = "RANK", .world_size = "WORLD_SIZE",
             .job = {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"},
             .marker = "TORCHELASTIC_RUN_ID"},
    launcher{.key = "deepspeed", .name = "DeepSpeed", .kind = launcher_kind::framework,
             .local_rank = "LOCAL_RANK", .local_size = "LOCAL_SIZE",
             .world_rank = "RANK", .world_size = "WORLD_SIZE",
             .job = {"MASTER_PORT"}, .marker = "CROSS_SIZE"},
    launcher{.key = "paddle", .name = "PaddlePaddle", .kind = launcher_kind::framework,
             .local_rank = "PADDLE_LOCAL_RANK", .local_size = "PADDLE_LOCAL_SIZE",
             .world_rank = "PADDLE_GLOBAL_RANK", .world_size = "PADDLE_GLOBAL_SIZE",
             .job = {"PADDLE_MASTER"}, .marker = "PADDLE_LOCAL_SIZE"},
    launcher{.key = "horovod", .name = "Horovod", .kind = launcher_kind::framework,
             .local_rank = "HOROVOD_LOCAL_RANK", .local_size = "HOROVOD_LOCAL_SIZE",
             .world_rank = "HOROVOD_RANK", .world_size = "HOROVOD_SIZE",
             .job = {"HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"}, .job_is_unique = true,
             .marker = "HOROVOD_LOCAL_SIZE"},
    launcher{.key = "openmpi", .name = "Open MPI", .kind = launcher_kind::mpi,
             .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK", .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
             .world_rank = "OMPI_COMM_WORLD_RANK", .world_size = "OMPI_COMM_WORLD_SIZE",
             .job = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}, .job_is_unique = true},
    launcher{.key = "mvapich3", .name = "MVAPICH 3", .kind = launcher_kind::mpi,
             .local_rank = "MVP_COMM_WORLD_LOCAL_RANK", .local_size = "MVP_COMM_WORLD_LOCAL_SIZE",
             .world_rank = "MVP_COMM_WORLD_RANK", .world_size = "MVP_COMM_WORLD_SIZE"},
    launcher{.key = "mvapich2", .name = "MVAPICH 2", .kind = launcher_kind::mpi,
             .local_rank = "MV2_COMM_WORLD_LOCAL_RANK", .local_size = "MV2_COMM_WORLD_LOCAL_SIZE",
             .world_rank = "MV2_COMM_WORLD_RANK", .world_size = "MV2_COMM_WORLD_SIZE"},
    launcher{.key = "intel", .name = "Intel MPI", .kind = launcher_kind::mpi,
             .local_rank = "MPI_LOCALRANKID", .local_size = "MPI_LOCALNRANKS",
             .world_rank = "PMI_RANK", .world_size = "PMI_SIZE",
             .job = {"I_MPI_HYDRA_UUID"}, .job_is_unique = true, .marker = "I_MPI_HYDRA_UUID"},
    launcher{.key = "hydra", .name = "MPICH Hydra", .kind = launcher_kind::mpi,
             .local_rank = "MPI_LOCALRANKID", .local_size = "MPI_LOCALNRANKS",
             .world_rank = "PMI_RANK", .world_size = "PMI_SIZE"},
    launcher{.key = "flux", .name = "Flux", .kind = launcher_kind::scheduler,
             .local_rank = "FLUX_TASK_LOCAL_ID", .world_rank = "FLUX_TASK_RANK", .world_size = "FLUX_JOB_SIZE",
             .job = {"FLUX_JOB_ID", "FLUX_JOB_ID_PATH"}, .job_is_unique = true,
             .size_hint = "FLUX_JOB_SIZE", .derive_local_size = flux_local_size},
    launcher{.key = "jsrun", .name = "LSF jsrun", .kind = launcher_kind::scheduler,
             .local_rank = "JSM_NAMESPACE_LOCAL_RANK", .local_size = "JSM_NAMESPACE_LOCAL_SIZE",
             .world_rank = "JSM_NAMESPACE_RANK", .world_size = "JSM_NAMESPACE_SIZE",
             .job = {"LSB_JOBID", "PMIX_NAMESPACE"}},
    launcher{.key = "pals", .name = "Cray PALS", .kind = launcher_kind::mpi,
             .local_rank = "PALS_LOCAL_RANKID", .local_size = "PALS_LOCAL_SIZE",
             .world_rank = "PALS_RANKID", .world_size = "PMI_SIZE",
             .job = {"PALS_APID"}, .job_is_unique = true, .applies = is_pals_itself,
             .size_hint = "PMI_LOCAL_SIZE", .derive_local_size = pals_local_size},
    launcher{.key = "slurm", .name = "Slurm", .kind = launcher_kind::scheduler,
             .local_rank = "SLURM_LOCALID", .world_rank = "SLURM_PROCID", .world_size = "SLURM_STEP_NUM_TASKS",
             .job = {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}, .job_is_unique = true,
             .applies = is_slurm_step,
             .size_hint = "SLURM_STEP_TASKS_PER_NODE", .derive_local_size = slurm_local_size},
    launcher{.key = "torch", .name = "torch-style launcher", .kind = launcher_kind::script,
             .local_rank = "LOCAL_RANK", .local_size = "LOCAL_WORLD_SIZE",
             .world_rank = "RANK", .world_size = "WORLD_SIZE",
             .job = {"MASTER_PORT"}, .marker = "LOCAL_WORLD_SIZE"},
    launcher{.key = "local_size", .name = "DeepSpeed-style launcher", .kind = launcher_kind::script,
             .local_rank = "LOCAL_RANK", .local_size = "LOCAL_SIZE",
             .world_rank = "RANK", .world_size = "WORLD_SIZE",
             .job = {"MASTER_PORT"}, .marker = "LOCAL_SIZE"},
    launcher{.key = "byteps", .name = "BytePS", .kind = launcher_kind::script,
             .local_rank = "BYTEPS_LOCAL_RANK", .local_size = "BYTEPS_LOCAL_SIZE", .marker = "BYTEPS_LOCAL_SIZE"},
    launcher{.key = "xla", .name = "PyTorch/XLA", .kind = launcher_kind::script,
             .local_rank = "PJRT_LOCAL_PROCESS_RANK", .local_size = "PJRT_LOCAL_PROCESS_COUNT",
             .marker = "PJRT_LOCAL_PROCESS_COUNT"},
    launcher{.key = "pmi", .name = "Cray PMI", .kind = launcher_kind::scheduler,
             .local_rank = "PMI_LOCAL_RANK", .local_size = "PMI_LOCAL_SIZE",
             .world_rank = "PMI_RANK", .world_size = "PMI_SIZE", .marker = "PMI_LOCAL_SIZE"},
    launcher{.key = "mpt", .name = "HPE MPT", .kind = launcher_kind::mpi,
             .local_rank = "MPT_LRANK", .applies = is_mpt_with_several},
};
// clang-format on

/// A rank and a size that show a launcher which no row matches, or one whose other variables were lost.
struct rank_variables {
    std::string_view rank;
    std::string_view size;
};

inline constexpr std::array generic_rank_variables{
    rank_variables{"PMI_RANK", "PMI_SIZE"},
    rank_variables{"PMI_LOCAL_RANK", "PMI_LOCAL_SIZE"},
    rank_variables{"PMI_ID", "MPIRUN_NPROCS"},
    rank_variables{"PMIX_RANK", ""},
    rank_variables{"LOCAL_RANK", "WORLD_SIZE"},
    rank_variables{"", "LOCAL_WORLD_SIZE"},
    rank_variables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    rank_variables{"", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    rank_variables{"", "MPI_LOCALNRANKS"},
    rank_variables{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    rank_variables{"MVP_COMM_WORLD_RANK", "MVP_COMM_WORLD_SIZE"},
    rank_variables{"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    rank_variables{"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
    rank_variables{"PALS_RANKID", "PMI_SIZE"},
    rank_variables{"HOROVOD_RANK", "HOROVOD_SIZE"},
    rank_variables{"MP_CHILD", "MP_PROCS"},
    rank_variables{"ALPS_APP_PE", ""},
};

} // namespace AFFINITY_NAMESPACE::detail
