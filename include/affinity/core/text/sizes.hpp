#pragma once

#include <affinity/api/error.hpp>
#include <affinity/api/memory_size.hpp>
#include <affinity/core/text/text.hpp>

#include <array>

namespace AFFINITY_NAMESPACE::detail {

/// Three significant digits, for people: "512 B", "19.0 GiB".
[[nodiscard]] inline std::string format_bytes(std::size_t bytes) {
    if (bytes < kib) return formatted("{} B", bytes);
    constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = static_cast<double>(bytes) / 1024;
    std::size_t unit = 0;
    for (; value >= 1023.5; ++unit) value /= 1024;
    return formatted("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, units.at(unit));
}

struct parsed_size {
    std::size_t bytes = 0;
    std::optional<double> percent{};

    [[nodiscard]] std::size_t of(std::size_t share) const { return percent ? scaled(share, *percent, 100) : bytes; }
};

/// One exact spelling for each value, which `parse_size` reads back.
[[nodiscard]] inline std::string to_string(const parsed_size& size) {
    if (size.percent) return formatted("{}%", *size.percent);
    if (size.bytes > 0 && size.bytes % gib == 0) return formatted("{}GiB", size.bytes / gib);
    if (size.bytes > 0 && size.bytes % mib == 0) return formatted("{}MiB", size.bytes / mib);
    return std::to_string(size.bytes);
}

/// As in GNU tools and Slurm, "G" and "GiB" are 2^30 bytes; "GB" is 10^9.
[[nodiscard]] inline std::optional<double> bytes_in_unit(std::string_view unit) {
    if (unit.empty() || unit == "b" || unit == "bytes") return 1;
    const auto power = std::string_view{"kmgt"}.find(unit.front());
    unit.remove_prefix(1);
    if (power == std::string_view::npos || !(unit.empty() || unit == "b" || unit == "i" || unit == "ib")) return {};
    return std::pow(unit == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
}

[[nodiscard]] inline parsed_size parse_size(std::string_view text) {
    const std::string value = lower_case(trimmed(text));
    if (value.find(',') != std::string::npos)
        throw bad_option{"a comma in a size is ambiguous. Write it as 1.5GiB or 1500MiB."};
    const auto number_end = std::min(value.find_first_not_of("0123456789.e+-"), value.size());
    std::string_view unit = std::string_view{value}.substr(number_end);
    if (unit.starts_with("\xC2\xA0")) unit.remove_prefix(2); // a no-break space, pasted from a web page
    unit = trimmed(unit);
    const auto number = parse_number<double>(std::string_view{value}.substr(0, number_end));
    const auto factor = unit == "%" ? 1.0 : bytes_in_unit(unit);
    if (!number || !factor) throw bad_option{"this is not a size. Write it as 512MiB, 1.5G, 2GB or 10%."};
    if (std::signbit(*number)) throw bad_option{"a size cannot be negative. Use 0 or more."};
    if (unit == "%") {
        if (*number > 100) throw bad_option{"a percentage cannot be over 100%."};
        return {.percent = number};
    }
    const double bytes = *number * *factor;
    if (bytes > static_cast<double>(largest_size)) throw bad_option{"a size cannot be over 256 TiB."};
    if (*factor == 1 && bytes != std::floor(bytes))
        throw bad_option{"this is not a whole number of bytes. Add a unit, as in 1.5GiB or 50%."};
    return {.bytes = static_cast<std::size_t>(std::llround(bytes))};
}

/// The bytes that a size option stands for, or nothing when it is not set.
[[nodiscard]] inline std::optional<std::size_t> bytes_of(const memory_size& size, std::size_t share) {
    if (to_string(size).empty()) return std::nullopt;
    return parse_size(to_string(size)).of(share);
}

} // namespace AFFINITY_NAMESPACE::detail
