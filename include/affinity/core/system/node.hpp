#pragma once

#include <affinity/core/system/file.hpp>
#include <affinity/core/text/cpu_list.hpp>
#include <affinity/core/text/device_identity.hpp>

#include <dirent.h>
#include <sched.h>

#include <memory>

// What the kernel says about this node. `root` is prefixed to /proc and /sys, for tests.
namespace AFFINITY_NAMESPACE::detail {

/// The names in a folder of /proc or /sys, in any order. None where it cannot be read.
[[nodiscard]] inline std::vector<std::string> folder_entries(const std::string& path) {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, int (*)(DIR*)> folder{::opendir(path.c_str()), ::closedir};
    while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr)
        if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
    return names;
}

[[nodiscard]] inline std::string host_name() {
    std::array<char, 256> name{};
    return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

[[nodiscard]] inline std::string boot_id(const std::string& root = "") {
    return std::string{trimmed(read_small_file(root + "/proc/sys/kernel/random/boot_id").value_or(""))};
}

/// The CPUs that the calling thread may run on, ascending.
[[nodiscard]] inline std::vector<int> allowed_cpus() {
    std::array<cpu_set_t, most_cpus / CPU_SETSIZE> mask{};
    std::vector<int> cpus;
    if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) return cpus;
    for (std::size_t cpu = 0; cpu < most_cpus; ++cpu)
        if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(static_cast<int>(cpu));
    return cpus;
}

[[nodiscard]] inline std::vector<int> numa_nodes_of(std::span<const int> cpus, const std::string& root = "") {
    const auto list = [&](const std::string& name) {
        return parse_cpu_list(read_small_file(root + "/sys/devices/system/node/" + name).value_or(""));
    };
    std::vector<int> nodes;
    for (const int node : list("online")) {
        const std::vector<int> there = list(formatted("node{}/cpulist", node));
        if (std::find_first_of(there.begin(), there.end(), cpus.begin(), cpus.end()) != there.end())
            nodes.push_back(node);
    }
    return nodes;
}

/// The sockets that `cpus` are on, ascending. It reads two files for each socket, not one for each CPU.
[[nodiscard]] inline std::vector<int> sockets_of(std::vector<int> cpus, const std::string& root = "") {
    std::vector<int> sockets;
    while (!cpus.empty()) {
        const std::string folder = formatted("{}/sys/devices/system/cpu/cpu{}/topology/", root, cpus.front());
        const auto socket = parse_number<int>(read_small_file(folder + "physical_package_id").value_or(""));
        const std::vector<int> siblings = parse_cpu_list(read_small_file(folder + "core_siblings_list").value_or(""));
        const auto on_socket = [&](int cpu) { return std::binary_search(siblings.begin(), siblings.end(), cpu); };
        if (socket.value_or(-1) < 0 || !on_socket(cpus.front())) return {};
        sockets.push_back(*socket);
        std::erase_if(cpus, on_socket);
    }
    return sorted_set(sockets);
}

/// One of a PCI device's sysfs files. An AMD partition's address has no entry of its own, so function 0 stands in.
[[nodiscard]] inline std::string pci_attribute(std::string_view pci, std::string_view name,
                                               const std::string& root = "") {
    std::string address = canonical_pci(pci);
    if (address.empty() || address.find_first_not_of("0123456789abcdef:.") != std::string::npos) return "";
    const auto read = [&] { return read_small_file(formatted("{}/sys/bus/pci/devices/{}/{}", root, address, name)); };
    if (const auto text = read()) return std::string{trimmed(*text)};
    address.back() = '0';
    return std::string{trimmed(read().value_or(""))};
}

[[nodiscard]] inline std::optional<int> numa_node_of(std::string_view pci, const std::string& root = "") {
    const auto node = parse_number<int>(pci_attribute(pci, "numa_node", root));
    return node >= 0 ? node : std::nullopt;
}

/// How many PCI devices the driver of this one has, whatever a cgroup hides. 0 where sysfs does not say.
[[nodiscard]] inline std::size_t count_with_same_driver(std::string_view pci, const std::string& root = "") {
    const std::vector<std::string> names =
        folder_entries(formatted("{}/sys/bus/pci/devices/{}/driver", root, canonical_pci(pci)));
    return static_cast<std::size_t>(std::count_if(
        names.begin(), names.end(), [](const std::string& name) { return name.find(':') != std::string::npos; }));
}

/// Fills in a GPU's NUMA node, CPUs and socket.
inline void locate_device(device_info& device, const std::string& root = "") {
    device.numa = numa_node_of(device.pci, root);
    if (!device.numa) return; // the kernel then lists every CPU as local
    const std::vector<int> cpus = parse_cpu_list(pci_attribute(device.pci, "local_cpulist", root));
    device.cpus = cpu_list_text(cpus);
    if (const std::vector<int> sockets = sockets_of(cpus, root); sockets.size() == 1) device.socket = sockets.front();
}

} // namespace AFFINITY_NAMESPACE::detail
