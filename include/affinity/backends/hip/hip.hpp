#pragma once

#include <affinity/backends/untyped_value.hpp>
#include <affinity/backends/vendor_backend.hpp>

#include <hip/hip_runtime_api.h>

struct CUstream_st; // a stream of HIP's NVIDIA platform

namespace AFFINITY_NAMESPACE {
namespace detail {

struct hip_api {
    static constexpr std::string_view name = "HIP";
    static constexpr std::string_view prefix = "hip";
    static constexpr gpu_vendor vendor = std::same_as<hipStream_t, CUstream_st*> ? gpu_vendor::nvidia : gpu_vendor::amd;

    using binding = std::optional<int>;
    using stream_type = hipStream_t;
    using event_type = hipEvent_t;
    using graph_type = hipGraphExec_t;
    using captured_graph = hipGraph_t;
    using status = hipError_t;
    using properties = hipDeviceProp_t;
    using pointer_attributes = hipPointerAttribute_t;
    using ipc_handle = hipIpcMemHandle_t;

    static constexpr status success = hipSuccess;
    static constexpr status device_full = hipErrorOutOfMemory;
    static constexpr status invalid_value = hipErrorInvalidValue;
    static constexpr status not_ready = hipErrorNotReady;
    static constexpr auto relaxed = hipStreamCaptureModeRelaxed;
    static constexpr auto compute_mode_attribute = hipDeviceAttributeComputeMode;
    static constexpr auto major_attribute = hipDeviceAttributeComputeCapabilityMajor;
    static constexpr auto minor_attribute = hipDeviceAttributeComputeCapabilityMinor;
    static constexpr auto pageable_attribute = hipDeviceAttributePageableMemoryAccess;
    static constexpr status capture_invalidated = hipErrorStreamCaptureInvalidated;
    static constexpr std::string_view capture_advice =
        "An earlier call ended the capture. Under HIP a plain hipMemcpy or hipMemset on any thread does, as does a "
        "wait for the GPU. Use hipMemcpyAsync and hipMemsetAsync beside captures, and capture again.";
    static constexpr int shared_mode = hipComputeModeDefault;
    static constexpr int prohibited_mode = hipComputeModeProhibited;
    static constexpr unsigned non_blocking = hipStreamNonBlocking;
    static constexpr unsigned without_timing = hipEventDisableTiming;
    static constexpr unsigned portable = hipHostRegisterPortable;

    static constexpr auto describe = hipGetErrorString;
    static constexpr auto peek_error = hipPeekAtLastError;
    static constexpr auto take_error = hipGetLastError;
    static constexpr auto device_count = hipGetDeviceCount;
    static constexpr auto properties_of = hipGetDeviceProperties;
    static constexpr auto pci_of = hipDeviceGetPCIBusId;
    static constexpr auto attribute_of = hipDeviceGetAttribute;
    static constexpr auto get_device = hipGetDevice;
    static constexpr auto set_device = hipSetDevice;
    static constexpr auto reset_device = hipDeviceReset;
    static constexpr auto synchronize_device = hipDeviceSynchronize;
    static constexpr auto memory_info = hipMemGetInfo;
    static constexpr auto free = hipFree;
    static constexpr auto attributes_of = hipPointerGetAttributes;
    static constexpr auto fill = hipMemsetAsync;
    static constexpr auto create_stream = hipStreamCreateWithFlags;
    static constexpr auto destroy_stream = hipStreamDestroy;
    static constexpr auto synchronize_stream = hipStreamSynchronize;
    static constexpr auto create_event = hipEventCreateWithFlags;
    static constexpr auto destroy_event = hipEventDestroy;
    static constexpr auto record = hipEventRecord;
    static constexpr auto wait = hipStreamWaitEvent;
    static constexpr auto query_event = hipEventQuery;
    static constexpr auto synchronize_event = hipEventSynchronize;
    static constexpr auto exchange_capture_mode = hipThreadExchangeStreamCaptureMode;
    static constexpr auto begin_capture = hipStreamBeginCapture;
    static constexpr auto destroy_captured = hipGraphDestroy;
    static constexpr auto launch = hipGraphLaunch;
    static constexpr auto destroy_graph = hipGraphExecDestroy;
    static constexpr auto free_pinned = hipHostFree;
    static constexpr std::string_view free_pinned_name = "HostFree";
    static constexpr std::string_view malloc_pinned_name = "HostMalloc";
    static constexpr auto pin = hipHostRegister;
    static constexpr auto unpin = hipHostUnregister;
    static constexpr auto can_access_peer = hipDeviceCanAccessPeer;
    static constexpr auto export_memory = hipIpcGetMemHandle;

