"""`affinity exec --enforce` on a simulated GPU, with a program that loads the stand-in for the driver."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND, LIBRARY, OTHER_PRELOAD = (os.environ[name] for name in ("COMMAND", "LIBRARY", "OTHER_PRELOAD"))
STAND_INS = Path(os.environ["STAND_INS"])
GPU = {"ordinal": 0, "uuid": "GPU-a0", "total_bytes": 2**34}
MACHINE = {"format": "affinity-snapshot", "version": 1, "ranks": [{"rank": 0, "hostname": "n1", "devices": [GPU]}]}
LOADED = ["sh", "-c", "grep -o '/.*libaffinity_enforce.so' /proc/self/maps | uniq"]
needs_stand_in = unittest.skipUnless((STAND_INS / "libcuda.so.1").exists(), "CUDA's headers are not installed")


def taking(code):
    """A program in which `take(n)` asks for n blocks of 2 MiB, and prints each status."""
    return [sys.executable, "-uc", f"""from ctypes import *; import os, subprocess
driver = CDLL({str(STAND_INS / 'libcuda.so.1')!r})
def take(count): print(*[driver.cuMemAlloc_v2(byref(c_void_p()), c_size_t(2**21)) for _ in range(count)])
{code}"""]


class Exec(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.machine = self.folder / "machine.json"
        self.machine.write_text(json.dumps(MACHINE))

    def enforced(self, *program, command=COMMAND, status=0, flags=("--enforce",), **variables):
        words = [command, "exec", *flags, "--cap", "6MiB", "--simulate", self.machine, "--meeting-directory", self.folder,
                 "--", *program]
        result = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, timeout=60,
                                check=False)
        self.errors = result.stderr
        self.assertEqual(result.returncode, status, result.stderr)
        return (result.stderr if status else result.stdout).strip()

    def installed(self, name):
        """The command and the library of a new installation."""
        prefix = self.folder / name
        for part in ("affinity", "enforce"):
            built = Path(os.environ["BUILD"]) / "tools" / part
            subprocess.run([os.environ["CMAKE"], "--install", built, "--prefix", prefix],
                           env=os.environ | {"DESTDIR": ""}, stdout=subprocess.DEVNULL, check=True)
        return next(prefix.glob("*bin/affinity")), next(prefix.rglob("libaffinity_enforce.so"))

    @needs_stand_in
    def test_the_program_gets_its_budget_and_no_more(self):
        self.assertEqual(self.enforced(*taking("take(5)")), "0 0 0 2 2")
        self.assertRegex(self.errors, r"^affinity: rank 0 on n1, GPU .*2.0 MiB.*6.0 MiB.*6.0 MiB.*(--cap|AFFINITY_CAP).*\n$")

    @needs_stand_in
    def test_children_share_one_budget_and_a_killed_one_gives_its_part_back(self):
        holder = taking("take(2); input()")
        code = (f"child = subprocess.Popen({holder!r}, stdin=-1, stdout=-1); child.stdout.readline(); take(2)\n"
                "child.kill(); child.wait(); take(3)")
        self.assertEqual(self.enforced(*taking(code)), "0 2\n0 0 2")

    @needs_stand_in
    def test_a_peak_is_reported_without_a_limit(self):
        self.assertEqual(self.enforced(*taking("take(4)"), flags=["--report-peak"]), "0 0 0 0")
        self.assertIn("peak 8.0 MiB", self.errors)

    @needs_stand_in
    def test_the_log_has_one_line_for_each_rank_even_if_it_was_killed(self):
        log = self.folder / "usage.jsonl"
        flags = ["--enforce", "--log", log]
        self.enforced(*taking("take(5)"), flags=flags)
        self.enforced(*taking("take(1); os.kill(os.getpid(), 9)"), flags=flags, status=-9)
        for _ in range(2):
            self.enforced("true")
        lines = [json.loads(line) for line in log.read_text().splitlines()]
        self.assertEqual([(line["exited"], line["budget_bytes"] >> 20, line["peak_bytes"] >> 20, line["refusals"])
                          for line in lines], [(True, 6, 6, 2), (False, 6, 2, 0)])

    def test_a_library_that_was_preloaded_stays_first(self):
        listed = self.enforced("printenv", "LD_PRELOAD", LD_PRELOAD=OTHER_PRELOAD)
        self.assertEqual(listed, f"{OTHER_PRELOAD}:{os.path.realpath(LIBRARY)}")
        self.assertEqual(self.enforced("printenv", "LD_PRELOAD", LD_PRELOAD=listed), listed)

    def test_an_installation_uses_its_own_library_wherever_it_is_moved(self):
        command, library = self.installed("first")
        self.assertEqual(self.enforced(*LOADED, command=command), str(library))
        for old, new, refusal in (("first", "with a space", ""), ("with a space", "with:colon", "cannot preload")):
            shutil.move(self.folder / old, self.folder / new)
            command, library = (self.folder / new / path.relative_to(self.folder / old) for path in (command, library))
            self.assertIn(refusal or str(library), self.enforced(*LOADED, command=command, status=1 if refusal else 0))
        library.unlink()
        self.assertIn(f"{library}, which is missing", self.enforced("true", command=command, status=1))


if __name__ == "__main__":
    unittest.main()
