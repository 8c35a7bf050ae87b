#pragma once

#include <affinity/api/finding.hpp>
#include <affinity/core/text/device_text.hpp>
#include <affinity/core/text/text.hpp>

namespace AFFINITY_NAMESPACE {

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

AFFINITY_CORE std::string to_string(const finding& found) {
    return fmt::format("{} {}", detail::severity_name(found.level), detail::finding_body(found));
}

} // namespace AFFINITY_NAMESPACE
