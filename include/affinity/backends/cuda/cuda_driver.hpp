#pragma once

#include <affinity/backends/vendor_errors.hpp>

#include <cuda.h>
#include <cuda_runtime_api.h>

static_assert(CUDART_VERSION >= 11030, "affinity needs CUDA 11.3 or later");

namespace AFFINITY_NAMESPACE::detail {

struct cuda_errors {
    using status = cudaError_t;
    static constexpr std::string_view prefix = "cuda";
    static constexpr status success = cudaSuccess;
    static constexpr auto describe = cudaGetErrorString;
    static constexpr auto peek_error = cudaPeekAtLastError;
    static constexpr auto take_error = cudaGetLastError;
};

/// The driver's function `symbol` as CUDA `version` defined it, or null if this driver lacks it. It comes through the
/// runtime, so that a program still starts where there is no driver. The version matters: later ones give some names
/// other arguments. This is a template so that a call which the toolkit does not declare is no error.
template <std::same_as<int> Version>
[[nodiscard]] void* find_cuda_driver_call(const char* symbol, Version version) {
    void* address = nullptr;
    const auto wanted = static_cast<std::make_unsigned_t<Version>>(version);
    if constexpr (requires { cudaGetDriverEntryPointByVersion(symbol, &address, wanted, cudaEnableDefault); }) {
        clear_error<cuda_errors>(cudaGetDriverEntryPointByVersion(symbol, &address, wanted, cudaEnableDefault));
    } else { // before 12.5 only the driver's own look-up takes a version
        void* look_up = nullptr;
        clear_error<cuda_errors>(
            cudaGetDriverEntryPoint("cuGetProcAddress", &look_up, decltype(wanted){cudaEnableDefault}));
        if (look_up == nullptr) return nullptr;
        const auto call = [&](auto... result) {
            using function = CUresult(const char*, void**, int, cuuint64_t, decltype(result)...);
            return reinterpret_cast<function*>(look_up)(symbol, &address, version, 0, result...);
        };
        if ((CUDART_VERSION >= 12000 ? call(static_cast<void*>(nullptr)) : call()) != CUDA_SUCCESS) return nullptr;
    }
    return address;
}

/// The calls of CUDA's driver that the runtime has no equal for, or none that is cheap on many threads.
class cuda_driver {
public:
    void load() {
        find(id_of_context_, "cuCtxGetId", 12000);
        find(id_of_stream_, "cuStreamGetId", 12000);
        // From 11.4 the UUID is a MIG slice's own.
        const bool has_uuid =
            find(uuid_of_device_, "cuDeviceGetUuid", 11040) || find(uuid_of_device_, "cuDeviceGetUuid", 9020);
        if (!has_uuid || !find(get_context_, "cuCtxGetCurrent", 4000) || !find(set_context_, "cuCtxSetCurrent", 4000) ||
            !find(context_of_stream_, "cuStreamGetCtx", 9020) || !find(device_at_, "cuDeviceGet", 2000) ||
            !find(attribute_of_device_, "cuDeviceGetAttribute", 2000) ||
            !find(attribute_of_pointer_, "cuPointerGetAttribute", 4000) ||
            !find(is_capturing_, "cuStreamIsCapturing", 10000) || !find(capture_of_, "cuStreamGetCaptureInfo", 11030) ||
            !find(create_object_, "cuUserObjectCreate", 11030) ||
            !find(release_object_, "cuUserObjectRelease", 11030) ||
            !find(retain_object_, "cuGraphRetainUserObject", 11030))
            throw no_device{"the CUDA driver is too old: affinity needs one for CUDA 11.3 (release 465) or later"};
    }

    /// The driver's UUID names a MIG slice; the runtime's is not documented to.
    void identify(device_info& device) const {
        constexpr int mps_enabled = 133; // CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which drivers know from 12.3
        CUdevice handle{};
        CUuuid uuid{};
        int mps = 0;
        check(device_at_(&handle, device.ordinal), "DeviceGet");
        check(uuid_of_device_(&uuid, handle), "DeviceGetUuid");
        device.uuid = nvidia_uuid(uuid.bytes, device.name);
        device.mps = attribute_of_device_(&mps, mps_enabled, handle) == CUDA_SUCCESS ? mps != 0 : has_mps_pipe();
    }

    /// Unlike `cudaGetDevice`, this does not contend between threads, and tells "none" from device 0.
    [[nodiscard]] CUcontext current() const {
        CUcontext context = nullptr;
        check(get_context_(&context), "CtxGetCurrent");
        return context;
    }
    void make_current(CUcontext context) const { check(set_context_(context), "CtxSetCurrent"); }

