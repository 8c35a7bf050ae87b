#pragma once

#include <affinity/core/placement/fold.hpp>

namespace AFFINITY_NAMESPACE::detail {

struct report_style {
    bool colour = false;
    bool fold = true;             ///< show alike nodes once, and at most `most_layouts` kinds of them
    std::string_view unfolding{}; ///< follows what says that something was left out
};

/// A row of one cell is a remark that spans the table.
using table_row = std::vector<std::string>;

[[nodiscard]] inline std::string nics_text(const rank_record& record) {
    std::string names;
    for (const std::string& nic : record.nics) append_item(names, ",", nic);
    return printable(names, 60);
}

inline void append_node_rows(std::vector<table_row>& rows, const node_plan& node) {
    for (std::size_t rank = 0; rank < node.ranks.size(); ++rank) {
        const rank_record& record = node.records[rank];
        const table_row start{printable(record.hostname, 40), std::to_string(record.rank), std::to_string(rank),
                              printable(record.cpus, 40), nics_text(record)};
        if (node.ranks[rank].assignments.empty()) rows.emplace_back(start).emplace_back("none");
        for (const assignment& given : node.ranks[rank].assignments) {
            const device_info& entry = node.entry(rank, given);
            table_row& row = rows.emplace_back(start);
            row.push_back(formatted("{} of {}", given.ordinal, record.devices.size()));
            row.push_back(entry.numa ? std::to_string(*entry.numa) : "");
            row.push_back(entry.name.empty() ? "-" : printable(entry.name, 40));
            row.push_back(identity_text(entry));
            row.push_back((record.estimated ? "~"
                           : record.partial ? ">="
                                            : "") +
                          std::to_string(given.sharers + given.other_sharers));
            row.push_back(format_bytes(given.budget_bytes) + " of " + format_bytes(entry.total_bytes));
        }
    }
    for (std::size_t index = 0; !node.claims().empty() && index < node.hardware.devices.size(); ++index) {
        const physical_device& device = node.hardware.devices[index];
        const std::string names =
            claimants_text(node, [&](const gpu_claim& claim) { return claim.terms.gpu == device.key; });
        if (!names.empty())
            rows.push_back({formatted("  {} is claimed by {}", identity_text(node.first_entry(device)), names)});
    }
}

/// Removes each of these columns that is empty below its heading, and puts "-" in the other empty cells.
inline void drop_unknown_columns(std::vector<table_row>& rows, std::initializer_list<std::size_t> descending_columns) {
    for (const std::size_t column : descending_columns) {
        const bool known = std::any_of(rows.begin() + 1, rows.end(), [&](const table_row& row) {
            return column < row.size() && !row[column].empty();
        });
        for (table_row& row : rows) {
            if (column >= row.size()) continue;
            if (!known) {
                row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
            } else if (row[column].empty()) {
                row[column] = "-";
            }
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

[[nodiscard]] inline std::string map_text(const job_plan& plan, const report_style& style) {
    std::vector<table_row> rows{
        {"host", "rank", "local", "CPUs", "NICs", "GPU", "NUMA", "name", "identity", "sharers", "budget"}};
    const folded_nodes nodes = fold_nodes(plan, style.fold);
    for (const std::vector<std::size_t>& layout : nodes.shown) {
        append_node_rows(rows, plan.nodes[layout.front()]);
        if (layout.size() > 1) rows.push_back({"  " + others_text(plan, layout)});
    }
    if (nodes.hidden > 0) rows.push_back({"  " + hidden_text(nodes.hidden).append(style.unfolding)});
    drop_unknown_columns(rows, {6, 4, 3}); // NUMA, NICs and CPUs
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
    return formatted("{} on {}, using {} of {}{}", counted(ranks, "rank"), counted(plan.nodes.size(), "node"), used,
                     counted(devices, "GPU"), backend.empty() ? "" : " (" + backend + ")");
}

/// It starts with "good" only if there are no findings but routine notes.
[[nodiscard]] inline std::string verdict(const job_plan& plan) {
    if (plan.count(severity::error) > 0) return "no valid plan: " + plan.findings.front().message;
    const finding* first_note = nullptr;
    std::vector<std::string_view> note_codes;
    for (const finding& found : plan.findings) {
        if (found.level != severity::note || is_routine_note(found)) continue;
        if (first_note == nullptr) first_note = &found;
        if (std::find(note_codes.begin(), note_codes.end(), found.code) == note_codes.end())
            note_codes.push_back(found.code);
    }
    std::string notes;
    for (const std::string_view code : note_codes) append_item(notes, ", ", code);
    if (const std::size_t warnings = plan.count(severity::warning); warnings > 0)
        return formatted("works, with {}: {}{}", counted(warnings, "warning"), plan.findings.front().message,
                         notes.empty() ? "" : " See also " + notes + '.');
    if (first_note != nullptr)
        return formatted("works, with {} ({}): {}", counted(note_codes.size(), "note"), notes, first_note->message);
    int most = 0;
    bool exact = true;
    for (const node_plan& node : plan.nodes) {
        // Shards, quotas and limits are for GPUs that other jobs use too.
        for (const rank_record& record : node.records)
            exact &= record.claims_fault.empty() && !record.partial && !record.estimated && record.shards == 0 &&
                     to_string(record.wishes.quota).empty();
        for (const physical_device& device : node.hardware.devices) exact &= !device.limited;
        for (const rank_plan& rank : node.ranks)
            for (const assignment& given : rank.assignments) most = std::max(most, given.sharers);
    }
    if (most == 0) return "good: no rank needs a GPU.";
    const std::string_view end = exact ? "." : ", as far as this group of ranks can tell.";
    if (most == 1) return formatted("good: no GPU is shared{}", end);
    return formatted("good: at most {} ranks share a GPU, and none is idle beside them{}", most, end);
}

/// The map, the findings and the verdict as text. Ends in a newline.
[[nodiscard]] inline std::string report_text(const job_plan& plan, const report_style& style = {}) {
    const auto coloured = [&](severity level, std::string_view words) {
        const int colour = level == severity::error ? 31 : level == severity::warning ? 33 : 32;
        return style.colour ? formatted("\x1b[1;{}m{}\x1b[0m", colour, words) : std::string{words};
    };
    std::string text = "affinity: " + headline(plan) + '\n';
    if (!plan.nodes.empty()) {
        const rank_record& first = plan.nodes.front().records.front();
        if (!first.launcher.empty()) text += "launcher: " + printable(first.launcher) + '\n';
        if (!first.masks.empty()) text += formatted("masks of rank {}: {}\n", first.rank, printable(first.masks));
    }
    text += '\n' + map_text(plan, style) + '\n';
    const std::size_t shown = shown_findings(plan, style.fold);
    for (const finding& found : std::span{plan.findings}.first(shown))
        text += coloured(found.level, severity_name(found.level)) + ' ' + finding_body(found) + '\n';
    if (shown < plan.findings.size())
        text += more_findings_text(plan.findings.size() - shown).append(style.unfolding) + '\n';
    return text + coloured(plan.worst(), "verdict:") + ' ' + verdict(plan) + '\n';
}

} // namespace AFFINITY_NAMESPACE::detail
