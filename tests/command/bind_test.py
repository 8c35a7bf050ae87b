"""affinity exec --bind --nic under a real launcher: what the started programs have."""

import json
import os
import sys
import unittest
from pathlib import Path

from support import COMMAND, Case, gpu, launcher, require_hwloc, skip, snapshot
from topologies import EFA, SLINGSHOT, Device, Node, Region, cpu_set, cuda, infiniband

ALLOWED = os.sched_getaffinity(0)
FIRST = min((cpu for cpu in ALLOWED if cpu + 1 in ALLOWED), default=None)

# Each rank writes its state into a file of its own, since launchers mix the ranks' output.
PROGRAM = """
import json, os, pathlib
maps = pathlib.Path("/proc/self/numa_maps")
state = {"cpus": sorted(os.sched_getaffinity(0)), "policy": maps.read_text().split()[1] if maps.exists() else None}
pathlib.Path(f"rank-{os.environ['AFFINITY_LOCAL_RANK']}").write_text(json.dumps(state | dict(os.environ)))
"""
PRINT_STATUS = ["sh", "-c", '"$@"; echo "status $?" >&2', "sh"]


def two_cores(first_nic, second_nic, first=FIRST):
    """A node on two of this machine's CPUs, of which the first has GPU 1."""
    return Node([[Region(1, [[cuda(1), first_nic]]), Region(1, [[cuda(0), second_nic]])]], threads=1, first=first)