    static status malloc(void** pointer, std::size_t bytes) { return hipMalloc(pointer, bytes); }
    static status malloc_pinned(void** pointer, std::size_t bytes) {
        return hipHostMalloc(pointer, bytes, hipHostMallocPortable);
    }
    static status instantiate(graph_type* graph, captured_graph captured) {
        return hipGraphInstantiate(graph, captured, nullptr, nullptr, 0);
    }
    static status copy(void* to, const void* from, std::size_t bytes, stream_type stream) {
        return hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream);
    }
    static bool is_per_thread(stream_type stream) { return stream == hipStreamPerThread; }

    template <class Attributes>
    static pointer_home::kind kind_of(const Attributes& attributes) {
        hipMemoryType type{};
        if constexpr (requires { attributes.type; }) { // ROCm 5.5 renamed it
            type = attributes.type;
        } else {
            type = attributes.memoryType;
        }
        if (attributes.isManaged || type == hipMemoryTypeHost) return pointer_home::kind::every_device;
        return type == hipMemoryTypeDevice ? pointer_home::kind::device : pointer_home::kind::host_only;
    }

    static void load() {}

    /// From ROCm 6.2 a partition's number is the function of its PCI address, so the address tells partitions apart.
    static void identify(device_info& device) {
        hipUUID uuid{};
        check_call<hip_api>(hipDeviceGetUuid(&uuid, device.ordinal), "DeviceGetUuid");
        device.uuid = hip_uuid(uuid.bytes, device.name);
        device.integrated |= is_mi300a(device);
    }

    /// HIP's rule: a thread always has a device, 0 until it chooses, and choosing creates nothing. So a lane always
    /// restores. Both calls touch only thread-local state.
    [[nodiscard]] static binding current() {
        int ordinal = 0;
        check_call<hip_api>(hipGetDevice(&ordinal), "GetDevice");
        return ordinal;
    }
    static void make_current(binding device) { check_call<hip_api>(hipSetDevice(device.value_or(0)), "SetDevice"); }

    [[nodiscard]] static std::optional<std::uint64_t> context_id(binding /*device*/) { return std::nullopt; }
    [[nodiscard]] static std::optional<std::uint64_t> allocation_id(void* pointer) {
        std::uint64_t id = 0; // AMD's platform writes only the low half
        const status asked =
            hipPointerGetAttribute(&id, HIP_POINTER_ATTRIBUTE_BUFFER_ID, reinterpret_cast<hipDeviceptr_t>(pointer));
        clear_error<hip_api>(asked);
        return asked == success ? std::optional{id} : std::nullopt;
    }

