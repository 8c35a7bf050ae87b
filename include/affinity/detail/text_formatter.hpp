#pragma once

// What the front needs of fmt: enough to declare formatters for the public types.

#include <affinity/api/version.hpp>

// A host that has included fmt, or has said how it is built, keeps its way. Any other need not link fmt, because we
// define FMT_HEADER_ONLY while we include it, and only then.
#if !defined(FMT_HEADER_ONLY) && !defined(FMT_SHARED) && !defined(FMT_VERSION) && !defined(AFFINITY_LINKS_FMT)
#define AFFINITY_DETAIL_INLINES_FMT
#endif
// Under nvcc, fmt 9 turns constexpr off but not consteval, and so fails to compile as C++20.
#if defined(__NVCC__) && !defined(FMT_USE_CONSTEXPR)
#define FMT_USE_CONSTEXPR 1
#endif
// nvcc 12.0 rejects the form of fmt's literal operators that fmt chooses for the host compiler.
#if defined(__NVCC__) && __CUDACC_VER_MAJOR__ == 12 && !defined(FMT_USE_NONTYPE_TEMPLATE_ARGS)
#define FMT_USE_NONTYPE_TEMPLATE_ARGS 0
#endif

#if defined(AFFINITY_SEPARATE_COMPILATION) && __has_include(<fmt/base.h>)
#include <fmt/base.h> // from fmt 11 on, this is the light one
#elif defined(AFFINITY_SEPARATE_COMPILATION) || !defined(AFFINITY_DETAIL_INLINES_FMT)
#include <fmt/core.h>
#else
#define FMT_HEADER_ONLY 1
#include <fmt/format.h>
#undef FMT_HEADER_ONLY
#endif

#if FMT_VERSION < 90000
#error "affinity needs fmt 9 or later."
#endif

namespace AFFINITY_NAMESPACE::detail {

/// In the core, because the light header of fmt 9 and 10 only declares how a string is formatted.
AFFINITY_CORE fmt::format_context::iterator format_text(const fmt::formatter<fmt::string_view>& specification,
                                                        fmt::string_view text, fmt::format_context& context);

/// Base of the fmt formatters of our types: formats `to_string(value)`, so width and alignment work.
template <class T>
struct text_formatter : fmt::formatter<fmt::string_view> {
    template <class Context>
    auto format(const T& value, Context& context) const {
        if constexpr (std::is_same_v<Context, fmt::format_context>) {
            return format_text(*this, to_string(value), context);
        } else {
            return fmt::formatter<fmt::string_view>::format(to_string(value), context);
        }
    }
};

} // namespace AFFINITY_NAMESPACE::detail
