#pragma once

// Every member of the `backend` concept.

#include "fixtures.hpp"

namespace conformance {

using home_kind = affinity::detail::pointer_home::kind;

CONFORMANCE_CASE("discovery gives each device an identity, and leaves the thread as it was") {
    Rig tested;
    on_new_thread([&] {
        int ordinal = 0;
        for (const affinity::device_info& device : tested.runtime.devices()) {
            CHECK(device.ordinal == ordinal++);
            CHECK(device.uuid.substr(3, 1) == "-");
            CHECK(device.pci.size() == std::strlen("0000:00:00.0"));
            CHECK(device.total_bytes >= 256 * mib);
        }
        CHECK(ordinal > 0);
        CHECK(tested.runtime.current_ordinal() == (Rig::threads_start_on_device_0 ? std::optional{0} : std::nullopt));
    });
}

// In a suite of its own, which is skipped where the runtime cannot say which devices have a context.
TEST_CASE_TEMPLATE("opening a device makes a context, and discovery makes none" * doctest::test_suite("contexts"), Rig,
                   RIGS_UNDER_TEST) {
    Rig tested;
    for (const affinity::device_info& device : tested.runtime.devices()) {
        static_cast<void>(tested.runtime.open(device.ordinal));
        CHECK(tested.has_context(device.ordinal) == true);
        tested.runtime.reset_device();
    }
    on_new_thread([&] {
        for (const affinity::device_info& device : tested.runtime.devices())
            CHECK(tested.has_context(device.ordinal) == false);
    });
}

CONFORMANCE_CASE("opening a device binds only the calling thread") {
    Rig tested;
    const int last = tested.runtime.devices().back().ordinal;
    const auto binding = tested.runtime.open(last);
    CHECK((binding != typename Rig::backend::binding{}));
    CHECK((tested.runtime.current() == binding));
    CHECK(tested.runtime.current_ordinal() == last);
    on_new_thread([&] {
        CHECK((tested.runtime.current() != typename Rig::backend::binding{}) == Rig::threads_start_on_device_0);
        tested.runtime.make_current(binding);
        CHECK((tested.runtime.current() == binding));
        CHECK(tested.runtime.current_ordinal() == last);
    });
}

CONFORMANCE_CASE("a reset changes the incarnation, and nothing else does") {
    Rig tested;
    static_cast<void>(tested.runtime.devices());
    const auto binding = tested.runtime.open(0);
    const std::uint64_t before = tested.runtime.incarnation(binding);
    CHECK(tested.runtime.incarnation(tested.runtime.open(0)) == before);
    on_new_thread([&] { CHECK(tested.runtime.incarnation(binding) == before); });
    tested.runtime.reset_device();
    CHECK(tested.runtime.incarnation(binding) != before);
    static_cast<void>(tested.runtime.open(0));
    CHECK(tested.runtime.incarnation(binding) != before);
    CHECK_FALSE(tested.has_pending_error());
}

CONFORMANCE_CASE("an allocation takes free memory until it is freed") {
    with_streams<Rig> tested;
    constexpr std::size_t bytes = 64 * mib;
    const std::size_t before = tested.runtime.free_memory();
    void* block = tested.runtime.allocate(bytes);
    REQUIRE(block != nullptr);
    CHECK(reinterpret_cast<std::uintptr_t>(block) % 256 == 0);
    const std::size_t during = tested.runtime.free_memory();
    CHECK(during + bytes / 2 < before);
    tested.runtime.deallocate(block);
    CHECK(during + bytes / 2 < tested.runtime.free_memory());
}

CONFORMANCE_CASE("a refused call is an answer or a backend_error, and leaves no pending error") {
    with_streams<Rig> tested;
    const std::vector<affinity::device_info> devices = tested.runtime.devices();
    CHECK(tested.runtime.allocate(64 * devices[0].total_bytes) == nullptr);
    CHECK_FALSE(tested.has_pending_error());
    CHECK_THROWS_AS(tested.runtime.open(static_cast<int>(devices.size())), affinity::backend_error);
    CHECK_FALSE(tested.has_pending_error());
    CHECK(tested.runtime.current_ordinal() == 0);
    std::vector<char> plain(kib);
    CHECK_THROWS_AS(tested.runtime.unpin(plain.data()), affinity::backend_error);
    CHECK_FALSE(tested.runtime.is_exportable(plain.data()));
    CHECK_FALSE(tested.has_pending_error());
}

CONFORMANCE_CASE("device, pinned and plain memory are told apart") {
    with_streams<Rig> tested;
    for (const char* address : {tested.memory, tested.memory + tested.bytes - 1}) {
        CHECK(tested.runtime.home_of(address).where == home_kind::device);
        CHECK(tested.runtime.home_of(address).ordinal == 0);
    }
    const pinned host{tested.runtime, tested.bytes};
    CHECK(tested.runtime.home_of(host.data() + 1).where == home_kind::every_device);
    CHECK(tested.runtime.home_of(&tested).where == home_kind::host_only);
    CHECK_FALSE(tested.has_pending_error());
}

CONFORMANCE_CASE("device memory can be exported") {
    if (!runs_kernels()) return skip_case("the model has no driver to export through");
    with_streams<Rig> tested;
    CHECK(tested.runtime.is_exportable(tested.memory));
}

CONFORMANCE_CASE("pinned memory serves every device, and a copy into it does not wait") {
    with_streams<Rig> tested;
    void* const host = tested.runtime.allocate_pinned(tested.bytes);
    REQUIRE(host != nullptr);
    CHECK(reinterpret_cast<std::uintptr_t>(host) % 256 == 0);
    CHECK(tested.runtime.home_of(host).where == home_kind::every_device);
    tested.runtime.fill(tested.memory, std::byte{8}, tested.bytes, tested.first);
    {
        const stall<Rig> busy{tested, tested.first, 20s};
        tested.runtime.copy(host, tested.memory, tested.bytes, tested.first);
        CHECK_FALSE(busy.is_over());
    }
    CHECK(all_are(host, tested.bytes, 8));
    tested.runtime.deallocate_pinned(host);
    CHECK(tested.runtime.allocate_pinned(affinity::detail::largest_size) == nullptr);
    CHECK_FALSE(tested.has_pending_error());
}

CONFORMANCE_CASE("copies go in every direction, and fills touch only their range") {
    with_streams<Rig> tested;
    constexpr std::size_t half = tested.bytes / 2;
    const std::vector<char> source(half, 7);
    std::vector<char> result(half);
    tested.runtime.copy(tested.memory, source.data(), half, tested.first);
    tested.runtime.fill(tested.memory + 1, std::byte{0xA5}, half - 2, tested.first);
    tested.runtime.copy(tested.memory + half, tested.memory, half, tested.first);
    tested.runtime.copy(result.data(), tested.memory + half, half, tested.first);
    tested.runtime.synchronize_stream(tested.first);
    CHECK(result.front() == 7);
    CHECK(all_are(&result[1], half - 2, 0xA5));
    CHECK(result.back() == 7);
}

CONFORMANCE_CASE("an event is done only after its work, and polling ends") {
    with_streams<Rig> tested;
    CHECK(tested.runtime.is_done(tested.event));
    const stall<Rig> busy{tested, tested.first};
    SUBCASE("event") {
        tested.runtime.record(tested.event, tested.first);
        while (!tested.runtime.is_done(tested.event)) {
            CHECK_FALSE(tested.has_pending_error());
            std::this_thread::sleep_for(2ms);
        }
    }
    CHECK(busy.is_over());
}

CONFORMANCE_CASE("each way of synchronizing waits for the work") {
    with_streams<Rig> tested;
    const stall<Rig> busy{tested, tested.first};
    tested.runtime.record(tested.event, tested.first);
    SUBCASE("stream") { tested.runtime.synchronize_stream(tested.first); }
    SUBCASE("event") { tested.runtime.synchronize_event(tested.event); }
    SUBCASE("device") { tested.runtime.synchronize_device(); }
    CHECK(busy.is_over());
    CHECK(tested.runtime.is_done(tested.event));
}

CONFORMANCE_CASE("a stream waits for an event as it was recorded at the time") {
    with_streams<Rig> tested;
    const pinned host{tested.runtime, tested.bytes};
    const stall<Rig> busy{tested, tested.first};
    tested.runtime.fill(tested.memory, std::byte{3}, tested.bytes, tested.first);
    tested.runtime.record(tested.event, tested.first);
    tested.runtime.wait(tested.second, tested.event);
    tested.runtime.record(tested.event, {});
    tested.runtime.copy(host.data(), tested.memory, tested.bytes, tested.second);
    tested.runtime.synchronize_stream(tested.second);
    CHECK(host.holds(3));
}

CONFORMANCE_CASE("a capture shows on its stream, and on the default stream if it blocks") {
    with_streams<Rig> tested;
    const auto blocking = tested.runtime.create_stream(true);
    CHECK_FALSE(tested.runtime.is_capturing({}));
    tested.begin_capture(blocking, capture_mode::global);
    CHECK(tested.runtime.is_capturing(blocking));
    CHECK(tested.runtime.is_capturing({}));
    CHECK_FALSE(tested.runtime.is_capturing(tested.first));
    CHECK_FALSE(tested.has_pending_error());
    tested.runtime.destroy_graph(tested.runtime.end_capture(blocking));
    CHECK_FALSE(tested.runtime.is_capturing(blocking));
    tested.runtime.destroy_stream(blocking);
}

CONFORMANCE_CASE("a stream names its device without moving the thread") {
    with_streams<Rig> tested;
    const int last = tested.runtime.devices().back().ordinal;
    const auto elsewhere = tested.runtime.open(last);
    CHECK(tested.runtime.device_of(tested.first).value_or(0) == 0);
    CHECK((tested.runtime.current() == elsewhere));
    const auto there = tested.runtime.create_stream(true);
    on_new_thread([&] {
        const auto before = tested.runtime.current();
        CHECK(tested.runtime.device_of(there).value_or(last) == last);
        CHECK((tested.runtime.current() == before));
    });
    tested.runtime.destroy_stream(there);
    tested.runtime.make_current(tested.binding);
}

CONFORMANCE_CASE("only the per-thread stream is per thread, and no device is its own peer") {
    with_streams<Rig> tested;
    CHECK_FALSE(tested.runtime.is_per_thread(tested.first));
    CHECK_FALSE(tested.runtime.is_per_thread({}));
    if (const auto stream = Rig::per_thread_stream()) CHECK(tested.runtime.is_per_thread(*stream));
    CHECK_FALSE(tested.runtime.can_access_peer(0, 0));
    const int last = tested.runtime.devices().back().ordinal;
    CHECK(tested.runtime.can_access_peer(0, last) == tested.runtime.can_access_peer(last, 0));
}

} // namespace conformance
