#pragma once

// Defines all that simulated.hpp declares. This file has what only tests use: machines, faults and counts.

#include <affinity/backends/simulator/memory_calls.hpp>
#include <affinity/backends/simulator/stream_calls.hpp>

namespace AFFINITY_NAMESPACE {
namespace detail {

/// A rank that sees all of a node's GPUs. The processes of one launch share them.
[[nodiscard]] inline simulated simulated_node(int gpus, std::size_t bytes_each) {
    rank_record record{.hostname = "simulated-node"};
    for (int ordinal = 0; ordinal < gpus; ++ordinal)
        record.devices.push_back({.ordinal = ordinal,
                                  .uuid = formatted("GPU-5111{:04x}", ordinal),
                                  .pci = formatted("{:04x}:{:x}7:00.0", ordinal / 8, ordinal % 8 + 1),
                                  .name = "simulated GPU",
                                  .total_bytes = bytes_each});
    return simulated_machine{snapshot{{record}}}.process(0);
}

} // namespace detail

AFFINITY_CORE simulated_machine::simulated_machine(snapshot job, const simulation& behaviour)
    : hardware_{std::make_shared<detail::simulated_hardware>(std::move(job), behaviour)} {}

AFFINITY_CORE simulated simulated_machine::process(int rank) const {
    if (rank < 0 || static_cast<std::size_t>(rank) >= hardware_->ranks.size())
        throw usage_error{
            detail::formatted("the simulated machine has {}, so there is no rank {}. Start fewer ranks, or "
                              "describe more.",
                              detail::counted(hardware_->ranks.size(), "rank"), rank)};
    return simulated{std::make_shared<detail::simulated_process>(hardware_, static_cast<std::size_t>(rank))};
}

AFFINITY_CORE simulated::simulated() : simulated{detail::simulated_node(2, 16 * detail::gib)} {}

AFFINITY_CORE void simulated::fail_call(std::size_t nth, std::string_view member) const {
    const std::lock_guard lock{process_->mutex};
    process_->failing_call = member;
    process_->calls_until_failure = nth;
}

AFFINITY_CORE std::size_t simulated::calls() const {
    const std::lock_guard lock{process_->mutex};
    return process_->calls;
}

AFFINITY_CORE std::size_t simulated::calls_from_callbacks() const {
    const std::lock_guard lock{process_->mutex};
    return process_->calls_from_callbacks;
}

AFFINITY_CORE bool simulated::has_context(int ordinal) const {
    const std::lock_guard lock{process_->mutex};
    return process_->has_context(ordinal);
}

AFFINITY_CORE int simulated::contexts_on(int ordinal) const { return process_->usage(ordinal).contexts; }

AFFINITY_CORE std::size_t simulated::used_bytes(int ordinal) const {
    const std::lock_guard lock{process_->mutex};
    return detail::minus_or_zero(process_->used_bytes(ordinal), process_->hardware->behaviour.context_bytes);
}

AFFINITY_CORE std::size_t simulated::live_objects() const {
    const std::lock_guard lock{process_->mutex};
    return process_->allocations.size() + process_->streams.size() + process_->events.size() + process_->graphs.size();
}

AFFINITY_CORE const rank_record& simulated::record() const { return process_->record; }
AFFINITY_CORE const detail::node_reader& simulated::node() const { return process_->node; }

} // namespace AFFINITY_NAMESPACE
