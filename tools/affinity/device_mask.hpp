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

/// The entry of `mask` for each device that it shows; none if it is not set, or shows fewer than `listed`.
[[nodiscard]] inline std::vector<std::string_view> entries_by_ordinal(std::optional<std::string_view> mask,
                                                                      std::size_t listed) {
    std::vector<std::string_view> entries = mask_entries(mask.value_or(""));
    if (entries.size() < listed) entries.clear();
    return entries;
}

/// A new mask replaces the old one, so ordinal k becomes the old mask's k-th entry, be that a number or a UUID.
[[nodiscard]] inline std::string cuda_mask_showing(std::span<const device_info> shown, std::size_t listed,
                                                   const detail::environment& variables) {
    const std::optional<std::string_view> old = variables.find("CUDA_VISIBLE_DEVICES");
    const std::vector<std::string_view> entries = entries_by_ordinal(old, listed);
    bool by_position = true;
    bool renumbered = false; // MPS has numbers of its own, and a MIG slice has none
    bool all_named = true;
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
    return mask;
}

/// Only `ROCR_VISIBLE_DEVICES` binds OpenMP offload as well as HIP. HIP's mask, or else CUDA's, counts within it.
[[nodiscard]] inline std::vector<exported> hip_masks_showing(std::span<const device_info> shown,
                                                             std::span<const device_info> listed,
                                                             const detail::environment& variables) {
    const auto upper = entries_by_ordinal(
        variables.find(variables.has("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES"),
        listed.size());
    const std::vector<std::string_view> lower = mask_entries(variables.find("ROCR_VISIBLE_DEVICES").value_or(""));
    std::string mask, in_order;
    for (const device_info& device : shown) {
        const auto ordinal = static_cast<std::size_t>(device.ordinal);
        std::string entry = ordinal < upper.size() ? std::string{upper[ordinal]} : std::to_string(ordinal);
        if (const auto index = detail::parse_number<std::size_t>(entry); index && *index < lower.size())
            entry = lower[*index];
        // Only older releases of HIP obey this variable, so ordinals cannot be traced through it.
        const auto has_same_uuid = [&](const device_info& other) { return other.uuid == device.uuid; };
        if (variables.has("GPU_DEVICE_ORDINAL") && !detail::canonical_uuid(device.uuid).empty() &&
            std::count_if(listed.begin(), listed.end(), has_same_uuid) == 1 &&
            detail::canonical_pci(device.pci).ends_with(".0"))
            entry = device.uuid;
        detail::append_item(mask, ",", entry);
        detail::append_item(in_order, ",", std::to_string(&device - shown.data()));
    }
    std::vector<exported> masks{{"ROCR_VISIBLE_DEVICES", mask}, {"HIP_VISIBLE_DEVICES", in_order}};
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"})
        if (variables.has(name)) masks.push_back({name, in_order});
    return masks;
}

/// The masks that show a new process `shown`, in that order, out of the `listed` devices that this one sees.
[[nodiscard]] inline std::vector<exported> masks_showing(std::span<const device_info> shown,
                                                         std::span<const device_info> listed, mask_rules rules,
                                                         const detail::environment& variables) {
    if (rules == mask_rules::hip) return hip_masks_showing(shown, listed, variables);
    return {{"CUDA_VISIBLE_DEVICES", cuda_mask_showing(shown, listed.size(), variables)}};
}

} // namespace affinity::command
