#pragma once

#include <affinity/core/placement/node_plan.hpp>

// Names the user's other ranks on the node.
namespace AFFINITY_NAMESPACE::detail {

/// "rank 0 of solver[4711], rank 1 of solver[4712] and 3 more": the other accounts that `counts` picks.
template <class Counts>
[[nodiscard]] std::string claimants_text(const node_plan& plan, Counts counts) {
    constexpr std::size_t most_named = 3;
    name_index accounts;
    std::string text;
    for (const gpu_claim& claim : plan.claims()) {
        if (!counts(claim) || plan.is_own_account(claim.terms.account) ||
            (plan.records.front().estimated && claim.terms.group == plan.records.front().group))
            continue;
        const std::size_t before = accounts.size();
        if (accounts.number_of(std::to_string(claim.terms.account)) == before && before < most_named)
            append_item(text, ", ", formatted("rank {} of {}", claim.rank, printable(claim.job, 64)));
    }
    return accounts.size() > most_named ? formatted("{} and {} more", text, accounts.size() - most_named) : text;
}

inline void diagnose_claims(node_plan& plan) {
    std::vector<std::string> messages(plan.hardware.devices.size());
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        const rank_record& record = plan.records[rank];
        if (!record.claims_fault.empty())
            plan.note(
                record.rank, "claims_unavailable", severity::note,
                formatted("your other launches on the node are not counted: {}.", printable(record.claims_fault, 400)),
                "Set AFFINITY_MEETING_DIRECTORY to a local folder of yours that has room, or AFFINITY_CLAIMS=0.");
        for (const assignment& given : plan.ranks[rank].assignments) {
            if (given.other_sharers == 0) continue;
            const auto is_beside = [&](const gpu_claim& claim) {
                return !claim.idle && claim.terms.memory == given.claim.memory;
            };
            std::string& message = messages[given.device];
            if (message.empty()) message = formatted("the GPU is shared with {}.", claimants_text(plan, is_beside));
            plan.note(record.rank, "other_claims", severity::note, message,
                      "The budget is the rank's share among them all, and rises when they end. If that is not meant, "
                      "start fewer launches on the node; `affinity top` shows them.");
        }
    }
}

} // namespace AFFINITY_NAMESPACE::detail
