#pragma once

#include <affinity/group/channel.hpp>
#include <affinity/group/roll_call.hpp>
#include <affinity/group/socket.hpp>

#include <sys/file.h>

namespace AFFINITY_NAMESPACE::detail {

/// How long a guest waits beyond its deadline, so that it hears from the host who is missing.
inline constexpr double guest_grace = 2;

/// One rank's connections once all have met. The host has one to each other seat; a guest has one, to the host.
struct seat_at_meeting {
    int seat = 0;
    int host_seat = 0;
    std::vector<descriptor> sockets{};
};

/// The first rank to lock the meeting's file hosts it, so any rank's absence can be named. The kernel drops a dead
/// host's lock, which makes whatever files it left harmless.
class meeting_host {
public:
    meeting_host(const descriptor& directory, const std::string& name, const greeting& own)
        : directory_{directory}, lock_name_{name + ".lock"}, name_{name}, present_{own} {
        ::unlinkat(directory_.get(), name_.c_str(), 0);
        sockets_.push_back(socket_name{directory, name}.listen());
    }
    meeting_host(const meeting_host&) = delete;
    meeting_host& operator=(const meeting_host&) = delete;
    ~meeting_host() {
        ::unlinkat(directory_.get(), name_.c_str(), 0);
        ::unlinkat(directory_.get(), lock_name_.c_str(), 0);
    }

    [[nodiscard]] seat_at_meeting run(double deadline) {
        double timeout = present_.front().timeout;
        const auto size = static_cast<std::size_t>(present_.front().size);
        std::vector<pollfd> watched;
        while (present_.size() < size) {
            watched.clear();
            for (const descriptor& socket : sockets_) watched.push_back({socket.get(), POLLIN, 0});
            if (!wait_for(watched, deadline)) fail(absence_text(present_, timeout));
            // A seated guest says nothing, so one that stirs has died. Its seat is free again.
            for (auto guest = static_cast<std::ptrdiff_t>(watched.size()) - 1; guest > 0; --guest) {
                if (watched[static_cast<std::size_t>(guest)].revents == 0) continue;
                sockets_.erase(sockets_.begin() + guest);
                present_.erase(present_.begin() + guest);
            }
            if (watched.front().revents != 0) admit(deadline, timeout);
        }
        const std::vector<int> seats = seating(present_);
        seat_at_meeting own{seats.front(), seats.front(), std::vector<descriptor>(size)};
        for (std::size_t guest = 1; guest < size; ++guest) {
            send_value(sockets_[guest], answer{.seat = seats[guest], .host_seat = own.seat}, deadline);
            own.sockets[static_cast<std::size_t>(seats[guest])] = std::move(sockets_[guest]);
        }
        return own;
    }

private:
    /// The meeting ends with the patience of its least patient rank, so that all hear who is missing.
    void admit(double& deadline, double& timeout) {
        descriptor guest{::accept4(sockets_.front().get(), nullptr, nullptr, SOCK_CLOEXEC)};
        if (!guest && (errno == EMFILE || errno == ENFILE)) socket_name::fail();
        greeting next;
        if (!guest || receive_value(guest, next, deadline) != delivery::done) return;
        sockets_.push_back(std::move(guest));
        if (const std::string problem = objection(present_, next); !problem.empty()) fail(problem);
        present_.push_back(next);
        const double its_deadline = monotonic_seconds() + next.seconds_left;
        if (its_deadline >= deadline) return;
        deadline = its_deadline;
        timeout = next.timeout;
    }

    [[noreturn]] void fail(const std::string& problem) {
        for (const descriptor& guest : std::span{sockets_}.subspan(1)) send_value(guest, answer::refusal(problem), 0);
        throw group_error{problem};
    }

