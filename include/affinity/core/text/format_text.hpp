#pragma once

#include <affinity/core/text/format.hpp>

namespace AFFINITY_NAMESPACE::detail {

AFFINITY_CORE fmt::format_context::iterator format_text(const fmt::formatter<fmt::string_view>& specification,
                                                        fmt::string_view text, fmt::format_context& context) {
    return specification.format(text, context);
}

} // namespace AFFINITY_NAMESPACE::detail
