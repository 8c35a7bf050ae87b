// Stands in for NVML, with one 80 GiB GPU, "GPU-1". This process holds 1 GiB of it, and its parent 10 GiB. "GPU-2" is
// the same as seen from a container, where process ids are the host's. "GPU-3" has a driver from before release 510.
// "GPU-4" is a NUMA node with 9 GiB of the kernel's, and a MIG instance, and MPS has a soft limit on it.

#include <unistd.h>

#include <cstring>

namespace {

constexpr unsigned long long gib = 1ULL << 30U;
constexpr int not_supported = 3, not_found = 6, insufficient_size = 7, version_mismatch = 25;

struct memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};
struct process_v2 {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
};

char number_of(const void* gpu) { return *static_cast<const char*>(gpu); }

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }

int nvmlDeviceGetHandleByUUID(const char* uuid, void** gpu) {
    static char numbers[] = "1234";
    *gpu = std::strncmp(uuid, "GPU-", 4) == 0 ? std::strchr(numbers, uuid[4]) : nullptr;
    return *gpu == nullptr ? not_found : 0;
}

int nvmlDeviceGetMemoryInfo_v2(void* gpu, void* out) {
    auto& memory = *static_cast<memory_v2*>(out);
    if (number_of(gpu) == '3') return not_supported;
    if (memory.version != 0x02000028) return version_mismatch;
    memory = {memory.version, 81 * gib, gib, 69 * gib, 11 * gib};
    if (number_of(gpu) == '4') memory.free -= 9 * gib;
    return 0;
}

int nvmlDeviceGetMemoryInfo(void* /*gpu*/, void* out) {
    const unsigned long long total_free_used[]{80 * gib, 75 * gib, 5 * gib};
    std::memcpy(out, total_free_used, sizeof total_free_used);
    return 0;
}

int nvmlDeviceGetNumaNodeId(void* gpu, unsigned* node) { return *node = 1, number_of(gpu) == '4' ? 0 : not_supported; }
int nvmlDeviceGetGpuInstanceId(void* gpu, unsigned* id) { return *id = 5, number_of(gpu) == '4' ? 0 : not_supported; }

int nvmlDeviceGetMemoryLimits_v1(void* gpu, void* out) {
    struct limits {
        const char* cgroup;
        unsigned long long soft, hard, used;
    };
    auto& asked = *static_cast<limits*>(out);
    if (number_of(gpu) != '4' || std::strcmp(asked.cgroup, "/sys/fs/cgroup/job") != 0) return not_found;
    asked = {asked.cgroup, 20 * gib, 40 * gib, gib};
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void* gpu, unsigned* count, void* out) {
    if (*count < 2) return insufficient_size;
    const unsigned shift = number_of(gpu) == '2' ? 1U << 30U : 0;
    auto* processes = static_cast<process_v2*>(out);
    processes[0] = {static_cast<unsigned>(::getppid()) + shift, 10 * gib, 0, 0};
    processes[1] = {static_cast<unsigned>(::getpid()) + shift, gib, 0, 0};
    *count = 2;
    return 0;
}
}
#pragma GCC visibility pop
