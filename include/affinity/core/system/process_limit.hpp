#pragma once

#include <affinity/core/placement/fitness.hpp>
#include <affinity/core/system/environment.hpp>

// Limits on one process's GPU memory. Under such a limit, the runtime's "free memory" is what is left of the limit.
namespace AFFINITY_NAMESPACE::detail {

/// The GPU's entry in a list such as "0=1G,1=512MB", whose keys are ordinals or UUIDs. 0 where it has none.
[[nodiscard]] inline std::size_t mps_limit_of(const device_info& device, std::string_view list) {
    for (const std::string_view entry : split(list, ',')) {
        const std::vector<std::string_view> sides = split(entry, '=');
        const std::string key = lower_case(trimmed(sides.front()));
        const std::string uuid = key.starts_with("gpu-") || key.starts_with("mig-") ? canonical_uuid(key) : "";
        const bool matches =
            uuid.empty() ? parse_number<int>(key) == device.ordinal : canonical_uuid(device.uuid).starts_with(uuid);
        if (sides.size() != 2 || !matches) continue;
        std::string size = lower_case(trimmed(sides.back()));
        if (size.ends_with('b')) size.pop_back(); // to MPS, "MB" is "M"
        try {
            return parse_size(size).bytes;
        } catch (const bad_option&) { // the variable is MPS's to complain about
            return 0;
        }
    }
    return 0;
}

/// The GPU's limit in the list of `affinity exec`, whose entries are "NAME=BYTES=SLOT".
[[nodiscard]] inline std::optional<std::size_t> listed_limit_of(const device_info& device, std::string_view list) {
    for (const std::string_view entry : split(list, ','))
        if (const std::vector<std::string_view> fields = split(entry, '=');
            fields.size() == 3 && !fields[0].empty() &&
            (fields[0] == canonical_uuid(device.uuid) || fields[0] == canonical_pci(device.pci)))
            return std::min(parse_number<std::size_t>(fields[1]).value_or(0), largest_size);
    return std::nullopt;
}

/// Sets each device's `limit_bytes`, from MPS's variable or that of `affinity exec --enforce`.
inline void read_process_limits(rank_record& record, const environment& variables) {
    const std::size_t enforced = std::min(
        parse_number<std::size_t>(variables.find("AFFINITY_ENFORCED_BYTES").value_or("")).value_or(0), largest_size);
    const std::optional<std::string_view> mps_limits = variables.find("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
    record.enforced |= enforced > 0;
    for (device_info& device : record.devices) {
        if (enforced > 0) {
            device.limit_bytes =
                listed_limit_of(device, variables.find("AFFINITY_COUNTED_GPUS").value_or("")).value_or(enforced);
        } else if (device.mps && mps_limits) { // without a daemon, MPS's variable has no effect
            device.limit_bytes = mps_limit_of(device, *mps_limits);
        }
    }
}

/// A limit that is set in the MPS daemon, as Kubernetes sets it, is in no variable. It shows as a first reading of free
/// memory far below what the GPU had free a moment before.
inline void infer_mps_limit(device_info& device, int sharers) {
    if (!device.mps || device.limit_bytes > 0 || !device.used_bytes || !device.free_bytes) return;
    const std::size_t contexts = 2 * static_cast<std::size_t>(sharers) * assumed_context_bytes;
    if (*device.free_bytes < minus_or_zero(device.total_bytes, *device.used_bytes + contexts) / 5 * 4)
        device.limit_bytes = *device.free_bytes + assumed_context_bytes;
}

} // namespace AFFINITY_NAMESPACE::detail
