#pragma once

#include <affinity/core/text/gpu_choice.hpp>
#include <affinity/core/text/sizes.hpp>

// How each kind of option value is read and written. A reader throws `bad_option`; its caller adds the name.
namespace AFFINITY_NAMESPACE::detail {

inline constexpr int most_local_ranks = 16384;
inline constexpr int most_threads = 65536;

template <int Least, int Most>
[[nodiscard]] int read_count(std::string_view text) {
    const auto count = parse_number<int>(text);
    if (!count || *count < Least || *count > Most)
        throw bad_option{formatted("expected a whole number from {} to {}.", Least, Most)};
    return *count;
}

[[nodiscard]] inline std::optional<bool> parse_switch(std::string_view text) {
    const std::string word = lower_case(text);
    if (word == "1" || word == "on" || word == "yes" || word == "true") return true;
    if (word == "0" || word == "off" || word == "no" || word == "false") return false;
    return std::nullopt;
}

[[nodiscard]] inline bool read_switch(std::string_view text) {
    if (const std::optional<bool> value = parse_switch(text)) return *value;
    throw bad_option{"expected 1 or 0 (or on, off, yes, no, true, false)."};
}

[[nodiscard]] inline double read_fraction(std::string_view text) {
    const bool percent = text.ends_with('%');
    const double fraction =
        parse_number<double>(text.substr(0, text.size() - (percent ? 1 : 0))).value_or(0) / (percent ? 100 : 1);
    if (fraction <= 0 || fraction > 1) throw bad_option{"expected a fraction over 0 and up to 1, as in 0.5 or 50%."};
    return fraction;
}

[[nodiscard]] inline double read_seconds(std::string_view text) {
    if (text.ends_with('s') || text.ends_with('S')) text.remove_suffix(1);
    const double seconds = parse_number<double>(text).value_or(0);
    if (seconds <= 0 || seconds > 1e6) throw bad_option{"expected seconds, over 0 and up to 1000000, as in 30."};
    return seconds;
}

[[nodiscard]] inline std::vector<double> read_weights(std::string_view text) {
    std::vector<double> weights;
    for (const std::string_view entry : split(text, ',')) {
        weights.push_back(parse_number<double>(entry).value_or(0));
        if (weights.back() < 1e-6 || weights.back() > 1e6)
            throw bad_option{"expected numbers from 0.000001 to 1000000, one for each local rank, as in 2,1,1."};
    }
    return weights;
}

[[nodiscard]] inline memory_size read_size(std::string_view text) { return to_string(parse_size(text)); }

/// One size, or one for each local rank. Each of several needs its unit, since "1,5GiB" may be meant as one.
[[nodiscard]] inline memory_size read_sizes(std::string_view text) {
    std::string sizes;
    for (const std::string_view entry : split(text, ',')) {
        const std::string_view size = trimmed(entry);
        const bool has_unit = size.find_first_not_of("0123456789.") != std::string_view::npos;
        const std::string exact = to_string(parse_size(has_unit ? size : text));
        append_item(sizes, ",", size != text && exact.back() <= '9' && exact.back() != '%' ? exact + 'B' : exact);
    }
    return sizes;
}

/// `most_devices` stands for all that the rank can use.
[[nodiscard]] inline int read_device_count(std::string_view text) {
    if (lower_case(text) == "all") return most_devices;
    const auto count = parse_number<int>(text);
    if (!count || *count < 0 || *count > most_devices)
        throw bad_option{formatted("expected a whole number from 0 to {}, or all.", most_devices)};
    return *count;
}

[[nodiscard]] inline std::string read_gpu_choice(std::string_view text) {
    return parse_gpu_choice(text).empty() && !ends_in_empty_group(text) ? "" : std::string{text};
}

[[nodiscard]] inline std::string read_text(std::string_view text) { return std::string{text}; }

[[nodiscard]] inline std::string value_text(int value) { return std::to_string(value); }
[[nodiscard]] inline std::string value_text(bool value) { return value ? "1" : "0"; }
[[nodiscard]] inline std::string value_text(double value) { return formatted("{}", value); }
[[nodiscard]] inline std::string value_text(const std::string& value) { return value; }
[[nodiscard]] inline std::string value_text(const memory_size& value) { return to_string(value); }
[[nodiscard]] inline std::string value_text(const std::vector<double>& values) { return joined(values); }
template <class T>
[[nodiscard]] std::string value_text(const std::optional<T>& value) {
    return value ? value_text(*value) : "";
}

} // namespace AFFINITY_NAMESPACE::detail
