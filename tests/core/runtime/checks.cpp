// lane::check() and the checking mode.

#include "fixtures.hpp"
#include "support/assertions.hpp"

using namespace support;

TEST_CASE("check names the thread, stream, handle or pointer that is on another device") {
    const simulated process = lone_process(2);
    const context gpu = small_context(process, {.devices = 2});
    const lane far = gpu.make_lane(1);
    const auto far_stream = far.stream();
    const auto far_handle = far.blas();
    const auto far_numbers = far.make_buffer<int>(4);
    const lane own = gpu.acquire(0);
    const auto numbers = own.make_buffer<int>(4);
    const int on_host = 0;

    CHECK_NOTHROW(own.check(numbers, numbers.data() + 3, nullptr, own.stream(), own.blas()));
    CHECK_REFUSED(own.check(numbers, far_numbers), wrong_device, "pointer 2");
    CHECK_REFUSED(own.check(&on_host), wrong_device, "is not GPU memory");
    CHECK_REFUSED(own.check(far_stream), wrong_device, "the given stream is on GPU 1");
    CHECK_REFUSED(own.check(far_handle), wrong_device, "the given simulated BLAS handle is on GPU 1");
    CHECK_REFUSED(own.check_handle<counted_handle>({far_stream}), wrong_device, "counted handle is on GPU 1");
    CHECK_REFUSED(own.check_handle<counted_handle>({nullptr}), wrong_device, "cannot be told");
    own.blas()->stream = far_stream;
    CHECK_REFUSED(own.check(), wrong_device, "the lane's simulated BLAS handle is on GPU 1");
    far.bind();
    CHECK_REFUSED(own.check(), wrong_device, "the calling thread is on GPU 1, but the lane is on GPU 0");
    CHECK(process.current_ordinal() == 1);
    on_new_thread([&] { CHECK_REFUSED(far.check(), wrong_device, "has no current GPU"); });
}

TEST_CASE("the checking mode catches a device that was changed inside a lane") {
    const simulated process = lone_process(2);
    const context unchecked = small_context(process);
    const scoped_variable check{"AFFINITY_CHECK", "1"};
    const context checked = small_context(process);
    const lane quiet = unchecked.acquire();
    const lane own = checked.acquire();
    process.open(1);
    CHECK(quiet.stream() != nullptr);
    CHECK_REFUSED(own.stream(), wrong_device, "is on GPU 1");
    CHECK_REFUSED(own.blas(), wrong_device, "is on GPU 1");
    CHECK_REFUSED(own.allocate(1), wrong_device, "is on GPU 1");
    own.bind();
    CHECK(own.blas() != nullptr);
}

TEST_CASE("the checking mode poisons a freed block, after the work that still uses it") {
    const context gpu = small_context(lone_process(), {.check = true});
    const lane own = gpu.acquire();
    auto number = own.make_buffer<int>(1);
    int* const stale = number.data();
    int before_free = 0;
    *stale = 7;
    simulated::launch(own.stream(), [&] { before_free = *stale; });
    number.reset();
    own.synchronize();
    CHECK(before_free == 7);
    CHECK(*stale == -1);
}

TEST_CASE("the checking mode catches a lane that is used after a device reset") {
    const context gpu = small_context(lone_process(), {.check = true});
    const lane own = gpu.acquire();
    gpu.runtime().reset_device();
    CHECK_REFUSED(own.stream(), usage_error, "GPU 0 was reset");
    CHECK_REFUSED(own.allocate(1), usage_error, "GPU 0 was reset");
}
