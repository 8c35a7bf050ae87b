// Where HIP's runtime and libraries differ from CUDA's in ways that no stand-in shows.

#include "backends/hardware/rig.hpp"

namespace hardware {

TEST_CASE("another thread's hipMemset ends a capture: the error says so, and the lane stays usable") {
    const with_context<vendor_rig> tested{{.blocking_streams = false}};
    const lane own = tested.gpu.acquire();
    const auto block = own.make_buffer<char>(kib);
    const auto disturbed = [&] { on_new_thread([&] { static_cast<void>(hipMemset(block.data(), 0, kib)); }); };
    CHECK_THROWS_WITH_AS(static_cast<void>(own.capture(disturbed)), doctest::Contains("hipMemset on any thread"),
                         affinity::backend_error);
    own.launch(own.capture([&] { tested.gpu.runtime().fill(block.data(), std::byte{1}, kib, own.stream()); }));
    CHECK(multiplies_correctly(tested.gpu.runtime(), own));
}

TEST_CASE("a lane's next user, of either kind, can use it after the last one's own capture has failed") {
    const with_context<vendor_rig> tested;
    for (const bool owned : {false, true}) {
        CAPTURE(owned);
        const auto next_lane = [&] { return owned ? tested.gpu.make_lane() : tested.gpu.acquire(); };
        hipStream_t stream = next_lane().stream();
        hipGraph_t graph = nullptr;
        REQUIRE(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed) == hipSuccess);
        CHECK(hipStreamSynchronize(stream) != hipSuccess);
        CHECK(hipStreamEndCapture(stream, &graph) != hipSuccess);
        static_cast<void>(hipGetLastError());
        const lane own = next_lane();
        REQUIRE(own.stream() == stream);
        CHECK(multiplies_correctly(tested.gpu.runtime(), own));
    }
}

TEST_CASE("a BLAS handle that holds hipBLASLt's is charged for it, and is never made in a capture") {
    ::setenv("ROCBLAS_USE_HIPBLASLT", "1", 1);
    const with_context<vendor_rig> tested;
    const lane own = tested.gpu.acquire();
    const auto use_handle = [&] { static_cast<void>(own.blas()); };
    CHECK_THROWS_WITH_AS(static_cast<void>(own.capture(use_handle)), doctest::Contains("before the capture"),
                         affinity::usage_error);
    use_handle();
    CHECK_NOTHROW(static_cast<void>(own.capture(use_handle)));
    CHECK(tested.gpu.statistics().handles == (128 + 26) * mib);
    ::unsetenv("ROCBLAS_USE_HIPBLASLT");
}

TEST_CASE("a lane's next user gets no workspace of the last, and pays for no new one") {
    const with_context<vendor_rig> tested;
    const auto& runtime = tested.gpu.runtime();
    void* const workspace = tested.gpu.allocate(mib);
    static_cast<void>(tested.gpu.acquire().blas());
    const std::size_t with_own_workspace = runtime.free_memory();
    CHECK(hipblasSetWorkspace(tested.gpu.acquire().blas(), workspace, mib) == HIPBLAS_STATUS_SUCCESS);
    static_cast<void>(tested.gpu.acquire().blas());
    CHECK(runtime.free_memory() >= with_own_workspace);
    tested.gpu.deallocate(workspace);
}

} // namespace hardware
