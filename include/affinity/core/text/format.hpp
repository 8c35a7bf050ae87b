#pragma once

// All of fmt, for the core.

#include <affinity/detail/text_formatter.hpp>

#if defined(AFFINITY_DETAIL_INLINES_FMT) && !defined(FMT_HEADER_ONLY)
#define FMT_HEADER_ONLY 1
#include <fmt/format.h>
#undef FMT_HEADER_ONLY
#else
#include <fmt/format.h>
#endif

#include <string_view>

namespace AFFINITY_NAMESPACE::detail {

[[nodiscard, gnu::noinline]] inline std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
    return fmt::vformat(pattern, arguments);
}

/// `fmt::format`, but quick to compile: the pattern is not checked.
/// CI checks the patterns, by compiling a copy of the library that calls `fmt::format` instead.
template <class... Arguments>
[[nodiscard]] std::string formatted(fmt::string_view pattern, const Arguments&... arguments) {
    return format_arguments(pattern, fmt::make_format_args(arguments...));
}

} // namespace AFFINITY_NAMESPACE::detail
