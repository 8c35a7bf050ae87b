#include "topology.hpp"

#if defined(AFFINITY_HAS_HWLOC)
#include "input_file.hpp"

#include <affinity/core/system/node.hpp>

#include <hwloc.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <memory>

namespace affinity::command {
namespace {

constexpr std::size_t largest_topology_file = 16 * detail::mib;

// PCI vendors and classes.
constexpr unsigned nvidia = 0x10de, amd = 0x1002, amazon = 0x1d0f, cray = 0x17db, hpe = 0x1590, mellanox = 0x15b3;
constexpr unsigned ethernet_class = 0x0200, display_base_class = 0x03, accelerator_class = 0x1200;
constexpr unsigned cassini_2 = 0x0371;                             // HPE's Slingshot NIC; Cray makes no other kind
constexpr unsigned connectx_4_lx = 0x1015, connectx_6_lx = 0x101f; // their ports are slower than their PCI links

using hwloc_handle = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// CPUs outside the cgroup are kept, so that ranks in different cgroups see one node.
hwloc_handle new_handle() {
    hwloc_topology_t handle = nullptr;
    if (hwloc_topology_init(&handle) != 0) throw std::bad_alloc{};
    hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_io_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    return {handle, hwloc_topology_destroy};
}

hwloc_handle discover() {
    hwloc_handle handle = new_handle();
    // These would start GPU runtimes, open displays, or move this thread to every CPU in turn.
    for (const char* component : {"cuda", "nvml", "rsmi", "opencl", "levelzero", "gl", "x86"})
        hwloc_topology_set_components(handle.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
    if (hwloc_topology_load(handle.get()) != 0)
        throw bad_option{"hwloc cannot read this machine's topology: " + detail::errno_text(errno) +
                         ". Check that lstopo works here, or pass its output as --topology FILE."};
    return handle;
}

bool load_xml(const hwloc_handle& handle, const std::string& xml) {
    return hwloc_topology_set_xmlbuffer(handle.get(), xml.c_str(), static_cast<int>(xml.size() + 1)) == 0 &&
           hwloc_topology_load(handle.get()) == 0;
}

/// hwloc crashes on some files that lack an attribute, so a child process loads the text first. It answers through a
/// pipe, because its exit status is lost where SIGCHLD is ignored.
bool crashes_hwloc(const std::string& xml) {
    const hwloc_handle handle = new_handle();
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
    const detail::descriptor answer{ends[0]};
    char survived = 1;
    const pid_t child = ::fork();
    if (child == 0) {
        ::prctl(PR_SET_DUMPABLE, 0);
        ::close(STDERR_FILENO);
        load_xml(handle, xml);
        ::_exit(::write(ends[1], &survived, 1) == 1 ? 0 : 1);
    }
    ::close(ends[1]);
    if (child < 0) return false;
    const bool crashed = TEMP_FAILURE_RETRY(::read(answer.get(), &survived, 1)) == 0;
    TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
    return crashed;
}

/// From UTF-8, UTF-16 or UTF-32. What cannot be decoded is left out.
std::string utf8_text(std::string_view bytes) {
    struct {
        std::string text;
        void Put(char byte) { text += byte; }
    } output;
    rapidjson::MemoryStream raw{bytes.data(), bytes.size()};
    for (rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input{raw}; input.Peek() != 0;)
        rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, output);
    return output.text;
}

/// Each major release of hwloc has a format of its own, and reads the earlier ones.
void refuse_later_format(std::string_view xml) {
    constexpr std::string_view start = "<topology version=\"";
    const std::size_t at = xml.find(start);
    if (at == std::string_view::npos) return;
    const std::string_view version = detail::split(xml.substr(at + start.size(), 16), '"').front();
    const auto known = static_cast<int>(hwloc_get_api_version() >> 16U);
    if (detail::parse_number<int>(detail::split(version, '.').front()) > known)
        throw bad_option{
            fmt::format("it has version {} of hwloc's format, and this hwloc reads up to version {}. Save it "
                        "with `lstopo --of xml --export-xml-flags v{}`.",
                        detail::printable(version), known, known)};
}

hwloc_handle read_xml(const std::string& path) {
    const std::string wanted = "the output of `lstopo --of xml`";
    const std::optional<std::string> bytes = read_input(path, largest_topology_file, wanted);
    if (!bytes) throw bad_option{"it is larger than the limit of 16 MiB for a topology. Name " + wanted + '.'};
    std::string xml = std::string{detail::trimmed(utf8_text(*bytes))} + '\n';
    std::replace(xml.begin(), xml.end(), '\r', '\n'); // hwloc's own parser knows only Unix's line ends
    xml.erase(std::unique(xml.begin(), xml.end(), [](char left, char right) { return left == '\n' && right == '\n'; }),
              xml.end());
    refuse_later_format(xml);
    hwloc_handle handle = new_handle();
    if (crashes_hwloc(xml) || !load_xml(handle, xml))
        throw bad_option{"hwloc cannot read it as a topology. Name " + wanted +
                         ", whole and unedited. HWLOC_XML_VERBOSE=1 shows the cause."};
    return handle;
}

std::vector<hwloc_obj_t> objects_of(hwloc_topology_t handle, hwloc_obj_type_t type) {
    std::vector<hwloc_obj_t> objects;
    for (hwloc_obj_t next = nullptr; (next = hwloc_get_next_obj_by_type(handle, type, next)) != nullptr;)
        objects.push_back(next);
    return objects;
}

std::vector<int> cpus_in(hwloc_const_bitmap_t set) {
    std::vector<int> cpus;
    for (int cpu = hwloc_bitmap_first(set); cpu >= 0; cpu = hwloc_bitmap_next(set, cpu)) {
        if (cpu >= detail::most_cpus)
            throw bad_option{fmt::format("it has CPU numbers past the limit of {}.", detail::most_cpus)};
        cpus.push_back(cpu);
    }
    return cpus;
}

std::string_view info(hwloc_obj_t object, const std::string& name) {
    const char* value = hwloc_obj_get_info_by_name(object, name.c_str());
    return value != nullptr ? value : "";
}

/// 2 for "hsi2" or "opencl0d2".
std::optional<int> trailing_number(std::string_view name) {
    return detail::parse_number<int>(name.substr(name.find_last_not_of("0123456789") + 1));
}

/// The first NUMA node at or above a core is its ordinary memory; HBM and a GPU's memory come later.
std::optional<int> numa_node_above(hwloc_obj_t object) {
    while (object != nullptr && object->memory_first_child == nullptr) object = object->parent;
    while (object != nullptr && object->type != HWLOC_OBJ_NUMANODE) object = object->memory_first_child;
    return object != nullptr ? std::optional{static_cast<int>(object->os_index)} : std::nullopt;
}

void read_cores(hwloc_topology_t handle, topology& node) {
    hwloc_obj_t previous = nullptr;
    for (hwloc_obj_t thread : objects_of(handle, HWLOC_OBJ_PU)) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(handle, HWLOC_OBJ_CORE, thread);
        if (core != nullptr && core == previous) continue;
        previous = core;
        hwloc_obj_t socket = hwloc_get_ancestor_obj_by_type(handle, HWLOC_OBJ_PACKAGE, thread);
        cpu_core& added = node.cores.emplace_back();
        added.cpus = cpus_in((core != nullptr ? core : thread)->cpuset);
        added.numa = numa_node_above(thread);
        if (socket != nullptr && static_cast<int>(socket->os_index) >= 0)
            added.socket = static_cast<int>(socket->os_index);
    }
    node.allowed_cpus = cpus_in(hwloc_topology_get_allowed_cpuset(handle));
    for (hwloc_obj_t numa : objects_of(handle, HWLOC_OBJ_NUMANODE))
        if (hwloc_bitmap_isset(hwloc_topology_get_allowed_nodeset(handle), numa->os_index) != 0 &&
            numa->attr->numanode.local_memory > 0)
            node.allowed_numa.push_back(static_cast<int>(numa->os_index));
}

std::string address_of(hwloc_obj_t device, std::size_t partition = 0) {
    const auto& pci = device->attr->pcidev;
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func + partition);
}

