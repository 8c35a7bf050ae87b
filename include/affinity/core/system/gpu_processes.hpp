#pragma once

#include <affinity/core/system/file.hpp>
#include <affinity/core/text/device_identity.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Outside the kernel's first PID namespace, a driver's process ids may not be those of /proc.
[[nodiscard]] inline bool in_first_pid_namespace(const std::string& root = "") {
    constexpr ino_t first_namespace = 0xEFFFFFFC; // PROC_PID_INIT_INO
    struct stat status {};
    return ::stat((root + "/proc/self/ns/pid").c_str(), &status) == 0 && status.st_ino == first_namespace;
}

/// Empty where /proc hides the process, or where `pid` may mean another process here than to the driver.
[[nodiscard]] inline std::string gpu_process_name(int pid, const std::string& root = "") {
    const auto read = [&](std::string_view name) {
        return read_small_file(formatted("{}/proc/{}/{}", root, pid, name)).value_or("");
    };
    if (!in_first_pid_namespace(root)) {
        const std::string maps = read("maps");
        if (maps.find("/libcuda.so") == std::string::npos && maps.find("/libhsa-runtime") == std::string::npos)
            return "";
    }
    return std::string{trimmed(read("comm"))};
}

/// Stores a driver's reading of one GPU: this process, and the largest few of the others by name.
inline void store_usage(device_info& device, std::size_t used_bytes, std::vector<gpu_process> processes,
                        const std::string& root = "") {
    constexpr std::size_t most_kept = 5;
    for (gpu_process& next : processes) {
        next.own = next.pid == ::getpid();
        next.bytes = std::min(next.bytes, device.total_bytes);
    }
    sort_by(processes, [](const gpu_process& each) { return std::pair{!each.own, ~each.bytes}; });
    processes.resize(std::min(processes.size(), most_kept));
    for (gpu_process& next : processes)
        if (!next.own) next.name = gpu_process_name(next.pid, root);
    device.used_bytes = std::min(used_bytes, device.total_bytes);
    device.processes = std::move(processes);
}

inline void forget_usage(std::span<device_info> devices) {
    for (device_info& device : devices) {
        device.used_bytes.reset();
        device.processes.clear();
    }
}

} // namespace AFFINITY_NAMESPACE::detail
