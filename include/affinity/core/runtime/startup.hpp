#pragma once

#include <affinity/core/group/agreement.hpp>
#include <affinity/core/placement/estimate.hpp>
#include <affinity/core/placement/map_report.hpp>
#include <affinity/core/placement/snapshot_json.hpp>
#include <affinity/core/placement/wire.hpp>
#include <affinity/core/runtime/group_claims.hpp>
#include <affinity/core/runtime/own_record.hpp>
#include <affinity/core/system/gpu_visibility.hpp>

#include <cstdio>
#include <exception>
#include <functional>

namespace AFFINITY_NAMESPACE::detail {

/// One rank's record, and its node's plan.
struct node_state {
    options settings{}; ///< in force here, with the whole of an explicit choice
    rank_record own{};  ///< as last sent to the others
    node_plan plan{};
    std::size_t local_rank = 0;
    std::vector<int> gpu_set_of_rank{}; ///< for `from_launcher`: which local ranks see the same GPUs
    std::string claims_path{};          ///< empty if the rank takes no claim
    bool is_counted_by_exec = false;    ///< a preloaded library tells the others what the process holds
    std::string program = program_invocation_short_name;
    std::string job{}; ///< what its claims call it

    [[nodiscard]] const rank_plan& mine() const { return plan.ranks[local_rank]; }
};

inline void read_free_memory(const any_device& device, device_info& entry) {
    const driver_scope here{device};
    entry.free_bytes = std::min(device.runtime.free_memory(), entry.total_bytes);
}

/// The steps of a collective call, which every rank of the channel takes together and in the same order.
/// A failure on one rank throws on all; a plan with errors does not, until `require_valid`.
class startup {
public:
    using record_editor = std::function<void(rank_record&)>;

    startup(channel& link, any_backend& runtime, node_state& state) : ranks_{link}, runtime_{runtime}, state_{state} {}

    /// A start that fails puts the thread back on the device that it had, if any.
    ~startup() {
        if (std::uncaught_exceptions() > exceptions_ && before_) attempt([&] { runtime_.make_current(*before_); });
    }

    /// All of start-up short of pools and lanes. Gives the rank's devices: none if some node's placement is impossible.
    /// `adjust` may change this rank's record before it is placed. The devices are claimed while this object lives.
    [[nodiscard]] std::vector<any_device> start(const options& given, const record_editor& adjust = {},
                                                const cpu_planner& cpus_of = {}) {
        std::vector<any_device> opened;
        if (place(given, adjust) && place_among_claims(cpus_of)) {
            try {
                opened = open();
                measure([&](std::size_t index, device_info& entry) {
                    read_free_memory(opened[index], entry);
                    infer_mps_limit(entry, state_.mine().assignments[index].sharers);
                });
            } catch (const backend_error&) { // thrown on all ranks, as when a device is busy
                attempt([&] { publish(); });
                throw;
            }
        }
        publish();
        return opened;
    }

    /// Joins a group with a placement that is already made, which `prepare` may update.
    template <class Prepare>
    void rejoin(Prepare prepare) {
        std::uint64_t node_hash = 0;
        ranks_.run([&] {
            name_host();
            prepare();
            state_.own.rank = ranks_.link.member.job_rank;
            state_.own.partial = ranks_.link.member.partial;
            state_.own.estimated = ranks_.link.member.estimated;
            if (!state_.own.estimated) state_.own.group = new_group_name();
            if (state_.own.estimated && state_.gpu_set_of_rank.empty()) {
                const environment variables = environment::of_process();
                estimate_visibility(variables, find_launch(variables, state_.settings));
            }
            node_hash = stable_hash(node_key(state_.own));
        });
        rejoined_ = true;
        neighbours_ = ranks_.link.find_neighbours(node_hash);
        // Ranks that started apart took each other for other processes.
        if (static_cast<std::size_t>(neighbours_) > state_.plan.records.size()) forget_usage(state_.own.devices);
    }

    /// Runs a local step, and waits until all ranks have.
    template <class Step>
    void together(Step step) {
        ranks_.run(step);
    }

    /// Takes the budget from one reading for each device. `read(index, entry)` fills in the rank's `index`-th.
    template <class Read>
    void measure(Read read) {
        static_cast<void>(replan([&] {
            state_.own.measured = true;
            // After a change of group no rank knows who else will read them, so each does.
            if (!state_.claims_path.empty() && (reads_claims_ || rejoined_))
                claims_.read_again(state_.claims_path, state_.own, !rejoined_);
            for (std::size_t index = 0; index < state_.mine().assignments.size(); ++index) {
                const assignment& given = state_.mine().assignments[index];
                device_info& entry = state_.own.devices[*entry_of(state_.own, given.ordinal)];
                read(index, entry);
                if (state_.own.estimated) entry.free_bytes = estimated_free_bytes(entry, given.sharers);
                if (state_.plan.is_integrated(given)) state_.own.memory_limits = runtime_.node().memory_limits();
            }
        }));
    }

