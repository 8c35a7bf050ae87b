"""The library in programs that use no GPU, or that load the driver themselves."""

import os
import subprocess
import sys
import unittest
from ctypes.util import find_library
from pathlib import Path

LIBRARY, OTHER_PRELOAD = os.environ["LIBRARY"], os.environ["OTHER_PRELOAD"]
STAND_INS = Path(os.environ["STAND_INS"])
needs_cuda = unittest.skipUnless((STAND_INS / "libcuda.so.1").exists(), "CUDA's headers are not installed")
needs_hip = unittest.skipUnless((STAND_INS / "libamdhip64.so").exists(), "HIP's headers are not installed")


def python(code, limit="4194304", preload=LIBRARY, status=0):
    variables = {"LD_PRELOAD": preload, "LD_LIBRARY_PATH": str(STAND_INS), "AFFINITY_ENFORCED_BYTES": limit}
    result = subprocess.run([sys.executable, "-c", "from ctypes import *\n" + code], env=os.environ | variables,
                            capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == status, result.stderr
    return result.stdout + "".join(line for line in result.stderr.splitlines(True) if "--enforce refused" not in line)


def allocations(library, function):
    """Code that prints the status of three allocations of 2 MiB."""
    return f"print(*[{library}.{function}(byref(c_void_p()), c_size_t(2**21)) for _ in range(3)])"


CUDA_ALLOCATIONS = allocations("CDLL('libcuda.so.1')", "cuMemAlloc_v2")


class Loading(unittest.TestCase):
    def test_it_loads_nothing_else_and_prints_nothing(self):
        code = "print(*sorted({line.split()[-1] for line in open('/proc/self/maps') if '.so' in line}), sep='\\n')"
        added = set(python(code).splitlines()) - set(python(code, preload="").splitlines())
        self.assertEqual(added, {os.path.realpath(LIBRARY)})

    def test_a_probe_for_a_driver_finds_none(self):
        code = "print([hasattr(CDLL(None), name) for name in ('cuMemAlloc_v2', 'hipMalloc', 'cudnnCreate', 'cuserid')])"
        self.assertEqual(python(code), "[False, False, False, True]\n")

    def test_another_preloaded_library_finds_the_next_definition(self):
        for preload in (f"{OTHER_PRELOAD}:{LIBRARY}", f"{LIBRARY}:{OTHER_PRELOAD}"):
            printed = python("print(CDLL(None).getpgrp())", preload=preload)
            self.assertEqual(printed, f"wrapped getpgrp\n{os.getpgrp()}\n")

    @unittest.skipUnless(find_library("asan"), "AddressSanitizer is not installed")
    def test_a_program_with_address_sanitizer_starts(self):
        subprocess.run(["true"], env=os.environ | {"LD_PRELOAD": f"{LIBRARY}:{find_library('asan')}"}, check=True)

    def test_a_limit_that_is_no_number_is_refused(self):
        for limit in ("4GiB", "-1", "1" * 30):
            self.assertIn("AFFINITY_ENFORCED_BYTES must be a whole number", python("", limit, status=2))

    @needs_cuda
    def test_a_driver_that_is_loaded_late_and_locally_is_limited(self):
        self.assertEqual(python(CUDA_ALLOCATIONS), "0 0 2\n")

    @needs_hip
    def test_so_is_hip(self):
        self.assertEqual(python(allocations("CDLL('libamdhip64.so')", "hipMalloc")), "0 0 2\n")

    @needs_cuda
    def test_no_limit_allows_all_and_a_limit_of_zero_nothing(self):
        self.assertEqual(python(CUDA_ALLOCATIONS, limit=""), "0 0 0\n")
        self.assertEqual(python(CUDA_ALLOCATIONS, limit="0"), "2 2 2\n")

    @needs_cuda
    def test_the_limit_outlasts_a_cleared_environment(self):
        self.assertEqual(python("CDLL(None).clearenv()\n" + CUDA_ALLOCATIONS), "0 0 2\n")

    @needs_cuda
    def test_a_function_that_the_driver_lacks_stays_missing(self):
        self.assertEqual(python("print(hasattr(CDLL('libcuda.so.1'), 'cuMemGetDefaultMemPool'))"), "False\n")

    @needs_cuda
    def test_another_library_may_wrap_the_same_function(self):
        code = "CDLL('libcuda.so.1')\n" + allocations("CDLL(None)", "cuMemAlloc_v2")
        for preload in (f"{OTHER_PRELOAD}:{LIBRARY}", f"{LIBRARY}:{OTHER_PRELOAD}"):
            lines = python(code, preload=preload).splitlines()
            self.assertEqual((lines[0], lines[-1]), ("wrapped cuMemAlloc", "0 0 2"))


if __name__ == "__main__":
    unittest.main()
