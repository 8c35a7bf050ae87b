#pragma once

// Lanes, their handles and their streams.

#include "fixtures.hpp"

namespace conformance {

CONFORMANCE_CASE("each thread gets its own stream and handle, on the device") {
    with_context<Rig> tested;
    const auto mine = tested.gpu.acquire();
    CHECK((tested.gpu.acquire().stream() == mine.stream()));
    const auto stream = mine.stream();
    const auto handle = mine.blas();
    on_new_thread([&] {
        const auto other = tested.gpu.acquire();
        CHECK(tested.gpu.runtime().current_ordinal() == 0);
        CHECK((other.stream() != stream));
        CHECK((other.blas() != handle));
        other.check(other.template make_buffer<int>(1), stream);
        other.check_handle(handle);
    });
    CHECK(tested.gpu.statistics().handles >= 2 * 32 * mib);
    CHECK(tested.gpu.available() == tested.gpu.budget() - tested.gpu.statistics().handles);
}

CONFORMANCE_CASE("a lane's BLAS handle multiplies in the order of its stream") {
    if (!runs_kernels()) return skip_case("the model runs no kernels");
    with_context<Rig> tested{{.blocking_streams = false}};
    const auto lane = tested.gpu.acquire();
    CHECK((affinity::detail::blas_of<typename Rig::backend>::stream_of(lane.blas()) == lane.stream()));
    CHECK(multiplies_correctly(tested.gpu.runtime(), lane));
}

CONFORMANCE_CASE("check accepts device and pinned memory, and names a plain host pointer that the GPU cannot use") {
    with_context<Rig> tested{{.check = true}};
    const auto lane = tested.gpu.acquire();
    const auto block = lane.template make_buffer<char>(kib);
    const pinned host{tested.gpu.runtime(), 64 * kib};
    CHECK_NOTHROW(lane.check(block, block.data() + 1, host.data()));
    if (tested.gpu.runtime().home_of(&tested).is_addressable) {
        CHECK_NOTHROW(lane.check(block, &tested));
    } else {
        CHECK_THROWS_WITH_AS(lane.check(block, &tested), doctest::Contains("pointer 2"), affinity::wrong_device);
    }
    CHECK_FALSE(tested.has_pending_error());
}

CONFORMANCE_CASE("the default stream waits for lanes only while blocking_streams is on") {
    for (const bool blocking : {true, false}) {
        with_context<Rig> tested{{.blocking_streams = blocking}};
        const auto& runtime = tested.gpu.runtime();
        const auto lane = tested.gpu.acquire();
        const auto block = lane.template make_buffer<char>(kib);
        const auto touch_default_stream = [&] {
            runtime.fill(block.data(), std::byte{1}, kib, {});
            runtime.synchronize_stream({});
        };
        touch_default_stream(); // a first fill may load code, which waits for the device
        const stall<Rig> busy{tested, lane.stream(), blocking ? 30ms : 20s};
        touch_default_stream();
        CHECK(busy.is_over() == blocking);
    }
}

CONFORMANCE_CASE("an adopted stream works as a lane, and stays the program's") {
    with_context<Rig> tested;
    const auto& runtime = tested.gpu.runtime();
    const auto stream = runtime.create_stream(false);
    {
        const auto lane = tested.gpu.adopt_stream(stream);
        CHECK((lane.stream() == stream));
        CHECK(multiplies_correctly(runtime, lane));
    }
    CHECK(tested.gpu.available() == tested.gpu.budget());
    if (const auto per_thread = Rig::per_thread_stream())
        CHECK_THROWS_AS(static_cast<void>(tested.gpu.adopt_stream(*per_thread)), affinity::usage_error);
    CHECK_NOTHROW(runtime.synchronize_stream(stream));
    runtime.destroy_stream(stream);
    tested.gpu.trim();
    CHECK_NOTHROW(tested.gpu.close());
}

CONFORMANCE_CASE("a graph that the program captured keeps its temporary until it is destroyed") {
    with_context<Rig> tested{{.cap = 256 * mib}};
    const auto& runtime = tested.gpu.runtime();
    const auto lane = tested.gpu.acquire();
    const auto result = lane.template make_pinned<char>(mib);
    const auto step = [&] {
        const auto temporary = lane.template make_buffer<char>(200 * mib);
        runtime.fill(temporary.data(), std::byte{7}, mib, lane.stream());
        runtime.copy(result.data(), temporary.data(), mib, lane.stream());
    };
    step();
    tested.begin_capture(lane.stream(), capture_mode::global);
    if (!Rig::graphs_keep_objects()) {
        CHECK_THROWS_WITH_AS(step(), doctest::Contains("lane.capture()"), affinity::usage_error);
        return runtime.destroy_graph(runtime.end_capture(lane.stream()));
    }
    step();
    const auto graph = runtime.end_capture(lane.stream());
    CHECK_THROWS_AS(step(), affinity::out_of_memory);
    std::memset(result.data(), 0, mib);
    {
        const stall<Rig> busy{tested, lane.stream()};
        runtime.launch(graph, lane.stream());
        runtime.destroy_graph(graph);
        CHECK_NOTHROW(lane.template make_buffer<char>(200 * mib).reset());
        CHECK(busy.is_over());
    }
    CHECK(all_are(result.data(), mib, 7));
}

CONFORMANCE_CASE("a capture that needs its lane's cached memory waits for the lane's earlier work") {
    if (!Rig::graphs_keep_objects()) return skip_case("the runtime's graphs keep no objects");
    with_context<Rig> tested{{.cap = 256 * mib}};
    const auto lane = tested.gpu.acquire();
    lane.template make_buffer<char>(200 * mib).reset();
    const stall<Rig> busy{tested, lane.stream(), 200ms};
    tested.begin_capture(lane.stream(), capture_mode::global);
    CHECK_NOTHROW(lane.template make_buffer<char>(200 * mib).reset());
    CHECK(busy.is_over());
    tested.gpu.runtime().destroy_graph(tested.gpu.runtime().end_capture(lane.stream()));
}

CONFORMANCE_CASE("a lane works after a capture has failed, be that the lane's or the program's") {
    with_context<Rig> tested;
    const auto& runtime = tested.gpu.runtime();
    const auto ruin = [&] { affinity::detail::attempt([&] { runtime.synchronize_device(); }); };
    CHECK_THROWS_AS(static_cast<void>(tested.gpu.acquire().capture(ruin)), affinity::backend_error);
    CHECK(multiplies_correctly(runtime, tested.gpu.acquire()));
    const auto stream = tested.gpu.acquire().stream();
    tested.begin_capture(stream, capture_mode::global);
    ruin();
    tested.abandon_capture(stream);
    CHECK(multiplies_correctly(runtime, tested.gpu.acquire()));
}

CONFORMANCE_CASE("a stream's id is its own for ever") {
    with_streams<Rig> tested;
    if (!tested.runtime.stream_id(tested.first)) return skip_case("the runtime gives streams no id");
    std::set ids{tested.runtime.stream_id(tested.first)};
    for (int count = 0; count < 8; ++count) {
        const auto stream = tested.runtime.create_stream(false);
        CHECK(ids.insert(tested.runtime.stream_id(stream)).second);
        tested.runtime.destroy_stream(stream);
    }
    CHECK(ids.contains(tested.runtime.stream_id(tested.first)));
}

CONFORMANCE_CASE("allocate_async orders blocks on every kind of stream, and in a capture") {
    with_context<Rig> tested{{.cap = 64 * mib}};
    const auto& runtime = tested.gpu.runtime();
    const pinned host{runtime, mib};
    const auto own = runtime.create_stream(false), other = runtime.create_stream(false);
    const auto step = [&](auto stream, int value) {
        void* const block = tested.gpu.allocate_async(48 * mib, stream);
        runtime.fill(block, static_cast<std::byte>(value), mib, stream);
        runtime.copy(host.data(), block, mib, stream);
        tested.gpu.deallocate_async(block, stream);
    };
    for (const auto stream : {decltype(own){}, Rig::per_thread_stream().value_or(other), other}) {
        const stall<Rig> busy{tested, own};
        step(own, 1);
        step(stream, 2);
        runtime.synchronize_stream(stream);
        CHECK(busy.is_over());
        CHECK(host.holds(2));
    }
    if (Rig::graphs_keep_objects()) {
        tested.begin_capture(own, capture_mode::global);
        step(own, 3);
        const auto graph = runtime.end_capture(own);
        CHECK_THROWS_AS(step(other, 4), affinity::out_of_memory);
        runtime.launch(graph, own);
        runtime.synchronize_stream(own);
        CHECK(host.holds(3));
        runtime.destroy_graph(graph);
    }
    for (const auto stream : {own, other}) runtime.destroy_stream(stream);
    CHECK_FALSE(tested.has_pending_error());
}

CONFORMANCE_CASE("the largest block can be had when the program has taken most of the GPU by itself") {
    with_context<Rig> tested;
    const auto& runtime = tested.gpu.runtime();
    void* const outside = runtime.allocate(runtime.free_memory() / 10 * 6);
    CHECK_NOTHROW(tested.gpu.deallocate(tested.gpu.allocate(tested.gpu.largest_block())));
    runtime.deallocate(outside);
}

CONFORMANCE_CASE("a graph keeps its temporary, while another thread grows the pool and makes a handle") {
    with_context<Rig> tested;
    const auto& runtime = tested.gpu.runtime();
    const auto lane = tested.gpu.acquire();
    const auto result = lane.template make_pinned<char>(mib);
    const auto graph = lane.capture([&] {
        const auto temporary = lane.template make_buffer<char>(mib);
        runtime.fill(temporary.data(), std::byte{7}, mib, lane.stream());
        on_new_thread([&] {
            const auto other = tested.gpu.acquire();
            other.template make_buffer<char>(256 * mib).reset();
            CHECK(multiplies_correctly(runtime, other));
        });
        runtime.copy(result.data(), temporary.data(), mib, lane.stream());
    });
    const auto later = lane.template make_buffer<char>(mib);
    runtime.fill(later.data(), std::byte{1}, mib, lane.stream());
    lane.launch(graph);
    lane.synchronize();
    CHECK(all_are(result.data(), mib, 7));
    runtime.copy(result.data(), later.data(), mib, lane.stream());
    lane.synchronize();
    CHECK(all_are(result.data(), mib, 1));
}

CONFORMANCE_CASE("a pinned block is reused only after the lane's work on it") {
    with_context<Rig> tested{{.pinned_limit = 4 * mib}};
    const auto& runtime = tested.gpu.runtime();
    const auto lane = tested.gpu.acquire();
    const auto on_device = lane.template make_buffer<char>(4 * mib);
    auto staging = lane.template make_pinned<char>(4 * mib);
    std::memset(staging.data(), 3, 4 * mib);
    const stall<Rig> busy{tested, lane.stream()};
    runtime.copy(on_device.data(), staging.data(), 4 * mib, lane.stream());
    staging.reset();
    staging = lane.template make_pinned<char>(4 * mib);
    std::memset(staging.data(), 9, 4 * mib);
    runtime.copy(staging.data(), on_device.data(), 4 * mib, lane.stream());
    lane.synchronize();
    CHECK(all_are(staging.data(), 4 * mib, 3));
}

CONFORMANCE_CASE("a reservation is taken at start-up, shrinks for a handle, and goes back at close") {
    with_context<Rig> tested{{.cap = 512 * mib, .reserve = true}};
    CHECK(tested.gpu.statistics().held == 512 * mib);
    CHECK(multiplies_correctly(tested.gpu.runtime(), tested.gpu.acquire()));
    const std::size_t while_open = tested.gpu.runtime().free_memory();
    tested.gpu.close();
    CHECK(tested.gpu.runtime().free_memory() > while_open + 256 * mib);
}

} // namespace conformance
