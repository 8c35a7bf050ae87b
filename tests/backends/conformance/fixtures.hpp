#pragma once

// The conformance suite is a set of templates over a *rig*: a backend, and the little that tests need beyond the
// `backend` concept. Define RIGS_UNDER_TEST as a list of rigs, then include suite.hpp.

#include "../../../examples/gemm.hpp"

#include <affinity/all.hpp>
#include <doctest/doctest.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <set>
#include <thread>

namespace conformance {

using affinity::detail::kib;
using affinity::detail::mib;
using capture_mode = affinity::simulated::capture_mode; // the vendors number theirs alike
using namespace std::chrono_literals;

// clang-format off
template <class Rig>
concept rig = affinity::backend<typename Rig::backend> &&
    requires(Rig& tested, typename Rig::backend::stream_type stream, void (*function)(void*)) {
    { tested.runtime } -> std::same_as<typename Rig::backend&>;
    { Rig::threads_start_on_device_0 } -> std::convertible_to<bool>;
    { Rig::graphs_keep_objects() } -> std::same_as<bool>;
    { Rig::per_thread_stream() } -> std::same_as<std::optional<decltype(stream)>>;
    { tested.has_context(0) } -> std::same_as<std::optional<bool>>;  // nothing where the runtime cannot say
    { tested.has_pending_error() } -> std::same_as<bool>;            // that a launch check would report
    tested.call_in_order(stream, function, &tested);
    tested.begin_capture(stream, capture_mode::global);
    tested.abandon_capture(stream);                                  // as a program ends an invalid one
};
// clang-format on

template <rig Rig>
using context_of = affinity::device_context<typename Rig::backend>;

/// A rig with a context on device 0, and the calling thread there.
template <rig Rig>
struct with_context : Rig {
    explicit with_context(affinity::options wishes = {})
        : gpu{affinity::single_process{}, on_device_0(std::move(wishes)), this->runtime} {}

    static affinity::options on_device_0(affinity::options wishes) {
        wishes.gpu = "0";
        return wishes;
    }

    context_of<Rig> gpu;
};

/// A rig with device 0 open, and two streams there that do not block on the default stream.
template <rig Rig>
struct with_streams : Rig {
    with_streams() = default;
    with_streams(const with_streams&) = delete;
    with_streams& operator=(const with_streams&) = delete;
    ~with_streams() {
        this->runtime.synchronize_device();
        this->runtime.deallocate(memory);
        this->runtime.destroy_event(event);
        this->runtime.destroy_stream(first);
        this->runtime.destroy_stream(second);
    }

    static constexpr std::size_t bytes = 64 * kib;
    using backend = typename Rig::backend;
    typename backend::binding binding = (static_cast<void>(this->runtime.devices()), this->runtime.open(0));
    typename backend::stream_type first = this->runtime.create_stream(false);
    typename backend::stream_type second = this->runtime.create_stream(false);
    typename backend::event_type event = this->runtime.create_event();
    char* memory = static_cast<char*>(this->runtime.allocate(bytes));
};

/// Keeps a stream busy until it is destroyed or its time limit passes. Correct code passes whatever the timing: the
/// delay only gives missing order the time to show.
template <rig Rig>
class stall {
public:
    stall(Rig& tested, typename Rig::backend::stream_type stream, std::chrono::milliseconds limit = 30ms)
        : runtime_{tested.runtime}, stream_{stream}, limit_{limit} {
        tested.call_in_order(stream, wait, this);
    }
    stall(const stall&) = delete;
    stall& operator=(const stall&) = delete;
    ~stall() {
        released_ = true;
        runtime_.synchronize_stream(stream_);
    }

    [[nodiscard]] bool is_over() const { return over_; }

private:
    static void wait(void* address) {
        stall& self = *static_cast<stall*>(address);
        const auto end = std::chrono::steady_clock::now() + self.limit_;
        while (!self.released_ && std::chrono::steady_clock::now() < end) std::this_thread::sleep_for(1ms);
        self.over_ = true;
    }

    const typename Rig::backend& runtime_;
    typename Rig::backend::stream_type stream_;
    std::chrono::milliseconds limit_;
    std::atomic<bool> released_{false};
    std::atomic<bool> over_{false};
};

[[nodiscard]] inline bool all_are(const void* start, std::size_t bytes, int value) {
    const auto* first = static_cast<const unsigned char*>(start);
    return *first == value && std::memcmp(first, first + 1, bytes - 1) == 0;
}

/// Zeroed host memory that copies do not wait for.
template <affinity::backend Backend>
class pinned {
public:
    pinned(const Backend& runtime, std::size_t bytes)
        : runtime_{runtime}, bytes_{bytes}, data_{static_cast<char*>(::operator new(bytes, page))} {
        std::memset(data_, 0, bytes);
        runtime_.pin(data_, bytes);
    }
    pinned(const pinned&) = delete;
    pinned& operator=(const pinned&) = delete;
    ~pinned() {
        runtime_.unpin(data_);
        ::operator delete(data_, page);
    }

    [[nodiscard]] char* data() const { return data_; }
    [[nodiscard]] bool holds(int value) const { return all_are(data_, bytes_, value); }

private:
    static constexpr std::align_val_t page{64 * kib};
    const Backend& runtime_;
    std::size_t bytes_;
    char* data_;
};

/// ROCm's model mode runs only the runtime's own copies and fills.
[[nodiscard]] inline bool runs_kernels() { return std::getenv("HSA_MODEL_LIB") == nullptr; }

/// Whether the lane's BLAS handle multiplies two matrices of small integers as the host does. Where no kernel runs, the
/// handle is made, and a copy takes the place of the product.
template <affinity::backend Backend>
[[nodiscard]] bool multiplies_correctly(const Backend& runtime, const affinity::lane<Backend>& lane, int seed = 1) {
    constexpr int order = 48;
    constexpr std::size_t count = std::size_t{order} * order;
    std::vector<double> factors(2 * count);
    for (std::size_t index = 0; index < factors.size(); ++index)
        factors[index] = (static_cast<int>(index * index % 101) + seed) % 17 - 8;
    std::vector<double> expected(count);
    example::gemm_on_host({order, order, order}, factors.data(), &factors[count], expected.data());

    const auto handle = lane.blas();
    const auto inputs = lane.template make_buffer<double>(2 * count);
    const auto output = lane.template make_buffer<double>(count);
    std::vector<double> product(count);
    runtime.copy(inputs.data(), factors.data(), inputs.size_bytes(), lane.stream());
    if (runs_kernels()) {
        example::gemm(handle, {order, order, order}, inputs.data(), inputs.data() + count, output.data());
    } else {
        runtime.copy(output.data(), inputs.data(), output.size_bytes(), lane.stream());
        expected.assign(factors.begin(), factors.begin() + count);
    }
    runtime.copy(product.data(), output.data(), output.size_bytes(), lane.stream());
    lane.synchronize();
    return product == expected;
}

inline void skip_case(const char* reason) {
    std::printf("skipped: %s: %s\n", doctest::getContextOptions()->currentTest->m_name, reason);
}

/// Runs `step` on a thread that has never used a device.
template <class Step>
void on_new_thread(Step step) {
    std::thread{[&] { CHECK_NOTHROW(step()); }}.join();
}

} // namespace conformance

#define CONFORMANCE_CASE(name) TEST_CASE_TEMPLATE((name)*doctest::test_suite("conformance"), Rig, RIGS_UNDER_TEST)
