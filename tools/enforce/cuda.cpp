// The hooks of CUDA's driver API. The runtime, static or shared, and every library allocate through it.

#include "limiter.hpp"

#include <cstring>

namespace affinity::enforce {
namespace {

struct cuda_driver {
    static constexpr std::size_t page = std::size_t{2} << 20U;
    static constexpr symbol get_device{"cuCtxGetDevice"};
    static constexpr symbol get_stream_device{"cuStreamGetDevice"};
    static constexpr symbol is_capturing{"cuStreamIsCapturing"};
    static constexpr symbol exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};
    static constexpr symbol get_pool{"cuDeviceGetMemPool"};
    static constexpr symbol pool_attribute{"cuMemPoolGetAttribute"};
    static constexpr symbol trim_pool{"cuMemPoolTrimTo"};
    static constexpr symbol graph_memory{"cuDeviceGetGraphMemAttribute"};
    static constexpr symbol trim_graph_memory{"cuDeviceGraphMemTrim"};
    static constexpr symbol get_limit{"cuCtxGetLimit"};

    /// Its UUID in hex, or nothing.
    static gpu_name name_of(int device) {
        std::array<unsigned char, 16> uuid{};
        gpu_name name{};
        if (call<"cuDeviceGetUuid_v2">(uuid.data(), device) == success)
            for (std::size_t index = 0; index < uuid.size(); ++index)
                std::snprintf(&name[2 * index], 3, "%02x", uuid[index]);
        return name;
    }

    /// What a `CUlimit` takes beyond its default, which is part of the context.
    static std::size_t overhead_of(int limit, std::size_t value, int device) {
        constexpr int stack_size = 0, printf_size = 1, heap_size = 2, processors = 16, threads_on_each = 39;
        if (limit == printf_size || limit == heap_size) return detail::minus_or_zero(value, 8 * detail::mib);
        int count = 0, threads = 0;
        if (limit != stack_size || value <= detail::kib) return 0;
        call<"cuDeviceGetAttribute">(&count, processors, device);
        call<"cuDeviceGetAttribute">(&threads, threads_on_each, device);
        return times(value - detail::kib, static_cast<std::size_t>(count) * static_cast<std::size_t>(threads));
    }

