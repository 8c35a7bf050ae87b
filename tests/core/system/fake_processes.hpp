#pragma once

#include "launches.hpp"
#include "scratch_folder.hpp"

namespace support {

struct terminal_state {
    int group = 1;
    int session = 1;
    int terminal = 0;
};

/// Writes a process's files under `root`/proc. Its start time is 100 times its number.
inline void add_process(const scratch_folder& root, int process, int parent, const std::string& words,
                        terminal_state state = {}) {
    root.write(fmt::format("/proc/{}/stat", process),
               fmt::format("{0} (a) b) S {1} {2} {3} {4} -1 0 0 0 0 0 0 0 0 0 20 0 1 0 {0}00 4096 1", process, parent,
                           state.group, state.session, state.terminal));
    std::string entries;
    for (const std::string& entry : variables_of(words).entries) entries += entry + '\0';
    root.write(fmt::format("/proc/{}/environ", process), entries);
}

} // namespace support
