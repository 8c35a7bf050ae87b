#pragma once

#include <affinity/group/meeting.hpp>
#include <affinity/system/job_key.hpp>

#include <memory>

namespace AFFINITY_NAMESPACE {

/// The launcher's ranks on this node, who meet through a local socket, with no MPI. With no launcher it is this
/// process alone, or those that give the options' `meeting_name`. A context with no group uses this one.
class local_group {
public:
    friend detail::gathering_channel connect(local_group& ranks, const options& wishes) {
        if (ranks.meeting_) {
            ranks.meeting_->wait_without_limit();
        } else {
            ranks.meet(wishes);
        }
        return {ranks.meeting_.get(), ranks.member_};
    }

private:
    void meet(const options& given) {
        const auto variables = detail::environment::of_process();
        const options wishes = meeting_options(given, variables);
        const detail::launch found = detect_launch(variables, wishes);
        const int size = required_local_size(found);
        if (size > 1) {
            const std::string name = detail::job_file_name(job_key(found, variables, wishes));
            const detail::greeting own{
                .timeout = wishes.timeout, .seat = found.local_rank.value_or(detail::greeting::any_seat), .size = size};
            meeting_ = std::make_shared<detail::meeting>(
                detail::meet(detail::open_private_directory(wishes.meeting_directory), name, own), size,
                wishes.timeout);
        }
        member_ = {.job_rank = found.world_rank.value_or(meeting_ ? meeting_->rank : 0),
                   .whole_job = found.world_size <= size};
    }

    std::shared_ptr<detail::meeting> meeting_;
    detail::membership member_;
};

} // namespace AFFINITY_NAMESPACE
