// Each broken contract gets a clear error, and corrupts nothing.

#include "fixtures.hpp"
#include "support/assertions.hpp"

#include <sys/wait.h>

using namespace support;

namespace {

/// The pool is whole, and closing leaves nothing behind.
void check_intact(context& gpu) {
    CHECK(gpu.statistics().live == 0);
    gpu.deallocate(gpu.allocate(gpu.available()));
    gpu.close();
    CHECK(gpu.runtime().live_objects() == 0);
}

/// Whether `body` gives true in a forked child.
bool holds_in_child(const std::function<bool()>& body) {
    const pid_t child = ::fork();
    if (child == 0) {
        bool holds = false;
        affinity::detail::attempt([&] { holds = body(); });
        ::_exit(holds ? 0 : 1);
    }
    int status = -1;
    return ::waitpid(child, &status, 0) == child && status == 0;
}

} // namespace

TEST_CASE("bad frees are refused, with and without the checking mode") {
    for (const bool check : {false, true}) {
        CAPTURE(check);
        context gpu = small_context(lone_process(2), {.devices = 2, .check = check});
        {
            const lane own = gpu.acquire();
            auto* const block = static_cast<char*>(own.allocate(4096));
            const auto numbers = own.make_buffer<int>(10);
            void* const other_device = gpu.allocate(4096, 1);
            int on_host = 0;

            CHECK_REFUSED(own.deallocate(block, 100), usage_error, "a size of 100 bytes, but its block has 4096");
            CHECK_REFUSED(own.deallocate(block, 4097), usage_error, "a size of 4097 bytes");
            CHECK_REFUSED(own.deallocate(block, SIZE_MAX), usage_error, "but its block has 4096");
            CHECK_REFUSED(own.deallocate(block + 256, 256), usage_error, "not a live block");
            CHECK_REFUSED(own.deallocate(&on_host, 4), usage_error, "not a live block");
            CHECK_REFUSED(gpu.deallocate(&on_host), usage_error, "not a live block");
            CHECK_REFUSED(own.deallocate(other_device, 4096), usage_error, "not a live block");
            CHECK_REFUSED(own.deallocate(numbers.data(), 40), usage_error, "belongs to a buffer");
            CHECK_REFUSED(gpu.deallocate(numbers.data()), usage_error, "belongs to a buffer");

            own.deallocate(block, 4096);
            gpu.deallocate(other_device);
            CHECK_REFUSED(own.deallocate(block, 4096), usage_error, "freed already");
            CHECK_REFUSED(gpu.deallocate(block), usage_error, "freed already");
            CHECK_REFUSED(gpu.deallocate(other_device), usage_error, "freed already");
        }
        check_intact(gpu);
    }
}

TEST_CASE("zero bytes and null are harmless, and sizes that overflow are refused") {
    context gpu = small_context(lone_process());
    {
        const lane own = gpu.acquire();
        CHECK(own.allocate(0) == nullptr);
        CHECK(gpu.allocate(0) == nullptr);
        CHECK(own.make_buffer<int>(0).empty());
        own.deallocate(nullptr, 0);
        gpu.deallocate(nullptr);
        CHECK_REFUSED(own.make_buffer<double>(SIZE_MAX / 8 + 1), usage_error, "overflow");
        for (const std::size_t bytes : {SIZE_MAX, SIZE_MAX - 254, SIZE_MAX / 2 + 1}) {
            CHECK_THROWS_AS(static_cast<void>(own.allocate(bytes)), affinity::out_of_memory);
            CHECK_THROWS_AS(static_cast<void>(gpu.allocate(bytes)), affinity::out_of_memory);
        }
    }
    check_intact(gpu);
}

TEST_CASE("after close the map can be read, and nothing else can be done") {
    context gpu = small_context(lone_process());
    static_cast<void>(gpu.acquire().blas());
    gpu.close();
    gpu.close();
    int stale = 0;
    const std::vector<std::function<void()>> uses{[&] { static_cast<void>(gpu.acquire()); },
                                                  [&] { static_cast<void>(gpu.make_lane()); },
                                                  [&] { static_cast<void>(gpu.allocate(1)); },
                                                  [&] { static_cast<void>(gpu.available()); },
                                                  [&] { gpu.deallocate(&stale); },
                                                  [&] { gpu.bind(); },
                                                  [&] { gpu.charge(1); },
                                                  [&] { gpu.trim(); },
                                                  [&] { gpu.synchronize(); },
                                                  [&] { gpu.exchange_budget(); }};
    for (const auto& use : uses) CHECK_REFUSED(use(), usage_error, "was closed");
    CHECK(gpu.budget() == gib);
    CHECK_CONTAINS(gpu.report(), "verdict");
    CHECK(gpu.runtime().live_objects() == 0);
}

