#pragma once

#include "encoding.hpp"

#include <array>
#include <cstring>

namespace affinity::command {

/// Reads UTF-8 JSON once from the front and builds no tree: the caller asks for the value that it expects next.
/// Every failure is a `bad_option` that names the line, the column and the path.
class json_reader {
public:
    enum class kind { object, array, string, number, boolean, null };
    static constexpr std::size_t deepest = 64;

    explicit json_reader(std::string_view text) : text_{text} {
        while (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
    }

    /// The kind of the next value, which then is the one that errors point at.
    [[nodiscard]] kind next() {
        const char first = skip_space();
        if (first == '"') return kind::string;
        if (is_digit(first) || first == '-') return kind::number;
        switch (first) {
        case '{': return kind::object;
        case '[': return kind::array;
        case 't':
        case 'f': return kind::boolean;
        case 'n': return kind::null;
        default: unexpected("a value");
        }
    }

    /// Calls `member(key)`, which must read or skip one value, for each member.
    template <class Member>
    void object(Member member) {
        std::string escaped_key;
        sequence(kind::object, '}', [&](step& place) {
            if (skip_space() != '"') unexpected("a key in double quotes");
            const std::string_view key = string(escaped_key);
            if (skip_space() != ':') unexpected("':' after the key");
            ++at_;
            place.key = key;
            member(key);
            place.key = {};
        });
    }

    /// Calls `element()`, which must read or skip one value, for each element.
    template <class Element>
    void array(Element element) {
        std::size_t count = 0;
        sequence(kind::array, ']', [&](step& place) {
            place.index = count++;
            element();
            place.index.reset();
        });
    }

    /// A view of the text itself, or of `storage` where the string has escapes.
    [[nodiscard]] std::string_view string(std::string& storage) {
        require(kind::string);
        const std::string_view plain = plain_run(at_ + 1);
        if (current() != '"') return escaped_string(storage = plain);
        ++at_;
        return plain;
    }

    /// The number as it is written.
    [[nodiscard]] std::string_view number() {
        require(kind::number);
        take('-');
        if (!take('0')) digits();
        if (is_digit(current())) fail("a number cannot start with 0. Remove the leading zeros.");
        if (take('.')) digits();
        if (take('e') || take('E')) {
            if (!take('+')) take('-');
            digits();
        }
        if (at_ == text_.size() && depth_ > 0) unexpected("more"); // or a number cut short would be judged as it is
        return text_.substr(token_, at_ - token_);
    }

    [[nodiscard]] bool boolean() {
        require(kind::boolean);
        const bool value = current() == 't';
        word(value ? "true" : "false");
        return value;
    }

    /// Reads the next value if it is null.
    [[nodiscard]] bool null() {
        if (next() != kind::null) return false;
        word("null");
        return true;
    }

    void skip() {
        std::string storage;
        switch (next()) {
        case kind::object: return object([this](std::string_view) { skip(); });
        case kind::array: return array([this] { skip(); });
        case kind::string: return static_cast<void>(string(storage));
        case kind::number: return static_cast<void>(number());
        case kind::boolean: return static_cast<void>(boolean());
        case kind::null: return word("null");
        }
    }

    void finish() {
        skip_space();
        if (at_ != text_.size()) fail("there is more text after the JSON value. Keep one snapshot in a file.");
    }

    /// Where the latest value starts, for `fail_at`.
    [[nodiscard]] std::size_t position() const { return token_; }

    [[noreturn]] void fail(std::string_view problem) const { fail_at(token_, problem); }

    /// `below` continues the path, for a value that has already been left.
    [[noreturn]] void fail_at(std::size_t position, std::string_view problem, std::string_view below = "") const {
        const std::string_view before = text_.substr(0, position);
        const std::string_view line = before.substr(before.rfind('\n') + 1);
        const auto column = std::count_if(line.begin(), line.end(),
                                          [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; });
        std::string path;
        for (const step& place : std::span{path_}.first(depth_)) {
            if (place.index) path += fmt::format("[{}]", *place.index);
            if (!place.key.empty()) append_item(path, ".", printable(place.key, 40));
        }
        path += below;
        throw bad_option{fmt::format("line {}, column {}{}{}: {}", std::count(before.begin(), before.end(), '\n') + 1,
                                     column + 1, path.empty() ? "" : ", at ", printable(path), problem)};
    }

private:
    struct step {
        std::string_view key{};
        std::optional<std::size_t> index{};
    };

    [[nodiscard]] static constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
    [[nodiscard]] char current() const { return at_ < text_.size() ? text_[at_] : '\0'; }

    bool take(char wanted) {
        if (current() != wanted) return false;
        ++at_;
        return true;
    }

    char skip_space() {
        char letter = current();
        for (; letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t'; letter = current()) ++at_;
        token_ = at_;
        return letter;
    }

    [[noreturn]] void unexpected(std::string_view expected) const {
        if (at_ >= text_.size())
            fail_at(text_.size(), "the text ends too early. The file is truncated: copy or save it again.");
        const std::string_view rest = text_.substr(at_, 24);
        fail_at(at_, fmt::format("expected {}, but found {}. This is not valid JSON.", expected,
                                 in_quotes(rest.substr(0, rest.find_first_of("\r\n", 1)))));
    }

    void require(kind wanted) {
        if (const kind found = next(); found != wanted) refuse_kind(wanted, found);
    }
    [[noreturn]] void refuse_kind(kind wanted, kind found) const {
        constexpr std::array names{"an object", "a list", "a string", "a number", "true or false", "null"};
        fail(fmt::format("expected {}, but found {}.", names.at(static_cast<std::size_t>(wanted)),
                         names.at(static_cast<std::size_t>(found))));
    }

    template <class Item>
    void sequence(kind wanted, char closer, Item item) {
        require(wanted);
        if (depth_ == deepest) fail("the nesting is deeper than the limit of 64.");
        ++at_;
        step& place = path_[depth_++] = {};
        if (skip_space() != closer) {
            do {
                item(place);
                skip_space();
            } while (take(','));
        }
        if (!take(closer)) unexpected(closer == '}' ? "',' or '}'" : "',' or ']'");
        --depth_;
    }

    void digits() {
        if (!is_digit(current())) unexpected("a digit");
        std::size_t end = at_;
        while (end < text_.size() && is_digit(text_[end])) ++end;
        at_ = end;
    }

    void word(std::string_view expected) {
        if (expected.starts_with(text_.substr(at_)) && expected != text_.substr(at_)) at_ = text_.size();
        if (!text_.substr(at_).starts_with(expected)) unexpected("a value");
        at_ += expected.size();
    }

    /// Whether none of eight bytes is a quote, a backslash or a control. Most of a snapshot is in strings.
    [[nodiscard]] static bool are_eight_plain(const char* bytes) {
        constexpr std::uint64_t each = 0x0101010101010101;
        std::uint64_t word = 0;
        std::memcpy(&word, bytes, sizeof word);
        const auto below = [](std::uint64_t values, unsigned limit) { return (values - each * limit) & ~values; };
        return ((below(word ^ each * '"', 1) | below(word ^ each * '\\', 1) | below(word, 0x20)) & each * 0x80) == 0;
    }

    /// Moves past the characters from `start` that stand for themselves.
    std::string_view plain_run(std::size_t start) {
        std::size_t end = start;
        while (text_.size() - end >= sizeof(std::uint64_t) && are_eight_plain(text_.data() + end))
            end += sizeof(std::uint64_t);
        for (; end < text_.size(); ++end)
            if (const auto byte = static_cast<unsigned char>(text_[end]); byte == '"' || byte == '\\' || byte < 0x20)
                break;
        at_ = end;
        return {text_.data() + start, end - start};
    }

    std::string_view escaped_string(std::string& text) {
        while (!take('"')) {
            if (!take('\\')) unexpected("the string's closing quote");
            if (take('u')) {
                append_utf8(text, escaped_character());
            } else {
                const auto known = std::string_view{"\"\\/bfnrt"}.find(current());
                if (known == std::string_view::npos) unexpected("an escape such as \\n or \\\\");
                text += "\"\\/\b\f\n\r\t"[known];
                ++at_;
            }
            text += plain_run(at_);
        }
        return text;
    }

    char32_t escaped_character() {
        const char32_t unit = hex_unit();
        if (!is_high_surrogate(unit) || !text_.substr(at_).starts_with("\\u")) return unit;
        const std::size_t before = at_;
        at_ += 2;
        if (const char32_t low = hex_unit(); is_low_surrogate(low)) return from_surrogates(unit, low);
        at_ = before;
        return unit;
    }

    char32_t hex_unit() {
        char32_t unit = 0;
        for (int count = 0; count < 4; ++count, ++at_) {
            const auto digit = std::string_view{"0123456789abcdef"}.find(lower_case(current()));
            if (digit == std::string_view::npos) unexpected("four hex digits after \\u");
            unit = unit << 4U | static_cast<char32_t>(digit);
        }
        return unit;
    }

    std::string_view text_;
    std::size_t at_ = 0;
    std::size_t token_ = 0;
    std::size_t depth_ = 0;
    std::array<step, deepest> path_{};
};

} // namespace affinity::command
