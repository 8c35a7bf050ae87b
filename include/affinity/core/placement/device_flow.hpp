#pragma once

#include <affinity/api/error.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace AFFINITY_NAMESPACE::detail {

/// Bounds the time that a plan may take, in steps rather than seconds, so that all ranks and machines agree.
class work_limit {
public:
    static constexpr std::size_t most_grants = 65536;      ///< on one node
    static constexpr std::size_t most_steps = 150'000'000; ///< on one node

    /// Each node restores some steps for each GPU that a rank sees, so a job of many ordinary nodes is never refused.
    void start_node(std::size_t entries) { steps_left_ = std::min(steps_left_ + 512 * entries, most_steps); }
    void count_steps(std::size_t steps) {
        if (steps > steps_left_) refuse();
        steps_left_ -= steps;
    }
    [[noreturn]] static void refuse() {
        throw bad_option{
            "this layout is past the limit of what can be placed quickly: a node's ranks may ask for 65536 "
            "GPUs between them, and for fewer if each sees hundreds. Lower the option devices, or the "
            "ranks or GPUs on a node."};
    }

private:
    std::size_t steps_left_ = most_steps;
};

/// Assigns ranks to devices as a minimum-cost flow: rank -> device -> sink. The costs are scaled so that the sum of
/// the devices' penalties comes first, the sum of squared loads second, the sum of distances third, and the sum of
/// the devices' drawbacks last.
class device_flow {
public:
    struct candidate {
        std::size_t device;
        int distance; ///< 0 to 3
    };
    struct request {
        std::size_t wants = 0;
        std::vector<candidate> candidates{}; ///< distinct devices, in the order that breaks ties
    };

    struct device_cost {
        std::size_t capacity; ///< in ranks
        int penalty;          ///< for each rank on it
        std::size_t load = 0; ///< the ranks of other groups, which take none of its capacity
        int drawback = 0;     ///< for each rank on it; under 32
    };

    device_flow(std::span<const request> requests, std::vector<device_cost> devices, work_limit& work)
        : devices_{std::move(devices)}, work_{work}, sink_{devices_.size()}, movable_edges_(sink_), fixed_loads_(sink_),
          edge_of_goal_(sink_), vertices_(sink_ + 1 + requests.size()) {
        std::size_t edge_count = 0;
        std::size_t grants = 0;
        for (const request& next : requests) {
            edge_count += next.candidates.size();
            grants += next.wants;
        }
        if (grants > work_limit::most_grants) work_limit::refuse();
        work.start_node(edge_count);
        std::size_t most_load = 0;
        for (const device_cost& device : devices_) most_load = std::max(most_load, device.load);
        constexpr cost distance_cost = 32; // a cycle passes the sink once, so it only trades one drawback for another
        load_cost_ = (3 * static_cast<cost>(grants) + 1) * distance_cost;
        penalty_cost_ = (2 * static_cast<cost>(grants + most_load) + 1) * load_cost_;
        first_edge_.reserve(requests.size() + 1);
        reached_.reserve(vertices_.size());
        queue_.reserve(vertices_.size());
        edges_.reserve(edge_count);
        for (std::size_t rank = 0; rank < requests.size(); ++rank) {
            first_edge_.push_back(edges_.size());
            for (const candidate& next : requests[rank].candidates)
                edges_.push_back({vertex_of(rank), next.device, next.distance * distance_cost});
        }
        first_edge_.push_back(edges_.size());
        for (std::size_t rank = 0; rank < requests.size() && !first_infeasible_; ++rank)
            if (!augment(vertex_of(rank), requests[rank].wants)) first_infeasible_ = rank;
        for (std::size_t rank = 0; rank < requests.size() && !first_infeasible_; ++rank)
            break_ties(vertex_of(rank), requests[rank].wants);
    }

    /// The first rank that cannot get its devices together with the ranks before it.
    [[nodiscard]] std::optional<std::size_t> first_infeasible() const { return first_infeasible_; }
    [[nodiscard]] bool chosen(std::size_t rank, std::size_t position) const {
        return edges_[first_edge_[rank] + position].used;
    }

private:
    using cost = std::int64_t;
    static constexpr cost unreached = std::numeric_limits<cost>::max();
    static constexpr std::size_t no_edge = SIZE_MAX;

