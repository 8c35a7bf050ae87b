#pragma once

#include "topology.hpp"

namespace affinity::command {

[[nodiscard]] inline std::ptrdiff_t bridges_in_common(const locality& one, const locality& other) {
    return std::mismatch(one.bridges.begin(), one.bridges.end(), other.bridges.begin(), other.bridges.end()).first -
           one.bridges.begin();
}

/// The NICs of the node's one fabric. Those that share a PCI switch with a GPU, or else all, say which that is and how
/// fast. A port of at most half that speed is for storage, and one that is slow for its kind is for management.
[[nodiscard]] inline std::vector<nic> fabric_nics(const topology& node) {
    constexpr double slowest_ethernet = 12.5, slowest_other = 3.95; // GB/s: 100 Gb/s, and eight lanes of PCIe 2
    std::vector<nic> nics = node.nics;
    std::erase_if(nics, [&](const nic& next) {
        return next.link_speed > 0 &&
               next.link_speed < (next.kind == fabric::ethernet ? slowest_ethernet : slowest_other);
    });
    std::vector<nic> beside_gpus = nics;
    std::erase_if(beside_gpus, [&](const nic& next) {
        return std::none_of(node.gpus.begin(), node.gpus.end(), [&](const device_info& gpu) {
            return bridges_in_common(next.place, locality_of(node, gpu)) > 1; // the first is the host's
        });
    });
    if (beside_gpus.empty()) beside_gpus = nics;
    fabric best = fabric::ethernet;
    double fastest = 0;
    for (const nic& next : beside_gpus) best = std::min(best, next.kind);
    for (const nic& next : beside_gpus)
        if (next.kind == best) fastest = std::max(fastest, next.link_speed);
    std::erase_if(nics, [&](const nic& next) {
        return next.kind != best || (next.link_speed > 0 && next.link_speed < 0.55 * fastest);
    });
    return nics;
}

/// The positions of the NICs that share the most PCI bridges with `place`, and of those the nearest by CPUs.
[[nodiscard]] inline std::vector<std::size_t> nearest_nics(std::span<const nic> nics, const locality& place) {
    std::map<std::pair<std::ptrdiff_t, detail::gpu_distance>, std::vector<std::size_t>> by_distance;
    for (std::size_t index = 0; index < nics.size(); ++index)
        by_distance[{-bridges_in_common(nics[index].place, place), distance_between(nics[index].place, place)}]
            .push_back(index);
    return by_distance.empty() ? std::vector<std::size_t>{} : by_distance.begin()->second;
}

/// Each rank's NICs, as ascending positions in `nics`. `places` has each rank's GPUs, or else its CPUs.
/// Each place gets the least used of its nearest NICs. A near NIC that is left over goes to the rank with the fewest.
[[nodiscard]] inline std::vector<std::vector<std::size_t>> assign_nics(std::span<const nic> nics,
                                                                       std::span<const std::vector<locality>> places) {
    struct request {
        std::size_t rank;
        std::vector<std::size_t> nearest;
    };
    std::vector<request> requests;
    for (std::size_t rank = 0; rank < places.size() && !nics.empty(); ++rank)
        for (const locality& place : places[rank]) requests.push_back({rank, nearest_nics(nics, place)});
    std::stable_sort(requests.begin(), requests.end(), [](const request& left, const request& right) {
        return left.nearest.size() < right.nearest.size();
    });

    std::vector<std::vector<std::size_t>> given(places.size());
    std::vector<std::size_t> users(nics.size());
    const auto give = [&](std::size_t rank, std::size_t index) {
        const auto position = std::lower_bound(given[rank].begin(), given[rank].end(), index);
        if (position != given[rank].end() && *position == index) return;
        given[rank].insert(position, index);
        ++users[index];
    };
    for (const request& next : requests)
        give(next.rank,
             *std::min_element(next.nearest.begin(), next.nearest.end(),
                               [&](std::size_t left, std::size_t right) { return users[left] < users[right]; }));
    for (std::size_t index = 0; index < nics.size(); ++index) {
        const request* fewest = nullptr;
        for (const request& next : requests)
            if (users[index] == 0 && std::binary_search(next.nearest.begin(), next.nearest.end(), index) &&
                (fewest == nullptr || given[next.rank].size() < given[fewest->rank].size()))
                fewest = &next;
        if (fewest != nullptr) give(fewest->rank, index);
    }
    return given;
}

} // namespace affinity::command
