#pragma once

#include <affinity/core/placement/fitness.hpp>

// The memory that the ranks' contexts take, for plans that no running job has measured.
namespace AFFINITY_NAMESPACE::detail {

enum class contexts {
    measured, ///< a running job: the driver says whether they fit
    checked,  ///< a snapshot: where its free memory does not include them, they must fit
    assumed   ///< a what-if: they must fit, and are taken off free memory
};

/// Adds an error where the contexts alone would fill a GPU.
inline void account_for_contexts(node_plan& plan, contexts rule) {
    constexpr std::size_t smallest_context = 64 * mib;
    if (rule == contexts::measured) return;
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        rank_record& record = plan.records[rank];
        for (const grant& given : plan.ranks[rank].grants) {
            physical_device& device = plan.hardware.devices[given.device];
            const auto sharers = static_cast<std::size_t>(given.sharers);
            const std::size_t needed = sharers * assumed_context_bytes;
            const bool may_exist = record.measured || device.limited || device.uncertain || sharers == 1 ||
                                   device.total_bytes >= device.free_bytes + sharers * smallest_context;
            if (rule == contexts::checked && may_exist) continue;
            if (needed >= device.total_bytes) {
                const std::size_t fitting = device.total_bytes / 2 / assumed_context_bytes;
                plan.note(
                    record.rank, "contexts_do_not_fit", severity::error,
                    fmt::format("{} on one GPU would need about {} for contexts alone, and it has {}.",
                                counted(sharers, "rank"), format_bytes(needed), format_bytes(device.total_bytes)),
                    fitting == 0
                        ? "Use a larger GPU."
                        : fmt::format("Start fewer ranks on each GPU: {} would leave half of it for data.", fitting));
            } else if (rule == contexts::assumed) {
                device.free_bytes = std::min(device.free_bytes, device.total_bytes - needed);
                record.devices[given.entry].free_bytes = device.free_bytes;
                record.measured = true;
            }
        }
    }
}

[[nodiscard]] inline finding assumed_contexts_note() {
    return {.code = "context_assumed",
            .message = fmt::format("nothing was measured: each rank's context is taken to cost {}.",
                                   format_bytes(assumed_context_bytes)),
            .fix = "Run `affinity show` in the real job for measured figures."};
}

} // namespace AFFINITY_NAMESPACE::detail
