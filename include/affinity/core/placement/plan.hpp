#pragma once

#include <affinity/core/placement/contexts.hpp>
#include <affinity/core/placement/place.hpp>
#include <affinity/core/placement/rank_findings.hpp>
#include <affinity/core/placement/shares.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The plan of a job, or of the one node that a rank knows.
struct job_plan {
    std::vector<node_plan> nodes{};  ///< in the order of their lowest ranks
    std::vector<finding> findings{}; ///< folded across nodes; errors, then warnings, then notes

    [[nodiscard]] severity worst() const { return findings.empty() ? severity::note : findings.front().level; }
    [[nodiscard]] std::size_t count(severity level) const {
        std::size_t found = 0;
        for (const finding& next : findings) found += next.level == level ? 1 : 0;
        return found;
    }
};

/// Places, budgets and diagnoses one node. Each record has only its own group of an explicit choice.
[[nodiscard]] inline node_plan plan_node(std::vector<rank_record> node, contexts rule, work_limit& work) {
    const auto by_rank = [](const rank_record& left, const rank_record& right) { return left.rank < right.rank; };
    const auto by_ordinal = [](const device_info& left, const device_info& right) {
        return left.ordinal < right.ordinal;
    };
    // Records are large and nearly always in order, and sorting would move each of them.
    if (!std::is_sorted(node.begin(), node.end(), by_rank)) std::sort(node.begin(), node.end(), by_rank);
    for (rank_record& record : node) {
        if (!std::is_sorted(record.devices.begin(), record.devices.end(), by_ordinal))
            std::sort(record.devices.begin(), record.devices.end(), by_ordinal);
        for (device_info& device : record.devices) device.held_bytes = std::min(device.held_bytes, device.total_bytes);
    }
    node_plan plan = place(std::move(node), work);
    account_for_contexts(plan, rule);
    if (plan.first_error() != nullptr) return plan;
    budget(plan);
    diagnose(plan);
    return plan;
}

[[nodiscard]] inline node_plan plan_node(std::vector<rank_record> node, contexts rule = contexts::measured) {
    work_limit work;
    return plan_node(std::move(node), rule, work);
}

/// The node's plan if each rank that wants one GPU could use every MIG slice that its mask names, as a program that is
/// started with a mask of one slice can. `size_of(uuid)` gives a slice's memory; where it cannot, the slice is taken to
/// be like the listed one.
template <class SizeOf>
[[nodiscard]] node_plan plan_over_named_slices(node_plan plan, SizeOf size_of) {
    std::vector<rank_record> node = plan.records;
    bool added = false;
    for (rank_record& record : node) {
        if (record.wishes.devices != 1 || record.wishes.spread) continue;
        for (const std::string& uuid : unlisted_mig_slices(record)) {
            const device_info& listed = record.devices.front();
            const std::optional<std::size_t> bytes = size_of(uuid);
            record.devices.push_back({.ordinal = record.devices.back().ordinal + 1,
                                      .uuid = uuid,
                                      .total_bytes = bytes.value_or(listed.total_bytes),
                                      .mode = listed.mode});
            added = true;
        }
    }
    if (!added) return plan;
    // Free memory was read with all ranks' contexts on the listed slice, so only the earlier reading counts.
    for (rank_record& record : node)
        for (device_info& device : record.devices)
            device.free_bytes = minus_or_zero(device.total_bytes, device.used_bytes.value_or(0));
    return plan_node(std::move(node), contexts::assumed);
}

/// Errors first, then warnings, routine notes and the other notes.
inline void order_findings(std::vector<finding>& findings) {
    const auto position = [](const finding& found) { return std::pair{found.level, !is_routine_note(found)}; };
    std::stable_sort(findings.begin(), findings.end(),
                     [&](const finding& left, const finding& right) { return position(left) < position(right); });
}

/// Merges the findings that are the same on several nodes.
[[nodiscard]] inline job_plan combine(std::vector<node_plan> nodes) {
    job_plan plan{.nodes = std::move(nodes)};
    std::map<std::tuple<std::string_view, std::string_view, std::string_view>, std::size_t> positions;
    for (const node_plan& node : plan.nodes) {
        for (const finding& found : node.findings) {
            const auto [known, is_new] =
                positions.try_emplace({found.code, found.message, found.fix}, plan.findings.size());
            if (is_new) {
                plan.findings.push_back(found);
            } else {
                finding& merged = plan.findings[known->second];
                merged.ranks.insert(merged.ranks.end(), found.ranks.begin(), found.ranks.end());
                ++merged.nodes;
            }
        }
    }
    for (finding& found : plan.findings) std::sort(found.ranks.begin(), found.ranks.end());
    order_findings(plan.findings);
    return plan;
}

/// The plan that the job of this snapshot would get. Its ranks are distinct and not negative, in any order.
/// Throws `bad_option` for a layout past the `work_limit`.
[[nodiscard]] inline job_plan plan_job(snapshot job, contexts rule = contexts::measured) {
    std::vector<std::pair<int, rank_record*>> in_rank_order;
    in_rank_order.reserve(job.ranks.size());
    for (rank_record& record : job.ranks) in_rank_order.emplace_back(record.rank, &record);
    std::sort(in_rank_order.begin(), in_rank_order.end());
    std::map<std::string, std::size_t> positions;
    std::vector<std::vector<rank_record*>> members;
    std::size_t gpu_rank = 0;
    std::size_t position = 0;
    const rank_record* previous = nullptr;
    for (const auto& entry : in_rank_order) {
        rank_record& record = *entry.second;
        if (record.wishes.devices > 0) record.wishes.gpu = own_gpu_group(record.wishes.gpu, gpu_rank++);
        if (previous == nullptr || record.boot_id != previous->boot_id || record.hostname != previous->hostname)
            position = positions.try_emplace(node_key(record), members.size()).first->second;
        previous = &record;
        if (position == members.size()) members.emplace_back();
        members[position].push_back(&record);
    }
    std::vector<node_plan> nodes;
    nodes.reserve(members.size());
    work_limit work;
    for (const std::vector<rank_record*>& node : members) {
        std::vector<rank_record> records;
        records.reserve(node.size());
        for (rank_record* record : node) records.push_back(std::move(*record));
        nodes.push_back(plan_node(std::move(records), rule, work));
    }
    job_plan plan = combine(std::move(nodes));
    if (rule == contexts::assumed) {
        plan.findings.push_back(assumed_contexts_note());
        order_findings(plan.findings);
    }
    return plan;
}

} // namespace AFFINITY_NAMESPACE::detail
