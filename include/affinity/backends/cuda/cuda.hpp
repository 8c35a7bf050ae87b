#pragma once

#include <affinity/backends/cuda/cuda_driver.hpp>
#include <affinity/backends/vendor_backend.hpp>

namespace AFFINITY_NAMESPACE {
namespace detail {

struct cuda_api : cuda_errors, cuda_driver {
    static constexpr std::string_view name = "CUDA";
    static constexpr gpu_vendor vendor = gpu_vendor::nvidia;

    using binding = CUcontext;
    using stream_type = cudaStream_t;
    using event_type = cudaEvent_t;
    using graph_type = cudaGraphExec_t;
    using captured_graph = cudaGraph_t;
    using properties = cudaDeviceProp;
    using pointer_attributes = cudaPointerAttributes;
    using ipc_handle = cudaIpcMemHandle_t;

    static constexpr status device_full = cudaErrorMemoryAllocation;
    static constexpr status invalid_value = cudaErrorInvalidValue;
    static constexpr status not_ready = cudaErrorNotReady;
    static constexpr auto relaxed = cudaStreamCaptureModeRelaxed;
    static constexpr auto compute_mode_attribute = cudaDevAttrComputeMode;
    static constexpr auto major_attribute = cudaDevAttrComputeCapabilityMajor;
    static constexpr auto minor_attribute = cudaDevAttrComputeCapabilityMinor;
    static constexpr auto pageable_attribute = cudaDevAttrPageableMemoryAccess;
    static constexpr status capture_invalidated = cudaErrorStreamCaptureInvalidated;
    static constexpr std::string_view capture_advice =
        "An earlier call ended the capture: one that waits for the GPU, or work on the default stream from any thread.";
    static constexpr int shared_mode = cudaComputeModeDefault;
    static constexpr int prohibited_mode = cudaComputeModeProhibited;
    static constexpr unsigned non_blocking = cudaStreamNonBlocking;
    static constexpr unsigned without_timing = cudaEventDisableTiming;
    static constexpr unsigned portable = cudaHostRegisterPortable;

    static constexpr auto device_count = cudaGetDeviceCount;
    static constexpr auto properties_of = cudaGetDeviceProperties;
    static constexpr auto pci_of = cudaDeviceGetPCIBusId;
    static constexpr auto attribute_of = cudaDeviceGetAttribute;
    static constexpr auto get_device = cudaGetDevice;
    static constexpr auto set_device = cudaSetDevice;
    static constexpr auto reset_device = cudaDeviceReset;
    static constexpr auto synchronize_device = cudaDeviceSynchronize;
    static constexpr auto memory_info = cudaMemGetInfo;
    static constexpr auto free = cudaFree;
    static constexpr auto attributes_of = cudaPointerGetAttributes;
    static constexpr auto fill = cudaMemsetAsync;
    static constexpr auto create_stream = cudaStreamCreateWithFlags;
    static constexpr auto destroy_stream = cudaStreamDestroy;
    static constexpr auto synchronize_stream = cudaStreamSynchronize;
    static constexpr auto create_event = cudaEventCreateWithFlags;
    static constexpr auto destroy_event = cudaEventDestroy;
    static constexpr auto record = cudaEventRecord;
    static constexpr auto wait = cudaStreamWaitEvent;
    static constexpr auto query_event = cudaEventQuery;
    static constexpr auto synchronize_event = cudaEventSynchronize;
    static constexpr auto exchange_capture_mode = cudaThreadExchangeStreamCaptureMode;
    static constexpr auto begin_capture = cudaStreamBeginCapture;
    static constexpr auto end_capture = cudaStreamEndCapture;
    static constexpr auto destroy_captured = cudaGraphDestroy;
    static constexpr auto launch = cudaGraphLaunch;
    static constexpr auto destroy_graph = cudaGraphExecDestroy;
    static constexpr auto free_pinned = cudaFreeHost;
    static constexpr std::string_view free_pinned_name = "FreeHost";
    static constexpr std::string_view malloc_pinned_name = "HostAlloc";
    static constexpr auto pin = cudaHostRegister;
    static constexpr auto unpin = cudaHostUnregister;
    static constexpr auto can_access_peer = cudaDeviceCanAccessPeer;
    static constexpr auto export_memory = cudaIpcGetMemHandle;

    static status malloc(void** pointer, std::size_t bytes) { return cudaMalloc(pointer, bytes); }
    static status malloc_pinned(void** pointer, std::size_t bytes) {
        return cudaHostAlloc(pointer, bytes, cudaHostAllocPortable);
    }
    template <class Graph>
    static status instantiate(Graph* graph, captured_graph captured) {
        if constexpr (requires { cudaGraphInstantiate(graph, captured, 0); }) {
            return cudaGraphInstantiate(graph, captured, 0);
        } else { // CUDA 11
            return cudaGraphInstantiate(graph, captured, nullptr, nullptr, 0);
        }
    }
    static status copy(void* to, const void* from, std::size_t bytes, stream_type stream) {
        return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
    }
    static bool is_per_thread(stream_type stream) { return stream == cudaStreamPerThread; }
    static pointer_home::kind kind_of(const pointer_attributes& attributes) {
        if (attributes.type == cudaMemoryTypeUnregistered) return pointer_home::kind::host_only;
        return attributes.type == cudaMemoryTypeDevice ? pointer_home::kind::device : pointer_home::kind::every_device;
    }
};

} // namespace detail

/// NVIDIA GPUs, through the CUDA runtime.
struct cuda : detail::vendor_backend<detail::cuda_api> {};

} // namespace AFFINITY_NAMESPACE
