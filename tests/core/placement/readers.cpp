#include "../system/scratch_folder.hpp"
#include "layouts.hpp"

#include <affinity/core/system/amdgpu.hpp>
#include <affinity/core/system/nvml.hpp>
#include <affinity/core/system/process_limit.hpp>

namespace layouts {
namespace {

device_info read_from_nvml(const std::string& uuid, bool has_context, const char* library = NVML_STAND_IN) {
    device_info device{.uuid = uuid, .total_bytes = 80 * gib};
    nvml_session{library}.read_usage(device, has_context);
    return device;
}

std::size_t others_bytes(const device_info& device) {
    return plan_node({{.devices = {device}}}).hardware.devices.at(0).others_bytes.value_or(SIZE_MAX);
}

TEST_CASE("NVML gives what is used and by whom, and this process's own memory is not counted as another's") {
    const device_info device = read_from_nvml("GPU-1", true);
    CHECK(device.used_bytes == 11 * gib);
    REQUIRE(device.processes.size() == 2);
    CHECK(device.processes[0].own);
    CHECK(device.processes[1].pid == ::getppid());
    CHECK(others_bytes(device) == 10 * gib);
    CHECK(read_from_nvml("GPU-3", false).used_bytes == 5 * gib);
    CHECK(nvml_session{NVML_STAND_IN}.total_bytes("GPU-1") == 80 * gib);
}

TEST_CASE("where NVML's process ids are another namespace's, a process with a context blames nobody") {
    CHECK(others_bytes(read_from_nvml("GPU-2", true)) == 0);
    CHECK(others_bytes(read_from_nvml("GPU-2", false)) == 11 * gib);
}

TEST_CASE("NVML's used memory on a NUMA node leaves out the kernel's pages") {
    CHECK(others_bytes(read_from_nvml("GPU-4", true)) == 10 * gib);
}

TEST_CASE("NVML gives a MIG slice's GPU instance, and the soft limit of a cgroup above the process") {
    device_info device{.uuid = "GPU-4", .total_bytes = 80 * gib};
    nvml_session{NVML_STAND_IN}.read_limits(device, "0::/job/step\n");
    CHECK(device.gpu_instance == 5);
    CHECK(device.soft_room_bytes == 19 * gib);
}

TEST_CASE("without NVML, or for a GPU that it does not know, nothing is read") {
    CHECK_FALSE(read_from_nvml("GPU-1", false, "libaffinity-no-such-library.so").used_bytes);
    CHECK_FALSE(read_from_nvml("GPU-9", false).used_bytes);
}

TEST_CASE("amdgpu's files give what is used and by whom") {
    const support::scratch_folder root;
    root.write("/sys/bus/pci/devices/0001:c1:00.0/mem_info_vram_total", fmt::format("{}\n", 64 * gib));
    root.write("/sys/bus/pci/devices/0001:c1:00.0/mem_info_vram_used", fmt::format("{}\n", 51 * gib));
    for (const auto& [folder, id, domain] : {std::tuple{"0", 0, 1}, {"1", 111, 0}, {"2", 222, 1}}) {
        const std::string path = std::string{"/sys/class/kfd/kfd/topology/nodes/"} + folder;
        root.write(path + "/gpu_id", fmt::format("{}\n", id));
        root.write(path + "/properties", fmt::format("device_id 29704\nlocation_id 49408\ndomain {}\n", domain));
    }
    root.write("/sys/class/kfd/kfd/proc/2000000001/vram_222", fmt::format("{}\n", 50 * gib));
    root.write("/proc/2000000001/comm", "python3\n");
    const auto read = [&](std::size_t total) {
        device_info device{.pci = "0001:C1:00.0", .total_bytes = total};
        read_amdgpu_usage(device, root.path);
        return device;
    };
    CHECK_FALSE(read(64 * gib).used_bytes); // this process is not listed
    root.write(fmt::format("/sys/class/kfd/kfd/proc/{}/vram_222", ::getpid()), fmt::format("{}\n", gib));
    CHECK(others_bytes(read(64 * gib)) == 50 * gib);
    CHECK_FALSE(read(16 * gib).used_bytes); // a partition
    // In a container, a process of that number is named only if it has a GPU runtime loaded.
    CHECK(read(64 * gib).processes.at(1).name.empty());
    root.write("/proc/2000000001/maps", "7f00-7f01 r-xp 0 0:0 1 /opt/rocm/lib/libhsa-runtime64.so.1\n");
    CHECK(read(64 * gib).processes.at(1).name == "python3");
}

TEST_CASE("sysfs gives a GPU's CPUs and socket, and how many GPUs the node has") {
    const support::scratch_folder root;
    for (const int cpu : {0, 4, 6}) {
        const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}/topology/", cpu);
        root.write(folder + "physical_package_id", cpu < 4 ? "0\n" : "1\n");
        root.write(folder + "core_siblings_list", cpu < 4 ? "0-3\n" : "4-7\n");
    }
    CHECK(sockets_of({0, 1, 6}, root.path) == numbers{0, 1});
    CHECK(sockets_of({0, 9}, root.path).empty());
    const std::string gpu = "/sys/bus/pci/devices/0000:17:00.0/";
    root.write(gpu + "numa_node", "3\n");
    root.write(gpu + "local_cpulist", "6-7\n");
    device_info device{.pci = "0000:17:00.0"};
    locate_device(device, root.path);
    CHECK(std::tie(device.numa, device.cpus, device.socket) == std::tuple{3, "6-7", 1});
    CHECK(count_with_same_driver(device.pci, root.path) == 0);
    for (const char* name : {"0000:17:00.0", "0000:65:00.0", "bind"}) root.write(gpu + "driver/" + name, "");
    CHECK(count_with_same_driver(device.pci, root.path) == 2);
}

TEST_CASE("MPS's limit is read by ordinal or UUID, and only under MPS") {
    rank_record record =
        with_devices(node({{0, 1, 2, 3}}), [](device_info& device) { device.mps = device.ordinal < 3; }).ranks[0];
    read_process_limits(record, {{"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=512MB, GPU-000000A2=20G,2=lots,3=1G"}});
    std::vector<std::size_t> limits;
    for (const device_info& device : record.devices) limits.push_back(device.limit_bytes);
    CHECK(limits == std::vector<std::size_t>{512 * mib, 20 * gib, 0, 0});
    CHECK_FALSE(record.enforced);
    read_process_limits(record, {{"AFFINITY_ENFORCED_BYTES=4096"}});
    CHECK((record.enforced && record.devices[3].limit_bytes == 4096));
}

TEST_CASE("a limit in the MPS daemon shows as free memory far below the GPU's") {
    const auto inferred = [](std::size_t used, std::size_t free_bytes, bool mps) {
        device_info device{.total_bytes = 80 * gib, .free_bytes = free_bytes, .mps = mps, .used_bytes = used};
        infer_mps_limit(device, 4);
        return device.limit_bytes > 0;
    };
    CHECK(inferred(0, 19 * gib, true));
    CHECK_FALSE(inferred(0, 19 * gib, false));
    CHECK_FALSE(inferred(58 * gib, 19 * gib, true));
}

} // namespace
} // namespace layouts
