#pragma once

#include "invocation.hpp"

#include <affinity/core/placement/plan.hpp>

// Where results and errors go, and the exit status that goes with them.
namespace affinity::command {

enum exit_status : int { valid_plan = 0, no_valid_plan = 1, bad_input = 2, cannot_run = 126, not_found = 127 };

/// Throws `bad_option` if standard output does not take it all.
void print(std::string_view text);

/// Writes the files and prints the result that `call` asks for. `suffix` is added to the names of the files.
[[nodiscard]] exit_status present(const detail::job_plan& plan, const invocation& call, const std::string& suffix = "");

/// Says what went wrong; under `--json`, a job that could not start still gets a plan object.
void present_failure(const std::exception& failure, const invocation& call);

[[nodiscard]] inline exit_status status_of(const std::exception& failure) {
    const bool users =
        dynamic_cast<const bad_option*>(&failure) != nullptr || dynamic_cast<const usage_error*>(&failure) != nullptr;
    return users ? bad_input : no_valid_plan;
}

} // namespace affinity::command
