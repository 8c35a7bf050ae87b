#pragma once

#include "properties.hpp"

#include <affinity/core/group/socket_transport.hpp>

// What ranks say to each other at a meeting.
namespace fuzz {

inline constexpr int meeting_size = 4;
inline constexpr std::size_t round_piece = 8;

template <class Plain>
[[nodiscard]] std::string bytes_of_value(const Plain& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

[[nodiscard]] inline std::string sample_greetings() {
    std::string bytes;
    for (const int local_rank : {join_request::any_rank, 0, 3})
        bytes += bytes_of_value(
            join_request{.timeout = 1, .seconds_left = 1, .local_rank = local_rank, .size = meeting_size});
    return bytes;
}

/// Whoever is admitted, all end up with different ranks, and with those that they asked for.
inline void greetings(std::string_view bytes) {
    std::vector present{join_request{.local_rank = 1, .size = meeting_size}};
    for (join_request next; bytes.size() >= sizeof next && present.size() < meeting_size;) {
        MUST(missing_ranks_text(present, 1).size() < sizeof(server_reply::problem));
        std::memcpy(&next, bytes.data(), sizeof next);
        bytes.remove_prefix(sizeof next);
        const std::string problem = validate_join(present, next);
        MUST(problem.size() < sizeof(server_reply::problem) && is_safe_to_show(problem));
        if (problem.empty()) present.push_back(next);
    }
    const std::vector<int> ranks = assign_local_ranks(present);
    for (std::size_t index = 0; index < present.size(); ++index) {
        MUST(ranks[index] >= 0 && ranks[index] < meeting_size);
        MUST(std::count(ranks.begin(), ranks.end(), ranks[index]) == 1);
        MUST(present[index].local_rank == join_request::any_rank || present[index].local_rank == ranks[index]);
    }
}

[[nodiscard]] inline std::string sample_round() {
    return bytes_of_value(server_reply{.local_rank = round_piece}) + std::string(2 * round_piece, 'x');
}

/// A server, and then a client, hears these bytes from the other rank, which then falls silent.
inline void rounds(std::string_view bytes) {
    for (const int local_rank : {0, 1}) {
        std::array<int, 2> ends{};
        MUST(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
        const connection other{descriptor{ends[1]}};
        node_connections own{
            .local_rank = local_rank, .server_rank = 0, .peers = std::vector<connection>(local_rank == 0 ? 2 : 1)};
        own.peers.back().socket = descriptor{ends[0]};
        MUST(transfer(other, std::as_bytes(std::span{bytes}), 0) == delivery::done);
        ::shutdown(other.socket.get(), SHUT_WR);
        socket_transport ranks{std::move(own), 2, 1};
        const std::string mine(round_piece, 'm');
        std::string all(2 * round_piece, '?');
        const auto heard = accepted<group_error>([&] {
            ranks.all_gather(std::as_bytes(std::span{mine}), std::as_writable_bytes(std::span{all}));
            return all;
        });
        if (heard && local_rank == 0) MUST(all == mine + std::string{bytes.substr(sizeof(std::size_t), round_piece)});
        if (heard && local_rank == 1) MUST(all == bytes.substr(sizeof(server_reply), all.size()));
    }
}

} // namespace fuzz
