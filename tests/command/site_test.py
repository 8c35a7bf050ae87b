"""affinity exec as a site's default: separate launches, site variables, and `top`."""

import json
import os
import subprocess
import unittest

from support import COMMAND, GIB, Case, gpu, snapshot

WAITING = ["sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES"; read -r line']


class Site(Case):
    def setUp(self):
        super().setUp()
        self.machine = self.file(snapshot([gpu(number) for number in range(4)]))

    def launch(self, *flags):
        """A launch that prints its mask, and runs until its input is closed."""
        words = [COMMAND, "exec", "--simulate", self.machine, *flags, "--", *WAITING]
        process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                                   env=self.environment)
        self.addCleanup(lambda: process.returncode is not None or process.communicate(""))
        return process

    def top(self):
        return json.loads(self.affinity("top", "--json", "--simulate", self.machine).stdout)["gpus"]

    def test_a_lone_task_keeps_all_gpus(self):
        for flags, seen in (([], "0,1,2,3"), (["--devices", "ALL"], "0,1,2,3"), (["--devices", "1"], "0")):
            self.assertEqual(self.launch(*flags).communicate("")[0].strip(), seen)

    def test_launches_that_start_together_get_a_gpu_each(self):
        launches = [self.launch() for _ in range(4)]
        self.assertEqual(sorted(each.stdout.readline()[0] for each in launches), list("0123"))
        self.assertEqual(self.launch("--no-claims").stdout.readline()[0], "0")

    def test_top_shows_shares_that_add_up_and_forgets_a_killed_rank(self):
        launches = [self.launch("--gpu", "2", "--headroom", "0") for _ in range(4)]
        for each in launches:
            each.stdout.readline()
        gpus = self.top()
        self.assertEqual([len(each["ranks"]) for each in gpus], [0, 0, 4, 0])
        self.assertEqual({rank["pid"] for rank in gpus[2]["ranks"]}, {each.pid for each in launches})
        self.assertTrue(12 * GIB < sum(rank["share_bytes"] for rank in gpus[2]["ranks"]) <= 16 * GIB)
        self.assertEqual(self.affinity("top", "--simulate", self.machine).stdout.count("[---"), 4)
        launches[0].kill()
        launches[0].communicate()
        self.assertEqual(len(self.top()[2]["ranks"]), 3)

    def test_a_site_sets_defaults_that_a_flag_overrides(self):
        def preloaded(*flags, **more):
            return self.affinity("exec", "--simulate", self.machine, *flags, "--", "sh", "-c", "echo $LD_PRELOAD",
                                 ASAN_OPTIONS="verify_asan_link_order=0", **more)

        self.assertIn("libaffinity_enforce", preloaded(AFFINITY_ENFORCE=" Yes").stdout)
        self.assertNotIn("libaffinity_enforce", preloaded("--no-enforce", AFFINITY_ENFORCE="1").stdout)
        self.assertIn("AFFINITY_BIND", preloaded(AFFINITY_BIND="cores", status=2).stderr)

    def test_a_flag_that_only_the_library_knows_is_refused(self):
        self.assertIn("--reserve", self.affinity("exec", "--reserve", "--", "true", status=2).stderr)
        self.assertNotIn("--reserve", self.affinity("exec", "--help").stdout)

    def test_the_command_loads_no_mpi(self):
        loaded = subprocess.check_output([COMMAND], env=os.environ | {"LD_TRACE_LOADED_OBJECTS": "1"}, text=True)
        self.assertIn("libc.so", loaded)
        self.assertNotIn("libmpi", loaded)


if __name__ == "__main__":
    unittest.main()
