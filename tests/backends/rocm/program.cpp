// An unmodified program for `affinity exec`.
//
//     program gpus          the PCI addresses that HIP lists, and then those that HSA does, as for OpenMP offload
//     program fill BYTES    takes blocks until it is refused; gives the MiB that the runtime lost, and the GPU's MiB
//     program uncached BYTES    asks for so much uncached virtual memory, and gives the status

#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

hsa_status_t print_agent(hsa_agent_t agent, void* /*data*/) {
    hsa_device_type_t type{};
    unsigned domain = 0, location = 0;
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    if (type != HSA_DEVICE_TYPE_GPU) return HSA_STATUS_SUCCESS;
    hsa_agent_get_info(agent, static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_DOMAIN), &domain);
    hsa_agent_get_info(agent, static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_BDFID), &location);
    std::printf(" %04x:%02x:00.%x", domain, location >> 8U, location & 7U);
    return HSA_STATUS_SUCCESS;
}

int list_gpus() {
    int count = 0;
    if (hipGetDeviceCount(&count) != hipSuccess) return 1;
    for (int ordinal = 0; ordinal < count; ++ordinal)
        if (char address[32]; hipDeviceGetPCIBusId(address, sizeof address, ordinal) == hipSuccess)
            std::printf("%s ", address);
    std::printf("|");
    hsa_iterate_agents(print_agent, nullptr);
    return std::puts("") < 0 ? 1 : 0;
}

hsa_status_t read_free_memory(hsa_agent_t agent, void* bytes) {
    hsa_device_type_t type{};
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    if (type == HSA_DEVICE_TYPE_GPU)
        hsa_agent_get_info(agent, static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_MEMORY_AVAIL), bytes);
    return HSA_STATUS_SUCCESS;
}

int create_uncached(std::size_t bytes) {
    hipMemAllocationProp wanted{};
    wanted.type = hipMemAllocationTypeUncached;
    wanted.location = {hipMemLocationTypeDevice, 0};
    hipMemGenericAllocationHandle_t made{};
    return std::puts(hipGetErrorName(hipMemCreate(&made, bytes, &wanted, 0))) < 0 ? 1 : 0;
}

int fill(std::size_t bytes) {
    hipDeviceProp_t properties{};
    std::size_t before = 0, after = 0;
    if (hipGetDeviceProperties(&properties, 0) != hipSuccess || hipFree(nullptr) != hipSuccess) return 1;
    hsa_iterate_agents(read_free_memory, &before);
    void* block = nullptr;
    for (int count = 0; count < 1000 && hipMalloc(&block, bytes) == hipSuccess;) ++count;
    hsa_iterate_agents(read_free_memory, &after);
    return std::printf("%zu %zu\n", (before - after) >> 20U, properties.totalGlobalMem >> 20U) < 0 ? 1 : 0;
}

} // namespace

int main(int count, char** words) {
    if (count != 3) return list_gpus();
    return (std::string_view{words[1]} == "fill" ? fill : create_uncached)(std::strtoul(words[2], nullptr, 10));
}
