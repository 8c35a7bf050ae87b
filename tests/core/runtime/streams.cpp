// allocate_async and deallocate_async. Simulated work runs as late as it may, so a block that is reused too early is
// overwritten by its last owner's work.

#include "fixtures.hpp"

#include <random>

namespace support {
namespace {

struct with_streams {
    explicit with_streams(affinity::options wishes = {.cap = 8 * mib}, int gpus = 1)
        : runtime{lone_process(gpus)}, gpu{affinity::single_process{}, wishes, runtime} {}

    /// A block that `stream` will fill with `value`.
    int* written(std::size_t bytes, simulated::stream_type stream, int value) const {
        auto* block = static_cast<int*>(gpu.allocate_async(bytes, stream));
        simulated::launch(stream, [=] { *block = value; });
        return block;
    }
    /// What is in the block when `user` has finished, and then all other streams.
    int settled(const int* block, simulated::stream_type user) const {
        runtime.synchronize_stream(user);
        runtime.synchronize_device();
        return *block;
    }

    simulated runtime;
    context gpu;
    simulated::stream_type first = runtime.create_stream(false), second = runtime.create_stream(false);
};

TEST_CASE("a stream reuses its own blocks with no driver call") {
    const with_streams own;
    void* const block = own.gpu.allocate_async(kib, own.first);
    own.gpu.deallocate_async(block, own.first);
    const std::size_t calls = own.runtime.calls();
    CHECK(own.gpu.allocate_async(kib, own.first) == block);
    own.gpu.deallocate_async(block, own.first);
    CHECK(own.runtime.calls() == calls);
    CHECK(own.gpu.allocate_async(0, own.first) == nullptr);
    CHECK_THROWS_AS(own.gpu.deallocate_async(block, own.first), affinity::usage_error);
}

TEST_CASE("another stream or a lane gets a stream's memory only after its work") {
    for (const std::size_t bytes : {mib, 8 * mib}) {
        const with_streams own;
        void* const kept = own.gpu.allocate_async(8 * mib - bytes, own.first);
        own.gpu.deallocate_async(own.written(bytes, own.first, 1), own.first);
        int* const next = own.written(bytes, own.second, 2);
        CHECK(own.settled(next, own.second) == 2);
        simulated::launch(own.first, [=] { *next = 3; });
        own.gpu.deallocate_async(next, own.first);
        const lane user = own.gpu.acquire();
        auto* const last = static_cast<int*>(user.allocate(bytes));
        simulated::launch(user.stream(), [=] { *last = 4; });
        CHECK(own.settled(last, user.stream()) == 4);
        own.gpu.deallocate(kept);
    }
}

TEST_CASE("a new stream at a destroyed stream's address is another stream") {
    const with_streams own{{.cap = 64 * mib}};
    void* const block = own.gpu.allocate_async(kib, own.first);
    own.gpu.deallocate_async(block, own.first);
    own.runtime.destroy_stream(own.first);
    CHECK(own.gpu.allocate_async(kib, own.runtime.create_stream(false)) != block);
}

TEST_CASE("a stream for each task needs few arenas, and leaves nothing behind") {
    with_streams own{{.cap = gib}};
    for (int task = 0; task < 1000; ++task) {
        const auto stream = own.runtime.create_stream(false);
        own.gpu.deallocate_async(own.gpu.allocate_async(kib, stream), task % 2 == 0 ? stream : own.first);
        own.runtime.destroy_stream(stream);
    }
    CHECK(own.gpu.statistics().peak_held < 200 * mib);
    own.gpu.trim();
    CHECK(own.gpu.statistics().held == 0);
    own.gpu.close();
    CHECK(own.runtime.live_objects() == 2);
}

TEST_CASE("a graph keeps what a stream's capture allocates and frees") {
    const with_streams own;
    void* const earlier = own.gpu.allocate_async(2 * mib, own.first);
    own.runtime.begin_capture(own.first, simulated::capture_mode::global);
    int* const temporary = own.written(2 * mib, own.first, 7);
    own.gpu.deallocate_async(temporary, own.first);
    CHECK(own.gpu.allocate_async(2 * mib, own.first) == temporary);
    own.gpu.deallocate_async(temporary, own.first);
    own.gpu.deallocate_async(earlier, own.first);
    const auto graph = own.runtime.end_capture(own.first);
    int* const later = own.written(4 * mib, own.first, 1);
    CHECK_THROWS_AS(static_cast<void>(own.gpu.allocate_async(kib, own.first)), affinity::out_of_memory);
    own.runtime.launch(graph, own.first);
    CHECK(own.settled(later, own.first) == 1);
    own.runtime.destroy_graph(graph);
    CHECK(own.gpu.allocate_async(4 * mib, own.second) != nullptr);
}

TEST_CASE("the stream says which of a rank's devices a block is on") {
    const with_streams own{{.devices = 2, .cap = 8 * mib}, 3};
    own.gpu.bind(1);
    const auto on_second = own.runtime.create_stream(false);
    own.gpu.bind(0);
    void* const block = own.gpu.allocate_async(mib, on_second);
    CHECK(own.runtime.home_of(block).ordinal == 1);
    own.gpu.deallocate_async(block, own.first);
    CHECK(own.gpu.available(1) == 8 * mib);
    own.runtime.make_current(2);
    CHECK_THROWS_AS(static_cast<void>(own.gpu.allocate_async(mib, nullptr)), affinity::wrong_device);
}

TEST_CASE("a free that cannot be ordered can be tried again, and the checking mode poisons") {
    const with_streams own{{.cap = 8 * mib, .check = true}};
    int* const block = own.written(mib, own.first, 1);
    own.runtime.fail_call(1, "record");
    CHECK_THROWS_AS(own.gpu.deallocate_async(block, own.first), affinity::backend_error);
    own.gpu.deallocate_async(block, own.first);
    CHECK(own.settled(block, own.first) == -1);
    CHECK(own.gpu.available() == 8 * mib);
}

TEST_CASE("threads that share streams and a tight budget never overwrite each other's blocks") {
    const with_streams own{{.cap = 24 * mib}};
    std::atomic<int> wrong{0};
    run_ranks(4, [&](int thread, const affinity::callback_group& /*all*/) {
        own.gpu.bind();
        std::mt19937 random{static_cast<unsigned>(thread)};
        for (int step = 1; step <= 400; ++step) {
            const auto stream = random() % 2 == 0 ? own.first : own.second;
            const int value = 4 * step + thread;
            int* const block =
                own.written(sizeof(int) + random() % (random() % 8 == 0 ? 4 * mib : 64 * kib), stream, value);
            const auto freeing = random() % 4 == 0 ? own.first : stream;
            if (freeing != stream) own.runtime.synchronize_stream(stream);
            simulated::launch(freeing, [=, &wrong] { wrong += *block != value ? 1 : 0; });
            own.gpu.deallocate_async(block, freeing);
        }
    });
    own.gpu.synchronize();
    CHECK(wrong == 0);
    CHECK(own.gpu.available() == 24 * mib);
}

/// A backend under a tool that notes what it is told.
struct watched : simulated {
    struct notes final : affinity::detail::memory_tool {
        void* add_chunk(const void* /*start*/, std::size_t /*bytes*/) override { return ++chunks, this; }
        void remove_chunk(void* /*name*/) override { --chunks; }
        void add_block(void* /*chunk*/, const void* start, std::size_t bytes) override { blocks[start] = bytes; }
        void remove_block(const void* start) override { blocks.erase(start); }

