// The hooks of NVML, from which scripts learn how large a GPU is.

#include "limiter.hpp"

namespace affinity::enforce {
namespace {

/// Replaces the GPU's figures by the rank's.
status report(handle gpu, std::uint64_t* total, std::uint64_t* free, std::uint64_t* used) {
    std::array<char, 96> uuid{};
    if (in_driver || !is_counting() ||
        call<"nvmlDeviceGetUUID">(gpu, uuid.data(), static_cast<unsigned>(uuid.size() - 1)) != success)
        return success;
    *std::remove(uuid.begin() + 4, uuid.end(), '-') = '\0'; // past "GPU-" or "MIG-"
    // NVML shows the GPUs that the mask hides too, and those stay as they are.
    gpu_account* account = account_on(uuid.data() + 4, no_device);
    if (account == nullptr || account->limit == SIZE_MAX) return success;
    const gpu_account::figures own = account->read(account->held(), *free, false);
    *total = std::min<std::uint64_t>(*total, own.total);
    *free = std::min<std::uint64_t>(*free, detail::minus_or_zero(*total, own.used));
    *used = *total - *free;
    return success;
}

struct memory {
    std::uint64_t total, free, used;
};
struct memory_v2 {
    unsigned version;
    std::uint64_t total, reserved, free, used;
};

} // namespace

#pragma GCC visibility push(default)
extern "C" {

status nvmlDeviceGetMemoryInfo(handle gpu, memory* found) {
    const status result = call<"nvmlDeviceGetMemoryInfo">(gpu, found);
    return result == success ? report(gpu, &found->total, &found->free, &found->used) : result;
}
status nvmlDeviceGetMemoryInfo_v2(handle gpu, memory_v2* found) {
    if (const status result = call<"nvmlDeviceGetMemoryInfo_v2">(gpu, found); result != success) return result;
    const std::uint64_t whole = found->total;
    report(gpu, &found->total, &found->free, &found->used);
    if (found->total != whole) found->reserved = 0;
    return success;
}

} // extern "C"
#pragma GCC visibility pop

} // namespace affinity::enforce
