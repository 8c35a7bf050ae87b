// Scoped and owned lanes: devices, reuse, order and lifetimes.

#include "fixtures.hpp"
#include "support/assertions.hpp"

#include <deque>

using namespace support;

TEST_CASE("nested acquire gives the same lane, and a later thread reuses it") {
    const context gpu = small_context(lone_process());
    simulated::stream_type first{};
    {
        const lane outer = gpu.acquire();
        first = outer.stream();
        CHECK(gpu.acquire().stream() == first);
        on_new_thread([&] { CHECK(gpu.acquire().stream() != first); });
    }
    for (int thread = 0; thread < 10; ++thread) on_new_thread([&] { CHECK(gpu.acquire().stream() == first); });
    CHECK(gpu.statistics().lanes == 2);
}

TEST_CASE("acquire looks at the real device each time, and restores the one that the thread had") {
    const simulated process = lone_process(3);
    const context gpu = small_context(process, {.gpu = "1"});
    const lane outer = gpu.acquire();
    process.open(2); // as another library might
    {
        const lane inner = gpu.acquire();
        CHECK(process.current_ordinal() == 1);
    }
    CHECK(process.current_ordinal() == 2);
}

TEST_CASE("a thread that had no device is not put on device 0") {
    for (const bool hip_rule : {false, true}) {
        const simulated process = lone_process(3, {.threads_start_on_device_0 = hip_rule});
        const context gpu = small_context(process, {.gpu = "1,2", .threads = 2});
        void* const block = gpu.allocate(1, 1);
        on_new_thread([&] {
            simulated::launch(gpu.acquire(1).stream(), [] {});
            CHECK(process.current_ordinal() == (hip_rule ? 0 : 2));
        });
        on_new_thread([&] { gpu.deallocate(block); });
        CHECK_FALSE(process.has_context(0));
    }
}

TEST_CASE("assigning a new lane over an old one leaves the thread on the new one's device") {
    const simulated process = lone_process(3);
    const context gpu = small_context(process, {.devices = 2});
    process.open(2);
    {
        lane own = gpu.acquire(0);
        for (const int index : {0, 1, 0}) {
            own = gpu.acquire(index);
            CHECK(process.current_ordinal() == index);
        }
        lane inner = gpu.acquire(1);
        inner = std::move(own);
        CHECK(process.current_ordinal() == 0);
    }
    CHECK(process.current_ordinal() == 2);
}

TEST_CASE("one thread owns several lanes, which other threads can use in turn") {
    const simulated process = lone_process(2);
    const context gpu = small_context(process, {.gpu = "1"});
    std::vector<lane> lanes;
    for (int count = 0; count < 3; ++count) lanes.push_back(gpu.make_lane());
    CHECK(lanes[0].stream() != lanes[1].stream());
    CHECK(gpu.acquire().stream() != lanes[0].stream());
    const auto handle = lanes[2].blas();
    int ran = 0;
    on_new_thread([&] {
        simulated::launch(lanes[2].stream(), [&] { ++ran; });
        CHECK(lanes[2].blas() == handle);
        lanes.clear();
    });
    CHECK(ran == 0);
    gpu.synchronize();
    CHECK(ran == 1);
    CHECK(gpu.make_lane().ordinal() == 1);
    CHECK(gpu.statistics().lanes == 4);
    CHECK_FALSE(process.has_context(0));
}

TEST_CASE("wait orders a lane after another, also across devices and contexts") {
    const simulated process = lone_process(2);
    const context gpu = small_context(process, {.devices = 2});
    const context second = small_context(process);
    const std::array<lane, 3> producers{gpu.make_lane(0), gpu.make_lane(1), second.make_lane()};
    for (const lane& producer : producers) {
        std::string order;
        simulated::launch(producer.stream(), [&] { order += "produced "; });
        const lane consumer = gpu.acquire(0);
        consumer.wait(producer);
        simulated::launch(consumer.stream(), [&] { order += "consumed"; });
        consumer.synchronize();
        CHECK(order == "produced consumed");
    }
}

TEST_CASE("a buffer that is taken over is ordered after its last lane, and outlives it") {
    const context gpu = small_context(lone_process(2), {.devices = 2});
    const lane reader = gpu.make_lane();
    affinity::buffer<int, simulated> value;
    on_new_thread([&] {
        const lane writer = gpu.acquire();
        value = writer.make_buffer<int>(1);
        simulated::launch(writer.stream(), [at = value.data()] { *at = 42; });
    });
    CHECK_REFUSED(gpu.make_lane(1).take_over(value), usage_error, "another device or context");
    reader.take_over(value);
    int read = 0;
    gpu.runtime().copy(&read, value.data(), sizeof read, reader.stream());
    CHECK(read == 42);
}

TEST_CASE("an adopted stream gets handles and memory, and stays the program's") {
    const simulated process = lone_process(2);
    context gpu = small_context(process);
    affinity::buffer<char, simulated> outlives_its_stream;
    for (int round = 0; round < 3; ++round) {
        const auto stream = process.create_stream(false);
        {
            const lane adopted = gpu.adopt_stream(stream);
            CHECK(adopted.stream() == stream);
            CHECK(adopted.blas()->stream == stream);
            if (round == 0) outlives_its_stream = adopted.make_buffer<char>(mib);
            adopted.deallocate(adopted.allocate(mib), mib);
        }
        CHECK(gpu.statistics().charged == 0);
        process.destroy_stream(stream);
    }
    CHECK(gpu.statistics().lanes == 1);
    outlives_its_stream.reset();
    gpu.deallocate(gpu.allocate(gib));

    process.open(1);
    const auto elsewhere = process.create_stream(true);
    CHECK_REFUSED(gpu.adopt_stream(elsewhere), wrong_device, "the stream to adopt is on GPU 1");
    CHECK(process.current_ordinal() == 1);
    gpu.close();
    CHECK(process.live_objects() == 1);
}

