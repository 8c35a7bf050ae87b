#pragma once

#include <affinity/backends/cuda/cuda.hpp>
#include <affinity/backends/vendor_handle.hpp>

#include <cusparse.h>

namespace AFFINITY_NAMESPACE::detail {

struct cusparse_api {
    using handle = cusparseHandle_t;
    static constexpr std::string_view name = "cuSPARSE";
    static constexpr std::string_view prefix = "cusparse";
    static constexpr library_kind kind = library_kind::sparse;
    static constexpr auto success = CUSPARSE_STATUS_SUCCESS;
    static constexpr auto create = cusparseCreate;
    static constexpr auto destroy = cusparseDestroy;
    static constexpr auto set_stream = cusparseSetStream;
    static constexpr auto get_stream = cusparseGetStream;
    static constexpr auto describe = cusparseGetErrorString;

    static void for_each_setting(auto library, auto visit) {
        visit([&](auto to) { return cusparseGetPointerMode(library, to); },
              [&](auto value) { return cusparseSetPointerMode(library, value); });
    }
};

template <>
struct sparse_of<cuda> : vendor_handle<cusparse_api, cuda_api> {};

} // namespace AFFINITY_NAMESPACE::detail
