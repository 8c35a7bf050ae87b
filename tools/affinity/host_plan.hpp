#pragma once

#include "core_assignment.hpp"
#include "nic_assignment.hpp"
#include "spare_gpus.hpp"

#include <affinity/core/placement/plan.hpp>

// The host's side of a plan: from a topology and the ranks' GPUs to each rank's cores and NICs.
namespace affinity::command {

struct host_request {
    bool bind = false;
    bool nic = false;
    std::vector<core_request> ranks{};           ///< by local rank
    std::vector<std::vector<locality>> spares{}; ///< by local rank: its spare GPUs that nobody has claimed
    std::vector<int> claimed_cpus{};             ///< that other launches are bound to

    friend bool operator==(const host_request&, const host_request&) = default;
};

/// Each list is by local rank, and empty where it was not asked for.
struct host_plan {
    std::vector<rank_cores> cores{};
    std::vector<std::vector<std::size_t>> nics{}; ///< positions in `fabric`
    std::vector<nic> fabric{};
    std::vector<std::string> all_devices{};  ///< the names of the node's NICs, the fabric's or not
    std::vector<std::string> claimed_cpus{}; ///< a rank's CPUs, without those that it has only for its spares
    int idle_cores = 0;
    int cores_for_each = 0; ///< that would leave the fewest idle
};

/// What a report shows of one rank's part in a `host_plan`.
struct host_entry {
    std::string cpus{}; ///< empty without `--bind`
    std::vector<int> numa{};
    std::vector<int> sockets{};
    std::vector<std::string> nics{};
    bool kept = false;
    bool shared = false;
    bool far = false;
    bool lacks_fabric = false;
    int idle_cores = 0, cores_for_each = 0;
};

template <class Entry, class Visit>
requires std::same_as<std::remove_const_t<Entry>, host_entry>
void for_each_field(Entry& entry, Visit&& visit) {
    visit("cpus", entry.cpus);
    visit("numa", entry.numa);
    visit("sockets", entry.sockets);
    visit("nics", entry.nics);
    visit("kept", entry.kept);
    visit("shared", entry.shared);
    visit("far", entry.far);
    visit("lacks_fabric", entry.lacks_fabric);
    visit("idle_cores", entry.idle_cores);
    visit("cores_for_each", entry.cores_for_each);
}

/// `Record` is a `rank_record` or a `host_entry`.
template <class Record>
void set_cpus(Record& record, const topology& node, std::span<const int> cpus) {
    record.cpus = detail::cpu_list_text(cpus);
    record.numa = domains_of(node, cpus, &cpu_core::numa);
    record.sockets = domains_of(node, cpus, &cpu_core::socket);
}

/// Writes into a record where the topology has its CPUs and GPUs, so that placement can match them. A record that
/// names no CPUs has those of its NUMA nodes, or else all that are allowed.
inline void locate_rank(rank_record& record, const topology& node) {
    std::vector<int> cpus = detail::parse_cpu_list(record.cpus);
    if (cpus.empty()) {
        cpus = record.numa.empty() ? node.allowed_cpus : cpus_of_numa_nodes(node, record.numa);
        std::erase_if(cpus, [&](int cpu) { return !intersect(std::array{cpu}, node.allowed_cpus); });
    }
    if (std::none_of(node.cores.begin(), node.cores.end(),
                     [&](const cpu_core& core) { return intersect(core.cpus, cpus); }))
        throw bad_option{fmt::format("the topology has none of the CPUs that rank {} may use{}. Give --topology the "
                                     "output of lstopo on that rank's node.",
                                     record.rank, cpus.empty() ? "" : " (" + detail::number_ranges(cpus) + ')')};
    set_cpus(record, node, cpus);
    for (device_info& gpu : record.devices) {
        const locality place = locality_of(node, gpu);
        if (place.cpus.empty()) continue;
        gpu.cpus = detail::cpu_list_text(place.cpus);
        gpu.numa = place.numa;
        gpu.socket = place.socket;
    }
}

/// The records of `plan` have been through `locate_rank`.
[[nodiscard]] inline host_request host_request_for(const detail::node_plan& plan, const topology& node, bool bind,
                                                   bool nic, bool with_spares) {
    host_request request{.bind = bind, .nic = nic};
    for (const gpu_claim& claim : plan.claims())
        if (!claim.later && !plan.is_own_account(claim.terms.account))
            for (const int cpu : detail::parse_cpu_list(claim.cpus)) request.claimed_cpus.push_back(cpu);
    std::sort(request.claimed_cpus.begin(), request.claimed_cpus.end());
    const spare_list spares = with_spares ? deal_spares(plan) : spare_list(plan.ranks.size());
    for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        core_request& next = request.ranks.emplace_back();
        next.cpus = detail::parse_cpu_list(plan.records[rank].cpus);
        next.threads = plan.records[rank].wishes.threads;
        for (const detail::assignment& given : plan.ranks[rank].assignments)
            next.gpus.push_back(locality_of(node, plan.entry(rank, given)));
        std::vector<locality>& places = request.spares.emplace_back();
        for (const std::size_t entry : spares[rank])
            if (plan.hardware.devices[plan.hardware.of_entry[rank][entry]].claimed_by == 0)
                places.push_back(locality_of(node, plan.records[rank].devices[entry]));
        if (std::none_of(node.cores.begin(), node.cores.end(),
                         [&](const cpu_core& core) { return intersect(core.cpus, next.cpus); }))
            throw bad_option{"the node's ranks have different topologies. Give them all the same flags."};
    }
    return request;
}

