#pragma once

#include <affinity/backends/cuda/cuda.hpp>
#include <affinity/backends/vendor_handle.hpp>

#include <cusolverDn.h>

namespace AFFINITY_NAMESPACE::detail {

struct cusolver_api {
    using handle = cusolverDnHandle_t;
    static constexpr std::string_view name = "cuSOLVER";
    static constexpr std::string_view prefix = "cusolverDn";
    static constexpr library_kind kind = library_kind::solver;
    static constexpr auto success = CUSOLVER_STATUS_SUCCESS;
    static constexpr auto create = cusolverDnCreate;
    static constexpr auto destroy = cusolverDnDestroy;
    static constexpr auto set_stream = cusolverDnSetStream;
    static constexpr auto get_stream = cusolverDnGetStream;

    static void for_each_setting([[maybe_unused]] auto library, [[maybe_unused]] auto visit) {
        if constexpr (requires { cusolverDnGetDeterministicMode(library, nullptr); })
            visit([&](auto to) { return cusolverDnGetDeterministicMode(library, to); },
                  [&](auto value) { return cusolverDnSetDeterministicMode(library, value); });
        if constexpr (requires { cusolverDnGetMathMode(library, nullptr); })
            visit([&](auto to) { return cusolverDnGetMathMode(library, to); },
                  [&](auto value) { return cusolverDnSetMathMode(library, value); });
        if constexpr (requires { cusolverDnGetEmulationStrategy(library, nullptr); })
            visit([&](auto to) { return cusolverDnGetEmulationStrategy(library, to); },
                  [&](auto value) { return cusolverDnSetEmulationStrategy(library, value); });
    }
};

template <>
struct solver_of<cuda> : vendor_handle<cusolver_api, cuda_api> {};

} // namespace AFFINITY_NAMESPACE::detail
