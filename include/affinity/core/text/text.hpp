#pragma once

#include <affinity/core/text/format.hpp>
#include <affinity/core/text/order.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <locale>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace AFFINITY_NAMESPACE::detail {

/// Without the white space and byte-order mark that editors and job scripts leave around a value.
[[nodiscard]] constexpr std::string_view trimmed(std::string_view text) {
    constexpr std::string_view blank = " \t\r\n\v\f";
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    const auto first = text.find_first_not_of(blank);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

[[nodiscard]] constexpr char lower_case(char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

[[nodiscard]] inline std::string lower_case(std::string_view text) {
    std::string result{text};
    for (char& letter : result) letter = lower_case(letter);
    return result;
}

/// Empty pieces are kept, so there is always one more piece than separators.
[[nodiscard]] inline std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> pieces;
    for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
        pieces.push_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    pieces.push_back(text);
    return pieces;
}

/// Adds `item` to a list that is being written out.
inline void append_item(std::string& list, std::string_view separator, std::string_view item) {
    if (!list.empty()) list += separator;
    list += item;
}

template <class Number>
[[nodiscard]] std::string joined(const std::vector<Number>& numbers) {
    std::string list;
    for (const Number number : numbers) append_item(list, ",", formatted("{}", number));
    return list;
}

/// The finite number that the whole of `text` spells, in any locale.
template <class Number>
[[nodiscard]] std::optional<Number> parse_number(std::string_view text) {
    text = trimmed(text);
    Number value{};
    if constexpr (std::floating_point<Number>) { // g++ 10 has from_chars only for integers
        std::istringstream stream{std::string{text}};
        stream.imbue(std::locale::classic());
        if (!(stream >> std::noskipws >> value) || !stream.eof()) return std::nullopt;
    } else {
        if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
        const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
        if (failure != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    }
    return value;
}

struct code_point {
    char32_t value;
    std::size_t length; ///< in bytes; 0 where the text is not UTF-8
};

[[nodiscard]] constexpr code_point first_code_point(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text.front());
    if (lead < 0x80) return {lead, 1};
    const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return {lead, 0};
    char32_t value = lead & (0x7FU >> length);
    for (const char next : text.substr(1, length - 1)) {
        const auto byte = static_cast<unsigned char>(next);
        if ((byte & 0xC0U) != 0x80) return {lead, 0};
        value = value << 6U | (byte & 0x3FU);
    }
    const bool overlong = (length == 3 && value < 0x800) || (length == 4 && value < 0x10000);
    const bool excluded = (value >= 0xD800 && value <= 0xDFFF) || value > 0x10FFFF;
    return overlong || excluded ? code_point{lead, 0} : code_point{value, length};
}

/// Whether a terminal or an XML reader would act on the character instead of showing it.
[[nodiscard]] constexpr bool is_control(char32_t value) {
    return value < 0x20 || (value >= 0x7F && value <= 0x9F) || (value >= 0x2028 && value <= 0x202E) ||
           (value >= 0x2066 && value <= 0x2069) || value == 0xFFFE || value == 0xFFFF;
}

/// Text from a user, safe to show: controls and stray bytes become `\xNN`, and the rest past `limit` bytes "...".
[[nodiscard]] inline std::string printable(std::string_view text, std::size_t limit = 120) {
    std::string result;
    while (!text.empty()) {
        if (result.size() >= limit) return result + "...";
        const code_point next = first_code_point(text);
        const std::string_view bytes = text.substr(0, std::max<std::size_t>(next.length, 1));
        if (next.length > 0 && !is_control(next.value)) {
            result += bytes;
        } else {
            for (const char byte : bytes) result += formatted("\\x{:02x}", static_cast<unsigned char>(byte));
        }
        text.remove_prefix(bytes.size());
    }
    return result;
}

[[nodiscard]] inline std::string in_quotes(std::string_view text) { return '"' + printable(text) + '"'; }

/// "1 rank", "4 ranks".
[[nodiscard]] inline std::string counted(std::size_t count, std::string_view noun) {
    return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Ascending numbers as "0-3,8", cut short after `most` runs.
[[nodiscard]] inline std::string number_ranges(std::span<const int> numbers, std::size_t most = 8) {
    std::string list;
    for (std::size_t first = 0, runs = 0; first < numbers.size(); ++runs) {
        if (runs == most) return list + ",...";
        std::size_t last = first;
        while (last + 1 < numbers.size() && numbers[last + 1] - 1 == numbers[last]) ++last;
        append_item(list, ",", std::to_string(numbers[first]));
        if (last > first) list += '-' + std::to_string(numbers[last]);
        first = last + 1;
    }
    return list;
}

/// The candidate that takes the fewest edits to reach from `word`, whatever the letter case.
[[nodiscard]] inline std::string nearest(std::string_view word, std::span<const std::string> candidates) {
    word = word.substr(0, 64);
    std::string best;
    std::size_t fewest = SIZE_MAX;
    for (const std::string& candidate : candidates) {
        std::vector<std::size_t> edits(word.size() + 1);
        for (std::size_t i = 0; i < edits.size(); ++i) edits[i] = i;
        for (const char letter : candidate) {
            std::size_t diagonal = edits[0]++;
            for (std::size_t i = 1; i < edits.size(); ++i) {
                const std::size_t replaced = diagonal + (lower_case(word[i - 1]) == lower_case(letter) ? 0 : 1);
                diagonal = edits[i];
                edits[i] = std::min(replaced, std::min(edits[i], edits[i - 1]) + 1);
            }
        }
        if (edits.back() < fewest) {
            fewest = edits.back();
            best = candidate;
        }
    }
    return best;
}

/// FNV-1a: unlike `std::hash`, the same in every process and build.
[[nodiscard]] constexpr std::uint64_t stable_hash(std::string_view text) {
    std::uint64_t hash = 0xCBF29CE484222325;
    for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
    return hash;
}

} // namespace AFFINITY_NAMESPACE::detail
