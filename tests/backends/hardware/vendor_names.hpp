#pragma once

// Lets tests name a call of whichever vendor is switched on.

#if defined(AFFINITY_WITH_CUDA)
#include <cuda_runtime_api.h>
#define VENDOR(name) cuda##name
#define VENDOR_BLAS(name) cublas##name
#define VENDOR_NAME "CUDA"
#else
#include <hip/hip_runtime_api.h>
#define VENDOR(name) hip##name
#define VENDOR_BLAS(name) hipblas##name
#define VENDOR_NAME "HIP"
#endif
