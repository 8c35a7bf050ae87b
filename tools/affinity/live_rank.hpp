#pragma once

#include "exports.hpp"
#include "snapshot_reader.hpp"

#include <affinity/all.hpp>
#include <affinity/core/runtime/startup.hpp>
#include <enforce/preload.hpp>

#include <cstdlib>

// What the commands that run on a node have in common.
namespace affinity::command {

/// Flags reach the library, and the program of `exec`, as its variables.
inline void export_settings(const invocation& call) {
    for (const option_value& setting : call.settings) // an empty variable would count as unset, not as the default
        ::setenv(detail::variable_name(*setting.entry).c_str(),
                 detail::trimmed(setting.text).empty() ? "''" : setting.text.c_str(), 1);
}

/// One of the libraries that are installed with the command. Throws if it is missing.
[[nodiscard]] inline std::filesystem::path own_library(std::string_view name) {
    return enforce::find_library(name, std::filesystem::read_symlink("/proc/self/exe"), AFFINITY_ENFORCE_DIRECTORY);
}

/// The node's topology, if a flag needs it. hwloc itself would pass over a broken `HWLOC_XMLFILE`.
[[nodiscard]] inline std::optional<topology> topology_for(const invocation& call) {
    if (!call.topology_file.empty()) return load_topology(call.topology_file);
    if (!call.bind && !call.nic) return std::nullopt;
    return load_topology(std::string{detail::environment::of_process().find("HWLOC_XMLFILE").value_or("")});
}

/// Adds the NICs that the user has chosen, and what the topology knows. A simulated rank that names no CPUs has the
/// real ones if `on_real_cpus`.
inline void complete_record(rank_record& record, const std::optional<topology>& node, bool on_real_cpus) {
    if (record.nics.empty()) record.nics = nics_named_in(detail::environment::of_process());
    if (!node) return;
    if (on_real_cpus && record.cpus.empty()) record.cpus = detail::cpu_list_text(detail::allowed_cpus());
    locate_rank(record, *node);
}

/// `--devices` says how many GPUs a rank has, with none to spare.
[[nodiscard]] inline bool keeps_spares() {
    return detail::unquoted(detail::environment::of_process().find("AFFINITY_DEVICES").value_or("")).empty();
}

/// The cores and NICs that `call` asks for; none where the GPUs have no valid plan.
[[nodiscard]] inline host_plan plan_host_of(const detail::node_plan& plan, const topology& node,
                                            const invocation& call) {
    if (plan.first_error() != nullptr) return {};
    return plan_host(node, host_request_for(plan, node, call.bind, call.nic, keeps_spares()));
}

/// Collective. This rank's process on the machine of a snapshot.
[[nodiscard]] inline simulated simulated_rank(detail::channel& link, const std::string& path, simulation behaviour) {
    behaviour.claims_in_meeting_directory = true;
    std::optional<simulated> process;
    detail::agreement{link}.run([&] {
        snapshot job = load_snapshot(path);
        const std::size_t described = job.ranks.size();
        const auto started = static_cast<std::size_t>(std::max(link.size(), link.member.job_rank + 1));
        if (started > described)
            throw bad_option{fmt::format("{} describes {}, but {} were started. Start fewer, or describe more.",
                                         detail::printable(path, 300), detail::counted(described, "rank"), started)};
        if (started < described && link.rank() == 0 && link.member.whole_job)
            std::fputs(fmt::format("affinity: warning: {} describes {}, but the job has {}, so the rest are left out. "
                                   "`affinity plan` shows them all.\n",
                                   detail::printable(path, 300), detail::counted(described, "rank"), started)
                           .c_str(),
                       stderr);
        process = simulated_machine{std::move(job), behaviour}.process(link.member.job_rank);
    });
    return *process;
}

/// Collective. Calls `use(runtime, settings)` with the backend that `call` asks for.
template <class Use>
auto with_backend(detail::channel& link, const invocation& call, const simulation& behaviour, Use use) {
    if (!call.simulate.empty()) {
        const simulated runtime = simulated_rank(link, call.simulate, behaviour);
        return use(runtime, runtime.record().wishes);
    }
#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
    default_backend runtime;
    return use(runtime, options{});
#else
    throw no_device{"this affinity was built with no GPU toolkit, so it sees no GPU. Build it with "
                    "-DAFFINITY_CLI_BACKEND=cuda or hip, or pass --simulate FILE."};
#endif
}

} // namespace affinity::command
