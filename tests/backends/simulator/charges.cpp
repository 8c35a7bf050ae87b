// The rules that the vendors' adapters leave to the core: what a handle is charged, and which GPU is an MI300A.

#include <affinity/all.hpp>
#include <doctest/doctest.h>

namespace charges {

using affinity::detail::gpu_generation;
using affinity::detail::library_kind;
using affinity::detail::mib;

constexpr gpu_generation a100{8, 0};
constexpr gpu_generation h100{9, 0};
constexpr gpu_generation b200{10, 0};
constexpr gpu_generation mi250x{9, 0};
constexpr gpu_generation mi300{9, 4};
constexpr gpu_generation radeon{11, 5};

std::size_t nvidia_mib(library_kind library, gpu_generation generation, const std::string& config = "") {
    return nvidia_handle_charge(library, generation, {{"CUBLAS_WORKSPACE_CONFIG=" + config}}) / mib;
}
std::size_t amd_mib(library_kind library, gpu_generation generation, const std::string& size = "") {
    return amd_handle_charge(library, generation, {{"ROCBLAS_DEVICE_MEMORY_SIZE=" + size}}) / mib;
}

TEST_CASE("NVIDIA's handles grow with Hopper, and follow CUBLAS_WORKSPACE_CONFIG") {
    CHECK(nvidia_mib(library_kind::blas, a100) == 14);
    CHECK(nvidia_mib(library_kind::blas, h100) == 68);
    CHECK(nvidia_mib(library_kind::blas, b200) == 68);
    CHECK(nvidia_mib(library_kind::solver, h100) == 100);
    CHECK(nvidia_mib(library_kind::blas, h100, ":4096:2") == 12);
    CHECK(nvidia_mib(library_kind::solver, h100, ":4096:2") == 44);
    CHECK(nvidia_mib(library_kind::blas, a100, ":4096:8") == 36);
    CHECK(nvidia_mib(library_kind::blas, h100, ":16:8") == 6);
    CHECK(nvidia_mib(library_kind::blas, h100, ":4096:2:16:8") == 14);
    CHECK(nvidia_mib(library_kind::sparse, h100, ":4096:8") == 2);
}

TEST_CASE("a malformed workspace setting gives the default, and a huge one does not wrap around") {
    for (const char* config : {"4096:2", ":4096", ":4096:", ":a:2", ":-1:2", "::", "lots"})
        CHECK_MESSAGE(nvidia_mib(library_kind::blas, h100, config) == 68, config);
    CHECK(nvidia_mib(library_kind::blas, h100, ":2147483648:2147483648") > affinity::detail::largest_size / mib);
    CHECK(amd_mib(library_kind::blas, mi300, "-1") == affinity::detail::largest_size / mib);
    CHECK(amd_mib(library_kind::blas, mi300, "lots") == 128);
}

TEST_CASE("AMD's handles grow with MI300, and follow ROCBLAS_DEVICE_MEMORY_SIZE") {
    CHECK(amd_mib(library_kind::blas, mi250x) == 32);
    CHECK(amd_mib(library_kind::blas, mi300) == 128);
    CHECK(amd_mib(library_kind::solver, mi300) == 128);
    CHECK(amd_mib(library_kind::blas, radeon) == 32);
    CHECK(amd_mib(library_kind::solver, mi250x, "268435456") == 256);
    CHECK(amd_mib(library_kind::blas, mi300, "0x100000") == 2);
    CHECK(amd_mib(library_kind::sparse, mi300, "268435456") == 10);
}

TEST_CASE("an MI300A with a generic name is known by its PCI device id") {
    CHECK(affinity::detail::is_mi300a("0x74a0", "AMD Radeon Graphics"));
    CHECK_FALSE(affinity::detail::is_mi300a("0x74a1", "AMD Radeon Graphics"));
}

} // namespace charges
