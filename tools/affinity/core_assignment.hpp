#pragma once

#include "topology.hpp"

#include <functional>
#include <set>
#include <tuple>

namespace affinity::command {

struct core_request {
    std::vector<int> cpus{};      ///< what the rank may run on now, ascending; some of the topology's
    std::vector<locality> gpus{}; ///< its own
    int threads = 0;              ///< 0 where the user gave no count

    friend bool operator==(const core_request&, const core_request&) = default;
};

struct rank_cores {
    std::vector<int> cpus{};
    int cores = 0;
    bool kept = false;   ///< the launcher had given the rank these CPUs alone
    bool shared = false; ///< another rank has one of the cores too
    bool far = false;    ///< all of the cores are on another NUMA node than the GPUs, whose place is known
};

/// Divides a node's cores among its ranks, each within its own CPUs.
///
/// A rank that shares no CPU with another was bound by the launcher, and keeps its CPUs. The rest get, in this order:
/// one core each; a core for each thread, or an even part of the cores if they have no GPU; and all the cores that are
/// left nearest their GPUs. Each step tries the nearest cores for all ranks before it tries farther ones for any.
class core_assignment {
public:
    /// The cores of `claimed` CPUs, which are ascending, go only to a rank that has no others.
    core_assignment(const topology& node, std::span<const core_request> requests, std::span<const int> claimed = {})
        : node_{node}, requests_{requests}, claimed_{claimed}, assignments_(requests.size()),
          users_(node.cores.size()) {
        form_groups();
        order_preferences();
        take_first_cores();
        for (const distance limit : distances) take_cores(limit, [](const group& next) { return next.wanted; });
        for (const distance limit : distances)
            take_cores(limit, [&](const group& next) { return next.nearest == limit ? SIZE_MAX : 0; });
        make_contiguous();
        std::fill(users_.begin(), users_.end(), 0);
        for (group& next : groups_) divide(next);
        for (const group& next : groups_) assign(next);
    }

    /// One for each request.
    [[nodiscard]] const std::vector<rank_cores>& assignments() const { return assignments_; }

private:
    using distance = detail::gpu_distance;
    using core_list = std::vector<std::size_t>;
    static constexpr std::array distances{distance::own_cpus, distance::numa_node, distance::socket, distance::remote};

    /// Ranks that have the same CPUs and are equally far from each core. They take cores together, and divide them.
    struct group {
        std::vector<std::size_t> ranks{};
        std::vector<distance> distance_of{}; ///< by core
        core_list preferred{};               ///< the cores that it may use, best first
        distance nearest = distance::remote;
        std::size_t wanted = 0;
        std::size_t next_choice = 0; ///< in `preferred`; all before it are taken
        core_list taken{};
        std::vector<core_list> of_rank{};
    };

    [[nodiscard]] core_list cores_within(std::span<const int> cpus) const {
        core_list cores;
        for (std::size_t core = 0; core < node_.cores.size(); ++core)
            if (intersect(node_.cores[core].cpus, cpus)) cores.push_back(core);
        return cores;
    }

    [[nodiscard]] std::vector<distance> distances_from(std::span<const locality> gpus) const {
        std::vector<distance> found(node_.cores.size(), distance::remote);
        for (std::size_t core = 0; core < found.size(); ++core)
            for (const locality& gpu : gpus)
                found[core] = std::min(found[core], distance_between(node_.cores[core], gpu));
        return found;
    }

    void form_groups() {
        std::vector<int> ranks_on(detail::most_cpus);
        for (const core_request& request : requests_)
            for (const int cpu : request.cpus) ++ranks_on[static_cast<std::size_t>(cpu)];
        std::map<std::tuple<std::vector<int>, std::vector<distance>, int>, std::size_t> positions;
        for (std::size_t rank = 0; rank < requests_.size(); ++rank) {
            const core_request& request = requests_[rank];
            int contenders = 0;
            for (const int cpu : request.cpus)
                contenders = std::max(contenders, ranks_on[static_cast<std::size_t>(cpu)]);
            core_list usable = cores_within(request.cpus);
            if (contenders == 1 && (requests_.size() > 1 || request.cpus != node_.allowed_cpus)) {
                assignments_[rank] = {.cpus = request.cpus, .cores = static_cast<int>(usable.size()), .kept = true};
                continue;
            }
            const auto is_claimed = [&](std::size_t core) { return intersect(node_.cores[core].cpus, claimed_); };
            if (!std::all_of(usable.begin(), usable.end(), is_claimed)) std::erase_if(usable, is_claimed);
            const std::vector<distance> distance_of = distances_from(request.gpus);
            const auto [entry, is_new] =
                positions.try_emplace({request.cpus, distance_of, request.threads}, groups_.size());
            if (is_new) groups_.push_back({.distance_of = distance_of, .preferred = usable});
            group& own_group = groups_[entry->second];
            own_group.ranks.push_back(rank);
            for (const std::size_t core : usable) own_group.nearest = std::min(own_group.nearest, distance_of[core]);
            const std::size_t even_part = usable.size() / static_cast<std::size_t>(contenders);
            own_group.wanted += request.threads > 0                     ? static_cast<std::size_t>(request.threads)
                                : own_group.nearest == distance::remote ? even_part
                                                                        : 1;
        }
    }

    /// A group's demand for each core: high for the first of the cores nearest its GPUs, lower for each later one, and
    /// 0 for the rest.
    [[nodiscard]] std::vector<std::size_t> demand_of(const group& near) const {
        std::vector<std::size_t> demand(node_.cores.size());
        std::size_t position = 0;
        for (const std::size_t core : near.preferred)
            if (near.nearest != distance::remote && near.distance_of[core] == near.nearest)
                demand[core] = near.ranks.size() * detail::most_cpus / ++position;
        return demand;
    }

