#pragma once

#include <affinity/placement/node_plan.hpp>
#include <affinity/system/environment.hpp>

// The variables that `exec` gives its program.
namespace affinity::command {

using namespace detail;

enum class mask_rules { cuda, hip };

struct exported {
    std::string name, value;
};

/// The entries of a mask, one for each device that it can show. A runtime drops repeats, and stops at an empty entry.
[[nodiscard]] inline std::vector<std::string_view> mask_entries(std::string_view mask) {
    std::vector<std::string_view> entries;
    for (const std::string_view piece : split(mask, ',')) {
        const std::string_view entry = trimmed(piece);
        if (entry.empty() || entry.starts_with('-')) break;
        if (std::find(entries.begin(), entries.end(), entry) == entries.end()) entries.push_back(entry);
    }
    return entries;
}

/// The masks that show a new process `shown`, in that order, out of the `listed` devices that this one sees.
///
/// A new mask replaces the old one, so ordinal k becomes the old mask's k-th entry, be that a number or a UUID. HIP's
/// mask indexes what `ROCR_VISIBLE_DEVICES` leaves, which therefore stays, and HIP reads CUDA's when it has none.
[[nodiscard]] inline std::vector<exported> masks_showing(std::span<const device_info> shown, std::size_t listed,
                                                         mask_rules rules, const environment& variables) {
    constexpr std::string_view cuda_mask = "CUDA_VISIBLE_DEVICES";
    const std::string_view name = rules == mask_rules::hip ? "HIP_VISIBLE_DEVICES" : cuda_mask;
    const std::optional<std::string_view> old = variables.find(variables.has(name) ? name : cuda_mask);
    const std::vector<std::string_view> entries = mask_entries(old.value_or(""));
    bool by_position = old && entries.size() >= listed;
    bool renumbered = false;                    // MPS has numbers of its own, and a MIG slice has none
    bool all_named = rules == mask_rules::cuda; // AMD partitions may share a UUID
    for (const device_info& device : shown) {
        by_position &= static_cast<std::size_t>(device.ordinal) < entries.size();
        renumbered |= device.mps || device.uuid.starts_with("MIG-");
        all_named &= !canonical_uuid(device.uuid).empty();
    }
    const bool by_uuid = all_named && (renumbered || (old && !by_position));
    std::string mask;
    for (const device_info& device : shown)
        append_item(mask, ",",
                    by_uuid       ? device.uuid
                    : by_position ? std::string{entries[static_cast<std::size_t>(device.ordinal)]}
                                  : std::to_string(device.ordinal));
    std::vector<exported> masks{{std::string{name}, mask}};
    // Left as it was, it would contradict HIP's, and some frameworks read it first.
    if (name != cuda_mask && variables.has(cuda_mask)) masks.push_back({std::string{cuda_mask}, mask});
    return masks;
}

/// With several devices, the sharing count and the budget are those that are safe on each.
[[nodiscard]] inline std::vector<exported> exports_for(const node_plan& node, std::size_t local_rank, bool keep_peers,
                                                       mask_rules rules, const environment& variables) {
    const rank_record& record = node.records[local_rank];
    const rank_plan& rank = node.ranks[local_rank];
    std::vector<device_info> shown;
    std::vector<bool> own(record.devices.size());
    int sharers = 0;
    std::size_t budget_bytes = rank.grants.empty() ? 0 : SIZE_MAX;
    for (const grant& given : rank.grants) {
        shown.push_back(record.devices[given.entry]);
        own[given.entry] = true;
        sharers = std::max(sharers, given.sharers);
        budget_bytes = std::min(budget_bytes, given.budget_bytes);
    }
    for (std::size_t entry = 0; keep_peers && entry < own.size(); ++entry)
        if (!own[entry]) shown.push_back(record.devices[entry]);

    std::vector<exported> exports;
    // A rank that wants no device has listed none, so its peers stay as the old masks show them.
    if (!keep_peers || !rank.grants.empty()) exports = masks_showing(shown, record.devices.size(), rules, variables);
    exports.push_back({"AFFINITY_LOCAL_RANK", std::to_string(local_rank)});
    exports.push_back({"AFFINITY_SHARING_COUNT", std::to_string(sharers)});
    exports.push_back({"AFFINITY_BUDGET_BYTES", std::to_string(budget_bytes)});
    // The rank's k-th device is the program's ordinal k.
    if (!parse_gpu_choice(record.wishes.gpu).empty()) exports.push_back({"AFFINITY_GPU", joined(rank.thread_map)});
    return exports;
}

} // namespace affinity::command
