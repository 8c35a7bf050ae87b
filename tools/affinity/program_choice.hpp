#pragma once

#include "invocation.hpp"

#include <affinity/core/placement/node_plan.hpp>
#include <affinity/core/system/find_launch.hpp>

// How a program chooses its device, and the order of devices in which that choice finds the rank's own.
namespace affinity::command {

/// The devices that the program will see.
struct device_order {
    std::vector<device_info> shown{};
    std::vector<std::size_t> own{};   ///< the program's ordinal for each of the rank's assignments
    std::vector<std::size_t> taken{}; ///< the same, and then for those of its spares that follow them
};

/// How the usual program of this launcher chooses: the frameworks' take device `LOCAL_RANK`.
[[nodiscard]] inline program_picks usual_picks(const invocation& call, const detail::environment& variables) {
    const detail::launcher* row = detail::find_launcher(variables, detail::meeting_options({}, variables).launcher);
    const bool takes_local_rank =
        row != nullptr && (row->kind == detail::launcher_kind::framework || row->local_rank == "LOCAL_RANK");
    return takes_local_rank && !call.virtual_local_rank ? program_picks::local_rank : program_picks::zero;
}

/// The number that a program of this kind reads from its launcher. Two launches that meet as one each count from 0.
[[nodiscard]] inline std::size_t number_read_by(program_picks picks, const detail::node_plan& node,
                                                std::size_t local_rank, const detail::environment& variables) {
    if (picks == program_picks::zero) return 0;
    const rank_record& record = node.records[local_rank];
    const options settings = detail::resolved({}, variables);
    const detail::launcher* row = detail::launch_of_process(variables, settings).by;
    if (row == nullptr) row = detail::find_launcher(variables, settings.launcher);
    const bool local = picks == program_picks::local_rank;
    const std::optional<int> given =
        row != nullptr ? detail::number_if_any(variables, local ? row->local_rank : row->world_rank) : std::nullopt;
    if (given >= 0) return static_cast<std::size_t>(*given);
    return local ? local_rank : static_cast<std::size_t>(record.rank);
}

/// The rank's devices start at ordinal `picked`, modulo the count, and its `spares` follow. Its peers fill the other
/// places in their old order.
[[nodiscard]] inline device_order order_devices(const rank_record& record, const detail::rank_plan& rank,
                                                std::span<const std::size_t> spares, bool with_peers,
                                                std::size_t picked) {
    std::vector<std::size_t> entries;
    for (const detail::assignment& given : rank.assignments) entries.push_back(given.entry);
    entries.insert(entries.end(), spares.begin(), spares.end());
    const std::size_t count = with_peers ? record.devices.size() : entries.size();
    device_order order{.shown = std::vector<device_info>(count)};
    std::vector<bool> is_own(record.devices.size());
    std::vector<bool> filled(count);
    for (const std::size_t entry : entries) {
        const std::size_t ordinal = order.taken.emplace_back((picked + order.taken.size()) % count);
        order.shown[ordinal] = record.devices[entry];
        is_own[entry] = filled[ordinal] = true;
    }
    order.own.assign(order.taken.begin(), order.taken.begin() + std::ssize(rank.assignments));
    for (std::size_t ordinal = 0, peer = 0; ordinal < count; ++ordinal) {
        if (filled[ordinal]) continue;
        while (is_own[peer]) ++peer;
        order.shown[ordinal] = record.devices[peer++];
    }
    return order;
}

/// Why the program is likely to miss its GPU, and the flag that prevents it; empty if there is no such sign.
/// `is_stated` says that `call.picks` is the user's, who is then warned only where the program could not do as they
/// said.
[[nodiscard]] inline std::string choice_warning(const invocation& call, bool is_stated, const device_order& order,
                                                std::size_t local_rank, const detail::environment& variables) {
    if (order.own.empty() || call.virtual_local_rank) return "";
    const int worker = detail::number_if_any(variables, "LOCAL_RANK").value_or(0);
    const bool past_the_mask = worker > 0 && static_cast<std::size_t>(worker) >= order.shown.size();
    if (past_the_mask && (call.picks == program_picks::local_rank || !is_stated))
        return fmt::format(
            "LOCAL_RANK is {}, but the program will see {}, so it fails if it takes device LOCAL_RANK.\n"
            "  fix: If it does, pass --virtual-local-rank. A program that takes LOCAL_RANK "
            "modulo the count is right as it is; for one that takes device 0, pass --program-picks zero.",
            worker, detail::counted(order.shown.size(), "GPU"));
    if (!is_stated && call.picks == program_picks::zero && call.keep_peers && local_rank > 0 &&
        order.shown.size() > order.own.size())
        return "--keep-peers makes each rank's own GPU device 0, so a program that chooses by its rank takes another "
               "rank's GPU.\n  fix: Say how the program chooses, with --program-picks zero, local-rank or rank.";
    return "";
}

} // namespace affinity::command
