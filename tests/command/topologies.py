"""Made-up nodes, written as lstopo writes them."""

import itertools
from dataclasses import dataclass, field
from xml.etree import ElementTree

# PCI class, vendor and device.
GPU, DISPLAY = "0302 [10de:20b0]", "0300 [10de:1cb3]"
INFINIBAND, RDMA_ETHERNET, ETHERNET = "0207 [15b3:101b]", "0200 [15b3:101d]", "0200 [8086:1521]"
CONNECTX_6_LX, MI300A = "0200 [15b3:101f]", "1200 [1002:74a0]"
SLINGSHOT, EFA = "0200 [17db:0501]", "0200 [1d0f:efa0]"


@dataclass
class Device:
    pci_type: str
    names: list[str]
    speed: float = 31.5
    ports: tuple[int, ...] = (4,)  # their states; 4 is up


def cuda(number):
    return Device(GPU, [f"nvml{number}", f"cuda{number}"])


def infiniband(number, **more):
    return Device(INFINIBAND, [f"ib{number}", f"mlx5_{number}"], **more)


@dataclass
class Region:
    """The cores of one L3 cache. Each list of devices is on a PCI switch of its own."""
    cores: int
    switches: list[list[Device]] = field(default_factory=list)


def cpu_set(text):
    return {cpu for run in text.split(",") if run
            for cpu in range(int(run.split("-")[0]), int(run.split("-")[-1]) + 1)}


def bitmap(numbers):
    value = sum(1 << number for number in numbers)
    return ",".join(f"0x{value >> shift & 0xffffffff:08x}" for shift in reversed(range(0, value.bit_length() or 1, 32)))


class Node:
    """`sockets` holds NUMA nodes, which hold regions. Thread t of core c is CPU `first + c + t * cores`."""

    def __init__(self, *sockets, threads=2, first=0, reserved=()):
        regions = [region for socket in sockets for numa in socket for region in numa]
        self.core_count = sum(region.cores for region in regions)
        self.cores = [{first + core + thread * self.core_count for thread in range(threads)}
                      for core in range(self.core_count)]
        self.near, self.pci = {}, {}  # by device name
        self.ids, self.buses, cores, numa_numbers = itertools.count(1), itertools.count(1), iter(self.cores), itertools.count()
        root = ElementTree.Element("topology", version="2.0")
        machine = self.add(root, "Machine", os_index=0)
        for number, socket in enumerate(sockets):
            package = self.add(machine, "Package", os_index=number)
            for numa in socket:
                group = self.add(package, "Group", kind=1001, subkind=0)
                self.add(group, "NUMANode", os_index=next(numa_numbers), local_memory=2**34)
                for region in numa:
                    self.add_region(group, region, list(itertools.islice(cores, region.cores)))
        self.fill_sets(machine, set())
        machine.set("allowed_cpuset", bitmap(set().union(*self.cores) - set(reserved)))
        machine.set("allowed_nodeset", machine.get("nodeset"))
        ElementTree.indent(root)
        self.xml = (b'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
                    + ElementTree.tostring(root).replace(b" />", b"/>") + b"\n")

    def add(self, parent, kind_of_object, **attributes):
        return ElementTree.SubElement(parent, "object", type=kind_of_object, gp_index=str(next(self.ids)),
                                      **{key: str(value) for key, value in attributes.items()})

    def add_region(self, group, region, cores):
        cache = self.add(group, "L3Cache", cache_size=2**25, depth=3, cache_linesize=64, cache_associativity=16, cache_type=0)
        for cpus in cores:
            core = self.add(cache, "Core", os_index=min(cpus))
            for cpu in sorted(cpus):
                self.add(core, "PU", os_index=cpu)
        for switch in region.switches:
            bus = next(self.buses)
            bridge = self.add(cache, "Bridge", bridge_type="0-1", depth=0, bridge_pci=f"0000:[{bus:02x}-{bus:02x}]")
            for slot, device in enumerate(switch):
                address = f"0000:{bus:02x}:{slot:02x}.0"
                pci = self.add(bridge, "PCIDev", pci_busid=address, pci_type=f"{device.pci_type} [0000:0000] 00",
                               pci_link_speed=device.speed)
                for name in device.names:
                    self.near[name], self.pci[name] = set().union(*cores), address
                    self.add_os_device(pci, name, device)

    def add_os_device(self, pci, name, device):
        kind = {"cuda": 5, "nvml": 1, "rsmi": 1, "mlx5": 3, "rdma": 3}.get(name[:4], 2)
        named = self.add(pci, "OSDev", name=name, osdev_type=kind)
        if kind == 5:
            ElementTree.SubElement(named, "info", name="CUDAGlobalMemorySize", value=str(40 * 2**20))
        for port, state in enumerate(device.ports if kind == 3 else (), 1):
            ElementTree.SubElement(named, "info", name=f"Port{port}State", value=str(state))

    def fill_sets(self, element, numa_above):
        def numbers(kind):
            return {int(below.get("os_index")) for below in element.iter("object") if below.get("type") == kind}

        cpus, numa = numbers("PU"), numbers("NUMANode") or numa_above
        for child in element:
            if child.get("type") not in ("Bridge", "NUMANode"):
                self.fill_sets(child, numa)
        for target in [element, *element.findall("object[@type='NUMANode']")]:
            for name, members in (("cpuset", cpus), ("nodeset", numa)):
                target.set(name, bitmap(members))
                target.set(f"complete_{name}", bitmap(members))


def gpu_per_region():
    """One socket. Each L3 region has a GPU, out of order, and each NUMA node a Slingshot NIC."""
    def numa(first_gpu, *more):
        return [Region(4, [[cuda(first_gpu)], *more]),
                Region(4, [[cuda(first_gpu + 1), Device(SLINGSHOT, [f"hsn{first_gpu // 2}"])]])]
    return Node([numa(2, [Device(ETHERNET, ["eth0"])]), numa(0)])


def two_sockets(**more):
    """Two GPUs and two InfiniBand NICs on each socket, and a management port that can do RDMA."""
    management = Device(RDMA_ETHERNET, ["eth0", "mlx5_4"])
    return Node([[Region(6, [[cuda(0), cuda(1), management], [infiniband(0), infiniband(1)]])]],
                [[Region(6, [[cuda(2), cuda(3)], [infiniband(2), infiniband(3)]])]], **more)


def gpus_on_some_numa_nodes():
    """Two sockets of two NUMA nodes, of which the second has the GPU. One NIC."""
    return Node([[Region(3, [[infiniband(0)]])], [Region(3, [[cuda(0)]])]], [[Region(3)], [Region(3, [[cuda(1)]])]])
