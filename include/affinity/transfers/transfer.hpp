#pragma once

#include <affinity/transfers/exchange_communicator.hpp>

#include <exception>
#include <utility>

namespace AFFINITY_NAMESPACE::detail {

/// The state of one run. A rank whose device fails still sends and receives every message, so that none hangs.
/// What it sends is then empty, which a valid message never is.
struct run_state {
    std::exception_ptr failure{};
    std::optional<int> failed_peer{};
    bool progress = false;

    /// Runs a step on the device, unless one has failed.
    template <class Step>
    void on_device(Step step) {
        try {
            if (!failure) step();
        } catch (...) {
            failure = std::current_exception();
        }
    }

    [[nodiscard]] std::span<const std::byte> unless_failed(std::span<const std::byte> bytes) const {
        return failure ? std::span<const std::byte>{} : bytes;
    }

    /// Whether a receive is complete.
    [[nodiscard]] bool has_arrived(MPI_Request& request, int peer) {
        const std::optional<std::size_t> bytes = exchange_communicator::received_size(request);
        if (bytes == 0U) failed_peer = peer;
        return bytes.has_value();
    }
};

/// Moves one flow in each run. It never waits for a peer, so a rank's flows cannot block each other.
class flow_transfer {
public:
    virtual ~flow_transfer() = default;

    virtual void start(run_state& run) = 0;
    /// Does what can be done now. True once only copies on the engine's streams are left.
    [[nodiscard]] virtual bool advance(run_state& run) = 0;
};

using transfer_list = std::vector<std::unique_ptr<flow_transfer>>;

inline void poll_until_done(const transfer_list& transfers, run_state& run) {
    for (const auto& next : transfers) next->start(run);
    polling_backoff polling;
    for (bool done = false; !done; polling.note(std::exchange(run.progress, false))) {
        done = true;
        for (const auto& next : transfers) done &= next->advance(run);
    }
}

} // namespace AFFINITY_NAMESPACE::detail
