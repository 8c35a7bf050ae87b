#pragma once

#include "assumed_contexts.hpp"
#include "snapshot_reader.hpp"
#include "what_if.hpp"

// Plans a saved or a described job, with no GPU and no launcher.
namespace affinity::command {

/// Later settings win over earlier ones, and all over the snapshot's own.
inline void apply_settings(snapshot& job, std::span<const option_value> settings) {
    for (const option_value& setting : settings)
        if (detail::shapes_plan(*setting.entry))
            for (rank_record& record : job.ranks)
                detail::override_option(record.wishes, *setting.entry, setting.text, setting.entry->name);
}

/// Every node is taken to have the topology that `call` names.
[[nodiscard]] inline detail::job_plan dry_run(const invocation& call, std::span<const option_value> settings) {
    const auto node = call.topology_file.empty() ? std::nullopt : std::optional{load_topology(call.topology_file)};
    snapshot job;
    if (call.operands.empty()) {
        options combined;
        for (const option_value& setting : settings)
            detail::set_option(combined, *setting.entry, setting.text, setting.entry->name);
        job = what_if_job(call.shape, node, combined.devices);
    } else {
        job = load_snapshot(call.operands.front());
        for (rank_record& record : job.ranks) {
            if (node) locate_rank(record, *node);
            if (call.nic) record.nics.clear();
        }
    }
    apply_settings(job, settings);
    detail::job_plan plan =
        plan_unmeasured(std::move(job), call.operands.empty() ? contexts::assumed : contexts::checked);
    const auto has_size = [](const device_info& gpu) { return gpu.total_bytes > 0; };
    if (call.operands.empty() && !call.shape.memory &&
        (!node || !std::all_of(node->gpus.begin(), node->gpus.end(), has_size))) {
        plan.findings.push_back({.code = "memory_guessed",
                                 .message = "nothing gives the GPUs' memory, so 80 GiB is a guess, as is each budget.",
                                 .fix = "Give the real size, as in --memory 40GiB."});
        detail::order_findings(plan.findings);
    }
    if (!node || (!call.bind && !call.nic)) return plan;
    const bool with_spares = std::none_of(settings.begin(), settings.end(),
                                          [](const option_value& each) { return each.entry->name == "devices"; });
    host_request latest; // identical nodes are planned once
    std::vector<host_entry> entries;
    return with_host_plans(std::move(plan), [&](const detail::node_plan& next) {
        if (host_request request = host_request_for(next, *node, call.bind, call.nic, with_spares); request != latest) {
            entries = entries_of(plan_host(*node, request), *node);
            latest = std::move(request);
        }
        return entries;
    });
}

} // namespace affinity::command