    static handle current_context() {
        handle context = 0;
        call<"cuCtxGetCurrent">(&context);
        return context;
    }
    static status refuse() { return out_of_memory; }
};

constinit limiter<cuda_driver> cuda;

[[gnu::constructor]] void watch_forks() {
    ::pthread_atfork(nullptr, nullptr, [] { cuda.forget_parent(); });
}

/// A reset ends the device's primary context, and so does its last release.
status leave_primary_context(int device, auto driver_call) {
    const auto is_inactive = [device] {
        unsigned flags = 0;
        int active = 0;
        call<"cuDevicePrimaryCtxGetState">(device, &flags, &active);
        return active == 0;
    };
    handle context = 0;
    if (!in_driver && !is_inactive() && call<"cuDevicePrimaryCtxRetain">(&context, device) == success)
        call<"cuDevicePrimaryCtxRelease_v2">(device);
    return cuda.end_context(context, is_inactive, driver_call);
}

/// `cuGetProcAddress` gives one of several functions for a name. `hook` replaces the one that it gives for `version`.
struct entry_point {
    const char* name;
    int version;
    const char* hook = name;
    const char* per_thread_stream_hook = hook;
};

constexpr std::array entry_points{
    entry_point{"cuGetProcAddress", 12000, "cuGetProcAddress_v2"},
    entry_point{"cuGetProcAddress", 11030},
    entry_point{"cuMemAlloc", 3020, "cuMemAlloc_v2"},
    entry_point{"cuMemAllocPitch", 3020, "cuMemAllocPitch_v2"},
    entry_point{"cuMemFree", 3020, "cuMemFree_v2"},
    entry_point{"cuArrayCreate", 3020, "cuArrayCreate_v2"},
    entry_point{"cuArray3DCreate", 3020, "cuArray3DCreate_v2"},
    entry_point{"cuArrayDestroy", 2000},
    entry_point{"cuMipmappedArrayCreate", 5000},
    entry_point{"cuMipmappedArrayDestroy", 5000},
    entry_point{"cuMemAllocAsync", 11020, "cuMemAllocAsync", "cuMemAllocAsync_ptsz"},
    entry_point{"cuMemAllocFromPoolAsync", 11020, "cuMemAllocFromPoolAsync", "cuMemAllocFromPoolAsync_ptsz"},
    entry_point{"cuMemFreeAsync", 11020, "cuMemFreeAsync", "cuMemFreeAsync_ptsz"},
    entry_point{"cuMemPoolCreate", 11020},
    entry_point{"cuMemPoolDestroy", 11020},
    entry_point{"cuMemGetDefaultMemPool", 13000},
    entry_point{"cuMemCreate", 10020},
    entry_point{"cuMemRetainAllocationHandle", 11000},
    entry_point{"cuMemRelease", 10020},
    entry_point{"cuMemMap", 10020},
    entry_point{"cuMemUnmap", 10020},
    entry_point{"cuGraphAddMemAllocNode", 11040},
    entry_point{"cuGraphUpload", 11010, "cuGraphUpload", "cuGraphUpload_ptsz"},
    entry_point{"cuGraphLaunch", 10000, "cuGraphLaunch", "cuGraphLaunch_ptsz"},
    entry_point{"cuDeviceGraphMemTrim", 11040},
    entry_point{"cuCtxSetLimit", 3010},
    entry_point{"cuMemGetInfo", 3020, "cuMemGetInfo_v2"},
    entry_point{"cuDeviceTotalMem", 3020, "cuDeviceTotalMem_v2"},
    entry_point{"cuCtxDestroy", 4000, "cuCtxDestroy_v2"},
    entry_point{"cuDevicePrimaryCtxReset", 11000, "cuDevicePrimaryCtxReset_v2"},
    entry_point{"cuDevicePrimaryCtxReset", 7000},
    entry_point{"cuDevicePrimaryCtxRelease", 11000, "cuDevicePrimaryCtxRelease_v2"},
    entry_point{"cuDevicePrimaryCtxRelease", 7000},
};

/// `ask(function, version)` asks the driver. A version that we do not know may have other parameters, so it stays.
status find_entry_point(const char* name, void** found, int version, std::uint64_t flags, auto ask) {
    constexpr std::uint64_t for_per_thread_stream = 2;
    const status result = ask(found, version);
    if (result != success || *found == nullptr) return result;
    for (const entry_point& row : entry_points) {
        void* known = nullptr;
        if (row.version > version || std::strcmp(row.name, name) != 0) continue;
        if (ask(&known, row.version) != success || known != *found) continue;
        *found = hook_for((flags & for_per_thread_stream) != 0 ? row.per_thread_stream_hook : row.hook, known);
        break;
    }
    return success;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

status cuGetProcAddress(const char* name, void** found, int version, std::uint64_t flags) {
    return find_entry_point(name, found, version, flags, [&](void** function, int asked) {
        return call<"cuGetProcAddress">(name, function, asked, flags);
    });
}
status cuGetProcAddress_v2(const char* name, void** found, int version, std::uint64_t flags, int* outcome) {
    return find_entry_point(name, found, version, flags, [&](void** function, int asked) {
        return call<"cuGetProcAddress_v2">(name, function, asked, flags, function == found ? outcome : nullptr);
    });
}

status cuMemAlloc_v2(handle* made, std::size_t bytes) {
    return cuda.allocate(kind::pointer, made, bytes, deferred<"cuMemAlloc_v2">(made, bytes));
}
status cuMemAllocPitch_v2(handle* made, std::size_t* pitch, std::size_t width, std::size_t height, unsigned element) {
    return cuda.allocate(kind::pointer, made, pitched_bytes(width, height),
                         deferred<"cuMemAllocPitch_v2">(made, pitch, width, height, element));
}
status cuMemFree_v2(handle pointer) { return cuda.release(kind::pointer, pointer, deferred<"cuMemFree_v2">(pointer)); }

status cuArrayCreate_v2(handle* made, const array_2d* array) {
    return cuda.allocate(kind::array, made, array_bytes(array), deferred<"cuArrayCreate_v2">(made, array));
}
status cuArray3DCreate_v2(handle* made, const array_3d* array) {
    return cuda.allocate(kind::array, made, array_bytes(array), deferred<"cuArray3DCreate_v2">(made, array));
}
status cuMipmappedArrayCreate(handle* made, const array_3d* array, unsigned levels) {
    return cuda.allocate(kind::array, made, array_bytes(array, levels),
                         deferred<"cuMipmappedArrayCreate">(made, array, levels));
}
status cuArrayDestroy(handle array) { return cuda.release(kind::array, array, deferred<"cuArrayDestroy">(array)); }
status cuMipmappedArrayDestroy(handle array) {
    return cuda.release(kind::array, array, deferred<"cuMipmappedArrayDestroy">(array));
}

status cuMemAllocAsync(handle* made, std::size_t bytes, handle stream) {
    return cuda.allocate_on_stream(made, bytes, 0, stream, deferred<"cuMemAllocAsync">(made, bytes, stream));
}
status cuMemAllocAsync_ptsz(handle* made, std::size_t bytes, handle stream) {
    return cuda.allocate_on_stream(made, bytes, 0, per_thread(stream),
                                   deferred<"cuMemAllocAsync_ptsz">(made, bytes, stream));
}
status cuMemAllocFromPoolAsync(handle* made, std::size_t bytes, handle pool, handle stream) {
    return cuda.allocate_on_stream(made, bytes, pool, stream,
                                   deferred<"cuMemAllocFromPoolAsync">(made, bytes, pool, stream));
}
status cuMemAllocFromPoolAsync_ptsz(handle* made, std::size_t bytes, handle pool, handle stream) {
    return cuda.allocate_on_stream(made, bytes, pool, per_thread(stream),
                                   deferred<"cuMemAllocFromPoolAsync_ptsz">(made, bytes, pool, stream));
}
status cuMemFreeAsync(handle pointer, handle stream) {
    return cuda.release(kind::pointer, pointer, deferred<"cuMemFreeAsync">(pointer, stream));
}
status cuMemFreeAsync_ptsz(handle pointer, handle stream) {
    return cuda.release(kind::pointer, pointer, deferred<"cuMemFreeAsync_ptsz">(pointer, stream));
}
status cuMemPoolCreate(handle* made, const properties* wanted) {
    return cuda.create_pool(made, device_of(wanted), deferred<"cuMemPoolCreate">(made, wanted));
}
status cuMemGetDefaultMemPool(handle* found, const location* place, int type) {
    const properties wanted{type, 0, place != nullptr ? *place : location{}};
    return cuda.create_pool(found, device_of(&wanted), deferred<"cuMemGetDefaultMemPool">(found, place, type));
}
status cuMemPoolDestroy(handle pool) { return cuda.destroy_pool(pool, deferred<"cuMemPoolDestroy">(pool)); }

status cuMemCreate(handle* made, std::size_t bytes, const properties* wanted, std::uint64_t flags) {
    return cuda.create_physical(made, bytes, device_of(wanted), deferred<"cuMemCreate">(made, bytes, wanted, flags));
}
status cuMemRetainAllocationHandle(handle* found, handle address) {
    return cuda.retain(found, deferred<"cuMemRetainAllocationHandle">(found, address));
}
status cuMemRelease(handle physical) {
    return cuda.release(kind::physical, physical, deferred<"cuMemRelease">(physical));
}
status cuMemMap(handle address, std::size_t bytes, std::size_t offset, handle physical, std::uint64_t flags) {
    return cuda.map(address, bytes, physical, deferred<"cuMemMap">(address, bytes, offset, physical, flags));
}
status cuMemUnmap(handle address, std::size_t bytes) {
    return cuda.unmap(address, bytes, deferred<"cuMemUnmap">(address, bytes));
}

/// The node's size is not looked at, since a launch is checked.
status cuGraphAddMemAllocNode(handle* made, handle graph, handle after, std::size_t count, handle parameters) {
    return cuda.allocate_in_graph(made, 0, deferred<"cuGraphAddMemAllocNode">(made, graph, after, count, parameters));
}
status cuGraphUpload(handle graph, handle stream) {
    const auto upload = deferred<"cuGraphUpload">(graph, stream);
    return cuda.launch_graph(stream, upload, upload);
}
status cuGraphUpload_ptsz(handle graph, handle stream) {
    const auto upload = deferred<"cuGraphUpload_ptsz">(graph, stream);
    return cuda.launch_graph(per_thread(stream), upload, upload);
}
status cuGraphLaunch(handle graph, handle stream) {
    return cuda.launch_graph(stream, deferred<"cuGraphUpload">(graph, stream),
                             deferred<"cuGraphLaunch">(graph, stream));
}
status cuGraphLaunch_ptsz(handle graph, handle stream) {
    return cuda.launch_graph(per_thread(stream), deferred<"cuGraphUpload_ptsz">(graph, stream),
                             deferred<"cuGraphLaunch_ptsz">(graph, stream));
}
status cuDeviceGraphMemTrim(int device) {
    return cuda.after_graph_trim(device, deferred<"cuDeviceGraphMemTrim">(device));
}

status cuCtxSetLimit(int limit, std::size_t value) {
    return cuda.set_limit(limit, value, deferred<"cuCtxSetLimit">(limit, value));
}

status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
    return cuda.report(free, total, deferred<"cuMemGetInfo_v2">(free, total));
}
status cuDeviceTotalMem_v2(std::size_t* total, int device) {
    return cuda.report_total(total, device, deferred<"cuDeviceTotalMem_v2">(total, device));
}

status cuCtxDestroy_v2(handle context) {
    const auto has_ended = [] { return true; };
    return cuda.end_context(context, has_ended, deferred<"cuCtxDestroy_v2">(context));
}
status cuDevicePrimaryCtxReset(int device) {
    return leave_primary_context(device, deferred<"cuDevicePrimaryCtxReset">(device));
}
status cuDevicePrimaryCtxReset_v2(int device) {
    return leave_primary_context(device, deferred<"cuDevicePrimaryCtxReset_v2">(device));
}
status cuDevicePrimaryCtxRelease(int device) {
    return leave_primary_context(device, deferred<"cuDevicePrimaryCtxRelease">(device));
}
status cuDevicePrimaryCtxRelease_v2(int device) {
    return leave_primary_context(device, deferred<"cuDevicePrimaryCtxRelease_v2">(device));
}

} // extern "C"
#pragma GCC visibility pop

} // namespace affinity::enforce
