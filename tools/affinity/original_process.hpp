#pragma once

#include "device_mask.hpp"

#include <affinity/core/system/node.hpp>

#include <fcntl.h>
#include <sched.h>

#include <csignal>

namespace affinity::command {

/// What a program inherits from the process that it replaces, as it was before a GPU runtime could change it.
class process_state {
public:
    process_state() : variables_{detail::environment::of_process()}, descriptors_{open_descriptors()} {
        for (int signal = 1; signal < NSIG; ++signal) ::sigaction(signal, nullptr, &action_of(signal));
        ::pthread_sigmask(SIG_SETMASK, nullptr, &blocked_);
        ::sched_getaffinity(0, sizeof cpus_, cpus_.data());
    }

    [[nodiscard]] const detail::environment& variables() const { return variables_; }

    void restore_cpus() const { ::sched_setaffinity(0, sizeof cpus_, cpus_.data()); }

    /// The program inherits this descriptor too.
    void keep(int file) { descriptors_.push_back(file); }

    /// Restores all but the CPUs, and executes `words`, searching PATH. Gives `errno` if it cannot.
    [[nodiscard]] int replace_process(std::vector<std::string> words, std::span<const exported> exports) {
        for (const exported& next : exports) {
            std::erase_if(variables_.entries,
                          [&](const std::string& entry) { return entry.starts_with(next.name + '='); });
            variables_.entries.push_back(next.name + '=' + next.value);
        }
        for (const int file : open_descriptors())
            if (std::find(descriptors_.begin(), descriptors_.end(), file) == descriptors_.end())
                ::fcntl(file, F_SETFD, FD_CLOEXEC);
        for (int signal = 1; signal < NSIG; ++signal) {
            struct sigaction now {};
            // Setting an unchanged action again could discard a signal that is pending.
            if (::sigaction(signal, nullptr, &now) == 0 && now.sa_handler != action_of(signal).sa_handler)
                ::sigaction(signal, &action_of(signal), nullptr);
        }
        ::pthread_sigmask(SIG_SETMASK, &blocked_, nullptr);
        ::execvpe(words.front().c_str(), c_strings(words).data(), c_strings(variables_.entries).data());
        return errno;
    }

private:
    [[nodiscard]] struct sigaction& action_of(int signal) { return actions_.at(static_cast<std::size_t>(signal)); }

    [[nodiscard]] static std::vector<char*> c_strings(std::vector<std::string>& texts) {
        std::vector<char*> pointers;
        for (std::string& text : texts) pointers.push_back(text.data());
        pointers.push_back(nullptr);
        return pointers;
    }

    [[nodiscard]] static std::vector<int> open_descriptors() {
        std::vector<int> files;
        for (const std::string& name : detail::folder_entries("/proc/self/fd")) {
            const int file = detail::parse_number<int>(name).value_or(-1);
            if (::fcntl(file, F_GETFD) != -1) files.push_back(file); // the listing's own is closed again
        }
        return files;
    }

    detail::environment variables_;
    std::vector<int> descriptors_;
    std::array<struct sigaction, NSIG> actions_{};
    sigset_t blocked_{};
    std::array<cpu_set_t, detail::most_cpus / CPU_SETSIZE> cpus_{};
};

} // namespace affinity::command
