#pragma once

#include <affinity/backends/cuda/cuda.hpp>
#include <affinity/backends/vendor_handle.hpp>

#include <cublas_v2.h>

namespace AFFINITY_NAMESPACE::detail {

struct cublas_api {
    using handle = cublasHandle_t;
    static constexpr std::string_view name = "cuBLAS";
    static constexpr std::string_view prefix = "cublas";
    static constexpr library_kind kind = library_kind::blas;
    static constexpr auto success = CUBLAS_STATUS_SUCCESS;
    static constexpr auto create = cublasCreate;
    static constexpr auto destroy = cublasDestroy;
    static constexpr auto set_stream = cublasSetStream;
    static constexpr auto get_stream = cublasGetStream;
    /// Declared from CUDA 11.4.2.
    template <class Status>
    static auto describe(Status status) -> decltype(cublasGetStatusString(status)) {
        return cublasGetStatusString(status);
    }

    static void for_each_setting(auto library, auto visit) {
        visit([&](auto to) { return cublasGetPointerMode(library, to); },
              [&](auto value) { return cublasSetPointerMode(library, value); });
        visit([&](auto to) { return cublasGetAtomicsMode(library, to); },
              [&](auto value) { return cublasSetAtomicsMode(library, value); });
        visit([&](auto to) { return cublasGetMathMode(library, to); },
              [&](auto value) { return cublasSetMathMode(library, value); });
        if constexpr (requires { cublasGetSmCountTarget(library, nullptr); })
            visit([&](auto to) { return cublasGetSmCountTarget(library, to); },
                  [&](auto value) { return cublasSetSmCountTarget(library, value); });
#if CUBLAS_VERSION >= 120900 // these two are overloaded, so their type has to be named
        visit([&](cublasEmulationStrategy_t* to) { return cublasGetEmulationStrategy(library, to); },
              [&](cublasEmulationStrategy_t value) { return cublasSetEmulationStrategy(library, value); });
#endif
        if constexpr (requires { cublasGetEmulationSpecialValuesSupport(library, nullptr); })
            visit([&](auto to) { return cublasGetEmulationSpecialValuesSupport(library, to); },
                  [&](auto value) { return cublasSetEmulationSpecialValuesSupport(library, value); });
        if constexpr (requires { cublasGetFixedPointEmulationMantissaControl(library, nullptr); })
            visit([&](auto to) { return cublasGetFixedPointEmulationMantissaControl(library, to); },
                  [&](auto value) { return cublasSetFixedPointEmulationMantissaControl(library, value); });
        if constexpr (requires { cublasGetFixedPointEmulationMaxMantissaBitCount(library, nullptr); })
            visit([&](auto to) { return cublasGetFixedPointEmulationMaxMantissaBitCount(library, to); },
                  [&](auto value) { return cublasSetFixedPointEmulationMaxMantissaBitCount(library, value); });
        if constexpr (requires { cublasGetFixedPointEmulationMantissaBitOffset(library, nullptr); })
            visit([&](auto to) { return cublasGetFixedPointEmulationMantissaBitOffset(library, to); },
                  [&](auto value) { return cublasSetFixedPointEmulationMantissaBitOffset(library, value); });
        if constexpr (requires { cublasGetFixedPointEmulationMantissaBitCountPointer(library, nullptr); })
            visit([&](auto to) { return cublasGetFixedPointEmulationMantissaBitCountPointer(library, to); },
                  [&](auto value) { return cublasSetFixedPointEmulationMantissaBitCountPointer(library, value); });
    }
};

template <>
struct blas_of<cuda> : vendor_handle<cublas_api, cuda_api> {};

} // namespace AFFINITY_NAMESPACE::detail
