#pragma once

// Stream capture and graphs: what is captured, and which calls invalidate a capture.

#include "fixtures.hpp"

#include <functional>

namespace conformance {

template <rig Rig>
constexpr bool is_hip = Rig::threads_start_on_device_0;

template <class Step>
[[nodiscard]] bool is_refused(Step step) {
    try {
        step();
        return false;
    } catch (const affinity::backend_error&) {
        return true;
    }
}

/// Ends the stream's capture, and gives whether it was still valid.
template <rig Rig>
[[nodiscard]] bool capture_survives(const Rig& tested, typename Rig::backend::stream_type stream) {
    const bool survives = !is_refused([&] { tested.runtime.destroy_graph(tested.runtime.end_capture(stream)); });
    CHECK_FALSE(tested.runtime.is_capturing(stream));
    CHECK_FALSE(tested.has_pending_error());
    return survives;
}

/// Calls to make beside a capture of `first`, and the objects that they make or destroy.
template <rig Rig>
struct calls_beside_capture : with_streams<Rig> {
    using blas = affinity::detail::blas_of<typename Rig::backend>;
    using named_calls = std::vector<std::pair<std::string, std::function<void()>>>;

    calls_beside_capture() { this->runtime.record(this->event, this->second); }
    ~calls_beside_capture() {
        for (void* block : blocks) this->runtime.deallocate(block);
        for (void* block : pinned_blocks) this->runtime.deallocate_pinned(block);
        for (const auto handle : handles) blas::destroy(handle);
    }

    /// Whether `call` fails, and whether the capture survives it.
    std::pair<bool, bool> outcome(const std::function<void()>& call, capture_mode of_capture, capture_mode of_thread,
                                  bool on_capturing_thread) {
        if (blocks.empty()) blocks.push_back(this->runtime.allocate(4 * mib));
        if (pinned_blocks.empty()) pinned_blocks.push_back(this->runtime.allocate_pinned(kib));
        bool refused = false;
        const auto make_call = [&] {
            this->runtime.make_current(this->binding);
            const int old_mode = this->runtime.relax_capture();
            this->runtime.restore_capture(static_cast<int>(of_thread));
            refused = is_refused(call);
            this->runtime.restore_capture(old_mode);
        };
        this->begin_capture(this->first, of_capture);
        this->runtime.fill(this->memory, std::byte{1}, kib, this->first);
        on_capturing_thread ? make_call() : on_new_thread(make_call);
        static_cast<void>(this->has_pending_error()); // a library's failure stays pending
        return {refused, capture_survives<Rig>(*this, this->first)};
    }

    std::vector<void*> blocks;
    std::vector<void*> pinned_blocks;
    std::vector<typename blas::type> handles;

