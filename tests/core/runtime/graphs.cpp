// Captures, whoever began them, and the memory and handles that a graph owns.

#include "fixtures.hpp"
#include "support/assertions.hpp"

namespace graph_test {
namespace {

using namespace support;
using graph = affinity::graph<simulated>;

/// Adds `amount` to `*total` by way of a temporary.
void add_through_temporary(const lane& user, int* total, int amount, std::size_t count = 1) {
    const auto temporary = user.make_buffer<int>(count);
    simulated::launch(user.stream(), [at = temporary.data(), amount] { *at = amount; });
    simulated::launch(user.stream(), [at = temporary.data(), total] { *total += *at; });
}

TEST_CASE("a replay does not overwrite a block that was allocated after the capture") {
    for (const bool check : {false, true}) {
        const context gpu = small_context(lone_process(), {.check = check});
        const lane own = gpu.acquire();
        int total = 0;
        const graph step = own.capture([&] { add_through_temporary(own, &total, 7); });
        const auto later = own.make_buffer<int>(1);
        *later.data() = 1;
        own.launch(step);
        own.launch(step);
        own.synchronize();
        CHECK(total == 14);
        CHECK(*later.data() == 1);
        CHECK(gpu.statistics().graphs == 256);
    }
}

TEST_CASE("a graph owns what was freed inside it, and what was allocated inside it and freed later") {
    context gpu = small_context(lone_process());
    {
        const lane own = gpu.acquire();
        auto input = own.make_buffer<char>(300 * mib);
        affinity::buffer<char, simulated> output;
        graph step = own.capture([&] {
            input.reset();
            output = own.make_buffer<char>(300 * mib);
        });
        output.reset();
        CHECK(gpu.statistics().live == 600 * mib);
        CHECK_REFUSED(own.allocate(500 * mib), out_of_memory, "Graphs hold the most");
        step = {};
        CHECK(gpu.available() == gib);
        own.make_buffer<char>(gib).reset();
    }
    gpu.close();
    CHECK(gpu.runtime().live_objects() == 0);
}

TEST_CASE("a destroyed graph's blocks are reused only after its last launch, on whichever lane") {
    const context gpu = small_context(lone_process());
    const std::array lanes{gpu.make_lane(), gpu.make_lane()};
    int total = 0;
    lanes[1].launch(lanes[0].capture([&] { add_through_temporary(lanes[0], &total, 7, gib / sizeof(int)); }));
    CHECK(total == 0);
    const auto same_memory = lanes[0].make_buffer<char>(gib);
    CHECK(total == 7);
}

TEST_CASE("a graph's launches run in order across lanes, and behind the work before its capture") {
    const context gpu = small_context(lone_process(2), {.devices = 2});
    const std::array lanes{gpu.make_lane(), gpu.make_lane(), gpu.make_lane()};
    std::string order;
    simulated::launch(lanes[0].stream(), [&] { order += "before "; });
    const graph step = lanes[0].capture([&] { simulated::launch(lanes[0].stream(), [&] { order += "graph "; }); });
    lanes[1].launch(step);
    lanes[2].launch(step);
    lanes[2].synchronize();
    CHECK(order == "before graph graph ");
    CHECK_REFUSED(gpu.make_lane(1).launch(step), usage_error, "another device or context");
    CHECK_REFUSED(lanes[0].launch(graph{}), usage_error, "the graph is empty");
}

TEST_CASE("a loop inside a capture reuses its temporary") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    int total = 0;
    own.launch(own.capture([&] {
        for (int round = 1; round <= 100; ++round) add_through_temporary(own, &total, round, 100 * mib);
    }));
    own.synchronize();
    CHECK(total == 5050);
}

TEST_CASE("a body that throws ends its capture and leaks nothing") {
    context gpu = small_context(lone_process());
    {
        const lane own = gpu.acquire();
        const lane other = gpu.make_lane();
        auto handed = other.make_buffer<int>(1);
        const std::vector<std::function<void()>> mistakes{[&] { own.synchronize(); },
                                                          [&] { own.wait(other); },
                                                          [&] { other.wait(own); },
                                                          [&] { own.take_over(handed); },
                                                          [&] { static_cast<void>(own.capture([] {})); },
                                                          [&] { gpu.synchronize(); },
                                                          [&] { gpu.deallocate(handed.data()); }};
        for (const auto& mistake : mistakes) CHECK_REFUSED(own.capture(mistake), usage_error, "being captured");
        const auto too_much = [&] {
            const auto first = own.make_buffer<char>(600 * mib);
            const auto second = own.make_buffer<char>(600 * mib);
        };
        CHECK_REFUSED(own.capture(too_much), out_of_memory, "Graphs hold the most");
        CHECK_FALSE(gpu.runtime().is_capturing(own.stream()));
        own.make_buffer<char>(gib - 2 * mib).reset();
    }
    gpu.close();
    CHECK(gpu.runtime().live_objects() == 0);
}

TEST_CASE("a graph keeps the handles of its lane, and its context") {
    const simulated process = lone_process();
    std::optional gpu{small_context(process)};
    graph step;
    {
        const lane own = gpu->acquire();
        step = own.capture([&] { static_cast<void>(own.blas()); });
    }
    gpu->trim();
    CHECK(gpu->statistics().handles == simulated::blas_bytes);
    CHECK_REFUSED(gpu->close(), usage_error, "1 graph still out");
    gpu.reset();
    CHECK(process.used_bytes(0) == simulated::blas_bytes);
    step = {};
    CHECK(process.live_objects() == 0);
}

TEST_CASE("threads capture with temporaries under a tight budget, while others wait for the device") {
    constexpr int threads = 6;
    const context gpu = small_context(lone_process());
    run_ranks(threads, [&](int thread, const affinity::callback_group& /*team*/) {
        for (int round = 0; round < 40; ++round) {
            if (thread == 0) {
                round % 2 == 0 ? gpu.trim() : gpu.deallocate(gpu.allocate(mib));
                continue;
            }
            const lane own = gpu.acquire();
            int total = 0;
            const graph step = own.capture([&] {
                static_cast<void>(own.blas());
                add_through_temporary(own, &total, round, static_cast<std::size_t>(5 + (round + thread) % 20) * mib);
            });
            own.launch(step);
            own.synchronize();
            CHECK(total == round);
        }
    });
}

TEST_CASE("ten times the dropped graphs take ten times the driver calls") {
    const auto calls_for = [](int graphs) {
        const context gpu = small_context(lone_process());
        const lane own = gpu.acquire();
        const simulated::held_kernel kernel{own.stream()};
        for (int count = 0; count < graphs; ++count) own.launch(own.capture([&] { own.make_buffer<int>(1).reset(); }));
        return gpu.runtime().calls();
    };
    CHECK(calls_for(500) <= 11 * calls_for(50));
}

template <class Body>
simulated::graph_type capture_by_program(const context& gpu, const lane& user, Body body) {
    gpu.runtime().begin_capture(user.stream(), simulated::capture_mode::global);
    body();
    return gpu.runtime().end_capture(user.stream());
}

TEST_CASE("a graph that the program captured keeps its temporaries and inputs until its last launch has ended") {
    for (unsigned variant = 0; variant < 4; ++variant) {
        CAPTURE(variant);
        const simulated process = lone_process();
        context gpu = small_context(process, {.check = variant % 2 == 1});
        const auto stream = process.create_stream(true);
        {
            const lane own = variant < 2 ? gpu.acquire() : gpu.adopt_stream(stream);
            int total = 0;
            add_through_temporary(own, &total, 100); // the usual warm-up
            own.synchronize();
            auto input = own.make_buffer<int>(1);
            void* const plain = own.allocate(1);
            *input.data() = 10;
            const auto step = capture_by_program(gpu, own, [&] {
                simulated::launch(own.stream(), [&total, at = input.data()] { total += *at; });
                input.reset();
                own.deallocate(plain, 1);
                add_through_temporary(own, &total, 7);
            });
            CHECK(gpu.statistics().graphs == 3 * 256);
            std::vector<affinity::buffer<int, simulated>> later(8);
            own.synchronize();
            for (auto& each : later) *(each = own.make_buffer<int>(1)).data() = 1;
            process.launch(step, own.stream());
            process.destroy_graph(step);
            CHECK(gpu.statistics().graphs == 3 * 256);
            own.synchronize();
            CHECK(total == 117);
            for (const auto& each : later) CHECK(*each.data() == 1);
            CHECK(gpu.statistics().graphs == 0);
        }
        process.destroy_stream(stream);
        gpu.close();
        CHECK(process.live_objects() == 0);
    }
}

TEST_CASE("a capture gets the memory that its warm-up left in the lane, and that of a graph still running") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    int total = 0;
    add_through_temporary(own, &total, 1, 800 * mib / sizeof(int));
    for (int round = 0; round < 2; ++round) {
        const auto step =
            capture_by_program(gpu, own, [&] { add_through_temporary(own, &total, 7, 800 * mib / sizeof(int)); });
        gpu.runtime().launch(step, own.stream());
        gpu.runtime().destroy_graph(step);
    }
    own.synchronize();
    CHECK(total == 15);
}

