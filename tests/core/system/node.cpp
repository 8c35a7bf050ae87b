#include "launches.hpp"
#include "scratch_folder.hpp"

#include <affinity/core/system/host_memory.hpp>
#include <affinity/core/system/node.hpp>

using namespace affinity::detail;
using namespace support;

namespace {

std::vector<std::size_t> available_under(const scratch_folder& root) {
    std::vector<std::size_t> bytes;
    for (const affinity::memory_limit& limit : host_memory_limits(root.path)) bytes.push_back(limit.available_bytes);
    return bytes;
}

} // namespace

TEST_CASE("a CPU list is read whole or not at all") {
    CHECK(parse_cpu_list("0-2,8,10-11\n") == std::vector{0, 1, 2, 8, 10, 11});
    CHECK(parse_cpu_list("0-16383").size() == 16384);
    for (const char* bad : {"", "\n", "3-1", "0,0", "2,1", "0-", "-1", "0,,1", "0-3:2/4", "0-16384", "0-2147483647"})
        CHECK_MESSAGE(parse_cpu_list(bad).empty(), bad);
}

TEST_CASE("the CPU that this thread runs on is among those allowed") {
    const std::vector<int> cpus = allowed_cpus();
    CHECK(std::binary_search(cpus.begin(), cpus.end(), ::sched_getcpu()));
}

TEST_CASE("a rank's NUMA nodes are those that its CPUs are on") {
    const scratch_folder root;
    CHECK(numa_nodes_of(std::vector{0}, root.path).empty());
    root.write("/sys/devices/system/node/online", "0-1,4\n");
    root.write("/sys/devices/system/node/node0/cpulist", "0-3,8-11\n");
    root.write("/sys/devices/system/node/node1/cpulist", "\n"); // memory only, as a GPU's own node is
    root.write("/sys/devices/system/node/node4/cpulist", "4-7\n");
    CHECK(numa_nodes_of(std::vector{9}, root.path) == std::vector{0});
    CHECK(numa_nodes_of(std::vector{3, 4}, root.path) == std::vector{0, 4});
}

TEST_CASE("a device's NUMA node is found by its address in any spelling") {
    const scratch_folder root;
    root.write("/sys/bus/pci/devices/0009:c1:00.0/numa_node", "3\n");
    root.write("/sys/bus/pci/devices/0000:c1:00.0/numa_node", "-1\n");
    CHECK(numa_node_of("00000009:C1:00.0", root.path) == 3);
    CHECK(numa_node_of("0009:c1:00.5", root.path) == 3);
    for (const char* unknown : {"0000:c1:00.0", "0000:17:00.0", "", "../devices/0009:c1:00.0"})
        CHECK(numa_node_of(unknown, root.path) == std::nullopt);
}

TEST_CASE("the boot id is read without its line ending, and is empty where it is hidden") {
    const scratch_folder root;
    CHECK(boot_id(root.path).empty());
    root.write("/proc/sys/kernel/random/boot_id", "8f0c-11\n");
    CHECK(boot_id(root.path) == "8f0c-11");
}

TEST_CASE("host memory is bounded by the host and by each limited cgroup above the process") {
    const scratch_folder root;
    CHECK(available_under(root).empty());
    root.write("/proc/meminfo", "MemTotal:       900 kB\nMemFree:         10 kB\nMemAvailable:    500 kB\n");
    SUBCASE("version 2, where the file cache counts as free") {
        root.write("/proc/self/cgroup", "0::/job:7/step/task\n");
        root.write("/sys/fs/cgroup/job:7/step/task/memory.max", "max\n");
        root.write("/sys/fs/cgroup/job:7/step/memory.max", "1000\n");
        root.write("/sys/fs/cgroup/job:7/step/memory.current", "600\n");
        root.write("/sys/fs/cgroup/job:7/step/memory.stat", "anon 350\ninactive_file 250\n");
        root.write("/sys/fs/cgroup/job:7/memory.max", "2000\n");
        root.write("/sys/fs/cgroup/job:7/memory.current", "2100\n");
        CHECK(available_under(root) == std::vector<std::size_t>{500 * kib, 650, 0});
        const auto limits = host_memory_limits(root.path);
        CHECK(limits.at(1).scope != limits.at(2).scope);
    }
    SUBCASE("version 1, where no limit is a huge number") {
        root.write("/proc/self/cgroup", "5:cpu:/other\n4:cpuset,memory:/job\n0::/\n");
        root.write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
        root.write("/sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1\n");
        root.write("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
        root.write("/sys/fs/cgroup/memory/job/memory.usage_in_bytes", "600\n");
        root.write("/sys/fs/cgroup/memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 100\n");
        CHECK(available_under(root) == std::vector<std::size_t>{500 * kib, 500});
    }
    SUBCASE("a container, which sees its own as the root") {
        root.write("/sys/fs/cgroup/memory.max", "1000\n");
        root.write("/proc/self/cgroup", "0::/\n");
        CHECK(available_under(root) == std::vector<std::size_t>{500 * kib, 1000});
        root.write("/proc/self/cgroup", "0::/../outside\n");
        CHECK(available_under(root) == std::vector<std::size_t>{500 * kib});
    }
}

TEST_CASE("a file is replaced whole, a link is written through, and a failure names the file") {
    const scratch_folder root;
    root.write("/file", "the longer old text");
    write_file(root.path + "/file", "new");
    CHECK(read_small_file(root.path + "/file") == "new");
    std::filesystem::create_symlink("file", root.path + "/link");
    write_file(root.path + "/link", "through");
    CHECK(read_small_file(root.path + "/file") == "through");
    CHECK_THROWS_AS(write_file(root.path + "/no/file", "text"), affinity::bad_option);
    CHECK(std::distance(std::filesystem::directory_iterator{root.path}, {}) == 2);
}
