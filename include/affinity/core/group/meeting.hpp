#pragma once

#include <affinity/core/group/meeting_protocol.hpp>
#include <affinity/core/group/socket.hpp>

#include <sys/file.h>

// How a node's ranks find each other and connect, with no MPI.
namespace AFFINITY_NAMESPACE::detail {

/// How long a client waits beyond its deadline, so that the server can tell it which ranks are missing.
inline constexpr double client_grace_seconds = 2;

/// One rank's connections once all have met. The server's are indexed by local rank; a client has one, to the server.
struct node_connections {
    int local_rank = 0;
    int server_rank = 0;
    std::vector<connection> peers{};
};

/// The first rank to lock the meeting's file is the server, so any missing rank can be named. The kernel drops a dead
/// server's lock, which makes the files that it left harmless.
class meeting_server {
public:
    meeting_server(const descriptor& directory, const std::string& name, const join_request& own)
        : directory_{directory}, lock_name_{name + ".lock"}, name_{name}, present_{own} {
        ::unlinkat(directory_.get(), name_.c_str(), 0);
        sockets_.push_back({socket_name{directory, name}.listen()});
    }
    ~meeting_server() {
        ::unlinkat(directory_.get(), name_.c_str(), 0);
        ::unlinkat(directory_.get(), lock_name_.c_str(), 0);
    }

    [[nodiscard]] node_connections run(double deadline) {
        double timeout = present_.front().timeout;
        const auto size = static_cast<std::size_t>(present_.front().size);
        std::vector<pollfd> watched;
        while (present_.size() < size) {
            watched.clear();
            for (const connection& next : sockets_) watched.push_back({next.socket.get(), POLLIN, 0});
            if (!wait_for(watched, deadline)) fail_all(sockets_, missing_ranks_text(present_, timeout));
            // A client sends nothing after it has joined, so a readable socket has closed. Its rank may join again.
            for (auto client = static_cast<std::ptrdiff_t>(watched.size()) - 1; client > 0; --client) {
                if (watched[static_cast<std::size_t>(client)].revents == 0) continue;
                sockets_.erase(sockets_.begin() + client);
                present_.erase(present_.begin() + client);
            }
            if (watched.front().revents != 0) accept_client(deadline, timeout);
        }
        const std::vector<int> ranks = assign_local_ranks(present_);
        node_connections own{ranks.front(), ranks.front(), std::vector<connection>(size)};
        for (std::size_t client = 1; client < size; ++client) {
            send_value(sockets_[client], server_reply{ranks[client], own.local_rank, present_.front().process},
                       deadline);
            own.peers[static_cast<std::size_t>(ranks[client])] = std::move(sockets_[client]);
        }
        return own;
    }

    /// Throws `problem` here and on each client.
    [[noreturn]] static void fail_all(std::span<const connection> clients, const std::string& problem) {
        for (const connection& client : clients) send_value(client, server_reply::refusal(problem), 0);
        throw group_error{problem};
    }

private:
    /// The earliest deadline of any rank ends the meeting, so that all are told which ranks are missing.
    void accept_client(double& deadline, double& timeout) {
        connection client{descriptor{::accept4(sockets_.front().socket.get(), nullptr, nullptr, SOCK_CLOEXEC)}};
        if (!client.socket && (errno == EMFILE || errno == ENFILE)) socket_name::fail();
        join_request next;
        if (!client.socket || receive_value(client, next, deadline) != delivery::done) return;
        client.watch(next.process);
        sockets_.push_back(std::move(client));
        if (const std::string problem = validate_join(present_, next); !problem.empty()) fail_all(sockets_, problem);
        present_.push_back(next);
        const double its_deadline = monotonic_seconds() + next.seconds_left;
        if (its_deadline >= deadline) return;
        deadline = its_deadline;
        timeout = next.timeout;
    }

    const descriptor& directory_;
    std::string lock_name_;
    std::string name_;
    std::vector<join_request> present_; ///< the server first
    std::vector<connection> sockets_;   ///< the listener, then one for each client
};

/// Waits until all `own.size` ranks have joined the meeting called `name`. It is then closed and its files are gone,
/// so the name is free for the next one.
[[nodiscard]] inline node_connections meet(const descriptor& directory, const std::string& name, join_request own) {
    const double deadline = monotonic_seconds() + own.timeout;
    own.process = own_status().id;
    do {
        own.seconds_left = std::max(deadline - monotonic_seconds(), 0.0);
        const descriptor lock{
            ::openat(directory.get(), (name + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)};
        const bool locked = lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0;
        if (!lock || (!locked && errno != EWOULDBLOCK)) socket_name::fail();
        if (locked && is_linked(lock)) return meeting_server{directory, name, own}.run(deadline);
        connection server{socket_name{directory, name}.connect()};
        server_reply reply;
        if (server.socket && send_value(server, own, deadline) == delivery::done &&
            receive_value(server, reply, deadline + client_grace_seconds) == delivery::done) {
            reply.require_success();
            if (reply.local_rank < 0 || reply.local_rank >= own.size || reply.local_rank == reply.server_rank) break;
            server.watch(reply.server);
            node_connections joined{reply.local_rank, reply.server_rank};
            joined.peers.push_back(std::move(server));
            return joined;
        }
        constexpr timespec pause{0, 1000000}; // the server is not listening yet, has just finished, or has died
        ::nanosleep(&pause, nullptr);
    } while (monotonic_seconds() < deadline + client_grace_seconds);
    throw group_error{formatted("the first rank to reach the node's meeting did not answer within {} s. Look for a "
                                "stopped process of this job, or pass affinity::single_process{{}} to work alone.",
                                own.timeout)};
}

} // namespace AFFINITY_NAMESPACE::detail
