#pragma once

// The names of CUDA's that solver.cu uses, for HIP.

#include <thrust/system/hip/execution_policy.h>

namespace thrust_system = thrust::hip;

#define cudaMemcpyAsync hipMemcpyAsync
#define cudaMemcpyDefault hipMemcpyDefault
#define CUDA_R_64F HIP_R_64F
#define CUBLAS_OP_N HIPBLAS_OP_N
#define cublasDaxpy hipblasDaxpy
#define cublasDgemv hipblasDgemv
#define cusolverDnDgetrf hipsolverDnDgetrf
#define cusolverDnDgetrf_bufferSize hipsolverDnDgetrf_bufferSize
#define cusolverDnDgetrs hipsolverDnDgetrs
#define cusparseCreateCsr hipsparseCreateCsr
#define cusparseCreateDnVec hipsparseCreateDnVec
#define cusparseDestroyDnVec hipsparseDestroyDnVec
#define cusparseDestroySpMat hipsparseDestroySpMat
#define cusparseDnVecDescr_t hipsparseDnVecDescr_t
#define cusparseSpMatDescr_t hipsparseSpMatDescr_t
#define cusparseSpMV hipsparseSpMV
#define cusparseSpMV_bufferSize hipsparseSpMV_bufferSize
#define CUSPARSE_INDEX_32I HIPSPARSE_INDEX_32I
#define CUSPARSE_INDEX_BASE_ZERO HIPSPARSE_INDEX_BASE_ZERO
#define CUSPARSE_OPERATION_NON_TRANSPOSE HIPSPARSE_OPERATION_NON_TRANSPOSE
#define CUSPARSE_SPMV_ALG_DEFAULT HIPSPARSE_SPMV_ALG_DEFAULT
