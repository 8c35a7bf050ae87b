#pragma once

#include "host_plan.hpp"
#include "invocation.hpp"

// The snapshot of a job that flags and a topology describe.
namespace affinity::command {

/// The GPUs of one node: the topology's if there is one.
[[nodiscard]] inline std::vector<device_info> what_if_gpus(const what_if& shape, const std::optional<topology>& node) {
    std::vector<device_info> gpus = node ? node->gpus : std::vector<device_info>{};
    const auto count = static_cast<std::size_t>(shape.gpus_per_node.value_or(node ? static_cast<int>(gpus.size()) : 4));
    if (node && count > gpus.size())
        throw bad_option{fmt::format("--gpus-per-node is {}, but the topology has {}. Lower it, or leave it out.",
                                     count, detail::counted(gpus.size(), "GPU"))};
    if (count > detail::most_devices)
        throw bad_option{fmt::format("the topology has more GPUs than the limit of {}.", detail::most_devices)};
    gpus.resize(count);
    for (std::size_t index = 0; index < count; ++index) {
        device_info& gpu = gpus[index];
        if (gpu.pci.empty()) gpu.uuid = fmt::format("GPU-{}", index + 1);
        gpu.total_bytes = shape.memory.value_or(gpu.total_bytes > 0 ? gpu.total_bytes : 80 * detail::gib);
        gpu.mode = shape.exclusive == true ? compute_mode::exclusive : compute_mode::shared;
    }
    return gpus;
}

/// Each rank wants `wanted` GPUs. Under `--visible own` it sees only those, and ranks that must share are neighbours.
[[nodiscard]] inline snapshot what_if_job(const what_if& shape, const std::optional<topology>& node, int wanted) {
    constexpr std::int64_t most_entries = 4'000'000;
    const std::vector<device_info> devices = what_if_gpus(shape, node);
    const int nodes = shape.nodes.value_or(1);
    const auto gpus = static_cast<int>(devices.size());
    const int ranks = shape.ranks_per_node.value_or(std::max(gpus / std::max(wanted, 1), 1));
    const int seen = shape.sees_all != false ? gpus : std::min(wanted, gpus);
    if (std::int64_t{nodes} * ranks * std::max(seen, 4) > most_entries)
        throw bad_option{"a what-if job is limited to 1000000 ranks, which see 4000000 GPUs between them. Its nodes "
                         "are all alike, so lower --nodes."};
    snapshot job;
    job.ranks.reserve(static_cast<std::size_t>(nodes) * static_cast<std::size_t>(ranks));
    for (int local = 0; local < ranks; ++local) {
        rank_record& record = job.ranks.emplace_back(rank_record{.rank = local, .hostname = "node1"});
        const int first = shape.sees_all != false ? 0 : std::min(local * seen, local * gpus / ranks);
        for (int ordinal = 0; ordinal < seen; ++ordinal)
            record.devices.emplace_back(devices[static_cast<std::size_t>((first + ordinal) % gpus)]).ordinal = ordinal;
        if (node) locate_rank(record, *node);
    }
    for (int rank = ranks; rank < nodes * ranks; ++rank) {
        rank_record& record = job.ranks.emplace_back(job.ranks[static_cast<std::size_t>(rank % ranks)]);
        record.rank = rank;
        record.hostname = fmt::format("node{}", rank / ranks + 1);
    }
    return job;
}

} // namespace affinity::command
