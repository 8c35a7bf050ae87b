#pragma once

#include "device_mask.hpp"
#include "host_plan.hpp"
#include "program_choice.hpp"

// The variables that `exec` gives its program.
namespace affinity::command {

/// An empty value counts as unset.
[[nodiscard]] inline bool user_has_set(const detail::environment& variables, std::string_view name) {
    return !detail::trimmed(variables.find(name).value_or("")).empty();
}

[[nodiscard]] inline bool shows_peers(const invocation& call) {
    return call.keep_peers || call.picks.value_or(program_picks::zero) != program_picks::zero;
}

/// With several devices, the budget that is safe on each.
[[nodiscard]] inline std::size_t least_budget(const detail::rank_plan& rank) {
    std::size_t bytes = rank.assignments.empty() ? 0 : SIZE_MAX;
    for (const detail::assignment& given : rank.assignments) bytes = std::min(bytes, given.budget_bytes);
    return bytes;
}

[[nodiscard]] inline std::vector<exported> gpu_exports(const detail::node_plan& node, std::size_t local_rank,
                                                       const device_order& order, const invocation& call,
                                                       mask_rules rules, const detail::environment& variables) {
    const rank_record& record = node.records[local_rank];
    const detail::rank_plan& rank = node.ranks[local_rank];
    int sharers = 0;
    for (const detail::assignment& given : rank.assignments) sharers = std::max(sharers, given.sharers);

    std::vector<exported> exports;
    // A rank that wants no device has listed none, so its peers stay as the old masks show them.
    if (!shows_peers(call) || !rank.assignments.empty())
        exports = masks_showing(order.shown, record.devices, rules, variables);
    exports.push_back({"AFFINITY_LOCAL_RANK", std::to_string(local_rank)});
    exports.push_back({"AFFINITY_SHARING_COUNT", std::to_string(sharers)});
    exports.push_back({"AFFINITY_BUDGET_BYTES", std::to_string(least_budget(rank))});
    if (!detail::parse_gpu_choice(record.wishes.gpu).empty()) {
        std::vector<std::size_t> by_thread;
        for (const std::size_t index : rank.thread_map) by_thread.push_back(order.own[index]);
        exports.push_back({"AFFINITY_GPU", detail::joined(by_thread)});
    }
    // A program that uses the library can no longer take its local rank from LOCAL_RANK.
    if (call.virtual_local_rank) exports.push_back({"AFFINITY_LOCAL_SIZE", std::to_string(node.ranks.size())});
    if (order.own.empty()) return exports;
    if (call.virtual_local_rank) exports.push_back({"LOCAL_RANK", std::to_string(order.own.front())});
    // Without this, jax.distributed.initialize() takes the device that has the launcher's local rank.
    if (!user_has_set(variables, "JAX_LOCAL_DEVICE_IDS"))
        exports.push_back({"JAX_LOCAL_DEVICE_IDS", detail::joined(order.taken)});
    return exports;
}

/// "mlx5_0:1,mlx5_1:1", or without the ports.
[[nodiscard]] inline std::string device_list(std::span<const nic> nics, bool with_ports) {
    std::string list;
    for (const nic& next : nics) {
        if (!with_ports) detail::append_item(list, ",", next.device);
        for (const int port : next.ports)
            if (with_ports) detail::append_item(list, ",", fmt::format("{}:{}", next.device, port));
    }
    return list;
}

/// Cray MPICH's "0:0,1;1:2,3", from NICs to local ranks. It gives each rank one NIC.
[[nodiscard]] inline std::string cray_nic_mapping(const host_plan& host) {
    std::map<std::size_t, std::vector<std::size_t>> ranks_of;
    for (std::size_t rank = 0; rank < host.nics.size(); ++rank) ranks_of[host.nics[rank].front()].push_back(rank);
    std::string mapping;
    for (const auto& [index, ranks] : ranks_of)
        detail::append_item(mapping, ";", fmt::format("{}:{}", index, detail::joined(ranks)));
    return mapping;
}

[[nodiscard]] inline std::vector<exported> nic_exports(const host_plan& host, std::size_t local_rank,
                                                       const detail::environment& variables) {
    if (host.fabric.empty()) return {};
    std::vector<nic> own;
    for (const std::size_t index : host.nics[local_rank]) own.push_back(host.fabric[index]);
    const auto user_has_set_any = [&](std::initializer_list<std::string_view> names) {
        return std::any_of(names.begin(), names.end(), [&](auto name) { return user_has_set(variables, name); });
    };
    // The MPICH family numbers the NICs that libfabric shows it, so a filter would change what a number means.
    const bool chosen_for_libfabric =
        user_has_set_any({"FI_CXI_DEVICE_NAME", "FI_VERBS_IFACE", "MPIR_CVAR_CH4_OFI_PREF_NIC", "MPICH_OFI_NIC_POLICY",
                          "MPICH_OFI_NIC_MAPPING", "MPICH_OFI_NUM_NICS"});
    // libfabric's verbs provider takes every device whose name begins with the one given.
    const auto is_unambiguous = [&](const nic& next) {
        return std::none_of(host.all_devices.begin(), host.all_devices.end(), [&](const std::string& other) {
            return other != next.device && other.starts_with(next.device);
        });
    };
    std::vector<exported> exports;
    if (own.front().kind == fabric::slingshot) {
        if (chosen_for_libfabric) return {};
        if (!variables.has("CRAY_MPICH_DIR") && !variables.has("CRAY_MPICH_VERSION"))
            return {{"FI_CXI_DEVICE_NAME", device_list(own, false)}};
        return {{"MPICH_OFI_NIC_POLICY", "USER"}, {"MPICH_OFI_NIC_MAPPING", cray_nic_mapping(host)}};
    }
    if (own.front().kind == fabric::efa) {
        exports = {{"FI_EFA_IFACE", device_list(own, false)}};
    } else {
        // NCCL chooses by topology itself, among NICs that must be the same for the node's ranks.
        exports = {{"UCX_NET_DEVICES", device_list(own, true)},
                   {"MV2_IBA_HCA", own.front().device},
                   {"NCCL_IB_HCA", '=' + device_list(host.fabric, true)}};
        if (const auto named = std::find_if(own.begin(), own.end(), is_unambiguous); named != own.end())
            exports.push_back({"FI_VERBS_DEVICE_NAME", named->device});
    }
    std::erase_if(exports, [&](const exported& next) {
        return user_has_set(variables, next.name) || (chosen_for_libfabric && next.name.starts_with("FI_"));
    });
    return exports;
}

/// The NICs that the variables tell this process to use.
[[nodiscard]] inline std::vector<std::string> nics_named_in(const detail::environment& variables) {
    for (const char* name : {"FI_CXI_DEVICE_NAME", "FI_EFA_IFACE", "UCX_NET_DEVICES"}) {
        std::vector<std::string> nics;
        for (const std::string_view entry : mask_entries(variables.find(name).value_or(""))) {
            const std::string device{entry.substr(0, entry.find(':'))};
            if (nics.empty() || nics.back() != device) nics.push_back(device);
        }
        if (!nics.empty() && nics.front() != "all" && !nics.front().starts_with('^')) return nics;
    }
    return {};
}

} // namespace affinity::command
