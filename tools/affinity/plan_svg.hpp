#pragma once

#include "svg_canvas.hpp"

#include <affinity/core/placement/map_report.hpp>

namespace affinity::command {

/// Draws a plan from the top down: a card for each kind of node, and in it a row for each GPU, with the ranks that use
/// it on the left and its memory on the right. The ranks' CPUs and NICs follow.
class plan_picture {
public:
    plan_picture(const detail::job_plan& plan, bool fold) : plan_{plan}, fold_{fold} {
        canvas_.text(margin, y_ += 32, detail::headline(plan), {.size = 18, .bold = true});
        y_ += 4;
        paragraph(detail::verdict(plan), {.size = 13, .colour = colour_of(plan.worst())});
        draw_legend();
        const detail::folded_nodes nodes = detail::fold_nodes(plan, fold);
        for (const std::vector<std::size_t>& layout : nodes.shown) draw_node(layout);
        if (nodes.hidden > 0) paragraph(detail::hidden_text(nodes.hidden) + " (--all shows them)", {.colour = faint});
        draw_findings();
    }

    [[nodiscard]] std::string svg() const { return canvas_.document(width, y_ + margin, detail::headline(plan_)); }

private:
    using box = svg_canvas::box;
    struct user {
        std::size_t local_rank;
        const detail::assignment* given;
    };

    struct host_row {
        std::string ranks{}, cpus{}, nics{};
    };

    static constexpr double width = 960, margin = 20, line_height = 18, row_height = 40, heading_height = 34;
    static constexpr double ranks_x = 32, ranks_width = 176, device_x = 240, bar_x = 490, bar_width = 438;
    static constexpr double device_width = bar_x - device_x - 8;
    static constexpr std::size_t most_rows = 64;
    static constexpr std::string_view faint = "#616e7c", outline = "#cbd2d9", headroom = "#dce6f2", taken = "#9aa5b1";
    static constexpr std::array<std::string_view, 4> rank_colours{"#2563a8", "#0f7b6c", "#6b4fa8", "#a8456b"};

    [[nodiscard]] static std::string_view colour_of(severity level) {
        return level == severity::error ? "#b42318" : level == severity::warning ? "#a15c07" : "#1a7f37";
    }
    [[nodiscard]] static std::string_view colour_of(const user& next) {
        return rank_colours.at(next.local_rank % rank_colours.size());
    }

    void paragraph(std::string_view words, const svg_canvas::text_style& style) {
        for (const std::string& line : wrapped(words, static_cast<std::size_t>(1560 / style.size)))
            canvas_.text(margin, y_ += 17, line, style);
    }

    void draw_legend() {
        y_ += 14;
        double x = bar_x;
        for (const auto& [colour, name] :
             {std::pair{rank_colours[0], "budget"}, std::pair{headroom, "headroom"}, std::pair{taken, "already taken"},
              std::pair{std::string_view{"#ffffff"}, "unused"}}) {
            canvas_.rectangle({x, y_, 12, 12}, colour, outline);
            canvas_.text(x + 17, y_ + 10, name, {.colour = faint});
            x += 48 + 7 * static_cast<double>(std::string_view{name}.size());
        }
        y_ += 22;
    }