locality locate(hwloc_topology_t handle, hwloc_obj_t device, const topology& node) {
    locality place = locality_of(node, cpus_in(hwloc_get_non_io_ancestor_obj(handle, device)->cpuset));
    if (!place.numa && !place.socket) place.cpus.clear(); // firmware that does not know says "everywhere"
    for (hwloc_obj_t above = device->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent)
        place.bridges.insert(place.bridges.begin(), above->gp_index);
    return place;
}

/// What drivers and vendor libraries call a PCI device.
std::vector<hwloc_obj_t> os_devices_of(hwloc_obj_t device) {
    std::vector<hwloc_obj_t> found;
    for (hwloc_obj_t child = device->io_first_child; child != nullptr; child = child->next_sibling)
        if (child->type == HWLOC_OBJ_OS_DEVICE && child->name != nullptr) found.push_back(child);
    return found;
}

/// The GPU of a PCI device, or each of its partitions. `ordinal` is the number that the first of the vendors' libraries
/// gives it, and -1 where lstopo asked none.
std::vector<device_info> gpus_of(hwloc_obj_t device) {
    const auto& pci = device->attr->pcidev;
    if ((pci.vendor_id != nvidia && pci.vendor_id != amd) ||
        (pci.class_id >> 8U != display_base_class && pci.class_id != accelerator_class))
        return {};
    std::vector<device_info> gpus{
        {.ordinal = -1, .pci = address_of(device), .name = std::string{info(device, "PCIDevice")}}};
    for (const auto& [prefix, size_key] :
         {std::pair{"opencl", "OpenCLGlobalMemorySize"}, // later ones override
          std::pair{"nvml", ""}, std::pair{"rsmi", "RSMIVRAMSize"}, std::pair{"cuda", "CUDAGlobalMemorySize"}}) {
        std::size_t partition = 0;
        for (hwloc_obj_t named : os_devices_of(device)) {
            if (!std::string_view{named->name}.starts_with(prefix)) continue;
            if (partition == gpus.size()) { // as HIP names it
                gpus.push_back(gpus.front());
                gpus.back().pci = address_of(device, partition);
            }
            device_info& gpu = gpus[pci.vendor_id == amd ? partition++ : 0];
            gpu.ordinal = trailing_number(named->name).value_or(0);
            if (const std::string_view model = info(named, "GPUModel"); !model.empty()) gpu.name = model;
            if (const auto kib = detail::parse_number<std::uint32_t>(info(named, size_key)))
                gpu.total_bytes = *kib * detail::kib;
        }
    }
    return gpus;
}

