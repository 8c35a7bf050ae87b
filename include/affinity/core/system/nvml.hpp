#pragma once

#include <affinity/core/system/gpu_processes.hpp>
#include <affinity/core/system/host_memory.hpp>

#include <dlfcn.h>

// Reads NVIDIA GPUs' memory and processes with no context, through the driver's NVML library if it is installed.
namespace AFFINITY_NAMESPACE::detail {

// Weak, so that a program needs no -ldl where the C library lacks these. The CUDA runtime loads libdl anyway.
[[gnu::weak, gnu::visibility("default")]] void* weak_dlopen(const char* path, int flags) __asm__("dlopen");
[[gnu::weak, gnu::visibility("default")]] void* weak_dlsym(void* library, const char* name) __asm__("dlsym");

/// One of the NVIDIA driver's libraries. It stays loaded, since it may have threads and exit handlers.
class driver_library {
public:
    driver_library(const char* path, int flags)
        : handle_{&weak_dlopen == nullptr ? nullptr : weak_dlopen(path, RTLD_LAZY | RTLD_LOCAL | flags)} {}

    /// Gives the function's status: 0 for success, and -1 if there is no such function.
    template <class... Arguments>
    int call(const char* name, Arguments... arguments) const {
        void* function = handle_ == nullptr ? nullptr : weak_dlsym(handle_, name);
        return function == nullptr ? -1 : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
    }

private:
    void* handle_;
};

[[nodiscard]] inline bool has_cuda_context(int ordinal) {
    const driver_library cuda{"libcuda.so.1", RTLD_NOLOAD};
    int device = 0;
    unsigned flags = 0;
    int active = 0;
    return cuda.call("cuDeviceGet", &device, ordinal) == 0 &&
           cuda.call("cuDevicePrimaryCtxGetState", device, &flags, &active) == 0 && active != 0;
}

/// NVML, from its start to its shutdown. Where it is missing or refuses a call, nothing is read.
class nvml_session {
public:
    explicit nvml_session(const char* path = "libnvidia-ml.so.1")
        : library_{path, 0}, started_{library_.call("nvmlInit_v2") == 0} {}
    nvml_session(const nvml_session&) = delete;
    nvml_session& operator=(const nvml_session&) = delete;
    ~nvml_session() {
        if (started_) library_.call("nvmlShutdown");
    }

    /// NVML attaches to a GPU at the first look-up, which takes about 20 ms. This pays for that early.
    void attach_gpus() const {
        unsigned count = 0;
        if (!started_ || library_.call("nvmlDeviceGetCount_v2", &count) != 0) return;
        for (unsigned index = 0; index < count; ++index) {
            void* gpu = nullptr;
            library_.call("nvmlDeviceGetHandleByIndex_v2", index, &gpu);
        }
    }

    /// The memory of a GPU or MIG slice, less what the driver reserves.
    [[nodiscard]] std::optional<std::size_t> total_bytes(const std::string& uuid) const {
        const std::optional<memory> read = memory_of(find(uuid));
        return read ? std::optional{std::min<std::size_t>(minus_or_zero(read->total, read->reserved), largest_size)}
                    : std::nullopt;
    }

    /// Sets `used_bytes` and `processes`. `has_context` says whether this process already uses the GPU.
    void read_usage(device_info& device, bool has_context) const {
        void* const gpu = find(device.uuid);
        const std::optional<memory> read = memory_of(gpu);
        if (!read) return;
        std::size_t used = minus_or_zero(read->total, read->reserved + read->free);
        std::vector<gpu_process> processes;
        if (used >= 16 * mib) { // any context takes more, and listing processes can take 30 ms
            append_processes(processes, gpu, "nvmlDeviceGetComputeRunningProcesses");
            if (device.mps) append_processes(processes, gpu, "nvmlDeviceGetMPSComputeRunningProcesses");
        }
        // On a GPU that is a NUMA node, the used memory includes the kernel's own pages.
        if (unsigned numa = 0; library_.call("nvmlDeviceGetNumaNodeId", gpu, &numa) == 0) {
            std::size_t of_processes = 0;
            for (const gpu_process& next : processes) of_processes += next.bytes > 0 ? next.bytes : used;
            used = std::min(used, of_processes);
        }
        const auto is_this_process = [](const gpu_process& next) { return next.pid == ::getpid() && next.bytes > 0; };
        if (has_context && std::none_of(processes.begin(), processes.end(), is_this_process)) {
            // In a container NVML may give the host's process ids, or none. Any of the memory may then be ours.
            processes = {{.pid = ::getpid(), .bytes = used}};
        } else if (processes.empty() && used >= 64 * mib && !in_first_pid_namespace()) {
            processes = {{.bytes = used}}; // one outside the container
        }
        store_usage(device, used, std::move(processes));
    }

