#pragma once

#include <affinity/core/system/process.hpp>

#include <array>

// What a node's ranks send each other when they meet, and the decisions over it. One rank is the server.
namespace AFFINITY_NAMESPACE::detail {

/// A client's first message.
struct join_request {
    static constexpr std::uint64_t protocol = 0xAFF1000000000002;
    static constexpr std::int32_t any_rank = -1;

    std::uint64_t magic = protocol;
    double timeout = 0; ///< as the user set it, for the message
    double seconds_left = 0;
    std::int32_t local_rank = any_rank;
    std::int32_t size = 0;
    process_id process{};
};

/// What the server sends once all have joined, and before each all-gather's result.
struct server_reply {
    std::int32_t local_rank = 0;
    std::int32_t server_rank = 0;
    process_id server{};
    std::array<char, 504> problem{}; ///< empty on success

    [[nodiscard]] static server_reply refusal(std::string_view text) {
        server_reply refused;
        text.copy(refused.problem.data(), refused.problem.size() - 1);
        return refused;
    }
    void require_success() {
        problem.back() = '\0';
        if (problem.front() != '\0') throw group_error{printable(problem.data(), problem.size())};
    }
};

/// Why `next` cannot join the ranks present, of which the server is the first. Empty when it can.
[[nodiscard]] inline std::string validate_join(std::span<const join_request> present, const join_request& next) {
    constexpr std::string_view fix = " If two jobs run at once, give each its own AFFINITY_MEETING_NAME.";
    const std::int32_t size = present.front().size;
    if (next.magic != join_request::protocol || !(next.seconds_left >= 0) || next.local_rank < join_request::any_rank ||
        next.local_rank >= next.size)
        return "a process that is not a rank of this release of affinity connected to the meeting." + std::string{fix};
    if (next.size != size)
        return formatted("one rank expects {} local ranks and another {}. Set AFFINITY_LOCAL_SIZE alike on all.{}",
                         size, next.size, fix);
    for (const join_request& earlier : present)
        if (next.local_rank != join_request::any_rank && earlier.local_rank == next.local_rank)
            return formatted("two processes both say that they are local rank {}. If a launcher's variable is stale, "
                             "name the right launcher in AFFINITY_LAUNCHER.{}",
                             next.local_rank, fix);
    return "";
}

[[nodiscard]] inline std::vector<int> unclaimed_ranks(std::span<const join_request> present) {
    std::vector<int> ranks;
    for (int rank = 0; rank < present.front().size; ++rank)
        if (std::none_of(present.begin(), present.end(),
                         [&](const join_request& next) { return next.local_rank == rank; }))
            ranks.push_back(rank);
    return ranks;
}

/// The local rank of each process present. Those that asked for none take the unclaimed ones in order of arrival.
[[nodiscard]] inline std::vector<int> assign_local_ranks(std::span<const join_request> present) {
    const std::vector<int> unclaimed = unclaimed_ranks(present);
    auto next_unclaimed = unclaimed.begin();
    std::vector<int> ranks;
    for (const join_request& next : present)
        ranks.push_back(next.local_rank == join_request::any_rank ? *next_unclaimed++ : next.local_rank);
    return ranks;
}

[[nodiscard]] inline std::string missing_ranks_text(std::span<const join_request> present, double timeout) {
    const std::vector<int> unclaimed = unclaimed_ranks(present);
    const std::size_t missing = static_cast<std::size_t>(present.front().size) - present.size();
    return formatted("local {} {} of {} did not arrive within {} s. All of a node's ranks must make the context, and "
                     "ranks in separate containers need one AFFINITY_MEETING_DIRECTORY and AFFINITY_MEETING_NAME. If "
                     "they are slow, raise AFFINITY_TIMEOUT; if this process is meant to work alone, pass "
                     "affinity::single_process{{}} or set AFFINITY_LAUNCHER=none.",
                     missing == 1 ? "rank" : "ranks", number_ranges(std::span{unclaimed}.last(missing)),
                     present.front().size, timeout);
}

} // namespace AFFINITY_NAMESPACE::detail
