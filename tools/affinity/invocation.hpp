#pragma once

#include <affinity/core/system/environment.hpp>

namespace affinity::command {

/// "affinity 1.2.0".
[[nodiscard]] inline std::string release_name() {
    return fmt::format("affinity {}.{}.{}", AFFINITY_VERSION_MAJOR, AFFINITY_VERSION_MINOR, AFFINITY_VERSION_PATCH);
}

/// Bits, so that a flag can name the commands that take it.
enum verb : unsigned { no_verb = 0, show_verb = 1, plan_verb = 2, exec_verb = 4, top_verb = 8 };

/// The ordinal that a program takes, modulo the number of devices that it sees.
enum class program_picks { zero, local_rank, rank };

/// A job of identical nodes, described by a few flags.
struct what_if {
    std::optional<int> nodes{};          ///< 1 by default
    std::optional<int> ranks_per_node{}; ///< one for each GPU by default
    std::optional<int> gpus_per_node{};  ///< the topology's by default, or else 4
    std::optional<std::size_t> memory{}; ///< the topology's by default, or else 80 GiB
    std::optional<bool> sees_all{};      ///< true by default
    std::optional<bool> exclusive{};

    bool operator==(const what_if&) const = default;
};

/// One of the library's options, as a flag or a variable gave it. The text has been checked.
struct option_value {
    const detail::option_entry* entry;
    std::string text;
};

/// What the command line asks for.
struct invocation {
    verb action = no_verb;
    std::string help{}; ///< the text to print, if that is all
    bool version = false;
    bool json = false;
    bool strict = false;
    bool all = false;
    bool no_mpi = false;
    bool transfers = false;
    bool keep_peers = false;
    bool virtual_local_rank = false;
    bool bind = false;
    bool nic = false;
    bool enforce = false;
    std::optional<program_picks> picks{};
    std::string log{};
    std::string topology_file{};
    std::string svg{};
    std::string save{};
    std::string simulate{};
    what_if shape{};
    std::vector<option_value> settings{};
    std::vector<std::string> operands{}; ///< the snapshot of `plan`, or the program of `exec` and its arguments
};

/// `variables` give the defaults of some flags. `words` are without the command's own name. All that follows `--`, or
/// the program of `exec`, is taken as it is. Every mistake is a `bad_option`.
[[nodiscard]] invocation parse_arguments(std::span<const std::string_view> words, const detail::environment& variables);

} // namespace affinity::command