    struct edge {
        std::size_t rank, device; ///< vertices
        cost distance;
        bool used = false;
        bool fixed = false;
    };
    /// Devices come first, then the sink, then ranks. Potentials keep every residual arc's cost at zero or more.
    struct vertex {
        cost potential = 0;
        cost distance = unreached;
        std::size_t parent = 0;
        std::size_t parent_edge = no_edge;
    };

    [[nodiscard]] std::size_t vertex_of(std::size_t rank) const { return sink_ + 1 + rank; }
    [[nodiscard]] std::pair<std::size_t, std::size_t> edges_of(std::size_t rank_vertex) const {
        return {first_edge_[rank_vertex - sink_ - 1], first_edge_[rank_vertex - sink_]};
    }
    [[nodiscard]] std::size_t load_of(std::size_t device) const {
        return movable_edges_[device].size() + fixed_loads_[device];
    }
    [[nodiscard]] cost reduced_cost(const edge& forward) const {
        return forward.distance + vertices_[forward.rank].potential - vertices_[forward.device].potential;
    }
    /// The reduced cost of the device's `count`-th rank: k squared less (k - 1) squared is 2k - 1.
    [[nodiscard]] cost marginal_cost(std::size_t device, std::size_t count) const {
        const device_cost& own = devices_[device];
        return (2 * static_cast<cost>(own.load + count) - 1) * load_cost_ + own.penalty * penalty_cost_ + own.drawback +
               vertices_[device].potential - vertices_[sink_].potential;
    }
    /// `unreached` if the device has no room.
    [[nodiscard]] cost cost_to_sink(std::size_t device) const {
        return load_of(device) < devices_[device].capacity ? marginal_cost(device, load_of(device) + 1) : unreached;
    }

    /// Calls `visit(to, reduced cost, edge)` for the residual arcs out of `from`, until it gives true.
    template <class Visit>
    bool any_arc(std::size_t from, Visit visit) const {
        if (from < sink_) {
            if (const cost to_sink = cost_to_sink(from); to_sink != unreached && visit(sink_, to_sink, no_edge))
                return true;
            for (const std::size_t index : movable_edges_[from]) {
                work_.count_steps(1);
                if (visit(edges_[index].rank, -reduced_cost(edges_[index]), index)) return true;
            }
        } else if (from == sink_) {
            work_.count_steps(sink_);
            for (std::size_t device = 0; device < sink_; ++device)
                if (load_of(device) > 0 && visit(device, -marginal_cost(device, load_of(device)), no_edge)) return true;
        } else {
            const auto [first, end] = edges_of(from);
            work_.count_steps(end - first);
            for (std::size_t index = first; index < end; ++index)
                if (!edges_[index].used && visit(edges_[index].device, reduced_cost(edges_[index]), index)) return true;
        }
        return false;
    }

    void reach(std::size_t to, cost distance, std::size_t parent, std::size_t parent_edge) {
        if (vertices_[to].distance == unreached) reached_.push_back(to);
        vertices_[to] = {vertices_[to].potential, distance, parent, parent_edge};
    }
    void reset_search() {
        for (const std::size_t index : reached_) vertices_[index].distance = unreached;
        reached_.clear();
    }

    void flip(std::size_t index) {
        edge& flipped = edges_[index];
        flipped.used = !flipped.used;
        if (flipped.used) {
            movable_edges_[flipped.device].push_back(index);
        } else {
            std::erase(movable_edges_[flipped.device], index);
        }
    }
    void flip_path(std::size_t start, std::size_t end) {
        for (std::size_t at = end; at != start; at = vertices_[at].parent)
            if (vertices_[at].parent_edge != no_edge) flip(vertices_[at].parent_edge);
    }

    /// Adds one shortest path to the flow for each device that the rank wants.
    bool augment(std::size_t rank, std::size_t wants) {
        // Devices' potentials never rise above zero, so the new rank's zero is valid.
        for (; wants > 0; --wants) {
            raise_sink_potential();
            find_cheapest_path(rank);
            const cost to_sink = vertices_[sink_].distance;
            if (to_sink == unreached) return false;
            flip_path(rank, sink_);
            for (const std::size_t index : reached_)
                vertices_[index].potential += std::min<cost>(vertices_[index].distance - to_sink, 0);
            reset_search();
        }
        return true;
    }

    /// Makes the cheapest arc into the sink cost zero. A search that finds such an arc can then stop at once.
    void raise_sink_potential() {
        cost least = unreached;
        for (std::size_t device = 0; device < sink_ && least > 0; ++device)
            least = std::min(least, cost_to_sink(device));
        if (least != unreached) vertices_[sink_].potential += least;
    }

