#pragma once

#include <affinity/core/system/claim_file.hpp>

#include <csignal>
#include <cstdio>
#include <dirent.h>

// Whether a live claim counts. `exec` cannot know what its program will do, so others look. Only the C library is used.
namespace AFFINITY_NAMESPACE::detail {

/// 0 where it is not known. Process ids mean something only within one.
[[nodiscard]] inline std::uint64_t own_pid_namespace() {
    struct stat status {};
    return ::stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

/// Whether `holds(path)` for an entry of /proc/`pid`/`folder`, or the folder cannot be read.
template <class Holds>
[[nodiscard]] bool any_process_entry(unsigned long pid, const char* folder, Holds holds) {
    std::array<char, 320> path{};
    std::snprintf(path.data(), path.size(), "/proc/%lu/%s", pid, folder);
    DIR* entries = ::opendir(path.data());
    bool found = entries == nullptr;
    while (const dirent* entry = found ? nullptr : ::readdir(entries)) {
        std::snprintf(path.data(), path.size(), "/proc/%lu/%s/%s", pid, folder, entry->d_name);
        found = entry->d_name[0] != '.' && holds(path.data());
    }
    if (entries != nullptr) ::closedir(entries);
    return found;
}

/// False only if neither the process nor one of its descendants has a GPU's device file open.
[[nodiscard]] inline bool may_use_gpu(unsigned long pid, int depth = 0) {
    const auto is_gpu = [](const char* path) {
        std::array<char, 16> target{};
        const auto is = [&](const char* name) { return std::strncmp(target.data(), name, std::strlen(name)) == 0; };
        return ::readlink(path, target.data(), target.size() - 1) > 0 &&
               (is("/dev/nv") || is("/dev/kfd") || is("/dev/dri") || is("/dev/dxg"));
    };
    const auto has_user_below = [&](const char* task) {
        std::array<char, 336> path{};
        std::snprintf(path.data(), path.size(), "%s/children", task);
        std::FILE* children = std::fopen(path.data(), "re");
        bool found = children == nullptr;
        for (std::array<char, 16> child{}; !found && std::fscanf(children, "%15s", child.data()) == 1;)
            found = may_use_gpu(std::strtoul(child.data(), nullptr, 10), depth + 1);
        if (children != nullptr) std::fclose(children);
        return found;
    };
    return depth > 16 || any_process_entry(pid, "fd", is_gpu) || any_process_entry(pid, "task", has_user_below);
}

/// Whether the process of a claim is alive; nothing where it cannot be seen from here.
[[nodiscard]] inline std::optional<bool> is_alive(const claim_slot& slot, std::uint64_t own_namespace) {
    if (slot.pid_namespace != own_namespace || own_namespace == 0) return std::nullopt;
    return ::kill(static_cast<pid_t>(slot.pid), 0) == 0 || errno != ESRCH;
}

/// Whether the slot is of an `exec` whose program is seen to run. That may have closed the lock's descriptor.
[[nodiscard]] inline bool is_running_launch(const claim_slot& slot) {
    return slot.is_from_exec() && is_alive(slot, own_pid_namespace()) == true;
}

enum class claim_activity { ended, idle, active };

/// Judges the claims of one reading. It looks into only so many programs, and takes the others to be active.
class activity_judge {
public:
    static constexpr std::size_t idle_after = 60'000'000; ///< microseconds

    [[nodiscard]] claim_activity of(const claim_slot& slot) {
        if (!slot.is_from_exec()) return claim_activity::active;
        const std::optional<bool> alive = is_alive(slot, namespace_);
        if (alive == false) return claim_activity::ended; // what the program left running has inherited its lock
        if (slot.kind == claim_kind::spare) return claim_activity::idle;
        if (now_ < slot.since + idle_after) return claim_activity::active;
        // Where memory is counted, a process that uses the GPU has a claim of its own.
        const bool is_idle = slot.is_counted != 0 || (alive && looks_left_-- > 0 && !may_use_gpu(slot.pid));
        return is_idle ? claim_activity::idle : claim_activity::active;
    }

private:
    std::uint64_t namespace_ = own_pid_namespace();
    std::size_t now_ = monotonic_microseconds();
    int looks_left_ = 32;
};

} // namespace AFFINITY_NAMESPACE::detail
