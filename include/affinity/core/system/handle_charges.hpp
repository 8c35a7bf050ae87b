#pragma once

// The device memory that the vendors' library handles take. docs/libraries.md gives the source of each figure.

#include <affinity/core/system/environment.hpp>
#include <affinity/detail/vendor_support.hpp>

#include <algorithm>
#include <cstdlib>

namespace AFFINITY_NAMESPACE::detail {

/// Both vendors' drivers hand out device memory in pages of this size.
inline constexpr std::size_t driver_page_bytes = 2 * mib;

/// The bytes that a `CUBLAS_WORKSPACE_CONFIG` asks for. It is one or more pairs `:KIB:COUNT`.
[[nodiscard]] inline std::optional<std::size_t> cublas_workspace_bytes(std::string_view config) {
    const std::vector<std::string_view> fields = split(trimmed(config), ':');
    if (fields.size() < 3 || fields.size() % 2 == 0 || !fields.front().empty()) return std::nullopt;
    std::size_t bytes = 0;
    for (std::size_t index = 1; index < fields.size(); index += 2) {
        const auto size = parse_number<std::uint32_t>(fields[index]);
        const auto count = parse_number<std::uint32_t>(fields[index + 1]);
        if (!size || !count) return std::nullopt;
        bytes = std::min(bytes + std::min(std::size_t{*size} * *count, largest_size) * kib, largest_size);
    }
    return bytes;
}

[[nodiscard]] inline std::size_t nvidia_handle_charge(library_kind library, gpu_generation generation,
                                                      const environment& variables) {
    constexpr int hopper = 9;
    constexpr std::size_t small_allocations = 2 * driver_page_bytes; // a process's first handle starts new pages
    constexpr std::size_t solver_workspace = 32 * mib;               // beside the cuBLAS handle that it holds
    if (library == library_kind::sparse) return driver_page_bytes;
    const std::size_t workspace = cublas_workspace_bytes(variables.find("CUBLAS_WORKSPACE_CONFIG").value_or(""))
                                      .value_or(generation.major >= hopper ? 64 * mib : 8 * mib + 128 * kib);
    return round_up(workspace, driver_page_bytes) + small_allocations +
           (library == library_kind::solver ? solver_workspace : 0);
}

/// Whether a rocBLAS handle holds a hipBLASLt handle too: on gfx950 and gfx120x, unless its variable says otherwise.
[[nodiscard]] inline bool has_hipblaslt(gpu_generation generation, const environment& variables) {
    if (const auto asked = variables.find("ROCBLAS_USE_HIPBLASLT")) return asked->starts_with('1');
    return (generation.major == 9 && generation.minor == 5) || (generation.major == 12 && generation.minor == 0);
}

/// A hipSOLVER handle is a rocBLAS handle.
[[nodiscard]] inline std::size_t amd_handle_charge(library_kind library, gpu_generation generation,
                                                   const environment& variables) {
    if (library == library_kind::sparse) return 5 * driver_page_bytes; // a process's first handle loads code too
    const std::size_t hipblaslt = has_hipblaslt(generation, variables) ? 26 * mib : 0;
    const std::string size{variables.find("ROCBLAS_DEVICE_MEMORY_SIZE").value_or("")};
    const std::size_t asked = std::strtoul(size.c_str(), nullptr, 0); // as rocBLAS reads it
    if (asked > 0) return round_up(std::min(asked, largest_size), driver_page_bytes) + hipblaslt;
    return (generation.major == 9 && generation.minor >= 4 ? 128 * mib : 32 * mib) + hipblaslt;
}

[[nodiscard]] inline std::size_t handle_charge(gpu_vendor vendor, library_kind library, gpu_generation generation,
                                               const environment& variables) {
    return vendor == gpu_vendor::nvidia ? nvidia_handle_charge(library, generation, variables)
                                        : amd_handle_charge(library, generation, variables);
}

} // namespace AFFINITY_NAMESPACE::detail
