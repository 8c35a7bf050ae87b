#pragma once

#include <affinity/core/placement/record_fields.hpp>
#include <affinity/core/text/gpu_choice.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The MIG slices that the rank's mask names but its driver does not list. Before release 570, NVIDIA's driver shows a
/// process only one slice.
[[nodiscard]] inline std::vector<std::string> unlisted_mig_slices(const rank_record& record) {
    constexpr std::string_view variable = "CUDA_VISIBLE_DEVICES=";
    const std::size_t start = record.masks.find(variable);
    if (start == std::string::npos || record.devices.empty()) return {};
    std::string_view mask = std::string_view{record.masks}.substr(start + variable.size());
    const bool quoted = mask.starts_with('"');
    mask.remove_prefix(quoted ? 1 : 0);
    std::vector<std::string> named;
    for (const std::string_view piece : split(mask.substr(0, mask.find(quoted ? '"' : ' ')), ',')) {
        const std::string_view entry = trimmed(piece);
        if (!entry.starts_with("MIG-") || named.size() == most_devices) break;
        if (std::find(named.begin(), named.end(), entry) == named.end()) named.emplace_back(entry);
    }
    if (named.size() <= record.devices.size()) return {};
    for (const device_info& device : record.devices) {
        // A mask may abbreviate a UUID, or spell a slice as MIG-GPU-…/1/0. The driver takes the entries in order.
        const std::string uuid = canonical_uuid(device.uuid);
        const auto listed = std::find_if(named.begin(), named.end(), [&](const std::string& name) {
            return uuid.starts_with(canonical_uuid(name));
        });
        named.erase(listed == named.end() ? named.begin() : listed);
    }
    return named;
}

} // namespace AFFINITY_NAMESPACE::detail
