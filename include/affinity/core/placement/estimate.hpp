#pragma once

#include <affinity/core/placement/fitness.hpp>
#include <affinity/core/text/gpu_choice.hpp>

#include <numeric>

// Estimates the other ranks' records for `from_launcher`, which exchanges nothing with them.
namespace AFFINITY_NAMESPACE::detail {

/// A rank that sees just the GPUs that it needs, and may not share them, can only have been given its own.
[[nodiscard]] inline bool must_see_only_its_own(const rank_record& own) {
    return own.devices.size() == static_cast<std::size_t>(own.wishes.devices) &&
           std::all_of(own.devices.begin(), own.devices.end(), [&](const device_info& device) {
               return !own.wishes.sharing || (device.mode == compute_mode::exclusive && !device.mps);
           });
}

/// A copy of `own` for each local rank. Ranks with the same entry in `gpu_set_of_rank` see the same GPUs, and the
/// others see different ones. `gpu` is the whole explicit choice.
[[nodiscard]] inline std::vector<rank_record> estimated_node(const rank_record& own, std::size_t own_local_rank,
                                                             std::vector<int> gpu_set_of_rank, std::string_view gpu) {
    if (must_see_only_its_own(own)) std::iota(gpu_set_of_rank.begin(), gpu_set_of_rank.end(), 0);
    const int own_set = gpu_set_of_rank[own_local_rank];
    std::vector<rank_record> node(gpu_set_of_rank.size(), own);
    // Ranks that see the same GPUs must reach the same plan, and none knows where the others' CPUs are.
    const bool shares_set = std::count(gpu_set_of_rank.begin(), gpu_set_of_rank.end(), own_set) > 1;
    for (std::size_t local_rank = 0; local_rank < node.size(); ++local_rank) {
        rank_record& record = node[local_rank];
        record.rank = own.rank - static_cast<int>(own_local_rank) + static_cast<int>(local_rank);
        record.wishes.gpu = own_gpu_group(gpu, static_cast<std::size_t>(record.rank));
        record.launcher_rank = 0;
        if (shares_set || local_rank != own_local_rank) {
            record.numa.clear();
            record.sockets.clear();
            record.cpus.clear();
        }
        if (local_rank == own_local_rank) continue;
        record.bound.clear();
        record.claims.clear();
        record.account = record.process = 0;
        if (gpu_set_of_rank[local_rank] == own_set) continue;
        record.masks.clear();
        for (device_info& device : record.devices) {
            device.uuid = formatted("unseen-{}.{}", gpu_set_of_rank[local_rank], device.ordinal);
            device.pci.clear();
        }
    }
    return node;
}

/// What would be free with all sharers' contexts alive and each holding what this rank does, from a reading at an
/// unknown moment: the others may have no context yet, or may have filled their shares.
[[nodiscard]] inline std::size_t estimated_free_bytes(const device_info& read, int sharers) {
    const std::size_t free_bytes = read.free_bytes.value_or(read.total_bytes);
    if (read.limit_bytes > 0) return free_bytes; // the reading is the rank's own
    const auto count = static_cast<std::size_t>(sharers);
    return std::min(minus_or_zero(read.total_bytes, count * (assumed_context_bytes + read.held_bytes)),
                    count * free_bytes);
}

} // namespace AFFINITY_NAMESPACE::detail
