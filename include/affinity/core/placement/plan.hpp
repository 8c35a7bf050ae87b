#pragma once

#include <affinity/core/placement/budgets.hpp>
#include <affinity/core/placement/place.hpp>
#include <affinity/core/placement/rank_findings.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The plan of a job, or of the one node that a rank knows.
struct job_plan {
    std::vector<node_plan> nodes{};  ///< in the order of their lowest ranks
    std::vector<finding> findings{}; ///< folded across nodes; errors, then warnings, then notes

    [[nodiscard]] severity worst() const { return findings.empty() ? severity::note : findings.front().level; }
    [[nodiscard]] std::size_t count(severity level) const {
        std::size_t found = 0;
        for (const finding& next : findings) found += next.level == level ? 1 : 0;
        return found;
    }
};

/// Changes the plan of a node that is placed, before it is budgeted.
using plan_editor = void (*)(node_plan&);

/// Places, budgets and diagnoses one node. Each record has only its own group of an explicit choice.
[[nodiscard]] inline node_plan plan_node(std::vector<rank_record> node, plan_editor edit = nullptr,
                                         work_limit* shared_work = nullptr) {
    sort_by(node, &rank_record::rank);
    for (rank_record& record : node) {
        sort_by(record.devices, &device_info::ordinal);
        for (device_info& device : record.devices) device.held_bytes = std::min(device.held_bytes, device.total_bytes);
    }
    work_limit own_work;
    node_plan plan = place(std::move(node), shared_work != nullptr ? *shared_work : own_work);
    if (edit != nullptr) edit(plan);
    if (plan.first_error() != nullptr) return plan;
    budget(plan);
    diagnose(plan);
    return plan;
}

/// Errors first, then warnings, routine notes and the other notes.
inline void order_findings(std::vector<finding>& findings) {
    sort_by(findings, [](const finding& found) { return std::pair{found.level, !is_routine_note(found)}; });
}

/// Merges the findings that are the same on several nodes.
[[nodiscard]] inline job_plan combine(std::vector<node_plan> nodes) {
    job_plan plan{.nodes = std::move(nodes)};
    name_index positions;
    for (const node_plan& node : plan.nodes) {
        for (const finding& found : node.findings) {
            const std::size_t position = positions.number_of(found.code + '\n' + found.message + '\n' + found.fix);
            if (position == plan.findings.size()) {
                plan.findings.push_back(found);
            } else {
                finding& merged = plan.findings[position];
                merged.ranks.insert(merged.ranks.end(), found.ranks.begin(), found.ranks.end());
                ++merged.nodes;
            }
        }
    }
    for (finding& found : plan.findings) sort_by(found.ranks);
    order_findings(plan.findings);
    return plan;
}

/// The plan that the job of this snapshot would get. Its ranks are distinct and not negative, in any order.
/// Throws `bad_option` for a layout past the `work_limit`.
[[nodiscard]] inline job_plan plan_job(snapshot job, plan_editor edit = nullptr) {
    sort_by(job.ranks, &rank_record::rank);
    name_index positions;
    std::vector<std::vector<rank_record>> members;
    std::size_t gpu_rank = 0;
    for (rank_record& record : job.ranks) {
        if (record.wishes.devices > 0) record.wishes.gpu = own_gpu_group(record.wishes.gpu, gpu_rank++);
        const std::size_t position = positions.number_of(node_key(record));
        members.resize(positions.size());
        members[position].push_back(std::move(record));
    }
    std::vector<node_plan> nodes;
    work_limit work;
    for (std::vector<rank_record>& records : members) nodes.push_back(plan_node(std::move(records), edit, &work));
    return combine(std::move(nodes));
}

} // namespace AFFINITY_NAMESPACE::detail
