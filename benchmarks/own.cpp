// affinity itself. The build compiles this once for each copy of the library, named by CONTENDER_NAME.

#include "harness.hpp"

#include <affinity/all.hpp>

#include <thread>

namespace bench {
namespace {

using context = affinity::device_context<affinity::cuda>;

class own_pool {
public:
    own_pool(std::size_t budget, std::size_t /*threads*/)
        : gpu_{affinity::single_process{}, {.cap = budget > 0 ? affinity::memory_size{budget} : ""}} {}

    [[nodiscard]] std::size_t peak_held() const { return gpu_.statistics().peak_held; }

    /// On the thread that made the context, workers take turns, so each owns its lane.
    class worker {
    public:
        explicit worker(own_pool& pool)
            : gpu_{pool.gpu_}, lane_{std::this_thread::get_id() == pool.maker_ ? gpu_.make_lane() : gpu_.acquire()},
              stream_{lane_.stream()} {}

        [[nodiscard]] void* allocate(std::size_t bytes) const { return lane_.allocate(bytes); }
        void deallocate(void* pointer, std::size_t bytes) const { lane_.deallocate(pointer, bytes); }
        [[nodiscard]] cudaStream_t stream() const { return stream_; }

        template <class Body>
        void iterate(Body body) {
            lane_ = {}; // so that each iteration pays for a whole acquire
            lane_ = gpu_.acquire();
            stream_ = lane_.stream();
            body(lane_, lane_.blas());
        }

    private:
        const context& gpu_;
        affinity::lane<affinity::cuda> lane_;
        cudaStream_t stream_;
    };

private:
    context gpu_;
    std::thread::id maker_ = std::this_thread::get_id();
};

/// The context's own calls, which stand in for `cudaMalloc` and `cudaFree`.
struct own_context {
    own_context(std::size_t /*budget*/, std::size_t /*threads*/) {}
    [[nodiscard]] std::size_t peak_held() const { return gpu.statistics().peak_held; }

    struct worker : peer_worker<worker> {
        explicit worker(own_context& owner) : gpu{owner.gpu} {}
        [[nodiscard]] void* allocate(std::size_t bytes) const { return gpu.allocate(bytes); }
        void deallocate(void* pointer, std::size_t /*bytes*/) const { gpu.deallocate(pointer); }
        const context& gpu;
    };

    context gpu{affinity::single_process{}};
};

/// The drop-in for `cudaMallocAsync`, on each worker's own stream. Older releases have none.
template <class Context>
struct own_drop_in {
    own_drop_in(std::size_t budget, std::size_t /*threads*/)
        : gpu{affinity::single_process{}, {.cap = budget > 0 ? affinity::memory_size{budget} : ""}} {}
    [[nodiscard]] std::size_t peak_held() const { return gpu.statistics().peak_held; }

    struct worker : peer_worker<worker> {
        explicit worker(own_drop_in& owner) : gpu{owner.gpu} {}
        [[nodiscard]] void* allocate(std::size_t bytes) const { return gpu.allocate_async(bytes, this->stream()); }
        void deallocate(void* pointer, std::size_t /*bytes*/) const { gpu.deallocate_async(pointer, this->stream()); }
        const Context& gpu;
    };

    Context gpu;
};

template <class Context>
void add_drop_in(std::vector<contender>& contenders) {
    if constexpr (requires(const Context& gpu) { gpu.allocate_async(1, nullptr); })
        contenders.push_back(contender_for<own_drop_in<Context>>("affinity, drop-in", role::copy));
}

double time_acquire(int threads) {
    const context gpu{affinity::single_process{}};
    team all{static_cast<std::size_t>(threads)};
    all.run([&](std::size_t /*thread*/) { // a lane for each thread, as after any parallel region
        const auto lane = gpu.acquire();
        all.barrier();
    });
    return time_call(threads, [&] { return [&] { return gpu.acquire().stream(); }; });
}

double time_blas(int threads) {
    const context gpu{affinity::single_process{}};
    return time_call(threads, [&] {
        auto lane = gpu.acquire();
        static_cast<void>(lane.blas());
        return [own = std::move(lane)] { return own.blas(); };
    });
}

struct own_pinned_pool {
    own_pinned_pool(std::size_t /*budget*/, std::size_t /*threads*/) {}
    [[nodiscard]] static std::size_t peak_held() { return 0; }

    struct worker {
        explicit worker(own_pinned_pool& pool) : lane{pool.gpu.acquire()} {}
        [[nodiscard]] void* allocate(std::size_t bytes) const { return lane.allocate_pinned(bytes); }
        void deallocate(void* pointer, std::size_t bytes) const { lane.deallocate_pinned(pointer, bytes); }
        [[nodiscard]] cudaStream_t stream() const { return lane.stream(); }
        affinity::lane<affinity::cuda> lane;
    };

    context gpu{affinity::single_process{}};
};

enum class others { idle, adopted };

/// The ns of `operation(gpu, lane)` beside `count` other lanes that have each been used. Idle ones have been released;
/// adopted ones live on, each on a stream of its own and with a block.
template <class Operation>
double time_beside(others kind, int count, Operation operation) {
    const context gpu{affinity::single_process{}};
    std::vector<affinity::lane<affinity::cuda>> lanes;
    for (int index = 0; index < count; ++index) lanes.push_back(gpu.make_lane());
    std::vector<affinity::lane<affinity::cuda>> adopted;
    std::vector<affinity::buffer<char, affinity::cuda>> blocks;
    for (const auto& lane : lanes) {
        if (kind == others::adopted) adopted.push_back(gpu.adopt_stream(lane.stream()));
        blocks.push_back((kind == others::adopted ? adopted.back() : lane).template make_buffer<char>(1024));
    }
    if (kind == others::idle) {
        blocks.clear();
        lanes.clear();
    }
    return time_call(1, [&] { return [&, lane = gpu.make_lane()] { return operation(gpu, lane); }; });
}

timings lane_timings() {
    timings rows;
    const auto add = [&](const std::string& name, auto operation) {
        rows.emplace_back(name + ", idle lanes",
                          [=](int count) { return time_beside(others::idle, count, operation); });
        rows.emplace_back(name + ", adopted lanes",
                          [=](int count) { return time_beside(others::adopted, count, operation); });
    };
    const auto pair_of = [](std::size_t bytes) {
        return [bytes](const context& /*gpu*/, const auto& lane) {
            void* block = lane.allocate(bytes);
            lane.deallocate(block, bytes);
            return block;
        };
    };
    add("allocate and free 4 KiB", pair_of(4096));
    add("allocate and free 256 MiB", pair_of(256 * mib));
    add("acquire and release", [](const context& gpu, const auto& /*lane*/) { return gpu.acquire().stream(); });
    add("adopt, allocate, free and release", [small = pair_of(4096)](const context& gpu, const auto& lane) {
        return small(gpu, gpu.adopt_stream(lane.stream()));
    });
    return rows;
}

std::vector<contender> own_contenders() {
    const std::string name = CONTENDER_NAME;
    contender own = contender_for<own_pool>(name, name == "affinity" ? role::subject : role::copy);
    own.run_pinned = run_pattern<own_pinned_pool, pattern::replay>;
    own.by_threads = {{name + ": acquire() and release", time_acquire}, {name + ": blas()", time_blas}};
    own.by_lanes = lane_timings();
    if (own.part != role::subject) return {own};
    std::vector<contender> contenders{own, {"affinity, context", role::copy, run_job<own_context>}};
    add_drop_in<context>(contenders);
    return contenders;
}

const registration own_allocators{own_contenders()};

} // namespace
} // namespace bench
