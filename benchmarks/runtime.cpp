// The CUDA runtime's own allocators, and the application loop with nothing left to do but the GEMM.

#include "harness.hpp"

namespace bench {
namespace {

/// It has no budget and no statistics, so only its speed is measured.
struct plain_malloc {
    plain_malloc(std::size_t /*budget*/, std::size_t /*threads*/) {}
    [[nodiscard]] static std::size_t peak_held() { return 0; }

    struct worker : peer_worker<worker> {
        explicit worker(plain_malloc& /*allocator*/) {}
        static void* allocate(std::size_t bytes) {
            void* pointer = nullptr;
            check(cudaMalloc(&pointer, bytes));
            return pointer;
        }
        static void deallocate(void* pointer, std::size_t /*bytes*/) { check(cudaFree(pointer)); }
    };
};

/// With its release threshold at the maximum, so that it never gives memory back.
class async_pool {
public:
    async_pool(std::size_t budget, std::size_t /*threads*/) : budget_{budget} {
        cudaMemPoolProps properties{};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        std::uint64_t threshold = UINT64_MAX;
        check(cudaMemPoolCreate(&pool_, &properties));
        check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &threshold));
    }
    async_pool(const async_pool&) = delete;
    async_pool& operator=(const async_pool&) = delete;
    ~async_pool() {
        static_cast<void>(cudaDeviceSynchronize());
        static_cast<void>(cudaMemPoolDestroy(pool_));
    }

    [[nodiscard]] std::size_t peak_held() const {
        std::uint64_t bytes = 0;
        check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemHigh, &bytes));
        return bytes;
    }

    /// Its own limit refuses requests that would fit, so it gets none, and what it took is held against the budget.
    void require_within_budget() const {
        if (peak_held() > budget_) throw std::runtime_error{"over the budget"};
    }

    struct worker : peer_worker<worker> {
        explicit worker(async_pool& allocator) : pool{allocator.pool_} {}
        [[nodiscard]] void* allocate(std::size_t bytes) const {
            void* pointer = nullptr;
            check(cudaMallocFromPoolAsync(&pointer, bytes, pool, stream()));
            return pointer;
        }
        void deallocate(void* pointer, std::size_t /*bytes*/) const { check(cudaFreeAsync(pointer, stream())); }
        cudaMemPool_t pool;
    };

private:
    cudaMemPool_t pool_{};
    std::size_t budget_;
};

struct made_beforehand : plain_malloc {
    using plain_malloc::plain_malloc;

    class worker : public peer_worker<worker> {
    public:
        explicit worker(made_beforehand& /*allocator*/) { check(cudaMalloc(&memory_, mib)); }
        worker(const worker&) = delete;
        worker& operator=(const worker&) = delete;
        ~worker() { static_cast<void>(cudaFree(memory_)); }

        void* allocate(std::size_t bytes) { return static_cast<char*>(memory_) + (used_ += bytes); }
        void deallocate(void* /*pointer*/, std::size_t /*bytes*/) { used_ = 0; }
        template <class Body>
        void iterate(Body body) {
            body(*this, handle());
        }

    private:
        void* memory_ = nullptr;
        std::size_t used_ = 0;
    };
};

result run_made_beforehand(const job& work) {
    return work.kind == pattern::application ? run_pattern<made_beforehand, pattern::application>(work) : result{};
}

struct pinned_malloc : plain_malloc {
    using plain_malloc::plain_malloc;

    struct worker : peer_worker<worker> {
        explicit worker(pinned_malloc& /*allocator*/) {}
        static void* allocate(std::size_t bytes) {
            void* pointer = nullptr;
            check(cudaMallocHost(&pointer, bytes));
            return pointer;
        }
        static void deallocate(void* pointer, std::size_t /*bytes*/) { check(cudaFreeHost(pointer)); }
    };
};

/// It keeps nothing, so there is nothing to warm up.
result run_pinned_malloc(const job& work) {
    return run_pattern<pinned_malloc, pattern::replay>({.traces = work.traces});
}

double time_set_device(int threads) {
    return time_call(threads, [] { return [] { return cudaSetDevice(0); }; });
}

const registration runtime_allocators{{
    {.name = "cudaMalloc", .run = run_job<plain_malloc>, .by_threads = {{"cudaSetDevice", time_set_device}}},
    {.name = "cudaMallocHost", .run_pinned = run_pinned_malloc},
    contender_for<async_pool>("cudaMallocAsync"),
    {.name = "made beforehand", .part = role::floor, .run = run_made_beforehand},
}};

} // namespace
} // namespace bench
