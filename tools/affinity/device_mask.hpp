#pragma once

#include <affinity/core/system/environment.hpp>
#include <affinity/core/text/device_identity.hpp>

// The variables that tell a GPU runtime which devices to show, and in which order.
namespace affinity::command {

enum class mask_rules { cuda, hip };

/// A variable that `exec` gives its program.
struct exported {
    std::string name, value;
};

/// The entries of a mask, one for each device that it can show. A runtime drops repeats, and stops at an empty entry.
[[nodiscard]] inline std::vector<std::string_view> mask_entries(std::string_view mask) {
    std::vector<std::string_view> entries;
    for (const std::string_view piece : detail::split(mask, ',')) {
        const std::string_view entry = detail::trimmed(piece);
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
                                                         mask_rules rules, const detail::environment& variables) {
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
        all_named &= !detail::canonical_uuid(device.uuid).empty();
    }
    const bool by_uuid = all_named && (renumbered || (old && !by_position));
    std::string mask;
    for (const device_info& device : shown)
        detail::append_item(mask, ",",
                            by_uuid       ? device.uuid
                            : by_position ? std::string{entries[static_cast<std::size_t>(device.ordinal)]}
                                          : std::to_string(device.ordinal));
    std::vector<exported> masks{{std::string{name}, mask}};
    // Left as it was, it would contradict HIP's, and some frameworks read it first.
    if (name != cuda_mask && variables.has(cuda_mask)) masks.push_back({std::string{cuda_mask}, mask});
    return masks;
}

} // namespace affinity::command
