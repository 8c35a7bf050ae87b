#pragma once

#include <affinity/adapters/cuda.hpp>

#include <cublas_v2.h>

namespace AFFINITY_NAMESPACE::detail {

struct cublas_api {
    using handle = cublasHandle_t;
    static constexpr std::string_view name = "cuBLAS";
    static constexpr std::string_view prefix = "cublas";
    static constexpr cublasStatus_t success = CUBLAS_STATUS_SUCCESS;
    static constexpr auto describe = cublasGetStatusString;
    static constexpr auto create = cublasCreate;
    static constexpr auto destroy = cublasDestroy;
    static constexpr auto set_stream = cublasSetStream;
    static constexpr auto get_stream = cublasGetStream;
};

template <>
struct blas_of<cuda> : vendor_blas<cublas_api, cuda> {};

} // namespace AFFINITY_NAMESPACE::detail