    [[nodiscard]] static bool is_capturing(stream_type stream) {
        hipStreamCaptureStatus capture{};
        const status asked = hipStreamIsCapturing(stream, &capture);
        // The default stream answers with an error while a stream that blocks on it is being captured.
        if (asked != hipErrorStreamCaptureImplicit) check_call<hip_api>(asked, "StreamIsCapturing");
        clear_error<hip_api>(asked);
        return asked != success || capture != hipStreamCaptureStatusNone;
    }
    [[nodiscard]] static std::optional<std::uint64_t> capture_id(stream_type stream) {
        hipStreamCaptureStatus capture{};
        unsigned long long id = 0;
        const status asked = hipStreamGetCaptureInfo(stream, &capture, &id);
        clear_error<hip_api>(asked);
        if (asked != success || capture != hipStreamCaptureStatusActive) return std::nullopt;
        return id;
    }
    /// HIP keeps a capture open if another stream has not rejoined it. A wait makes it invalid, for `repair`.
    static status end_capture(stream_type stream, captured_graph* graph) {
        const status ended = hipStreamEndCapture(stream, graph);
        if (ended == success) return ended;
        if (capture_id(stream)) clear_error<hip_api>(hipStreamSynchronize(stream));
        repair(stream);
        return ended;
    }
    /// A stream stays invalid after its invalid capture has been ended, until another capture succeeds.
    static void repair(stream_type stream) {
        hipStreamCaptureStatus capture{};
        clear_error<hip_api>(hipStreamIsCapturing(stream, &capture));
        if (capture != hipStreamCaptureStatusInvalidated) [[likely]]
            return;
        hipGraph_t empty = nullptr;
        status result = hipStreamBeginCapture(stream, relaxed);
        if (result == success) result = hipStreamEndCapture(stream, &empty);
        clear_error<hip_api>(result == success ? hipGraphDestroy(empty) : result);
    }
    /// Before ROCm 6.3 an executable graph does not keep its graph's user objects.
    [[nodiscard]] static untyped_value create_user_object([[maybe_unused]] auto* data,
                                                          [[maybe_unused]] void (*release)(void*)) {
        untyped_value object;
        if constexpr (requires { hipUserObjectCreate(object.out(), data, release, 1, 1); }) {
            constexpr unsigned no_destructor_sync = 1;
            int version = 0;
            check_call<hip_api>(hipRuntimeGetVersion(&version), "RuntimeGetVersion");
            if (vendor == gpu_vendor::nvidia || version >= 60300000) {
                check_call<hip_api>(hipUserObjectCreate(object.out(), data, release, 1, no_destructor_sync),
                                    "UserObjectCreate");
                return object;
            }
        }
        throw usage_error{
            "the lane's stream is being captured by the program, and a graph cannot keep memory before ROCm 6.3. "
            "Capture with lane.capture(), or allocate before the capture and free after the last launch."};
    }
    /// Releases the object after a failure.
    static void move_to_capture([[maybe_unused]] auto object, [[maybe_unused]] auto stream) {
        if constexpr (requires { hipUserObjectRelease(object, 1); }) {
            constexpr unsigned move = 1;
            hipStreamCaptureStatus capture{};
            unsigned long long id = 0;
            hipGraph_t graph = nullptr;
            status result = hipStreamGetCaptureInfo_v2(stream, &capture, &id, &graph, nullptr, nullptr);
            if (result == success) result = hipGraphRetainUserObject(graph, object, 1, move);
            if (result != success) static_cast<void>(hipUserObjectRelease(object, 1));
            check_call<hip_api>(result, "GraphRetainUserObject");
        }
    }

    [[nodiscard]] static std::optional<std::uint64_t> stream_id([[maybe_unused]] auto stream) {
        if constexpr (requires { hipStreamGetId(stream, nullptr); }) { // from ROCm 7.1
            unsigned long long id = 0;
            const status asked = hipStreamGetId(stream, &id);
            clear_error<hip_api>(asked);
            if (asked == success) return id;
        }
        return std::nullopt;
    }

    template <class Stream>
    [[nodiscard]] static std::optional<int> device_of(Stream stream) {
        if constexpr (requires { hipGetStreamDeviceId(stream); }) { // only the AMD platform has it
            const int ordinal = hipGetStreamDeviceId(stream);
            if (ordinal < 0) throw backend_error{"hipGetStreamDeviceId failed: the stream is not valid."};
            return ordinal;
        } else {
            return std::nullopt;
        }
    }
};

} // namespace detail

/// AMD GPUs, through the HIP runtime of ROCm 5, 6 or 7.
struct hip : detail::vendor_backend<detail::hip_api> {};

} // namespace AFFINITY_NAMESPACE
