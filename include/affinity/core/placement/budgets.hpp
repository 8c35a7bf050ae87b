#pragma once

#include <affinity/core/placement/shares.hpp>

// From a placed node to each rank's share in its group, its claim, and its budget among all claims.
namespace AFFINITY_NAMESPACE::detail {

/// How many of a rank's threads use its assignment `index`. With no thread count, each entry of the map stands for one.
[[nodiscard]] inline std::size_t threads_on(const rank_plan& rank, std::size_t index, int threads) {
    const std::size_t period = rank.thread_map.size();
    const std::size_t count = threads > 0 ? static_cast<std::size_t>(threads) : period;
    std::size_t found = 0;
    for (std::size_t entry = 0; entry < period; ++entry)
        if (rank.thread_map[entry] == index) found += count / period + (entry < count % period ? 1 : 0);
    return found;
}

[[nodiscard]] inline budget_rule rule_of(const options& settings, std::size_t threads) {
    const auto term = [](const memory_size& size, size_term unset) {
        if (to_string(size).empty()) return unset;
        const parsed_size parsed = parse_size(to_string(size));
        return size_term{parsed.bytes, parsed.percent.value_or(0)};
    };
    return {settings.fraction.value_or(1),
            to_string(settings.headroom).empty() ? 0U : 1U,
            term(settings.headroom, {}),
            term(settings.headroom_per_thread, {}),
            threads,
            term(settings.cap, {largest_size})};
}

/// One GPU's memory, and the ranks of the group that use it.
struct gpu_memory {
    struct user {
        std::size_t rank;
        assignment* given;
    };

