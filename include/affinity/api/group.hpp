#pragma once

#include <affinity/api/options.hpp>
#include <affinity/detail/channel.hpp>

#include <concepts>
#include <memory>

// The groups that need no MPI. `connect` gives a group's channel, for the length of one collective call.
namespace AFFINITY_NAMESPACE {
namespace detail {
class socket_transport;
}

/// Ranks that can exchange records and agree: one of the library's groups. For a transport of your own, there is
/// `callback_group`.
template <class Group>
concept group = requires(Group& ranks, const options& settings) {
    requires std::derived_from<decltype(connect(ranks, settings)), detail::channel>;
    requires std::copy_constructible<Group>; // last: asked of a device_context, it would ask this concept again
};

/// The launcher's ranks on this node, which meet through a local socket. With no launcher it is this process alone, or
/// those that give the options' `meeting_name`. A context with no group uses this one.
class local_group {
public:
    friend AFFINITY_CORE detail::gathering_channel connect(local_group& ranks, const options& settings);

private:
    std::shared_ptr<detail::socket_transport> transport_; ///< null before the meeting, and for a process that is alone
    detail::membership member_;
};

/// This process alone, whatever started it.
struct single_process {
    friend AFFINITY_CORE detail::gathering_channel connect(const single_process& ranks, const options& settings);
};

/// A start with no communication, for where nothing may be collective: before `MPI_Init`, or in a library's
/// constructor. The sharing count is an estimate, from what the launcher says about the node's other ranks.
struct from_launcher {
    friend AFFINITY_CORE detail::gathering_channel connect(const from_launcher& ranks, const options& settings);
};

/// Ranks joined by the program's own transport. `all_gather(mine, all)` is called on every rank with equally many
/// bytes, and fills `all` with each rank's in rank order. If it throws, it must do so on every rank.
class callback_group {
public:
    template <std::invocable<std::span<const std::byte>, std::span<std::byte>> AllGather>
    callback_group(int rank, int size, AllGather all_gather)
        : transport_{std::make_shared<transport<AllGather>>(rank, size, std::move(all_gather))} {}

    friend AFFINITY_CORE detail::gathering_channel connect(const callback_group& ranks, const options& settings);

private:
    template <class AllGather>
    struct transport final : detail::all_gatherer {
        transport(int own_rank, int ranks, AllGather function)
            : all_gatherer{own_rank, ranks}, callback{std::move(function)} {}
        void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override { callback(mine, all); }

        AllGather callback;
    };

    std::shared_ptr<detail::all_gatherer> transport_;
};

namespace detail {
[[nodiscard]] AFFINITY_CORE std::vector<callback_group> make_thread_groups(int size);
}

/// A group for each of `size` threads that act as ranks, as on the simulator.
template <std::integral Count>
[[nodiscard]] std::vector<callback_group> thread_groups(Count size) {
    return detail::make_thread_groups(static_cast<int>(size));
}

} // namespace AFFINITY_NAMESPACE