TEST_CASE("a graph of the program's keeps the handles that it used, and may outlive the context") {
    const simulated process = lone_process();
    std::optional gpu{small_context(process)};
    simulated::graph_type step = nullptr;
    {
        const lane own = gpu->acquire();
        step = capture_by_program(*gpu, own, [&] {
            static_cast<void>(own.blas());
            own.make_buffer<int>(1).reset();
        });
    }
    gpu->trim();
    CHECK(gpu->statistics().handles == simulated::blas_bytes);
    CHECK_REFUSED(gpu->close(), usage_error, "a graph that the program captured");
    gpu.reset();
    process.destroy_graph(step);
    CHECK(process.live_objects() == 0);
}

TEST_CASE("the context's waits spare another thread's capture, and are refused in the thread's own") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    void* const block = gpu.allocate(1);
    gpu.runtime().destroy_graph(capture_by_program(gpu, own, [&] {
        CHECK_REFUSED(gpu.deallocate(block), usage_error, "being captured on this thread");
        on_new_thread([&] { gpu.deallocate(block); });
    }));
    CHECK(gpu.statistics().live == 0);
}

TEST_CASE("a graph does not keep a buffer that another thread frees during the capture") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    auto first = own.make_buffer<char>(600 * mib);
    auto second = own.make_buffer<char>(1);
    const graph step = own.capture([&] { on_new_thread([&] { first.reset(); }); });
    const auto other = capture_by_program(gpu, own, [&] { on_new_thread([&] { second.reset(); }); });
    CHECK(gpu.statistics().live == 0);
    gpu.runtime().destroy_graph(other);
}

