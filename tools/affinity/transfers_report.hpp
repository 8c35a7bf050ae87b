#pragma once

// `affinity show --transfers`: times one pair of ranks of each kind.

#include <affinity/core/placement/map_report.hpp>
#include <affinity/transfers.hpp>

namespace affinity::command {

using rank_pair = std::array<int, 2>; ///< {-1, -1} for none
using sample_pairs = std::array<rank_pair, detail::pair_kinds.size()>;

/// The first pair of each kind among ranks that have a device.
[[nodiscard]] inline sample_pairs choose_sample_pairs(std::span<const detail::endpoint> job) {
    sample_pairs chosen;
    chosen.fill({-1, -1});
    const auto consider = [&](const detail::endpoint& one, const detail::endpoint& other) {
        rank_pair& pair = chosen.at(static_cast<std::size_t>(detail::pair_up(one, other).kind));
        if (pair[0] < 0) pair = {one.record.rank, other.record.rank};
    };
    const detail::endpoint* first = nullptr;
    std::map<std::string, std::vector<const detail::endpoint*>> nodes;
    for (const detail::endpoint& next : job) {
        if (next.record.bound.empty()) continue;
        std::vector<const detail::endpoint*>& node = nodes[detail::node_key(next.record)];
        if (first == nullptr) first = &next;
        if (first != &next && node.empty()) consider(*first, next);
        for (const detail::endpoint* earlier : node)
            if (chosen[0][0] < 0 || chosen[1][0] < 0) consider(*earlier, next);
        node.push_back(&next);
    }
    return chosen;
}

/// Collective.
template <class Backend>
[[nodiscard]] sample_pairs agree_on_sample_pairs(const device_context<Backend>& gpu, detail::agreement& ranks) {
    detail::channel& link = ranks.link;
    const detail::gathered_texts texts{ranks, link.rank() == 0 ? link.size() : 0,
                                       [&] {
                                           return detail::encode(detail::handshake{detail::own_endpoint(
                                               gpu, link.rank(), gpu.has_device() ? std::optional{0} : std::nullopt)});
                                       },
                                       [&](auto mine, auto all) { link.gather(mine, all, 0); }};
    sample_pairs pairs{};
    ranks.run([&] {
        std::vector<detail::endpoint> job;
        for (std::size_t rank = 0; rank < texts.size(); ++rank)
            job.push_back(detail::decode<detail::handshake>(texts[rank]).from);
        pairs = choose_sample_pairs(job);
    });
    link.broadcast(std::as_writable_bytes(std::span{pairs}), 0);
    return pairs;
}

/// Collective: times a message from one of the pair to the other. Gives its row, and adds what is new to `findings`.
template <class Backend>
[[nodiscard]] detail::table_row time_pair(const device_context<Backend>& gpu, const mpi_group& group,
                                          detail::agreement& ranks, detail::pair_kind kind, rank_pair pair,
                                          const detail::exchange_tuning& tuning, std::vector<finding>& findings) {
    const std::size_t bytes = tuning.trial_chunks * tuning.chunk_bytes;
    const int rank = ranks.link.rank();
    lane<Backend> work;
    buffer<std::byte, Backend> memory;
    std::vector<outgoing> sends;
    std::vector<incoming> receives;
    ranks.run([&] {
        if (rank != pair[0] && rank != pair[1]) return;
        work = gpu.acquire();
        memory = work.template make_buffer<std::byte>(bytes);
        if (rank == pair[0]) sends.push_back({memory.data(), bytes, pair[1]});
        if (rank == pair[1]) receives.push_back({memory.data(), bytes, pair[0]});
    });
    const auto plan = detail::set_up_exchange(gpu, group, sends, receives, route::automatic, tuning);
    for (const finding& found : plan->findings)
        if (std::none_of(findings.begin(), findings.end(),
                         [&](const finding& old) { return old.message == found.message; }))
            findings.push_back(found);

    const auto rate = [&](std::int64_t nanoseconds) {
        return fmt::format("{:.1f} GB/s", static_cast<double>(bytes) / static_cast<double>(nanoseconds));
    };
    detail::table_row row{std::string{detail::pair_kind_name(kind)}, fmt::format("{} to {}", pair[0], pair[1])};
    if (const std::optional<detail::route_trial>& trial = plan->trials.at(static_cast<std::size_t>(kind))) {
        row.insert(row.end(), {rate(trial->direct_nanoseconds), rate(trial->staged_nanoseconds),
                               trial->direct_wins() ? "direct" : "staged: \"direct\" is slower than staging"});
    } else {
        row.insert(row.end(),
                   {"not tried", rate(detail::best_nanoseconds(ranks, tuning, [&] { plan->run(work); })), "staged"});
    }
    return row;
}

/// Collective. Gives lines of text on rank 0, and nothing on the others.
template <class Backend>
[[nodiscard]] std::string measure_transfers(const device_context<Backend>& gpu, MPI_Comm communicator,
                                            const detail::exchange_tuning& tuning = {}) {
    const mpi_group group{communicator};
    detail::mpi_channel link = connect(group, {});
    detail::agreement ranks{link};
    const sample_pairs pairs = agree_on_sample_pairs(gpu, ranks);

    std::vector<detail::table_row> rows{{"pair", "ranks", "direct", "staged", "route taken"}};
    std::vector<finding> findings;
    mpi_support support;
    ranks.run([&] { support = tuning.support ? *tuning.support : query_mpi_support<Backend>(); });
    if (support.obstacle) findings.push_back(*support.obstacle);
    for (const detail::pair_kind kind : detail::pair_kinds) {
        const rank_pair pair = pairs.at(static_cast<std::size_t>(kind));
        rows.push_back(pair[0] < 0 ? detail::table_row{std::string{detail::pair_kind_name(kind)}, "none in this job"}
                                   : time_pair(gpu, group, ranks, kind, pair, tuning, findings));
    }
    if (link.rank() != 0) return "";
    std::string text = fmt::format("transfers: {} of pool memory ({}), one way, the best of {}\n"
                                   "MPI takes device pointers: {}\n\n{}",
                                   detail::format_bytes(tuning.trial_chunks * tuning.chunk_bytes), Backend::name,
                                   detail::counted(static_cast<std::size_t>(tuning.trial_rounds), "run"), support,
                                   detail::aligned(rows));
    if (!findings.empty()) text += '\n';
    for (const finding& found : findings) text += to_string(found) + '\n';
    return text;
}

} // namespace affinity::command
