#pragma once

#include <affinity/adapters/foreign_memory.hpp>
#include <affinity/backends/cuda/cuda.hpp>

// Before CCCL 3.1 the header is empty without this.
#if !defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#endif
#include <cuda/memory_resource>

namespace AFFINITY_NAMESPACE {

/// One device's pool as a `cuda::mr` resource, for any thread and any stream of that device. It refers to the context,
/// which must stay where it is. Throws `std::bad_alloc` when the budget is spent.
class cuda_memory_resource {
    static constexpr std::size_t usual = detail::block_alignment;

public:
    explicit cuda_memory_resource(const device_context<cuda>& gpu, int index = 0) : gpu_{&gpu}, index_{index} {
        static_cast<void>(gpu.ordinal(index));
    }
    explicit cuda_memory_resource(const device_context<cuda>&&, int = 0) = delete;

    [[nodiscard]] void* allocate(::cuda::stream_ref stream, std::size_t bytes, std::size_t alignment = usual) const {
        require_alignment(alignment);
        return detail::or_bad_alloc([&] { return gpu_->allocate_async(bytes, stream.get()); });
    }
    void deallocate(::cuda::stream_ref stream, void* pointer, std::size_t, std::size_t = usual) const noexcept {
        free(pointer, [&] { gpu_->deallocate_async(pointer, stream.get()); });
    }
    [[nodiscard]] void* allocate_sync(std::size_t bytes, std::size_t alignment = usual) const {
        require_alignment(alignment);
        return detail::or_bad_alloc([&] { return gpu_->allocate(bytes, index_); });
    }
    /// Waits for the device, as `cudaFree` does.
    void deallocate_sync(void* pointer, std::size_t, std::size_t = usual) const noexcept {
        free(pointer, [&] { gpu_->deallocate(pointer); });
    }

    // The same four, as CCCL names them before 3.1.
    [[nodiscard]] void* allocate_async(std::size_t bytes, std::size_t alignment, ::cuda::stream_ref stream) const {
        return allocate(stream, bytes, alignment);
    }
    void deallocate_async(void* pointer, std::size_t bytes, std::size_t, ::cuda::stream_ref stream) const noexcept {
        deallocate(stream, pointer, bytes);
    }
    [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment = usual) const {
        return allocate_sync(bytes, alignment);
    }
    void deallocate(void* pointer, std::size_t bytes, std::size_t = usual) const noexcept {
        deallocate_sync(pointer, bytes);
    }

    bool operator==(const cuda_memory_resource&) const = default;
    friend constexpr void get_property(const cuda_memory_resource&, ::cuda::mr::device_accessible) noexcept {}

private:
    static void require_alignment(std::size_t alignment) {
        if (alignment == 0 || usual % alignment != 0)
            throw usage_error{"the pool cannot align to " + std::to_string(alignment) +
                              " bytes. Ask for a power of two up to 256."};
    }
    template <class Free>
    void free(void* pointer, Free step) const noexcept {
        detail::free_without_throwing(
            pointer, step, [&]() -> detail::device_core& { return detail::core_access::device_of(*gpu_, index_); });
    }

    const device_context<cuda>* gpu_;
    int index_;
};

} // namespace AFFINITY_NAMESPACE
