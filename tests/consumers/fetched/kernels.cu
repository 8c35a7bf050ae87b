// Only what the target passes on to nvcc. .ci/check_toolchains.py gives nvcc the whole library.

#include <affinity/api/error.hpp>

#if !defined(AFFINITY_WITH_CUDA) || __cplusplus < 202002L
#error "affinity::cuda must switch CUDA on, as C++20"
#endif