    /// Sets `gpu_instance` and `soft_room_bytes`. `cgroups` is the text of /proc/self/cgroup.
    void read_limits(device_info& device, std::string_view cgroups) const {
        void* const gpu = find(device.uuid);
        if (gpu == nullptr) return;
        if (unsigned instance = 0; library_.call("nvmlDeviceGetGpuInstanceId", gpu, &instance) == 0)
            device.gpu_instance = static_cast<int>(instance & INT32_MAX);
        // MPS kills those above a soft limit when the GPU is short.
        for (const cgroup_folder& folder : memory_cgroups(cgroups)) {
            memory_limits read{folder.path.c_str()};
            if (!folder.layout->controller.empty() ||
                library_.call("nvmlDeviceGetMemoryLimits_v1", gpu, static_cast<void*>(&read)) != 0 || read.soft == 0 ||
                read.soft >= device.total_bytes)
                continue;
            device.soft_room_bytes =
                std::min(device.soft_room_bytes.value_or(SIZE_MAX), minus_or_zero(read.soft, read.used));
        }
    }

private:
    // The layouts of nvmlMemory_v2_t, nvmlMemory_t, nvmlGetMemoryLimits_v1_t and nvmlProcessInfo_v2_t.
    struct memory {
        unsigned version = sizeof(memory) | 2U << 24U;
        unsigned long long total = 0, reserved = 0, free = 0, used = 0;
    };
    struct memory_before_510 {
        unsigned long long total = 0, free = 0, used = 0;
    };
    struct memory_limits {
        const char* cgroup;
        unsigned long long soft = 0, hard = 0, used = 0;
    };
    struct process {
        unsigned pid = 0;
        unsigned long long bytes = 0; ///< all ones where it is not known
        unsigned gpu_instance = 0, compute_instance = 0;
    };

    [[nodiscard]] void* find(const std::string& uuid) const {
        void* gpu = nullptr;
        return started_ && library_.call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &gpu) == 0 ? gpu : nullptr;
    }

    [[nodiscard]] std::optional<memory> memory_of(void* gpu) const {
        if (gpu == nullptr) return std::nullopt;
        if (memory read{}; library_.call("nvmlDeviceGetMemoryInfo_v2", gpu, static_cast<void*>(&read)) == 0)
            return read;
        if (memory_before_510 read{}; library_.call("nvmlDeviceGetMemoryInfo", gpu, static_cast<void*>(&read)) == 0)
            return memory{.total = read.total, .free = read.free, .used = read.used};
        return std::nullopt;
    }

    void append_processes(std::vector<gpu_process>& processes, void* gpu, const std::string& query) const {
        std::vector<process> listed(1024); // each has a context, so no GPU has room for this many
        for (const char* version : {"_v3", "_v2"}) {
            auto count = static_cast<unsigned>(listed.size());
            if (library_.call((query + version).c_str(), gpu, &count, static_cast<void*>(listed.data())) != 0) continue;
            listed.resize(std::min<std::size_t>(count, listed.size()));
            for (const process& next : listed)
                processes.push_back({.pid = static_cast<int>(next.pid & INT32_MAX),
                                     .bytes = next.bytes > largest_size ? 0 : static_cast<std::size_t>(next.bytes)});
            return;
        }
    }

    driver_library library_;
    bool started_;
};

} // namespace AFFINITY_NAMESPACE::detail