    void draw_node(std::span<const std::size_t> layout) {
        const detail::node_plan& node = plan_.nodes[layout.front()];
        std::vector<std::vector<user>> users(node.hardware.devices.size());
        std::vector<int> without;
        for (std::size_t rank = 0; rank < node.ranks.size(); ++rank) {
            if (node.ranks[rank].assignments.empty()) without.push_back(node.records[rank].rank);
            for (const detail::assignment& given : node.ranks[rank].assignments)
                users[given.device].push_back({rank, &given});
        }
        const std::size_t shown = fold_ ? std::min(users.size(), most_rows) : users.size();
        const std::size_t rows = shown + (shown < users.size() ? 1 : 0) + (without.empty() ? 0 : 1);
        const bool failed = node.first_error() != nullptr;
        const std::vector<host_row> host = host_rows(node);
        const double height = heading_height + static_cast<double>(rows) * row_height +
                              static_cast<double>(host.size()) * line_height + (host.empty() ? 4 : 12);
        const double bottom = y_ + height;
        canvas_.rectangle({margin, y_, width - 2 * margin, height}, "#f7f9fb",
                          failed ? colour_of(severity::error) : outline, 8);
        canvas_.text(ranks_x, y_ + 22, detail::printable(node.records.front().hostname, layout.size() > 1 ? 20 : 80),
                     {.size = 14, .bold = true, .room = layout.size() > 1 ? ranks_width + 24 : width - 2 * ranks_x});
        if (layout.size() > 1)
            canvas_.text(device_x, y_ + 22, detail::printable(detail::others_text(plan_, layout), 95),
                         {.colour = faint});
        y_ += heading_height;
        for (std::size_t device = 0; device < shown; ++device, y_ += row_height) {
            draw_ranks(node, users[device]);
            draw_device(node, node.hardware.devices[device]);
            draw_memory(node, node.hardware.devices[device], users[device]);
        }
        if (shown < users.size())
            remark("and " + detail::counted(users.size() - shown, "more GPU") + " (--all shows them)");
        if (!without.empty()) {
            draw_rank_label({ranks_x, y_ + 4, ranks_width, 24}, without, failed ? colour_of(severity::error) : faint);
            remark(failed ? "not placed" : "no GPU wanted");
        }
        for (const host_row& row : host) {
            canvas_.text(ranks_x, y_ += line_height, row.ranks, {.bold = true});
            canvas_.text(device_x, y_, row.cpus, {.room = device_width});
            canvas_.text(bar_x, y_, row.nics, {.room = bar_width});
        }
        y_ = bottom + 12;
    }

    /// The ranks' CPUs and NICs, where they are known. Neighbours that have the same share a row.
    [[nodiscard]] std::vector<host_row> host_rows(const detail::node_plan& node) const {
        std::vector<host_row> rows;
        std::vector<int> ranks;
        const rank_record* previous = nullptr;
        for (const rank_record& record : node.records) {
            if (record.cpus.empty() && record.nics.empty()) continue;
            if (previous == nullptr || previous->cpus != record.cpus || previous->nics != record.nics) {
                if (fold_ && rows.size() == most_rows) {
                    rows.push_back({.cpus = "and more ranks (--all shows them)"});
                    break;
                }
                std::string nics;
                for (const std::string& name : record.nics) detail::append_item(nics, ", ", name);
                rows.push_back({.cpus = record.cpus.empty() ? "" : "CPUs " + detail::printable(record.cpus, 30),
                                .nics = nics.empty() ? ""
                                                     : (record.nics.size() == 1 ? "NIC " : "NICs ") +
                                                           detail::printable(nics, 60)});
                ranks.clear();
            }
            previous = &record;
            ranks.push_back(record.rank);
            rows.back().ranks = (ranks.size() == 1 ? "rank " : "ranks ") + detail::number_ranges(ranks, 3);
        }
        return rows;
    }

    void remark(std::string_view words) {
        canvas_.text(device_x, y_ + 20, words, {.colour = faint});
        y_ += row_height;
    }

    void draw_rank_label(const box& at, std::span<const int> ranks, std::string_view colour) {
        canvas_.rectangle(at, colour, "none", 12);
        const std::string numbers = detail::number_ranges(ranks);
        canvas_.label(
            at, {(ranks.size() == 1 ? "rank " : "ranks ") + numbers, numbers, detail::counted(ranks.size(), "rank")},
            "#ffffff");
    }

