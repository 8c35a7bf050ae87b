// What a lane's next user finds in its handles.

#include "fixtures.hpp"
#include "support/assertions.hpp"

namespace handle_test {
namespace {

using namespace support;

struct with_mode {
    struct state {
        simulated::stream_type stream;
        int mode = 0;
        int resets = 0;
    };
    using type = state*;
    static constexpr std::string_view name = "with mode";
    static constexpr std::size_t charge = mib;

    static type create(simulated::stream_type stream) { return new state{stream}; }
    static void destroy(type handle) { delete handle; }
    static simulated::stream_type stream_of(type handle) { return handle->stream; }
};
struct with_reset : with_mode {
    static void reset(type handle, simulated::stream_type stream) { *handle = {stream, 0, handle->resets + 1}; }
};

TEST_CASE("each user of a lane finds its handles as new, and one who asks for none resets none") {
    const context gpu = small_context(lone_process());
    const lane other = gpu.make_lane();
    with_mode::state* handle = nullptr;
    {
        const lane first = gpu.acquire();
        first.blas()->stream = other.stream();
        *(handle = first.handle<with_reset>()) = {other.stream(), 7};
        CHECK(gpu.acquire().handle<with_reset>()->mode == 7); // a nested call is the same user
    }
    gpu.acquire().make_buffer<int>(1).reset();
    CHECK(handle->resets == 0);
    for (int user = 1; user <= 2; ++user) {
        const lane next = user == 1 ? gpu.acquire() : gpu.make_lane();
        CHECK(next.blas()->stream == next.stream());
        CHECK(next.handle<with_reset>()->mode == 0);
        CHECK(next.handle<with_reset>()->resets == user);
    }
}

TEST_CASE("a handle whose traits cannot reset it is replaced if it was left on another stream") {
    const context gpu = small_context(lone_process());
    const lane other = gpu.make_lane();
    gpu.acquire().handle<with_mode>()->stream = other.stream();
    const lane next = gpu.acquire();
    CHECK(next.handle<with_mode>()->stream == next.stream());
    CHECK(gpu.statistics().handles == mib);
}

TEST_CASE("by default, a handle is refused to a thread that has left the lane's device, and memory after a reset") {
    const context gpu = small_context(lone_process(2));
    const lane own = gpu.acquire();
    auto kept = own.make_buffer<int>(1);
    gpu.runtime().make_current(1);
    CHECK_REFUSED(own.blas(), wrong_device, "the calling thread is on GPU 1");
    own.bind();
    gpu.runtime().reset_device();
    CHECK_REFUSED(own.allocate(1), usage_error, "was reset");
    CHECK_REFUSED(gpu.allocate(1), usage_error, "was reset");
    CHECK(standard_error_of([&] { kept.reset(); }).empty());
}

} // namespace
} // namespace handle_test
