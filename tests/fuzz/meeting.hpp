#pragma once

#include "properties.hpp"

#include <affinity/group/meeting.hpp>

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
    for (const int seat : {greeting::any_seat, 0, 3})
        bytes += bytes_of_value(greeting{.timeout = 1, .seconds_left = 1, .seat = seat, .size = meeting_size});
    return bytes;
}

/// Whoever is admitted, all end up with different seats, and with those that they asked for.
inline void greetings(std::string_view bytes) {
    std::vector present{greeting{.seat = 1, .size = meeting_size}};
    for (greeting next; bytes.size() >= sizeof next && present.size() < meeting_size;) {
        MUST(absence_text(present, 1).size() < sizeof(answer::problem));
        std::memcpy(&next, bytes.data(), sizeof next);
        bytes.remove_prefix(sizeof next);
        const std::string problem = objection(present, next);
        MUST(problem.size() < sizeof(answer::problem) && is_safe_to_show(problem));
        if (problem.empty()) present.push_back(next);
    }
    const std::vector<int> seats = seating(present);
    for (std::size_t index = 0; index < present.size(); ++index) {
        MUST(seats[index] >= 0 && seats[index] < meeting_size);
        MUST(std::count(seats.begin(), seats.end(), seats[index]) == 1);
        MUST(present[index].seat == greeting::any_seat || present[index].seat == seats[index]);
    }
}

[[nodiscard]] inline std::string sample_round() {
    return bytes_of_value(answer{.seat = round_piece}) + std::string(2 * round_piece, 'x');
}

/// A host, and then a guest, hears these bytes from the other rank, which then falls silent.
inline void rounds(std::string_view bytes) {
    for (const int seat : {0, 1}) {
        std::array<int, 2> ends{};
        MUST(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
        const descriptor other{ends[1]};
        seat_at_meeting own{.seat = seat, .host_seat = 0, .sockets = std::vector<descriptor>(seat == 0 ? 2 : 1)};
        own.sockets.back() = descriptor{ends[0]};
        MUST(transfer(other, std::as_bytes(std::span{bytes}), 0) == delivery::done);
        ::shutdown(other.get(), SHUT_WR);
        meeting ranks{std::move(own), 2, 1};
        const std::string mine(round_piece, 'm');
        std::string all(2 * round_piece, '?');
        const auto heard = accepted<group_error>([&] {
            ranks.all_gather(std::as_bytes(std::span{mine}), std::as_writable_bytes(std::span{all}));
            return all;
        });
        if (heard && seat == 0) MUST(all == mine + std::string{bytes.substr(sizeof(std::size_t), round_piece)});
        if (heard && seat == 1) MUST(all == bytes.substr(sizeof(answer), all.size()));
    }
}

} // namespace fuzz
