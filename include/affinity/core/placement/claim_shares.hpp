#pragma once

#include <affinity/api/snapshot.hpp>
#include <affinity/core/placement/budget_rule.hpp>

#include <span>

// A rank's share among all claims on its GPU. The library of `--enforce` includes this, so it needs only the C library.
namespace AFFINITY_NAMESPACE::detail {

/// The `weight` of an account that has an equal part in its group.
inline constexpr std::size_t unit_weight = 1 << 20;

/// What a rank's own group gave it on one GPU.
struct entitlement {
    budget_rule rule{};
    std::size_t limit_bytes = 0;         ///< its budget as if there were no other claims, which it may always allocate
    std::size_t account_limit_bytes = 0; ///< the same for all of its account's contexts and processes
    double part_of_account = 1;
    double part_of_group = 1;
    /// The most that its group has been seen to be able to get, where it started beside other claims.
    std::size_t room_bytes = largest_size;
};

/// The claims on one GPU's memory, as one rank's group sees them.
struct claim_totals {
    int other_accounts = 0;
    int group_claims = 0;            ///< that the rank's own group still holds
    int unmeasured_accounts = 0;     ///< of those, the ones that are still starting
    std::size_t others_held = 0;     ///< by those accounts
    std::size_t others_contexts = 0; ///< what their contexts take
    std::size_t others_capacity = 0; ///< the most that one of them found on the GPU
    std::size_t group_held = 0;      ///< by the accounts of the rank's own group
    std::size_t fair_bytes = 0;      ///< the share of the rank's account
};

/// Takes the claims of one account off the front, as one. Claims with no weight add only what they hold.
[[nodiscard]] inline claim_terms take_account(std::span<claim_terms>& claims, std::size_t own_group) {
    claim_terms all{.account = claims.front().account, .group = claims.front().group};
    bool is_fixed = true;
    for (; !claims.empty() && claims.front().account == all.account; claims = claims.subspan(1)) {
        const claim_terms& next = claims.front();
        all.group = next.group == own_group || all.group == own_group ? own_group : std::min(all.group, next.group);
        all.held_bytes += next.held_bytes;
        if (next.weight == 0) continue;
        all.weight = std::max(all.weight, next.weight);
        all.capacity_bytes = std::max(all.capacity_bytes, next.capacity_bytes);
        all.context_bytes = std::max(all.context_bytes, next.context_bytes);
        all.fixed_bytes = std::max(all.fixed_bytes, next.fixed_bytes);
        is_fixed &= next.fixed_bytes > 0;
    }
    if (!is_fixed) all.fixed_bytes = 0;
    return all;
}

/// Fixed shares are met in the order in which they came, and the other accounts divide the rest by weight.
/// `claims` are all on one memory, include `own`, and are reordered.
[[nodiscard]] inline claim_totals add_up(std::span<claim_terms> claims, const claim_terms& own) {
    std::sort(claims.begin(), claims.end(), [&](const claim_terms& left, const claim_terms& right) {
        return (left.account ^ own.account) < (right.account ^ own.account); // the rank's own first
    });
    std::span<claim_terms> first = claims;
    const claim_terms mine = take_account(first, own.group);
    const auto weight_of = [](const claim_terms& account) { return account.weight > 0 ? account.weight : unit_weight; };
    claim_totals totals;
    for (const claim_terms& claim : claims) totals.group_claims += claim.group == own.group ? 1 : 0;
    std::size_t capacity = 0, taken = 0, weights = 0;
    while (!claims.empty()) {
        const claim_terms next = take_account(claims, own.group);
        const bool came_first = next.group != mine.group ? next.group < mine.group : next.account < mine.account;
        capacity = std::max(capacity, next.capacity_bytes);
        taken += next.context_bytes + (mine.fixed_bytes == 0 || came_first ? next.fixed_bytes : 0);
        if (next.fixed_bytes == 0) weights += weight_of(next);
        (next.group == own.group ? totals.group_held : totals.others_held) += next.held_bytes;
        if (next.group == own.group) continue;
        ++totals.other_accounts;
        if (next.weight == 0) ++totals.unmeasured_accounts;
        totals.others_contexts += next.context_bytes;
        totals.others_capacity = std::max(totals.others_capacity, next.capacity_bytes);
    }
    const std::size_t rest = minus_or_zero(capacity, taken);
    totals.fair_bytes = mine.fixed_bytes > 0
                            ? std::min(rest, mine.fixed_bytes)
                            : scaled(rest, static_cast<double>(weight_of(mine)), static_cast<double>(weights));
    return totals;
}

/// The rank's share among all claims, within what its group could really get.
[[nodiscard]] inline std::size_t advised_share(const entitlement& own, const claim_totals& totals) {
    return std::min(totals.other_accounts > 0 ? scaled(totals.fair_bytes, own.part_of_account) : largest_size,
                    scaled(own.room_bytes, own.part_of_group));
}

[[nodiscard]] inline std::size_t advised_budget(const entitlement& own, const claim_totals& totals) {
    if (totals.other_accounts == 0 && own.room_bytes == largest_size) return own.limit_bytes;
    return std::min(own.limit_bytes, own.rule.of(advised_share(own, totals)));
}

} // namespace AFFINITY_NAMESPACE::detail
