#pragma once

#include <affinity/adapters/hip.hpp>

#include <hipblas/hipblas.h>

namespace AFFINITY_NAMESPACE::detail {

struct hipblas_api {
    using handle = hipblasHandle_t;
    static constexpr std::string_view name = "hipBLAS";
    static constexpr std::string_view prefix = "hipblas";
    static constexpr hipblasStatus_t success = HIPBLAS_STATUS_SUCCESS;
    static constexpr auto describe = hipblasStatusToString;
    static constexpr auto create = hipblasCreate;
    static constexpr auto destroy = hipblasDestroy;
    static constexpr auto set_stream = hipblasSetStream;
    static constexpr auto get_stream = hipblasGetStream;
};

template <>
struct blas_of<hip> : vendor_blas<hipblas_api, hip> {};

} // namespace AFFINITY_NAMESPACE::detail
