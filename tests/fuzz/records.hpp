#pragma once

#include "properties.hpp"

#include "assumed_contexts.hpp"
#include "plan_json.hpp"
#include "snapshot_reader.hpp"

#include <affinity/core/placement/wire.hpp>

// Records from a snapshot or from other ranks, and the plans that are made of them.
namespace fuzz {

/// Any records that were accepted can be planned and shown, and no rank gets what its device does not have.
inline void check_plan(const snapshot& job) {
    const job_plan plan = command::plan_unmeasured(job, command::contexts::checked);
    std::size_t ranks = 0;
    for (const node_plan& node : plan.nodes) {
        ranks += node.ranks.size();
        for (std::size_t rank = 0; rank < node.ranks.size(); ++rank) {
            for (const assignment& given : node.ranks[rank].assignments) {
                const device_info& device = node.entry(rank, given);
                MUST(given.ordinal == device.ordinal && given.sharers >= 1);
                MUST(device.mode != compute_mode::prohibited);
                MUST(given.budget_bytes <= device.total_bytes);
            }
        }
    }
    MUST(ranks == job.ranks.size());
    MUST(is_safe_to_show(report_text(plan)));
    const std::string json = command::plan_json(plan);
    MUST(command::json_document{json}.IsObject());
}

inline void snapshot_text(std::string_view text) {
    const auto job = accepted([&] { return command::read_snapshot(text); });
    if (!job) return;
    const std::string written = snapshot_json(*job);
    MUST(snapshot_json(command::read_snapshot(written)) == written);
    check_plan(*job);
}

inline constexpr std::string_view record_separator = "<next>";

[[nodiscard]] inline std::string sample_records() {
    rank_record record{.hostname = "n1", .numa = {0}, .memory_limits = {{"host", 8 * gib}}};
    record.devices = {{.uuid = "GPU-1", .pci = "0:17:0.0", .total_bytes = 16 * gib, .free_bytes = gib, .numa = 1},
                      {.ordinal = 1, .partition = 1, .total_bytes = 16 * gib, .integrated = true}};
    const std::string first = encode(record);
    record.rank = 1;
    record.bound = {1};
    record.wishes = {.gpu = "1,1", .weights = {2, 1}};
    return first + std::string{record_separator} + encode(record);
}

inline void wire_records(std::string_view bytes) {
    snapshot job;
    while (!bytes.empty()) {
        const std::string_view piece = bytes.substr(0, bytes.find(record_separator));
        bytes.remove_prefix(std::min(bytes.size(), piece.size() + record_separator.size()));
        const auto record = accepted<error>([&] { return decode(piece); });
        if (!record) return;
        MUST(encode(decode(encode(*record))) == encode(*record));
        for (const rank_record& earlier : job.ranks)
            if (earlier.rank == record->rank) return; // start-up refuses this before it plans
        job.ranks.push_back(*record);
    }
    if (!job.ranks.empty()) check_plan(job);
}

} // namespace fuzz
