#pragma once

#include <affinity/core/system/handle_charges.hpp>
#include <affinity/core/system/node.hpp>
#include <affinity/core/text/device_identity.hpp>

#include <unistd.h>

namespace AFFINITY_NAMESPACE::detail {

/// Without fmt, which every file that uses a lane would otherwise compile.
[[nodiscard]] inline std::string failure_text(const failed_call& call) {
    const std::string name = std::string{call.prefix}.append(call.name);
    const std::string status = std::to_string(call.status);
    if (call.description == nullptr) return name + " failed with status " + status;
    return name + " failed: " + call.description + " (" + status + ")";
}

AFFINITY_CORE void throw_backend_error(const failed_call& call, std::string_view advice) {
    throw backend_error{failure_text(call).append(advice.empty() ? "." : ". ").append(advice)};
}

AFFINITY_CORE void throw_no_device(const failed_call& call) {
    throw no_device{"no usable GPU or driver: " + failure_text(call)};
}

AFFINITY_CORE std::string pci_address(std::string_view reported) { return canonical_pci(reported); }

AFFINITY_CORE std::string nvidia_uuid(const char (&bytes)[16], std::string_view device_name) {
    std::string text = device_name.find(" MIG ") != std::string_view::npos ? "MIG" : "GPU";
    for (std::size_t index = 0; index < sizeof bytes; ++index) {
        const bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
        text += formatted("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(bytes[index]));
    }
    return text;
}

AFFINITY_CORE std::string hip_uuid(const char (&bytes)[16], std::string_view device_name) {
    std::string_view text{bytes, sizeof bytes};
    text = text.substr(0, text.find('\0'));
    const bool is_text = text == "XX" || text.starts_with("XX0") ||
                         (text.size() == 16 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos);
    return is_text ? "GPU-" + std::string{text} : nvidia_uuid(bytes, device_name);
}

[[nodiscard]] inline bool is_mi300a(std::string_view pci_device_id, std::string_view device_name) {
    return pci_device_id == "0x74a0" || device_name.find("MI300A") != std::string_view::npos;
}

AFFINITY_CORE bool is_mi300a(const device_info& device) {
    return is_mi300a(pci_attribute(device.pci, "device"), device.name);
}

AFFINITY_CORE bool has_mps_pipe() {
    const environment variables = environment::of_process();
    const std::string_view directory = variables.find("CUDA_MPS_PIPE_DIRECTORY").value_or("/tmp/nvidia-mps");
    return ::access(formatted("{}/control", directory).c_str(), F_OK) == 0;
}

AFFINITY_CORE std::size_t handle_charge(gpu_vendor vendor, library_kind library, gpu_generation generation) {
    return handle_charge(vendor, library, generation, environment::of_process());
}

AFFINITY_CORE bool handle_spares_captures(gpu_vendor vendor, library_kind library, gpu_generation generation) {
    return vendor == gpu_vendor::nvidia || library == library_kind::sparse ||
           !has_hipblaslt(generation, environment::of_process());
}

} // namespace AFFINITY_NAMESPACE::detail
