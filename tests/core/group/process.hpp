#pragma once

// Ranks as real processes, and ways to wait for their state instead of for a time.

#include "core/system/launches.hpp"
#include "core/system/scratch_folder.hpp"

#include <affinity/core/group/local_group.hpp>

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

namespace support {

/// A forked process with only the given variables. Its result is what `body` returns, or the message that it throws.
class process {
public:
    process(const std::string& words, const std::function<std::string()>& body) {
        std::array<int, 2> ends{};
        REQUIRE(::pipe(ends.data()) == 0);
        output_ = affinity::detail::descriptor{ends[0]};
        const affinity::detail::descriptor input{ends[1]};
        id_ = ::fork();
        if (id_ == 0) run(words, body, input.get());
        REQUIRE(id_ > 0);
    }
    process(const process&) = delete;
    process& operator=(const process&) = delete;
    ~process() { kill(); }

    /// Waits for the process to end.
    std::string result() {
        std::string text;
        for (char next = 0; ::read(output_.get(), &next, 1) == 1;) text += next;
        kill();
        return text;
    }

    void kill() {
        if (id_ <= 0) return;
        ::kill(id_, SIGKILL);
        ::waitpid(std::exchange(id_, 0), nullptr, 0);
    }

    /// Waits until the process has stopped itself.
    void await_stop() const { REQUIRE(::waitpid(id_, nullptr, WUNTRACED) == id_); }
    [[nodiscard]] pid_t id() const { return id_; }
    void resume() const { ::kill(id_, SIGCONT); }

    /// Whether it serves a meeting that `clients` have come to: it has a socket for each, and one that listens.
    [[nodiscard]] bool serves(int clients) const {
        return sockets_of(id_) - sockets_of(::getpid()) == clients + 1 &&
               affinity::detail::read_small_file("/proc/locks").value_or("").find(fmt::format(" WRITE {} ", id_)) !=
                   std::string::npos;
    }

private:
    [[noreturn]] static void run(const std::string& words, const std::function<std::string()>& body, int output) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        ::clearenv();
        affinity::detail::environment variables = variables_of(words);
        for (auto entry = variables.entries.rbegin(); entry != variables.entries.rend(); ++entry)
            ::putenv(entry->data());
        std::string text;
        try {
            text = body();
        } catch (const affinity::group_error& failure) {
            text = fmt::format("group_error: {}", failure.what());
        } catch (const std::exception& failure) {
            text = failure.what();
        }
        ::_exit(::write(output, text.data(), text.size()) < 0 ? 1 : 0);
    }

    static int sockets_of(pid_t id) {
        int count = 0;
        std::error_code gone;
        for (const auto& entry : std::filesystem::directory_iterator{fmt::format("/proc/{}/fd", id), gone})
            count += entry.is_socket(gone) ? 1 : 0;
        return count;
    }

    pid_t id_ = 0;
    affinity::detail::descriptor output_;
};

/// The limit only keeps a broken build from waiting for ever.
inline void await(const std::function<bool()>& condition) {
    const double limit = affinity::detail::monotonic_seconds() + 60;
    while (!condition() && affinity::detail::monotonic_seconds() < limit) ::usleep(2000);
    REQUIRE(affinity::detail::monotonic_seconds() < limit);
}

/// A meeting directory of the test's own.
struct meeting_place : scratch_folder {
    [[nodiscard]] std::string variable() const { return fmt::format(" AFFINITY_MEETING_DIRECTORY={} ", path); }
    [[nodiscard]] std::string rank(int local_rank, int size, std::string_view job = "job") const {
        return variable() + open_mpi(local_rank, size, job);
    }
    [[nodiscard]] std::string named(std::string_view name, int size) const {
        return variable() + fmt::format("AFFINITY_MEETING_NAME={} AFFINITY_LOCAL_SIZE={} ", name, size);
    }
    [[nodiscard]] std::string private_folder() const { return fmt::format("{}/affinity-{}", path, ::geteuid()); }
};

/// One round in which each rank says a letter. Gives them in the order of the local ranks.
inline std::string exchange_letters(affinity::detail::channel& link, char letter) {
    std::string letters(static_cast<std::size_t>(link.size()), '?');
    link.gather_neighbours(std::as_bytes(std::span{&letter, 1}), std::as_writable_bytes(std::span{letters}));
    return letters;
}

/// The body of a rank that meets the others and says `letter`.
inline std::function<std::string()> saying(char letter) {
    return [letter] {
        affinity::local_group ranks;
        auto link = connect(ranks, {});
        return exchange_letters(link, letter);
    };
}

} // namespace support
