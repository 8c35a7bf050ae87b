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
