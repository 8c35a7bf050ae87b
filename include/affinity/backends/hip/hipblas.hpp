#pragma once

#include <affinity/backends/hip/hip.hpp>
#include <affinity/backends/vendor_handle.hpp>

#include <hipblas/hipblas.h>

namespace AFFINITY_NAMESPACE::detail {

struct hipblas_api {
    using handle = hipblasHandle_t;
    static constexpr std::string_view name = "hipBLAS";
    static constexpr std::string_view prefix = "hipblas";
    static constexpr library_kind kind = library_kind::blas;
    static constexpr auto success = HIPBLAS_STATUS_SUCCESS;
    static constexpr auto create = hipblasCreate;
    static constexpr auto destroy = hipblasDestroy;
    static constexpr auto set_stream = hipblasSetStream;
    static constexpr auto get_stream = hipblasGetStream;
    static constexpr auto describe = hipblasStatusToString;

    static void for_each_setting(auto library, auto visit) {
        visit([&](auto to) { return hipblasGetPointerMode(library, to); },
              [&](auto value) { return hipblasSetPointerMode(library, value); });
        if constexpr (requires { hipblasGetAtomicsMode(library, nullptr); })
            visit([&](auto to) { return hipblasGetAtomicsMode(library, to); },
                  [&](auto value) { return hipblasSetAtomicsMode(library, value); });
        if constexpr (requires { hipblasGetMathMode(library, nullptr); })
            visit([&](auto to) { return hipblasGetMathMode(library, to); },
                  [&](auto value) { return hipblasSetMathMode(library, value); });
    }
    static auto drop_workspace(auto library) -> decltype(hipblasSetWorkspace(library, nullptr, 0)) {
        return hipblasSetWorkspace(library, nullptr, 0);
    }
};

template <>
struct blas_of<hip> : vendor_handle<hipblas_api, hip_api> {};

} // namespace AFFINITY_NAMESPACE::detail