/// Each spare GPU counts as a rank of its own, so that a later launch on it finds cores that nobody has claimed. Until
/// then they are its owner's.
inline void plan_cores(const topology& node, const host_request& request, host_plan& host) {
    const std::size_t ranks = request.ranks.size();
    host.cores = core_assignment{node, request.ranks, request.claimed_cpus}.assignments();
    std::vector<core_request> requests = request.ranks;
    std::vector<std::size_t> owners;
    for (std::size_t rank = 0; rank < ranks; ++rank)
        for (const locality& spare : host.cores[rank].kept ? std::vector<locality>{} : request.spares[rank]) {
            requests.push_back({request.ranks[rank].cpus, {spare}});
            owners.push_back(rank);
        }
    const std::vector<rank_cores> wider =
        owners.empty() ? host.cores : core_assignment{node, requests, request.claimed_cpus}.assignments();
    // Where cores are short, a rank's own come first.
    bool leaves_room = true;
    for (std::size_t rank = 0; rank < ranks; ++rank)
        leaves_room &= wider[rank].shared == host.cores[rank].shared && wider[rank].far == host.cores[rank].far &&
                       wider[rank].cores >= std::min(request.ranks[rank].threads, host.cores[rank].cores);
    if (leaves_room) std::copy_n(wider.begin(), ranks, host.cores.begin());
    for (const rank_cores& own : host.cores) host.claimed_cpus.push_back(detail::cpu_list_text(own.cpus));
    for (std::size_t spare = 0; leaves_room && spare < owners.size(); ++spare) {
        if (wider[ranks + spare].shared) continue;
        rank_cores& own = host.cores[owners[spare]];
        own.cpus.insert(own.cpus.end(), wider[ranks + spare].cpus.begin(), wider[ranks + spare].cpus.end());
        std::sort(own.cpus.begin(), own.cpus.end());
        own.cores += wider[ranks + spare].cores;
    }
    int usable = 0;
    for (const cpu_core& core : node.cores) {
        const auto has_core = [&](const auto& each) { return intersect(core.cpus, each.cpus); };
        if (intersect(core.cpus, request.claimed_cpus) ||
            std::none_of(request.ranks.begin(), request.ranks.end(), has_core))
            continue;
        ++usable;
        if (std::none_of(host.cores.begin(), host.cores.end(), has_core)) ++host.idle_cores;
    }
    host.cores_for_each = usable / static_cast<int>(ranks);
}

[[nodiscard]] inline host_plan plan_host(const topology& node, const host_request& request) {
    host_plan host;
    if (request.bind) plan_cores(node, request, host);
    if (!request.nic) return host;
    std::vector<std::vector<locality>> places;
    for (std::size_t rank = 0; rank < request.ranks.size(); ++rank) {
        std::vector<locality>& own = places.emplace_back(request.ranks[rank].gpus);
        own.insert(own.end(), request.spares[rank].begin(), request.spares[rank].end());
        std::erase_if(own, [](const locality& gpu) { return gpu.cpus.empty() && gpu.bridges.empty(); });
        if (own.empty())
            own.push_back(locality_of(node, request.bind ? host.cores[rank].cpus : request.ranks[rank].cpus));
    }
    host.fabric = fabric_nics(node);
    for (const nic& each : node.nics) host.all_devices.push_back(each.device);
    host.nics = assign_nics(host.fabric, places);
    return host;
}

