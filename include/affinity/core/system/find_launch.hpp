#pragma once

#include <affinity/core/system/command_output.hpp>
#include <affinity/core/system/job_key.hpp>
#include <affinity/core/system/torchrun_agents.hpp>

// What `detect_launch` cannot learn from the variables alone.
namespace AFFINITY_NAMESPACE::detail {

/// Whether this process was typed into the shell of `srun --pty`, and so has no other ranks. The step's variables
/// cannot tell: they are the same when every task runs the program, and an inner `srun` passes SLURM_PTY_PORT on.
/// But only the first task of that very step has a terminal, and an interactive shell puts each command in a process
/// group of its own.
[[nodiscard]] inline bool typed_into_slurm_shell(const environment& variables, const std::string& root = "") {
    if (!variables.has("SLURM_PTY_PORT") || number_if_any(variables, "SLURM_PROCID") != 0) return false;
    const auto task_process = number_if_any(variables, "SLURM_TASK_PID");
    // With no process to look at, the job's first step is taken to be the shell, and later ones to be started from it.
    if (!task_process) return number_if_any(variables, "SLURM_STEP_ID") == 0;
    const process_status own = own_status(root);
    const process_status task = status_of(*task_process, root).value_or(own); // a container may hide it
    return task.has_terminal && own.group != task.session;
}

/// `detect_launch`, and the check for an interactive Slurm shell. It never waits.
[[nodiscard]] inline launch launch_of_process(const environment& variables, const options& settings) {
    launch found = detect_launch(variables, settings);
    if (!found.is_by("slurm") || settings.local_size || !typed_into_slurm_shell(variables)) return found;
    found.local_size = 1;
    found.world_size.reset();
    found.source = "Slurm, alone in the shell of srun --pty";
    return find_nested_launch(found, variables);
}

/// Flux exports no local size, but knows which node each task is on.
[[nodiscard]] inline int ask_flux_for_local_size(const launch& found, const environment& variables, double timeout) {
    const double deadline = monotonic_seconds() + timeout;
    const std::string job{trimmed(variables.find("FLUX_JOB_ID").value_or(""))};
    const auto ask = [&](const std::string& question, int least, int most) {
        const std::string output = command_output({"flux", "job", "taskmap", question, job}, deadline);
        const auto number = parse_number<int>(split(trimmed(output), '\n').back()); // after any warnings
        if (number && *number >= least && *number <= most) return *number;
        throw bad_option{
            formatted("Flux exports no count of this node's ranks, and `flux job taskmap {} {}` gave {}. "
                      "Put the flux command on PATH, set AFFINITY_LOCAL_SIZE, or pass an MPI communicator.",
                      question, printable(job), in_quotes(trimmed(output)))};
    };
    const int node = ask(formatted("--nodeid={}", found.world_rank.value_or(0)), 0, INT32_MAX);
    return ask(formatted("--ntasks={}", node), found.local_rank.value_or(0) + 1, most_local_ranks);
}

/// The count of an `affinity exec` that ran inside this launch, and otherwise 0. One that started the launcher itself
/// knew nothing of these ranks.
[[nodiscard]] inline int sharers_counted_by_exec(const launch& found, const environment& variables, int parent,
                                                 const std::string& root = "") {
    constexpr std::string_view name = "AFFINITY_SHARING_COUNT";
    const int sharers = number_if_any(variables, name).value_or(0);
    if (sharers < 1 || number_if_any(variables, "AFFINITY_LOCAL_RANK") != found.local_rank) return 0;
    const auto process = launcher_process(rank_entries(found, variables), parent, root);
    return process && environment_of(process->number, root).has(name) ? 0 : sharers;
}

/// All that can be learnt about this process's launch. It may run `flux`, or wait a second for other torchrun agents.
[[nodiscard]] inline launch find_launch(const environment& variables, const options& settings) {
    launch found = launch_of_process(variables, settings);
    if (found.is_by("flux") && !found.local_size && found.world_rank && variables.has("FLUX_JOB_ID"))
        found.local_size = ask_flux_for_local_size(found, variables, settings.timeout);
    const int agents = number_if_any(variables, "GROUP_WORLD_SIZE").value_or(1);
    if (found.is_by("torchrun") && agents > 1 && !settings.local_size && settings.meeting_name.empty())
        found = joined_with(found, await_agents(variables, static_cast<std::size_t>(agents)), variables);
    found.exec_sharers = sharers_counted_by_exec(found, variables, ::getppid());
    return found;
}

} // namespace AFFINITY_NAMESPACE::detail
