#pragma once

#include <affinity/api/options.hpp>
#include <affinity/core/text/option_values.hpp>

namespace AFFINITY_NAMESPACE::detail {

inline constexpr std::size_t longest_option_value = 1 * mib;

/// `rank` and `node` options shape the plan, and so are kept in snapshots.
enum class option_scope { rank, node, process, meeting };

/// One option as a field, a variable, a flag and a snapshot key.
struct option_entry {
    std::string_view name;
    option_scope scope;
    std::string_view value_name; ///< for help text; empty for a switch
    std::string_view help;
    void (*set)(options&, std::string_view); ///< empty text sets the default
    std::string (*get)(const options&);
};

template <auto Field, auto Read>
[[nodiscard]] constexpr option_entry option(std::string_view name, option_scope scope, std::string_view value_name,
                                            std::string_view help) {
    return {name,
            scope,
            value_name,
            help,
            [](options& settings, std::string_view text) {
                if (text.empty()) {
                    settings.*Field = options{}.*Field;
                } else {
                    settings.*Field = Read(text);
                }
            },
            [](const options& settings) { return value_text(settings.*Field); }};
}

// clang-format off
inline constexpr std::array option_table{
    option<&options::devices, read_device_count>("devices", option_scope::rank, "N",
        "devices for each rank, or all (1)"),
    option<&options::spread, read_switch>("spread", option_scope::rank, "",
        "take more devices where the node has some to spare"),
    option<&options::gpu, read_gpu_choice>("gpu", option_scope::rank, "LIST",
        "explicit ordinals: ranks split by ':', threads by ','"),
    option<&options::threads, read_count<0, most_threads>>("threads", option_scope::rank, "N",
        "threads for each rank (OMP_NUM_THREADS)"),
    option<&options::weights, read_weights>("weights", option_scope::rank, "LIST",
        "relative shares by local rank, as in 2,1,1"),
    option<&options::quota, read_sizes>("quota", option_scope::rank, "SIZES",
        "each rank's share, as a size or a percentage of the whole GPU, or a list by local rank"),
    option<&options::sharing, read_switch>("sharing", option_scope::node, "",
        "whether ranks may share a device (on)"),
    option<&options::headroom, read_size>("headroom", option_scope::node, "SIZE",
        "memory left out of each budget (5%, at least 1 GiB, at most 12.5%)"),
    option<&options::headroom_per_thread, read_size>("headroom_per_thread", option_scope::node, "SIZE",
        "more headroom for each thread on the device"),
    option<&options::fraction, read_fraction>("fraction", option_scope::node, "F",
        "part of the share that the budget may use (1)"),
    option<&options::cap, read_size>("cap", option_scope::node, "SIZE",
        "upper limit on each budget"),
    option<&options::integrated, read_switch>("integrated", option_scope::node, "",
        "override whether devices share the host's memory"),
    option<&options::any_gpu, read_switch>("any_gpu", option_scope::node, "",
        "also use display cards, integrated GPUs and busy GPUs"),
    option<&options::claims, read_switch>("claims", option_scope::process, "",
        "count your other launches on the node, and be counted by them (on)"),
    option<&options::adopt_device, read_switch>("adopt_device", option_scope::process, "",
        "keep the device that the program has already chosen"),
    option<&options::reserve, read_switch>("reserve", option_scope::process, "",
        "take the whole budget from the driver at start-up"),
    option<&options::pinned_limit, read_size>("pinned_limit", option_scope::process, "SIZE",
        "pinned memory for the whole node, as a size or a percentage of host memory"),
    option<&options::blocking_streams, read_switch>("blocking_streams", option_scope::process, "",
        "order lane streams with the legacy default stream (on)"),
    option<&options::check, read_switch>("check", option_scope::process, "",
        "check lanes at every use, and poison freed blocks"),
    option<&options::report, read_switch>("report", option_scope::process, "",
        "print the job's map to standard error at start-up"),
    option<&options::report_peak, read_switch>("report_peak", option_scope::process, "",
        "print each rank's peak memory to standard error at exit"),
    option<&options::snapshot, read_text>("snapshot", option_scope::process, "FILE",
        "save the job's snapshot at start-up"),
    option<&options::launcher, read_text>("launcher", option_scope::meeting, "NAME",
        "the launcher whose variables are read, or none (the innermost)"),
    option<&options::local_rank, read_count<0, most_local_ranks - 1>>("local_rank", option_scope::meeting, "N",
        "this rank's number on the node, where no launcher gives it"),
    option<&options::local_size, read_count<1, most_local_ranks>>("local_size", option_scope::meeting, "N",
        "ranks on this node, where no launcher gives it"),
    option<&options::meeting_name, read_text>("meeting_name", option_scope::meeting, "NAME",
        "meet by this name instead of the job id"),
    option<&options::meeting_directory, read_text>("meeting_directory", option_scope::meeting, "DIR",
        "where ranks without MPI meet (/tmp)"),
    option<&options::timeout, read_seconds>("timeout", option_scope::meeting, "SECONDS",
        "how long to wait for the node's other ranks (60)"),
};
// clang-format on

[[nodiscard]] constexpr bool shapes_plan(const option_entry& entry) {
    return entry.scope == option_scope::rank || entry.scope == option_scope::node;
}

[[nodiscard]] inline std::string variable_name(const option_entry& entry) {
    std::string name = "AFFINITY_";
    for (const char letter : entry.name) name += letter == '_' ? letter : static_cast<char>(letter - 'a' + 'A');
    return name;
}

/// Null when there is no such option. Letter case, and '-' for '_', make no difference.
[[nodiscard]] inline const option_entry* find_option(std::string_view name) {
    std::string key = lower_case(trimmed(name));
    std::replace(key.begin(), key.end(), '-', '_');
    for (const option_entry& entry : option_table)
        if (entry.name == key) return &entry;
    return nullptr;
}

/// Env files and container specs hand quotes through as they were typed.
[[nodiscard]] inline std::string_view unquoted(std::string_view text) {
    text = trimmed(text);
    const bool is_quoted = text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
    return is_quoted ? trimmed(text.substr(1, text.size() - 2)) : text;
}

/// Sets one option from text. An error calls it by `source`: the variable, flag or field that the user wrote.
inline void set_option(options& settings, const option_entry& entry, std::string_view text, std::string_view source) {
    try {
        if (text.size() > longest_option_value) throw bad_option{"a value cannot be over 1 MiB long."};
        entry.set(settings, text = unquoted(text));
    } catch (const bad_option& failure) {
        throw bad_option{formatted("{}={}: {}", source, in_quotes(text), failure.what())};
    }
}

/// Sets one option over the program's own. A rank that needs no device, such as a leader, is never given one.
inline void override_option(options& settings, const option_entry& entry, std::string_view text,
                            std::string_view source) {
    const bool needs_none = settings.devices == 0;
    set_option(settings, entry, text, source);
    if (needs_none) settings.devices = 0;
}

} // namespace AFFINITY_NAMESPACE::detail
