#pragma once

#include <affinity/core/system/process.hpp>
#include <affinity/detail/thread.hpp>

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <limits>

// Messages over local sockets. A deadline is a time on `monotonic_seconds`.
namespace AFFINITY_NAMESPACE::detail {

inline constexpr double no_deadline = std::numeric_limits<double>::infinity();

/// False when the deadline passes first.
[[nodiscard]] inline bool wait_for(std::span<pollfd> sockets, double deadline) {
    for (;;) {
        const double left = deadline - monotonic_seconds();
        if (::poll(sockets.data(), sockets.size(), static_cast<int>(std::clamp(left * 1000 + 1, 0.0, 1e6))) > 0)
            return true;
        if (left <= 0) return false;
    }
}

/// A socket, and the process at its other end. The process is watched as well as the socket, which a forked child keeps
/// open after its parent has died.
struct connection {
    descriptor socket{};
    std::optional<process_id> peer{};

    void watch(const process_id& process) {
        if (is_visible(process)) peer = process;
    }
};

enum class delivery { done, closed, timed_out };

/// Sends const bytes, or receives into others.
template <class Byte>
[[nodiscard]] delivery transfer(const connection& link, std::span<Byte> bytes, double deadline) {
    constexpr double seconds_between_checks = 0.25;
    for (bool peer_exited = false; !bytes.empty();) {
        ssize_t count = 0;
        if constexpr (std::is_const_v<Byte>) {
            count = ::send(link.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        } else {
            count = ::recv(link.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
        }
        if (count > 0) {
            bytes = bytes.subspan(static_cast<std::size_t>(count));
            continue;
        }
        if (count == 0 || peer_exited || (errno != EAGAIN && errno != EINTR)) return delivery::closed;
        pollfd ready{link.socket.get(), static_cast<short>(std::is_const_v<Byte> ? POLLOUT : POLLIN), 0};
        if (wait_for({&ready, 1}, std::min(deadline, monotonic_seconds() + seconds_between_checks))) continue;
        if (monotonic_seconds() >= deadline) return delivery::timed_out;
        peer_exited = link.peer && has_exited(*link.peer); // one more pass takes what it sent last
    }
    return delivery::done;
}

template <class Plain>
delivery send_value(const connection& link, const Plain& value, double deadline) {
    return transfer(link, std::span<const std::byte>{std::as_bytes(std::span{&value, 1})}, deadline);
}

template <class Plain>
[[nodiscard]] delivery receive_value(const connection& link, Plain& value, double deadline) {
    return transfer(link, std::span<std::byte>{std::as_writable_bytes(std::span{&value, 1})}, deadline);
}

/// A socket's name inside a folder that is already open and checked. Going through the descriptor means that no one
/// can swap the folder meanwhile, and that its path may be of any length.
class socket_name {
public:
    socket_name(const descriptor& directory, std::string_view name) {
        address_.sun_family = AF_UNIX;
        formatted("/proc/self/fd/{}/{}", directory.get(), name).copy(address_.sun_path, sizeof address_.sun_path - 1);
    }

    [[nodiscard]] descriptor listen() const {
        descriptor socket = open();
        if (::bind(socket.get(), address(), sizeof address_) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) fail();
        return socket;
    }
    /// No socket where no server is listening.
    [[nodiscard]] descriptor connect() const {
        descriptor socket = open();
        return ::connect(socket.get(), address(), sizeof address_) == 0 ? std::move(socket) : descriptor{};
    }

    [[noreturn]] static void fail() {
        throw group_error{"the ranks cannot meet through a local socket: " + errno_text(errno) +
                          ". Mount /proc, allow more open files than local ranks (ulimit -n), and keep "
                          "AFFINITY_MEETING_DIRECTORY on a local file system."};
    }

private:
    [[nodiscard]] static descriptor open() {
        descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
        if (!socket) fail();
        return socket;
    }
    [[nodiscard]] const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }

    sockaddr_un address_{};
};

} // namespace AFFINITY_NAMESPACE::detail