    const named_calls unsafe{
        {"allocate", [this] { blocks.push_back(this->runtime.allocate(4 * mib)); }},
        {"deallocate", [this] { this->runtime.deallocate(blocks.back()), blocks.pop_back(); }},
        {"allocate_pinned", [this] { pinned_blocks.push_back(this->runtime.allocate_pinned(kib)); }},
        {"deallocate_pinned",
         [this] { this->runtime.deallocate_pinned(pinned_blocks.back()), pinned_blocks.pop_back(); }},
        {"synchronize_stream", [this] { this->runtime.synchronize_stream(this->second); }},
        {"synchronize_event", [this] { this->runtime.synchronize_event(this->event); }},
        {"is_done", [this] { static_cast<void>(this->runtime.is_done(this->event)); }},
        {"creating a handle", [this] { handles.push_back(blas::create(this->second)); }}};
    const named_calls safe{
        {"free_memory", [this] { static_cast<void>(this->runtime.free_memory()); }},
        {"home_of", [this] { static_cast<void>(this->runtime.home_of(this->memory)); }},
        {"device_of", [this] { static_cast<void>(this->runtime.device_of(this->first)); }},
        {"incarnation", [this] { CHECK(this->runtime.incarnation(this->binding) == incarnation); }},
        {"create_stream", [this] { this->runtime.destroy_stream(this->runtime.create_stream(true)); }},
        {"create_event", [this] { this->runtime.destroy_event(this->runtime.create_event()); }},
        {"fill", [this] { this->runtime.fill(this->memory, std::byte{2}, kib, this->second); }},
        {"record", [this] { this->runtime.record(this->event, this->second); }},
        {"wait", [this] { this->runtime.wait(this->second, this->event); }}};
    const named_calls never_allowed{
        {"synchronize_device", [this] { this->runtime.synchronize_device(); }},
        {"synchronize_stream on the capture", [this] { this->runtime.synchronize_stream(this->first); }}};
    const named_calls only_under_hip{
        {"waiting for an event outside", [this] { this->runtime.wait(this->first, this->event); }}};
    const std::uint64_t incarnation = this->runtime.incarnation(this->binding);
};

/// `is_forbidden(of_capture, of_thread, on_capturing_thread)` says where the calls fail and invalidate the capture.
template <rig Rig, class Rule>
void check_in_every_mode(calls_beside_capture<Rig>& tested,
                         const typename calls_beside_capture<Rig>::named_calls& calls, Rule is_forbidden) {
    constexpr capture_mode modes[] = {capture_mode::global, capture_mode::thread_only, capture_mode::relaxed};
    for (const auto& named : calls) {
        std::string seen; // for each case: refused or allowed, then invalidated or spared
        std::string expected;
        for (const bool on_capturing_thread : {false, true})
            for (const capture_mode of_capture : modes)
                for (const capture_mode of_thread : modes) {
                    const auto [refused, survives] =
                        tested.outcome(named.second, of_capture, of_thread, on_capturing_thread);
                    seen += std::string{refused ? "R" : "a"} + (survives ? "s " : "I ");
                    expected += is_forbidden(of_capture, of_thread, on_capturing_thread) ? "RI " : "as ";
                }
        CHECK_MESSAGE(seen == expected, named.first);
    }
}

CONFORMANCE_CASE("allocating, freeing and waiting invalidate a capture, unless it or the thread is relaxed") {
    calls_beside_capture<Rig> tested;
    check_in_every_mode(tested, tested.unsafe, [](capture_mode of_capture, capture_mode of_thread, bool same_thread) {
        if (same_thread) return of_capture != capture_mode::relaxed && of_thread != capture_mode::relaxed;
        return of_capture == capture_mode::global && of_thread == capture_mode::global;
    });
}

CONFORMANCE_CASE("queries and work on other streams spare a capture in every mode") {
    calls_beside_capture<Rig> tested;
    check_in_every_mode(tested, tested.safe, [](auto... /*modes*/) { return false; });
}

CONFORMANCE_CASE(
    "waiting for the device, the captured stream or, under CUDA, work outside invalidates it in every mode") {
    calls_beside_capture<Rig> tested;
    check_in_every_mode(tested, tested.never_allowed, [](auto... /*modes*/) { return true; });
    check_in_every_mode(tested, tested.only_under_hip, [](auto... /*modes*/) { return !is_hip<Rig>; });
}

/// A library that used the default stream while it makes a handle would invalidate the capture of any lane.
template <class Traits, rig Rig>
void check_making_handle_in_capture(const with_streams<Rig>& tested) {
    if constexpr (affinity::handle_traits<Traits, typename Rig::backend>) {
        const auto blocking = tested.runtime.create_stream(true);
        tested.runtime.begin_capture(blocking);
        const auto handle = Traits::create(blocking);
        CHECK_MESSAGE(capture_survives<Rig>(tested, blocking), std::string{Traits::name});
        Traits::destroy(handle);
        tested.runtime.destroy_stream(blocking);
    }
}

CONFORMANCE_CASE("each library's handle can be made inside a relaxed capture of a blocking stream") {
    with_streams<Rig> tested;
    check_making_handle_in_capture<affinity::detail::blas_of<typename Rig::backend>>(tested);
    check_making_handle_in_capture<affinity::detail::solver_of<typename Rig::backend>>(tested);
    check_making_handle_in_capture<affinity::detail::sparse_of<typename Rig::backend>>(tested);
}

CONFORMANCE_CASE("destroying a BLAS handle invalidates even a relaxed capture") {
    if (is_hip<Rig>) return skip_case("rocBLAS waits for the device only if the handle has a workspace");
    calls_beside_capture<Rig> tested;
    using blas = typename calls_beside_capture<Rig>::blas;
    const auto handle = blas::create(tested.second);
    const auto destroy = [&] { blas::destroy(handle); };
    CHECK_FALSE(tested.outcome(destroy, capture_mode::relaxed, capture_mode::relaxed, false).second);
}

CONFORMANCE_CASE("the capture mode belongs to the thread, and starts as global") {
    with_streams<Rig> tested;
    const int old_mode = tested.runtime.relax_capture();
    CHECK(old_mode == static_cast<int>(capture_mode::global));
    on_new_thread([&] {
        CHECK(tested.runtime.relax_capture() == old_mode);
        CHECK(tested.runtime.current_ordinal() == 0); // even this call puts a thread that has no device on device 0
    });
    CHECK(tested.runtime.relax_capture() == static_cast<int>(capture_mode::relaxed));
    tested.runtime.restore_capture(old_mode);
    CHECK(tested.runtime.relax_capture() == old_mode);
    tested.runtime.restore_capture(old_mode);
}

CONFORMANCE_CASE("captured work runs at each launch and not before, even once its graph is destroyed") {
    with_streams<Rig> tested;
    const auto& runtime = tested.runtime;
    const pinned host{runtime, tested.bytes};
    runtime.fill(tested.memory, std::byte{1}, tested.bytes, tested.first);
    runtime.begin_capture(tested.first);
    runtime.copy(host.data(), tested.memory, tested.bytes, tested.first);
    const auto graph = runtime.end_capture(tested.first);
    runtime.synchronize_device();
    CHECK(host.holds(0));
    runtime.launch(graph, tested.first);
    runtime.synchronize_stream(tested.first);
    CHECK(host.holds(1));
    const stall<Rig> busy{tested, tested.second};
    runtime.fill(tested.memory, std::byte{2}, tested.bytes, tested.second);
    runtime.launch(graph, tested.second);
    runtime.destroy_graph(graph);
    runtime.synchronize_stream(tested.second);
    CHECK(host.holds(2));
}

CONFORMANCE_CASE("a stream that waits for a captured event joins the capture, and must be waited for") {
    with_streams<Rig> tested;
    const auto& runtime = tested.runtime;
    const pinned host{runtime, tested.bytes};
    runtime.begin_capture(tested.first);
    runtime.fill(tested.memory, std::byte{5}, tested.bytes, tested.first);
    runtime.record(tested.event, tested.first);
    runtime.wait(tested.second, tested.event);
    CHECK(runtime.is_capturing(tested.second));
    runtime.copy(host.data(), tested.memory, tested.bytes, tested.second);
    SUBCASE("joined") {
        runtime.record(tested.event, tested.second);
        runtime.wait(tested.first, tested.event);
        const auto graph = runtime.end_capture(tested.first);
        runtime.launch(graph, tested.first);
        runtime.synchronize_stream(tested.first);
        CHECK(host.holds(5));
        runtime.destroy_graph(graph);
    }
    SUBCASE("left behind") { CHECK_FALSE(capture_survives<Rig>(tested, tested.first)); }
    CHECK_FALSE(runtime.is_capturing(tested.second));
}

CONFORMANCE_CASE(
    "an event that was recorded in a capture answers nothing in it, nor under CUDA until it is recorded again") {
    with_streams<Rig> tested;
    const auto& runtime = tested.runtime;
    runtime.begin_capture(tested.first);
    runtime.record(tested.event, tested.first);
    SUBCASE("during the capture") {
        CHECK(is_refused([&] { return runtime.is_done(tested.event); }));
        CHECK_FALSE(capture_survives<Rig>(tested, tested.first));
    }
    SUBCASE("after it") {
        CHECK(capture_survives<Rig>(tested, tested.first));
        CHECK(is_refused([&] { return runtime.is_done(tested.event); }) != is_hip<Rig>);
        CHECK(is_refused([&] { runtime.synchronize_event(tested.event); }) != is_hip<Rig>);
        CHECK(is_refused([&] { runtime.wait(tested.second, tested.event); }) != is_hip<Rig>);
    }
    runtime.record(tested.event, tested.first);
    CHECK_NOTHROW(runtime.synchronize_event(tested.event));
}

CONFORMANCE_CASE("a fill on the default stream invalidates only the capture of a blocking stream, under CUDA") {
    with_streams<Rig> tested;
    for (const bool blocking : {false, true}) {
        const auto stream = tested.runtime.create_stream(blocking);
        tested.runtime.begin_capture(stream);
        const bool invalidates = blocking && !is_hip<Rig>;
        CHECK(is_refused([&] { tested.runtime.fill(tested.memory, std::byte{}, kib, {}); }) == invalidates);
        CHECK(capture_survives<Rig>(tested, stream) != invalidates);
        tested.runtime.destroy_stream(stream);
    }
}

CONFORMANCE_CASE("an invalidated capture refuses work until it is ended, and then the stream works") {
    with_streams<Rig> tested;
    const auto fill = [&] { tested.runtime.fill(tested.memory, std::byte{}, kib, tested.first); };
    tested.runtime.begin_capture(tested.first);
    CHECK(is_refused([&] { tested.runtime.synchronize_device(); }));
    CHECK(tested.runtime.is_capturing(tested.first));
    CHECK(is_refused(fill));
    CHECK_FALSE(capture_survives<Rig>(tested, tested.first));
    CHECK_FALSE(is_refused(fill));
}

} // namespace conformance
