#pragma once

// Which calls wait for the whole device, and how a callback holds up its stream.

#include "fixtures.hpp"

namespace conformance {

CONFORMANCE_CASE("freeing memory and destroying a BLAS handle wait for every stream of the device") {
    with_streams<Rig> tested;
    const auto& runtime = tested.runtime;
    using blas = affinity::detail::blas_of<typename Rig::backend>;
    const auto waits = [&](auto release) {
        const stall<Rig> busy{tested, tested.second, 100ms};
        release();
        return busy.is_over();
    };
    void* const block = runtime.allocate(4 * mib);
    void* const pinned_block = runtime.allocate_pinned(kib);
    std::optional<pinned<typename Rig::backend>> registered{std::in_place, runtime, tested.bytes};
    const auto handle = blas::create(tested.first);
    CHECK(waits([&] { runtime.deallocate(block); }));
    CHECK(waits([&] { runtime.deallocate_pinned(pinned_block); }));
    CHECK(waits([&] { registered.reset(); }));
    CHECK(waits([&] { blas::destroy(handle); }));
}

CONFORMANCE_CASE("a callback runs on another thread, and holds up only its own stream") {
    with_streams<Rig> tested;
    const auto& runtime = tested.runtime;
    std::thread::id caller = std::this_thread::get_id();
    tested.call_in_order(
        tested.first, [](void* id) { *static_cast<std::thread::id*>(id) = std::this_thread::get_id(); }, &caller);
    runtime.fill(tested.memory, std::byte{}, kib,
                 tested.first); // a first fill may load code, which waits for the device
    runtime.synchronize_stream(tested.first);
    CHECK((caller != std::this_thread::get_id()));

    void* block = nullptr;
    {
        const stall<Rig> busy{tested, tested.first, 20s};
        runtime.record(tested.event, tested.first);
        for (int query = 0; query < 10; ++query) CHECK_FALSE(runtime.is_done(tested.event));
        block = runtime.allocate(4 * mib);
        runtime.fill(block, std::byte{}, kib, tested.second);
        runtime.synchronize_stream(tested.second);
        CHECK_FALSE(busy.is_over());
    }
    runtime.deallocate(block);
}

} // namespace conformance
