#!/usr/bin/env python3
"""Runs clang-tidy over every C and C++ source, and so over every header.

Nearly all of its time goes on the standard and vendor headers, so the sources are read as a few large units.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.dont_write_bytecode = True  # keeps the checkout clean
from amalgamate import ROOT  # noqa: E402
from check_headers import CUDA, HIP, HIP_PLATFORM, SEPARATE, outside_flags, rocm_flags  # noqa: E402

FROM_CMAKE = [HIP_PLATFORM, "-DAFFINITY_HAS_HWLOC", "-DAFFINITY_LINKS_FMT", "-DWITH_BLAS",
              "-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS",
              *(f'-D{name}="."' for name in ("AFFINITY_ENFORCE_DIRECTORY", "CONTENDER_NAME", "NVML_STAND_IN",
                                             "TRACE_FOLDER", "TRACES_DIRECTORY"))]

# These need a package that CI cannot install, check flags of their own, or may not be edited.
LEFT_OUT = (r"benchmarks/(rmm|torch)\.cpp|hip_on_nvidia|compatibility|ports/implementation|"
            r"consumers/(\w+/host|hip/|separate/|copied/(core|two_versions))")
# These are C, or define a driver's functions or our own, and so cannot share a unit.
ALONE = r"\.c$|/enforce/|nvml_stand_in|ports_test"
NEEDS_ROCM = r"vendors/(stand_in/)?hip|backends/rocm"
# Any other source belongs to the first unit that matches its path.
UNITS = {
    "hip": (NEEDS_ROCM, [*HIP, SEPARATE]),
    "programs": (r"^(tools|examples)/|benchmark|fuzz|vendors|consumers/\w+/|faults", CUDA),
    "tests": (r"", CUDA),
}
NEEDS_FILE_SCOPE = re.compile(r'^(namespace [\w:]+ {|#define \w*IMPLEMENT|void\* operator new|TYPE_TO_STRING|'
                              r'#include "\w+_calls|\S.* hardware::\w+\()', re.MULTILINE)


def as_part(path: Path, number: int) -> str:
    """A source after its includes, in a namespace of its own where it can be."""
    text = path.read_text(encoding="utf-8")
    if NEEDS_FILE_SCOPE.search(text):
        return f'#define main main_{number}\n#include "{path}"\n#undef main\n'
    includes = [f'"{path.parent / name[1:-1]}"' if (path.parent / name[1:-1]).is_file() else name
                for name in re.findall(r"^#include (\S+)", text, re.MULTILINE)]
    return "".join(f"#include {name}\n" for name in includes) + f'namespace part_{number} {{\n#include "{path}"\n}}\n'


def tidy(source: Path, flags: list[str]) -> str:
    """What it found, or nothing."""
    folders = [f"-I{ROOT / folder}" for folder in ("include", "tests", "tools", "tools/affinity")]
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", str(source), "--", *folders, *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*UNITS, "alone"], help="one unit, or the sources that are read alone")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    waiting = sorted(path for folder in ("benchmarks", "examples", "tests", "tools") for pattern in ("*.c", "*.cpp")
                     for path in (ROOT / folder).rglob(pattern))

    def take(pattern: str) -> list[Path]:
        taken = [path for path in waiting if re.search(pattern, str(path.relative_to(ROOT)))]
        waiting[:] = [path for path in waiting if path not in taken]
        return taken

    take(LEFT_OUT)
    if not (rocm := rocm_flags()):
        take(NEEDS_ROCM)
    common = [*outside_flags(), *FROM_CMAKE]
    language = {".c": ["-std=c99", "-D_POSIX_C_SOURCE=200809L", "-DAFFINITY_WITH_CUDA"],
                ".cpp": ["-std=c++20", "-fopenmp", SEPARATE]}
    runs = {"alone": [(path, [*language[path.suffix], *common]) for path in take(ALONE)]}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        for name, (pattern, flags) in UNITS.items():
            unit = Path(folder) / f"{name}.cpp"
            unit.write_text("".join(as_part(path, place) for place, path in enumerate(take(pattern))), encoding="utf-8")
            runs[name] = [(unit, ["-std=c++20", "-fopenmp", "-Wno-return-type", *common, *flags,
                                  *(rocm if name == "hip" else [])])]
        chosen = [run for name in reversed(runs) if arguments.only in (None, name) for run in runs[name]]
        found = [text for text in pool.map(lambda run: tidy(*run), chosen) if text]
    print("\n".join(found) or "clang-tidy has nothing to say.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
