#pragma once

#include <affinity/core/text.hpp>

namespace AFFINITY_NAMESPACE {

enum class severity { error, warning, note };

/// Something worth knowing about a layout, and what to do about it.
struct finding {
    std::string code{}; ///< stable, such as "idle_device"
    severity level = severity::note;
    std::vector<int> ranks{}; ///< ascending
    std::string message{};    ///< names no host or rank, so that it folds across nodes
    std::string fix{};
    std::size_t nodes = 1; ///< how many it holds on
};

namespace detail {

[[nodiscard]] constexpr std::string_view severity_name(severity level) {
    return level == severity::error ? "error" : level == severity::warning ? "warning" : "note";
}

/// "far_device (ranks 0-7 on 2 nodes)".
[[nodiscard]] inline std::string finding_heading(const finding& found) {
    std::string where;
    if (!found.ranks.empty()) where = (found.ranks.size() == 1 ? "rank " : "ranks ") + number_ranges(found.ranks);
    if (found.nodes > 1) append_item(where, " ", "on " + counted(found.nodes, "node"));
    return where.empty() ? found.code : found.code + " (" + where + ")";
}

/// What follows the severity in a finding's text.
[[nodiscard]] inline std::string finding_body(const finding& found) {
    return fmt::format("{}: {}\n  fix: {}", finding_heading(found), found.message, found.fix);
}

} // namespace detail

[[nodiscard]] inline std::string to_string(const finding& found) {
    return fmt::format("{} {}", detail::severity_name(found.level), detail::finding_body(found));
}

} // namespace AFFINITY_NAMESPACE

template <>
struct fmt::formatter<affinity::finding> : affinity::detail::text_formatter<affinity::finding> {};
