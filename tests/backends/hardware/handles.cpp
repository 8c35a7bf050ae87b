// What a lane's next user finds in the vendors' handles.

#include "rig.hpp"

namespace hardware {

/// One user leaves `changed` behind, and the next must read what a new handle has.
template <class Handle, class Value, class Status>
void check_reset(const context& gpu, Handle (*handle_of)(const lane&), Status (*get)(Handle, Value*),
                 Status (*set)(Handle, Value), std::type_identity_t<Value> changed) {
    Value original{};
    Value found{};
    on_new_thread([&] {
        const lane first = gpu.acquire();
        CHECK(get(handle_of(first), &original) == Status{});
        CHECK(set(handle_of(first), changed) == Status{});
    });
    CHECK(get(handle_of(gpu.acquire()), &found) == Status{});
    CHECK((original != changed));
    CHECK((found == original));
}

TEST_CASE("a lane's next user finds each setting of its handles as new" * doctest::test_suite("conformance")) {
    const with_context<vendor_rig> tested;
    const context& gpu = tested.gpu;
    const auto blas = +[](const lane& user) { return user.blas(); };
    const lane other = gpu.make_lane();
    check_reset(gpu, blas, VENDOR_BLAS(GetStream), VENDOR_BLAS(SetStream), other.stream());
#if defined(AFFINITY_WITH_HIP)
    check_reset(gpu, blas, hipblasGetPointerMode, hipblasSetPointerMode, HIPBLAS_POINTER_MODE_DEVICE);
#else
    check_reset(gpu, blas, cublasGetPointerMode, cublasSetPointerMode, CUBLAS_POINTER_MODE_DEVICE);
    check_reset(gpu, blas, cublasGetMathMode, cublasSetMathMode, CUBLAS_TF32_TENSOR_OP_MATH);
    check_reset(gpu, blas, cublasGetAtomicsMode, cublasSetAtomicsMode, CUBLAS_ATOMICS_ALLOWED);
    check_reset(gpu, blas, cublasGetSmCountTarget, cublasSetSmCountTarget, 2);
#if CUBLAS_VERSION >= 130100
    check_reset<cublasHandle_t, cublasEmulationStrategy_t, cublasStatus_t>(
        gpu, blas, cublasGetEmulationStrategy, cublasSetEmulationStrategy, CUBLAS_EMULATION_STRATEGY_EAGER);
    check_reset(gpu, blas, cublasGetFixedPointEmulationMantissaBitOffset, cublasSetFixedPointEmulationMantissaBitOffset,
                -8);
#endif
#if defined(AFFINITY_WITH_CUSPARSE)
    check_reset(
        gpu, +[](const lane& user) { return user.sparse(); }, cusparseGetPointerMode, cusparseSetPointerMode,
        CUSPARSE_POINTER_MODE_DEVICE);
#endif
#if defined(AFFINITY_WITH_CUSOLVER) && CUSOLVER_VERSION >= 12000
    check_reset(
        gpu, +[](const lane& user) { return user.solver(); }, cusolverDnGetMathMode, cusolverDnSetMathMode,
        CUSOLVER_FP32_EMULATED_BF16X9_MATH);
#endif
#endif
    CHECK(gpu.statistics().lanes == 2);
    CHECK(multiplies_correctly(gpu.runtime(), gpu.acquire()));
}

} // namespace hardware
