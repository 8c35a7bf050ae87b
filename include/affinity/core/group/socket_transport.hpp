#pragma once

#include <affinity/core/group/gathering_channel.hpp>
#include <affinity/core/group/meeting.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// All-gathers through the server of a meeting. A rank that dies or stalls becomes the same error on the others.
class socket_transport final : public all_gatherer {
public:
    socket_transport(node_connections own, int ranks, double timeout)
        : all_gatherer{own.local_rank, ranks}, own_{std::move(own)}, timeout_{timeout} {}
    ~socket_transport() override { disconnect(); }

    /// After start-up ranks may reach a collective call hours apart, so only a rank's exit ends the wait.
    void wait_without_limit() { timeout_ = no_deadline; }

    void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override {
        if (own_.peers.empty()) throw group_error{"the node's meeting has already failed. Make a new context."};
        const double deadline = monotonic_seconds() + timeout_;
        try {
            if (rank == own_.server_rank) return gather_as_server(mine, all, deadline);
            // Twice the time-out: the server may come late, and then wait for a third rank.
            gather_as_client(mine, all, deadline + timeout_);
        } catch (...) {
            disconnect(); // the streams are out of step, and this tells any rank that still waits
            throw;
        }
    }

private:
    /// Closing is not enough while a forked child holds the sockets too. The child itself must leave them open.
    void disconnect() {
        if (::getpid() == creator_)
            for (const connection& peer : own_.peers) ::shutdown(peer.socket.get(), SHUT_RDWR);
        own_.peers.clear();
    }

    [[nodiscard]] std::string failure_text(int peer, delivery how) const {
        if (how == delivery::timed_out)
            return formatted("local rank {} did not answer within {} s. If it is only slow, raise AFFINITY_TIMEOUT.",
                             peer, timeout_);
        return formatted("local rank {} left in the middle of a collective call. See its own output for the cause.",
                         peer);
    }

    void gather_as_client(std::span<const std::byte> mine, std::span<std::byte> all, double deadline) const {
        const connection& server = own_.peers.front();
        // A failed send shows in the reply, which may say why.
        if (send_value(server, mine.size(), deadline) == delivery::done)
            static_cast<void>(transfer(server, mine, deadline));
        server_reply reply;
        delivery result = receive_value(server, reply, deadline);
        if (result == delivery::done) reply.require_success();
        if (result == delivery::done) result = transfer(server, all, deadline);
        if (result != delivery::done) throw group_error{failure_text(own_.server_rank, result)};
    }

    void gather_as_server(std::span<const std::byte> mine, std::span<std::byte> all, double deadline) {
        for (int peer = 0; peer < size; ++peer) {
            const connection& client = own_.peers[static_cast<std::size_t>(peer)];
            const std::span<std::byte> piece =
                all.subspan(static_cast<std::size_t>(peer) * mine.size()).first(mine.size());
            if (peer == rank) {
                std::copy(mine.begin(), mine.end(), piece.begin());
                continue;
            }
            std::size_t length = 0;
            delivery result = receive_value(client, length, deadline);
            if (result == delivery::done && length != mine.size())
                meeting_server::fail_all(
                    own_.peers,
                    formatted("local rank {} is in another call. Make collective calls in one order on all ranks.",
                              peer));
            if (result == delivery::done) result = transfer(client, piece, deadline);
            if (result != delivery::done) meeting_server::fail_all(own_.peers, failure_text(peer, result));
        }
        // A client that dies from here on is found in the next all-gather.
        const double last = deadline + timeout_;
        for (connection& client : own_.peers)
            if (client.socket && (send_value(client, server_reply{}, last) != delivery::done ||
                                  transfer(client, std::span<const std::byte>{all}, last) != delivery::done))
                client = {};
    }

    node_connections own_;
    double timeout_;
    pid_t creator_ = ::getpid();
};

} // namespace AFFINITY_NAMESPACE::detail