    /// The records of all ranks of the channel. `use(snapshot)` is called on `root` only.
    template <class Use>
    void gather(int root, Use use) {
        channel& link = ranks_.link;
        const gathered_texts texts{ranks_, link.receives(root) ? link.size() : 0, [&] { return encode(state_.own); },
                                   [&](auto mine, auto all) { link.gather(mine, all, root); }};
        ranks_.run([&] {
            if (link.rank() != root) return;
            snapshot job;
            for (std::size_t index = 0; index < texts.size(); ++index) job.ranks.push_back(decode(texts[index]));
            if (state_.own.estimated) job.ranks = state_.plan.records;
            use(std::move(job));
        });
    }

    /// Where each node of a job gathers for itself, each writes a file of its own.
    [[nodiscard]] std::string file_for_node(const std::string& path) const {
        return ranks_.link.member.whole_job ? path : formatted("{}.from-rank-{}", path, state_.plan.records[0].rank);
    }

    /// Throws the plan's first error, from the rank that it is about.
    void require_valid() {
        ranks_.run([&] {
            const finding* found = state_.plan.first_error();
            if (found == nullptr || (found->ranks.front() != state_.own.rank && !state_.own.estimated)) return;
            const std::string text = found->message + '\n' + found->fix;
            if (found->code == "options_differ" || found->code == "no_budget") throw bad_option{text};
            throw no_device{text};
        });
    }

private:
    enum request : std::size_t { warn, print, save };

    /// Discovers, exchanges and places. Gives whether every node of the job has a valid placement.
    [[nodiscard]] bool place(const options& given, const record_editor& adjust) {
        channel& link = ranks_.link;
        std::string warnings;
        std::uint64_t node_hash = 0;
        const auto vote = [&](bool wanted) { return wanted ? link.rank() : link.size(); };
        ranks_.run(
            [&] {
                name_host();
                const environment variables = environment::of_process();
                state_.settings = resolved(given, variables);
                state_.own = describe_host(runtime_, state_.settings, link.member, variables);
                if (link.member.estimated) {
                    // Ranks that exchange nothing could read different usage, and so make different plans.
                    const launch found = find_launch(variables, state_.settings);
                    list_devices(runtime_, state_.own, variables, required_local_size(found) == 1);
                    estimate_visibility(variables, found);
                    state_.own.group = claim_key(found.job);
                    attempt([&] { state_.own.group = claim_key(job_key(found, variables, state_.settings)); });
                } else {
                    list_devices(runtime_, state_.own, variables, true);
                }
                if (adjust) adjust(state_.own);
                state_.claims_path = open_account(runtime_.node(), state_.own, state_.settings, variables);
                state_.is_counted_by_exec = variables.has("AFFINITY_COUNTED_GPUS");
                state_.job = job_label(state_.program, variables);
                node_hash = stable_hash(node_key(state_.own));
                warnings = unknown_variable_warnings(variables);
                first_requester_ = {vote(!warnings.empty()), vote(state_.settings.report),
                                    vote(!state_.settings.snapshot.empty())};
            },
            first_requester_);
        if (first_requester_[warn] == link.rank()) std::fputs(warnings.c_str(), stderr);
        // Ranks outside the channel, on other nodes, are taken to want a device.
        const int follower = link.member.job_rank - link.count_before(state_.own.wishes.devices == 0);
        neighbours_ = link.find_neighbours(node_hash);
        return replan([&] {
            state_.own.wishes.gpu = own_gpu_group(state_.settings.gpu, static_cast<std::size_t>(std::max(follower, 0)));
            note_partial_launch(state_.own, neighbours_, state_.settings, environment::of_process());
        });
    }

    /// Places again, with the claims that the node's first rank with an account reads.
    [[nodiscard]] bool place_among_claims(const cpu_planner& cpus_of) {
        return replan([&] {
            const std::vector<rank_record>& node = state_.plan.records;
            const auto first = std::find_if(node.begin(), node.end(), [](auto& record) { return record.account != 0; });
            reads_claims_ = first != node.end() && first->rank == state_.own.rank;
            if (reads_claims_) claims_.read_and_claim(state_.claims_path, state_.own, node, state_.job, cpus_of);
        });
    }

    void estimate_visibility(const environment& variables, const launch& found) {
        gpu_visibility seen = launcher_visibility(variables, found, state_.own.devices.size());
        state_.own.visibility_known = seen.known;
        state_.gpu_set_of_rank = std::move(seen.set_of_rank);
        state_.local_rank = static_cast<std::size_t>(found.local_rank.value_or(0));
    }

