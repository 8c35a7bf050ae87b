"""Takes a real GPU's memory in one of the ways that are no plain allocation, and prints the statuses and figures."""

import json
import subprocess
import sys
from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p

GIB = 2**30
driver = CDLL("libcuda.so.1")
context, stream = c_void_p(), c_void_p()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(byref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuStreamCreate(byref(stream), 1)


def allocate(gib: int) -> int:
    return int(driver.cuMemAlloc_v2(byref(c_void_p()), c_size_t(gib * GIB)))


def graph_with_temporary(gib: int) -> c_void_p:
    block, graph, executable = c_void_p(), c_void_p(), c_void_p()
    driver.cuStreamBeginCapture_v2(stream, 0)
    driver.cuMemAllocAsync(byref(block), c_size_t(gib * GIB), stream)
    driver.cuMemsetD8Async(block, 1, c_size_t(gib * GIB), stream)
    driver.cuMemFreeAsync(block, stream)
    driver.cuStreamEndCapture(stream, byref(graph))
    driver.cuGraphInstantiateWithFlags(byref(executable), graph, c_uint64(0))
    driver.cuGraphDestroy(graph)
    return executable


def launch(executable: c_void_p) -> int:
    return int(driver.cuGraphLaunch(executable, stream) or driver.cuStreamSynchronize(stream))


def destroyed_graph() -> list[int]:
    executable = graph_with_temporary(3)
    return [launch(executable), driver.cuGraphExecDestroy(executable), allocate(3)]


def launched_graph() -> list[int]:
    executable = graph_with_temporary(3)
    return [allocate(3), launch(executable)]


def stacks() -> list[int]:
    return [driver.cuCtxSetLimit(0, c_size_t(size)) for size in (65536, 8192)] + [allocate(3)]


def nvml() -> list[int]:
    library, gpu, memory = CDLL("libnvidia-ml.so.1"), c_void_p(), (c_uint64 * 3)()
    allocate(1)
    library.nvmlInit_v2()
    library.nvmlDeviceGetHandleByIndex_v2(0, byref(gpu))
    library.nvmlDeviceGetMemoryInfo(gpu, memory)
    return [size // GIB for size in memory]


def hold() -> list[int]:
    print(allocate(2), flush=True)
    sys.stdin.read()
    return []


def children() -> list[int]:
    started = [subprocess.Popen([sys.executable, __file__, "hold"], stdin=-1, stdout=-1) for _ in range(3)]
    statuses = sorted(int(child.stdout.readline()) for child in started if child.stdout)
    for child in started:
        child.communicate()
    return [*statuses, allocate(4)]


print(json.dumps({"got": globals()[sys.argv[1]]()}))
