// What the pool's slow path must leave alone: other threads' frees, callbacks, and captures.

#include "core/runtime/fixtures.hpp"
#include "support/assertions.hpp"

namespace waiting_test {
namespace {

using namespace support;

/// A pool in which a block of 700 MiB fits only after the driver has taken a chunk back.
struct tight_pool {
    explicit tight_pool(const affinity::options& wishes = {}) : gpu{small_context(process, wishes)} {
        grower.make_buffer<char>(600 * mib).reset();
    }
    void grow() const { grower.make_buffer<char>(700 * mib).reset(); }

    simulated process = lone_process();
    context gpu;
    lane grower = gpu.make_lane();
    lane other = gpu.make_lane();
};

TEST_CASE("a stream callback may drop a buffer while another thread waits for the device") {
    for (const bool check : {false, true}) {
        const tight_pool pool{{.check = check}};
        simulated::launch_callback(pool.other.stream(),
                                   [kept = pool.other.make_buffer<int>(1), pinned = pool.other.make_pinned<int>(1)] {});
        pool.grow();
        CHECK(pool.gpu.statistics().live == 0);
        CHECK(pool.process.calls_from_callbacks() == 0);
    }
}

TEST_CASE("a callback's buffer is not what destroys the device") {
    const simulated process = lone_process();
    {
        const context gpu = small_context(process);
        const lane own = gpu.acquire();
        simulated::launch_callback(own.stream(), [kept = own.make_buffer<int>(1)] {});
    }
    CHECK(process.calls_from_callbacks() == 0);
    CHECK(process.live_objects() == 0);
}

TEST_CASE("while one thread's growth waits for a kernel, other threads free, allocate, grow and adopt") {
    const tight_pool pool;
    auto cached = pool.other.make_buffer<char>(256);
    auto growers = pool.grower.make_buffer<char>(256);
    const lane busy = pool.gpu.make_lane();
    pool.gpu.adopt_stream(pool.other.stream()).make_buffer<char>(256).reset();
    const simulated::held_kernel kernel{busy.stream()};
    std::thread growing{[&] { pool.grow(); }};
    while (!kernel.is_awaited()) std::this_thread::yield();
    cached.reset();
    growers.reset();
    CHECK(pool.other.make_buffer<char>(256).size() == 256);
    CHECK(pool.gpu.adopt_stream(pool.other.stream()).make_buffer<char>(256).size() == 256);
    CHECK(pool.other.make_pinned<char>(256).size() == 256);
    CHECK(pool.gpu.statistics().live == 0);
    kernel.release();
    growing.join();
}

TEST_CASE("one thread's allocations, handles and trim spare another's capture, in every mode") {
    using mode = simulated::capture_mode;
    for (const mode each : {mode::global, mode::thread_only, mode::relaxed}) {
        const tight_pool pool;
        static_cast<void>(pool.gpu.make_lane().blas());
        pool.other.make_buffer<char>(mib).reset();
        pool.process.begin_capture(pool.other.stream(), each);
        on_new_thread([&] {
            pool.grow();
            static_cast<void>(pool.grower.blas());
            static_cast<void>(pool.grower.make_pinned<int>(1));
            static_cast<void>(pool.gpu.largest_block());
            pool.gpu.trim();
        });
        CHECK_NOTHROW(pool.process.destroy_graph(pool.process.end_capture(pool.other.stream())));
        CHECK(pool.gpu.statistics().handles == 2 * simulated::blas_bytes);
    }
}

TEST_CASE("a request takes the cached memory of a lane that the program is capturing, after its earlier work") {
    const tight_pool pool;
    bool ran = false;
    simulated::launch(pool.grower.stream(), [&] { ran = true; });
    pool.process.begin_capture(pool.grower.stream(), simulated::capture_mode::global);
    on_new_thread([&] { pool.other.make_buffer<char>(600 * mib).reset(); });
    CHECK(ran);
    CHECK_NOTHROW(pool.process.destroy_graph(pool.process.end_capture(pool.grower.stream())));
}

TEST_CASE("a request sees the frees that another thread's synchronize is completing") {
    const simulated process = lone_process();
    const context gpu = small_context(process);
    const auto stream = process.create_stream(true);
    auto outlives_lane = gpu.adopt_stream(stream).make_buffer<char>(600 * mib);
    outlives_lane.reset();
    const lane own = gpu.make_lane();
    const simulated::held_kernel kernel{stream};
    std::thread waiter{[&] { gpu.synchronize(); }};
    while (!kernel.is_awaited()) std::this_thread::yield();
    std::thread ender{[&] {
        std::this_thread::sleep_for(std::chrono::milliseconds{50});
        kernel.release();
    }};
    CHECK_NOTHROW(own.make_buffer<char>(600 * mib).reset());
    waiter.join();
    ender.join();
}

TEST_CASE("a large request is neither refused nor starved beside threads that never stop handing blocks over") {
    const context gpu{affinity::single_process{}, {.cap = 256 * mib}, lone_process()};
    std::atomic<bool> stop{false};
    run_ranks(5, [&](int thread, const affinity::callback_group& /*team*/) {
        const std::array lanes{gpu.make_lane(), gpu.make_lane()};
        for (int round = 0; thread == 0 && round < 60; ++round) {
            CHECK_NOTHROW(lanes[0].make_buffer<char>(200 * mib).reset());
            gpu.trim();
            std::this_thread::sleep_for(std::chrono::milliseconds{2});
        }
        if (thread == 0) stop = true;
        while (!stop) {
            auto item = lanes[0].make_buffer<char>(mib);
            simulated::launch(lanes[0].stream(), [] {});
            lanes[1].take_over(item);
        }
    });
}

TEST_CASE("a thread that wants the gate alone goes before later sharers") {
    affinity::detail::pool_gate gate;
    gate.lock_shared();
    std::thread alone{[&] { const std::lock_guard locked{gate}; }};
    on_new_thread([&] {
        CHECK(affinity::detail::wait_until(20, [&] { return !std::shared_lock{gate, std::try_to_lock}; }));
    });
    gate.unlock_shared();
    alone.join();
}

TEST_CASE("a lane that was adopted and released inside the program's capture loses no memory") {
    const simulated process = lone_process();
    context gpu = small_context(process);
    const auto stream = process.create_stream(false);
    std::optional adopted{gpu.adopt_stream(stream)};
    adopted->make_buffer<char>(600 * mib).reset();
    static_cast<void>(adopted->blas());
    process.begin_capture(stream, simulated::capture_mode::global);
    adopted.reset();
    CHECK_NOTHROW(process.destroy_graph(process.end_capture(stream)));
    process.destroy_stream(stream);
    CHECK_NOTHROW(gpu.deallocate(gpu.allocate(gib)));
}

} // namespace
} // namespace waiting_test
