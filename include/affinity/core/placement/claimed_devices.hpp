#pragma once

#include <affinity/core/placement/node_plan.hpp>

// What the claims of the user's other ranks mean for placement.
namespace AFFINITY_NAMESPACE::detail {

/// A name in `claim_terms`: never 0, and small enough for JSON to keep it exact.
[[nodiscard]] constexpr std::size_t claim_key(std::string_view text) {
    return stable_hash(text) % (largest_size - 1) + 1;
}

/// Names each GPU as claims do, and counts the other ranks that placement finds on it.
inline void count_claims(node_plan& plan) {
    std::vector<physical_device>& devices = plan.hardware.devices;
    name_index seen;
    for (physical_device& device : devices) {
        const device_info& entry = plan.first_entry(device);
        const std::string pci = canonical_pci(entry.pci);
        std::string name = formatted("{} {} {}", canonical_uuid(entry.uuid), pci, entry.partition.value_or(0));
        if (device.uncertain) name += formatted(" {}", entry.ordinal);
        device.key = claim_key(name);
        device.memory_key =
            entry.gpu_instance && !pci.empty() ? claim_key(formatted("{} {}", pci, *entry.gpu_instance)) : device.key;
    }
    // Ranks that exchange nothing could read different claims, and so make different plans.
    if (plan.records.size() > 1 && plan.records.front().estimated) return;
    for (const gpu_claim& claim : plan.claims()) {
        const claim_terms& terms = claim.terms;
        const auto is_member = [&](const rank_record& record) { return record.process == terms.process; };
        // Within one account, separate programs spread too.
        const bool is_own = plan.is_own_account(terms.account);
        if (claim.later ||
            (is_own && (terms.process == 0 || std::any_of(plan.records.begin(), plan.records.end(), is_member))))
            continue;
        const std::size_t before = seen.size();
        if (seen.number_of(formatted("{} {}", terms.gpu, is_own ? terms.process : terms.account)) < before) continue;
        for (physical_device& device : devices) device.claimed_by += device.key == terms.gpu ? 1 : 0;
    }
}

/// The ordinals that the rank keeps because another context of its process has them; none if those are too few.
[[nodiscard]] inline std::vector<int> ordinals_of_process(const node_plan& plan, std::size_t rank) {
    const rank_record& record = plan.records[rank];
    const auto is_same_process = [&](const rank_record& other) { return other.process == record.process; };
    if (plan.claims().empty() || record.process == 0 || record.wishes.spread || !plan.node_options().sharing ||
        (record.estimated && plan.records.size() > 1) ||
        std::count_if(plan.records.begin(), plan.records.end(), is_same_process) > 1)
        return {};
    std::vector<int> ordinals;
    for (std::size_t entry = 0; entry < record.devices.size(); ++entry) {
        const physical_device& device = plan.hardware.devices[plan.hardware.of_entry[rank][entry]];
        const auto is_own = [&](const gpu_claim& claim) {
            return !claim.later && claim.terms.process == record.process && claim.terms.gpu == device.key;
        };
        if (device.usable && std::any_of(plan.claims().begin(), plan.claims().end(), is_own))
            ordinals.push_back(record.devices[entry].ordinal);
    }
    if (ordinals.size() < static_cast<std::size_t>(record.wishes.devices)) ordinals.clear();
    return ordinals;
}

} // namespace AFFINITY_NAMESPACE::detail
