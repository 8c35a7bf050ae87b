#pragma once

#include <affinity/transfers/mpi_query.hpp>
#include <affinity/transfers/own_endpoint.hpp>
#include <affinity/transfers/setup/draft.hpp>

// The first step: each rank checks its own arguments, and the ranks agree on the route and on MPI's GPU support.
namespace AFFINITY_NAMESPACE::detail {

/// Gives the largest chunk size with which the rings of this rank fit in its pinned memory.
template <backend Backend>
[[nodiscard]] std::size_t list_flows(exchange_draft<Backend>& draft) {
    std::vector<std::size_t> sizes;
    for (const bool sends : {false, true})
        for (const auto& [peer, with] : draft.peers) {
            flow data{peer, sends};
            for (const message& next : sends ? with.sends : with.receives) data.add({next.data, next.bytes});
            if (peer == draft.rank() || data.bytes == 0) continue;
            sizes.push_back(data.bytes);
            draft.flows.push_back({std::move(data)});
        }
    return chunk_within_pinned_limit(sizes, draft.tuning.chunk_bytes);
}

template <backend Backend>
void validate_arguments(exchange_draft<Backend>& draft, std::span<const outgoing> sends,
                        std::span<const incoming> receives) {
    enum vote : std::size_t { least_route, greatest_route_negated, chunk_bytes, rank_without_support };
    const auto requested = static_cast<std::int64_t>(draft.requested);
    std::array<std::int64_t, 4> votes{requested, -requested, 0, no_rank};
    mpi_support support;
    draft.ranks.run(
        [&] {
            draft.peers = sort_messages(sends, receives, draft.ranks.link.size(), MPI_PROC_NULL);
            const std::optional<int> index = device_of_buffers(draft.gpu, draft.peers);
            draft.own = own_endpoint(draft.gpu, draft.rank(), index);
            draft.ranks.name_host(draft.own.record.hostname);
            if (index)
                static_cast<void>(draft.on_device.emplace(draft.plan.engine.emplace(draft.gpu, *index).device()));
            votes[chunk_bytes] = static_cast<std::int64_t>(list_flows(draft));
            support = draft.tuning.support ? *draft.tuning.support : query_mpi_support<Backend>();
            if (draft.flows.empty() || support.takes_device_pointers == mpi_support::answer::yes) return;
            if (draft.requested == route::direct)
                throw usage_error{formatted("route::direct needs an MPI that takes device pointers, and the answer "
                                            "is {}. Pass route::automatic, which stages where it must.",
                                            support)};
            votes[rank_without_support] = draft.rank();
        },
        votes);
    if (votes[least_route] != -votes[greatest_route_negated])
        throw usage_error{"the ranks ask for different routes. Pass the same on all."};
    draft.tuning.chunk_bytes = static_cast<std::size_t>(votes[chunk_bytes]);
    draft.mpi_takes_device_pointers = votes[rank_without_support] == no_rank;
    if (!draft.mpi_takes_device_pointers)
        draft.plan.findings.push_back(
            support.obstacle.value_or(support_differs_finding(static_cast<int>(votes[rank_without_support]))));
}

} // namespace AFFINITY_NAMESPACE::detail
