#pragma once

#include <affinity/core/placement/record_fields.hpp>

#include <map>
#include <tuple>
#include <utility>

namespace AFFINITY_NAMESPACE::detail {

/// Why placement passes over a GPU, from the mildest reason to the worst.
enum class unfitness { none, full, display_card, integrated, taken };

/// One real device of a node, merged from every rank's entry for it.
struct physical_device {
    std::size_t first_rank = 0;  ///< the local rank that lists it first...
    std::size_t first_entry = 0; ///< ...and where in its list
    /// The device whose memory it counts against: itself, unless it cannot be told apart from another across ranks.
    std::size_t memory = 0;
    std::size_t total_bytes = SIZE_MAX;
    std::size_t free_bytes = SIZE_MAX;
    bool exclusive = false;
    bool prohibited = false;
    bool integrated = false;
    bool uncertain = false;
    bool limited = false; ///< some rank's process has a limit on it

    // Set by `assess_devices`.
    bool usable = false; ///< not prohibited, and within the scheduler's grant
    unfitness unfit = unfitness::none;
    bool usage_was_read = false; ///< `others_bytes` is from NVML or sysfs, and not inferred from free memory
    bool has_own_process = false;
    std::size_t own_bytes = 0;                  ///< what the node's ranks held before start-up
    std::optional<std::size_t> others_bytes{};  ///< what all other processes held
    std::vector<gpu_process> other_processes{}; ///< largest first

    int memory_steps = 0; ///< how far its free memory lies below that of the node's emptiest GPU

    // Set by `count_claims`.
    std::size_t key = 0, memory_key = 0; ///< as in `claim_terms`
    std::size_t claimed_by = 0;          ///< ranks outside the group

    [[nodiscard]] bool is_fit() const { return usable && unfit == unfitness::none; }
};

struct node_devices {
    std::vector<physical_device> devices{};
    std::vector<std::vector<std::size_t>> of_entry{}; ///< by local rank, then by position in its list
};

struct device_key {
    std::string uuid, pci;
    int partition;

    friend bool operator<(const device_key& a, const device_key& b) { // nvcc 12.0 cannot default <=> over strings
        return std::tie(a.uuid, a.pci, a.partition) < std::tie(b.uuid, b.pci, b.partition);
    }
    friend bool operator==(const device_key&, const device_key&) = default;
};

/// The entries of all ranks that have one key.
struct key_group {
    std::vector<std::size_t> devices{}; ///< by position among a rank's entries
    std::vector<std::size_t> ranks{};   ///< ascending
    std::size_t entries = 0;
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
        for (const device_key& part :
             {device_key{full.uuid, "", full.partition}, device_key{"", full.pci, full.partition}}) {
            std::size_t& fit = fits.try_emplace(part, index).first->second;
            if (fit != SIZE_MAX && keys[fit] != full) fit = SIZE_MAX;
        }
    }
    for (device_key& key : keys)
        if (const auto fit = fits.find(key); fit != fits.end() && fit->second != SIZE_MAX) key = keys[fit->second];
}

/// What the entry says is free on the whole GPU.
[[nodiscard]] inline std::size_t free_on_device(const rank_record& record, const device_info& entry) {
    if (!entry.free_bytes || entry.limit_bytes > 0) return entry.total_bytes;
    std::size_t bytes = *entry.free_bytes;
    // On an integrated GPU, CUDA counts the kernel's page cache as taken.
    if (entry.integrated && (record.backend == "CUDA" || entry.name.starts_with("NVIDIA")))
        for (const memory_limit& limit : record.memory_limits)
            if (limit.scope == "host") bytes = std::max(bytes, std::min(limit.available_bytes, entry.total_bytes));
    return bytes;
}

inline void merge_entry(physical_device& device, const rank_record& record, const device_info& entry) {
    device.total_bytes = std::min(device.total_bytes, entry.total_bytes);
    device.free_bytes = std::min(device.free_bytes, free_on_device(record, entry));
    device.limited |= entry.limit_bytes > 0;
    device.exclusive |= entry.mode == compute_mode::exclusive && !entry.mps;
    device.prohibited |= entry.mode == compute_mode::prohibited;
    device.integrated |= entry.integrated;
}

/// The keys of a node's entries, each parsed once however many ranks repeat it.
struct parsed_keys {
    std::vector<device_key> keys{};
    std::vector<std::size_t> of_entry{}; ///< for all ranks' entries in a row
};

