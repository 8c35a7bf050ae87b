// The code that docs/api.md shows.

#include "fixtures.hpp"
#include "support/assertions.hpp"

using namespace support;

namespace {

struct solver {
    simulated::stream_type stream;
};

struct solver_traits {
    using type = solver*;
    static constexpr std::string_view name = "solver";
    static constexpr std::size_t charge = 32 << 20; // what one handle takes on the device
    static type create(affinity::simulated::stream_type stream) { return new solver{stream}; }
    static void destroy(type handle) { delete handle; }
    static affinity::simulated::stream_type stream_of(type handle) { return handle->stream; } // optional
};

void* device_malloc(const affinity::device_context<affinity::simulated>& gpu, std::size_t bytes) {
    try {
        return gpu.allocate(bytes);
    } catch (const affinity::out_of_memory&) {
        throw std::bad_alloc{};
    }
}

} // namespace

TEST_CASE("the manual's lanes hand a buffer on, and make a user's handle") {
    const context gpu = small_context(lone_process());
    int result = 0;
    const auto produce = [](double* values, simulated::stream_type stream) {
        simulated::launch(stream, [values] { *values = 3; });
    };
    const auto consume = [&](const double* values, const solver* handle) {
        simulated::launch(handle->stream, [&result, values] { result = static_cast<int>(*values); });
    };

    const auto producer = gpu.acquire();
    const auto consumer = gpu.make_lane();
    auto values = producer.make_buffer<double>(1000);
    produce(values.data(), producer.stream());
    consumer.take_over(values); // waits for the producer's stream, and now orders the free
    consume(values.data(), consumer.handle<solver_traits>());
    values.reset(); // safe at once: the memory is reused only after the consumer's work

    gpu.synchronize();
    CHECK(result == 3);
}

TEST_CASE("the manual's pinned buffer feeds its graph") {
    const context gpu = small_context(lone_process());
    const auto lane = gpu.acquire();
    const auto input = lane.make_buffer<double>(1000);
    const auto first_kernel = [](const double* from, double* to, simulated::stream_type stream) {
        simulated::launch(stream, [=] { *to = *from + 1; });
    };
    const auto second_kernel = first_kernel;

    auto staging = lane.make_pinned<double>(1000);
    std::fill(staging.begin(), staging.end(), 2.0);
    gpu.runtime().copy(input.data(), staging.data(), staging.size_bytes(), lane.stream());
    staging.reset(); // safe at once

    const auto step = lane.capture([&] {
        auto scratch = lane.make_buffer<double>(1000, "scratch"); // the graph keeps this block
        first_kernel(input.data(), scratch.data(), lane.stream());
        second_kernel(scratch.data(), input.data(), lane.stream());
    });
    for (int iteration = 0; iteration < 10; ++iteration) lane.launch(step);

    lane.synchronize();
    CHECK(*input.data() == 22);
}

TEST_CASE("the manual's translation gives std::bad_alloc, which out_of_memory is not") {
    static_assert(!std::derived_from<affinity::out_of_memory, std::bad_alloc>);
    CHECK_THROWS_AS(device_malloc(small_context(lone_process()), 2 * gib), std::bad_alloc);
}
