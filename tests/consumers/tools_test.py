#!/usr/bin/env python3
"""The checks in .ci/ can fail, and the single header compiles as the headers that it joins do."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".ci"
sys.dont_write_bytecode = True
sys.path.insert(0, str(TOOLS))
import amalgamate  # noqa: E402
import cuda_toolkit  # noqa: E402


class Tools(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)

    def write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8")

    def expect(self, status: int, said: str, tool: str, *arguments: str) -> None:
        result = subprocess.run([TOOLS / tool, *arguments, self.root], capture_output=True, text=True, check=False)
        self.assertIn(said, result.stdout + result.stderr)
        self.assertEqual(result.returncode, status)

    def test_a_header_first_reached_in_a_branch_is_compiled_once_whichever_is_taken(self) -> None:
        self.write("affinity/shared.hpp", "#pragma once\nint shared;\n")
        self.write("affinity/top.hpp", "#if A\n#include <affinity/shared.hpp>\n#elif B\n#include <affinity/shared.hpp>\n"
                                       "#endif\nint middle;\n#include <affinity/shared.hpp>\n")
        joined = "\n".join(amalgamate.Joiner(self.root).join("affinity/top.hpp"))
        for switch, order in [("A", "shared; middle;"), ("B", "shared; middle;"), ("C", "middle; shared;")]:
            seen = subprocess.run(["cpp", "-P", f"-D{switch}"], input=joined, capture_output=True, text=True, check=True)
            self.assertEqual(seen.stdout.replace("int", "").split(), order.split())

    def test_a_missing_or_stale_single_header_is_reported(self) -> None:
        self.expect(1, "out of date", "amalgamate.py", "--check", "--output")
        self.expect(0, "", "amalgamate.py", "--output")
        self.expect(0, "", "amalgamate.py", "--check", "--output")
        self.write("affinity/all.hpp", "older")
        self.expect(1, "all.hpp is out of date", "amalgamate.py", "--check", "--output")

    def test_an_include_against_the_layers_is_reported(self) -> None:
        for included, status, said in [("<affinity/api/error.hpp>", 0, "in order"),
                                       ("<affinity/core/runtime/lane.hpp>", 1, "placement comes before core/runtime"),
                                       ("<mpi.h>", 1, "outside library"),
                                       ("<cuda/memory_resource>", 1, "outside library"),
                                       ("<unistd.h>", 1, "is pure"),
                                       ('"../runtime/lane.hpp"', 1, "write <affinity/")]:
            self.write("include/affinity/core/placement/one.hpp", f"#include {included}\n")
            self.expect(status, said, "check_layers.py", "--root")

    def test_the_front_and_the_adapters_may_not_include_the_core(self) -> None:
        for layer, other, status, said in [("adapters", "api", 0, "in order"),
                                           ("adapters", "adapters", 0, "in order"),
                                           ("adapters", "core/runtime", 1, "adapters may include nothing of the core"),
                                           ("detail", "core/text", 1, "front may include nothing of the core"),
                                           ("detail", "adapters", 1, "front comes before adapters"),
                                           ("api", "detail", 1, "another header has this name")]:
            self.write(f"include/affinity/{layer}/one.hpp", f"#include <affinity/{other}/two.hpp>\n")
            self.expect(status, said, "check_layers.py", "--root")

    def test_code_that_is_not_compiled_and_links_that_lead_nowhere_are_reported(self) -> None:
        self.write("examples/CMakeLists.txt", "add_executable(built built.cpp)")
        self.write("examples/built.cpp", "{\n    int one;\n    int two;\n    int three;\n}\n")
        self.write("examples/unbuilt.cpp", "int four;\n")
        self.write("docs/page.md", "# A `Title`\n")
        for page, status in [("```cpp\nint one;\nint two;\n```\n[a](docs/page.md#a-title) `f[0](x)`", 0),
                             ("```cpp\nint one;\nint three;\n```", 1),
                             ("```cpp\none;\n```", 1),
                             ("```c\nint four;\n```", 1),
                             ("[a](docs/other.md)", 1),
                             ("[a](docs/page.md#other)", 1)]:
            self.write("README.md", page)
            self.expect(status, "README.md:1:" if status else "in order", "check_docs.py", "--root")

    @unittest.skipUnless(shutil.which("clang++"), "clang++ is not installed")
    def test_a_header_that_leans_on_one_it_does_not_include_is_reported(self) -> None:
        self.write("include/affinity/base.hpp", "#pragma once\nstruct base {};\n")
        self.write("include/affinity/first.hpp", "#pragma once\n#include <affinity/base.hpp>\nstruct first : base {};\n")
        self.expect(0, "2 passed", "check_headers.py", "--only=alone", "--root")
        self.write("include/affinity/second.hpp", "#pragma once\n#include <affinity/base.hpp>\nfirst leaning;\n")
        self.expect(1, "FAILED affinity/second.hpp", "check_headers.py", "--only=alone", "--root")

    def test_the_set_up_carries_on_where_apt_cannot_be_reached(self) -> None:
        for program, script in [("apt-get", "exit 100"), ("dpkg-query", "exit 1"), ("sudo", 'exec "$@"')]:
            self.write(program, f"#!/bin/sh\n{script}\n")
            (self.root / program).chmod(0o755)
        result = subprocess.run([TOOLS / "../tools/setup.sh"], env={"PATH": f"{self.root}:{os.environ['PATH']}"},
                                capture_output=True, text=True, check=True)
        self.assertRegex(result.stderr, "Could not install .*libcli11-dev.* Carrying on")

    def write_nvcc(self, toolkit: str, script: str = "") -> str:
        self.write(f"{toolkit}/bin/nvcc", f"#!/bin/sh\n{script}\n")
        nvcc = self.root / toolkit / "bin/nvcc"
        nvcc.chmod(0o755)
        return str(nvcc.resolve())

    def test_nvcc_is_found_in_the_order_of_cmake_and_need_not_be_on_path(self) -> None:
        environment = {"PATH": str(self.root / "on_path/bin"), "CUDAToolkit_ROOT": str(self.root / "chosen"),
                       "CUDA_PATH": str(self.root / "named")}
        self.assertIsNone(cuda_toolkit.find_nvcc(environment, self.root / "usual"))
        for toolkit in ["usual", "named", "on_path", "chosen"]:
            nvcc = self.write_nvcc(toolkit)
            self.assertEqual(cuda_toolkit.find_nvcc(environment, self.root / "usual"), nvcc)

    def test_a_link_to_nvcc_is_followed(self) -> None:
        nvcc = self.write_nvcc("toolkit")
        (self.root / "nvcc").symlink_to(nvcc)
        self.assertEqual(cuda_toolkit.find_nvcc({"PATH": str(self.root)}), nvcc)

    def test_the_toolkit_has_its_headers_where_nvcc_says(self) -> None:
        steps = '#$ INCLUDES="-I/a b/include"  \n#$ SYSTEM_INCLUDES="-isystem" "/a b/cccl"  \n#$ LIBRARIES= "-L/lib"'
        nvcc = self.write_nvcc("toolkit", f"echo '{steps}' >&2")
        self.assertEqual(cuda_toolkit.include_folders(nvcc), ["/a b/include", "/a b/cccl"])

    def test_the_plot_puts_each_median_on_its_decade(self) -> None:
        table = "| workload | threads | a<b |\n|---|---|---|\n| churn | 1 | 10 / 99 |\n| churn | 16 | 10000 / 99 |\n"
        output = "Seeded workloads, median\n\n" + table
        picture = subprocess.check_output([TOOLS / "../benchmarks/plot_benchmark.py"], input=output, text=True)
        self.assertIn('d="M0 170L220 97"', picture)
        self.assertIn("a&lt;b", picture)


if __name__ == "__main__":
    unittest.main()
