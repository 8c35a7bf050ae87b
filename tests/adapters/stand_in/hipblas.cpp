#include <hipblas/hipblas.h>

constexpr hipblasStatus_t succeeded = HIPBLAS_STATUS_SUCCESS;
constexpr hipblasStatus_t failed = HIPBLAS_STATUS_INTERNAL_ERROR;
constexpr size_t workspace_bytes = size_t{128} << 20U;

#include "blas_calls.hpp"

const char* hipblasStatusToString(hipblasStatus_t /*status*/) { return "an error of the simulated library"; }
