#pragma once

#include <affinity/core/placement/record_fields.hpp>
#include <affinity/core/text/cpu_list.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The nearest thing that a rank's CPUs and a GPU have in common. What is unknown is `remote`, and so counts as equal.
enum class gpu_distance { own_cpus, numa_node, socket, remote };

[[nodiscard]] inline bool is_among(std::optional<int> number, std::span<const int> numbers) {
    return number && std::find(numbers.begin(), numbers.end(), *number) != numbers.end();
}

[[nodiscard]] inline gpu_distance distance_between(const rank_record& rank, const device_info& device) {
    if (!rank.cpus.empty() && overlap(parse_cpu_ranges(rank.cpus), parse_cpu_ranges(device.cpus)))
        return gpu_distance::own_cpus;
    if (is_among(device.numa, rank.numa)) return gpu_distance::numa_node;
    return is_among(device.socket, rank.sockets) ? gpu_distance::socket : gpu_distance::remote;
}

} // namespace AFFINITY_NAMESPACE::detail
