#pragma once

#include <affinity/core/group/gathering_channel.hpp>
#include <affinity/core/system/find_launch.hpp>

// The groups that need no communication.
namespace AFFINITY_NAMESPACE {

AFFINITY_CORE detail::gathering_channel connect(const single_process& /*ranks*/, const options& settings) {
    detail::membership member;
    try {
        const auto variables = detail::environment::of_process();
        member.partial = launch_of_process(variables, meeting_options(settings, variables)).local_size != 1;
    } catch (const bad_option&) {
        member.partial = true; // it opted out, so a launcher that cannot be read is no error
    }
    return {nullptr, member};
}

AFFINITY_CORE detail::gathering_channel connect(const from_launcher& /*ranks*/, const options& settings) {
    const auto variables = detail::environment::of_process();
    const detail::launch found = find_launch(variables, meeting_options(settings, variables));
    if (!found.local_rank) throw bad_option{"from_launcher needs a local rank. Set AFFINITY_LOCAL_RANK."};
    const int size = required_local_size(found);
    return {nullptr,
            {.job_rank = std::max(found.world_rank.value_or(0), *found.local_rank),
             .whole_job = found.world_size <= size,
             .partial = found.partial,
             .estimated = size > 1}};
}

} // namespace AFFINITY_NAMESPACE
