#pragma once

#include <affinity/core/group/agreement.hpp>
#include <affinity/transfers/direct_transfer.hpp>
#include <affinity/transfers/exchange_plan.hpp>
#include <affinity/transfers/mpi_support.hpp>
#include <affinity/transfers/staged_transfer.hpp>

#include <chrono>

// What the steps of an exchange's set-up pass on to each other.
namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] inline std::int64_t steady_nanoseconds() {
    return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

/// The exchange's constants, and what it takes from the system. Only tests and benchmarks change them.
struct exchange_tuning {
    std::size_t chunk_bytes = 2 * mib;
    std::size_t small_bytes = 64 * kib;
    std::size_t largest_message = gib;
    std::size_t trial_chunks = 16; ///< how much of each flow is timed
    int trial_rounds = 5;
    std::optional<mpi_support> support{};
    std::int64_t (*clock)() = steady_nanoseconds;
    host_region (*attach)(const region_handle&, std::size_t) = host_region::attach;
};

/// In a vote for the lowest rank that something is true of, a rank that it is not true of gives this.
inline constexpr std::int64_t no_rank = INT64_MAX;

/// A flow, and what has been decided about it so far.
template <backend Backend>
struct planned_flow {
    flow data;
    pairing pair{};
    route chosen = route::staged;
    std::shared_ptr<pinned_ring<Backend>> ring{};

    [[nodiscard]] bool is_within_node() const { return pair.kind != pair_kind::other_node; }
};

template <backend Backend>
struct exchange_draft {
    const device_context<Backend>& gpu;
    agreement& ranks;
    exchange_plan<Backend>& plan;
    const route requested;
    exchange_tuning tuning;

    std::optional<driver_scope> on_device{};
    std::map<int, traffic> peers{};
    endpoint own{};
    std::vector<planned_flow<Backend>> flows{};          ///< receives first, so that they are posted first
    bool mpi_takes_device_pointers = false;              ///< on every rank that moves bytes
    std::array<bool, pair_kinds.size()> kinds_to_time{}; ///< the same on all ranks

    [[nodiscard]] int rank() const { return ranks.link.rank(); }

    [[nodiscard]] bool has_both_routes(const planned_flow<Backend>& next) const {
        return requested == route::automatic && mpi_takes_device_pointers && !next.pair.is_blocked();
    }

    /// `data` is the flow itself, or a sample of it.
    [[nodiscard]] std::unique_ptr<flow_transfer> make_transfer(const planned_flow<Backend>& next, const flow& data,
                                                               route way) const {
        if (way == route::direct)
            return std::make_unique<direct_transfer<Backend>>(*plan.engine, plan.communicator, data, tuning.small_bytes,
                                                              tuning.largest_message);
        return std::make_unique<staged_transfer<Backend>>(*plan.engine, plan.communicator, data, next.ring,
                                                          tuning.chunk_bytes);
    }
};

} // namespace AFFINITY_NAMESPACE::detail