    const descriptor& directory_;
    std::string lock_name_;
    std::string name_;
    std::vector<greeting> present_;   ///< the host first
    std::vector<descriptor> sockets_; ///< the listener, then one for each guest
};

/// Waits until all `own.size` ranks have come to the meeting called `name`. It is then closed and its files are gone,
/// so the name is free for the next one.
[[nodiscard]] inline seat_at_meeting meet(const descriptor& directory, const std::string& name, greeting own) {
    const double deadline = monotonic_seconds() + own.timeout;
    do {
        own.seconds_left = std::max(deadline - monotonic_seconds(), 0.0);
        const descriptor lock{
            ::openat(directory.get(), (name + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)};
        const bool locked = lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0;
        if (!lock || (!locked && errno != EWOULDBLOCK)) socket_name::fail();
        if (locked && is_linked(lock)) return meeting_host{directory, name, own}.run(deadline);
        descriptor host = socket_name{directory, name}.connect();
        answer heard;
        if (host && send_value(host, own, deadline) == delivery::done &&
            receive_value(host, heard, deadline + guest_grace) == delivery::done) {
            heard.require_success();
            if (heard.seat < 0 || heard.seat >= own.size || heard.seat == heard.host_seat) break;
            seat_at_meeting seated{heard.seat, heard.host_seat};
            seated.sockets.push_back(std::move(host));
            return seated;
        }
        constexpr timespec nap{0, 1000000}; // the host is not listening yet, has just finished, or has died
        ::nanosleep(&nap, nullptr);
    } while (monotonic_seconds() < deadline + guest_grace);
    throw group_error{fmt::format("the rank that hosts the node's meeting did not answer within {} s. Look for a "
                                  "stopped process of this job, or pass affinity::single_process{{}} to work alone.",
                                  own.timeout)};
}

/// All-gathers through the host of a meeting. A rank that dies or stalls becomes the same error on the others.
class meeting final : public all_gatherer {
public:
    meeting(seat_at_meeting own, int ranks, double timeout)
        : all_gatherer{own.seat, ranks}, own_{std::move(own)}, timeout_{timeout} {}

    /// After start-up ranks may reach a collective call hours apart, so only a death ends the wait.
    void wait_without_limit() { timeout_ = never; }

    void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override {
        if (own_.sockets.empty()) throw group_error{"the node's meeting has already failed. Make a new context."};
        const double deadline = monotonic_seconds() + timeout_;
        try {
            if (own_.seat == own_.host_seat) return host_round(mine, all, deadline);
            // Twice the time-out: the host may come late, and then wait for a third rank.
            guest_round(mine, all, deadline + timeout_);
        } catch (...) {
            own_.sockets.clear(); // they are out of step, and closing them tells whoever still waits
            throw;
        }
    }

private:
    [[nodiscard]] std::string loss_text(int seat, delivery how) const {
        if (how == delivery::late)
            return fmt::format("local rank {} did not answer within {} s. If it is only slow, raise AFFINITY_TIMEOUT.",
                               seat, timeout_);
        return fmt::format("local rank {} left in the middle of a collective call. See its own output for the cause.",
                           seat);
    }

    void guest_round(std::span<const std::byte> mine, std::span<std::byte> all, double deadline) const {
        const descriptor& host = own_.sockets.front();
        // A failed send shows in the answer, which may say why.
        if (send_value(host, mine.size(), deadline) == delivery::done)
            static_cast<void>(transfer(host, mine, deadline));
        answer heard;
        delivery result = receive_value(host, heard, deadline);
        if (result == delivery::done) heard.require_success();
        if (result == delivery::done) result = transfer(host, all, deadline);
        if (result != delivery::done) throw group_error{loss_text(own_.host_seat, result)};
    }

    void host_round(std::span<const std::byte> mine, std::span<std::byte> all, double deadline) {
        for (int seat = 0; seat < size; ++seat) {
            const descriptor& guest = own_.sockets[static_cast<std::size_t>(seat)];
            const std::span<std::byte> piece = all.subspan(static_cast<std::size_t>(seat) * mine.size(), mine.size());
            if (seat == rank) {
                std::copy(mine.begin(), mine.end(), piece.begin());
                continue;
            }
            std::size_t length = 0;
            delivery result = receive_value(guest, length, deadline);
            if (result == delivery::done && length != mine.size())
                fail(fmt::format("local rank {} is in another call. Make collective calls in one order on all ranks.",
                                 seat));
            if (result == delivery::done) result = transfer(guest, piece, deadline);
            if (result != delivery::done) fail(loss_text(seat, result));
        }
        // A guest that dies from here on is found in the next round.
        const double last = deadline + timeout_;
        for (descriptor& guest : own_.sockets)
            if (guest && (send_value(guest, answer{}, last) != delivery::done ||
                          transfer(guest, std::span<const std::byte>{all}, last) != delivery::done))
                guest = descriptor{};
    }

    [[noreturn]] void fail(const std::string& problem) {
        for (const descriptor& guest : own_.sockets)
            if (guest) send_value(guest, answer::refusal(problem), 0);
        throw group_error{problem};
    }

    seat_at_meeting own_;
    double timeout_;
};

} // namespace AFFINITY_NAMESPACE::detail
