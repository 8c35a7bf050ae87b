#!/usr/bin/env python3
"""Writes the nodes that ROCm's model mode plays, each as a folder in the shape of the kernel's KFD topology.

    topologies.py FOLDER
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

GIB = 2**30
PCIE, XGMI = 2, 11


@dataclass(frozen=True)
class Gpu:
    """A gfx942 with eight compute units and 4 GiB."""

    domain: int
    function: int
    unique_id: int


NODES = {
    "one": [Gpu(0, 0, 0xA1)],
    "four": [Gpu(socket, 0, 0xA1 + socket) for socket in range(4)],
    "partitions": [Gpu(0, partition, 0xA1) for partition in range(3)],
}


def write(path: Path, value: object = None, **properties: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"{name} {number}" for name, number in properties.items()] if value is None else [str(value)]
    path.write_text("".join(line + "\n" for line in lines))


def write_links(folder: Path, node: int, nodes: int) -> None:
    """Node 0 is the host, which PCIe joins to each GPU. The GPUs are joined by xGMI."""
    for index, other in enumerate(other for other in range(nodes) if other != node):
        write(folder / f"io_links/{index}/properties", type=PCIE if 0 in (node, other) else XGMI, node_from=node,
              node_to=other, weight=20, flags=1)


def write_host(folder: Path, nodes: int) -> None:
    write(folder / "gpu_id", 0)
    write(folder / "name", "")
    write(folder / "properties", cpu_cores_count=os.cpu_count(), simd_count=0, mem_banks_count=1, caches_count=0,
          io_links_count=nodes - 1, p2p_links_count=0, cpu_core_id_base=0, max_engine_clk_ccompute=2000)
    write(folder / "mem_banks/0/properties", heap_type=0, size_in_bytes=16 * GIB, width=64)
    write_links(folder, 0, nodes)


def write_gpu(folder: Path, node: int, nodes: int, gpu: Gpu) -> None:
    first_simd = 2**31 + 4096 * node
    doorbells_2_0, watch_points, shared_memory_api = 2 << 12, 0x280, 1 << 27
    write(folder / "gpu_id", node + 1)  # the model mode requires this number
    write(folder / "name", "gfx942")
    write(folder / "properties", cpu_cores_count=0, simd_count=32, mem_banks_count=1, caches_count=2,
          io_links_count=nodes - 1, p2p_links_count=0, simd_id_base=first_simd,
          # Its shape.
          gfx_target_version=90402, num_xcc=1, array_count=4, simd_arrays_per_engine=1, cu_per_simd_array=2,
          simd_per_cu=4, wave_front_size=64, max_waves_per_simd=8, lds_size_in_kb=64, max_slots_scratch_cu=32,
          num_cp_queues=24, num_sdma_engines=2, num_sdma_queues_per_engine=8, max_engine_clk_fcompute=2100,
          fw_version=200, sdma_fw_version=24, capability=doorbells_2_0 | watch_points | shared_memory_api,
          # Its identity.
          vendor_id=0x1002, device_id=0x74A1, domain=gpu.domain, location_id=2 << 8 | gpu.function,
          unique_id=gpu.unique_id * 0x0101010101010101, hive_id=1, drm_render_minor=127 + node)
    write(folder / "mem_banks/0/properties", heap_type=1, size_in_bytes=4 * GIB, width=8192, mem_clk_max=1300)
    for index, kib in enumerate((32, 4096)):
        write(folder / f"caches/{index}/properties", processor_id_low=first_simd, level=index + 1, size=kib,
              cache_line_size=128, type=9, sibling_map="1,0,0,0")
    write_links(folder, node, nodes)


def main() -> None:
    for name, gpus in NODES.items():
        root = Path(sys.argv[1]) / name
        write(root / "generation_id", 1)
        write(root / "system_properties", platform_oem=0, platform_id=0, platform_rev=0)
        write_host(root / "nodes/0", len(gpus) + 1)
        for node, gpu in enumerate(gpus, 1):
            write_gpu(root / f"nodes/{node}", node, len(gpus) + 1, gpu)


if __name__ == "__main__":
    main()
