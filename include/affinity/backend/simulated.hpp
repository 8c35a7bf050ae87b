#pragma once

#include <affinity/backend/simulator/backend.hpp>

namespace AFFINITY_NAMESPACE {

/// A backend with no GPU, for testing: one rank of a `simulated_machine`. Copies are the same rank.
/// Its "device" memory is host memory, which work on its streams may read and write.
class simulated : public detail::simulated_backend {
public:
    /// What `lane::blas()` points to. Launch the work that stands in for a BLAS call on its `stream`.
    using blas_handle = detail::simulated_blas_handle;

    /// A rank that sees both GPUs of a built-in node, with 16 GiB each.
    simulated() : simulated{std::make_shared<detail::simulated_hardware>(built_in_node(), simulation{}), 0} {}

    /// The simulator's kernel launch: `work` runs in the stream's order, and as late as possible. It may not call
    /// the backend. As on a GPU, the calling thread must be on the stream's device.
    template <std::invocable Work>
    static void launch(stream_type stream, Work work) {
        if (stream == nullptr) detail::simulated_process::refuse("launch", "it needs a stream");
        const auto call = stream->process->enter("launch");
        if (stream->process->touch() != stream->ordinal)
            detail::simulated_process::refuse("launch", "the stream is not on the thread's current device");
        stream->enqueue(std::move(work));
    }

    /// Makes the `nth` call from now fail, once; with a name, the `nth` call of that member. 0 calls it off.
    void fail_call(std::size_t nth, std::string_view member = "") const {
        const detail::holding locked{process_->lock};
        process_->failing_call = member;
        process_->calls_until_failure = nth;
    }
    [[nodiscard]] std::size_t calls() const {
        const detail::holding locked{process_->lock};
        return process_->calls;
    }
    [[nodiscard]] bool has_context(int ordinal) const {
        const detail::holding locked{process_->lock};
        return process_->has_context(ordinal);
    }
    /// How many ranks of the whole machine have a context on this rank's device `ordinal`.
    [[nodiscard]] int contexts_on(int ordinal) const { return process_->account(ordinal).contexts; }
    /// What this rank has taken of the device, beyond its context.
    [[nodiscard]] std::size_t used_bytes(int ordinal) const {
        const detail::holding locked{process_->lock};
        return detail::minus_or_zero(process_->used_bytes(ordinal), process_->hardware->behaviour.context_bytes);
    }
    /// Allocations, pinned ranges, streams and events that are alive, for finding leaks.
    [[nodiscard]] std::size_t live_objects() const {
        const detail::holding locked{process_->lock};
        return process_->allocations.size() + process_->streams.size() + process_->events.size();
    }
    /// The record that this rank plays. Start-up takes its host, boot id, NUMA nodes and memory limits from it.
    [[nodiscard]] const rank_record& record() const { return process_->record; }
    using simulated_backend::record;

private:
    friend class simulated_machine;

    simulated(std::shared_ptr<detail::simulated_hardware> machine, std::size_t rank)
        : simulated_backend{std::make_shared<detail::simulated_process>(std::move(machine), rank)} {}

    [[nodiscard]] static snapshot built_in_node() {
        snapshot job;
        job.ranks.emplace_back().hostname = "simulated-node";
        for (int ordinal = 0; ordinal < 2; ++ordinal)
            job.ranks[0].devices.push_back({.ordinal = ordinal,
                                            .uuid = fmt::format("GPU-5111000{}", ordinal),
                                            .pci = fmt::format("0000:{}7:00.0", ordinal + 1),
                                            .name = "simulated GPU",
                                            .total_bytes = 16 * detail::gib});
        return job;
    }
};

/// Simulated nodes and devices, laid out as in a snapshot. Its `free_bytes` is what is free before any context exists.
class simulated_machine {
public:
    explicit simulated_machine(snapshot job, const simulation& behaviour = {})
        : hardware_{std::make_shared<detail::simulated_hardware>(std::move(job), behaviour)} {}

    /// A new process that plays the `rank`-th record, in rank order.
    [[nodiscard]] simulated process(int rank) const {
        if (rank < 0 || static_cast<std::size_t>(rank) >= hardware_->ranks.size())
            throw usage_error{fmt::format("the simulated machine has {}, so there is no rank {}. Start fewer ranks, or "
                                          "describe more.",
                                          detail::counted(hardware_->ranks.size(), "rank"), rank)};
        return {hardware_, static_cast<std::size_t>(rank)};
    }

private:
    std::shared_ptr<detail::simulated_hardware> hardware_;
};

template <>
struct detail::blas_of<simulated> {
    using type = simulated::blas_handle*;
    static constexpr std::string_view name = "simulated BLAS";
    static constexpr std::size_t charge = simulated::blas_bytes;

    static type create(simulated::stream_type stream) {
        if (stream == nullptr) simulated_process::refuse("create_handle", "it needs a stream");
        simulated_process& process = *stream->process;
        const auto call = process.enter("create_handle");
        auto owned = std::make_unique<simulated::blas_handle>();
        type handle = owned.get();
        process.handles.emplace(handle, std::move(owned));
        try {
            *handle = {stream, process.allocate(charge), &process};
            if (handle->workspace == nullptr) simulated_process::refuse("create_handle", "the device is full");
        } catch (...) {
            process.handles.erase(handle);
            throw;
        }
        return handle;
    }
    static void destroy(type handle) {
        simulated_process& process = *handle->process;
        const holding locked{process.lock};
        process.deallocate(handle->workspace);
        process.handles.erase(handle);
    }
    static simulated::stream_type stream_of(type handle) { return handle->stream; }
};

} // namespace AFFINITY_NAMESPACE
