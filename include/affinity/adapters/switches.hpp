#pragma once

// Includes the adapters that are switched on. One that is off is an unusable type, whose name says what to do.

#include <affinity/adapters/foreign_memory.hpp>

#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
#include <affinity/backends/vendor_backend.hpp>
#if defined(AFFINITY_WITH_CUDA) && defined(AFFINITY_WITH_HIP)
#error "AFFINITY_WITH_CUDA and AFFINITY_WITH_HIP are both defined. The vendors' headers clash: choose one in each file."
#elif defined(AFFINITY_WITH_CUDA)
#include <affinity/backends/cuda/cuda.hpp>
#if !defined(AFFINITY_WITHOUT_BLAS) && __has_include(<cublas_v2.h>)
#include <affinity/backends/cuda/cublas.hpp>
#endif
// The toolkit's header does not go with another NVTX that the file has already included.
#if !defined(AFFINITY_WITHOUT_NVTX) && __has_include(<nvtx3/nvToolsExtMem.h>) && \
    (!defined(NVTX_VERSION) || defined(NVTX_STATIC_CAST))
#include <affinity/backends/cuda/nvtx.hpp>
#endif
#if defined(AFFINITY_WITH_CUDA_MR)
#include <affinity/adapters/cuda_mr.hpp>
#endif
#if defined(AFFINITY_WITH_CUFFT)
#include <affinity/adapters/cufft.hpp>
#endif
#if defined(AFFINITY_WITH_CUSOLVER)
#include <affinity/backends/cuda/cusolver.hpp>
#endif
#if defined(AFFINITY_WITH_CUSPARSE)
#include <affinity/backends/cuda/cusparse.hpp>
#endif
#else
#include <affinity/backends/hip/hip.hpp>
#if !defined(AFFINITY_WITHOUT_BLAS) && __has_include(<hipblas/hipblas.h>)
#include <affinity/backends/hip/hipblas.hpp>
#endif
#if defined(AFFINITY_WITH_HIPSOLVER)
#include <affinity/backends/hip/hipsolver.hpp>
#endif
#if defined(AFFINITY_WITH_HIPSPARSE)
#include <affinity/backends/hip/hipsparse.hpp>
#endif
#endif
#endif
#if !defined(AFFINITY_WITH_CUDA) && (defined(AFFINITY_WITH_CUDA_MR) || defined(AFFINITY_WITH_CUFFT))
#error "AFFINITY_WITH_CUDA_MR and AFFINITY_WITH_CUFFT need AFFINITY_WITH_CUDA. Define that too."
#endif
#if !defined(AFFINITY_WITH_CUDA) && (defined(AFFINITY_WITH_CUSOLVER) || defined(AFFINITY_WITH_CUSPARSE))
#error "AFFINITY_WITH_CUSOLVER and AFFINITY_WITH_CUSPARSE need AFFINITY_WITH_CUDA. Define that too."
#endif
#if !defined(AFFINITY_WITH_HIP) && (defined(AFFINITY_WITH_HIPSOLVER) || defined(AFFINITY_WITH_HIPSPARSE))
#error "AFFINITY_WITH_HIPSOLVER and AFFINITY_WITH_HIPSPARSE need AFFINITY_WITH_HIP. Define that too."
#endif
#if defined(AFFINITY_WITH_THRUST)
#include <affinity/adapters/thrust.hpp>
#endif
#if defined(AFFINITY_WITH_MPI)
#include <affinity/adapters/mpi.hpp>
#endif
// HIP's pass for the device reads the host's code too, but without _OPENMP.
#if defined(_OPENMP) || (defined(__HIP_DEVICE_COMPILE__) && __has_include(<omp.h>))
#include <affinity/adapters/openmp.hpp>
#endif

namespace AFFINITY_NAMESPACE {

#if !defined(AFFINITY_WITH_CUDA)
struct define_AFFINITY_WITH_CUDA_to_use_this;
using cuda = define_AFFINITY_WITH_CUDA_to_use_this;
#endif
#if !defined(AFFINITY_WITH_HIP)
struct define_AFFINITY_WITH_HIP_to_use_this;
using hip = define_AFFINITY_WITH_HIP_to_use_this;
#endif
#if !defined(AFFINITY_WITH_MPI)
struct define_AFFINITY_WITH_MPI_to_use_this {
    explicit define_AFFINITY_WITH_MPI_to_use_this(...) = delete; // were it incomplete, GCC would name only the alias
};
using mpi_group = define_AFFINITY_WITH_MPI_to_use_this;
#endif

/// The vendor that this source file has switched on. Never the simulator, which is always chosen by name.
#if defined(AFFINITY_WITH_CUDA)
using default_backend = cuda;
#elif defined(AFFINITY_WITH_HIP)
using default_backend = hip;
#else
struct define_AFFINITY_WITH_CUDA_or_AFFINITY_WITH_HIP_to_use_this;
using default_backend = define_AFFINITY_WITH_CUDA_or_AFFINITY_WITH_HIP_to_use_this;
#endif

} // namespace AFFINITY_NAMESPACE
