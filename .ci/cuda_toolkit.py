#!/usr/bin/env python3
"""Finds nvcc where CMake does, so that the checks and the build use one toolkit. Prints its path, or fails."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

USUAL_ROOT = Path("/usr/local/cuda")  # often on PATH in login shells only


def find_nvcc(environment: Mapping[str, str], usual_root: Path = USUAL_ROOT) -> str | None:
    def bin_of(variable: str) -> str:
        return f"{root}/bin" if (root := environment.get(variable)) else ""

    places = [bin_of("CUDAToolkit_ROOT"), environment.get("PATH"), bin_of("CUDA_PATH"), str(usual_root / "bin")]
    found = shutil.which("nvcc", path=os.pathsep.join(filter(None, places)))
    return found and os.path.realpath(found)  # called through a link, nvcc does not find its own files


def include_folders(nvcc: str) -> list[str]:
    """Asks nvcc, since layouts differ, and it may be a wrapper that lies far from its toolkit."""
    steps = subprocess.run([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True, check=False)
    flags = " ".join(re.findall(r"^#\$ (?:SYSTEM_)?INCLUDES=(.*)", steps.stderr, re.MULTILINE))
    return [word.removeprefix("-I") for word in shlex.split(flags) if word != "-isystem"]


if __name__ == "__main__":
    print(find_nvcc(os.environ) or sys.exit("No CUDA toolkit was found. Set CUDAToolkit_ROOT to one."))
