#!/usr/bin/env python3
"""Measures the CPU time that it takes to compile a file with the single header, header-only and with separate
compilation, against a file with only the CUDA, cuBLAS and a few standard headers. Prints a Markdown table."""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True  # keeps the checkout clean
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / ".ci"))
import amalgamate  # noqa: E402
from check_headers import SEPARATE, cuda_flags  # noqa: E402

BASELINE = """
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <memory>
#include <string>
#include <vector>
"""
USES_A_LANE = """
#include <affinity/all.hpp>
void scale(const affinity::device_context<affinity::cuda>& gpu, int count, double factor) {
    const auto lane = gpu.acquire();
    auto values = lane.make_buffer<double>(count);
    cublasDscal(lane.blas(), count, &factor, values.data(), 1);
    lane.synchronize();
}
"""
MAKES_A_CONTEXT = USES_A_LANE + """
int main() {
    const affinity::device_context<affinity::cuda> gpu{affinity::local_group{}};
    scale(gpu, 1000, 2);
}
"""
CORE = "#define AFFINITY_IMPLEMENTATION\n#include <affinity/all.hpp>\n"


def cpu_seconds(command: list[str], source: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*command, "-x", "c++", "-c", "-", "-o", "/dev/null"], input=source, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def include_flag(folder: Path, header: str) -> str:
    (folder / "affinity").mkdir(parents=True)
    (folder / "affinity/all.hpp").write_text(header, encoding="utf-8")
    return f"-I{folder}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="g++")
    parser.add_argument("--optimize", default="2", metavar="LEVEL")
    parser.add_argument("--repeats", type=int, default=3, help="the median of this many is printed")
    parser.add_argument("--compare", metavar="REVISION", help="also measure the single header of this git revision")
    arguments = parser.parse_args()
    compiler = [arguments.compiler, "-std=c++20", f"-O{arguments.optimize}", *cuda_flags(), "-DAFFINITY_WITH_CUDA"]

    with tempfile.TemporaryDirectory() as folder:
        today = include_flag(Path(folder, "today"), amalgamate.generate(amalgamate.ROOT / "include")["all.hpp"])
        modes = {"Separate compilation": [today, SEPARATE], "Header-only": [today],
                 "Header-only, with a linked fmt": [today, "-DAFFINITY_LINKS_FMT"]}
        if arguments.compare:
            header = subprocess.check_output(["git", "show", f"{arguments.compare}:single_include/affinity/all.hpp"],
                                             cwd=amalgamate.ROOT, text=True)
            modes[f"Header-only, at {arguments.compare}"] = [include_flag(Path(folder, "other"), header)]
        files = {"The CUDA, cuBLAS, `<memory>`, `<string>` and `<vector>` headers alone": ([], BASELINE)}
        for mode, flags in modes.items():
            files[f"{mode}: a file that uses a lane"] = (flags, USES_A_LANE)
            files[f"{mode}: a file that also makes a context"] = (flags, MAKES_A_CONTEXT)
        files["The core, compiled once"] = ([today, SEPARATE], CORE)
        # Each round compiles every file, so that a change in the machine's load affects them all alike.
        rounds = [[cpu_seconds([*compiler, *flags], source) for flags, source in files.values()]
                  for _ in range(max(arguments.repeats, 1))]

    medians = [statistics.median(times) for times in zip(*rounds)]
    print("| File | CPU seconds | Times the first |\n|---|---|---|")
    for name, seconds in zip(files, medians):
        print(f"| {name} | {seconds:.1f} | {seconds / medians[0]:.1f} |")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"time_compilation.py: {failure}")
