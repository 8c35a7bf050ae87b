#pragma once

#include <affinity/core/system/file.hpp>
#include <affinity/detail/thread.hpp>

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

namespace AFFINITY_NAMESPACE::detail {

/// Runs a command from PATH, with no shell, and gives the first 4 KiB that it prints on standard output and error.
/// It is killed at `deadline`, a time on `monotonic_seconds`. A command that cannot start or is killed gives the reason
/// in place of its output. The exit status is not used: a program that ignores SIGCHLD cannot have it.
[[nodiscard]] inline std::string command_output(std::vector<std::string> words, double deadline) {
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return errno_text(errno);
    const descriptor output{ends[0]};

    posix_spawn_file_actions_t files{};
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
    ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t child = 0;
    const int refusal = ::posix_spawnp(&child, arguments.front(), &files, nullptr, arguments.data(), ::environ);
    ::posix_spawn_file_actions_destroy(&files);
    ::close(ends[1]);
    if (refusal != 0) return errno_text(refusal);

    std::array<char, 4096> text{};
    std::size_t length = 0;
    bool ended = false;
    while (!ended && length < text.size() && monotonic_seconds() < deadline) {
        pollfd ready{output.get(), POLLIN, 0};
        if (::poll(&ready, 1, 50) <= 0) continue;
        const ssize_t count = ::read(output.get(), &text[length], text.size() - length);
        ended = count == 0;
        if (count > 0) length += static_cast<std::size_t>(count);
    }
    // It has nothing more to give. While it has not been waited for, its number cannot be another process's.
    if (::waitpid(child, nullptr, WNOHANG) == 0) {
        ::kill(child, SIGKILL);
        while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
        }
    }
    return ended || length == text.size() ? std::string{text.data(), length} : "no answer in time";
}

} // namespace AFFINITY_NAMESPACE::detail
