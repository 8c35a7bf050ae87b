"""affinity show and exec on one real GPU."""

import json
import shutil
import subprocess
import sys
import unittest

from support import COMMAND, HERE, Case, mpiexec, of_first_device


class Hardware(Case):
    def setUp(self):
        super().setUp()
        self.environment["CUDA_VISIBLE_DEVICES"] = "0"

    def test_a_replay_gives_the_live_plan(self):
        live = json.loads(self.affinity("show", "--json", "--save", "saved.json", under=mpiexec(4)).stdout)
        self.assertEqual(of_first_device(live, "sharers"), [4] * 4)
        self.assertEqual(self.plan("saved.json"), live)

    @unittest.skipUnless(shutil.which("nvidia-smi"), "nvidia-smi is not installed")
    def test_exec_leaves_no_context(self):
        query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        before = int(subprocess.check_output(query))
        self.assertLess(int(self.affinity("exec", "--", *query).stdout), before + 100)

    @unittest.skipUnless(shutil.which("torchrun"), "torchrun is not installed")
    def test_four_pytorch_ranks_can_all_fill_their_budgets(self):
        torchrun = ["torchrun", "--nproc-per-node", "4", "--master-addr", "127.0.0.1", "--no-python"]
        lines = self.affinity("exec", "--", sys.executable, HERE / "torch_rank.py", under=torchrun).stdout.splitlines()
        ranks = sorted((json.loads(line) for line in lines if line.startswith("{")), key=lambda rank: rank["local_rank"])
        self.assertEqual([(rank["local_rank"], rank["sharers"], rank["visible"], rank["sum"]) for rank in ranks],
                         [(number, 4, 1, 1000) for number in range(4)])


if __name__ == "__main__":
    probe = subprocess.run([COMMAND, "show", "--json"], capture_output=True, text=True, check=False)
    if probe.returncode == 1 and "no_device" in probe.stdout:
        print("skipped: there is no GPU")
        sys.exit(77)
    unittest.main()
