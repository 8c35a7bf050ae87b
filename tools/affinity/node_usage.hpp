#pragma once

#include <affinity/core/placement/map_report.hpp>
#include <affinity/core/placement/snapshot_json.hpp>
#include <affinity/core/system/node_claims.hpp>

// What `top` shows: the user's ranks on each GPU of a node, from their claims.
namespace affinity::command {

struct rank_usage {
    std::string job{};
    int rank = 0;
    std::size_t pid = 0;
    std::size_t share_bytes = 0;
    std::optional<std::size_t> used_bytes{}, peak_bytes{}; ///< unknown for a program that nothing counts
    std::size_t refusals = 0;
    bool idle = false;
};

struct gpu_usage {
    std::size_t key = 0;
    std::string name{}, identity{};
    std::size_t total_bytes = 0;
    std::optional<std::size_t> others_bytes{};
    std::vector<rank_usage> ranks{};
};

struct live_claim {
    detail::claim_slot slot;
    bool is_active;
};

/// One account's claims on one GPU, as one row. `counted` are the claims on its memory that count for shares.
[[nodiscard]] inline rank_usage account_usage(std::span<const live_claim* const> account,
                                              std::vector<claim_terms> counted,
                                              std::span<const gpu_process> processes) {
    const detail::claim_slot* first = &account.front()->slot;
    rank_usage row{.idle = true};
    std::size_t used = 0, peak = 0;
    bool is_known = false;
    for (const live_claim* claim : account) {
        const detail::claim_slot& slot = claim->slot;
        if (slot.is_from_exec()) first = &slot;
        is_known |= !slot.is_from_exec() || slot.is_counted != 0;
        used += slot.terms.held_bytes;
        peak = std::max({peak, used, slot.peak_bytes});
        row.refusals = std::max(row.refusals, slot.refusals);
        row.idle &= !claim->is_active;
    }
    row.job = detail::text_in(first->job);
    row.rank = static_cast<int>(first->rank & INT32_MAX);
    row.pid = first->pid;
    counted.push_back(first->terms);
    row.share_bytes = detail::scaled(advised_budget(first->entitled, detail::add_up(counted, first->terms)), 1,
                                     first->entitled.part_of_account);
    for (const gpu_process& process : processes)
        if (std::cmp_equal(process.pid, row.pid) && process.bytes > 0) row.used_bytes = process.bytes;
    if (is_known) std::tie(row.used_bytes, row.peak_bytes) = std::pair{used, peak};
    return row;
}

/// `node` has the GPUs that this process sees. Those that only a claim names follow them.
[[nodiscard]] inline std::vector<gpu_usage> node_usage(const rank_record& node, std::span<const live_claim> claims) {
    detail::node_plan plan{.records = {node}};
    plan.hardware = detail::identify(plan.records);
    detail::count_claims(plan);
    std::vector<gpu_usage> gpus;
    for (const detail::physical_device& device : plan.hardware.devices) {
        const device_info& entry = plan.first_entry(device);
        gpus.push_back({device.key, entry.name, detail::identity_text(entry), entry.total_bytes, entry.used_bytes});
    }
    std::map<std::pair<std::size_t, std::size_t>, std::vector<const live_claim*>> accounts; // by GPU and account
    for (const live_claim& claim : claims) accounts[{claim.slot.terms.gpu, claim.slot.terms.account}].push_back(&claim);
    for (const auto& [names, account] : accounts) {
        const detail::claim_slot& slot = account.front()->slot;
        if (account.size() == 1 && slot.kind == detail::claim_kind::spare) continue;
        std::size_t index = 0;
        while (index < gpus.size() && gpus[index].key != names.first) ++index;
        if (index == gpus.size())
            gpus.push_back(
                {names.first, detail::text_in(slot.gpu_name), detail::text_in(slot.identity), slot.total_bytes});
        std::vector<claim_terms> counted;
        for (const live_claim& claim : claims)
            if (claim.is_active && claim.slot.terms.memory == slot.terms.memory) counted.push_back(claim.slot.terms);
        gpu_usage& gpu = gpus[index];
        const rank_usage& row = gpu.ranks.emplace_back(
            account_usage(account, std::move(counted),
                          index < node.devices.size() ? node.devices[index].processes : std::vector<gpu_process>{}));
        if (gpu.others_bytes) gpu.others_bytes = detail::minus_or_zero(*gpu.others_bytes, row.used_bytes.value_or(0));
    }
    for (gpu_usage& gpu : gpus)
        detail::sort_by(gpu.ranks, [](const rank_usage& row) { return std::pair{row.job, row.rank}; });
    return gpus;
}

/// The whole bar is the GPU: '#' is in use, '+' was at the peak, and '-' is the rest of the share.
[[nodiscard]] inline std::string usage_bar(std::size_t total, std::size_t used, std::size_t peak, std::size_t share) {
    constexpr std::size_t width = 24;
    std::string bar(width, ' ');
    for (const auto& [bytes, mark] : {std::pair{share, '-'}, std::pair{peak, '+'}, std::pair{used, '#'}})
        std::fill_n(bar.begin(),
                    std::min((bytes * width + total - 1) / std::max<std::size_t>(total, 1), bytes > 0 ? width : 0),
                    mark);
    return '[' + bar + ']';
}

[[nodiscard]] inline std::string usage_text(std::string_view host, std::span<const gpu_usage> gpus) {
    const auto size = [](std::optional<std::size_t> bytes) { return bytes ? detail::format_bytes(*bytes) : "?"; };
    std::vector<detail::table_row> rows{
        {"  job", "rank", "share", "in use", "peak", "refused", "# in use, + peak, - share"}};
    for (const gpu_usage& gpu : gpus) {
        rows.push_back({fmt::format("GPU {}, {}{}{}{}", detail::printable(gpu.identity),
                                    detail::printable(gpu.name, 40), gpu.name.empty() ? "" : ", ",
                                    size(gpu.total_bytes), gpu.ranks.empty() ? ": no rank of yours" : "")});
        for (const rank_usage& row : gpu.ranks)
            rows.push_back(
                {"  " + detail::printable(row.job) + (row.idle ? " (idle)" : ""), std::to_string(row.rank),
                 size(row.share_bytes), size(row.used_bytes), size(row.peak_bytes), std::to_string(row.refusals),
                 usage_bar(gpu.total_bytes, row.used_bytes.value_or(0), row.peak_bytes.value_or(0), row.share_bytes)});
        if (gpu.others_bytes >= detail::evident_process_bytes)
            rows.push_back({"  others and contexts", "", "", size(gpu.others_bytes), "", "",
                            usage_bar(gpu.total_bytes, *gpu.others_bytes, 0, 0)});
    }
    return fmt::format("affinity: {} on {}\n\n{}", detail::counted(gpus.size(), "GPU"), detail::printable(host, 64),
                       gpus.empty() ? "" : detail::aligned(rows));
}

/// Format "affinity-top", version 1.
[[nodiscard]] inline std::string usage_json(std::string_view host, std::span<const gpu_usage> gpus) {
    const auto size = [](std::optional<std::size_t> bytes) { return bytes ? std::to_string(*bytes) : "null"; };
    std::string list;
    for (const gpu_usage& gpu : gpus) {
        std::string ranks;
        for (const rank_usage& row : gpu.ranks)
            detail::append_item(
                ranks, ",",
                fmt::format("\n    "
                            R"({{"job": {}, "rank": {}, "pid": {}, "share_bytes": {}, "used_bytes": {}, )"
                            R"("peak_bytes": {}, "refusals": {}, "idle": {}}})",
                            detail::json_string(row.job), row.rank, row.pid, row.share_bytes, size(row.used_bytes),
                            size(row.peak_bytes), row.refusals, row.idle));
        detail::append_item(
            list, ",",
            fmt::format("\n  "
                        R"({{"gpu": {}, "name": {}, "total_bytes": {}, "others_bytes": {}, "ranks": [{}]}})",
                        detail::json_string(gpu.identity), detail::json_string(gpu.name), gpu.total_bytes,
                        size(gpu.others_bytes), ranks));
    }
    return fmt::format(R"({{"format": "affinity-top", "version": 1, "hostname": {}, "gpus": [{}]}})"
                       "\n",
                       detail::json_string(host), list);
}

} // namespace affinity::command
