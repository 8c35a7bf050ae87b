#pragma once

#include "output.hpp"

#include <affinity/detail/channel.hpp>

#include <functional>

// All that needs MPI lies in a module, so that the command starts where the build's MPI is absent.
namespace affinity::command {

/// What the module calls in the command.
struct show_steps {
    exit_status (*show)(detail::channel& link, const invocation& call, const std::function<void()>& afterwards);
    void (*print)(std::string_view text);
};

struct mpi_module {
    static constexpr const char* file = "libaffinity_show_mpi.so";
    static constexpr const char* symbol = "affinity_mpi_module";

    const char* family;
    /// Nothing if this process has no job of the module's MPI to join.
    std::optional<exit_status> (*show)(const invocation& call, const show_steps& steps);
};

} // namespace affinity::command
