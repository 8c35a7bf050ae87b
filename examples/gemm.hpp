#pragma once

// C = A B by columns, through whichever BLAS handle a lane gives.

#include <affinity/all.hpp>

namespace example {

struct shape {
    int rows, columns, inner;
};

inline void gemm_on_host(shape size, const double* a, const double* b, double* c) {
    const auto at = [](int row, int column, int rows) { return std::ptrdiff_t{column} * rows + row; };
    for (int column = 0; column < size.columns; ++column) {
        std::fill_n(c + at(0, column, size.rows), size.rows, 0.0);
        for (int inner = 0; inner < size.inner; ++inner)
            for (int row = 0; row < size.rows; ++row)
                c[at(row, column, size.rows)] += a[at(row, inner, size.rows)] * b[at(inner, column, size.inner)];
    }
}

inline void gemm(affinity::simulated::blas_handle* handle, shape size, const double* a, const double* b, double* c) {
    affinity::simulated::launch(handle->stream, [=] { gemm_on_host(size, a, b, c); });
}

template <class Handle, class Gemm, class Operation>
void vendor_gemm(Gemm call, Operation plain, Handle handle, shape size, const double* a, const double* b, double* c) {
    const double one = 1;
    const double zero = 0;
    const auto status = call(handle, plain, plain, size.rows, size.columns, size.inner, &one, a, size.rows, b,
                             size.inner, &zero, c, size.rows);
    if (status != decltype(status){}) throw std::runtime_error{fmt::format("Dgemm gave {}", static_cast<int>(status))};
}

#if defined(AFFINITY_WITH_CUDA)
inline void gemm(cublasHandle_t handle, shape size, const double* a, const double* b, double* c) {
    vendor_gemm(cublasDgemm, CUBLAS_OP_N, handle, size, a, b, c);
}
#elif defined(AFFINITY_WITH_HIP)
inline void gemm(hipblasHandle_t handle, shape size, const double* a, const double* b, double* c) {
    vendor_gemm(hipblasDgemm, HIPBLAS_OP_N, handle, size, a, b, c);
}
#endif

} // namespace example