TEST_CASE("close with a lane or a block out changes nothing, on any device") {
    context gpu = small_context(lone_process(2), {.devices = 2});
    const auto stream = gpu.acquire(0).stream();
    lane owned = gpu.make_lane(1);
    CHECK_REFUSED(gpu.close(), usage_error, "1 lane and 0 B of blocks still out on GPU 1");
    auto numbers = owned.make_buffer<char>(kib);
    owned = {};
    CHECK_REFUSED(gpu.close(), usage_error, "0 lanes and 1.00 KiB");
    numbers.reset();
    CHECK(gpu.acquire(0).stream() == stream);
    check_intact(gpu);
}

TEST_CASE("a close that fails midway reports the error, and still gives back every device") {
    const simulated process = lone_process(2);
    context gpu = small_context(process, {.devices = 2});
    for (const int index : {0, 1}) static_cast<void>(gpu.acquire(index).make_buffer<int>(1));
    process.fail_call(1, "destroy_stream");
    CHECK_REFUSED(gpu.close(), backend_error, "destroy_stream");
    CHECK(process.live_objects() == 0);
    CHECK_REFUSED(gpu.acquire(), usage_error, "was closed");
}

TEST_CASE("a scoped lane refuses other threads, and an empty lane refuses all") {
    context gpu = small_context(lone_process());
    {
        const lane own = gpu.acquire();
        const lane empty;
        const std::vector<std::function<void(const lane&)>> uses{
            [](const lane& used) { static_cast<void>(used.stream()); },
            [](const lane& used) { static_cast<void>(used.blas()); },
            [](const lane& used) { static_cast<void>(used.handle<counted_handle>()); },
            [](const lane& used) { static_cast<void>(used.allocate(1)); },
            [](const lane& used) { static_cast<void>(used.make_buffer<int>(1)); },
            [](const lane& used) { used.deallocate(nullptr, 0); },
            [](const lane& used) { used.wait(used); },
            [](const lane& used) { used.check(); },
            [](const lane& used) { used.synchronize(); }};
        for (const auto& use : uses) {
            on_new_thread([&] { CHECK_REFUSED(use(own), usage_error, "acquired by another thread"); });
            CHECK_REFUSED(use(empty), usage_error, "the lane is empty");
        }
        CHECK_REFUSED(own.wait(empty), usage_error, "the lane is empty");
    }
    check_intact(gpu);
}

TEST_CASE("a forked child is refused, and neither its uses nor its destructors reach the driver") {
    const simulated process = lone_process(2);
    std::optional gpu{small_context(process)};
    process.open(1); // so that the scoped lane has a device to restore
    lane owned = gpu->make_lane();
    lane scoped = gpu->acquire();
    auto numbers = scoped.make_buffer<int>(1);
    static_cast<void>(scoped.blas());
    const std::size_t calls = process.calls();
    const std::vector<std::function<void()>> uses{[&] { static_cast<void>(gpu->acquire()); },
                                                  [&] { static_cast<void>(gpu->allocate(1)); },
                                                  [&] { static_cast<void>(scoped.blas()); },
                                                  [&] { static_cast<void>(scoped.stream()); },
                                                  [&] { static_cast<void>(scoped.allocate(1)); },
                                                  [&] { static_cast<void>(owned.stream()); },
                                                  [&] { scoped.take_over(numbers); },
                                                  [&] { scoped.wait(owned); },
                                                  [&] { scoped.synchronize(); },
                                                  [&] { gpu->bind(); },
                                                  [&] { gpu->synchronize(); },
                                                  [&] { gpu->exchange_budget(); },
                                                  [&] { gpu->exchange_to_verify(affinity::single_process{}); },
                                                  [&] { gpu->close(); }};
    for (const auto& use : uses) {
        CAPTURE(&use - uses.data());
        CHECK(holds_in_child([&] {
            return message_of<affinity::usage_error>(use).starts_with("this process was forked") &&
                   process.calls() == calls;
        }));
    }
    const auto destroy_all = [&] {
        gpu.reset();
        numbers.reset();
        scoped = {};
        owned = {};
    };
    CHECK(holds_in_child([&] {
        destroy_all();
        return process.calls() == calls;
    }));
    destroy_all();
    CHECK(process.live_objects() == 0);
}

TEST_CASE("the forked child of a rank with no GPU does not speak for its parent") {
    context leader = small_context(lone_process(), {.devices = 0});
    CHECK(holds_in_child([&] {
        return message_of<affinity::usage_error>([&] { leader.exchange_budget(); }).starts_with("this process was");
    }));
}

TEST_CASE("after a device reset, destructors and close leave the device alone") {
    for (const bool check : {false, true}) {
        CAPTURE(check);
        const simulated process = lone_process();
        {
            context closed = small_context(process, {.reserve = true});
            const context destroyed = small_context(process, {.check = check});
            const lane own = destroyed.acquire();
            const lane adopted = destroyed.adopt_stream(process.create_stream(true));
            const auto numbers = own.make_buffer<int>(10);
            static_cast<void>(own.handle<counted_handle>());
            static_cast<void>(adopted.handle<counted_handle>());
            process.reset_device();
            closed.close();
        }
        CHECK_FALSE(process.has_context(0));
        CHECK(counted_handle::alive.exchange(0) == 2);
    }
}
