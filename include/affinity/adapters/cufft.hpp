#pragma once

#include <affinity/api/lane.hpp>
#include <affinity/backends/cuda/cuda.hpp>

#include <cufft.h>

namespace AFFINITY_NAMESPACE {

/// Puts a finished single-GPU plan on the lane's stream, with a work area from the pool. Keep the result until the
/// last transform has been launched, and call this again before the plan is used after that. Throws `out_of_memory`.
/// A plan made after `cufftSetAutoAllocation(plan, 0)` never takes a work area of its own.
[[nodiscard]] inline buffer<std::byte, cuda> attach_cufft_work_area(const lane<cuda>& source, cufftHandle plan) {
    const auto check = [](cufftResult result, const char* call) {
        if (result != CUFFT_SUCCESS)
            detail::throw_backend_error({"cufft", call, static_cast<int>(result)},
                                        "The plan must be made, on this device.");
    };
    std::size_t bytes = 0;
    check(cufftSetStream(plan, source.stream()), "SetStream");
    check(cufftGetSize(plan, &bytes), "GetSize");
    buffer<std::byte, cuda> area = source.make_buffer<std::byte>(bytes);
    if (!area.empty()) check(cufftSetWorkArea(plan, area.data()), "SetWorkArea");
    return area;
}

} // namespace AFFINITY_NAMESPACE
