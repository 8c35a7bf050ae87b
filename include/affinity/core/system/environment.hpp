#pragma once

#include <affinity/core/text/option_table.hpp>

#include <unistd.h>

namespace AFFINITY_NAMESPACE::detail {

/// Environment variables as plain data.
struct environment {
    std::vector<std::string> entries{}; ///< NAME=value

    [[nodiscard]] static environment of_process() {
        environment variables;
        for (char** entry = ::environ; entry != nullptr && *entry != nullptr; ++entry)
            variables.entries.emplace_back(*entry);
        return variables;
    }

    [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const {
        for (const std::string_view entry : entries)
            if (!name.empty() && entry.starts_with(name) && entry.substr(name.size()).starts_with('='))
                return entry.substr(name.size() + 1);
        return std::nullopt;
    }
    [[nodiscard]] bool has(std::string_view name) const { return find(name).has_value(); }
};

/// For variables that may be stale or another program's, where a bad value is no error.
[[nodiscard]] inline std::optional<int> number_if_any(const environment& variables, std::string_view name) {
    return parse_number<int>(variables.find(name).value_or(""));
}

/// Checks one option of the program, then lets its variable override it. An empty variable counts as unset.
inline void resolve_option(options& settings, const option_entry& entry, const environment& variables) {
    set_option(settings, entry, entry.get(settings), "option " + std::string{entry.name});
    const std::string name = variable_name(entry);
    if (const auto value = variables.find(name); value && !trimmed(*value).empty())
        override_option(settings, entry, *value, name);
}

/// The options in force: the program's, checked and overridden by the `AFFINITY_*` variables.
[[nodiscard]] inline options resolved(options settings, const environment& variables) {
    for (const option_entry& entry : option_table) resolve_option(settings, entry, variables);
    return settings;
}

/// The options that say how ranks find each other. They are needed, and so read, before the ranks can agree.
[[nodiscard]] inline options meeting_options(options settings, const environment& variables) {
    for (const option_entry& entry : option_table)
        if (entry.scope == option_scope::meeting) resolve_option(settings, entry, variables);
    return settings;
}

/// The outermost team size in `OMP_NUM_THREADS`; 0 where it gives none.
[[nodiscard]] inline int openmp_threads(const environment& variables) {
    const int threads =
        parse_number<int>(split(variables.find("OMP_NUM_THREADS").value_or(""), ',').front()).value_or(0);
    return threads > 0 && threads <= most_threads ? threads : 0;
}

/// One line for each `AFFINITY_*` variable that means nothing, with the nearest one that does.
[[nodiscard]] inline std::string unknown_variable_warnings(const environment& variables) {
    // Besides the options', those that `affinity exec` sets or reads.
    std::vector<std::string> known{"AFFINITY_SHARING_COUNT",
                                   "AFFINITY_BUDGET_BYTES",
                                   "AFFINITY_ENFORCED_BYTES",
                                   "AFFINITY_ACCOUNT",
                                   "AFFINITY_COUNTED_GPUS",
                                   "AFFINITY_BIND",
                                   "AFFINITY_NIC",
                                   "AFFINITY_ENFORCE",
                                   "AFFINITY_PROGRAM_PICKS",
                                   "AFFINITY_LOG"};
    for (const option_entry& entry : option_table) known.push_back(variable_name(entry));
    std::string warnings;
    for (const std::string_view entry : variables.entries) {
        const std::string_view name = entry.substr(0, entry.find('='));
        if (lower_case(name.substr(0, 9)) != "affinity_" || std::find(known.begin(), known.end(), name) != known.end())
            continue;
        warnings += formatted("affinity: warning: {} is not a variable of affinity, and is ignored. Did you mean {}?\n",
                              printable(name), nearest(name, known));
    }
    return warnings;
}

/// The visibility variables that are set, for quoting. The list of devices comes from the runtime, never from these.
[[nodiscard]] inline std::string visibility_masks(const environment& variables) {
    std::string masks;
    for (const std::string_view name :
         {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"})
        if (const auto value = variables.find(name))
            append_item(masks, " ", formatted("{}=\"{}\"", name, printable(*value, 4096))); // 56 MIG slices fit
    return masks;
}

} // namespace AFFINITY_NAMESPACE::detail
