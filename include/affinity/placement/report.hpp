#pragma once

#include <affinity/placement/plan.hpp>

namespace AFFINITY_NAMESPACE::detail {

struct report_style {
    bool colour = false;
    bool fold = true; ///< show alike nodes once, and at most `most_layouts` kinds of them
};

inline constexpr std::size_t most_layouts = 12;

/// Nodes whose tables would differ only in names, rank numbers and device identities: their positions in the plan.
[[nodiscard]] inline std::vector<std::vector<std::size_t>> alike_nodes(const job_plan& plan) {
    std::vector<std::vector<std::size_t>> layouts;
    std::map<std::string, std::size_t> positions;
    for (std::size_t index = 0; index < plan.nodes.size(); ++index) {
        const node_plan& node = plan.nodes[index];
        std::string shape = std::to_string(node.hardware.devices.size());
        for (std::size_t rank = 0; rank < node.ranks.size(); ++rank) {
            shape += ';' + std::to_string(node.records[rank].devices.size());
            for (const grant& given : node.ranks[rank].grants)
                shape += fmt::format(",{} {} {} {} {}", given.ordinal, given.device, given.sharers,
                                     format_bytes(given.budget_bytes), node.entry(rank, given).name);
        }
        for (const finding& found : node.findings) shape += found.code;
        const std::size_t position = positions.try_emplace(shape, layouts.size()).first->second;
        if (position == layouts.size()) layouts.emplace_back();
        layouts[position].push_back(index);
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
    return fmt::format("and {} like it: {}", counted(layout.size() - 1, "more node"), hosts);
}

/// A row of one cell is a remark that spans the table.
using table_row = std::vector<std::string>;

inline void append_node_rows(std::vector<table_row>& rows, const node_plan& node) {
    for (std::size_t rank = 0; rank < node.ranks.size(); ++rank) {
        const rank_record& record = node.records[rank];
        const table_row start{printable(record.hostname, 40), std::to_string(record.rank), std::to_string(rank)};
        if (node.ranks[rank].grants.empty()) rows.emplace_back(start).emplace_back("none");
        for (const grant& given : node.ranks[rank].grants) {
            const device_info& entry = node.entry(rank, given);
            table_row& row = rows.emplace_back(start);
            row.push_back(fmt::format("{} of {}", given.ordinal, record.devices.size()));
            row.push_back(entry.name.empty() ? "-" : printable(entry.name, 40));
            row.push_back(identity_text(entry));
            row.push_back((record.estimated ? "~" : record.partial ? ">=" : "") + std::to_string(given.sharers));
            row.push_back(format_bytes(given.budget_bytes) + " of " + format_bytes(entry.total_bytes));
        }
    }
}

[[nodiscard]] inline std::string aligned(std::span<const table_row> rows) {
    const auto width_of = [](const std::string& cell) {
        return static_cast<std::size_t>(std::count_if(cell.begin(), cell.end(), [](char byte) {
            return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; // characters, not their later bytes
        }));
    };
    std::vector<std::size_t> widths(rows.front().size());
    for (const table_row& row : rows)
        for (std::size_t column = 0; column + 1 < row.size(); ++column)
            widths[column] = std::max(widths[column], width_of(row[column]));
    std::string text;
    for (const table_row& row : rows) {
        for (std::size_t column = 0; column + 1 < row.size(); ++column)
            text.append(row[column]).append(widths[column] + 2 - width_of(row[column]), ' ');
        text.append(row.back()).append("\n");
    }
    return text;
}

[[nodiscard]] inline std::string map_text(const job_plan& plan, bool fold) {
    std::vector<table_row> rows{{"host", "rank", "local", "GPU", "name", "identity", "sharers", "budget"}};
    if (!fold) {
        for (const node_plan& node : plan.nodes) append_node_rows(rows, node);
        return aligned(rows);
    }
    std::size_t shown = 0;
    std::size_t hidden = 0;
    for (const std::vector<std::size_t>& layout : alike_nodes(plan)) {
        if (++shown > most_layouts) {
            hidden += layout.size();
            continue;
        }
        append_node_rows(rows, plan.nodes[layout.front()]);
        if (layout.size() > 1) rows.push_back({"  " + others_text(plan, layout)});
    }
    if (hidden > 0) rows.push_back({"  and " + counted(hidden, "node") + " with other layouts (--all shows them)"});
    return aligned(rows);
}

/// "8 ranks on 2 nodes, using 8 of 8 GPUs (CUDA)".
[[nodiscard]] inline std::string headline(const job_plan& plan) {
    std::size_t ranks = 0;
    std::size_t used = 0;
    std::size_t devices = 0;
    std::string backend;
    for (const node_plan& node : plan.nodes) {
        ranks += node.ranks.size();
        used += usage_of(node).used_count;
        devices += node.hardware.devices.size();
        if (backend.empty()) backend = printable(node.records.front().backend, 40);
    }
    return fmt::format("{} on {}, using {} of {}{}", counted(ranks, "rank"), counted(plan.nodes.size(), "node"), used,
                       counted(devices, "GPU"), backend.empty() ? "" : " (" + backend + ")");
}

[[nodiscard]] inline std::string verdict(const job_plan& plan) {
    if (plan.count(severity::error) > 0) return "no valid plan: " + plan.findings.front().message;
    if (const std::size_t warnings = plan.count(severity::warning); warnings > 0)
        return fmt::format("works, with {}: {}", counted(warnings, "warning"), plan.findings.front().message);
    int most = 0;
    for (const node_plan& node : plan.nodes)
        for (const rank_plan& rank : node.ranks)
            for (const grant& given : rank.grants) most = std::max(most, given.sharers);
    if (most == 0) return "good: no rank needs a GPU.";
    if (most == 1) return "good: no GPU is shared.";
    return fmt::format("good: at most {} ranks share a GPU, and none is idle beside them.", most);
}

/// The map, the findings and the verdict, as a person reads them. Ends in a newline.
[[nodiscard]] inline std::string report_text(const job_plan& plan, const report_style& style = {}) {
    const auto painted = [&](severity level, std::string_view words) {
        const int colour = level == severity::error ? 31 : level == severity::warning ? 33 : 32;
        return style.colour ? fmt::format("\x1b[1;{}m{}\x1b[0m", colour, words) : std::string{words};
    };
    std::string text = "affinity: " + headline(plan) + '\n';
    if (!plan.nodes.empty()) {
        const rank_record& first = plan.nodes.front().records.front();
        if (!first.launcher.empty()) text += "launcher: " + printable(first.launcher) + '\n';
        if (!first.masks.empty()) text += fmt::format("masks of rank {}: {}\n", first.rank, printable(first.masks));
    }
    text += '\n' + map_text(plan, style.fold) + '\n';
    std::size_t shown = 0;
    for (const finding& found : plan.findings)
        if (++shown <= 2 * most_layouts || !style.fold)
            text += painted(found.level, severity_name(found.level)) + ' ' + finding_body(found) + '\n';
    if (shown > 2 * most_layouts && style.fold)
        text += "and " + counted(shown - 2 * most_layouts, "more finding") + " (--all shows them)\n";
    const severity worst = plan.findings.empty() ? severity::note : plan.findings.front().level;
    return text + painted(worst, "verdict:") + ' ' + verdict(plan) + '\n';
}

} // namespace AFFINITY_NAMESPACE::detail