/// libfabric's name for a Slingshot NIC. Before hwloc 2.14 a file has only the network interface, which usually has the
/// same number.
std::string cxi_name(hwloc_obj_t device, std::string_view interface, bool is_this_machine) {
    for (hwloc_obj_t named : os_devices_of(device))
        if (std::string_view{named->name}.starts_with("cxi")) return named->name;
    if (is_this_machine)
        for (const std::string& name : detail::folder_entries("/sys/bus/pci/devices/" + address_of(device) + "/cxi"))
            if (name.starts_with("cxi")) return name;
    return fmt::format("cxi{}", trailing_number(interface).value_or(0));
}

/// A device that says nothing of its ports is taken to have one that is up.
std::vector<int> active_ports(hwloc_obj_t verbs_device) {
    constexpr std::string_view active = "4";
    std::vector<int> ports;
    for (int port = 1;; ++port) {
        const std::string_view state = info(verbs_device, fmt::format("Port{}State", port));
        if (state == active || (state.empty() && port == 1)) ports.push_back(port);
        if (state.empty()) return ports;
    }
}

void add_nics(hwloc_obj_t device, bool is_this_machine, topology& node) {
    const auto& pci = device->attr->pcidev;
    const bool is_slingshot = pci.vendor_id == cray || (pci.vendor_id == hpe && pci.device_id == cassini_2);
    const bool is_50_gigabit =
        pci.vendor_id == mellanox && (pci.device_id == connectx_4_lx || pci.device_id == connectx_6_lx);
    std::vector<hwloc_obj_t> names = os_devices_of(device);
    std::stable_partition(names.begin(), names.end(),
                          [](hwloc_obj_t each) { return !std::string_view{each->name}.starts_with("cxi"); });
    for (hwloc_obj_t named : names) {
        nic found{.name = named->name, .device = named->name, .link_speed = is_50_gigabit ? 6.25 : pci.linkspeed};
        if (is_slingshot && named->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK) {
            found.device = cxi_name(device, found.name, is_this_machine);
            found.ports = {1};
            found.kind = fabric::slingshot;
        } else if (named->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) {
            found.ports = active_ports(named);
            found.kind = pci.vendor_id == amazon          ? fabric::efa
                         : pci.class_id == ethernet_class ? fabric::ethernet
                                                          : fabric::infiniband;
        }
        if (found.ports.empty()) continue;
        found.place = node.pci_devices.at(address_of(device));
        node.nics.push_back(std::move(found));
        return; // one NIC, whatever its names
    }
}

topology describe(const hwloc_handle& handle, bool is_this_machine) {
    topology node;
    read_cores(handle.get(), node);
    for (hwloc_obj_t device : objects_of(handle.get(), HWLOC_OBJ_PCI_DEVICE)) {
        node.pci_devices[address_of(device)] = locate(handle.get(), device, node);
        for (device_info& gpu : gpus_of(device)) node.gpus.push_back(std::move(gpu));
        add_nics(device, is_this_machine, node);
    }
    // Beside GPUs that a vendor's library lists, one that none lists is only a display.
    const auto is_unlisted = [](const device_info& gpu) { return gpu.ordinal < 0; };
    if (!std::all_of(node.gpus.begin(), node.gpus.end(), is_unlisted)) std::erase_if(node.gpus, is_unlisted);
    std::sort(node.gpus.begin(), node.gpus.end(), [](const device_info& left, const device_info& right) {
        return std::tie(left.ordinal, left.pci) < std::tie(right.ordinal, right.pci);
    });
    std::stable_sort(node.nics.begin(), node.nics.end(),
                     [](const nic& left, const nic& right) { return left.device < right.device; });
    return node;
}

} // namespace

std::string hwloc_version() { return HWLOC_VERSION; }

topology load_topology(const std::string& path) {
    if (path.empty()) return describe(discover(), true);
    try {
        return describe(read_xml(path), false);
    } catch (const bad_option& failure) {
        throw bad_option{input_name(path) + ": " + failure.what()};
    }
}

} // namespace affinity::command
#else
std::string affinity::command::hwloc_version() { return "none"; }

affinity::command::topology affinity::command::load_topology(const std::string& /*path*/) {
    throw bad_option{"--bind, --nic and --topology need hwloc, and this affinity was built without it. Install hwloc's "
                     "headers (Debian: libhwloc-dev), or add its prefix to CMAKE_PREFIX_PATH, and build again."};
}
#endif
