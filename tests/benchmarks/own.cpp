#include "harness.hpp"

#include <affinity/all.hpp>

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

double time_acquire(int threads) {
    const context gpu{affinity::single_process{}};
    team all{static_cast<std::size_t>(threads)};
    all.run([&](std::size_t /*thread*/) { // a lane for each thread, as after any parallel region
        const auto lane = gpu.acquire();
        all.meet();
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

} // namespace

std::vector<contender> own_contenders() {
    contender own = enter<own_pool>("affinity");
    own.calls = {{"affinity acquire() and release", time_acquire}, {"affinity blas()", time_blas}};
    return {own};
}

} // namespace bench