/// One for each local rank.
[[nodiscard]] inline std::vector<host_entry> entries_of(const host_plan& host, const topology& node) {
    std::vector<host_entry> entries(std::max(host.cores.size(), host.nics.size()));
    for (std::size_t rank = 0; rank < host.cores.size(); ++rank) {
        const rank_cores& given = host.cores[rank];
        entries[rank] = {.kept = given.kept,
                         .shared = given.shared,
                         .far = given.far,
                         .idle_cores = host.idle_cores,
                         .cores_for_each = host.cores_for_each};
        set_cpus(entries[rank], node, given.cpus);
    }
    for (std::size_t rank = 0; rank < host.nics.size(); ++rank) {
        for (const std::size_t index : host.nics[rank]) entries[rank].nics.push_back(host.fabric[index].name);
        entries[rank].lacks_fabric = host.fabric.empty();
    }
    return entries;
}

inline void diagnose_host(detail::node_plan& plan, int rank, const host_entry& entry) {
    if (entry.lacks_fabric)
        plan.note(rank, "no_fabric", severity::note, "the node has no fabric NIC that is up, so --nic sets nothing.",
                  "If it should have one, look at ibstat or lstopo.");
    if (entry.shared)
        plan.note(rank, "too_few_cores", severity::warning, "there are fewer cores than ranks, so ranks share cores.",
                  "Start fewer ranks on the node, or give the job more cores (Slurm: --cpus-per-task or --exclusive).");
    if (entry.far)
        plan.note(rank, "far_device", severity::warning,
                  "the job has too few cores near the rank's GPU, so all of its cores are on another NUMA node.",
                  "Start fewer ranks or threads on the node, or give the job the cores near its GPUs.");
    if (entry.idle_cores > 0)
        plan.note(rank, "idle_cores", severity::note,
                  fmt::format("--bind leaves {} idle, far from the GPUs in use.",
                              detail::counted(static_cast<std::size_t>(entry.idle_cores), "core")),
                  fmt::format("To use them, pass --threads {}, or leave out --bind.", entry.cores_for_each));
    if (entry.kept)
        plan.note(rank, "binding_kept", severity::note,
                  "the launcher has bound the rank to CPUs of its own, and --bind keeps them.",
                  "To let --bind choose, turn the launcher's binding off (Slurm: --cpu-bind=none; Open MPI: "
                  "--bind-to none).");
}

/// Writes the ranks' CPUs and NICs into their records, and replaces the findings about the CPUs that they had before.
/// A record that names NICs has them from the user's variables, which `exec` leaves alone.
inline void record_host_plan(detail::node_plan& plan, std::span<const host_entry> entries) {
    std::vector<int> moved;
    for (std::size_t rank = 0; rank < entries.size(); ++rank) {
        rank_record& record = plan.records[rank];
        const host_entry& entry = entries[rank];
        if (record.nics.empty()) record.nics = entry.nics;
        if (entry.cpus.empty()) continue;
        record.cpus = entry.cpus;
        record.numa = entry.numa;
        record.sockets = entry.sockets;
        if (!entry.kept) moved.push_back(record.rank);
    }
    for (finding& found : plan.findings)
        if (found.code == "far_device" || found.code == "cpus_unbound")
            std::erase_if(found.ranks, [&](int rank) { return std::binary_search(moved.begin(), moved.end(), rank); });
    std::erase_if(plan.findings, [](const finding& found) { return found.ranks.empty(); });
    for (std::size_t rank = 0; rank < entries.size(); ++rank)
        diagnose_host(plan, plan.records[rank].rank, entries[rank]);
}

/// Records `entries_for(node)` in each node that has a valid plan.
template <class EntriesFor>
[[nodiscard]] detail::job_plan with_host_plans(detail::job_plan plan, EntriesFor entries_for) {
    for (detail::node_plan& node : plan.nodes)
        if (node.first_error() == nullptr) record_host_plan(node, entries_for(node));
    detail::job_plan merged = detail::combine(std::move(plan.nodes));
    for (const finding& found : plan.findings)
        if (found.ranks.empty()) merged.findings.push_back(found); // about the job, and so in no node's list
    detail::order_findings(merged.findings);
    return merged;
}

} // namespace affinity::command