TEST_CASE("a capture splits and joins its temporaries") {
    const context gpu = small_context(lone_process());
    const lane own = gpu.acquire();
    const graph step = own.capture([&] {
        own.make_buffer<char>(gib).reset();
        {
            const std::array parts{own.make_buffer<char>(600 * mib), own.make_buffer<char>(1),
                                   own.make_buffer<char>(400 * mib)};
            CHECK(parts[1].data() == parts[0].data() + 600 * mib);
        }
        own.make_buffer<char>(gib).reset();
    });
    CHECK(gpu.statistics().graphs == gib);
}

TEST_CASE("a graph that is launched on another lane takes turns with the other users of its handles") {
    const context gpu = small_context(lone_process());
    const std::array lanes{gpu.make_lane(), gpu.make_lane(), gpu.make_lane()};
    std::string order;
    const auto use_handle = [&](const char* name) {
        simulated::launch(lanes[0].blas()->stream, [&order, name] { order += name; });
    };
    const graph first = lanes[0].capture([&] { use_handle("first "); });
    const graph second = lanes[0].capture([&] { use_handle("second "); });
    use_handle("before ");
    lanes[1].launch(first);
    lanes[2].launch(second);
    use_handle("after");
    lanes[0].synchronize();
    CHECK(order == "before first second after");
}

TEST_CASE("the next thread in a lane does not get the handle that a graph uses") {
    const context gpu = small_context(lone_process());
    const simulated::blas_handle* captured = nullptr;
    graph step;
    {
        const lane own = gpu.acquire();
        step = own.capture([&] { captured = own.blas(); });
    }
    CHECK(gpu.acquire().blas() == captured);
    on_new_thread([&] { CHECK(gpu.acquire().blas() != captured); });
    CHECK(gpu.statistics().lanes == 1);
    step = {};
    gpu.trim();
    CHECK(gpu.statistics().handles == 0);
}

} // namespace
} // namespace graph_test
