#pragma once

#include <affinity/backends/simulator/shared_usage.hpp>
#include <affinity/backends/simulator/simulated.hpp>
#include <affinity/core/group/gathering_channel.hpp>
#include <affinity/core/placement/plan.hpp>
#include <affinity/core/system/node_claims.hpp>

#include <algorithm>
#include <map>

namespace AFFINITY_NAMESPACE::detail {

/// The devices of a simulated job, and each rank's view of them.
struct simulated_hardware {
    simulated_hardware(snapshot job, const simulation& given)
        : behaviour{given}, ranks{std::move(job.ranks)}, of_entry(ranks.size()) {
        sort_by(ranks, &rank_record::rank);
        name_index numbers;
        std::vector<std::vector<std::size_t>> nodes(ranks.size());
        for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
            sort_by(ranks[rank].devices, &device_info::ordinal);
            nodes[numbers.number_of(node_key(ranks[rank]))].push_back(rank);
        }
        for (std::size_t node = 0; node < numbers.size(); ++node) add_node(nodes[node]);
        share_usage();
    }

    simulation behaviour;
    std::vector<rank_record> ranks;
    std::vector<std::vector<std::size_t>> of_entry; ///< by rank and entry, into `devices`
    std::vector<physical_device> devices;
    std::optional<shared_usage> usage;
    std::string claims_path;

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
        options settings;
        std::string name;
        try {
            const auto variables = environment::of_process();
            settings = meeting_options({}, variables);
            const launch found = detect_launch(variables, settings);
            if (behaviour.shared_by_launch && found.local_size != 1)
                name = job_file_name(job_key(found, variables, settings)) + ".simulated";
        } catch (const bad_option&) { // start-up reports it, on all ranks
        }
        usage.emplace(devices.size(), settings.meeting_directory, name);
        claims_path = usage->claims_path();
        if (behaviour.claims_in_meeting_directory && !settings.meeting_directory.empty())
            attempt([&] { claims_path = claims_path_in(settings.meeting_directory, ".simulated"); });
    }
};

} // namespace AFFINITY_NAMESPACE::detail
