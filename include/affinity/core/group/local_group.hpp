#pragma once

#include <affinity/core/group/socket_transport.hpp>
#include <affinity/core/system/find_launch.hpp>
#include <affinity/core/system/job_key.hpp>

namespace AFFINITY_NAMESPACE {
namespace detail {

[[nodiscard]] inline node_connections meet_launch(const launch& found, const environment& variables,
                                                  const options& settings) {
    const std::string name = job_file_name(job_key(found, variables, settings));
    const bool numbered = found.local_rank && found.numbering == local_numbering::as_given;
    const join_request own{.timeout = settings.timeout,
                           .local_rank = numbered ? *found.local_rank : join_request::any_rank,
                           .size = required_local_size(found)};
    return meet(open_private_directory(settings.meeting_directory), name, own);
}

} // namespace detail

/// The first call is the meeting. Later ones use its connections.
AFFINITY_CORE detail::gathering_channel connect(local_group& ranks, const options& settings) {
    if (ranks.transport_) {
        ranks.transport_->wait_without_limit();
        return {ranks.transport_.get(), ranks.member_};
    }
    const auto variables = detail::environment::of_process();
    const options in_force = meeting_options(settings, variables);
    const detail::launch found = find_launch(variables, in_force);
    const int size = required_local_size(found);
    if (size > 1)
        ranks.transport_ =
            std::make_shared<detail::socket_transport>(meet_launch(found, variables, in_force), size, in_force.timeout);
    ranks.member_ = {.job_rank = found.world_rank.value_or(ranks.transport_ ? ranks.transport_->rank : 0),
                     .whole_job = found.world_size <= size,
                     .partial = found.partial};
    return {ranks.transport_.get(), ranks.member_};
}

} // namespace AFFINITY_NAMESPACE
