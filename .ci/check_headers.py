#!/usr/bin/env python3
"""Checks that each header compiles alone, and that the single header gives no warning, in either mode."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.dont_write_bytecode = True  # keeps the checkout clean
import amalgamate  # noqa: E402
import cuda_toolkit  # noqa: E402

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
CUDA = [f"-DAFFINITY_WITH_{name}" for name in ("CUDA", "CUFFT", "CUSOLVER", "CUSPARSE", "THRUST")]
HIP = ["-DAFFINITY_WITH_HIP", "-DAFFINITY_WITH_THRUST"]
SEPARATE = "-DAFFINITY_SEPARATE_COMPILATION"
NVCC_READS = ["-x", "cu", "-c", "-Xcompiler=-fsyntax-only"]  # all of nvcc's passes, but no machine code for the host
LONGEST_CHAIN = 4  # of precompiled headers; clang crashes on long ones
HIP_PLATFORM = "-D__HIP_PLATFORM_AMD__"
EVERYTHING = Path(__file__).resolve().parent.parent / "tests/consumers/everything.cpp"
MISSING_OUTSIDE_HEADER = re.compile(r"fatal error: '?(?!affinity/)([\w./]+)'?:? (?:file not found|No such file)")


@dataclass(frozen=True)
class Outcome:
    name: str
    fault: str = ""  # the compiler's words
    lacks: str = ""  # what this machine would need for the check


def run(name: str, command: list[str]) -> Outcome:
    if not shutil.which(command[0]):
        return Outcome(name, lacks=command[0])
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if missing := MISSING_OUTSIDE_HEADER.search(result.stdout):
        return Outcome(name, lacks=missing[1])
    return Outcome(name, fault=f"{shlex.join(command)}\n{result.stdout}" if result.returncode or result.stdout else "")


def as_system_headers(folders: list[str]) -> list[str]:
    return [word for folder in folders for word in ("-isystem", folder)]


def cuda_flags() -> list[str]:
    nvcc = cuda_toolkit.find_nvcc(os.environ)
    return as_system_headers(cuda_toolkit.include_folders(nvcc) if nvcc else [])


def mpi_flags() -> list[str]:
    words = subprocess.check_output(["mpicxx", "-show"], text=True).split() if shutil.which("mpicxx") else []
    folders = [word[2:] for word in words if word.startswith("-I")]
    return ["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", *as_system_headers(folders)]


def rocm_flags() -> list[str]:
    """The headers of ROCm 7.2 and its libraries; none where those packages cannot be had."""
    folder = amalgamate.ROOT / "build-rocm"
    if subprocess.run([amalgamate.ROOT / ".ci/unpack_rocm.sh", folder], check=False).returncode != 0:
        print("skipped, with no ROCm 7.2: hipBLAS, hipSOLVER, hipSPARSE and their tests")
        return []
    libraries = ["-DAFFINITY_WITH_HIPSOLVER", "-DAFFINITY_WITH_HIPSPARSE"]
    return [*as_system_headers([str(path) for path in sorted(folder.glob("prefixes/*/include"))]), *libraries]


def outside_flags() -> list[str]:
    return [*cuda_flags(), *mpi_flags(), "-DAFFINITY_WITH_MPI"]


def always_included(path: Path) -> list[str]:
    """Our headers that this one includes outside any #if."""
    depth = 0
    names = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if conditional := amalgamate.CONDITIONAL.match(line):
            depth += {"if": 1, "endif": -1}.get(conditional[1], 0)
        elif (included := amalgamate.OWN_INCLUDE.match(line)) and depth == 0:
            names.append(included[1])
    return names


class EachAlone:
    """Precompiles each header on top of the largest one that it includes itself: quick, and it can hide nothing."""

    def __init__(self, include_dir: Path, flags: list[str], work: Path, pool: ThreadPoolExecutor) -> None:
        self.include_dir, self.flags, self.work, self.pool = include_dir, flags, work, pool
        self.closures: dict[str, set[str]] = {}
        self.chains: dict[str | None, int] = {None: 0}
        self.checks: dict[str, Future[Outcome]] = {}

    def submit(self, name: str) -> Future[Outcome]:
        if name not in self.checks:
            direct = always_included(self.include_dir / name)
            for other in direct:
                self.submit(other)  # first, so that a job only ever waits for one that has started
            self.closures[name] = {name}.union(*(self.closures[other] for other in direct))
            base = max(direct, key=lambda other: len(self.closures[other]), default=None)
            base = base if self.chains[base] < LONGEST_CHAIN else None
            self.chains[name] = self.chains[base] + 1
            self.checks[name] = self.pool.submit(self.compile, name, base)
        return self.checks[name]

    def compile(self, name: str, base: str | None) -> Outcome:
        stub = self.work / name.replace("/", ".")
        stub.write_text(f"#include <{name}>\n", encoding="utf-8")
        command = ["clang++", "-std=c++20", "-fopenmp", HIP_PLATFORM, f"-I{self.include_dir}", *self.flags]
        if base and self.checks[base].result() == Outcome(base):
            command += ["-include-pch", f"{self.work / base.replace('/', '.')}.pch"]
        return run(name, [*command, "-x", "c++-header", str(stub), "-o", f"{stub}.pch"])


