#pragma once

#include <affinity/core/ordering.hpp>
#include <affinity/placement/budget.hpp>
#include <affinity/placement/diagnose.hpp>
#include <affinity/placement/place.hpp>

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

/// Places, budgets and diagnoses one node. Each record has only its own group of an explicit choice.
[[nodiscard]] inline node_plan plan_node(std::vector<rank_record> node) {
    sort_by(node, &rank_record::rank);
    for (rank_record& record : node) {
        sort_by(record.devices, &device_info::ordinal);
        for (device_info& device : record.devices) device.held_bytes = std::min(device.held_bytes, device.total_bytes);
    }
    node_plan plan = place(std::move(node));
    budget(plan);
    diagnose(plan);
    return plan;
}

[[nodiscard]] inline job_plan combine(std::vector<node_plan> nodes) {
    job_plan plan{.nodes = std::move(nodes)};
    for (const severity level : {severity::error, severity::warning, severity::note}) {
        std::map<std::string, std::size_t> positions;
        for (const node_plan& node : plan.nodes) {
            for (const finding& found : node.findings) {
                if (found.level != level) continue;
                const std::size_t position =
                    positions.try_emplace(found.code + found.message, plan.findings.size()).first->second;
                if (position == plan.findings.size()) {
                    plan.findings.push_back(found);
                } else {
                    finding& folded = plan.findings[position];
                    folded.ranks.insert(folded.ranks.end(), found.ranks.begin(), found.ranks.end());
                    ++folded.nodes;
                }
            }
        }
    }
    for (finding& found : plan.findings) {
        std::vector<int> ranks;
        for (const std::size_t position : ascending_order(found.ranks)) ranks.push_back(found.ranks[position]);
        found.ranks = std::move(ranks);
    }
    return plan;
}

/// The plan that the job of this snapshot would get. Its ranks are distinct and not negative, in any order.
[[nodiscard]] inline job_plan plan_job(snapshot job) {
    sort_by(job.ranks, &rank_record::rank);
    std::map<std::string, std::size_t> positions;
    std::vector<std::vector<rank_record*>> members;
    std::size_t follower = 0;
    for (rank_record& record : job.ranks) {
        if (record.wishes.devices > 0) record.wishes.gpu = own_gpu_group(record.wishes.gpu, follower++);
        const std::size_t position = positions.try_emplace(node_key(record), members.size()).first->second;
        if (position == members.size()) members.emplace_back();
        members[position].push_back(&record);
    }
    std::vector<node_plan> nodes;
    nodes.reserve(members.size());
    for (const std::vector<rank_record*>& node : members) {
        std::vector<rank_record> records;
        records.reserve(node.size());
        for (rank_record* record : node) records.push_back(std::move(*record));
        nodes.push_back(plan_node(std::move(records)));
    }
    return combine(std::move(nodes));
}

} // namespace AFFINITY_NAMESPACE::detail
