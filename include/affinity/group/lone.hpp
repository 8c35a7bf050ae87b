#pragma once

#include <affinity/group/channel.hpp>

// The groups that talk to nobody.
namespace AFFINITY_NAMESPACE {

/// This process alone, whatever started it.
struct single_process {
    friend detail::gathering_channel connect(const single_process& /*group*/, const options& wishes) {
        detail::membership member;
        try {
            const auto variables = detail::environment::of_process();
            member.partial = detect_launch(variables, meeting_options(wishes, variables)).local_size != 1;
        } catch (const bad_option&) {
            member.partial = true; // it opted out, so a launcher that cannot be read is no error
        }
        return {nullptr, member};
    }
};

/// A start from the launcher's variables alone, for where nothing may be collective: before `MPI_Init`, or in a
/// library's constructor. The sharing count is an estimate, which takes the node's ranks to see the same devices.
struct from_launcher {
    friend detail::gathering_channel connect(const from_launcher& /*group*/, const options& wishes) {
        const auto variables = detail::environment::of_process();
        const detail::launch found = detect_launch(variables, meeting_options(wishes, variables));
        if (!found.local_rank)
            throw bad_option{"a start that talks to nobody needs a local rank. Set AFFINITY_LOCAL_RANK."};
        const int size = required_local_size(found);
        return {nullptr,
                {.job_rank = std::max(found.world_rank.value_or(0), *found.local_rank),
                 .whole_job = found.world_size <= size,
                 .estimated = size > 1}};
    }
};

} // namespace AFFINITY_NAMESPACE
