#pragma once

#include <affinity/transfers/copy_engine.hpp>
#include <affinity/transfers/route_findings.hpp>
#include <affinity/transfers/transfer.hpp>

namespace AFFINITY_NAMESPACE {

enum class route {
    automatic, ///< the faster of the two, by measurement, where direct is safe
    direct,    ///< MPI is handed device pointers
    staged,    ///< through pinned host memory
};

namespace detail {

/// An exchange that the ranks have agreed on, ready to run. Its parts refer to each other, so it stays in place.
template <backend Backend>
struct exchange_plan {
    explicit exchange_plan(MPI_Comm original) : communicator{original} {}

    void run(const lane<Backend>& after) {
        communicator.require_usable();
        if (!engine) return;
        run_state state;
        std::optional<driver_scope> on_device;
        state.on_device([&] {
            if (after.ordinal() != engine->device().ordinal)
                throw wrong_device{formatted("the lane is on GPU {}, but the exchange's buffers are on GPU {}. Pass "
                                             "a lane of that GPU.",
                                             after.ordinal(), engine->device().ordinal)};
            static_cast<void>(on_device.emplace(engine->device()));
            after.synchronize();
            for (const auto& [to, from] : to_self)
                engine->runtime().copy(to.data(), from, to.size(), engine->stream(true));
        });
        complete(transfers, state);
        if (state.failed_peer)
            throw group_error{formatted("rank {} failed during the exchange, so what came from it is not valid. See "
                                        "that rank's error.",
                                        *state.failed_peer)};
    }

    /// Completes `list`, and only then throws this rank's own failure.
    void complete(const transfer_list& list, run_state& state) const {
        poll_until_done(list, state);
        for (const bool sends : {true, false}) {
            const auto drain = [&] { engine->runtime().synchronize_stream(engine->stream(sends)); };
            state.on_device(drain);
            if (state.failure) engine->clean_up(drain); // no copy may outlive the call
        }
        if (state.failure) std::rethrow_exception(state.failure);
    }

    exchange_communicator communicator;
    std::optional<copy_engine<Backend>> engine; ///< only on a rank that moves bytes
    std::vector<std::pair<device_range, const std::byte*>> to_self;
    transfer_list transfers;
    std::map<int, route> routes; ///< by peer
    std::array<std::optional<route_trial>, pair_kinds.size()> trials;
    std::vector<finding> findings;
};

} // namespace detail
} // namespace AFFINITY_NAMESPACE
