#!/usr/bin/env python3
"""Configures the project and its consumers with the oldest and newest CMake, and compiles the whole interface with
the oldest and newest compilers, fmt and CUDA headers. micromamba installs them from conda-forge on the first run."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

sys.dont_write_bytecode = True  # keeps the checkout clean
from amalgamate import ROOT  # noqa: E402
from check_headers import CUDA, EVERYTHING, NVCC_READS, SEPARATE, WARNINGS, as_system_headers, mpi_flags  # noqa: E402

CONSUMERS = ROOT / "tests/consumers"
WORK = "<work>"  # in a command, the empty folder that it runs in


@dataclass(frozen=True)
class Toolchain:
    prefix: Path
    packages: str
    headers: str = ""  # packages whose libraries, which are large, are not needed

    def install(self) -> None:
        record = self.prefix / "installed"
        wanted = f"{self.packages} {self.headers}"
        if record.exists() and record.read_text(encoding="utf-8") == wanted:
            return
        shutil.rmtree(self.prefix, ignore_errors=True)
        create = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", self.prefix, *self.packages.split()], check=True)
        if self.headers:
            subprocess.run([*create, "--prefix", self.prefix / "libraries", "--no-deps", *self.headers.split()], check=True)
        record.write_text(wanted, encoding="utf-8")

    def program(self, name: str) -> str:
        return str(self.prefix / "bin" / name)

    @property
    def gxx(self) -> str:
        return str(next(self.prefix.glob("bin/*-conda-linux-gnu-g++")))

    @property
    def fmt(self) -> list[str]:
        return ["-isystem", str(self.prefix / "include")]

    @property
    def cuda(self) -> list[str]:
        return as_system_headers([str(next(self.prefix.glob(f"{part}targets/*/include"))) for part in ("", "libraries/")])


def toolchains(folder: Path) -> tuple[Toolchain, Toolchain, Toolchain]:
    """The oldest that is supported, the newest, and one that is too old."""
    return (
        Toolchain(folder / "oldest", "cmake=3.21 gxx_impl_linux-64=10.3 sysroot_linux-64=2.17 fmt=9.0 "
                                     "cuda-version=12.0 cuda-nvcc-impl cuda-cudart-dev cuda-cccl",
                  "libcublas-dev=12.1 libcufft-dev=11.0 libcusolver-dev=11.4 libcusparse-dev=12.1"),
        Toolchain(folder / "newest", "cmake=4.4 gxx_impl_linux-64=16 clangxx=23 fmt=12 "
                                     "cuda-version=13.2 cuda-cudart-dev cuda-crt-dev_linux-64 cuda-cccl",
                  "libcublas-dev=13.3 libcufft-dev=12.2 libcusolver-dev=12 libcusparse-dev=12"),
        Toolchain(folder / "too_old", "gxx_impl_linux-64=9.5 sysroot_linux-64=2.17 fmt=8"),
    )


def run(command: list[str], work: Path) -> subprocess.CompletedProcess[str]:
    # timeout, because a CMake project that resets its compiler configures for ever.
    words = ["timeout", "600", *(word.replace(WORK, str(work)) for word in command)]
    return subprocess.run(words, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def succeeds(*commands: list[str], work: Path) -> str:
    """What went wrong, or nothing."""
    for command in commands:
        if (result := run(command, work)).returncode:
            return f"{' '.join(command)}\n{result.stdout[:4000]}"
    return ""


def is_refused(command: list[str], words: str, work: Path) -> str:
    """What went wrong, unless the first error has those words."""
    errors = [line for line in run(command, work).stdout.splitlines() if "error" in line]
    return "" if errors and words in errors[0] else f"{' '.join(command)}\nno first error with '{words}': {errors[:3]}"


Check = Callable[..., str]  # takes `work`, an empty folder


def cmake_checks(root: Path, name: str, cmake: str) -> dict[str, Check]:
    def configure(source: Path, *arguments: str) -> list[str]:
        return [cmake, "-S", str(source), "-B", "build", "-G", "Ninja", *arguments]

    build = [cmake, "--build", "build"]
    install = [[cmake, "-S", str(root), "-B", "packing", "-DAFFINITY_BUILD_TOOLS=OFF", "-DAFFINITY_BUILD_TESTS=OFF"],
               [cmake, "--install", "packing", "--prefix", "prefix"]]
    installed = f"-DCMAKE_PREFIX_PATH={WORK}/prefix"
    subproject = f"-DAFFINITY_SOURCE={root}"
    steps = {
        "the project": [configure(root, "-DAFFINITY_BUILD_TESTS=ON")],
        "the project, with CUDA enabled first and no parsers": [
            configure(root, "-DAFFINITY_BUILD_TESTS=ON", f"-DCMAKE_PROJECT_affinity_INCLUDE={CONSUMERS}/enable_cuda.cmake",
                      "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_RapidJSON=ON")],
        "fetched": [configure(CONSUMERS / "fetched", f"-DFETCHCONTENT_SOURCE_DIR_AFFINITY={root}",
                              "-DAFFINITY_URL=unused", "-DWITH_NVCC=ON")],
        "installed": [*install, configure(CONSUMERS / "installed", installed, "-DWITH_FORTRAN=ON")],
        "separate, as a subproject": [configure(CONSUMERS / "separate", subproject)],
        "separate, installed": [*install, configure(CONSUMERS / "separate", installed)],
        "CUDA in a subfolder": [configure(CONSUMERS / "cuda_below", subproject), build],
    }
    return {f"{name}: {project}": partial(succeeds, *commands) for project, commands in steps.items()}


def compiler_checks(root: Path, oldest: Toolchain, newest: Toolchain, too_old: Toolchain) -> dict[str, Check]:
    ours = ["-std=c++20", f"-I{root}/single_include"]
    everything = [*ours, *mpi_flags(), "-DAFFINITY_WITH_MPI", *CUDA, str(EVERYTHING)]
    read = ["-fsyntax-only", *WARNINGS, *everything]
    frozen = [*ours, "-fopenmp", str(ROOT / "tests/compatibility/api-1.0.cpp"), "-pthread", "-ldl", "-o", "program"]
    small = [*ours, "-fsyntax-only", str(CONSUMERS / "fetched/host.cpp")]
    nvcc = [oldest.program("nvcc"), "-ccbin", oldest.gxx, *NVCC_READS]
    return {
        "g++ 10, fmt 9.0, CUDA 12.0": partial(succeeds, [oldest.gxx, "-fopenmp", *oldest.fmt, *oldest.cuda, *read]),
        "g++ 10, fmt 9.0, glibc 2.17, run": partial(succeeds, [oldest.gxx, *oldest.fmt, *frozen], ["./program"]),
        "nvcc 12.0, g++ 10, fmt 9.0": partial(succeeds, [*nvcc, *oldest.fmt, *oldest.cuda, *everything]),
        "clang 14, fmt 12, CUDA 12.0, separate": partial(
            succeeds, ["clang++-14", SEPARATE, *newest.fmt, *oldest.cuda, *read]),
        "g++ 16, fmt 12, CUDA 13.2": partial(succeeds, [newest.gxx, "-fopenmp", *newest.fmt, *newest.cuda, *read]),
        "clang 23, fmt 12, CUDA 13.2, with the core": partial(
            succeeds, [newest.program("clang++"), SEPARATE, "-DAFFINITY_IMPLEMENTATION", *newest.fmt, *newest.cuda, *read]),
        "g++ 9 is refused": partial(is_refused, [too_old.gxx, *(word.replace("c++20", "c++2a") for word in small)],
                                    "g++ 10"),
        "fmt 8 is refused": partial(is_refused, [oldest.gxx, "-Wfatal-errors", *too_old.fmt, *small], "fmt 9 or later"),
    }


def other_cuda_check(root: Path, oldest: Toolchain, headers: Path) -> Check:
    return partial(succeeds, [oldest.gxx, "-std=c++20", "-fsyntax-only", *WARNINGS, f"-I{root}/single_include",
                              *oldest.fmt, "-isystem", str(headers), *mpi_flags(), "-DAFFINITY_WITH_MPI", *CUDA,
                              str(EVERYTHING)])


def passes(name: str, check: Check) -> bool:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        fault = check(work=Path(folder))
    print(f"FAILED {name}: {fault}" if fault else f"passed {name} ({time.monotonic() - start:.0f} s)", flush=True)
    return not fault


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=ROOT, help="the checkout of the library to check")
    parser.add_argument("--toolchains", type=Path, default=ROOT / "build-toolchains", metavar="DIR")
    parser.add_argument("--cuda-headers", type=Path, metavar="DIR", help="also check these, such as CUDA 11.8's")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the checks whose name has this text")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    if not shutil.which("micromamba"):
        sys.exit("This needs micromamba, to install the toolchains.")
    root = arguments.root.resolve()
    oldest, newest, too_old = toolchains(arguments.toolchains.resolve())
    for toolchain in (oldest, newest, too_old):
        toolchain.install()

    checks = compiler_checks(root, oldest, newest, too_old)
    checks |= cmake_checks(root, "CMake 3.21", oldest.program("cmake"))
    checks |= cmake_checks(root, "CMake 4.4", newest.program("cmake"))
    if headers := arguments.cuda_headers:
        checks[f"g++ 10, fmt 9.0, the CUDA headers in {headers}"] = other_cuda_check(root, oldest, headers.resolve())
    chosen = {name: check for name, check in checks.items() if arguments.only in name}
    if not chosen:
        sys.exit(f"No check has '{arguments.only}' in its name.")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(passes, chosen, chosen.values()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
