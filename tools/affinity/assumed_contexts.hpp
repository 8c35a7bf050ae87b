#pragma once

#include <affinity/core/placement/plan.hpp>

// The memory that the ranks' contexts take, for plans that no running job has measured.
namespace affinity::command {

enum class contexts {
    checked, ///< a snapshot: where its free memory does not include them, they must fit
    assumed  ///< a what-if: they must fit, and are taken off free memory
};

/// Adds an error where the contexts alone would fill a GPU.
template <contexts Rule>
void account_for_contexts(detail::node_plan& plan) {
    constexpr std::size_t smallest_context = 64 * detail::mib;
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        rank_record& record = plan.records[rank];
        for (const detail::assignment& given : plan.ranks[rank].assignments) {
            detail::physical_device& device = plan.hardware.devices[given.device];
            const auto sharers = static_cast<std::size_t>(given.sharers);
            const std::size_t needed = sharers * detail::assumed_context_bytes;
            const bool may_exist = record.measured || device.limited || device.uncertain || sharers == 1 ||
                                   device.total_bytes >= device.free_bytes + sharers * smallest_context;
            if (Rule == contexts::checked && may_exist) continue;
            if (needed >= device.total_bytes) {
                const std::size_t fitting = device.total_bytes / 2 / detail::assumed_context_bytes;
                plan.note(
                    record.rank, "contexts_do_not_fit", severity::error,
                    fmt::format("{} on one GPU would need about {} for contexts alone, and it has {}.",
                                detail::counted(sharers, "rank"), detail::format_bytes(needed),
                                detail::format_bytes(device.total_bytes)),
                    fitting == 0
                        ? "Use a larger GPU."
                        : fmt::format("Start fewer ranks on each GPU: {} would leave half of it for data.", fitting));
            } else if (Rule == contexts::assumed) {
                device.free_bytes = std::min(device.free_bytes, device.total_bytes - needed);
                record.devices[given.entry].free_bytes = device.free_bytes;
                record.measured = true;
            }
        }
    }
}

[[nodiscard]] inline detail::job_plan plan_unmeasured(snapshot job, contexts rule) {
    if (rule == contexts::checked) return detail::plan_job(std::move(job), account_for_contexts<contexts::checked>);
    detail::job_plan plan = detail::plan_job(std::move(job), account_for_contexts<contexts::assumed>);
    plan.findings.push_back({.code = "context_assumed",
                             .message = fmt::format("nothing was measured: each rank's context is taken to cost {}.",
                                                    detail::format_bytes(detail::assumed_context_bytes)),
                             .fix = "Run `affinity show` in the real job for measured figures."});
    detail::order_findings(plan.findings);
    return plan;
}

/// The node's plan if each rank that wants one GPU could use every MIG slice that its mask names, as a program that is
/// started with a mask of one slice can. `size_of(uuid)` gives a slice's memory; where it cannot, the slice is taken to
/// be like the listed one.
template <class SizeOf>
[[nodiscard]] detail::node_plan plan_over_named_slices(detail::node_plan plan, SizeOf size_of) {
    std::vector<rank_record> node = plan.records;
    bool added = false;
    for (rank_record& record : node) {
        if (record.wishes.devices != 1 || record.wishes.spread) continue;
        for (const std::string& uuid : detail::unlisted_mig_slices(record)) {
            const device_info& listed = record.devices.front();
            const std::optional<std::size_t> bytes = size_of(uuid);
            record.devices.push_back({.ordinal = record.devices.back().ordinal + 1,
                                      .uuid = uuid,
                                      .total_bytes = bytes.value_or(listed.total_bytes),
                                      .mode = listed.mode});
            added = true;
        }
    }
    if (!added) return plan;
    // Free memory was read with all ranks' contexts on the listed slice, so only the earlier reading counts.
    for (rank_record& record : node)
        for (device_info& device : record.devices)
            device.free_bytes = detail::minus_or_zero(device.total_bytes, device.used_bytes.value_or(0));
    return detail::plan_node(std::move(node), account_for_contexts<contexts::assumed>);
}

} // namespace affinity::command