    /// Dijkstra, stopping as soon as nothing can be nearer than the sink.
    void find_cheapest_path(std::size_t start) {
        reach(start, 0, start, no_edge);
        queue_.assign(1, {0, start});
        const auto later = [](const auto& left, const auto& right) { return left > right; };
        while (!queue_.empty() && queue_.front().first < vertices_[sink_].distance) {
            std::pop_heap(queue_.begin(), queue_.end(), later);
            const cost distance = queue_.back().first;
            const std::size_t from = queue_.back().second;
            queue_.pop_back();
            if (distance > vertices_[from].distance) continue;
            any_arc(from, [&](std::size_t to, cost arc_cost, std::size_t index) {
                const cost further = distance + arc_cost;
                if (further >= std::min(vertices_[to].distance, vertices_[sink_].distance)) return false;
                reach(to, further, from, index);
                if (to < sink_ && cost_to_sink(to) < vertices_[sink_].distance - further)
                    reach(sink_, further + cost_to_sink(to), to, no_edge);
                queue_.emplace_back(further, to);
                std::push_heap(queue_.begin(), queue_.end(), later);
                return vertices_[sink_].distance == distance;
            });
        }
    }

    /// Moves the rank to its earliest candidates. All optimal plans differ by cycles of zero reduced cost, so it can
    /// have a candidate exactly when such a cycle runs through that edge and through no edge that is already fixed.
    void break_ties(std::size_t rank, std::size_t wants) {
        const auto [first, end] = edges_of(rank);
        for (std::size_t index = first; index < end; ++index) edge_of_goal_[edges_[index].device] = index;
        for (std::size_t index = first; index < end && wants > 0; ++index) {
            edge& next = edges_[index];
            if (next.used) {
                std::erase(movable_edges_[next.device], index);
            } else {
                if (reduced_cost(next) != 0 || !find_zero_cost_path(next.device, rank)) continue;
                flip_path(next.device, rank);
                reset_search();
            }
            next.used = next.fixed = true;
            ++fixed_loads_[next.device];
            --wants;
        }
        reset_search();
    }

    /// Breadth first from device to device, over arcs of zero reduced cost, until it finds one that the rank `goal` can
    /// leave. What a failed search reached stays marked as a dead end.
    bool find_zero_cost_path(std::size_t start, std::size_t goal) {
        if (vertices_[start].distance != unreached) return false;
        const auto expand = [&](std::size_t from, auto on_reached) {
            return any_arc(from, [&](std::size_t to, cost arc_cost, std::size_t index) {
                if (arc_cost != 0 || vertices_[to].distance != unreached) return false;
                reach(to, 0, from, index);
                return on_reached(to);
            });
        };
        const auto leads_to_goal = [&](std::size_t device) {
            const edge& back = edges_[edge_of_goal_[device]];
            if (back.rank != goal || back.device != device || !back.used || back.fixed || reduced_cost(back) != 0)
                return false;
            reach(goal, 0, device, edge_of_goal_[device]);
            return true;
        };
        const auto on_reached = [&](std::size_t to) {
            return to > sink_ ? expand(to, leads_to_goal) : to < sink_ && leads_to_goal(to);
        };
        std::size_t next = reached_.size();
        reach(start, 0, start, no_edge);
        for (; next < reached_.size(); ++next)
            if (reached_[next] <= sink_ && expand(reached_[next], on_reached)) return true;
        return false;
    }

    std::vector<device_cost> devices_;
    work_limit& work_;
    std::size_t sink_;
    std::vector<std::vector<std::size_t>> movable_edges_; ///< by device: those that are used, and not yet fixed
    std::vector<std::size_t> fixed_loads_;                ///< by device
    std::vector<std::size_t> edge_of_goal_; ///< by device: from the latest rank in `break_ties` that sees it
    std::vector<vertex> vertices_;
    std::vector<edge> edges_;
    std::vector<std::size_t> first_edge_;
    std::vector<std::size_t> reached_;
    std::vector<std::pair<cost, std::size_t>> queue_;
    cost load_cost_ = 0;    ///< more than all distances together
    cost penalty_cost_ = 0; ///< more than moving one rank can change the loads' cost
    std::optional<std::size_t> first_infeasible_;
};

} // namespace AFFINITY_NAMESPACE::detail
