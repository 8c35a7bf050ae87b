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
from check_headers import HIP_PLATFORM, outside_flags  # noqa: E402

CUDA = ["-DAFFINITY_WITH_CUDA", "-DAFFINITY_WITH_CUFFT", "-DAFFINITY_WITH_THRUST"]
HIP = ["-DAFFINITY_WITH_HIP", HIP_PLATFORM, f"-I{ROOT}/tests/adapters/hipblas_declarations"]

# A source belongs to the first unit that matches its path. With no flags it is left out, since it needs a package that
# CI cannot install, checks flags of its own, or may not be edited.
UNITS: list[tuple[str, list[str] | None]] = [
    (r"benchmarks/(rmm|torch)\.cpp|hip_on_nvidia|two_versions|consumers/\w+/host\.cpp|compatibility", None),
    (r"adapters/(stand_in/)?hip", HIP),
    (r"^(tools|examples)/|benchmark|fuzz|adapters|c_interface|consumers/\w+/|faults", CUDA),
    (r"", CUDA),
]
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
    parser.add_argument("--jobs", type=int, default=2)
    jobs = parser.parse_args().jobs
    sources = sorted(path for folder in ("examples", "tests", "tools") for path in (ROOT / folder).rglob("*.c*"))
    common = [*outside_flags(), "-DAFFINITY_WITH_MPI"]
    waiting = [path for path in sources if path.suffix == ".cpp"]
    runs: list[tuple[Path, list[str]]] = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        for number, (pattern, flags) in enumerate(UNITS):
            members = [path for path in waiting if re.search(pattern, str(path.relative_to(ROOT)))]
            waiting = [path for path in waiting if path not in members]
            if flags is None:
                continue
            unit = Path(folder) / f"unit_{number}.cpp"
            unit.write_text("".join(as_part(path, place) for place, path in enumerate(members)), encoding="utf-8")
            runs.insert(0, (unit, ["-std=c++20", "-fopenmp", "-Wno-return-type", *common, *flags]))
        runs += [(path, ["-std=c99", "-D_POSIX_C_SOURCE=200809L", *common]) for path in sources if path.suffix == ".c"]
        found = [text for text in pool.map(lambda run: tidy(*run), runs) if text]
    print("\n".join(found) or "clang-tidy has nothing to say.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
