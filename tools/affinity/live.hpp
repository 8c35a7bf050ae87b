#pragma once

#include "output.hpp"

// The commands that run inside a job. They are all that touches a GPU runtime.
namespace affinity::command {

[[nodiscard]] exit_status show(const invocation& call);

/// Returns only if it cannot run the program.
[[nodiscard]] exit_status exec(const invocation& call);

/// On a terminal it returns only after a failure.
[[nodiscard]] exit_status top(const invocation& call);

/// "GPU backend: CUDA; MPI: Open MPI; hwloc: 2.9.0".
[[nodiscard]] std::string build_description();

} // namespace affinity::command
