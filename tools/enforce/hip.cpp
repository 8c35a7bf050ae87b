// The hooks of AMD's HIP runtime.

#include "limiter.hpp"

namespace affinity::enforce {
namespace {

struct hip_runtime {
    static constexpr std::size_t page = std::size_t{2} << 20U;
    static constexpr symbol get_device{"hipGetDevice"};
    static constexpr symbol get_stream_device{"hipStreamGetDevice"};
    static constexpr symbol is_capturing{"hipStreamIsCapturing"};
    static constexpr symbol exchange_capture_mode{"hipThreadExchangeStreamCaptureMode"};
    static constexpr symbol get_pool{"hipDeviceGetMemPool"};
    static constexpr symbol pool_attribute{"hipMemPoolGetAttribute"};
    static constexpr symbol trim_pool{"hipMemPoolTrimTo"};
    static constexpr symbol graph_memory{"hipDeviceGetGraphMemAttribute"};
    static constexpr symbol trim_graph_memory{"hipDeviceGraphMemTrim"};
    static constexpr symbol get_limit{"hipDeviceGetLimit"};

    /// Its PCI address, which tells partitions apart too, or nothing.
    static gpu_name name_of(int device) {
        gpu_name name{};
        call<"hipDeviceGetPCIBusId">(name.data(), static_cast<int>(name.size() - 1), device);
        return name;
    }
    /// HIP takes stacks for each launch, below the calls that can be hooked.
    static std::size_t overhead_of(int /*limit*/, std::size_t /*value*/, int /*device*/) { return 0; }

    /// A device has one context, so any number of its own but 0 will do.
    static handle current_context() {
        int device = no_device;
        call<get_device>(&device);
        return static_cast<handle>(device) + 1;
    }

