#pragma once

#include <affinity/core/text/text.hpp>

// Sets of CPUs in the kernel's list format, such as "0-3,8".
namespace AFFINITY_NAMESPACE::detail {

inline constexpr int most_cpus = 16384;

struct cpu_range {
    int first, last;
};

/// Empty for text of another shape, ranges that do not ascend, or numbers past `most_cpus`.
[[nodiscard]] inline std::vector<cpu_range> parse_cpu_ranges(std::string_view text) {
    std::vector<cpu_range> ranges;
    if (text.empty()) return ranges;
    for (const std::string_view range : split(text, ',')) {
        const auto dash = range.find('-');
        const auto first = parse_number<int>(range.substr(0, dash));
        const auto last = dash == std::string_view::npos ? first : parse_number<int>(range.substr(dash + 1));
        if (!first || !last || *last < *first || *last >= most_cpus) return {};
        if (!ranges.empty() && *first <= ranges.back().last) return {};
        ranges.push_back({*first, *last});
    }
    return ranges;
}

/// The CPUs of `parse_cpu_ranges`, ascending.
[[nodiscard]] inline std::vector<int> parse_cpu_list(std::string_view text) {
    std::vector<int> cpus;
    for (const cpu_range range : parse_cpu_ranges(text))
        for (int cpu = range.first; cpu <= range.last; ++cpu) cpus.push_back(cpu);
    return cpus;
}

/// `cpus` must ascend.
[[nodiscard]] inline std::string cpu_list_text(std::span<const int> cpus) { return number_ranges(cpus, SIZE_MAX); }

[[nodiscard]] inline bool overlap(std::span<const cpu_range> left, std::span<const cpu_range> right) {
    while (!left.empty() && !right.empty()) {
        if (left.front().last < right.front().first) {
            left = left.subspan(1);
        } else if (right.front().last < left.front().first) {
            right = right.subspan(1);
        } else {
            return true;
        }
    }
    return false;
}

} // namespace AFFINITY_NAMESPACE::detail
