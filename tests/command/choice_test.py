"""affinity exec for programs that choose their own device, with the variables of torchrun and of Slurm."""

import subprocess
import unittest

from support import COMMAND, Case, gpu, snapshot

FOUR_GPUS = [gpu(number) for number in range(4)]


def torchrun(rank, size):
    return {"LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": size, "RANK": rank, "WORLD_SIZE": size, "TORCHELASTIC_RUN_ID": "a"}


def second_slurm_node(rank, size):
    """The first node has one rank."""
    return {"SLURM_LOCALID": rank, "SLURM_PROCID": rank + 1, "SLURM_NODEID": 1, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0,
            "SLURM_STEP_NUM_TASKS": size + 1, "SLURM_STEP_TASKS_PER_NODE": f"1,{size}"}


def mask(variables):
    return variables["CUDA_VISIBLE_DEVICES"].split(",")


class Choice(Case):
    def start(self, size, *flags, launcher=torchrun, devices=FOUR_GPUS, keys=None, **more):
        """Gives each program's variables. What the ranks printed is in `self.errors`."""
        machine = self.file(snapshot(*[devices] * (size + 1), **(keys or {})) if launcher is second_slurm_node
                            else snapshot(*[devices] * size, **(keys or {})))
        ranks = [subprocess.Popen([COMMAND, "exec", "--simulate", machine, *flags, "--", "env", "-0"], text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                  env=self.environment | more | {name: str(value) for name, value in launcher(rank, size).items()})
                 for rank in range(size)]
        outputs = [rank.communicate(timeout=200) for rank in ranks]
        self.errors = "".join(errors for _, errors in outputs)
        self.assertEqual([rank.returncode for rank in ranks], [0] * size, self.errors)
        return [dict(entry.split("=", 1) for entry in output.split("\0") if entry) for output, _ in outputs]

    def test_a_program_that_takes_device_local_rank_gets_the_planned_gpu_with_its_peers(self):
        for flags, planned in (([], "0123"), (["--gpu", "2:0:3:1"], "2031")):
            ranks = self.start(4, "--program-picks", "local-rank", *flags)
            self.assertEqual([mask(rank)[int(rank["LOCAL_RANK"])] for rank in ranks], list(planned))
            self.assertEqual([sorted(mask(rank)) for rank in ranks], [list("0123")] * 4)
            self.assertEqual(self.errors, "")
        self.assertEqual([rank["AFFINITY_GPU"] for rank in ranks], list("0123"))

    def test_under_torchrun_no_flag_is_needed(self):
        for size in (4, 2):
            ranks = self.start(size)
            self.assertEqual([mask(rank)[int(rank["LOCAL_RANK"])] for rank in ranks], list("0123")[:size])
            self.assertEqual(self.errors, "")
        ranks = self.start(4, AFFINITY_PROGRAM_PICKS=" Zero ")
        self.assertEqual([mask(rank) for rank in ranks], [[number] for number in "0123"])

    def test_spare_gpus_are_dealt_out_behind_each_ranks_own(self):
        self.assertEqual([mask(rank) for rank in self.start(2, launcher=second_slurm_node)], [["0", "2"], ["1", "3"]])
        self.assertEqual([mask(rank) for rank in self.start(2, "--devices", "1", launcher=second_slurm_node)], [["0"], ["1"]])

    def test_quotas_go_by_local_rank(self):
        ranks = self.start(3, "--quota", "2GiB, 25%", "--headroom", "0", devices=FOUR_GPUS[:1], launcher=second_slurm_node)
        self.assertEqual([int(rank["AFFINITY_BUDGET_BYTES"]) / 2**30 for rank in ranks], [2, 4, 2])

    def test_a_program_that_takes_its_rank_modulo_the_count_gets_the_planned_gpu(self):
        ranks = self.start(6, "--program-picks=rank", launcher=second_slurm_node, CUDA_VISIBLE_DEVICES="7,6,5,4")
        self.assertEqual([mask(rank)[int(rank["SLURM_PROCID"]) % 4] for rank in ranks], list("776654"))
        ranks = self.start(6, "--program-picks", "LOCAL_RANK", launcher=second_slurm_node)
        self.assertEqual([mask(rank)[int(rank["SLURM_LOCALID"]) % 4] for rank in ranks], list("001123"))

    def test_more_workers_than_gpus_each_find_their_own_at_local_rank(self):
        for flags in ([], ["--program-picks", "local-rank"]):
            ranks = self.start(4, "--virtual-local-rank", *flags, devices=FOUR_GPUS[:2])
            self.assertEqual([mask(rank)[int(rank["LOCAL_RANK"])] for rank in ranks], list("0011"))
            self.assertEqual([(rank["AFFINITY_LOCAL_RANK"], rank["AFFINITY_LOCAL_SIZE"]) for rank in ranks],
                             [(number, "4") for number in "0123"])
            self.assertEqual(self.errors, "")

    def test_programs_with_virtual_local_ranks_still_find_each_other_behind_a_wrapper_script(self):
        simulate = ["--simulate", self.file(snapshot([gpu(0)], [gpu(0)]))]
        words = ["sh", "-c", '"$@"; exit', "sh", COMMAND, "exec", *simulate, "--virtual-local-rank", "--timeout", "30", "--",
                 COMMAND, "show", *simulate]
        ranks = [subprocess.Popen(words, stdout=subprocess.DEVNULL,
                                  env=self.environment | {name: str(value) for name, value in torchrun(rank, 2).items()})
                 for rank in range(2)]
        self.assertEqual([rank.wait(timeout=200) for rank in ranks], [0, 0])

    def test_each_rank_gets_a_mig_slice_that_the_mask_names_and_the_driver_does_not_list(self):
        slices = ["MIG-a1", "MIG-b2", "MIG-c3"]
        for flags in ([], ["--program-picks", "rank"], ["--report"]):
            ranks = self.start(3, "--strict", *flags, launcher=second_slurm_node, devices=[gpu(0, uuid=slices[0])],
                               CUDA_VISIBLE_DEVICES=",".join(slices))
            self.assertEqual([(mask(rank), rank["AFFINITY_SHARING_COUNT"]) for rank in ranks], [([name], "1") for name in slices])
            self.assertNotIn("warning", self.errors)

    def test_jax_is_told_its_devices_unless_the_user_has(self):
        self.assertEqual([rank["JAX_LOCAL_DEVICE_IDS"] for rank in self.start(2, "--devices", "2", "--program-picks", "zero")],
                         ["0,1"] * 2)
        ranks = self.start(2, "--devices", "2", "--program-picks", "local-rank")
        self.assertEqual([[mask(rank)[int(number)] for number in rank["JAX_LOCAL_DEVICE_IDS"].split(",")] for rank in ranks],
                         [["0", "1"], ["2", "3"]])
        self.assertEqual(self.start(1, JAX_LOCAL_DEVICE_IDS="3")[0]["JAX_LOCAL_DEVICE_IDS"], "3")

    def test_a_likely_mistake_is_named_once_with_its_flag_and_does_not_stop_a_strict_job(self):
        for size, flags, launcher, advice in ((5, [], torchrun, "--virtual-local-rank"),
                                              (4, ["--keep-peers"], second_slurm_node, "--program-picks")):
            with self.subTest(flags):
                self.start(size, "--strict", *flags, launcher=launcher)
                self.assertEqual(self.errors.count("warning"), 1, self.errors)
                self.assertIn(advice, self.errors)
        self.start(4, "--keep-peers", "--program-picks", "zero")
        self.assertEqual(self.errors, "")

    def test_the_plans_warnings_are_printed_once(self):
        self.start(3, "--gpu", "0", launcher=second_slurm_node)
        self.assertEqual(self.errors.count("idle_device"), 1)


if __name__ == "__main__":
    unittest.main()
