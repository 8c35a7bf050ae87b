#pragma once

#include <affinity/core/version.hpp>

// Header-only fmt, unless the build links the library or the host has already included it its own way.
#if !defined(FMT_HEADER_ONLY) && !defined(FMT_SHARED) && !defined(FMT_VERSION) && !defined(AFFINITY_LINKS_FMT)
#define FMT_HEADER_ONLY 1
#endif
// fmt 9 turns constexpr off under nvcc but not consteval, and so fails to compile as C++20.
#if defined(__NVCC__) && !defined(FMT_USE_CONSTEXPR)
#define FMT_USE_CONSTEXPR 1
#endif
#include <fmt/format.h>

#include <string_view>

static_assert(FMT_VERSION >= 90000, "affinity needs fmt 9 or later");

namespace AFFINITY_NAMESPACE::detail {

/// Base of the fmt formatters of our types: formats `to_string(value)`, so width and alignment work.
template <class T>
struct text_formatter : fmt::formatter<fmt::string_view> {
    template <class Context>
    auto format(const T& value, Context& context) const {
        return fmt::formatter<fmt::string_view>::format(to_string(value), context);
    }
};

} // namespace AFFINITY_NAMESPACE::detail
