#pragma once

#include <affinity/core/placement/distance.hpp>

#include <map>

// A node's cores, GPUs and NICs as plain data. CPUs, NUMA nodes and sockets have the OS's numbers.
namespace affinity::command {

struct cpu_core {
    std::vector<int> cpus{}; ///< its hardware threads, ascending
    std::optional<int> numa{};
    std::optional<int> socket{};
};

/// Where a device or a set of CPUs is. What is empty is unknown.
struct locality {
    std::vector<int> cpus{};              ///< ascending; for a device, those that it is wired to
    std::optional<int> numa{};            ///< if they are all on one
    std::optional<int> socket{};          ///< if they are all on one
    std::vector<std::uint64_t> bridges{}; ///< the PCI bridges above a device, from the host bridge down

    friend bool operator==(const locality&, const locality&) = default;
};

enum class fabric { infiniband, slingshot, efa, ethernet };

/// A NIC that is up and can do RDMA.
struct nic {
    std::string name{};   ///< as lstopo shows it: mlx5_0, hsn0
    std::string device{}; ///< as UCX and libfabric call it: mlx5_0, cxi0
    std::vector<int> ports{};
    fabric kind = fabric::infiniband;
    double link_speed = 0; ///< in GB/s, as far as its PCI link and its model tell; 0 where unknown
    locality place{};
};

struct topology {
    std::vector<cpu_core> cores{};   ///< neighbours in the hardware are neighbours here
    std::vector<int> allowed_cpus{}; ///< what the cgroup of whoever read the topology could use
    std::vector<int> allowed_numa{}; ///< the same, for NUMA nodes that have memory
    std::map<std::string, locality> pci_devices{};
    std::vector<device_info> gpus{}; ///< in the vendor's order; `total_bytes` is 0 where unknown
    std::vector<nic> nics{};         ///< by name
};

/// The topology in a file of lstopo's, or this machine's for an empty path. Throws `bad_option`.
[[nodiscard]] topology load_topology(const std::string& path);

/// "2.9.0", or "none" in a build without hwloc.
[[nodiscard]] std::string hwloc_version();

[[nodiscard]] inline bool intersect(std::span<const int> few, std::span<const int> ascending) {
    return std::any_of(few.begin(), few.end(),
                       [&](int cpu) { return std::binary_search(ascending.begin(), ascending.end(), cpu); });
}

/// The NUMA nodes or the sockets that `cpus` are on, ascending.
[[nodiscard]] inline std::vector<int> domains_of(const topology& node, std::span<const int> cpus,
                                                 std::optional<int> cpu_core::*domain) {
    std::vector<int> numbers;
    for (const cpu_core& core : node.cores)
        if (core.*domain && intersect(core.cpus, cpus)) numbers.push_back(*(core.*domain));
    return detail::sorted_set(numbers);
}

[[nodiscard]] inline std::vector<int> cpus_of_numa_nodes(const topology& node, std::span<const int> numa) {
    std::vector<int> cpus;
    for (const cpu_core& core : node.cores)
        if (detail::is_among(core.numa, numa)) cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
    std::sort(cpus.begin(), cpus.end());
    return cpus;
}

[[nodiscard]] inline locality locality_of(const topology& node, std::vector<int> cpus) {
    const auto only = [&](std::optional<int> cpu_core::*domain) {
        const std::vector<int> numbers = domains_of(node, cpus, domain);
        return numbers.size() == 1 ? std::optional{numbers.front()} : std::nullopt;
    };
    locality place{.numa = only(&cpu_core::numa), .socket = only(&cpu_core::socket)};
    place.cpus = std::move(cpus);
    return place;
}

/// Where a GPU is: by its PCI address, or else by what the rank itself found out.
[[nodiscard]] inline locality locality_of(const topology& node, const device_info& gpu) {
    std::string address = detail::canonical_pci(gpu.pci);
    if (!address.empty() && !node.pci_devices.contains(address)) address.back() = '0'; // an AMD partition
    if (const auto found = node.pci_devices.find(address); found != node.pci_devices.end()) return found->second;
    if (gpu.cpus.empty() && gpu.numa) return locality_of(node, cpus_of_numa_nodes(node, std::array{*gpu.numa}));
    return locality_of(node, detail::parse_cpu_list(gpu.cpus));
}

/// `Place` is a `cpu_core` or a `locality`.
template <class Place>
[[nodiscard]] detail::gpu_distance distance_between(const Place& from, const locality& to) {
    if (intersect(from.cpus, to.cpus)) return detail::gpu_distance::own_cpus;
    if (from.numa && from.numa == to.numa) return detail::gpu_distance::numa_node;
    return from.socket && from.socket == to.socket ? detail::gpu_distance::socket : detail::gpu_distance::remote;
}

} // namespace affinity::command