[[nodiscard]] inline parsed_keys keys_of(std::span<const rank_record> node) {
    parsed_keys parsed;
    name_index positions;
    for (const rank_record& record : node)
        for (const device_info& entry : record.devices) {
            const int partition = entry.partition.value_or(0);
            parsed.of_entry.push_back(
                positions.number_of(entry.pci + '\n' + entry.uuid + '\n' + std::to_string(partition)));
            if (parsed.keys.size() < positions.size())
                parsed.keys.push_back({canonical_uuid(entry.uuid), canonical_pci(entry.pci), partition});
        }
    complete_keys(parsed.keys);
    return parsed;
}

/// Keys that differ only in what one of them does not know may be one device, unless some rank lists both.
/// They are budgeted as one GPU, so that the budgets are too small rather than too large.
inline void join_indistinct(const std::map<device_key, key_group>& by_key, std::vector<physical_device>& devices) {
    const auto known = [](const device_key& key) { return (key.uuid.empty() ? 0 : 2) + (key.pci.empty() ? 0 : 1); };
    const auto fit = [](const std::string& left, const std::string& right) {
        return left.empty() || right.empty() || left == right;
    };
    const auto root = [&](std::size_t device) {
        while (devices[device].memory != device)
            device = devices[device].memory = devices[devices[device].memory].memory;
        return device;
    };
    int most_known = 0;
    for (const auto& next : by_key) most_known = std::max(most_known, known(next.first));
    for (const auto& [partial, some] : by_key) {
        if (known(partial) == most_known) continue;
        for (const auto& [key, others] : by_key) {
            if (known(key) <= known(partial) || key.partition != partial.partition || !fit(key.uuid, partial.uuid) ||
                !fit(key.pci, partial.pci) ||
                std::find_first_of(some.ranks.begin(), some.ranks.end(), others.ranks.begin(), others.ranks.end()) !=
                    some.ranks.end())
                continue;
            for (const key_group* side : {&some, &others}) {
                for (const std::size_t device : side->devices) {
                    devices[device].uncertain = true;
                    devices[root(device)].memory = root(some.devices.front());
                }
            }
        }
    }
    for (std::size_t device = 0; device < devices.size(); ++device) devices[device].memory = root(device);
}

/// MIG compute instances of one GPU instance have one memory.
inline void join_compute_instances(std::span<const rank_record> node, std::vector<physical_device>& devices) {
    name_index instances;
    std::vector<std::size_t> memories;
    for (physical_device& device : devices) {
        const device_info& entry = node[device.first_rank].devices[device.first_entry];
        if (!entry.gpu_instance || entry.pci.empty()) continue;
        const std::size_t number =
            instances.number_of(formatted("{} {}", canonical_pci(entry.pci), *entry.gpu_instance));
        if (number == memories.size()) memories.push_back(device.memory);
        device.memory = memories[number];
    }
}

/// Works out which entries of a node's ranks are the same device. `node` is in rank order, each list in ordinal order.
[[nodiscard]] inline node_devices identify(std::span<const rank_record> node) {
    parsed_keys parsed = keys_of(node);
    std::map<device_key, key_group> by_key;
    std::vector<key_group*> of_key;
    of_key.reserve(parsed.keys.size());
    for (device_key& key : parsed.keys) of_key.push_back(&by_key[std::move(key)]);

    node_devices result;
    result.devices.reserve(by_key.size());
    result.of_entry.resize(node.size());
    auto key = parsed.of_entry.begin();
    for (std::size_t rank = 0; rank < node.size(); ++rank) {
        std::vector<std::size_t>& of_entry = result.of_entry[rank];
        of_entry.reserve(node[rank].devices.size());
        for (const device_info& entry : node[rank].devices) {
            key_group& alike = *of_key[*key++];
            if (alike.ranks.empty() || alike.ranks.back() != rank) {
                alike.entries_of_latest_rank = 0;
                alike.ranks.push_back(rank);
            }
            ++alike.entries;
            // Two entries of one rank are always two devices.
            const std::size_t position = alike.entries_of_latest_rank++;
            if (position == alike.devices.size()) {
                alike.devices.push_back(result.devices.size());
                result.devices.push_back({rank, of_entry.size(), result.devices.size()});
            }
            of_entry.push_back(alike.devices[position]);
            merge_entry(result.devices[of_entry.back()], node[rank], entry);
        }
    }
    for (const auto& [identity, alike] : by_key) {
        const bool anonymous = identity.uuid.empty() && identity.pci.empty();
        const bool equally_many = alike.entries == alike.ranks.size() * alike.devices.size();
        for (const std::size_t device : alike.devices) {
            result.devices[device].uncertain = alike.devices.size() > 1 || (anonymous && alike.ranks.size() > 1);
            if (!equally_many) result.devices[device].memory = alike.devices.front();
        }
    }
    join_indistinct(by_key, result.devices);
    join_compute_instances(node, result.devices);
    return result;
}

} // namespace AFFINITY_NAMESPACE::detail
