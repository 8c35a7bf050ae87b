#pragma once

#include <affinity/api/error.hpp>
#include <affinity/core/text/text.hpp>

namespace AFFINITY_NAMESPACE::detail {

inline constexpr int most_devices = 1024; ///< that one rank may see

/// RELION's `--gpu` value: a group of ordinals for each rank, an entry of the group for each thread.
/// No groups means automatic.
using gpu_choice = std::vector<std::vector<int>>;

/// RELION takes "0:1:" as wholly automatic, which is rarely what its author meant.
[[nodiscard]] inline bool ends_in_empty_group(std::string_view text) { return trimmed(text).ends_with(':'); }

[[nodiscard]] inline gpu_choice parse_gpu_choice(std::string_view text) {
    text = trimmed(text);
    if (text.empty() || text == "-1" || lower_case(text) == "auto") return {};
    const bool automatic = ends_in_empty_group(text);
    gpu_choice groups;
    for (const std::string_view group : split(text, ':')) {
        if (automatic && trimmed(group).empty()) continue;
        groups.emplace_back();
        for (const std::string_view entry : split(group, ',')) {
            if (trimmed(entry).empty())
                throw bad_option{"an entry is empty. Give every entry a GPU number, as in 0,1:2,3, or leave the "
                                 "whole value empty for automatic placement."};
            const auto ordinal = parse_number<int>(entry);
            if (!ordinal || *ordinal < 0 || *ordinal >= most_devices)
                throw bad_option{in_quotes(entry) + " is not a GPU number. Separate ranks with ':' and a rank's "
                                                    "threads with ',', as in 0,1:2,3."};
            groups.back().push_back(*ordinal);
        }
    }
    return automatic ? gpu_choice{} : groups;
}

/// One rank's group of `text`, as a value of its own. `gpu_rank` counts only the job's ranks that want a GPU.
[[nodiscard]] inline std::string own_gpu_group(std::string_view text, std::size_t gpu_rank) {
    const gpu_choice groups = parse_gpu_choice(text);
    return groups.empty() ? std::string{text} : joined(groups[gpu_rank % groups.size()]);
}

} // namespace AFFINITY_NAMESPACE::detail
