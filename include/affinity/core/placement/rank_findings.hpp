#pragma once

#include <affinity/core/placement/claim_findings.hpp>
#include <affinity/core/placement/distance_findings.hpp>
#include <affinity/core/placement/memory_findings.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Notes that describe a layout without faulting it. They are listed before the others, and the verdict can be "good"
/// beside them.
[[nodiscard]] inline bool is_routine_note(const finding& found) {
    constexpr std::array<std::string_view, 9> codes{"shared_device",      "peer_hidden",    "integrated_memory",
                                                    "sharing_estimated",  "partial_group",  "context_assumed",
                                                    "claims_unavailable", "memory_guessed", "idle_cores"};
    return std::find(codes.begin(), codes.end(), found.code) != codes.end();
}

/// Adds the warnings and notes of a node that is placed and budgeted. Each fix fits the node as it is, so that none
/// advises what is already so or undoes another.
inline void diagnose(node_plan& plan) {
    const node_usage usage = usage_of(plan);
    const auto for_each_rank = [&](auto diagnose_rank) {
        for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
            if (!plan.ranks[rank].assignments.empty()) diagnose_rank(rank);
    };
    const std::string_view far_fix = has_far_device(plan) ? far_device_fix(plan) : "";
    for_each_rank([&](std::size_t rank) {
        for (const assignment& given : plan.ranks[rank].assignments) {
            diagnose_idle_device(plan, rank, given, usage);
            diagnose_far_device(plan, rank, given, far_fix);
            diagnose_identity(plan, rank, given);
            diagnose_sharing(plan, rank, given, usage);
            diagnose_integrated_memory(plan, rank, given);
        }
        diagnose_hidden_peers(plan, rank, usage);
        diagnose_record(plan, plan.records[rank]);
    });
    diagnose_claims(plan);
    diagnose_low_free_memory(plan);
    const std::vector<int> gpu_numa_nodes = numa_nodes_with_gpus(plan);
    for_each_rank([&](std::size_t rank) {
        for (const assignment& given : plan.ranks[rank].assignments) {
            diagnose_choice(plan, rank, given);
            diagnose_share(plan, rank, given);
            diagnose_time_slicing(plan, rank, given);
        }
        diagnose_mig_slices(plan, rank);
        diagnose_unbound_rank(plan, rank, gpu_numa_nodes);
    });
    diagnose_passed_over(plan, usage);
    diagnose_other_processes(plan);
}

} // namespace AFFINITY_NAMESPACE::detail
