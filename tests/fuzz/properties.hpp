#pragma once

// What every fuzz target checks, beyond not crashing.

#include <affinity/api/error.hpp>
#include <affinity/core/text/text.hpp>

#include <cstdio>
#include <cstdlib>

#define MUST(condition) ((condition) ? void() : fuzz::fail(#condition, __FILE__, __LINE__))

namespace fuzz {

using namespace affinity;
using namespace affinity::detail;

[[noreturn]] inline void fail(const char* condition, const char* file, int line) {
    fmt::print(stderr, "{}:{}: this does not hold: {}\n", file, line, condition);
    std::abort();
}

/// Whether `text` is UTF-8 with no control but the newline, so that no input can drive a terminal.
[[nodiscard]] inline bool is_safe_to_show(std::string_view text) {
    while (!text.empty()) {
        const code_point next = first_code_point(text);
        if (next.length == 0 || (is_control(next.value) && next.value != '\n')) return false;
        text.remove_prefix(next.length);
    }
    return true;
}

/// What `parse` gives; or nothing if it throws an `Error`, whose message must be short and safe to show.
template <class Error = bad_option, class Parse>
[[nodiscard]] auto accepted(Parse parse) -> std::optional<decltype(parse())> {
    try {
        return parse();
    } catch (const Error& refusal) {
        const std::string_view message = refusal.what();
        MUST(!message.empty() && message.size() < 4096);
        MUST(is_safe_to_show(message));
        return std::nullopt;
    }
}

} // namespace fuzz
