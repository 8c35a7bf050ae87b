#include <cublas_v2.h>

constexpr cublasStatus_t succeeded = CUBLAS_STATUS_SUCCESS;
constexpr cublasStatus_t failed = CUBLAS_STATUS_INTERNAL_ERROR;
constexpr size_t workspace_bytes = size_t{64} << 20U;

#include "blas_calls.hpp"

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an error of the simulated library"; }
