#pragma once

#include <affinity/core/system/gpu_processes.hpp>
#include <affinity/core/system/host_memory.hpp>
#include <affinity/core/system/node.hpp>

// Reads AMD GPUs' memory and processes with no context, from the sysfs files of amdgpu and its compute driver, KFD.
namespace AFFINITY_NAMESPACE::detail {

/// The number by which KFD knows the GPU at a PCI address.
[[nodiscard]] inline std::optional<std::size_t> kfd_gpu_id(std::string_view pci, const std::string& root) {
    const std::string nodes = root + "/sys/class/kfd/kfd/topology/nodes/";
    for (const std::string& node : folder_entries(nodes)) {
        const std::string properties = read_small_file(nodes + node + "/properties").value_or("");
        const std::size_t location = keyed_number(properties, "location_id ").value_or(0);
        const std::string address =
            formatted("{:04x}:{:02x}:{:02x}.{:x}", keyed_number(properties, "domain ").value_or(0), location >> 8U,
                      location >> 3U & 0x1FU, location & 7U);
        const auto id = parse_number<std::size_t>(read_small_file(nodes + node + "/gpu_id").value_or(""));
        if (id.value_or(0) != 0 && address == canonical_pci(pci)) return id; // CPUs have id 0
    }
    return std::nullopt;
}

/// Sets `used_bytes` and `processes`. It reads nothing for a partition, whose files describe the whole card, or where
/// this process cannot find itself among KFD's, as in a container, and so cannot tell its own memory from others'.
inline void read_amdgpu_usage(device_info& device, const std::string& root = "") {
    const auto used = parse_number<std::size_t>(pci_attribute(device.pci, "mem_info_vram_used", root));
    const auto total = parse_number<std::size_t>(pci_attribute(device.pci, "mem_info_vram_total", root));
    if (!used || !total || *total > device.total_bytes + device.total_bytes / 8) return;
    const std::optional<std::size_t> id = kfd_gpu_id(device.pci, root);
    if (!id) return;
    const std::string folder = root + "/sys/class/kfd/kfd/proc/";
    const std::vector<std::string> pids = folder_entries(folder);
    if (std::find(pids.begin(), pids.end(), std::to_string(::getpid())) == pids.end()) return;
    std::vector<gpu_process> processes;
    for (const std::string& pid : pids) {
        const std::string text = read_small_file(formatted("{}{}/vram_{}", folder, pid, *id)).value_or("");
        if (const std::size_t bytes = parse_number<std::size_t>(text).value_or(0); bytes > 0)
            processes.push_back({.pid = parse_number<int>(pid).value_or(0), .bytes = bytes});
    }
    store_usage(device, *used, std::move(processes), root);
}

} // namespace AFFINITY_NAMESPACE::detail