    /// 0 once the context or the driver is gone, and nothing from a driver that gives contexts no id.
    [[nodiscard]] std::optional<std::uint64_t> context_id(CUcontext context) const {
        if (id_of_context_ == nullptr) return std::nullopt;
        unsigned long long id = 0;
        return id_of_context_(context, &id) == CUDA_SUCCESS ? id + 1 : 0;
    }
    [[nodiscard]] std::optional<std::uint64_t> allocation_id(void* pointer) const {
        std::uint64_t id = 0;
        const auto address = reinterpret_cast<CUdeviceptr>(pointer);
        if (attribute_of_pointer_(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) != CUDA_SUCCESS) return std::nullopt;
        return id;
    }

    [[nodiscard]] std::optional<int> device_of(cudaStream_t stream) const {
        if (stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread) return std::nullopt;
        CUcontext before = current();
        CUcontext context = nullptr;
        int ordinal = 0;
        check(context_of_stream_(stream, &context), "StreamGetCtx");
        make_current(context);
        const cudaError_t asked = cudaGetDevice(&ordinal);
        make_current(before);
        check_call<cuda_errors>(asked, "GetDevice");
        return ordinal;
    }

    [[nodiscard]] std::optional<std::uint64_t> stream_id(cudaStream_t stream) const {
        unsigned long long id = 0;
        return id_of_stream_(stream, &id) == CUDA_SUCCESS ? std::optional<std::uint64_t>{id} : std::nullopt;
    }

    [[nodiscard]] bool is_capturing(cudaStream_t stream) const {
        CUstreamCaptureStatus status{};
        const CUresult result = is_capturing_(stream, &status);
        // The default stream answers with an error while a stream that blocks on it is being captured, and on a thread
        // with no context.
        if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
        if (result == CUDA_ERROR_INVALID_CONTEXT) return false;
        check(result, "StreamIsCapturing");
        return status != CU_STREAM_CAPTURE_STATUS_NONE;
    }
    [[nodiscard]] std::optional<std::uint64_t> capture_id(cudaStream_t stream) const {
        CUstreamCaptureStatus status{};
        cuuint64_t id = 0;
        const bool answered = capture_of_(stream, &status, &id, nullptr, nullptr, nullptr) == CUDA_SUCCESS;
        return answered && status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? std::optional{id} : std::nullopt;
    }
    [[nodiscard]] CUuserObject create_user_object(void* data, CUhostFn release) const {
        CUuserObject object = nullptr;
        check(create_object_(&object, data, release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC), "UserObjectCreate");
        return object;
    }
    /// Releases the object after a failure.
    void move_to_capture(CUuserObject object, cudaStream_t stream) const {
        CUstreamCaptureStatus status{};
        CUgraph graph = nullptr;
        CUresult result = capture_of_(stream, &status, nullptr, &graph, nullptr, nullptr);
        if (result == CUDA_SUCCESS) result = retain_object_(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
        if (result != CUDA_SUCCESS) release_object_(object, 1);
        check(result, "GraphRetainUserObject");
    }

private:
    static void check(CUresult result, const char* call) {
        if (result != CUDA_SUCCESS) [[unlikely]]
            throw_backend_error({"cu", call, static_cast<int>(result)});
    }

    template <class Function>
    static bool find(Function*& function, const char* symbol, int version) {
        void* const address = find_cuda_driver_call(symbol, version);
        if (address != nullptr) function = reinterpret_cast<Function*>(address);
        return address != nullptr;
    }

    static CUresult no_context(CUcontext* context) {
        *context = nullptr;
        return CUDA_SUCCESS;
    }

    template <class... Arguments>
    static CUresult not_loaded(Arguments... /*unused*/) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }

    CUresult (*get_context_)(CUcontext*) = no_context;
    CUresult (*set_context_)(CUcontext) = not_loaded;
    CUresult (*id_of_context_)(CUcontext, unsigned long long*) = nullptr;
    CUresult (*id_of_stream_)(CUstream, unsigned long long*) = not_loaded;
    CUresult (*context_of_stream_)(CUstream, CUcontext*) = not_loaded;
    CUresult (*device_at_)(CUdevice*, int) = not_loaded;
    CUresult (*uuid_of_device_)(CUuuid*, CUdevice) = not_loaded;
    CUresult (*attribute_of_device_)(int*, int, CUdevice) = not_loaded;
    CUresult (*attribute_of_pointer_)(void*, CUpointer_attribute, CUdeviceptr) = not_loaded;
    CUresult (*is_capturing_)(CUstream, CUstreamCaptureStatus*) = not_loaded;
    CUresult (*capture_of_)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                            std::size_t*) = not_loaded;
    CUresult (*create_object_)(CUuserObject*, void*, CUhostFn, unsigned, unsigned) = not_loaded;
    CUresult (*release_object_)(CUuserObject, unsigned) = not_loaded;
    CUresult (*retain_object_)(CUgraph, CUuserObject, unsigned, unsigned) = not_loaded;
};

} // namespace AFFINITY_NAMESPACE::detail
