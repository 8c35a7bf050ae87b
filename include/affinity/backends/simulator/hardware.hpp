#pragma once

#include <affinity/backends/simulator/shared_usage.hpp>
#include <affinity/backends/simulator/simulated.hpp>
#include <affinity/core/group/gathering_channel.hpp>
#include <affinity/core/placement/plan.hpp>
#include <affinity/core/system/job_key.hpp>

#include <algorithm>
#include <map>

namespace AFFINITY_NAMESPACE::detail {

/// The devices of a simulated job, and each rank's view of them.
struct simulated_hardware {
    simulated_hardware(snapshot job, const simulation& settings)
        : behaviour{settings}, ranks{std::move(job.ranks)}, of_entry(ranks.size()) {
        std::stable_sort(ranks.begin(), ranks.end(),
                         [](const rank_record& left, const rank_record& right) { return left.rank < right.rank; });
        std::map<std::string, std::vector<std::size_t>> nodes;
        for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
            std::stable_sort(
                ranks[rank].devices.begin(), ranks[rank].devices.end(),
                [](const device_info& left, const device_info& right) { return left.ordinal < right.ordinal; });
            nodes[node_key(ranks[rank])].push_back(rank);
        }
        for (const auto& [key, members] : nodes) add_node(members);
        share_usage();
    }

    simulation behaviour;
    std::vector<rank_record> ranks;
    std::vector<std::vector<std::size_t>> of_entry; ///< by rank and entry, into `devices`
    std::vector<physical_device> devices;
    std::optional<shared_usage> usage;

private:
    void add_node(const std::vector<std::size_t>& members) {
        std::vector<rank_record> records;
        for (const std::size_t rank : members) records.push_back(ranks[rank]);
        const node_devices node = identify(records);
        for (std::size_t local = 0; local < members.size(); ++local)
            for (const std::size_t device : node.of_entry[local])
                of_entry[members[local]].push_back(devices.size() + device);
        devices.insert(devices.end(), node.devices.begin(), node.devices.end());
    }

    void share_usage() {
        options wishes;
        std::string name;
        try {
            const auto variables = environment::of_process();
            wishes = meeting_options({}, variables);
            const launch found = detect_launch(variables, wishes);
            if (behaviour.shared_by_launch && found.local_size != 1)
                name = job_file_name(job_key(found, variables, wishes)) + ".simulated";
        } catch (const bad_option&) { // start-up reports it, on all ranks
        }
        usage.emplace(devices.size(), wishes.meeting_directory, name);
    }
};

} // namespace AFFINITY_NAMESPACE::detail
