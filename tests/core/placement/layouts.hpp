#pragma once

#include "../../../tools/affinity/assumed_contexts.hpp"

// Layouts as plain data, and what tests ask of their plans. Nothing here needs a backend.

#include <affinity/core/placement/plan.hpp>

#include <doctest/doctest.h>

#include <numeric>

namespace layouts {

using namespace affinity;
using namespace affinity::detail;
using numbers = std::vector<int>;
using table = std::vector<numbers>;

/// Adds a rank for each list, which sees those physical GPUs of `host`, in that order.
inline snapshot& add_node(snapshot& job, const std::string& host, const table& visible) {
    for (const numbers& gpus : visible) {
        rank_record record{.rank = static_cast<int>(job.ranks.size()), .hostname = host};
        for (const int gpu : gpus)
            record.devices.push_back({.ordinal = static_cast<int>(record.devices.size()),
                                      .uuid = fmt::format("GPU-{:08x}", gpu + 0xA1),
                                      .pci = fmt::format("0000:{:02x}:00.0", gpu + 0xA1),
                                      .total_bytes = 80 * gib});
        job.ranks.push_back(record);
    }
    return job;
}

inline snapshot node(const table& visible) {
    snapshot job;
    return add_node(job, "n1", visible);
}

inline snapshot with(snapshot job, const options& wishes) {
    for (rank_record& record : job.ranks) record.wishes = wishes;
    return job;
}

template <class Change>
snapshot with_devices(snapshot job, Change change) {
    for (rank_record& record : job.ranks)
        for (device_info& device : record.devices) change(device);
    return job;
}

/// The claim of another launch's one rank, which has measured an idle GPU.
inline gpu_claim claim_on(const device_info& gpu, std::size_t account) {
    const std::size_t key = plan_node({{.devices = {gpu}}}).hardware.devices.at(0).key;
    return {{key, key, account, account, account, unit_weight, gpu.total_bytes}, fmt::format("job{}", account)};
}

/// `of(rank's plan)` for each rank, in rank order.
template <class Of>
auto by_rank(const job_plan& plan, Of of) {
    std::map<int, decltype(of(rank_plan{}))> found;
    for (const node_plan& next : plan.nodes)
        for (std::size_t rank = 0; rank < next.ranks.size(); ++rank)
            found[next.records[rank].rank] = of(next.ranks[rank]);
    std::vector<decltype(of(rank_plan{}))> list;
    for (const auto& entry : found) list.push_back(entry.second);
    return list;
}

inline table ordinals(const job_plan& plan) {
    return by_rank(plan, [](const rank_plan& rank) {
        numbers list;
        for (const assignment& given : rank.assignments) list.push_back(given.ordinal);
        return list;
    });
}
inline table ordinals(const snapshot& job) { return ordinals(plan_job(job)); }

inline numbers sharers(const snapshot& job) {
    return by_rank(plan_job(job),
                   [](const rank_plan& rank) { return rank.assignments.empty() ? 0 : rank.assignments[0].sharers; });
}

inline numbers budgets_mib(const snapshot& job) {
    return by_rank(plan_job(job), [](const rank_plan& rank) {
        return rank.assignments.empty() ? 0 : static_cast<int>(rank.assignments[0].budget_bytes / mib);
    });
}

/// The codes of the findings, in their order and with spaces between.
using affinity::command::contexts;

inline std::string codes(const snapshot& job, std::optional<contexts> rule = {}) {
    std::string list;
    for (const finding& found : (rule ? plan_unmeasured(job, *rule) : plan_job(job)).findings)
        append_item(list, " ", found.code);
    return list;
}

/// The finding with this code, and its fix.
inline std::string text_of(const snapshot& job, std::string_view code) {
    for (const finding& found : plan_job(job).findings)
        if (found.code == code) return to_string(found);
    FAIL("there is no finding " << std::string{code});
    return "";
}

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

} // namespace layouts

template <>
struct doctest::StringMaker<layouts::numbers> {
    static String convert(const layouts::numbers& list) { return ('{' + affinity::detail::joined(list) + '}').c_str(); }
};

template <>
struct doctest::StringMaker<layouts::table> {
    static String convert(const layouts::table& lists) {
        String text;
        for (const layouts::numbers& list : lists) text += StringMaker<layouts::numbers>::convert(list);
        return text;
    }
};
