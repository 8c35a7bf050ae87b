#pragma once

#include <affinity/core/placement/plan.hpp>

// Shortens the map of a large job: nodes with the same layout are shown once.
namespace AFFINITY_NAMESPACE::detail {

inline constexpr std::size_t most_layouts = 12;

/// Whether two nodes of one shape have budgets within 2% of each other. Free memory is never quite the same.
[[nodiscard]] inline bool has_similar_budgets(const node_plan& left, const node_plan& right) {
    for (std::size_t rank = 0; rank < left.ranks.size(); ++rank) {
        for (std::size_t index = 0; index < left.ranks[rank].assignments.size(); ++index) {
            const auto [less, more] = std::minmax(left.ranks[rank].assignments[index].budget_bytes,
                                                  right.ranks[rank].assignments[index].budget_bytes);
            if (more - less > more / 50) return false;
        }
    }
    return true;
}

/// Nodes whose tables would differ only in names, rank numbers and device identities: their positions in the plan.
[[nodiscard]] inline std::vector<std::vector<std::size_t>> group_by_layout(const job_plan& plan) {
    std::vector<std::vector<std::size_t>> layouts;
    name_index shapes;
    std::vector<std::vector<std::size_t>> of_shape(plan.nodes.size());
    for (std::size_t index = 0; index < plan.nodes.size(); ++index) {
        const node_plan& node = plan.nodes[index];
        std::string shape = std::to_string(node.hardware.devices.size());
        for (std::size_t rank = 0; rank < node.ranks.size(); ++rank) {
            const rank_record& record = node.records[rank];
            shape += formatted(";{} {} {}", record.devices.size(), record.cpus, record.nics.size());
            for (const assignment& given : node.ranks[rank].assignments)
                shape +=
                    formatted(",{} {} {} {} {:x}", given.ordinal, given.device, given.sharers,
                              node.entry(rank, given).numa.value_or(-1), stable_hash(node.entry(rank, given).name));
        }
        for (const finding& found : node.findings) shape += ' ' + found.code;
        std::vector<std::size_t>& known = of_shape[shapes.number_of(shape)];
        const auto like = std::find_if(known.begin(), known.end(), [&](std::size_t layout) {
            return has_similar_budgets(plan.nodes[layouts[layout].front()], node);
        });
        if (like != known.end()) {
            layouts[*like].push_back(index);
            continue;
        }
        if (known.size() < most_layouts) known.push_back(layouts.size()); // bounds the search above
        layouts.push_back({index});
    }
    return layouts;
}

/// "and 999 more nodes like it: n2, n3, ..., n1000", for a layout of several nodes.
[[nodiscard]] inline std::string others_text(const job_plan& plan, std::span<const std::size_t> layout) {
    std::string hosts;
    for (std::size_t index = 1; index < layout.size(); ++index) {
        if (index > 3 && index + 1 < layout.size()) {
            append_item(hosts, ", ", "...");
            index = layout.size() - 1;
        }
        append_item(hosts, ", ", printable(plan.nodes[layout[index]].records.front().hostname, 40));
    }
    return formatted("and {} like it: {}", counted(layout.size() - 1, "more node"), hosts);
}

struct folded_nodes {
    std::vector<std::vector<std::size_t>> shown{}; ///< each is drawn as its first node
    std::size_t hidden = 0;
};

/// Where there are too many layouts, those with errors are kept first, then those with warnings.
[[nodiscard]] inline folded_nodes fold_nodes(const job_plan& plan, bool fold) {
    folded_nodes nodes;
    if (!fold) {
        for (std::size_t index = 0; index < plan.nodes.size(); ++index) nodes.shown.push_back({index});
        return nodes;
    }
    std::vector<std::vector<std::size_t>> layouts = group_by_layout(plan);
    if (layouts.size() <= most_layouts) return {std::move(layouts)};
    for (const severity level : {severity::error, severity::warning, severity::note}) {
        for (const std::vector<std::size_t>& layout : layouts) {
            severity worst = severity::note;
            for (const finding& found : plan.nodes[layout.front()].findings) worst = std::min(worst, found.level);
            if (worst != level) continue;
            if (nodes.shown.size() < most_layouts) {
                nodes.shown.push_back(layout);
            } else {
                nodes.hidden += layout.size();
            }
        }
    }
    return nodes;
}

[[nodiscard]] inline std::string hidden_text(std::size_t nodes) {
    return "and " + counted(nodes, "node") + " with other layouts";
}

[[nodiscard]] inline std::size_t shown_findings(const job_plan& plan, bool fold) {
    return fold ? std::min(plan.findings.size(), 2 * most_layouts) : plan.findings.size();
}

[[nodiscard]] inline std::string more_findings_text(std::size_t findings) {
    return "and " + counted(findings, "more finding");
}

} // namespace AFFINITY_NAMESPACE::detail
