#pragma once

#include "invocation.hpp"
#include "snapshot_file.hpp"

#include <affinity/adapters/switches.hpp>
#include <affinity/runtime/startup.hpp>

#include <cstdlib>

// What `show` and `exec` both do before start-up.
namespace affinity::command {

/// Flags reach the library, and the program of `exec`, as its variables.
inline void export_settings(const invocation& call) {
    for (const option_value& setting : call.settings) // an empty variable would count as unset, not as the default
        ::setenv(variable_name(*setting.entry).c_str(), trimmed(setting.text).empty() ? "''" : setting.text.c_str(), 1);
}

/// Collective. This rank's process on the machine of a snapshot.
[[nodiscard]] inline simulated simulated_rank(channel& link, const std::string& path, const simulation& behaviour) {
    std::optional<simulated> process;
    agreement{link}.run([&] {
        snapshot job = load_snapshot(path);
        const std::size_t described = job.ranks.size();
        const auto started = static_cast<std::size_t>(std::max(link.size(), link.member.job_rank + 1));
        if (started > described)
            throw bad_option{fmt::format("{} describes {}, but {} were started. Start fewer, or describe more.",
                                         printable(path, 300), counted(described, "rank"), started)};
        if (started < described && link.rank() == 0 && link.member.whole_job)
            std::fputs(fmt::format("affinity: warning: {} describes {}, but the job has {}, so the rest are left out. "
                                   "`affinity plan` shows them all.\n",
                                   printable(path, 300), counted(described, "rank"), started)
                           .c_str(),
                       stderr);
        process = simulated_machine{std::move(job), behaviour}.process(link.member.job_rank);
    });
    return *process;
}

/// Collective. Calls `use(runtime, wishes)` with the backend that `call` asks for.
template <class Use>
auto with_backend(channel& link, const invocation& call, const simulation& behaviour, Use use) {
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