    /// Asks for more than any device has, so that `hipGetLastError` reports the failure too.
    static status refuse() {
        handle pointer = 0;
        without_disturbing_captures<hip_runtime>([&] { call<"hipMalloc">(&pointer, std::size_t{1} << 60U); });
        return out_of_memory;
    }
};

constinit limiter<hip_runtime> hip;

[[gnu::constructor]] void watch_forks() {
    ::pthread_atfork(nullptr, nullptr, [] { hip.forget_parent(); });
}

/// How `hipChannelFormatDesc` begins.
struct channel_bits {
    unsigned x, y, z, w;
};

std::size_t channel_array_bytes(const channel_bits* bits, extent size, unsigned flags, unsigned levels = 1) {
    return bits != nullptr ? array_bytes(size, (bits->x + bits->y + bits->z + bits->w) / 8, flags, levels) : 0;
}

/// How `hipDeviceProp_t` begins, from ROCm 6.
struct device_properties {
    std::array<char, 256 + 16 + 8 + 4> name_and_ids;
    std::size_t total_bytes;
};

/// Some releases of HIP 5 order the fields of `hipMemAllocationProp` differently, so there the current device pays.
int device_of_physical(const properties* wanted) {
    constexpr int hip_6 = 60'000'000;
    int version = 0;
    call<"hipRuntimeGetVersion">(&version);
    return version >= hip_6 ? device_of(wanted) : hip.current_device();
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

status hipGetProcAddress(const char* name, void** found, int version, std::uint64_t flags, int* outcome) {
    const status result = call<"hipGetProcAddress">(name, found, version, flags, outcome);
    if (result == success && *found != nullptr && flags == 0) *found = hook_for(name, *found);
    return result;
}

status hipMalloc(handle* made, std::size_t bytes) {
    return hip.allocate(kind::pointer, made, bytes, deferred<"hipMalloc">(made, bytes));
}
status hipExtMallocWithFlags(handle* made, std::size_t bytes, unsigned flags) {
    return hip.allocate(kind::pointer, made, bytes, deferred<"hipExtMallocWithFlags">(made, bytes, flags));
}
status hipMallocPitch(handle* made, std::size_t* pitch, std::size_t width, std::size_t height) {
    return hip.allocate(kind::pointer, made, pitched_bytes(width, height),
                        deferred<"hipMallocPitch">(made, pitch, width, height));
}
status hipMemAllocPitch(handle* made, std::size_t* pitch, std::size_t width, std::size_t height, unsigned element) {
    return hip.allocate(kind::pointer, made, pitched_bytes(width, height),
                        deferred<"hipMemAllocPitch">(made, pitch, width, height, element));
}
/// `made` is a `hipPitchedPtr`, which begins with the pointer.
status hipMalloc3D(handle* made, extent size) {
    return hip.allocate(kind::pointer, made, pitched_bytes(size.width, times(size.height, size.depth)),
                        deferred<"hipMalloc3D">(made, size));
}
status hipFree(handle pointer) { return hip.release(kind::pointer, pointer, deferred<"hipFree">(pointer)); }

status hipMallocArray(handle* made, const channel_bits* bits, std::size_t width, std::size_t height, unsigned flags) {
    return hip.allocate(kind::array, made, channel_array_bytes(bits, {width, height, 0}, flags),
                        deferred<"hipMallocArray">(made, bits, width, height, flags));
}
status hipMalloc3DArray(handle* made, const channel_bits* bits, extent size, unsigned flags) {
    return hip.allocate(kind::array, made, channel_array_bytes(bits, size, flags),
                        deferred<"hipMalloc3DArray">(made, bits, size, flags));
}
status hipMallocMipmappedArray(handle* made, const channel_bits* bits, extent size, unsigned levels, unsigned flags) {
    return hip.allocate(kind::array, made, channel_array_bytes(bits, size, flags, levels),
                        deferred<"hipMallocMipmappedArray">(made, bits, size, levels, flags));
}
status hipArrayCreate(handle* made, const array_2d* array) {
    return hip.allocate(kind::array, made, array_bytes(array), deferred<"hipArrayCreate">(made, array));
}
status hipArray3DCreate(handle* made, const array_3d* array) {
    return hip.allocate(kind::array, made, array_bytes(array), deferred<"hipArray3DCreate">(made, array));
}
status hipMipmappedArrayCreate(handle* made, const array_3d* array, unsigned levels) {
    return hip.allocate(kind::array, made, array_bytes(array, levels),
                        deferred<"hipMipmappedArrayCreate">(made, array, levels));
}
status hipFreeArray(handle array) { return hip.release(kind::array, array, deferred<"hipFreeArray">(array)); }
status hipArrayDestroy(handle array) { return hip.release(kind::array, array, deferred<"hipArrayDestroy">(array)); }
status hipFreeMipmappedArray(handle array) {
    return hip.release(kind::array, array, deferred<"hipFreeMipmappedArray">(array));
}
status hipMipmappedArrayDestroy(handle array) {
    return hip.release(kind::array, array, deferred<"hipMipmappedArrayDestroy">(array));
}

status hipMallocAsync(handle* made, std::size_t bytes, handle stream) {
    return hip.allocate_on_stream(made, bytes, 0, stream, deferred<"hipMallocAsync">(made, bytes, stream));
}
status hipMallocFromPoolAsync(handle* made, std::size_t bytes, handle pool, handle stream) {
    return hip.allocate_on_stream(made, bytes, pool, stream,
                                  deferred<"hipMallocFromPoolAsync">(made, bytes, pool, stream));
}
status hipFreeAsync(handle pointer, handle stream) {
    return hip.release(kind::pointer, pointer, deferred<"hipFreeAsync">(pointer, stream));
}
status hipMemPoolCreate(handle* made, const properties* wanted) {
    return hip.create_pool(made, device_of(wanted), deferred<"hipMemPoolCreate">(made, wanted));
}
status hipMemPoolDestroy(handle pool) { return hip.destroy_pool(pool, deferred<"hipMemPoolDestroy">(pool)); }

status hipMemCreate(handle* made, std::size_t bytes, const properties* wanted, std::uint64_t flags) {
    return hip.create_physical(made, bytes, device_of_physical(wanted),
                               deferred<"hipMemCreate">(made, bytes, wanted, flags));
}
status hipMemRetainAllocationHandle(handle* found, handle address) {
    return hip.retain(found, deferred<"hipMemRetainAllocationHandle">(found, address));
}
status hipMemRelease(handle physical) {
    return hip.release(kind::physical, physical, deferred<"hipMemRelease">(physical));
}
status hipMemMap(handle address, std::size_t bytes, std::size_t offset, handle physical, std::uint64_t flags) {
    return hip.map(address, bytes, physical, deferred<"hipMemMap">(address, bytes, offset, physical, flags));
}
status hipMemUnmap(handle address, std::size_t bytes) {
    return hip.unmap(address, bytes, deferred<"hipMemUnmap">(address, bytes));
}

status hipGraphLaunch(handle graph, handle stream) {
    return hip.launch_graph(stream, deferred<"hipGraphUpload">(graph, stream),
                            deferred<"hipGraphLaunch">(graph, stream));
}
status hipDeviceGraphMemTrim(int device) {
    return hip.after_graph_trim(device, deferred<"hipDeviceGraphMemTrim">(device));
}

status hipGetDevicePropertiesR0600(device_properties* found, int device) {
    return hip.report_total(found != nullptr ? &found->total_bytes : nullptr, device,
                            deferred<"hipGetDevicePropertiesR0600">(found, device));
}
status hipMemGetInfo(std::size_t* free, std::size_t* total) {
    return hip.report(free, total, deferred<"hipMemGetInfo">(free, total));
}
status hipDeviceTotalMem(std::size_t* total, int device) {
    return hip.report_total(total, device, deferred<"hipDeviceTotalMem">(total, device));
}

status hipDeviceReset() {
    const auto has_ended = [] { return true; };
    return hip.end_context(hip_runtime::current_context(), has_ended, deferred<"hipDeviceReset">());
}

} // extern "C"
#pragma GCC visibility pop

} // namespace affinity::enforce