    /// Of equally near cores, a group prefers those for which other groups have the least demand.
    void order_preferences() {
        std::vector<std::size_t> total_demand(node_.cores.size());
        for (const group& next : groups_) {
            const std::vector<std::size_t> demand = demand_of(next);
            std::transform(total_demand.begin(), total_demand.end(), demand.begin(), total_demand.begin(), std::plus{});
        }
        for (group& next : groups_) {
            const std::vector<std::size_t> own_demand = demand_of(next);
            const auto key = [&](std::size_t core) {
                return std::tuple{next.distance_of[core], total_demand[core] - own_demand[core], core};
            };
            std::sort(next.preferred.begin(), next.preferred.end(),
                      [&](std::size_t left, std::size_t right) { return key(left) < key(right); });
        }
    }

    /// Gives free cores that are no farther than `limit`, one at a time, to the group with the fewest for each rank,
    /// until each has `most(group)`.
    template <class Most>
    void take_cores(distance limit, Most most) {
        for (;;) {
            group* least_served = nullptr;
            for (group& next : groups_) {
                while (next.next_choice < next.preferred.size() && users_[next.preferred[next.next_choice]] > 0)
                    ++next.next_choice;
                if (next.taken.size() >= most(next) || next.next_choice == next.preferred.size() ||
                    next.distance_of[next.preferred[next.next_choice]] > limit)
                    continue;
                if (least_served == nullptr ||
                    next.taken.size() * least_served->ranks.size() < least_served->taken.size() * next.ranks.size())
                    least_served = &next;
            }
            if (least_served == nullptr) return;
            least_served->taken.push_back(least_served->preferred[least_served->next_choice]);
            ++users_[least_served->taken.back()];
        }
    }

    /// One core for each rank. Groups that may use fewer cores go first, so that others leave them theirs.
    void take_first_cores() {
        std::set<std::size_t> sizes;
        for (const group& next : groups_) sizes.insert(next.preferred.size());
        for (const std::size_t size : sizes)
            for (const distance limit : distances)
                take_cores(limit,
                           [&](const group& next) { return next.preferred.size() == size ? next.ranks.size() : 0; });
    }

    /// Groups that take cores in turn end up interleaved. Among cores that no group can tell apart, each gets as many
    /// as it took, but in one run.
    void make_contiguous() {
        using distance_by_group = std::vector<std::optional<distance>>; // nothing where the group may not use the core
        std::vector<distance_by_group> kind_of(node_.cores.size(), distance_by_group(groups_.size()));
        for (std::size_t index = 0; index < groups_.size(); ++index)
            for (const std::size_t core : groups_[index].preferred)
                kind_of[core][index] = groups_[index].distance_of[core];
        std::map<distance_by_group, core_list> taken_of_kind; // descending
        for (std::size_t core = users_.size(); core-- > 0;)
            if (users_[core] > 0) taken_of_kind[kind_of[core]].push_back(core);
        for (group& next : groups_) {
            for (std::size_t& core : next.taken) {
                core_list& equivalent = taken_of_kind[kind_of[core]];
                core = equivalent.back();
                equivalent.pop_back();
            }
        }
    }

    /// Each rank gets a run of neighbouring cores. With fewer cores than ranks, neighbouring ranks share one.
    void divide(group& next) {
        if (next.taken.empty())
            std::copy_n(next.preferred.begin(), std::min(next.preferred.size(), next.ranks.size()),
                        std::back_inserter(next.taken));
        std::sort(next.taken.begin(), next.taken.end(), [&](std::size_t left, std::size_t right) {
            return std::pair{next.distance_of[left], left} < std::pair{next.distance_of[right], right};
        });
        for (std::size_t index = 0; index < next.ranks.size(); ++index) {
            const std::size_t first = index * next.taken.size() / next.ranks.size();
            const std::size_t end = std::max(first + 1, (index + 1) * next.taken.size() / next.ranks.size());
            const auto run = std::span{next.taken}.subspan(first, end - first);
            for (const std::size_t core : next.of_rank.emplace_back(run.begin(), run.end())) ++users_[core];
        }
    }

    void assign(const group& next) {
        for (std::size_t index = 0; index < next.ranks.size(); ++index) {
            const core_request& request = requests_[next.ranks[index]];
            const bool gpus_are_located = std::any_of(request.gpus.begin(), request.gpus.end(),
                                                      [](const locality& gpu) { return !gpu.cpus.empty(); });
            rank_cores& given = assignments_[next.ranks[index]];
            given.far = gpus_are_located && claimed_.empty(); // another launch may have the near ones
            for (const std::size_t core : next.of_rank[index]) {
                const std::vector<int>& threads = node_.cores[core].cpus;
                std::set_intersection(threads.begin(), threads.end(), request.cpus.begin(), request.cpus.end(),
                                      std::back_inserter(given.cpus));
                ++given.cores;
                given.shared |= users_[core] > 1;
                given.far &= next.distance_of[core] > distance::numa_node;
            }
            std::sort(given.cpus.begin(), given.cpus.end());
        }
    }

    const topology& node_;
    std::span<const core_request> requests_;
    std::span<const int> claimed_;
    std::vector<rank_cores> assignments_;
    std::vector<int> users_; ///< by core: the groups that took it, and after `divide` the ranks
    std::vector<group> groups_;
};

} // namespace affinity::command
