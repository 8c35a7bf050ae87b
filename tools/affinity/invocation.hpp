#pragma once

#include <affinity/core/option_table.hpp>

namespace affinity::command {

using namespace detail;

/// Bits, so that a flag can name the commands that take it.
enum verb : unsigned { no_verb = 0, show_verb = 1, plan_verb = 2, exec_verb = 4 };

/// A job of alike nodes, described by a few flags.
struct what_if {
    int nodes = 1;
    std::optional<int> ranks_per_node{}; ///< one for each GPU by default
    int gpus_per_node = 4;
    std::size_t memory = 80 * gib;
    bool sees_all = true;
    bool exclusive = false;
};

/// One of the library's options, as a flag or a variable gave it. The text has been checked.
struct option_value {
    const option_entry* entry;
    std::string text;
};

/// What the command line asks for.
struct invocation {
    verb action = no_verb;
    bool help = false;
    bool version = false;
    bool json = false;
    bool strict = false;
    bool all = false;
    bool no_mpi = false;
    bool transfers = false;
    bool keep_peers = false;
    std::string svg{};
    std::string save{};
    std::string simulate{};
    std::optional<what_if> imagined{};
    std::vector<option_value> settings{};
    std::vector<std::string> operands{}; ///< the snapshot of `plan`, or the program of `exec` and its arguments
};

} // namespace affinity::command