    [[nodiscard]] opaque open_device(const assignment& given) const {
        try {
            return runtime_.open(given.ordinal);
        } catch (const backend_error& failure) {
            if (!state_.plan.device(given).exclusive) throw;
            throw backend_error{formatted("{}\nGPU {} is in Exclusive Process mode, so another process may have taken "
                                          "it. Wait until that one ends, or use another GPU (AFFINITY_GPU).",
                                          failure.what(), given.ordinal)};
        }
    }

    /// Makes this rank's contexts, on its chosen devices only, and leaves the thread on its first thread's device.
    [[nodiscard]] std::vector<any_device> open() {
        std::vector<any_device> opened;
        ranks_.run([&] {
            const rank_plan& mine = state_.mine();
            if (mine.assignments.empty()) return;
            before_ = runtime_.current();
            for (const assignment& given : mine.assignments)
                opened.push_back({runtime_, given.ordinal, open_device(given)});
            // Opening binds CUDA's primary context, but the program may have chosen another, such as a green one.
            for (any_device& device : opened)
                if (before_ && state_.settings.adopt_device && device.ordinal == state_.own.bound.front())
                    device.binding = *before_;
            opened[mine.thread_map.front()].bind();
        });
        return opened;
    }

    /// Prints the map and saves the snapshot, if any rank asked. A job that cannot start needs them most.
    void publish() {
        const bool publishes = !state_.own.estimated || state_.local_rank == 0;
        if (first_requester_[save] < ranks_.link.size())
            gather(static_cast<int>(first_requester_[save]), [&](const snapshot& job) {
                if (publishes) write_file(file_for_node(state_.settings.snapshot), snapshot_json(job));
            });
        if (first_requester_[print] < ranks_.link.size())
            gather(static_cast<int>(first_requester_[print]), [&](snapshot job) {
                if (publishes) std::fputs(report_text(plan_job(std::move(job))).c_str(), stderr);
            });
    }

    void name_host() {
        runtime_.node().name(state_.own);
        ranks_.name_host(state_.own.hostname);
    }

    /// Lets `update` change this rank's record, exchanges the node's, and plans. Gives whether all plans are valid.
    template <class Update>
    [[nodiscard]] bool replan(Update update) {
        const gathered_texts texts{ranks_, neighbours_,
                                   [&] {
                                       update();
                                       return encode(state_.own);
                                   },
                                   [&](auto mine, auto all) { ranks_.link.gather_neighbours(mine, all); }};
        std::array<std::int64_t, 1> valid{};
        ranks_.run(
            [&] {
                state_.plan = plan_node(node_from(texts));
                state_.local_rank = 0;
                for (const rank_record& record : state_.plan.records)
                    if (record.rank < state_.own.rank) ++state_.local_rank;
                if (state_.own.account != 0) state_.own.group = state_.plan.records[state_.local_rank].group;
                valid[0] = state_.plan.first_error() == nullptr ? 1 : 0;
            },
            valid);
        return valid[0] == 1;
    }

    [[nodiscard]] std::vector<rank_record> node_from(const gathered_texts& texts) const {
        if (state_.own.estimated)
            return estimated_node(state_.own, state_.local_rank, state_.gpu_set_of_rank, state_.settings.gpu);
        const std::string key = node_key(state_.own);
        std::vector<rank_record> node;
        std::size_t with_own_rank = 0;
        for (std::size_t index = 0; index < texts.size(); ++index) {
            rank_record record = decode(texts[index]);
            if (record.rank == state_.own.rank) ++with_own_rank;
            if (node_key(record) == key) node.push_back(std::move(record));
        }
        if (with_own_rank != 1)
            throw group_error{formatted("{} ranks of the group say that they are rank {}. Give each rank its own "
                                        "number; if a launcher's variable is stale, unset it.",
                                        with_own_rank, state_.own.rank)};
        // One reading of the claims, and one name for the group, hold for all.
        sort_by(node, &rank_record::rank);
        std::size_t group = 0;
        for (rank_record& record : node) {
            if (record.account == 0) continue;
            if (group != 0) record.claims.clear();
            record.group = group = group != 0 ? group : record.group;
        }
        return node;
    }

    agreement ranks_;
    any_backend& runtime_;
    node_state& state_;
    std::optional<opaque> before_;
    const int exceptions_ = std::uncaught_exceptions();
    int neighbours_ = 0;
    group_claims claims_;
    bool reads_claims_ = false, rejoined_ = false;
    std::array<std::int64_t, 3> first_requester_{}; ///< by `request`: the lowest rank that asks, or the channel's size
};

} // namespace AFFINITY_NAMESPACE::detail
