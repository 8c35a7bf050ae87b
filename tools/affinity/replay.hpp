#pragma once

#include "invocation.hpp"

#include <affinity/placement/plan.hpp>

// Plans a saved or an imagined job, with no GPU and no launcher.
namespace affinity::command {

/// Later settings win over earlier ones, and all over the snapshot's own.
[[nodiscard]] inline job_plan replay(snapshot job, std::span<const option_value> settings) {
    for (const option_value& setting : settings)
        if (shapes_plan(*setting.entry))
            for (rank_record& record : job.ranks)
                override_option(record.wishes, *setting.entry, setting.text, setting.entry->name);
    return plan_job(std::move(job));
}

/// Under `--visible own`, each rank sees `wanted` GPUs, and ranks that must share are neighbours.
[[nodiscard]] inline snapshot imagined_job(const what_if& shape, int wanted) {
    constexpr std::int64_t most_entries = 4'000'000;
    const int gpus = shape.gpus_per_node;
    const int ranks = shape.ranks_per_node.value_or(std::max(gpus / std::max(wanted, 1), 1));
    const int seen = shape.sees_all ? gpus : std::min(wanted, gpus);
    if (std::int64_t{shape.nodes} * ranks * std::max(seen, 4) > most_entries)
        throw bad_option{"a what-if job is limited to 1000000 ranks, which see 4000000 GPUs between them. Its nodes "
                         "are all alike, so lower --nodes."};
    snapshot job;
    for (int node = 0; node < shape.nodes; ++node) {
        for (int local = 0; local < ranks; ++local) {
            rank_record& record = job.ranks.emplace_back();
            record.rank = node * ranks + local;
            record.hostname = fmt::format("node{}", node + 1);
            const int first = shape.sees_all ? 0 : std::min(local * seen, local * gpus / ranks);
            for (int ordinal = 0; ordinal < seen; ++ordinal)
                record.devices.push_back({.ordinal = ordinal,
                                          .uuid = fmt::format("GPU-{}", (first + ordinal) % gpus + 1),
                                          .total_bytes = shape.memory,
                                          .mode = shape.exclusive ? compute_mode::exclusive : compute_mode::shared});
        }
    }
    return job;
}

/// Placement ignores free memory, so a first plan says how many contexts to take off each GPU.
[[nodiscard]] inline job_plan plan_what_if(const what_if& shape, std::span<const option_value> settings) {
    options wishes;
    for (const option_value& setting : settings) set_option(wishes, *setting.entry, setting.text, setting.entry->name);
    std::vector<node_plan> nodes = replay(imagined_job(shape, wishes.devices), settings).nodes;
    for (node_plan& node : nodes) {
        for (std::size_t rank = 0; rank < node.ranks.size(); ++rank)
            for (const grant& given : node.ranks[rank].grants)
                node.records[rank].devices[given.entry].free_bytes =
                    minus_or_zero(shape.memory, static_cast<std::size_t>(given.sharers) * assumed_context_bytes);
        node = plan_node(std::move(node.records));
    }
    job_plan plan = combine(std::move(nodes));
    plan.findings.push_back({.code = "context_assumed",
                             .message = fmt::format("nothing was measured: each rank's context is taken to cost {}.",
                                                    format_bytes(assumed_context_bytes)),
                             .fix = "Run `affinity show` in the real job for measured figures."});
    return plan;
}

} // namespace affinity::command
