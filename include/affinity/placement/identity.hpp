#pragma once

#include <affinity/placement/snapshot.hpp>

#include <map>
#include <utility>

namespace AFFINITY_NAMESPACE::detail {

/// One real device of a node, merged from every rank's entry for it.
struct physical_device {
    std::size_t first_rank = 0;  ///< the local rank that lists it first...
    std::size_t first_entry = 0; ///< ...and where in its list
    /// Devices that cannot be told apart across ranks have one `memory`, and all their users count as sharers.
    std::size_t memory = 0;
    std::size_t total_bytes = SIZE_MAX;
    std::size_t free_bytes = SIZE_MAX;
    bool exclusive = false;
    bool prohibited = false;
    bool integrated = false;
    bool uncertain = false;
};

struct node_devices {
    std::vector<physical_device> devices{};
    std::vector<std::vector<std::size_t>> of_entry{}; ///< by local rank, then by position in its list
};

struct device_key {
    std::string uuid, pci;
    int partition;

    friend auto operator<=>(const device_key&, const device_key&) = default;
    friend bool operator==(const device_key&, const device_key&) = default; // nvcc loses the implied one
};

/// The entries of all ranks that have one key.
struct lookalikes {
    std::vector<std::size_t> devices{}; ///< by position among a rank's entries
    std::size_t entries = 0;
    std::size_t ranks = 0;
    std::size_t latest_rank = SIZE_MAX;
    std::size_t entries_of_latest_rank = 0;
};

/// One rank may lack a UUID or PCI address that another knows. Where just one full key fits, they are one device.
inline void complete_keys(std::vector<device_key>& keys) {
    std::map<device_key, std::size_t> fits; // a partial key, to the one full key that fits it
    const auto is_partial = [](const device_key& key) { return key.uuid.empty() != key.pci.empty(); };
    if (std::none_of(keys.begin(), keys.end(), is_partial)) return;
    for (std::size_t index = 0; index < keys.size(); ++index) {
        const device_key& full = keys[index];
        if (full.uuid.empty() || full.pci.empty()) continue;
        for (const device_key& part : {device_key{full.uuid, "", full.partition}, {"", full.pci, full.partition}}) {
            std::size_t& fit = fits.try_emplace(part, index).first->second;
            if (fit != SIZE_MAX && keys[fit] != full) fit = SIZE_MAX;
        }
    }
    for (device_key& key : keys)
        if (const auto fit = fits.find(key); fit != fits.end() && fit->second != SIZE_MAX) key = keys[fit->second];
}

inline void merge_entry(physical_device& device, const device_info& entry) {
    device.total_bytes = std::min(device.total_bytes, entry.total_bytes);
    device.free_bytes = std::min(device.free_bytes, entry.free_bytes.value_or(entry.total_bytes));
    device.exclusive |= entry.mode == compute_mode::exclusive && !entry.mps;
    device.prohibited |= entry.mode == compute_mode::prohibited;
    device.integrated |= entry.integrated;
}

/// Works out which entries of a node's ranks are the same device. `node` is in rank order, each list in ordinal order.
[[nodiscard]] inline node_devices identify(std::span<const rank_record> node) {
    std::vector<device_key> keys;
    for (const rank_record& record : node)
        for (const device_info& entry : record.devices)
            keys.push_back({canonical_uuid(entry.uuid), canonical_pci(entry.pci), entry.partition.value_or(0)});
    complete_keys(keys);

    node_devices result;
    std::map<device_key, lookalikes> by_key;
    auto key = keys.begin();
    for (std::size_t rank = 0; rank < node.size(); ++rank) {
        std::vector<std::size_t>& of_entry = result.of_entry.emplace_back();
        for (const device_info& entry : node[rank].devices) {
            lookalikes& alike = by_key[std::move(*key++)];
            if (std::exchange(alike.latest_rank, rank) != rank) {
                alike.entries_of_latest_rank = 0;
                ++alike.ranks;
            }
            ++alike.entries;
            // Two entries of one rank are always two devices.
            const std::size_t position = alike.entries_of_latest_rank++;
            if (position == alike.devices.size()) {
                alike.devices.push_back(result.devices.size());
                result.devices.push_back({rank, of_entry.size(), result.devices.size()});
            }
            of_entry.push_back(alike.devices[position]);
            merge_entry(result.devices[of_entry.back()], entry);
        }
    }
    for (const auto& [identity, alike] : by_key) {
        const bool nameless = identity.uuid.empty() && identity.pci.empty();
        const bool equally_many = alike.entries == alike.ranks * alike.devices.size();
        for (const std::size_t device : alike.devices) {
            result.devices[device].uncertain = alike.devices.size() > 1 || (nameless && alike.ranks > 1);
            if (!equally_many) result.devices[device].memory = alike.devices.front();
        }
    }
    return result;
}

} // namespace AFFINITY_NAMESPACE::detail