    void draw_ranks(const detail::node_plan& node, std::span<const user> users) {
        if (users.empty()) return;
        std::vector<int> ranks;
        for (const user& next : users) ranks.push_back(node.records[next.local_rank].rank);
        canvas_.arrow(ranks_x + ranks_width + 4, device_x - 8, y_ + 16, faint);
        if (ranks.size() > (ranks.back() < 10'000 ? 4 : 2))
            return draw_rank_label({ranks_x, y_ + 4, ranks_width, 24}, ranks, rank_colours[0]);
        const double pitch = (ranks_width + 4) / static_cast<double>(ranks.size());
        for (std::size_t index = 0; index < ranks.size(); ++index)
            draw_rank_label({ranks_x + pitch * static_cast<double>(index), y_ + 4, pitch - 4, 24},
                            std::span{ranks}.subspan(index, 1), colour_of(users[index]));
    }

    void draw_device(const detail::node_plan& node, const detail::physical_device& device) {
        const device_info& entry = node.records[device.first_rank].devices[device.first_entry];
        canvas_.text(device_x, y_ + 13,
                     (entry.name.empty() ? "GPU" : detail::printable(entry.name, 23)) + ", " +
                         detail::format_bytes(device.total_bytes),
                     {.bold = true, .room = device_width});
        std::string details = detail::printable(detail::identity_text(entry), 34);
        if (entry.numa && details.size() < 30) details += fmt::format(", NUMA {}", *entry.numa);
        canvas_.text(device_x, y_ + 28, details, {.size = 11, .colour = faint, .room = device_width});
    }

    void draw_memory(const detail::node_plan& node, const detail::physical_device& device,
                     std::span<const user> users) {
        const box whole{bar_x, y_ + 2, bar_width, 28};
        const auto pixels = [&](std::size_t bytes) {
            return bar_width * static_cast<double>(bytes) /
                   static_cast<double>(std::max<std::size_t>(device.total_bytes, 1));
        };
        canvas_.rectangle(whole, "#ffffff", outline);
        if (users.empty()) return canvas_.label(whole, {device.prohibited ? "prohibited" : "unused"}, faint);
        double x = bar_x;
        std::size_t ours = device.free_bytes;
        for (const user& next : users) {
            const double room = bar_x + bar_width - x;
            const box budget{x, whole.y, std::min(pixels(next.given->budget_bytes), room), whole.height};
            const double share = std::min(pixels(next.given->share_bytes), room);
            const std::string size = detail::format_bytes(next.given->budget_bytes);
            canvas_.rectangle({x, whole.y, share, whole.height}, headroom);
            canvas_.rectangle(budget, colour_of(next));
            canvas_.label(budget, {fmt::format("rank {}: {}", node.records[next.local_rank].rank, size), size},
                          "#ffffff");
            ours += node.entry(next.local_rank, *next.given).held_bytes;
            x += share;
        }
        const std::size_t others = detail::minus_or_zero(device.total_bytes, ours);
        const box rest{bar_x + bar_width - pixels(others), whole.y, pixels(others), whole.height};
        if (others > 0) canvas_.rectangle(rest, taken);
        canvas_.label(rest, {detail::format_bytes(others) + " taken", detail::format_bytes(others)}, "#1f2933");
    }

    void draw_findings() {
        const std::size_t shown = detail::shown_findings(plan_, fold_);
        for (const finding& found : std::span{plan_.findings}.first(shown)) {
            paragraph(fmt::format("{} {}", detail::severity_name(found.level), detail::finding_heading(found)),
                      {.colour = colour_of(found.level), .bold = true});
            paragraph(found.message, {});
            paragraph("fix: " + found.fix, {.colour = faint});
            y_ += 8;
        }
        if (shown < plan_.findings.size())
            paragraph(detail::more_findings_text(plan_.findings.size() - shown) + " (--all shows them)",
                      {.colour = faint});
    }

    const detail::job_plan& plan_;
    bool fold_;
    svg_canvas canvas_;
    double y_ = 0;
};

} // namespace affinity::command
