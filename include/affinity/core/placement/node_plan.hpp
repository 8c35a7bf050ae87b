#pragma once

#include <affinity/core/placement/claim_shares.hpp>
#include <affinity/core/placement/distance.hpp>
#include <affinity/core/placement/finding_text.hpp>
#include <affinity/core/placement/identity.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// One device given to one rank.
struct assignment {
    std::size_t entry = 0;  ///< in the rank's list
    std::size_t device = 0; ///< in the node's list
    int ordinal = 0;
    int sharers = 0;              ///< in its group
    int other_sharers = 0;        ///< by their claims
    std::size_t share_bytes = 0;  ///< in its group
    std::size_t budget_bytes = 0; ///< among all claims
    entitlement entitled{};
    claim_terms claim{};
};

struct rank_plan {
    std::vector<assignment> assignments{}; ///< in ordinal order
    std::vector<std::size_t> thread_map{}; ///< thread t uses the assignment that entry t, wrapping round, names
};

/// The plan of one node, with the records that it came from. `ranks` and `records` are indexed by local rank.
struct node_plan {
    std::vector<rank_record> records{};
    node_devices hardware{};
    std::vector<rank_plan> ranks{};
    std::vector<finding> findings{};

    /// The options that hold for the whole node: those of its first rank that wants a device.
    [[nodiscard]] const options& node_options() const {
        for (const rank_record& record : records)
            if (record.wishes.devices > 0) return record.wishes;
        return records.front().wishes;
    }
    [[nodiscard]] std::span<const gpu_claim> claims() const {
        for (const rank_record& record : records)
            if (!record.claims.empty()) return record.claims;
        return {};
    }
    /// A rank that takes no claim is an account of its own.
    [[nodiscard]] std::size_t account_of(std::size_t local_rank) const {
        return records[local_rank].account != 0 ? records[local_rank].account : largest_size + local_rank;
    }
    [[nodiscard]] bool is_own_account(std::size_t account) const {
        return std::any_of(records.begin(), records.end(),
                           [&](const rank_record& record) { return record.account == account; });
    }
    [[nodiscard]] const device_info& entry(std::size_t local_rank, const assignment& given) const {
        return records[local_rank].devices[given.entry];
    }
    [[nodiscard]] const physical_device& device(const assignment& given) const {
        return hardware.devices[given.device];
    }
    [[nodiscard]] const device_info& first_entry(const physical_device& device) const {
        return records[device.first_rank].devices[device.first_entry];
    }
    [[nodiscard]] bool is_integrated(const physical_device& device) const {
        return node_options().integrated.value_or(device.integrated);
    }
    [[nodiscard]] bool is_integrated(const assignment& given) const { return is_integrated(device(given)); }
    [[nodiscard]] const finding* first_error() const {
        for (const finding& found : findings)
            if (found.level == severity::error) return &found;
        return nullptr;
    }

    /// Adds a finding, or adds `rank` to an equal one.
    void note(int rank, std::string_view code, severity level, std::string_view message, std::string_view fix) {
        for (finding& found : findings) {
            if (found.code != code || found.message != message || found.fix != fix) continue;
            if (found.ranks.back() != rank) found.ranks.push_back(rank);
            return;
        }
        findings.push_back({std::string{code}, level, {rank}, std::string{message}, std::string{fix}});
    }
};

/// Whether the rank's options or `exec` already keep it from taking all that is free.
[[nodiscard]] inline bool has_own_memory_limit(const rank_record& record) {
    return record.enforced || !to_string(record.wishes.quota).empty() || !to_string(record.wishes.cap).empty() ||
           record.wishes.fraction.value_or(1) < 1;
}

} // namespace AFFINITY_NAMESPACE::detail
