#pragma once

#include <affinity/backends/hip/hip.hpp>
#include <affinity/backends/vendor_handle.hpp>

#include <hipsparse/hipsparse.h>

namespace AFFINITY_NAMESPACE::detail {

struct hipsparse_api {
    using handle = hipsparseHandle_t;
    static constexpr std::string_view name = "hipSPARSE";
    static constexpr std::string_view prefix = "hipsparse";
    static constexpr library_kind kind = library_kind::sparse;
    static constexpr auto success = HIPSPARSE_STATUS_SUCCESS;
    static constexpr auto create = hipsparseCreate;
    static constexpr auto destroy = hipsparseDestroy;
    static constexpr auto set_stream = hipsparseSetStream;
    static constexpr auto get_stream = hipsparseGetStream;

    static void for_each_setting([[maybe_unused]] auto library, [[maybe_unused]] auto visit) {
        if constexpr (requires { hipsparseGetPointerMode(library, nullptr); })
            visit([&](auto to) { return hipsparseGetPointerMode(library, to); },
                  [&](auto value) { return hipsparseSetPointerMode(library, value); });
    }
};

template <>
struct sparse_of<hip> : vendor_handle<hipsparse_api, hip_api> {};

} // namespace AFFINITY_NAMESPACE::detail