    std::vector<user> users{};
    std::vector<claim_terms> claims{}; ///< those that count, and then the users' own
    std::size_t total_bytes = SIZE_MAX;
    std::size_t held_bytes = 0;        ///< by the users
    std::size_t room_bytes = SIZE_MAX; ///< what they can really get, with what they hold
    std::size_t whole_bytes = 0;       ///< the same, if the other claims were not there
    std::size_t context_bytes = 0;     ///< of each user
    std::size_t claimed_bytes = 0;     ///< what claims hold beyond `held_bytes`
    bool has_others = false;
};

[[nodiscard]] inline std::vector<gpu_memory> memories_of(node_plan& plan) {
    std::vector<gpu_memory> memories(plan.hardware.devices.size());
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
        for (assignment& given : plan.ranks[rank].assignments) {
            const physical_device& device = plan.device(given);
            gpu_memory& gpu = memories[device.memory];
            gpu.users.push_back({rank, &given});
            gpu.held_bytes += plan.entry(rank, given).held_bytes;
            given.claim = {.gpu = device.key,
                           .memory = plan.hardware.devices[device.memory].memory_key,
                           .account = plan.account_of(rank),
                           .process = plan.records[rank].process,
                           .group = plan.records[rank].group != 0 ? plan.records[rank].group : largest_size};
        }
    for (const physical_device& device : plan.hardware.devices) {
        gpu_memory& gpu = memories[device.memory];
        gpu.total_bytes = std::min(gpu.total_bytes, device.total_bytes);
        // Ranks under a limit cannot read the GPU's free memory, so the reading from before start-up stands in.
        const std::size_t unused =
            minus_or_zero(device.total_bytes, device.limited ? device.others_bytes.value_or(0) : 0);
        gpu.room_bytes =
            std::min({gpu.room_bytes, device.free_bytes + gpu.held_bytes, std::max(unused, gpu.held_bytes)});
    }
    return memories;
}

/// Works out what the group would find on the GPU if the other claims were not there. They may hold memory that they do
/// not report, so what they found when they came counts too.
inline void discount_claims(const node_plan& plan, gpu_memory& gpu) {
    const claim_terms& own = gpu.users.front().given->claim;
    for (const gpu_claim& claim : plan.claims())
        if (!claim.idle && claim.terms.memory == own.memory) gpu.claims.push_back(claim.terms);
    for (const gpu_memory::user& next : gpu.users) gpu.claims.push_back(next.given->claim);
    const claim_totals totals = add_up(gpu.claims, own);
    const std::size_t of_siblings = minus_or_zero(totals.group_held, gpu.held_bytes);
    gpu.has_others = totals.other_accounts > 0;
    gpu.claimed_bytes = totals.others_held + of_siblings;
    gpu.room_bytes = std::max(gpu.room_bytes, std::min(gpu.room_bytes + of_siblings, gpu.total_bytes));
    const std::size_t explained = gpu.room_bytes + totals.others_held + totals.others_contexts;
    const std::size_t contexts = gpu.users.size() + static_cast<std::size_t>(totals.unmeasured_accounts);
    gpu.context_bytes = std::min(assumed_context_bytes, minus_or_zero(gpu.total_bytes, explained) / contexts);
    const std::size_t capacity =
        std::min(gpu.total_bytes, std::max(totals.others_capacity, explained + contexts * gpu.context_bytes));
    gpu.whole_bytes = std::max(gpu.room_bytes, minus_or_zero(capacity, gpu.users.size() * gpu.context_bytes));
}

[[nodiscard]] inline bool is_enforced(const node_plan& plan, const gpu_memory::user& user) {
    return plan.records[user.rank].enforced && plan.entry(user.rank, *user.given).limit_bytes > 0;
}

[[nodiscard]] inline sharer sharer_of(const node_plan& plan, const gpu_memory::user& user) {
    const std::vector<double>& weights = plan.records[user.rank].wishes.weights;
    const device_info& entry = plan.entry(user.rank, *user.given);
    // Blocks do not fill chunks exactly.
    const std::size_t need = entry.need_bytes.value_or(0) + entry.need_bytes.value_or(0) / 8 + 2 * budget_unit;
    return {user.given, weights.empty() ? 1 : weights[user.rank % weights.size()], entry.held_bytes,
            limit_of(plan, user.rank, *user.given),
            entry.need_bytes ? user.given->entitled.rule.share_for(need) : SIZE_MAX};
}

/// Lowers each user's `share_bytes` to its part of the GPU. `exec --enforce` has divided that among the accounts.
inline void divide_gpu(const node_plan& plan, const gpu_memory& gpu) {
    std::vector<sharer> sharers;
    std::size_t free_bytes = minus_or_zero(gpu.whole_bytes, gpu.held_bytes);
    for (const gpu_memory::user& user : gpu.users) {
        const device_info& entry = plan.entry(user.rank, *user.given);
        if (entry.soft_room_bytes)
            free_bytes = std::min(free_bytes, minus_or_zero(*entry.soft_room_bytes,
                                                            gpu.held_bytes + gpu.users.size() * assumed_context_bytes));
        if (!is_enforced(plan, user)) {
            sharers.push_back(sharer_of(plan, user));
        } else if (user.given->share_bytes == SIZE_MAX) {
            std::vector<sharer> of_account;
            std::size_t held = 0;
            for (const gpu_memory::user& other : gpu.users)
                if (other.given->claim.account == user.given->claim.account) {
                    of_account.emplace_back(sharer_of(plan, other)).limit_bytes = SIZE_MAX;
                    held += of_account.back().held_bytes;
                }
            divide_memory(of_account, minus_or_zero(entry.limit_bytes, held));
        }
    }
    divide_memory(sharers, free_bytes);
}

/// Lowers the shares on integrated GPUs to their parts of the host's memory and its cgroups'.
inline void divide_host_memory(const node_plan& plan, std::span<const gpu_memory> gpus) {
    struct scope {
        std::size_t free_bytes = SIZE_MAX;
        std::vector<sharer> sharers{};
    };
    std::size_t claimed = 0;
    for (const gpu_memory& gpu : gpus) claimed += gpu.claimed_bytes;
    name_index names;
    std::vector<scope> scopes;
    for (const gpu_memory& gpu : gpus)
        for (const gpu_memory::user& user : gpu.users) {
            if (!plan.is_integrated(*user.given) || is_enforced(plan, user)) continue;
            const auto usable = [&](std::size_t bytes) {
                return leaves_host_a_part(plan, user.rank, *user.given) ? bytes - bytes / 8 : bytes;
            };
            const std::vector<memory_limit>& limits = plan.records[user.rank].memory_limits;
            if (limits.empty()) user.given->share_bytes = usable(user.given->share_bytes);
            for (const memory_limit& limit : limits) {
                const std::size_t number = names.number_of(limit.scope);
                scopes.resize(names.size());
                const std::size_t bytes = usable(limit.available_bytes + (limit.scope == "host" ? claimed : 0));
                scopes[number].free_bytes = std::min(scopes[number].free_bytes, bytes);
                scopes[number].sharers.push_back(sharer_of(plan, user));
            }
        }
    for (scope& next : scopes) divide_memory(next.sharers, next.free_bytes);
}

/// Sets the rank's limit, and gives the share that an option fixes for it; 0 if none does.
inline std::size_t apply_options(node_plan& plan, const gpu_memory::user& user) {
    assignment& given = *user.given;
    const budget_rule& rule = given.entitled.rule;
    const std::size_t own_limit = limit_of(plan, user.rank, given);
    given.share_bytes = std::min(given.share_bytes, own_limit);
    // `exec` has applied the options to the limit, so they must not count twice.
    const std::size_t bytes = !is_enforced(plan, user) ? rule.of(given.share_bytes)
                              : rule.cap.percent > 0   ? given.share_bytes
                                                       : std::min(given.share_bytes, rule.cap.bytes);
    const std::size_t limit = std::max(round_down(bytes, budget_unit), plan.entry(user.rank, given).held_bytes);
    given.entitled.limit_bytes = limit;
    // A GPU that is simply full is `low_free_memory`; this is for options that cannot be met.
    if (limit == 0 &&
        (given.share_bytes >= 4 * budget_unit || quota_of(plan, user.rank, given).value_or(SIZE_MAX) < 4 * budget_unit))
        plan.note(
            plan.records[user.rank].rank, "no_budget", severity::error,
            formatted("the options leave a budget of under 2 MiB from a share of {}.", format_bytes(given.share_bytes)),
            "Lower headroom or headroom_per_thread, or raise cap, fraction or quota. A size with no unit is in "
            "bytes.");
    if (rule.cap.percent == 0 && limit + budget_unit > rule.cap.bytes)
        return std::min(given.share_bytes, rule.share_for(limit));
    return own_limit != SIZE_MAX ? given.share_bytes : 0;
}

/// Completes each user's claim and entitlement. The ranks of one account divide it.
inline void state_claims(node_plan& plan, gpu_memory& gpu) {
    struct account {
        std::size_t users = 0, share = 0, limit = 0, fixed = 0, fixed_users = 0;
    };
    name_index names;
    std::vector<account> accounts;
    std::size_t all_shares = 0;
    const auto account_of = [&](const gpu_memory::user& user) -> account& {
        const std::size_t number = names.number_of(std::to_string(user.given->claim.account));
        accounts.resize(names.size());
        return accounts[number];
    };
    for (const gpu_memory::user& user : gpu.users) {
        const std::size_t fixed = apply_options(plan, user);
        const assignment& given = *user.given;
        budget_rule whole = given.entitled.rule;
        whole.fraction = 1; // it limits a context, and not the account
        account& own = account_of(user);
        own = {own.users + 1, own.share + given.share_bytes + 1,
               own.limit + std::max(given.entitled.limit_bytes, whole.of(given.share_bytes)), own.fixed + fixed,
               own.fixed_users + (fixed > 0 ? 1 : 0)};
        all_shares += given.share_bytes + 1;
    }
    for (const gpu_memory::user& user : gpu.users) {
        assignment& given = *user.given;
        const account& own = account_of(user);
        const auto share = static_cast<double>(given.share_bytes + 1);
        given.entitled.account_limit_bytes = own.limit;
        given.entitled.part_of_account = share / static_cast<double>(own.share);
        given.entitled.part_of_group = share / static_cast<double>(all_shares);
        if (is_enforced(plan, user)) continue; // `exec` has stated its account's terms
        if (gpu.has_others) given.entitled.room_bytes = gpu.room_bytes;
        given.claim.weight = std::max<std::size_t>(
            1, scaled(accounts.size() * unit_weight, static_cast<double>(own.share), static_cast<double>(all_shares)));
        given.claim.capacity_bytes = gpu.whole_bytes + gpu.users.size() * gpu.context_bytes;
        given.claim.context_bytes = own.users * gpu.context_bytes;
        given.claim.fixed_bytes = own.fixed_users == own.users ? own.fixed : 0;
        gpu.claims.push_back(given.claim);
    }
}

/// Sets each assignment's share, claim and budget.
inline void budget(node_plan& plan) {
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
        for (std::size_t index = 0; index < plan.ranks[rank].assignments.size(); ++index) {
            assignment& given = plan.ranks[rank].assignments[index];
            given.share_bytes = SIZE_MAX;
            given.entitled = {
                rule_of(plan.node_options(), threads_on(plan.ranks[rank], index, plan.records[rank].wishes.threads))};
        }
    std::vector<gpu_memory> gpus = memories_of(plan);
    std::erase_if(gpus, [](const gpu_memory& gpu) { return gpu.users.empty(); });
    for (gpu_memory& gpu : gpus) {
        discount_claims(plan, gpu);
        divide_gpu(plan, gpu);
    }
    divide_host_memory(plan, gpus);
    for (gpu_memory& gpu : gpus) {
        state_claims(plan, gpu);
        for (const gpu_memory::user& user : gpu.users) {
            assignment& given = *user.given;
            const claim_totals totals = gpu.has_others ? add_up(gpu.claims, given.claim) : claim_totals{};
            given.other_sharers = totals.other_accounts;
            given.budget_bytes = advised_budget(given.entitled, totals);
        }
    }
}

} // namespace AFFINITY_NAMESPACE::detail
