#pragma once

#include "properties.hpp"

#include <affinity/core/system/host_memory.hpp>
#include <affinity/core/system/job_key.hpp>

// What launchers and the kernel say.
namespace fuzz {

/// One NAME=value on each line.
inline void launcher_variables(std::string_view text) {
    environment variables;
    for (const std::string_view line : split(text, '\n')) variables.entries.emplace_back(line);
    MUST(is_safe_to_show(unknown_variable_warnings(variables) + visibility_masks(variables)));
    MUST(openmp_threads(variables) >= 0);
    const auto wishes = accepted([&] { return resolved({}, variables); });
    const auto found = wishes ? accepted([&] { return detect_launch(variables, *wishes); }) : std::nullopt;
    if (!found) return;
    const int size = accepted([&] { return required_local_size(*found); }).value_or(most_local_ranks);
    MUST(size >= 1 && size <= most_local_ranks);
    MUST(found->local_rank ? *found->local_rank >= 0 && *found->local_rank < size : !wishes->meeting_name.empty());
    MUST(found->world_rank.value_or(0) >= 0 && found->world_rank < found->world_size.value_or(INT32_MAX));
    MUST(!found->world_size || found->local_size <= found->world_size);
    // With no word from the options, a process that no launcher matches is alone only if no size says otherwise.
    if (found->by == nullptr && wishes->launcher.empty() && !wishes->local_size)
        for (const std::string_view name : {"PMI_SIZE", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"})
            MUST(!variables.has(name) || number_if_any(variables, name) == 1);
}

inline void cpu_list(std::string_view text) {
    const std::vector<int> cpus = parse_cpu_list(text);
    MUST(cpus.empty() || (cpus.front() >= 0 && cpus.back() < most_cpus));
    MUST(std::adjacent_find(cpus.begin(), cpus.end(), std::greater_equal{}) == cpus.end());
    MUST(parse_cpu_list(number_ranges(cpus, SIZE_MAX)) == cpus);
}

/// The text as /proc/self/cgroup, /proc/meminfo and /proc/PID/stat.
inline void kernel_text(std::string_view text) {
    for (const cgroup_folder& folder : memory_cgroups(text)) {
        MUST(folder.path.starts_with(folder.layout->mount));
        MUST((folder.path + '/').find("/../") == std::string::npos);
    }
    constexpr std::string_view key = "MemAvailable:";
    if (const auto number = keyed_number(text, key))
        MUST(text.find(key) != std::string_view::npos && text.find(std::to_string(*number)) != std::string_view::npos);
    if (const auto status = parse_process_status(text))
        MUST(text.find(std::to_string(status->id.start_time), text.rfind(')') + 1) != std::string_view::npos);
}

} // namespace fuzz
