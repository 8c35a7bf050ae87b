// What the simulator claims to model.

#include <support/machines.hpp>

#include <doctest/doctest.h>

namespace modelling {

using namespace support;
using affinity::backend_error;
using affinity::simulated;
using doctest::Contains;

TEST_CASE("a thread that chose no device makes a stray context on device 0") {
    const simulated process = lone_process(2, {.context_bytes = gib});
    process.open(1);
    CHECK_FALSE(process.has_context(0));
    std::thread{[&] { CHECK(process.free_memory() == 15 * gib); }}.join();
    CHECK(process.has_context(0));
    CHECK(process.current() == 1);
}

TEST_CASE("choosing a device makes a context under CUDA's rule only") {
    for (const bool hip_rule : {false, true}) {
        const simulated process = lone_process(2, {.threads_start_on_device_0 = hip_rule});
        process.make_current(1);
        CHECK(process.has_context(1) != hip_rule);
        process.make_current({});
        CHECK(process.current().has_value() == hip_rule);
    }
}

TEST_CASE("ranks draw on one device's memory, whatever they call it, until they end") {
    const affinity::simulated_machine machine{node_seeing({{0, 1}, {1}}), {.context_bytes = gib}};
    const simulated first = machine.process(0);
    first.open(1);
    {
        const simulated second = machine.process(1);
        second.open(0);
        CHECK(first.contexts_on(1) == 2);
        CHECK(second.allocate(10 * gib) != nullptr);
        CHECK(second.used_bytes(0) == 10 * gib);
        CHECK(first.free_memory() == 4 * gib);
        CHECK(first.allocate(4 * gib + 1) == nullptr);
    }
    CHECK(first.contexts_on(1) == 1);
    CHECK(first.free_memory() == 15 * gib);
}

TEST_CASE("a second context is refused on an exclusive, prohibited or full device") {
    affinity::snapshot node = node_seeing({{0, 1, 2, 3}, {0, 1, 2, 3}});
    for (affinity::rank_record& record : node.ranks) {
        record.devices[0].mode = record.devices[1].mode = affinity::compute_mode::exclusive;
        record.devices[1].mps = true;
        record.devices[2].mode = affinity::compute_mode::prohibited;
        record.devices[3].free_bytes = 600 * mib;
    }
    const affinity::simulated_machine machine{node};
    const simulated first = machine.process(0);
    const simulated second = machine.process(1);
    for (const int ordinal : {0, 1, 3}) first.open(ordinal);
    CHECK_THROWS_WITH_AS(second.open(0), Contains("busy"), backend_error);
    CHECK_NOTHROW(second.open(1));
    CHECK_THROWS_WITH_AS(second.open(2), Contains("unavailable"), backend_error);
    CHECK_THROWS_WITH_AS(second.open(3), Contains("full"), backend_error);
    CHECK(first.contexts_on(0) == 1);
    CHECK_THROWS_WITH_AS(static_cast<void>(machine.process(2)), Contains("no rank 2"), affinity::usage_error);
}

TEST_CASE("work runs only as far as something waits for it") {
    const simulated process = lone_process();
    const auto stream = process.create_stream(false);
    const auto event = process.create_event();
    std::string order;
    simulated::launch(stream, [&] { order += 'a'; });
    process.record(event, stream);
    simulated::launch(stream, [&] { order += 'b'; });
    process.synchronize_stream(nullptr);
    CHECK_FALSE(process.is_done(event));
    CHECK(order.empty());
    process.synchronize_event(event);
    CHECK(order == "a");
    process.deallocate(process.allocate(1));
    CHECK(order == "ab");
}

TEST_CASE("a free waits for a held kernel, while other threads' calls go on") {
    const simulated process = lone_process();
    const auto busy = process.create_stream(false);
    void* const block = process.allocate(kib);
    const simulated::held_kernel kernel{busy};
    const auto event = process.create_event();
    process.record(event, busy);
    for (int query = 0; query < 10; ++query) CHECK_FALSE(process.is_done(event));
    CHECK_FALSE(kernel.is_awaited());
    std::thread freeing{[&] { process.deallocate(block); }};
    while (!kernel.is_awaited()) std::this_thread::yield();
    const auto other = process.create_stream(false);
    process.fill(block, std::byte{1}, kib, other);
    process.synchronize_stream(other);
    CHECK(process.used_bytes(0) == kib);
    kernel.release();
    freeing.join();
    CHECK(process.used_bytes(0) == 0);
}

TEST_CASE("a kernel or a callback that calls the runtime is refused and counted, as is what it owns") {
    const simulated process = lone_process();
    const auto stream = process.create_stream(false);
    std::vector<std::string> refusals;
    const auto call = [&](auto... /*unused*/) {
        refusals.push_back(message_of<backend_error>([&] { return process.free_memory(); }));
    };
    simulated::launch(stream, call);
    simulated::launch_callback(stream, call);
    simulated::launch_callback(stream, [owned = std::shared_ptr<void>{nullptr, call}] {});
    process.synchronize_stream(stream);
    CHECK(process.calls_from_callbacks() == 3);
    for (const std::string& refusal : refusals) CHECK(refusal.find("callback may not call") != std::string::npos);
    CHECK(process.free_memory() > 0);
}

TEST_CASE("ending an invalidated capture names the call that invalidated it") {
    const simulated process = lone_process();
    const auto stream = process.create_stream(false);
    process.begin_capture(stream, simulated::capture_mode::global);
    CHECK_THROWS_AS(static_cast<void>(process.allocate(kib)), backend_error);
    CHECK_THROWS_WITH_AS(static_cast<void>(process.end_capture(stream)), Contains("a call of allocate"), backend_error);
    process.begin_capture(stream);
    process.fail_call(1, "end_capture");
    CHECK_THROWS_WITH_AS(static_cast<void>(process.end_capture(stream)), Contains("injected"), backend_error);
    CHECK_FALSE(process.is_capturing(stream));
    CHECK(process.live_objects() == 1);
}

TEST_CASE("pinned memory has its own limit, and takes nothing from the device") {
    const simulated process = lone_process(1, {.pinned_bytes = mib});
    void* const block = process.allocate_pinned(mib);
    CHECK(process.allocate_pinned(1) == nullptr);
    CHECK(process.used_bytes(0) == 0);
    CHECK_THROWS_WITH_AS(process.deallocate(block), Contains("unknown pointer"), backend_error);
    process.deallocate_pinned(block);
    CHECK(process.allocate_pinned(mib) != nullptr);
}

TEST_CASE("a copy from pageable memory reads it at once, but still writes late") {
    const simulated process = lone_process();
    const auto stream = process.create_stream(false);
    auto* target = static_cast<int*>(process.allocate(sizeof(int)));
    int value = 1;
    process.copy(target, &value, sizeof value, stream);
    value = 2;
    CHECK(*target == 0);
    process.synchronize_stream(stream);
    CHECK(*target == 1);
}

TEST_CASE("calls that fail on a GPU are refused by name") {
    const simulated process = lone_process(2);
    const auto stream = process.create_stream(true);
    auto* block = static_cast<char*>(process.allocate(kib));
    std::array<char, 8> host{};
    CHECK_THROWS_WITH_AS(process.fill(block + 1, {}, kib, stream), Contains("past the end"), backend_error);
    CHECK_THROWS_WITH_AS(process.fill(host.data(), {}, 1, stream), Contains("not device memory"), backend_error);
    CHECK_THROWS_WITH_AS(process.deallocate(block + 1), Contains("unknown pointer"), backend_error);
    CHECK_THROWS_WITH_AS(process.unpin(block), Contains("not pinned"), backend_error);
    process.pin(host.data(), host.size());
    CHECK_THROWS_WITH_AS(process.pin(host.data(), 1), Contains("already pinned"), backend_error);
    CHECK_THROWS_WITH_AS(process.deallocate(host.data()), Contains("unknown pointer"), backend_error);
    process.open(1);
    CHECK_THROWS_WITH_AS(simulated::launch(stream, [] {}), Contains("current device"), backend_error);
    CHECK_THROWS_WITH_AS(process.record(process.create_event(), stream), Contains("different devices"), backend_error);
    process.destroy_stream(stream);
    CHECK_THROWS_WITH_AS(process.synchronize_stream(stream), Contains("unknown stream"), backend_error);
}

TEST_CASE("a reset takes everything on that device, and nothing on another") {
    const simulated process = lone_process(2);
    std::array<char, 2> host{};
    for (const int ordinal : {0, 1}) {
        process.open(ordinal);
        static_cast<void>(affinity::detail::blas_of<simulated>::create(process.create_stream(true)));
        static_cast<void>(process.create_event());
        process.pin(host.data() + ordinal, 1);
    }
    CHECK(process.live_objects() == 8);
    process.reset_device();
    CHECK(process.live_objects() == 4);
    CHECK(process.contexts_on(1) == 0);
    CHECK(process.used_bytes(0) == simulated::blas_bytes);
}

TEST_CASE("an injected failure hits the chosen call once, and changes nothing") {
    const simulated process = lone_process();
    process.fail_call(2);
    CHECK(process.free_memory() > 0);
    CHECK_THROWS_WITH_AS(static_cast<void>(process.create_event()), Contains("injected"), backend_error);
    process.fail_call(1, "allocate");
    CHECK(process.free_memory() > 0);
    CHECK_THROWS_AS(static_cast<void>(process.allocate(1)), backend_error);
    CHECK(process.live_objects() == 0);
    CHECK(process.allocate(1) != nullptr);
    process.fail_call(1);
    process.fail_call(0);
    CHECK(process.free_memory() > 0);
    CHECK(process.calls() == 6);
}

} // namespace modelling
