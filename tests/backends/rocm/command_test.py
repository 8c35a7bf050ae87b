"""show, exec and --enforce on AMD's real runtime, over nodes of one GPU, four GPUs and three partitions."""

import json
import os
import unittest

from support import Case, mpiexec, of_first_device

PROGRAM = os.environ["PROGRAM"]


class Rocm(Case):
    def on(self, node, *arguments, **more):
        return self.affinity(*arguments, HSA_MODEL_TOPOLOGY=f"{os.environ['NODES']}/{node}", **more)

    def seen(self, node, *flags, **more):
        """What HIP shows each rank's program, which must be what HSA shows it."""
        printed = self.on(node, "exec", *flags, "--", PROGRAM, "gpus", **more).stdout
        lines = [line.split("|") for line in printed.splitlines() if "|" in line]
        self.assertEqual([hip.split() for hip, _ in lines], [hsa.split() for _, hsa in lines])
        return sorted(hip.split() for hip, _ in lines)

    def test_ranks_get_a_gpu_or_a_partition_each(self):
        for node, ranks in (("four", 4), ("partitions", 3)):
            plan = json.loads(self.on(node, "show", "--json", under=mpiexec(ranks)).stdout)
            self.assertEqual(of_first_device(plan, "ordinal"), list(range(ranks)))
            self.assertEqual(of_first_device(plan, "sharers"), [1] * ranks)

    def test_exec_binds_hip_and_openmp_offload_alike(self):
        self.assertEqual(self.seen("four", "--devices", "1", under=mpiexec(2)), [["0000:02:00.0"], ["0001:02:00.0"]])
        self.assertEqual(self.seen("partitions", "--gpu", "2"), [["0000:02:00.2"]])

    def test_the_new_mask_composes_with_both_old_ones(self):
        masks = {"ROCR_VISIBLE_DEVICES": "3,1,2", "HIP_VISIBLE_DEVICES": "2,0"}
        self.assertEqual(self.seen("four", **masks), [["0002:02:00.0", "0003:02:00.0"]])

    def test_masks_that_stack_are_named_as_the_cause(self):
        result = self.on("four", "show", status=1, ROCR_VISIBLE_DEVICES="1", CUDA_VISIBLE_DEVICES="1")
        self.assertIn("one on top of the other", result.stdout)

    def test_the_grant_holds_beside_a_variable_that_hip_ignores(self):
        self.assertEqual(self.seen("four", GPU_DEVICE_ORDINAL="2", SLURM_JOB_GPUS="2"), [["0002:02:00.0"]])

    def test_enforce_counts_the_runtimes_whole_pages(self):
        result = self.on("one", "exec", "--enforce", "--cap", "256MiB", "--", PROGRAM, "fill", 2**21 + 4096)
        taken, total = map(int, result.stdout.split()[:2])
        self.assertTrue(240 <= taken <= 256, taken)
        self.assertEqual(total, 256)
        self.assertIn("Raise --cap", result.stderr)

    def test_enforce_counts_uncached_virtual_memory(self):
        result = self.on("one", "exec", "--enforce", "--cap", "256MiB", "--", PROGRAM, "uncached", 2**29)
        self.assertIn("hipErrorOutOfMemory", result.stdout)
        self.assertIn("Raise --cap", result.stderr)


if __name__ == "__main__":
    unittest.main()
