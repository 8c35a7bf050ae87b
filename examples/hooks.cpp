// The pool behind the allocator hooks of PyTorch and hypre. Build it as a shared library.

#include <affinity/all.hpp>

namespace {

/// On the GPU that the host has chosen. It is never destroyed, since the host may free memory at exit.
const affinity::device_context<affinity::cuda>& gpu() {
    static const auto* const context = [] {
        cudaFree(nullptr); // makes GPU 0 current, if the host has chosen none
        return new affinity::device_context<affinity::cuda>{affinity::single_process{}, {.adopt_device = true}};
    }();
    return *context;
}

} // namespace

extern "C" {

// torch.cuda.memory.CUDAPluggableAllocator("libhooks.so", "torch_allocate", "torch_free")
void* torch_allocate(std::size_t bytes, int /*device*/, cudaStream_t stream) {
    return gpu().allocate_async(bytes, stream);
}
void torch_free(void* block, std::size_t /*bytes*/, int /*device*/, cudaStream_t stream) {
    gpu().deallocate_async(block, stream);
}

// hypre_SetUserDeviceMalloc(hypre_allocate) and hypre_SetUserDeviceMfree(hypre_free)
void hypre_allocate(void** block, std::size_t bytes) { *block = gpu().allocate_async(bytes, nullptr); }
void hypre_free(void* block) { gpu().deallocate_async(block, nullptr); }
}
