#pragma once

// The simulator's calls for streams, events, captures and graphs.

#include <affinity/backends/simulator/call.hpp>

namespace AFFINITY_NAMESPACE {

AFFINITY_CORE simulated::stream_type simulated::create_stream(bool blocking) const {
    const detail::simulated_call call{*process_, "create_stream"};
    return detail::add_object(process_->streams,
                              {process_.get(), process_->use_current_device(), blocking,
                               std::make_shared<detail::simulated_queue>(process_->threads), ++process_->streams_made});
}

AFFINITY_CORE void simulated::destroy_stream(stream_type stream) const {
    std::shared_ptr<detail::simulated_capture> capture; // its work may own buffers, so it is destroyed after the lock
    detail::simulated_call call{*process_, "destroy_stream"};
    call.wait_for(call.known(stream).queue->end());
    capture = call.known(stream).capture;
    if (capture) capture->invalidate("destroy_stream");
    if (capture && capture->origin == stream) process_->stop_capturing(*capture);
    process_->capturing_streams.erase(stream);
    process_->streams.erase(stream);
}

AFFINITY_CORE void simulated::synchronize_stream(stream_type stream) const {
    detail::simulated_call call{*process_, "synchronize_stream"};
    if (stream != nullptr) return call.wait_for(call.end_of(stream));
    call.check_unsafe_call();
    call.use_default_stream();
}

AFFINITY_CORE bool simulated::is_capturing(stream_type stream) const {
    const std::lock_guard lock{process_->mutex};
    if (stream != nullptr && !process_->streams.contains(stream))
        detail::refuse_simulated("is_capturing", "unknown stream");
    if (stream != nullptr) return stream->capture != nullptr;
    return std::any_of(process_->capturing_streams.begin(), process_->capturing_streams.end(),
                       [&](stream_type other) { return other->blocking && other->ordinal == current(); });
}

AFFINITY_CORE std::optional<std::uint64_t> simulated::capture_id(stream_type stream) const {
    const std::lock_guard lock{process_->mutex};
    if (!process_->capturing_streams.contains(stream) || !stream->capture->invalidated_by.empty()) return std::nullopt;
    return stream->capture->id;
}

AFFINITY_CORE void simulated::retain_in_capture(stream_type stream, std::shared_ptr<void> owner) const {
    const detail::simulated_call call{*process_, "retain_in_capture"};
    if (!call.known(stream).capture) call.refuse("the stream is not being captured");
    stream->capture->retained.push_back(std::move(owner));
}

AFFINITY_CORE std::optional<int> simulated::device_of(stream_type stream) const {
    const detail::simulated_call call{*process_, "device_of"};
    return stream != nullptr ? call.known(stream).ordinal : current().value_or(0);
}

AFFINITY_CORE std::optional<std::uint64_t> simulated::stream_id(stream_type stream) const {
    const std::lock_guard lock{process_->mutex};
    return process_->streams.contains(stream) ? std::optional{stream->id} : std::nullopt;
}

AFFINITY_CORE void simulated::submit(stream_type stream, const std::shared_ptr<detail::simulated_work>& work,
                                     bool is_callback) {
    if (stream == nullptr) detail::refuse_simulated("launch", "it needs a stream");
    detail::simulated_call call{*stream->process, "launch"};
    if (call.process.use_current_device() != stream->ordinal)
        call.refuse("the stream is not on the thread's current device");
    call.submit(stream, {work, is_callback});
}

AFFINITY_CORE simulated::held_kernel::held_kernel(stream_type stream) {
    if (stream == nullptr) detail::refuse_simulated("launch", "it needs a stream");
    detail::simulated_call call{*stream->process, "launch"};
    queue_ = std::make_shared<detail::simulated_queue>(call.process.threads, true);
    call.submit(stream, {.awaited = queue_->end()});
}

AFFINITY_CORE void simulated::held_kernel::release() const { queue_->complete(1); }

AFFINITY_CORE bool simulated::held_kernel::is_awaited() const { return queue_->has_blocked_threads(); }

AFFINITY_CORE simulated::event_type simulated::create_event() const {
    const detail::simulated_call call{*process_, "create_event"};
    return detail::add_object(process_->events, {process_->use_current_device()});
}

AFFINITY_CORE void simulated::destroy_event(event_type event) const {
    const detail::simulated_call call{*process_, "destroy_event"};
    process_->events.erase(&call.known(event));
}

AFFINITY_CORE void simulated::record(event_type event, stream_type stream) const {
    detail::simulated_call call{*process_, "record"};
    const int ordinal = call.known(event).ordinal;
    if (ordinal != (stream != nullptr ? call.known(stream).ordinal : process_->use_current_device()))
        call.refuse("the event and the stream are on different devices");
    if (stream == nullptr) {
        call.use_default_stream();
        call.known(event) = {ordinal, true};
    } else if (stream->capture) {
        call.require_valid(*stream->capture);
        *event = {ordinal, true};
        event->captured = true;
        event->capture = stream->capture;
        event->dependencies = stream->dependencies;
    } else {
        *event = {ordinal, true, stream->queue->end()};
    }
}

AFFINITY_CORE void simulated::wait(stream_type stream, event_type event) const {
    std::shared_ptr<detail::simulated_capture> capture;
    detail::simulated_call call{*process_, "wait"};
    capture = call.known(event).capture.lock();
    if (event->captured && !capture && !call.follows_hip())
        call.refuse("the event was last recorded in a capture that has ended");
    if (!event->recorded) return;
    if (stream != nullptr && call.known(stream).capture && stream->capture != capture) {
        if (capture) capture->invalidate("wait");
        if (!capture && call.follows_hip()) return;
        call.refuse_and_invalidate(*stream->capture, "a capture cannot depend on work outside it");
    }
    if (!capture) return call.submit(stream, {.awaited = event->position});
    if (stream == nullptr) call.refuse_and_invalidate(*capture, "the default stream cannot join a capture");
    call.require_valid(*capture);
    process_->capturing_streams.insert(stream);
    stream->capture = capture;
    stream->dependencies.insert(event->dependencies.begin(), event->dependencies.end());
}

AFFINITY_CORE bool simulated::is_done(event_type event) const {
    detail::simulated_call call{*process_, "is_done"};
    return call.poll(call.end_of(event));
}

AFFINITY_CORE void simulated::synchronize_event(event_type event) const {
    detail::simulated_call call{*process_, "synchronize_event"};
    call.wait_for(call.end_of(event));
}

AFFINITY_CORE int simulated::relax_capture() const {
    const detail::simulated_call call{*process_, "relax_capture", detail::simulated_call::failure::never_injected};
    if (!current()) process_->use_current_device();
    return process_->threads->exchange(&detail::simulated_thread_state::capture_mode,
                                       static_cast<std::uint8_t>(capture_mode::relaxed));
}

AFFINITY_CORE void simulated::restore_capture(int mode) const {
    const detail::simulated_call call{*process_, "restore_capture", detail::simulated_call::failure::never_injected};
    process_->threads->exchange(&detail::simulated_thread_state::capture_mode, static_cast<std::uint8_t>(mode));
}

AFFINITY_CORE void simulated::begin_capture(stream_type stream, capture_mode mode) const {
    const detail::simulated_call call{*process_, "begin_capture"};
    if (stream == nullptr) call.refuse("the default stream cannot be captured");
    if (call.known(stream).capture) call.refuse("the stream is already being captured");
    auto capture = std::make_shared<detail::simulated_capture>(
        detail::simulated_capture{stream, mode, ++process_->captures_begun});
    process_->capturing_streams.insert(stream);
    stream->capture = std::move(capture);
}

AFFINITY_CORE simulated::graph_type simulated::end_capture(stream_type stream) const {
    std::shared_ptr<detail::simulated_capture> capture; // its work may own buffers, so it is destroyed after the lock
    const detail::simulated_call call{*process_, "end_capture", detail::simulated_call::failure::never_injected};
    capture = call.known(stream).capture;
    if (!capture) call.refuse("the stream is not being captured");
    if (capture->origin != stream) call.refuse_and_invalidate(*capture, "the capture began on another stream");
    const bool joined = stream->dependencies.size() == capture->steps.size();
    process_->stop_capturing(*capture);
    call.fail_if_asked();
    if (capture->mode != capture_mode::relaxed && capture->thread != std::this_thread::get_id())
        call.refuse("the capture began on another thread, and not in relaxed mode");
    call.require_valid(*capture);
    if (!joined) call.refuse("another stream has captured work that this one has not waited for");
    return detail::add_object(process_->graphs,
                              {stream->ordinal, std::make_shared<detail::simulated_capture>(*capture)});
}

AFFINITY_CORE void simulated::launch(graph_type graph, stream_type stream) const {
    detail::simulated_call call{*process_, "launch"};
    if (stream == nullptr) call.refuse("it needs a stream");
    if (call.known(stream).capture) call.refuse_and_invalidate(*stream->capture, "the stream is being captured");
    if (call.known(graph).ordinal != stream->ordinal) call.refuse("the graph and the stream are on different devices");
    stream->queue->push({.awaited = graph->last_launch}); // a graph's launches never overlap
    for (const detail::simulated_step& step : graph->capture->steps) stream->queue->push(step);
    if (!graph->capture->retained.empty()) stream->queue->push({.kept = graph->capture});
    graph->last_launch = stream->queue->end();
}

AFFINITY_CORE void simulated::destroy_graph(graph_type graph) const {
    std::shared_ptr<detail::simulated_capture> capture; // its work may own buffers, so it is destroyed after the lock
    const detail::simulated_call call{*process_, "destroy_graph"};
    capture.swap(call.known(graph).capture);
    process_->graphs.erase(graph);
}

} // namespace AFFINITY_NAMESPACE
