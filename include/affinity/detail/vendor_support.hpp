#pragma once

// What the core does for the vendors' adapters, which format no text and read no files.

#include <affinity/api/backend.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// A failed call of a vendor's runtime, driver or library.
struct failed_call {
    std::string_view prefix; ///< "cuda"
    std::string_view name;   ///< "Malloc"
    int status = 0;
    const char* description = nullptr; ///< null where the vendor gives no text
};

/// Throws `backend_error`, which ends with `advice`.
[[noreturn]] AFFINITY_CORE void throw_backend_error(const failed_call& call, std::string_view advice = "");
[[noreturn]] AFFINITY_CORE void throw_no_device(const failed_call& call);

/// A PCI address as sysfs spells it.
[[nodiscard]] AFFINITY_CORE std::string pci_address(std::string_view reported);
/// Sixteen bytes as `nvidia-smi` writes them, and as `CUDA_VISIBLE_DEVICES` takes them.
[[nodiscard]] AFFINITY_CORE std::string nvidia_uuid(const char (&bytes)[16], std::string_view device_name);
/// AMD's UUID is up to 16 characters of text. HIP's NVIDIA platform gives bytes.
[[nodiscard]] AFFINITY_CORE std::string hip_uuid(const char (&bytes)[16], std::string_view device_name);
/// Before ROCm 6.2 the runtime calls no device integrated, so an MI300A is known by its PCI device id or its name.
[[nodiscard]] AFFINITY_CORE bool is_mi300a(const device_info& device);
/// Whether there is an MPS daemon's pipe where this process would look for one. For drivers that cannot say.
[[nodiscard]] AFFINITY_CORE bool has_mps_pipe();

/// NVIDIA's compute capability, or the leading digits of AMD's architecture: gfx942 is 9.4.
struct gpu_generation {
    int major = 0;
    int minor = 0;
};

enum class gpu_vendor { nvidia, amd };
enum class library_kind { blas, solver, sparse };

/// The device memory that one handle takes, given this process's environment.
[[nodiscard]] AFFINITY_CORE std::size_t handle_charge(gpu_vendor vendor, library_kind library,
                                                      gpu_generation generation);
/// False where making the handle while any stream is being captured would end the process.
[[nodiscard]] AFFINITY_CORE bool handle_spares_captures(gpu_vendor vendor, library_kind library,
                                                        gpu_generation generation);

} // namespace AFFINITY_NAMESPACE::detail
