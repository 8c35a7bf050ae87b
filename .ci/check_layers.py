#!/usr/bin/env python3
"""Checks that each layer of the headers includes only earlier layers, that the front and the adapters include nothing
of the core, and that outside libraries stay at the edge."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["front", "core/text", "core/placement", "core/system", "core/group", "core/memory", "core/runtime", "core",
          "backends", "simulator", "adapters", "c", "all", "transfers"]
THIN_LAYERS = {"front", "backends", "adapters"}  # all that a file compiles with AFFINITY_SEPARATE_COMPILATION
PURE_LAYERS = {"core/text", "core/placement"}
EDGE_LAYERS = {"backends", "adapters", "c", "transfers"}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
STANDARD_OR_FMT = re.compile(r"[a-z_]+|fmt/.+")
OPERATING_SYSTEM = re.compile(
    r"(sys|linux)/.+|(dirent|dlfcn|fcntl|poll|pthread|pwd|sched|semaphore|signal|spawn|unistd)\.h")


def layer_of(header: str) -> str:
    """`header` is a path under include/affinity/."""
    path = Path(header)
    if path.parts[0] in {"api", "detail"}:
        return "front"
    if path.parent.name == "simulator" and path.name != "simulated.hpp":
        return "simulator"
    return str(path.parent) if path.parts[0] == "core" else path.parts[0].removesuffix(".hpp")


def fault_in(layer: str, bracket: str, included: str) -> str | None:
    if bracket == '"':
        return "write <affinity/...>, which the single header's generator follows"
    if included.startswith("affinity/"):
        other = layer_of(included.removeprefix("affinity/"))
        if layer in THIN_LAYERS and other not in THIN_LAYERS:
            return f"{layer} may include nothing of the core. Declare what it needs in detail/, with AFFINITY_CORE"
        return None if other in LAYERS[: LAYERS.index(layer) + 1] else f"{layer} comes before {other}"
    if layer in EDGE_LAYERS or STANDARD_OR_FMT.fullmatch(included):
        return None
    if not OPERATING_SYSTEM.fullmatch(included):
        return f"an outside library belongs in one of {', '.join(sorted(EDGE_LAYERS))}"
    return f"{layer} is pure, and asks the operating system nothing" if layer in PURE_LAYERS else None


def faults(headers: Path) -> Iterator[str]:
    paths = sorted(headers.rglob("*.h*"))
    if not paths:
        yield f"{headers} has no headers"
    for path in paths:
        if sum(other.name == path.name for other in paths) > 1:
            yield f"{path}: another header has this name. Name each for what it does."
        layer = layer_of(str(path.relative_to(headers)))
        if layer not in LAYERS:
            yield f"{path}: {layer} is no layer. Add it to LAYERS in .ci/check_layers.py."
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if (include := INCLUDE.match(line)) and (fault := fault_in(layer, include[1], include[2])):
                yield f"{path}:{number}: includes {include[2]}, but {fault}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parent.parent, help="the checkout")
    found = list(faults(parser.parse_args().root / "include/affinity"))
    print("\n".join(found) or "The layers are in order.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
