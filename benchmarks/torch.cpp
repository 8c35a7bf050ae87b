// PyTorch's caching allocators and handle pool, where PyTorch is installed. PYTORCH_CUDA_ALLOC_CONF applies.

#include "harness.hpp"

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

namespace bench {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

struct torch_allocator {
    torch_allocator(std::size_t budget, std::size_t /*threads*/) {
        std::size_t free = 0;
        std::size_t total = 0;
        check(cudaMemGetInfo(&free, &total));
        caching::init(c10::cuda::device_count());
        caching::setMemoryFraction(budget > 0 ? static_cast<double>(budget + 1) / static_cast<double>(total) : 1, 0);
        caching::resetPeakStats(0);
    }
    torch_allocator(const torch_allocator&) = delete;
    torch_allocator& operator=(const torch_allocator&) = delete;
    ~torch_allocator() {
        at::cuda::clearCublasWorkspaces();
        caching::emptyCache();
    }

    [[nodiscard]] static std::size_t peak_held() {
        return static_cast<std::size_t>(caching::getDeviceStats(0).reserved_bytes[0].peak);
    }

    /// On PyTorch's own streams, which outlive its cached blocks. A block goes back to the stream that it came from.
    class worker {
    public:
        explicit worker(torch_allocator& /*allocator*/) : stream_{c10::cuda::getStreamFromPool(false, 0)} {
            check(cudaSetDevice(0));
            c10::cuda::setCurrentCUDAStream(stream_);
        }
        [[nodiscard]] cudaStream_t stream() const { return raw_; }
        [[nodiscard]] void* allocate(std::size_t bytes) const { return caching::raw_alloc_with_stream(bytes, raw_); }
        static void deallocate(void* pointer, std::size_t /*bytes*/) { caching::raw_delete(pointer); }
        template <class Body>
        void iterate(Body body) {
            body(*this, at::cuda::getCurrentCUDABlasHandle());
        }

    private:
        c10::cuda::CUDAStream stream_;
        cudaStream_t raw_ = stream_.stream();
    };
};

struct expandable_allocator : torch_allocator {
    expandable_allocator(std::size_t budget, std::size_t threads) : torch_allocator{budget, threads} {
        caching::setAllocatorSettings("expandable_segments:True");
    }
    ~expandable_allocator() { caching::setAllocatorSettings("expandable_segments:False"); }
};

double time_handle(int threads) {
    torch_allocator allocator{0, 0};
    return time_call(threads, [&] {
        const torch_allocator::worker bound{allocator};
        static_cast<void>(at::cuda::getCurrentCUDABlasHandle());
        return [] { return at::cuda::getCurrentCUDABlasHandle(); };
    });
}

/// With `Ordered`, a block is not reused until the work on its stream is done, as after any copy that PyTorch makes.
template <bool Ordered>
struct pinned_allocator : torch_allocator {
    using torch_allocator::torch_allocator;
    [[nodiscard]] static std::size_t peak_held() { return 0; }

    class worker : public torch_allocator::worker {
    public:
        using torch_allocator::worker::worker;

        [[nodiscard]] void* allocate(std::size_t bytes) { return live_.emplace_back(host_->allocate(bytes)).get(); }
        void deallocate(void* pointer, std::size_t /*bytes*/) {
            const auto block = std::find_if(live_.begin(), live_.end(), [&](auto& at) { return at.get() == pointer; });
            if (Ordered) host_->record_event(pointer, block->get_context(), stream_.unwrap());
            live_.erase(block);
        }

    private:
        at::HostAllocator* host_ = at::getHostAllocator(at::kCUDA);
        c10::cuda::CUDAStream stream_ = c10::cuda::getCurrentCUDAStream();
        std::vector<at::DataPtr> live_;
    };
};

std::vector<contender> torch_contenders() {
    contender torch = contender_for<torch_allocator>("PyTorch");
    torch.run_pinned = run_pattern<pinned_allocator<true>, pattern::replay>;
    torch.by_threads = {{"PyTorch getCurrentCUDABlasHandle", time_handle}};
    return {torch,
            contender_for<expandable_allocator>("PyTorch, expandable"),
            {.name = "PyTorch, no event", .run_pinned = run_pattern<pinned_allocator<false>, pattern::replay>}};
}

const registration torch_allocators{torch_contenders()};

} // namespace
} // namespace bench
