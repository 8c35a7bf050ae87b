#pragma once

#include <affinity/api/finding.hpp>
#include <affinity/core/text/device_identity.hpp>
#include <affinity/core/text/text.hpp>

// The text of the public types.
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
    return formatted("{}: {}\n  fix: {}", finding_heading(found), found.message, found.fix);
}

AFFINITY_CORE fmt::format_context::iterator format_text(const fmt::formatter<fmt::string_view>& specification,
                                                        fmt::string_view text, fmt::format_context& context) {
    return specification.format(text, context);
}

} // namespace detail

AFFINITY_CORE std::string to_string(const device_info& device) {
    return detail::formatted("GPU {} ({}{}{}, {})", device.ordinal, detail::printable(device.name),
                             device.name.empty() ? "" : ", ", detail::identity_text(device),
                             detail::format_bytes(device.total_bytes));
}

AFFINITY_CORE std::string to_string(const finding& found) {
    return detail::formatted("{} {}", detail::severity_name(found.level), detail::finding_body(found));
}

} // namespace AFFINITY_NAMESPACE
