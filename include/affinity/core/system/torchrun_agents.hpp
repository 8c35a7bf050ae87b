#pragma once

#include <affinity/core/system/launcher.hpp>
#include <affinity/core/system/node.hpp>
#include <affinity/core/system/process.hpp>
#include <affinity/detail/thread.hpp>

// One torchrun job may have several agents on one machine. Each numbers its workers from 0, as if it were a node.
namespace AFFINITY_NAMESPACE::detail {

struct torchrun_agent {
    int group_rank = 0;
    int workers = 0;
    process_id process{};
    process_id first_worker{};
    std::string settings{}; ///< its masks and meeting directory
};

/// This job's agents that have started a worker on this machine, by group rank.
[[nodiscard]] inline std::vector<torchrun_agent> visible_agents(const environment& own, const std::string& root = "") {
    const auto in_job = [&](const environment& other) {
        constexpr std::array names{"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT",
                                   "WORLD_SIZE"};
        return other.has("LOCAL_RANK") &&
               std::all_of(names.begin(), names.end(), [&](auto name) { return other.find(name) == own.find(name); });
    };
    std::vector<torchrun_agent> agents;
    for (const std::string& name : folder_entries(root + "/proc")) {
        const int process = parse_number<int>(name).value_or(0);
        const environment variables = environment_of(process, root);
        if (!in_job(variables)) continue;
        const auto worker = status_of(process, root);
        if (!worker) continue;
        const auto parent = status_of(worker->parent, root);
        const auto group_rank = number_if_any(variables, "GROUP_RANK");
        const int workers = number_if_any(variables, "LOCAL_WORLD_SIZE").value_or(0);
        if (!parent || !group_rank || workers < 1 || workers > most_local_ranks) continue;
        const environment inherited = environment_of(worker->parent, root);
        // A worker's own children have its variables too, and process 1 adopts those that a killed job leaves.
        if (in_job(inherited) || (worker->parent == 1 && group_rank != number_if_any(own, "GROUP_RANK"))) continue;
        const auto next = std::find_if(agents.begin(), agents.end(),
                                       [&](const torchrun_agent& agent) { return agent.group_rank >= *group_rank; });
        if (next != agents.end() && next->group_rank == *group_rank) continue;
        agents.insert(next,
                      {*group_rank, workers, parent->id, worker->id,
                       visibility_masks(inherited).append(variables.find("AFFINITY_MEETING_DIRECTORY").value_or(""))});
    }
    return agents;
}

[[nodiscard]] inline const torchrun_agent* own_agent(std::span<const torchrun_agent> agents, const environment& own) {
    for (const torchrun_agent& agent : agents)
        if (agent.group_rank == number_if_any(own, "GROUP_RANK")) return &agent;
    return nullptr;
}

/// The agents start their workers together, so those that have none a second after ours are on other machines.
[[nodiscard]] inline std::vector<torchrun_agent> await_agents(const environment& own, std::size_t in_job) {
    constexpr double longest_wait = 1;
    constexpr timespec pause{0, 50'000'000};
    for (const double deadline = monotonic_seconds() + longest_wait;; ::nanosleep(&pause, nullptr)) {
        std::vector<torchrun_agent> agents = visible_agents(own);
        const torchrun_agent* mine = own_agent(agents, own);
        if (mine == nullptr || agents.size() >= in_job || age_in_seconds(mine->first_worker) > longest_wait ||
            monotonic_seconds() > deadline)
            return agents;
    }
}

/// Makes one node of the workers whose agents see the same GPUs as ours. An agent with another mask stays apart.
[[nodiscard]] inline launch joined_with(launch found, std::span<const torchrun_agent> agents, const environment& own) {
    const std::string_view master = own.find("MASTER_ADDR").value_or("");
    const bool all_here = master == "localhost" || master == "::1" || master.starts_with("127.");
    found.partial = all_here && std::cmp_less(agents.size(), number_if_any(own, "GROUP_WORLD_SIZE").value_or(0));
    const torchrun_agent* mine = own_agent(agents, own);
    if (mine == nullptr) return found;
    int before = 0;
    int all = 0;
    std::string processes;
    for (const torchrun_agent& agent : agents) {
        if (agent.settings != mine->settings) continue;
        if (agent.group_rank < mine->group_rank) before += agent.workers;
        all += agent.workers;
        processes += formatted("/{}.{}", agent.process.number, agent.process.start_time);
    }
    if (all == mine->workers || all > most_local_ranks) return found;
    found.local_rank = before + found.local_rank.value_or(0);
    found.local_size = all;
    found.job += processes;
    found.job_is_unique = true;
    found.source += ", counted across this machine's agents";
    return found;
}

} // namespace AFFINITY_NAMESPACE::detail