def single_header_checks(flags: list[str], work: Path) -> dict[str, list[str]]:
    """The command of each check, by name."""
    common = [f"-I{work}", *flags]
    host_warnings = [flag for flag in WARNINGS if flag != "-Wpedantic"]  # which rejects nvcc's own line markers
    # examples/libraries.cu gives nvcc the core as well.
    nvcc = [cuda_toolkit.find_nvcc(os.environ) or "nvcc", "-std=c++20", "-Werror=all-warnings", *NVCC_READS,
            f"-Xcompiler=-fopenmp,{','.join(host_warnings)}", "-o", f"{work}/everything.o"]
    checks = {f"nvcc, CUDA {SEPARATE}": [*nvcc, *common, *CUDA, SEPARATE, str(EVERYTHING)]}
    checked = work / "checked/affinity/all.hpp"  # where fmt checks each format string
    checked.parent.mkdir(parents=True)
    header = (work / "affinity/all.hpp").read_text(encoding="utf-8")
    checked.write_text(re.sub(r'(detail::)?formatted\((?=\s*R?")', "fmt::format(", header), encoding="utf-8")
    shutil.copy(work / "affinity/transfers.hpp", checked.parent)
    checks["format strings"] = ["g++", "-std=c++20", "-fsyntax-only", f"-I{work}/checked", *flags, *CUDA,
                                str(EVERYTHING)]
    older = work / "older.c"
    older.write_text("#include <affinity/all.hpp>\naffinity_context* context;\n", encoding="utf-8")
    vendors = {"CUDA": ["-fopenmp", *CUDA, "-DAFFINITY_WITH_CUDA_MR"],
               "HIP": [*HIP, HIP_PLATFORM, *rocm_flags()]}
    # Each compiler and each vendor is read in both modes.
    for compiler, separate_vendor in [("g++", "HIP"), ("clang++", "CUDA")]:
        start = [compiler, "-fsyntax-only", *WARNINGS, *common]
        for vendor, switches in vendors.items():
            mode = [SEPARATE] if vendor == separate_vendor else []
            checks[" ".join([f"{compiler}, {vendor}", *mode])] = [*start, "-std=c++20", *switches, *mode, str(EVERYTHING)]
        for language, standard in [("c", "c99"), ("c++", "c++11"), ("c++", "c++17")]:
            checks[f"{compiler}, {standard}"] = [*start, f"-std={standard}", "-x", language, str(older)]
    return checks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=amalgamate.ROOT, help="the checkout")
    parser.add_argument("--only", choices=["alone", "single"])
    parser.add_argument("--folders", nargs="+", default=[""], metavar="NAME",
                        help="the folders whose headers are compiled alone; all by default")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--may-lack", nargs="*", default=[], metavar="NAME",
                        help="compilers and outside headers whose absence skips a check, rather than failing it")
    arguments = parser.parse_args()
    include_dir = arguments.root.resolve() / "include"
    flags = outside_flags()
    checks: list[Future[Outcome]] = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        work = Path(folder)
        if arguments.only != "alone":
            (work / "affinity").mkdir()
            for name, text in amalgamate.generate(include_dir).items():
                (work / "affinity" / name).write_text(text, encoding="utf-8")
            checks += [pool.submit(run, *check) for check in single_header_checks(flags, work).items()]
        if arguments.only != "single":
            alone = EachAlone(include_dir, flags, work, pool)
            checks += [alone.submit(str(path.relative_to(include_dir))) for name in arguments.folders
                       for path in sorted((include_dir / "affinity" / name).rglob("*.h*"))]
        outcomes = [check.result() for check in checks]

    failed = [each for each in outcomes if each.fault or each.lacks not in ["", *arguments.may_lack]]
    skipped = [each for each in outcomes if each.lacks and each not in failed]
    for each in skipped:
        print(f"skipped {each.name}: this machine has no {each.lacks}")
    for each in failed:
        print(f"FAILED {each.name}: {each.fault or f'this machine has no {each.lacks}. Install it, or see --may-lack.'}")
    print(f"{len(outcomes) - len(failed) - len(skipped)} passed, {len(skipped)} skipped, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
