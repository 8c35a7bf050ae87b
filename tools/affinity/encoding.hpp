#pragma once

#include <affinity/core/error.hpp>
#include <affinity/core/text.hpp>

// Text as editors and Windows shells save it.
namespace affinity::command {

using namespace detail;

[[nodiscard]] constexpr bool is_high_surrogate(char32_t unit) { return unit >= 0xD800 && unit <= 0xDBFF; }
[[nodiscard]] constexpr bool is_low_surrogate(char32_t unit) { return unit >= 0xDC00 && unit <= 0xDFFF; }
[[nodiscard]] constexpr char32_t from_surrogates(char32_t high, char32_t low) {
    return 0x10000 + ((high - 0xD800) << 10U) + (low - 0xDC00);
}

/// What is no character becomes U+FFFD.
inline void append_utf8(std::string& text, char32_t value) {
    if (is_high_surrogate(value) || is_low_surrogate(value) || value > 0x10FFFF) value = 0xFFFD;
    const unsigned later_bytes = value < 0x80 ? 0 : value < 0x800 ? 1 : value < 0x10000 ? 2 : 3;
    const unsigned lead = later_bytes == 0 ? 0 : 0xFF80U >> later_bytes;
    text += static_cast<char>(lead | value >> 6 * later_bytes);
    for (unsigned left = later_bytes; left-- > 0;) text += static_cast<char>(0x80U | (value >> 6 * left & 0x3FU));
}

/// UTF-16 or UTF-32 text as UTF-8; nothing for other text. With no byte-order mark it must start in ASCII, as JSON
/// does.
[[nodiscard]] inline std::optional<std::string> from_wide_text(std::string_view bytes) {
    for (const std::size_t width : {std::size_t{4}, std::size_t{2}}) {
        for (const bool big_endian : {false, true}) {
            const auto unit_at = [&](std::size_t offset) {
                char32_t unit = 0;
                for (std::size_t byte = 0; byte < width && offset + width <= bytes.size(); ++byte)
                    unit =
                        unit << 8U | static_cast<unsigned char>(bytes[offset + (big_endian ? byte : width - 1 - byte)]);
                return unit;
            };
            if (const char32_t first = unit_at(0); first != 0xFEFF && (first == 0 || first >= 0x80)) continue;
            if (bytes.size() % width != 0)
                throw bad_option{
                    fmt::format("the UTF-{} text ends inside a character. Copy the file again.", 8 * width)};
            std::string text;
            for (std::size_t offset = 0; offset < bytes.size(); offset += width) {
                char32_t value = unit_at(offset);
                if (is_high_surrogate(value) && is_low_surrogate(unit_at(offset + width)))
                    value = from_surrogates(value, unit_at(offset += width));
                append_utf8(text, value);
            }
            return text;
        }
    }
    return std::nullopt;
}

} // namespace affinity::command
