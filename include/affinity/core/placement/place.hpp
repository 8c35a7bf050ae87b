#pragma once

#include <affinity/core/placement/device_flow.hpp>
#include <affinity/core/placement/fitness.hpp>
#include <affinity/core/text/option_table.hpp>

#include <utility>

namespace AFFINITY_NAMESPACE::detail {

/// The ordinals that a rank's threads take in turn under its explicit choice; none when it is automatic.
[[nodiscard]] inline std::vector<int> ordinals_by_thread(const rank_record& record) {
    gpu_choice groups = parse_gpu_choice(record.wishes.gpu);
    if (groups.empty()) return {};
    const auto threads = static_cast<std::size_t>(record.wishes.threads);
    if (threads > 0 && threads < groups.front().size()) groups.front().resize(threads);
    return groups.front();
}

inline void require_same_options(node_plan& plan) {
    const options& settings = plan.node_options();
    for (const option_entry& entry : option_table) {
        if (entry.scope != option_scope::node) continue;
        const std::string agreed = entry.get(settings);
        for (const rank_record& record : plan.records) {
            if (record.wishes.devices == 0 || entry.get(record.wishes) == agreed) continue;
            return plan.note(record.rank, "options_differ", severity::error,
                             formatted("option {} is {} here, but {} on another rank of the node.", entry.name,
                                       in_quotes(entry.get(record.wishes)), in_quotes(agreed)),
                             formatted("Set it, or {}, alike on all ranks.", variable_name(entry)));
        }
    }
}

inline void note_no_device(node_plan& plan, const rank_record& record, const std::string& problem,
                           std::string_view fix) {
    const std::string masks = record.masks.empty() ? "" : " (" + printable(record.masks) + ")";
    const auto has_mask = [&](const char* name) { return record.masks.find(name) != std::string::npos; };
    const char* upper = has_mask("HIP_VISIBLE") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
    if (record.backend != "CUDA" && has_mask("ROCR_VISIBLE") && has_mask(upper) &&
        record.devices.size() < static_cast<std::size_t>(std::max(record.wishes.devices % most_devices, 1)))
        return plan.note(record.rank, "no_device", severity::error,
                         formatted("{}{}: the two masks apply one on top of the other, so {} counts only the GPUs that "
                                   "ROCR_VISIBLE_DEVICES leaves.",
                                   problem, masks, upper),
                         formatted("Unset one of them, as with `env -u {}`.", upper));
    if (record.fault.empty()) return plan.note(record.rank, "no_device", severity::error, problem + masks + ".", fix);
    plan.note(record.rank, "no_device", severity::error, printable(record.fault, 300) + masks + ".",
              "Run on a node that has a GPU and its driver (Slurm: --gpus-per-node; Docker: --gpus all), or set the "
              "option devices to 0 on ranks that need none.");
}

/// How many devices a rank gets when each fit and unclaimed one is split evenly among the ranks that could use it.
[[nodiscard]] inline std::size_t spread_count(const node_plan& plan, const device_flow::request& request,
                                              const options& settings, std::span<const std::size_t> ranks_seeing) {
    double part = 1e-9; // so that three thirds make one
    for (const device_flow::candidate& next : request.candidates)
        if (const physical_device& device = plan.hardware.devices[next.device];
            device.is_fit() && device.claimed_by == 0)
            part += 1.0 / static_cast<double>(ranks_seeing[next.device]);
    const auto count = static_cast<std::size_t>(part);
    return settings.threads > 0 ? std::min(count, static_cast<std::size_t>(settings.threads)) : count;
}

/// What one rank may have and how many it wants. `entries` receives each candidate's place in the rank's list.
[[nodiscard]] inline device_flow::request request_of(node_plan& plan, std::size_t rank,
                                                     std::span<const std::size_t> ranks_seeing,
                                                     std::vector<std::size_t>& entries) {
    const rank_record& record = plan.records[rank];
    device_flow::request request;
    if (record.wishes.devices == 0) return request;
    const std::vector<int> fixed = record.bound.empty() ? ordinals_by_thread(record) : record.bound;
    request.candidates.reserve(record.devices.size());
    entries.reserve(record.devices.size());
    const std::vector<int> allowed_only = fixed.empty() ? ordinals_of_process(plan, rank) : fixed;
    for (std::size_t turn = 0; turn < record.devices.size(); ++turn) {
        const std::size_t entry = (turn + static_cast<std::size_t>(record.launcher_rank)) % record.devices.size();
        const std::size_t device = plan.hardware.of_entry[rank][entry];
        const int ordinal = record.devices[entry].ordinal;
        const bool allowed = allowed_only.empty() ? is_granted(record, ordinal) : is_among(ordinal, allowed_only);
        if (!allowed || plan.hardware.devices[device].prohibited) continue;
        request.candidates.push_back({device, static_cast<int>(distance_between(record, record.devices[entry]))});
        entries.push_back(entry);
    }
    for (const int ordinal : fixed) {
        const auto entry = entry_of(record, ordinal);
        if (entry && std::find(entries.begin(), entries.end(), *entry) != entries.end()) continue;
        note_no_device(plan, record,
                       entry ? formatted("GPU {} was chosen explicitly, but is in Prohibited mode", ordinal)
                             : formatted("GPU {} was chosen explicitly, but the rank sees {}", ordinal,
                                         counted(record.devices.size(), "GPU")),
                       "Ordinals count within each rank's own visible list, and the groups of --gpu run across the "
                       "job, not the node. Correct --gpu (AFFINITY_GPU), or leave it empty.");
        break;
    }
    request.wants = fixed.empty() ? static_cast<std::size_t>(record.wishes.devices) : entries.size();
    if (fixed.empty() && record.wishes.devices == most_devices) {
        request.wants = 0;
        for (const device_flow::candidate& next : request.candidates)
            request.wants += plan.hardware.devices[next.device].is_fit() ? 1U : 0U;
        request.wants = std::max<std::size_t>(request.wants, 1);
    }
    if (fixed.empty() && record.wishes.spread)
        request.wants = std::max(request.wants, spread_count(plan, request, record.wishes, ranks_seeing));
    if (fixed.empty() && !record.granted.empty() && request.wants > record.granted.size()) {
        note_no_device(plan, record,
                       formatted("the rank wants {} but the scheduler gave the job {} on this node",
                                 counted(request.wants, "GPU"), record.granted.size()),
                       "Ask the scheduler for more GPUs, or lower the option devices.");
    } else if (request.wants > entries.size()) {
        const auto prohibited =
            std::count_if(plan.hardware.of_entry[rank].begin(), plan.hardware.of_entry[rank].end(),
                          [&](std::size_t device) { return plan.hardware.devices[device].prohibited; });
        note_no_device(plan, record,
                       formatted("the rank wants {} but sees {}{}", counted(request.wants, "GPU"),
                                 counted(entries.size(), "usable GPU"),
                                 prohibited > 0 ? formatted(" and {} in Prohibited mode", prohibited) : ""),
                       "Ask for enough GPUs (Slurm: --gpus-per-node or --gpus-per-task) and check the visibility "
                       "variables, or lower the option devices; 0 is for ranks that need none.");
    }
    return request;
}

inline void note_conflict(node_plan& plan, std::span<const device_flow::request> requests,
                          std::size_t first_infeasible) {
    std::size_t wanted = 0;
    std::vector<bool> seen(plan.hardware.devices.size());
    for (const device_flow::request& request : requests) {
        wanted += request.wants;
        for (const device_flow::candidate& next : request.candidates) seen[next.device] = true;
    }
    const auto usable = static_cast<std::size_t>(std::count(seen.begin(), seen.end(), true));
    const std::string problem = wanted > usable ? formatted("the node's ranks need {} between them and can use {}",
                                                            counted(wanted, "GPU"), usable)
                                                : "every GPU that this rank can use is needed by another rank";
    const bool chosen = !ordinals_by_thread(plan.records[first_infeasible]).empty();
    const std::size_t fitting = usable / requests[first_infeasible].wants;
    const std::string fix = chosen ? "Give each rank GPUs of its own in --gpu (AFFINITY_GPU), or leave it empty"
                            : wanted > usable ? formatted("Start at most {} per node (Slurm: --ntasks-per-node={})",
                                                          counted(fitting, "GPU rank"), fitting)
                                              : "Let every rank see all GPUs (Slurm: --gpu-bind=none)";
    const int rank = plan.records[first_infeasible].rank;
    if (plan.node_options().sharing) {
        plan.note(rank, "exclusive_conflict", severity::error,
                  problem + ", and a GPU in Exclusive Process mode takes one rank.", fix + ", or run them under MPS.");
    } else {
        plan.note(rank, "sharing_forbidden", severity::error, problem + ", and the option sharing is off.",
                  fix + ", or set AFFINITY_SHARING=1.");
    }
}

/// Under an explicit choice threads follow its entries; otherwise they take the rank's devices in turn.
[[nodiscard]] inline std::vector<std::size_t> map_threads(const rank_record& record,
                                                          std::span<const assignment> assignments) {
    std::vector<std::size_t> map;
    for (const int ordinal : ordinals_by_thread(record))
        for (std::size_t index = 0; index < assignments.size(); ++index)
            if (assignments[index].ordinal == ordinal) map.push_back(index);
    if (map.empty())
        for (std::size_t index = 0; index < assignments.size(); ++index) map.push_back(index);
    return map;
}

inline void count_sharers(node_plan& plan) {
    std::vector<int> sharers(plan.hardware.devices.size());
    std::vector<const rank_plan*> latest(sharers.size());
    for (const rank_plan& rank : plan.ranks)
        for (const assignment& given : rank.assignments)
            if (const std::size_t memory = plan.device(given).memory; std::exchange(latest[memory], &rank) != &rank)
                ++sharers[memory];
    for (rank_plan& rank : plan.ranks)
        for (assignment& given : rank.assignments) given.sharers = sharers[plan.device(given).memory];
}

/// Devices that cannot be told apart may be shared although each has one rank.
inline void require_no_sharing(node_plan& plan) {
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
        for (const assignment& given : plan.ranks[rank].assignments)
            if (given.sharers > 1)
                plan.note(plan.records[rank].rank, "sharing_forbidden", severity::error,
                          "the ranks' GPUs cannot be told apart, so they may be shared, and the option sharing is off.",
                          "Let every rank see all GPUs (Slurm: --gpu-bind=none), or set AFFINITY_SHARING=1.");
    if (plan.first_error() != nullptr) plan.ranks.assign(plan.ranks.size(), {});
}

/// Gives each rank devices from its own visible set: fit ones first, then balanced, nearest, emptiest, and in order.
/// Every rank computes the same result from the same records, which are in rank order, each with its devices in
/// ordinal order and only its own group of an explicit choice. An impossible request leaves an error and no
/// assignments.
[[nodiscard]] inline node_plan place(std::vector<rank_record> node, work_limit& work) {
    node_plan plan{.records = std::move(node)};
    plan.hardware = identify(plan.records);
    plan.ranks.resize(plan.records.size());
    require_same_options(plan);
    assess_devices(plan);

    std::vector<std::size_t> ranks_seeing(plan.hardware.devices.size());
    for (std::size_t rank = 0; rank < plan.records.size(); ++rank)
        if (plan.records[rank].wishes.devices > 0)
            for (const std::size_t device : plan.hardware.of_entry[rank]) ++ranks_seeing[device];
    std::vector<device_flow::request> requests;
    requests.reserve(plan.records.size());
    std::vector<std::vector<std::size_t>> entries(plan.records.size());
    for (std::size_t rank = 0; rank < plan.records.size(); ++rank)
        requests.push_back(request_of(plan, rank, ranks_seeing, entries[rank]));
    if (plan.first_error() != nullptr) return plan;

    std::vector<device_flow::device_cost> costs;
    costs.reserve(ranks_seeing.size());
    for (const physical_device& device : plan.hardware.devices)
        costs.push_back({device.exclusive || !plan.node_options().sharing ? 1 : SIZE_MAX,
                         static_cast<int>(device.unfit), device.claimed_by, device.memory_steps});
    const device_flow solved{requests, std::move(costs), work};
    if (const auto first_infeasible = solved.first_infeasible()) {
        note_conflict(plan, requests, *first_infeasible);
        return plan;
    }
    for (std::size_t rank = 0; rank < plan.records.size(); ++rank) {
        std::vector<assignment>& assignments = plan.ranks[rank].assignments;
        for (std::size_t position = 0; position < entries[rank].size(); ++position) {
            const std::size_t entry = entries[rank][position];
            if (solved.chosen(rank, position))
                assignments.push_back(
                    {entry, plan.hardware.of_entry[rank][entry], plan.records[rank].devices[entry].ordinal});
        }
        sort_by(assignments, &assignment::ordinal);
        plan.ranks[rank].thread_map = map_threads(plan.records[rank], assignments);
    }
    count_sharers(plan);
    if (!plan.node_options().sharing) require_no_sharing(plan);
    return plan;
}

} // namespace AFFINITY_NAMESPACE::detail
