#pragma once

#include <affinity/backends/hip/hip.hpp>
#include <affinity/backends/vendor_handle.hpp>

#include <hipsolver/hipsolver.h>

namespace AFFINITY_NAMESPACE::detail {

struct hipsolver_api {
    using handle = hipsolverHandle_t;
    static constexpr std::string_view name = "hipSOLVER";
    static constexpr std::string_view prefix = "hipsolver";
    static constexpr library_kind kind = library_kind::solver;
    static constexpr auto success = HIPSOLVER_STATUS_SUCCESS;
    static constexpr auto create = hipsolverCreate;
    static constexpr auto destroy = hipsolverDestroy;
    static constexpr auto set_stream = hipsolverSetStream;
    static constexpr auto get_stream = hipsolverGetStream;

    static void for_each_setting([[maybe_unused]] auto library, [[maybe_unused]] auto visit) {
        if constexpr (requires { hipsolverGetDeterministicMode(library, nullptr); })
            visit([&](auto to) { return hipsolverGetDeterministicMode(library, to); },
                  [&](auto value) { return hipsolverSetDeterministicMode(library, value); });
    }
};

template <>
struct solver_of<hip> : vendor_handle<hipsolver_api, hip_api> {};

} // namespace AFFINITY_NAMESPACE::detail