        static inline int chunks = 0;
        static inline std::map<const void*, std::size_t> blocks;
    };
};

} // namespace
} // namespace support

template <>
struct affinity::detail::memory_tool_of<support::watched> {
    static std::unique_ptr<memory_tool> attach() { return std::make_unique<support::watched::notes>(); }
};

namespace support {

TEST_CASE("in the checking mode a tool sees each block's exact size, with a gap after it, until it is freed") {
    using seen = std::map<const void*, std::size_t>;
    const seen& blocks = watched::notes::blocks;
    affinity::device_context<watched> gpu{affinity::single_process{}, {.check = true}, watched{lone_process()}};
    {
        const auto user = gpu.acquire();
        auto first = user.make_buffer<char>(1024);
        const auto second = user.make_buffer<char>(10);
        CHECK(second.data() - first.data() > 1024);
        CHECK((blocks == seen{{first.data(), 1024}, {second.data(), 10}}));
        first.reset();
        CHECK((blocks == seen{{second.data(), 10}}));
        const auto graph = user.capture([&] {
            user.make_buffer<char>(4096).reset();
            user.make_buffer<char>(8).reset();
        });
        CHECK(std::count_if(blocks.begin(), blocks.end(), [](const auto& each) { return each.second == 4096; }) == 1);
    }
    gpu.close();
    CHECK(blocks.empty());
    CHECK(watched::notes::chunks == 0);
}

} // namespace support
