#pragma once

#include <affinity/api/snapshot.hpp>
#include <affinity/core/text/device_identity.hpp>

#include <type_traits>

namespace AFFINITY_NAMESPACE::detail {

template <class T, class Record>
concept maybe_const = std::same_as<std::remove_const_t<T>, Record>;

// The fields of each record by their snapshot keys: the one list behind the wire format and the JSON.

template <maybe_const<memory_limit> Limit, class Visit>
void for_each_field(Limit& limit, Visit&& visit) {
    visit("scope", limit.scope);
    visit("available_bytes", limit.available_bytes);
}

template <maybe_const<gpu_process> Process, class Visit>
void for_each_field(Process& process, Visit&& visit) {
    visit("pid", process.pid);
    visit("name", process.name);
    visit("bytes", process.bytes);
    visit("own", process.own);
}

template <maybe_const<gpu_claim> Claim, class Visit>
void for_each_field(Claim& claim, Visit&& visit) {
    visit("job", claim.job);
    visit("rank", claim.rank);
    visit("gpu_name", claim.gpu_name);
    visit("cpus", claim.cpus);
    visit("later", claim.later);
    visit("idle", claim.idle);
    visit("gpu", claim.terms.gpu);
    visit("memory", claim.terms.memory);
    visit("account", claim.terms.account);
    visit("process", claim.terms.process);
    visit("group", claim.terms.group);
    visit("weight", claim.terms.weight);
    visit("capacity_bytes", claim.terms.capacity_bytes);
    visit("context_bytes", claim.terms.context_bytes);
    visit("fixed_bytes", claim.terms.fixed_bytes);
    visit("held_bytes", claim.terms.held_bytes);
}

template <maybe_const<device_info> Device, class Visit>
void for_each_field(Device& device, Visit&& visit) {
    visit("ordinal", device.ordinal);
    visit("uuid", device.uuid);
    visit("pci", device.pci);
    visit("partition", device.partition);
    visit("name", device.name);
    visit("total_bytes", device.total_bytes);
    visit("free_bytes", device.free_bytes);
    visit("held_bytes", device.held_bytes);
    visit("numa", device.numa);
    visit("compute_mode", device.mode);
    visit("integrated", device.integrated);
    visit("mps", device.mps);
    visit("socket", device.socket);
    visit("cpus", device.cpus);
    visit("used_bytes", device.used_bytes);
    visit("processes", device.processes);
    visit("limit_bytes", device.limit_bytes);
    visit("gpu_instance", device.gpu_instance);
    visit("soft_room_bytes", device.soft_room_bytes);
    visit("need_bytes", device.need_bytes);
}

template <maybe_const<rank_record> Record, class Visit>
void for_each_field(Record& record, Visit&& visit) {
    visit("rank", record.rank);
    visit("hostname", record.hostname);
    visit("boot_id", record.boot_id);
    visit("numa", record.numa);
    visit("wants", record.wishes.devices);
    visit("options", record.wishes);
    visit("bound", record.bound);
    visit("memory_limits", record.memory_limits);
    visit("backend", record.backend);
    visit("launcher", record.launcher);
    visit("masks", record.masks);
    visit("fault", record.fault);
    visit("partial", record.partial);
    visit("estimated", record.estimated);
    visit("measured", record.measured);
    visit("cpus", record.cpus);
    visit("sockets", record.sockets);
    visit("nics", record.nics);
    visit("granted", record.granted);
    visit("shards", record.shards);
    visit("visibility_known", record.visibility_known);
    visit("enforced", record.enforced);
    visit("launcher_rank", record.launcher_rank);
    visit("account", record.account);
    visit("process", record.process);
    visit("group", record.group);
    visit("claims_fault", record.claims_fault);
    visit("claims", record.claims);
    visit("devices", record.devices);
}

inline constexpr std::array<std::string_view, 3> compute_mode_names{"default", "exclusive", "prohibited"};

/// The kernel's boot id identifies a node: containers change host names, and two machines may share one.
[[nodiscard]] inline std::string node_key(const rank_record& record) {
    const std::string_view boot_id = trimmed(record.boot_id);
    return boot_id.empty() ? "host " + lower_case(trimmed(record.hostname)) : "boot " + lower_case(boot_id);
}

/// The position of `ordinal` in the rank's list of devices.
[[nodiscard]] inline std::optional<std::size_t> entry_of(const rank_record& record, int ordinal) {
    for (std::size_t entry = 0; entry < record.devices.size(); ++entry)
        if (record.devices[entry].ordinal == ordinal) return entry;
    return std::nullopt;
}

} // namespace AFFINITY_NAMESPACE::detail
