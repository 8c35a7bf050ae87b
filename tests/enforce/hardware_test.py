"""`affinity exec --enforce` on one real GPU. `Cuda` is quick; `Frameworks` needs PyTorch, torchvision, CuPy and JAX."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND = os.environ["COMMAND"]
HERE = Path(__file__).resolve().parent
MIB = 2**20
MOST_CONTEXT_BYTES = 900 * MIB
ENFORCE = [COMMAND, "exec", "--enforce"]
FOUR_RANKS = [os.environ["MPIEXEC"], "-n", "4"]
SAYING_BUDGET = ["sh", "-c", 'echo "{\\"budget\\": $AFFINITY_BUDGET_BYTES}"; exec "$@"', "sh"]
os.environ["CUDA_VISIBLE_DEVICES"] = "0"


def bytes_used_on_gpu():
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query)) * MIB


def records_of(*command):
    lines = subprocess.check_output(command, text=True, timeout=200).splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


class Greedy(unittest.TestCase):
    def run_four(self, *program, **variables):
        """The ranks' budget, what each got, and what the driver says that they hold together."""
        before, budgets, got = bytes_used_on_gpu(), [], []
        with tempfile.TemporaryDirectory() as folder:
            done = Path(folder) / "done"
            with subprocess.Popen([*FOUR_RANKS, *ENFORCE, "--", *SAYING_BUDGET, *program, done], text=True,
                                  stdout=subprocess.PIPE, env=os.environ | variables) as job:
                try:
                    while len(got) < 4 and (line := job.stdout.readline()):
                        record = json.loads(line) if line.startswith("{") else {}
                        budgets += [record["budget"]] if "budget" in record else []
                        got += [record["got"]] if "got" in record else []
                    held = bytes_used_on_gpu() - before
                finally:
                    done.touch()
        self.assertEqual((job.returncode, len(got), len(set(budgets))), (0, 4, 1))
        print(program[-1], *variables.values(), f": budget {budgets[0] // MIB} MiB, got {[n // MIB for n in got]}, "
              f"the driver counts {held // 4 // MIB} for each with its context", file=sys.stderr)
        self.assertLessEqual(held, 4 * (budgets[0] + MOST_CONTEXT_BYTES))
        return budgets[0], got, held

    def each_gets_its_budget(self, *program, **variables):
        budget, got, held = self.run_four(*program, **variables)
        self.assertLessEqual(max(got), budget)
        self.assertGreaterEqual(min(got), 0.95 * budget)
        self.assertGreaterEqual(held, sum(got))


class Cuda(Greedy):
    def test_the_cases_of_the_stand_in_hold_on_the_driver(self):
        variables = {"LD_PRELOAD": os.environ["LIBRARY"], "AFFINITY_ENFORCED_BYTES": str(256 * MIB)}
        subprocess.run([os.environ["CASES"], "--test-case-exclude=two devices*"], env=os.environ | variables,
                       check=True)

    def test_four_ranks_with_a_static_runtime_each_get_their_budget(self):
        for kind in ("plain", "array", "stream-ordered"):
            with self.subTest(kind):
                self.each_gets_its_budget(os.environ["GREEDY"], kind)

    def test_pitched_and_small_blocks_count_and_a_reset_gives_all_back(self):
        for kind in ("pitched", "small", "reset"):
            with self.subTest(kind):
                alone = records_of(*ENFORCE, "--cap", "1GiB", "--", os.environ["GREEDY"], kind, HERE)
                self.assertEqual(alone, [{"got": 1024 * MIB}])

    def test_graphs_stacks_nvml_and_children_keep_to_the_budget(self):
        refused = 2
        for way, got in (("destroyed_graph", [0, 0, 0]), ("launched_graph", [0, refused]), ("stacks", [refused, 0, refused]),
                         ("nvml", [4, 3, 1]), ("children", [0, 0, refused, 0])):
            with self.subTest(way):
                words = [*ENFORCE, "--cap", "4GiB", "--", sys.executable, HERE / "indirect_memory.py", way]
                self.assertEqual(records_of(*words), [{"got": got}])

    def test_a_program_that_uses_the_library_does_not_divide_its_share_twice(self):
        output = subprocess.check_output([*FOUR_RANKS, *ENFORCE, "--fraction", "0.5", "--", "sh", "-c",
                                          'echo $AFFINITY_BUDGET_BYTES >&2; exec "$0" show --json', COMMAND],
                                         text=True, stderr=(errors := tempfile.TemporaryFile("w+")), timeout=100)
        with errors:
            errors.seek(0)
            enforced = [int(line) for line in errors if line.strip().isdigit()]
        self.assertEqual([rank["devices"][0]["budget_bytes"] for rank in json.loads(output)["ranks"]], enforced)


class Frameworks(Greedy):
    def test_pytorch_with_each_allocator(self):
        for setting in ("backend:native", "expandable_segments:True", "backend:cudaMallocAsync"):
            with self.subTest(setting):
                self.each_gets_its_budget(sys.executable, HERE / "greedy.py", "torch", PYTORCH_CUDA_ALLOC_CONF=setting)

    def test_pytorch_with_cupy(self):
        self.each_gets_its_budget(sys.executable, HERE / "greedy.py", "torch+cupy")

    def test_jax_takes_its_three_quarters_of_the_budget(self):
        budget, got, held = self.run_four(sys.executable, HERE / "greedy.py", "jax")
        for limit in got:
            self.assertAlmostEqual(limit / budget, 0.75, delta=0.01)
        self.assertGreaterEqual(held, sum(got))

    def test_a_network_trains_with_the_same_losses(self):
        training = [sys.executable, HERE / "train.py", "100"]
        (plain,), (enforced,) = records_of(*training), records_of(*ENFORCE, "--", *training)
        self.assertLess(enforced["device_bytes"], plain["device_bytes"])
        self.assertEqual(enforced["losses"], plain["losses"])
        for key in ("step_seconds", "total_seconds"):
            print(f"{key}: {plain[key]:.5f} alone, {enforced[key]:.5f} under --enforce", file=sys.stderr)

    def test_a_torchrun_script_runs_on_four_workers(self):
        workers = records_of("torchrun", "--nproc-per-node", "4", "--master-addr", "127.0.0.1", "--no-python", *ENFORCE,
                             "--virtual-local-rank", "--", sys.executable, HERE / "train.py", "3")
        self.assertEqual([len(worker["losses"]) for worker in workers], [3] * 4)


if __name__ == "__main__":
    probe = subprocess.run([COMMAND, "show", "--json"], capture_output=True, text=True, check=False)
    if probe.returncode == 1 and "no_device" in probe.stdout:
        print("skipped: there is no GPU")
        sys.exit(77)
    unittest.main()
