"""affinity show and exec under the real MPI launcher, on simulated machines."""

import json
import unittest

from support import COMMAND, SCENARIOS, Case, codes, mpiexec, of_first_device


class Launch(Case):
    def show(self, scenario, ranks, *flags, **more):
        return self.affinity("show", "--simulate", SCENARIOS / f"{scenario}.json", *flags, under=mpiexec(ranks), **more)

    def test_a_live_plan_its_replay_and_the_plan_of_its_machine_agree(self):
        for scenario, ranks in [("own-gpu-as-ordinal-0", 4), ("four-on-one", 4), ("uneven-nodes", 8)]:
            with self.subTest(scenario):
                live = json.loads(self.show(scenario, ranks, "--json", "--save", "saved.json").stdout)
                self.assertEqual(self.plan("saved.json"), live)
                self.assertEqual(self.plan(SCENARIOS / f"{scenario}.json")["ranks"], live["ranks"])

    def test_an_impossible_job_prints_one_plan_with_its_error(self):
        plan = json.loads(self.show("exclusive-too-many", 5, "--json", status=1).stdout)
        self.assertIn("exclusive_conflict", codes(plan))

    def test_ranks_meet_without_mpi(self):
        plan = json.loads(self.show("four-on-one", 4, "--json", "--no-mpi").stdout)
        self.assertEqual(of_first_device(plan, "sharers"), [4] * 4)

    def test_transfers_are_measured(self):
        self.assertRegex(self.show("four-on-one", 2, "--transfers").stdout, r"same device +0 to 1 +not tried +[\d.]+ GB/s")

    def test_exec_gives_each_rank_its_own_device(self):
        program = ["sh", "-c", "echo $AFFINITY_LOCAL_RANK:$CUDA_VISIBLE_DEVICES:$AFFINITY_SHARING_COUNT"]
        result = self.affinity("exec", "--simulate", SCENARIOS / "six-on-four.json", "--", *program, under=mpiexec(6))
        self.assertEqual(sorted(result.stdout.split()), ["0:0:2", "1:0:2", "2:1:2", "3:1:2", "4:2:1", "5:3:1"])

    def test_exec_leaves_the_launchers_mpi_start_up_to_the_program(self):
        machine = ["--simulate", SCENARIOS / "four-on-one.json"]
        result = self.affinity("exec", *machine, "--", COMMAND, "show", *machine, "--transfers", under=mpiexec(2))
        self.assertIn("0 to 1", result.stdout)


if __name__ == "__main__":
    unittest.main()