TEST_CASE("lane streams block on the default stream unless that is switched off") {
    for (const bool blocking : {true, false}) {
        bool ran = false;
        const context gpu = small_context(lone_process(), {.blocking_streams = blocking});
        simulated::launch(gpu.acquire().stream(), [&] { ran = true; });
        gpu.runtime().synchronize_stream(nullptr);
        CHECK(ran == blocking);
    }
}

TEST_CASE("lanes and buffers that outlive their context work, and the last one gives everything back") {
    std::array last{0, 1, 2};
    do {
        const simulated process = lone_process(2);
        std::optional gpu{small_context(process, {.devices = 2})};
        affinity::buffer<int, simulated> numbers = gpu->acquire(1).make_buffer<int>(10);
        lane owned = gpu->make_lane(1);
        lane scoped = gpu->acquire(0);
        gpu.reset();
        CHECK(scoped.blas() != nullptr);
        scoped.wait(owned);
        if (last[0] == 1) owned.take_over(numbers);
        const std::array<std::function<void()>, 3> release{[&] { numbers.reset(); }, [&] { owned = {}; },
                                                           [&] { scoped = {}; }};
        for (const int next : last) {
            CHECK(process.live_objects() > 0);
            release.at(static_cast<std::size_t>(next))();
        }
        CHECK(process.live_objects() == 0);
    } while (std::next_permutation(last.begin(), last.end()));
}

TEST_CASE("a context may be destroyed while other threads let go of owned lanes and buffers") {
    for (int round = 0; round < 50; ++round) {
        const simulated process = lone_process();
        std::optional gpu{small_context(process)};
        lane owned = gpu->make_lane();
        auto numbers = owned.make_buffer<int>(10);
        std::thread one{[&] { owned = {}; }};
        std::thread other{[&] { numbers.reset(); }};
        gpu.reset();
        one.join();
        other.join();
        CHECK(process.live_objects() == 0);
    }
}

TEST_CASE("a context may be destroyed while another thread leaves an acquired lane") {
    for (int round = 0; round < 300; ++round) {
        const simulated process = lone_process();
        std::optional gpu{small_context(process)};
        std::atomic<int> stage{0};
        std::thread worker{[&] {
            const lane own = gpu->acquire();
            for (stage = 1; stage != 2;) std::this_thread::yield();
            for (int spin = 0; spin < round; ++spin) static_cast<void>(stage.load());
        }};
        while (stage != 1) std::this_thread::yield();
        stage = 2;
        gpu.reset();
        worker.join();
        REQUIRE(process.live_objects() == 0);
    }
}

TEST_CASE("adopted lanes are reused while their blocks are out and their streams busy, behind that work") {
    const simulated process = lone_process();
    const context gpu = small_context(process);
    std::deque<simulated::held_kernel> kernels;
    std::map<void*, int> uses;
    simulated::stream_type stream{};
    for (int round = 0; round < 40; ++round) {
        kernels.emplace_back(stream = process.create_stream(false));
        for (int again = 0; again < 3; ++again) static_cast<void>(gpu.adopt_stream(stream).allocate(mib));
        const lane adopted = gpu.adopt_stream(stream);
        const auto counter = adopted.make_buffer<int>(2 * mib);
        simulated::launch(stream, [at = counter.data(), turn = uses[counter.data()]++] { CHECK((*at)++ == turn); });
    }
    CHECK(gpu.statistics().lanes == 16);
    CHECK(uses.size() == 16);
    kernels.clear();
    process.synchronize_stream(stream); // the last, so that it would overtake the others if it could
    gpu.synchronize();
}

TEST_CASE("lanes beyond the first 64 are charged") {
    const context gpu = small_context(lone_process());
    std::vector<lane> lanes(66);
    for (lane& each : lanes) each = gpu.make_lane();
    CHECK(gpu.statistics().charged == 2 * 576 * kib);
}

TEST_CASE("a context can be moved while its lanes are out") {
    const simulated replaced = lone_process();
    context gpu = small_context(lone_process());
    context other = small_context(replaced);
    static_cast<void>(other.acquire());
    const lane own = gpu.acquire();
    other = std::move(gpu);
    CHECK(replaced.live_objects() == 0);
    CHECK(other.acquire().stream() == own.stream());
    other.exchange_budget();
    // NOLINTBEGIN(bugprone-use-after-move)
    CHECK_REFUSED(gpu.acquire(), usage_error, "moved from");
    CHECK_REFUSED(gpu.exchange_budget(), usage_error, "moved from");
    // NOLINTEND(bugprone-use-after-move)
}

TEST_CASE("threads that come and go never share a lane, and need no more lanes than run at once") {
    constexpr int threads = 4;
    const context gpu = small_context(lone_process(2), {.devices = 2});
    for (int wave = 0; wave < 5; ++wave)
        run_ranks(threads, [&](int thread, const affinity::callback_group& team) {
            for (int step = 0; step < 50; ++step) {
                const lane own = gpu.acquire((thread + step) % 2);
                auto* const mark = static_cast<int*>(own.blas()->workspace);
                *mark = thread;
                if (step % 10 == 0) barrier(team);
                const auto scratch = own.make_buffer<int>(64);
                CHECK(*mark == thread);
            }
        });
    CHECK(gpu.statistics(0).lanes <= threads);
    CHECK(gpu.statistics(1).lanes <= threads);
}
