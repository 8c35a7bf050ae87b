#pragma once

#include <affinity/system/environment.hpp>

namespace AFFINITY_NAMESPACE::detail {

struct launcher;

/// What the launcher says about this process.
struct launch {
    const launcher* by = nullptr;    ///< null for a lone process, and where only the options speak
    std::optional<int> local_rank{}; ///< unknown in a meeting by name, where it is the order of arrival
    std::optional<int> local_size{};
    std::optional<int> world_rank{};
    std::optional<int> world_size{};
    std::string job{};    ///< the same for the ranks of one launch; may not tell two launches apart
    std::string source{}; ///< for the report: the launcher and the variable that gave the local rank
};

/// The variables of one launcher. An empty name is one that it does not have.
struct launcher {
    std::string_view key; ///< for `AFFINITY_LAUNCHER`
    std::string_view name;
    std::string_view local_rank;
    std::string_view local_size{};
    std::string_view world_rank{};
    std::string_view world_size{};
    std::array<std::string_view, 3> job{};
    bool job_is_unique = false; ///< otherwise the launcher's process on the node tells launches apart
    std::string_view marker{};  ///< must be set too, for this to be the launcher
    bool (*applies)(const environment&) = nullptr;
    std::optional<int> (*derive_local_size)(const environment&) = nullptr;
};

/// A launcher's number, or nothing where the variable is not set.
[[nodiscard]] inline std::optional<int> launcher_number(const environment& variables, std::string_view name, int least,
                                                        int most = INT32_MAX) {
    const auto text = variables.find(name);
    if (!text) return std::nullopt;
    const auto number = parse_number<int>(*text);
    if (!number || *number < least || *number > most)
        throw bad_option{fmt::format("{}={}: expected a whole number from {} to {} from the launcher. Correct or unset "
                                     "it, or name the right launcher (or none) in AFFINITY_LAUNCHER.",
                                     name, in_quotes(*text), least, most)};
    return number;
}

/// Batch scripts and interactive shells have step ids of their own: negative, or above 0xfffffff0.
[[nodiscard]] inline bool is_slurm_step(const environment& variables) {
    const auto step = parse_number<std::int64_t>(variables.find("SLURM_STEP_ID").value_or("0")).value_or(0);
    return step >= 0 && step <= 0xFFFFFFF0;
}

/// Entry `SLURM_NODEID` of a list such as "4(x2),3".
[[nodiscard]] inline std::optional<int> slurm_local_size(const environment& variables) {
    const std::string_view list = variables.find("SLURM_STEP_TASKS_PER_NODE").value_or("");
    const auto node = launcher_number(variables, "SLURM_NODEID", 0);
    if (!node && list.find(',') != std::string_view::npos) return std::nullopt;
    int nodes_left = node.value_or(0);
    for (const std::string_view run : split(list, ',')) {
        const auto open = run.find("(x");
        const std::string_view repeat = open == std::string_view::npos ? "1)" : trimmed(run.substr(open + 2));
        const int tasks = parse_number<int>(run.substr(0, open)).value_or(-1);
        const int nodes =
            repeat.ends_with(')') ? parse_number<int>(repeat.substr(0, repeat.size() - 1)).value_or(0) : 0;
        if (tasks < 0 || tasks > most_local_ranks || nodes < 1) break;
        if (nodes_left < nodes) return tasks;
        nodes_left -= nodes;
    }
    throw bad_option{fmt::format("SLURM_STEP_TASKS_PER_NODE={} is not a list such as 4(x2),3 with an entry for "
                                 "SLURM_NODEID={}. Correct or unset them, or set AFFINITY_LOCAL_SIZE.",
                                 in_quotes(list), node.value_or(0))};
}

/// Flux may lay tasks out unevenly, so only one node, or one task on each, is certain.
[[nodiscard]] inline std::optional<int> flux_local_size(const environment& variables) {
    const auto tasks = launcher_number(variables, "FLUX_JOB_SIZE", 1);
    const auto nodes = launcher_number(variables, "FLUX_JOB_NNODES", 1);
    if (nodes == 1 && tasks <= most_local_ranks) return tasks;
    return tasks && tasks == nodes ? std::optional{1} : std::nullopt;
}

[[nodiscard]] inline std::optional<int> cray_local_size(const environment& variables) {
    return launcher_number(variables, "PMI_LOCAL_SIZE", 1, most_local_ranks);
}

/// Innermost first. The environment has no nesting order, but schedulers start MPI launchers, and those torchrun.
// clang-format off
inline constexpr std::array launchers{
    launcher{.key = "torchrun", .name = "torchrun", .local_rank = "LOCAL_RANK", .local_size = "LOCAL_WORLD_SIZE",
             .world_rank = "RANK", .world_size = "WORLD_SIZE",
             .job = {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"},
             .marker = "TORCHELASTIC_RUN_ID"},
    launcher{.key = "openmpi", .name = "Open MPI", .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
             .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE", .world_rank = "OMPI_COMM_WORLD_RANK",
             .world_size = "OMPI_COMM_WORLD_SIZE", .job = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
             .job_is_unique = true},
    launcher{.key = "mvapich3", .name = "MVAPICH 3", .local_rank = "MVP_COMM_WORLD_LOCAL_RANK",
             .local_size = "MVP_COMM_WORLD_LOCAL_SIZE", .world_rank = "MVP_COMM_WORLD_RANK",
             .world_size = "MVP_COMM_WORLD_SIZE"},
    launcher{.key = "mvapich2", .name = "MVAPICH 2", .local_rank = "MV2_COMM_WORLD_LOCAL_RANK",
             .local_size = "MV2_COMM_WORLD_LOCAL_SIZE", .world_rank = "MV2_COMM_WORLD_RANK",
             .world_size = "MV2_COMM_WORLD_SIZE"},
    launcher{.key = "intel", .name = "Intel MPI", .local_rank = "MPI_LOCALRANKID", .local_size = "MPI_LOCALNRANKS",
             .world_rank = "PMI_RANK", .world_size = "PMI_SIZE", .job = {"I_MPI_HYDRA_UUID"}, .job_is_unique = true,
             .marker = "I_MPI_HYDRA_UUID"},
    launcher{.key = "hydra", .name = "MPICH Hydra", .local_rank = "MPI_LOCALRANKID", .local_size = "MPI_LOCALNRANKS",
             .world_rank = "PMI_RANK", .world_size = "PMI_SIZE"},
    launcher{.key = "flux", .name = "Flux", .local_rank = "FLUX_TASK_LOCAL_ID", .world_rank = "FLUX_TASK_RANK",
             .world_size = "FLUX_JOB_SIZE", .job = {"FLUX_JOB_ID", "FLUX_JOB_ID_PATH"}, .job_is_unique = true,
             .derive_local_size = flux_local_size},
    launcher{.key = "jsrun", .name = "LSF jsrun", .local_rank = "JSM_NAMESPACE_LOCAL_RANK",
             .local_size = "JSM_NAMESPACE_LOCAL_SIZE", .world_rank = "JSM_NAMESPACE_RANK",
             .world_size = "JSM_NAMESPACE_SIZE", .job = {"LSB_JOBID", "PMIX_NAMESPACE"}},
    launcher{.key = "pals", .name = "Cray PALS", .local_rank = "PALS_LOCAL_RANKID", .local_size = "PALS_LOCAL_SIZE",
             .world_rank = "PALS_RANKID", .world_size = "PMI_SIZE", .job = {"PALS_APID"}, .job_is_unique = true,
             // Slurm's Cray plugin sets the rank too, but never the size.
             .applies = [](const environment& variables) {
                 return variables.has("PALS_LOCAL_SIZE") || !variables.has("SLURM_STEP_TASKS_PER_NODE");
             },
             .derive_local_size = cray_local_size},
    launcher{.key = "slurm", .name = "Slurm", .local_rank = "SLURM_LOCALID", .world_rank = "SLURM_PROCID",
             .world_size = "SLURM_STEP_NUM_TASKS", .job = {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
             .job_is_unique = true, .marker = "SLURM_STEP_TASKS_PER_NODE", .applies = is_slurm_step,
             .derive_local_size = slurm_local_size},
};
// clang-format on

/// A variable that shows this process to be one of several, from a launcher that is not in the table.
[[nodiscard]] inline std::optional<std::string_view> sign_of_unknown_launcher(const environment& variables) {
    const auto number = [&](std::string_view name) { return parse_number<int>(variables.find(name).value_or("")); };
    for (const std::string_view size :
         {"PMI_SIZE", "PMI_LOCAL_SIZE", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MPIRUN_NPROCS", "MP_PROCS", "HOROVOD_SIZE"})
        if (number(size) > 1) return size;
    for (const std::string_view rank : {"PMIX_RANK", "PMI_RANK", "PMI_ID", "LOCAL_RANK", "ALPS_APP_PE", "MP_CHILD"})
        if (number(rank) > 0) return rank;
    // These launchers give no size, so their rank 0 cannot tell one from many. But `MPI_Init` of a lone Open MPI
    // process sets PMIX_RANK too.
    if (variables.has("PMIX_RANK") && !variables.has("OMPI_MCA_ess_singleton_isolated") &&
        variables.find("OMPI_MCA_ess") != "singleton" && !variables.has("OMPI_APP_CTX_NUM_PROCS"))
        return "PMIX_RANK";
    if (variables.has("ALPS_APP_PE")) return "ALPS_APP_PE";
    return std::nullopt;
}

[[nodiscard]] inline const launcher* find_launcher(const environment& variables, std::string_view forced) {
    if (forced.empty()) {
        for (const launcher& row : launchers)
            if (variables.has(row.local_rank) && (row.marker.empty() || variables.has(row.marker)) &&
                (row.applies == nullptr || row.applies(variables)))
                return &row;
        return nullptr;
    }
    const std::string key = lower_case(forced);
    if (key == "none") return nullptr;
    std::string keys;
    for (const launcher& row : launchers) {
        append_item(keys, ", ", row.key);
        if (row.key != key && lower_case(row.name) != key) continue;
        if (variables.has(row.local_rank)) return &row;
        throw bad_option{fmt::format("AFFINITY_LAUNCHER names {}, but {} is not set. Start the program with that "
                                     "launcher, or unset AFFINITY_LAUNCHER.",
                                     row.name, row.local_rank)};
    }
    throw bad_option{fmt::format("AFFINITY_LAUNCHER={}: no such launcher. Use {} or none.", in_quotes(forced), keys)};
}

[[nodiscard]] inline launch read_launcher(const launcher& row, const environment& variables,
                                          std::optional<int> given_size) {
    launch found{.by = &row,
                 .local_rank = launcher_number(variables, row.local_rank, 0, most_local_ranks - 1),
                 .local_size =
                     given_size ? given_size : launcher_number(variables, row.local_size, 1, most_local_ranks),
                 .world_rank = launcher_number(variables, row.world_rank, 0, INT32_MAX - most_local_ranks),
                 .world_size = launcher_number(variables, row.world_size, 1),
                 .source = fmt::format("{}, local rank from {}", row.name, row.local_rank)};
    if (!found.local_size && row.derive_local_size != nullptr) found.local_size = row.derive_local_size(variables);
    for (const std::string_view name : row.job)
        if (const auto value = variables.find(name)) append_item(found.job, "/", *value);
    return found;
}

/// Reads the innermost launcher's variables, unless the options say otherwise. Never guesses a local rank.
[[nodiscard]] inline launch detect_launch(const environment& variables, const options& wishes) {
    launch found{.local_rank = wishes.local_rank, .local_size = wishes.local_size};
    std::string_view rank_name = "AFFINITY_LOCAL_RANK";
    std::string_view size_name = "AFFINITY_LOCAL_SIZE";
    const bool named = !wishes.meeting_name.empty();
    if (wishes.local_size && (named || wishes.local_rank)) {
        found.source = wishes.local_rank ? "local rank from AFFINITY_LOCAL_RANK" : "local rank by order of arrival";
    } else if (const launcher* row = find_launcher(variables, wishes.launcher)) {
        found = read_launcher(*row, variables, wishes.local_size);
        rank_name = row->local_rank;
        if (!wishes.local_size) size_name = row->local_size.empty() ? row->marker : row->local_size;
    } else if (const auto sign = sign_of_unknown_launcher(variables); sign && wishes.launcher.empty()) {
        throw bad_option{fmt::format("{}={} suggests several ranks, but their launcher is unknown. Set "
                                     "AFFINITY_LOCAL_RANK and AFFINITY_LOCAL_SIZE, pass an MPI communicator, or set "
                                     "AFFINITY_LAUNCHER=none if this process is alone.",
                                     *sign, in_quotes(*variables.find(*sign)))};
    } else if (named || wishes.local_size > 1) {
        throw bad_option{"with no launcher, a meeting needs AFFINITY_LOCAL_SIZE, and either AFFINITY_MEETING_NAME or "
                         "AFFINITY_LOCAL_RANK. Set the one that is missing."};
    } else {
        return {.local_rank = 0, .local_size = 1};
    }
    if (found.local_rank && found.local_size && *found.local_rank >= *found.local_size)
        throw bad_option{fmt::format("{}={} is at odds with the local size of {} from {}. One of them is stale: unset "
                                     "it, or name the right launcher in AFFINITY_LAUNCHER.",
                                     rank_name, *found.local_rank, *found.local_size,
                                     size_name.empty() ? found.by->world_size : size_name)};
    return found;
}

[[nodiscard]] inline int required_local_size(const launch& found) {
    if (found.local_size) return *found.local_size;
    throw bad_option{fmt::format("{} does not say how many ranks this node has. Set AFFINITY_LOCAL_SIZE, or pass an "
                                 "MPI communicator.",
                                 found.by->name)};
}

} // namespace AFFINITY_NAMESPACE::detail
