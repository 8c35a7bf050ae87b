#pragma once

#include <affinity/core/placement/map_report.hpp>
#include <affinity/core/placement/snapshot_json.hpp>

namespace affinity::command {

inline void append_rank_json(std::string& json, const detail::node_plan& node, std::size_t local_rank) {
    const rank_record& record = node.records[local_rank];
    const detail::rank_plan& rank = node.ranks[local_rank];
    std::string nics;
    for (const std::string& name : record.nics) detail::append_item(nics, ", ", detail::json_string(name));
    json += fmt::format(
        R"({{"rank": {}, "hostname": {}, "local_rank": {}, "local_size": {}, "cpus": {}, "nics": [{}], "devices": [)",
        record.rank, detail::json_string(record.hostname), local_rank, node.ranks.size(),
        detail::json_string(record.cpus), nics);
    std::vector<int> by_thread;
    for (const std::size_t index : rank.thread_map) by_thread.push_back(rank.assignments[index].ordinal);
    for (const detail::assignment& given : rank.assignments) {
        const std::optional<int> numa = node.entry(local_rank, given).numa;
        json += fmt::format(R"({}{{"ordinal": {}, "sharers": {}, "budget_bytes": {}{}}})",
                            &given == rank.assignments.data() ? "" : ", ", given.ordinal,
                            given.sharers + given.other_sharers, given.budget_bytes,
                            numa ? fmt::format(R"(, "numa": {})", *numa) : "");
    }
    json += rank.assignments.size() > 1 ? R"(], "thread_ordinals": [)" + detail::joined(by_thread) + "]}" : "]}";
}

[[nodiscard]] inline std::string finding_json(const finding& found) {
    return fmt::format(R"({{"code": {}, "severity": "{}", "ranks": [{}], "nodes": {}, "message": {}, "fix": {}}})",
                       detail::json_string(found.code), detail::severity_name(found.level), detail::joined(found.ranks),
                       found.nodes, detail::json_string(found.message), detail::json_string(found.fix));
}

/// Format "affinity-plan", version 1, in rank order.
[[nodiscard]] inline std::string plan_json(const detail::job_plan& plan) {
    std::vector<std::tuple<int, const detail::node_plan*, std::size_t>> ranks;
    for (const detail::node_plan& node : plan.nodes)
        for (std::size_t local_rank = 0; local_rank < node.ranks.size(); ++local_rank)
            ranks.emplace_back(node.records[local_rank].rank, &node, local_rank);
    std::sort(ranks.begin(), ranks.end());
    std::string json = fmt::format(R"({{"format": "affinity-plan", "version": {},)", detail::format_version);
    json += "\n \"ranks\": [";
    for (const auto& [rank, node, local_rank] : ranks) {
        json += json.ends_with('[') ? "\n  " : ",\n  ";
        append_rank_json(json, *node, local_rank);
    }
    json += "],\n \"findings\": [";
    for (const finding& found : plan.findings) json += (json.ends_with('[') ? "\n  " : ",\n  ") + finding_json(found);
    json += "],\n \"verdict\": " + detail::json_string(detail::verdict(plan)) + "}\n";
    return json;
}

} // namespace affinity::command
