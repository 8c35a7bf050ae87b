#pragma once

#include <affinity/core/placement/record_fields.hpp>
#include <affinity/core/system/file.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The number after `key` at the start of a line, as in /proc/meminfo and a cgroup's memory.stat.
[[nodiscard]] inline std::optional<std::size_t> keyed_number(std::string_view text, std::string_view key) {
    for (const std::string_view line : split(text, '\n')) {
        if (!line.starts_with(key)) continue;
        const std::string_view value = trimmed(line.substr(key.size()));
        return parse_number<std::size_t>(value.substr(0, value.find(' ')));
    }
    return std::nullopt;
}

struct cgroup_layout {
    std::string_view controller, mount, limit, usage, reclaimable;
};

inline constexpr std::array cgroup_layouts{
    cgroup_layout{"", "/sys/fs/cgroup", "/memory.max", "/memory.current", "inactive_file "},
    cgroup_layout{"memory", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
                  "total_inactive_file "},
};

struct cgroup_folder {
    const cgroup_layout* layout;
    std::string path;
};

/// From the text of /proc/self/cgroup: the process's memory cgroups and all above them, innermost first.
[[nodiscard]] inline std::vector<cgroup_folder> memory_cgroups(std::string_view memberships) {
    std::vector<cgroup_folder> folders;
    for (const std::string_view line : split(memberships, '\n')) {
        const std::vector<std::string_view> fields = split(line, ':');
        if (fields.size() < 3) continue;
        const std::vector<std::string_view> controllers = split(fields[1], ',');
        const std::string_view own = line.substr(fields[0].size() + fields[1].size() + 2);
        // A path that climbs is outside the cgroup namespace, so nothing that is mounted here is above it.
        if (!own.starts_with('/') || (std::string{own} + '/').find("/../") != std::string::npos) continue;
        for (const cgroup_layout& layout : cgroup_layouts) {
            if (std::find(controllers.begin(), controllers.end(), layout.controller) == controllers.end()) continue;
            for (std::string_view path = own == "/" ? "" : own;; path = path.substr(0, path.rfind('/'))) {
                folders.push_back({&layout, formatted("{}{}", layout.mount, path)});
                if (path.empty()) break;
            }
        }
    }
    return folders;
}

inline void add_cgroup_limit(std::vector<memory_limit>& limits, const cgroup_layout& layout,
                             const std::string& folder) {
    const auto read = [&](std::string_view name) { return read_small_file(folder + std::string{name}).value_or(""); };
    const auto limit = parse_number<std::size_t>(read(layout.limit));
    struct stat status {};
    if (!limit || *limit > largest_size || ::stat(folder.c_str(), &status) != 0) return;
    const std::size_t used = minus_or_zero(parse_number<std::size_t>(read(layout.usage)).value_or(0),
                                           keyed_number(read("/memory.stat"), layout.reclaimable).value_or(0));
    // The inode names a cgroup even from containers, which each see their own as the root.
    limits.push_back({formatted("cgroup {}", status.st_ino), minus_or_zero(*limit, used)});
}

/// What the host has available, and what each limited cgroup above this process has.
[[nodiscard]] inline std::vector<memory_limit> host_memory_limits(const std::string& root = "") {
    std::vector<memory_limit> limits;
    if (const auto kibibytes = keyed_number(read_small_file(root + "/proc/meminfo").value_or(""), "MemAvailable:"))
        limits.push_back({"host", std::min(*kibibytes, largest_size / kib) * kib});
    for (const cgroup_folder& folder : memory_cgroups(read_small_file(root + "/proc/self/cgroup").value_or("")))
        add_cgroup_limit(limits, *folder.layout, root + folder.path);
    return limits;
}

} // namespace AFFINITY_NAMESPACE::detail
