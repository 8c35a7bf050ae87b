#pragma once

#include <affinity/group/agreement.hpp>
#include <affinity/transfers/direct_transfer.hpp>
#include <affinity/transfers/exchange_plan.hpp>
#include <affinity/transfers/mpi_query.hpp>
#include <affinity/transfers/own_endpoint.hpp>
#include <affinity/transfers/staged_transfer.hpp>

#include <chrono>

namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] inline std::int64_t steady_nanoseconds() {
    return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

/// The exchange's constants, and what it takes from its surroundings. Only tests and benchmarks change them.
struct exchange_tuning {
    std::size_t chunk_bytes = 2 * mib;
    std::size_t small_bytes = 64 * kib;
    std::size_t largest_message = gib;
    std::size_t trial_chunks = 16; ///< how much of each flow is timed
    int trial_rounds = 5;
    std::optional<mpi_support> support{};
    std::int64_t (*clock)() = steady_nanoseconds;
    host_region (*attach)(const region_offer&, std::size_t) = host_region::attach;
};

/// Collective: the least, over some rounds, of the time that `step` takes on the slowest rank.
template <class Step>
[[nodiscard]] std::int64_t best_nanoseconds(agreement& ranks, const exchange_tuning& tuning, Step step) {
    std::int64_t best = INT64_MAX;
    for (int round = 0; round < tuning.trial_rounds; ++round) {
        std::array<std::int64_t, 1> negated{};
        ranks.run(
            [&] {
                const std::int64_t start = tuning.clock();
                step();
                negated[0] = start - tuning.clock();
            },
            negated);
        best = std::min(best, -negated[0]);
    }
    return best;
}

/// The collective steps that make an `exchange_plan`. Whatever can fail does so inside an agreement.
template <backend Backend>
class exchange_setup {
public:
    exchange_setup(const device_context<Backend>& gpu, const mpi_group& group, route wish, exchange_tuning tuning = {})
        : gpu_{gpu}, wish_{wish}, tuning_{std::move(tuning)}, channel_{connect(group, {})},
          plan_{std::make_unique<exchange_plan<Backend>>(group.communicator())} {}

    [[nodiscard]] std::unique_ptr<exchange_plan<Backend>> agree(std::span<const outgoing> sends,
                                                                std::span<const incoming> receives) && {
        check_own(sends, receives);
        meet_peers();
        make_rings();
        for (const pair_kind kind : pair_kinds)
            if (has_choice_.at(static_cast<std::size_t>(kind))) time_routes(kind);
        ranks_.run([&] {
            for (const leg& next : legs_) {
                plan_->transfers.push_back(make_transfer(next, next.moved, next.taken));
                plan_->routes[next.moved.peer] = next.taken;
            }
        });
        legs_.clear();
        here_.reset();
        return std::move(plan_);
    }

private:
    static constexpr std::int64_t nobody = INT64_MAX;

    /// A flow, and what is known so far of its way.
    struct leg {
        flow moved;
        pairing pair{};
        route taken = route::staged;
        std::shared_ptr<pinned_ring<Backend>> ring{};
        region_offer offer{};
        std::byte accepted{};
        std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    };

    void check_own(std::span<const outgoing> sends, std::span<const incoming> receives) {
        const auto wish = static_cast<std::int64_t>(wish_);
        std::array<std::int64_t, 4> votes{wish, -wish, 0, nobody};
        std::optional<finding> obstacle;
        ranks_.run(
            [&] {
                peers_ = sort_messages(sends, receives, channel_.size(), MPI_PROC_NULL);
                const std::optional<int> index = device_of_buffers(gpu_, peers_);
                own_ = own_endpoint(gpu_, channel_.rank(), index);
                ranks_.name_host(own_.record.hostname);
                if (index) here_.emplace(plan_->engine.emplace(gpu_, *index).device);
                votes[2] = static_cast<std::int64_t>(list_flows());
                const mpi_support support = tuning_.support ? *tuning_.support : query_mpi_support<Backend>();
                obstacle = support.obstacle;
                if (legs_.empty() || support.takes_device_pointers == mpi_support::answer::yes) return;
                if (wish_ == route::direct)
                    throw usage_error{fmt::format("route::direct needs an MPI that takes device pointers, and the "
                                                  "answer is {}. Pass route::automatic, which stages where it must.",
                                                  support)};
                votes[3] = channel_.rank();
            },
            votes);
        if (votes[0] != -votes[1]) throw usage_error{"the ranks ask for different routes. Pass the same on all."};
        tuning_.chunk_bytes = static_cast<std::size_t>(votes[2]);
        aware_ = votes[3] == nobody;
        if (!aware_) plan_->findings.push_back(obstacle.value_or(support_differs_finding(static_cast<int>(votes[3]))));
    }

    /// Receives come first, so that they are posted first. Gives the chunk size that this rank can afford.
    [[nodiscard]] std::size_t list_flows() {
        std::vector<std::size_t> sizes;
        for (const bool sends : {false, true})
            for (const auto& [peer, with] : peers_) {
                flow moved{peer, sends};
                for (const message& next : sends ? with.sends : with.receives) moved.add({next.data, next.bytes});
                if (peer == channel_.rank() || moved.bytes == 0) continue;
                sizes.push_back(moved.bytes);
                legs_.push_back({std::move(moved)});
            }
        return affordable_chunk(sizes, tuning_.chunk_bytes);
    }

    void meet_peers() {
        std::map<int, endpoint> own_ends;
        std::map<int, std::string> letters;
        ranks_.run([&] {
            for (const auto& [peer, with] : peers_) {
                if (peer == channel_.rank()) continue;
                endpoint& end = own_ends[peer] = own_;
                for_each_buffer(with, [&](const message& next) {
                    end.exportable = end.exportable && gpu_.runtime().is_exportable(next.data);
                });
                letters[peer] = encode(introduction{end, with});
            }
        });
        const std::map<int, std::string> answers = plan_->line.deliver(letters);

        std::array<std::int64_t, blockers.size() + pair_kinds.size()> lowest_rank{};
        lowest_rank.fill(nobody);
        ranks_.run(
            [&] {
                const std::map<int, endpoint> their_ends = match(answers);
                for (leg& next : legs_) {
                    next.pair = pair_up(own_ends.at(next.moved.peer), their_ends.at(next.moved.peer));
                    if (wish_ == route::direct) next.taken = route::direct;
                    for (std::size_t cause = 0; cause < blockers.size(); ++cause)
                        if (next.pair.blocked_by.at(cause)) lowest_rank.at(cause) = channel_.rank();
                    if (may_choose(next))
                        lowest_rank.at(blockers.size() + static_cast<std::size_t>(next.pair.kind)) = channel_.rank();
                }
            },
            lowest_rank);
        for (std::size_t cause = 0; cause < blockers.size(); ++cause)
            if (lowest_rank.at(cause) != nobody)
                plan_->findings.push_back(blocker_finding(blockers.at(cause), static_cast<int>(lowest_rank.at(cause))));
        for (std::size_t kind = 0; kind < pair_kinds.size(); ++kind)
            has_choice_.at(kind) = lowest_rank.at(blockers.size() + kind) != nobody;
    }

    /// A rank that names this one always writes to it, so between the two ends every message is checked.
    [[nodiscard]] std::map<int, endpoint> match(const std::map<int, std::string>& answers) {
        const int rank = channel_.rank();
        std::map<int, endpoint> their_ends;
        std::map<int, traffic> theirs{{rank, peers_[rank]}};
        for (const auto& [peer, letter] : answers) {
            auto hello = decode<introduction>(letter);
            their_ends[peer] = std::move(hello.from);
            theirs[peer] = std::move(hello.messages);
            peers_.try_emplace(peer);
        }
        for (const auto& [peer, with] : peers_) {
            require_match(rank, with.sends, peer, theirs[peer].receives);
            require_match(peer, theirs[peer].sends, rank, with.receives);
        }
        const traffic& self = peers_[rank];
        for (std::size_t index = 0; index < self.sends.size(); ++index)
            if (const message& to = self.receives[index]; to.bytes > 0)
                plan_->to_self.emplace_back(device_range{to.data, to.bytes}, self.sends[index].data);
        return their_ends;
    }

    [[nodiscard]] bool may_choose(const leg& next) const {
        return wish_ == route::automatic && aware_ && !next.pair.is_blocked();
    }
    [[nodiscard]] static bool is_within_node(const leg& next) { return next.pair.kind != pair_kind::other_node; }
    [[nodiscard]] std::size_t ring_bytes(const leg& next) const {
        return std::min(next.moved.bytes, ring_slots * tuning_.chunk_bytes);
    }

    void make_rings() {
        if (wish_ == route::direct) return;
        share_rings();
        std::array unshared{nobody};
        ranks_.run(
            [&] {
                for (leg& next : legs_) {
                    if (next.accepted != std::byte{}) continue;
                    if (is_within_node(next)) unshared[0] = channel_.rank();
                    next.ring.reset();
                    next.ring = std::make_shared<pinned_ring<Backend>>(
                        *plan_->engine, host_region::make_private(ring_bytes(next)), false);
                }
            },
            unshared);
        if (unshared[0] != nobody) plan_->findings.push_back(unshared_finding(static_cast<int>(unshared[0])));
    }

    /// Within a node the sender offers a ring, and the receiver says whether it could really map and pin it.
    void share_rings() {
        using purpose = mpi_line::purpose;
        const mpi_line& line = plan_->line;
        const auto for_legs = [&](bool sends, auto step) {
            for (leg& next : legs_)
                if (is_within_node(next) && next.moved.sends == sends) step(next);
        };
        const auto try_ring = [&](leg& next, auto make_region) {
            attempt([&] {
                if (host_region memory = make_region())
                    next.ring = std::make_shared<pinned_ring<Backend>>(*plan_->engine, std::move(memory), true);
            });
        };
        for_legs(true, [&](leg& next) {
            try_ring(next, [&] { return host_region::make_shared(ring_bytes(next)); });
            if (next.ring) next.offer = next.ring->memory.offer();
            line.send(std::as_bytes(std::span{&next.offer, 1}), next.moved.peer, purpose::data, next.requests[0]);
            line.receive({&next.accepted, 1}, next.moved.peer, purpose::reply, next.requests[1]);
        });
        for_legs(false, [&](leg& next) {
            line.receive(std::as_writable_bytes(std::span{&next.offer, 1}), next.moved.peer, purpose::data,
                         next.requests[0]);
            mpi_line::wait(next.requests);
            if (next.offer.process != 0) try_ring(next, [&] { return tuning_.attach(next.offer, ring_bytes(next)); });
            next.accepted = static_cast<std::byte>(next.ring != nullptr);
            line.send({&next.accepted, 1}, next.moved.peer, purpose::reply, next.requests[1]);
        });
        for (leg& next : legs_) {
            mpi_line::wait(next.requests);
            if (next.ring) next.ring->memory.withdraw_offer();
        }
    }

    /// Times the start of every flow of one kind, all at once as in a real run, but receiving into scratch memory.
    /// All ranks see the same two figures, so the two ends of a pair cannot choose differently.
    void time_routes(pair_kind kind) {
        const auto takes_part = [&](const leg& next) { return next.pair.kind == kind && may_choose(next); };
        std::vector<buffer<std::byte, Backend>> scratch;
        transfer_list direct;
        transfer_list staged;
        std::array no_room{nobody};
        ranks_.run(
            [&] {
                try {
                    for (const leg& next : legs_) {
                        if (!takes_part(next)) continue;
                        const std::size_t bytes =
                            std::min(next.moved.bytes, tuning_.trial_chunks * tuning_.chunk_bytes);
                        scratch.push_back(plan_->engine->make_buffer(next.moved.sends ? 0 : bytes));
                        const flow sample = sample_of(next.moved, bytes, scratch.back().data());
                        direct.push_back(make_transfer(next, sample, route::direct));
                        staged.push_back(make_transfer(next, sample, route::staged));
                    }
                } catch (const out_of_memory&) {
                    no_room[0] = channel_.rank();
                }
            },
            no_room);
        if (no_room[0] != nobody)
            return plan_->findings.push_back(unmeasured_finding(kind, static_cast<int>(no_room[0])));

        const auto time = [&](const transfer_list& list) {
            return best_nanoseconds(ranks_, tuning_, [&] {
                run_state state;
                if (!list.empty()) plan_->move(list, state);
            });
        };
        const route_trial trial{time(direct), time(staged)};
        plan_->trials.at(static_cast<std::size_t>(kind)) = trial;
        if (!trial.direct_wins()) return plan_->findings.push_back(slow_direct_finding(kind, trial));
        for (leg& next : legs_)
            if (takes_part(next)) next.taken = route::direct;
    }

    [[nodiscard]] std::unique_ptr<flow_transfer> make_transfer(const leg& next, const flow& moved, route way) const {
        if (way == route::direct)
            return std::make_unique<direct_transfer<Backend>>(*plan_->engine, plan_->line, moved, tuning_.small_bytes,
                                                              tuning_.largest_message);
        return std::make_unique<staged_transfer<Backend>>(*plan_->engine, plan_->line, moved, next.ring,
                                                          tuning_.chunk_bytes);
    }

    const device_context<Backend>& gpu_;
    route wish_;
    exchange_tuning tuning_;
    mpi_channel channel_;
    agreement ranks_{channel_};
    std::unique_ptr<exchange_plan<Backend>> plan_;
    std::optional<device_scope<Backend>> here_;
    std::map<int, traffic> peers_;
    endpoint own_;
    std::vector<leg> legs_;
    bool aware_ = false;
    std::array<bool, pair_kinds.size()> has_choice_{}; ///< on any rank
};

} // namespace AFFINITY_NAMESPACE::detail