class Bind(Case):
    def setUp(self):
        super().setUp()
        self.environment.pop("OMP_NUM_THREADS", None)
        self.node = two_cores(infiniband(0), infiniband(1))

    def files(self, ranks, **keys):
        gpus = [gpu(number, pci=self.node.pci[f"cuda{number}"]) for number in range(2)]
        return self.file(snapshot(*[gpus] * ranks, **keys)), self.file(self.node.xml, "node.xml")

    def start(self, ranks, *flags, under=(), keys=None, **more):
        """Gives each started program's state. What was printed is in `self.errors`."""
        job, topology = self.files(ranks, **(keys or {}))
        self.errors = self.affinity("exec", "--simulate", job, *(flags or ["--topology", topology, "--bind", "--nic"]), "--",
                                    sys.executable, "-Sc", PROGRAM, under=[*launcher(ranks), *under], **more).stderr
        paths = sorted(self.folder.glob("rank-*"))
        states = [json.loads(path.read_text()) for path in paths]
        for path in paths:
            path.unlink()
        return states

    def test_each_programs_cpus_are_the_plans(self):
        job, topology = self.files(2)
        planned = [cpu_set(rank["cpus"]) for rank in self.plan(job, "--topology", topology, "--bind")["ranks"]]
        self.assertEqual(planned, [{FIRST + 1}, {FIRST}])
        states = self.start(2)
        self.assertEqual([set(state["cpus"]) for state in states], planned)
        self.assertEqual([(state["CUDA_VISIBLE_DEVICES"], state["UCX_NET_DEVICES"], state["OMP_NUM_THREADS"]) for state in states],
                         [("0", "mlx5_1:1", "1"), ("1", "mlx5_0:1", "1")])
        self.assertEqual(states[0]["NCCL_IB_HCA"], "=mlx5_0:1,mlx5_1:1")
        self.assertFalse({"OMP_PROC_BIND", "OMP_PLACES"} & set(states[0]))
        self.assertNotIn("affinity:", self.errors)

    def test_this_machines_own_topology_is_read(self):
        states = self.start(2, "--bind", "--nic", "--report")
        for state in states:
            self.assertLessEqual(set(state["cpus"]), ALLOWED)
            self.assertLessEqual(int(state["OMP_NUM_THREADS"]), len(state["cpus"]))
        if "too_few_cores" not in self.errors:
            self.assertFalse(set(states[0]["cpus"]) & set(states[1]["cpus"]))
        self.assertEqual(self.errors.count("verdict:"), 1)

    def test_the_memory_of_the_cores_is_preferred(self):
        policy = self.start(1)[0]["policy"]
        if policy is None or "Seccomp:\t2" in Path("/proc/self/status").read_text():
            self.skipTest("the kernel may have no memory policies, or forbid them")
        self.assertEqual(policy, "prefer:0")

    def test_the_launchers_binding_is_kept_and_the_gpus_match_it(self):
        pin = ["sh", "-c", f'exec taskset -c $(({FIRST} + ${{OMPI_COMM_WORLD_RANK:-${{PMI_RANK:-$SLURM_PROCID}}}})) "$@"', "sh"]
        states = self.start(2, under=pin)
        self.assertEqual([(state["cpus"], state["CUDA_VISIBLE_DEVICES"]) for state in states], [([FIRST], "1"), ([FIRST + 1], "0")])

    def test_too_few_cores_are_shared_with_one_warning(self):
        self.assertEqual([state["cpus"] for state in self.start(4)], [[FIRST + 1]] * 2 + [[FIRST]] * 2)
        self.assertEqual(self.errors.count("too_few_cores"), 1)

    def test_separate_launches_keep_off_each_others_cores(self):
        self.node = Node([[Region(2, [[cuda(0), cuda(1)]])]], threads=1, first=FIRST)
        job, topology = self.files(1)
        words = ["exec", "--simulate", job, "--topology", topology, "--bind"]
        whole_node = ["taskset", "-c", f"{FIRST},{FIRST + 1}"]
        apart = ["env", "-i", f"AFFINITY_MEETING_DIRECTORY={self.folder}", *whole_node, COMMAND]
        for flags, cpus in (([], {FIRST + 1}), (["--no-claims"], {FIRST, FIRST + 1})):
            second = self.affinity(*words, "--", *apart, *words, *flags, "--", "grep", "Cpus_allowed_list", "/proc/self/status",
                                   under=whole_node)
            self.assertEqual(cpu_set(second.stdout.split()[1]), cpus)

    def test_what_the_user_has_set_stays(self):
        state = self.start(1, OMP_NUM_THREADS="7", UCX_NET_DEVICES="mine:1")[0]
        self.assertEqual((state["OMP_NUM_THREADS"], state["UCX_NET_DEVICES"]), ("7", "mine:1"))
        self.assertIn("FI_VERBS_DEVICE_NAME", state)
        self.assertNotIn("FI_VERBS_DEVICE_NAME", self.start(1, MPIR_CVAR_CH4_OFI_PREF_NIC="1")[0])

    def test_each_fabric_gets_its_own_variables(self):
        def variables(**more):
            return [{name: value for name, value in state.items()
                     if name.startswith(("FI_CXI", "FI_EFA", "FI_VERBS", "UCX_NET", "MPICH_OFI", "NCCL_IB", "MV2_IBA"))}
                    for state in self.start(2, **more)]

        self.node = two_cores(Device(SLINGSHOT, ["hsn0"]), Device(SLINGSHOT, ["hsn1"]))
        self.assertEqual(variables(), [{"FI_CXI_DEVICE_NAME": "cxi1"}, {"FI_CXI_DEVICE_NAME": "cxi0"}])
        self.assertEqual(variables(CRAY_MPICH_DIR="/opt"), [{"MPICH_OFI_NIC_POLICY": "USER", "MPICH_OFI_NIC_MAPPING": "0:1;1:0"}] * 2)
        self.assertEqual(variables(MPICH_OFI_NIC_POLICY="GPU"), [{"MPICH_OFI_NIC_POLICY": "GPU"}] * 2)
        self.node = two_cores(Device(EFA, ["rdmap0"]), Device(EFA, ["rdmap1"]))
        self.assertEqual(variables(), [{"FI_EFA_IFACE": "rdmap1"}, {"FI_EFA_IFACE": "rdmap0"}])
        self.node = two_cores(infiniband(0, ports=(1,)), infiniband(1, ports=(1,)))
        self.assertEqual(variables(), [{}, {}])

    def test_show_gives_what_exec_would(self):
        job, topology = self.files(2)
        shown = self.affinity("show", "--no-mpi", "--json", "--simulate", job, "--topology", topology, "--bind", "--nic", under=launcher(2))
        self.assertEqual([(rank["cpus"], rank["nics"]) for rank in json.loads(shown.stdout)["ranks"]],
                         [(str(FIRST + 1), ["mlx5_1"]), (str(FIRST), ["mlx5_0"])])
        crowded = self.affinity("show", "--json", "--strict", "--simulate", self.files(4)[0], "--topology", topology, "--bind",
                                under=launcher(4), status=1)
        self.assertIn('"too_few_cores"', crowded.stdout)
        alone = self.affinity("show", "--json", "--simulate", self.files(1)[0], UCX_NET_DEVICES="mlx5_3:1")
        self.assertEqual(json.loads(alone.stdout)["ranks"][0]["nics"], ["mlx5_3"])

    def test_a_missing_topology_is_reported_by_all_ranks_and_starts_no_program(self):
        self.assertEqual(self.start(2, "--bind", under=PRINT_STATUS, HWLOC_XMLFILE="absent.xml"), [])
        self.assertEqual((self.errors.count("absent.xml: cannot open"), self.errors.count("status 2")), (2, 2))

    def test_a_binding_that_the_kernel_refuses_to_one_rank_starts_no_program(self):
        self.node = two_cores(infiniband(0), infiniband(1), first=max(ALLOWED))
        keys = {"cpus": f"{max(ALLOWED)}-{max(ALLOWED) + 1}"}
        if max(ALLOWED) + 1 < os.cpu_count():
            self.skipTest("the next CPU exists")
        self.assertEqual(self.start(2, under=PRINT_STATUS, keys=keys), [])
        self.assertEqual((self.errors.count("the kernel refuses to bind"), self.errors.count("status 1")), (2, 2))


if __name__ == "__main__":
    require_hwloc()
    if FIRST is None:
        skip("there are no two neighbouring CPUs")
    unittest.main()
