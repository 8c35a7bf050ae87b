"""affinity plan --topology: each rank's cores and NICs. The nodes and the right values are model-labelled."""

import json
import random
import re
import unittest
from collections import Counter
from xml.etree import ElementTree

from support import GIB, Case, codes, gpu, of_first_device, require_hwloc, snapshot
from topologies import (CONNECTX_6_LX, DISPLAY, EFA, ETHERNET, GPU, MI300A, RDMA_ETHERNET, SLINGSHOT, Device, Node, Region,
                        cpu_set, cuda, gpu_per_region, gpus_on_some_numa_nodes, infiniband, two_sockets)


def each(plan, key):
    return [rank[key] for rank in plan["ranks"]]


class Topology(Case):
    def dry_run(self, node, *arguments, **more):
        return self.plan("--topology", self.file(node.xml, "node.xml"), "--bind", "--nic", *arguments, **more)

    def job(self, node, *ranks):
        """Each rank sees all GPUs, and has the keys that are given for it."""
        gpus = [gpu(int(name[4:]), pci=address) for name, address in node.pci.items() if name.startswith("cuda")]
        job = snapshot(*[gpus] * len(ranks))
        for record, keys in zip(job["ranks"], ranks):
            record.update(keys)
        return self.file(job)

    def nics_of(self, *switches, ranks=1):
        return each(self.dry_run(Node([[Region(4, list(switches))]]), "--ranks-per-node", ranks), "nics")

    def test_each_rank_gets_its_gpus_region_and_nic(self):
        plan = self.dry_run(gpu_per_region())
        self.assertEqual(of_first_device(plan, "ordinal"), [0, 1, 2, 3])
        self.assertEqual(each(plan, "cpus"), ["8-11,24-27", "12-15,28-31", "0-3,16-19", "4-7,20-23"])
        self.assertEqual(each(plan, "nics"), [["hsn0"], ["hsn0"], ["hsn1"], ["hsn1"]])
        self.assertEqual(of_first_device(plan, "numa"), [1, 1, 0, 0])
        self.assertEqual(codes(plan), {"context_assumed"})

    def test_at_every_rank_count_cores_are_whole_disjoint_and_near_where_they_can_be(self):
        chance = random.Random(1)
        nodes = [gpu_per_region(), two_sockets(), gpus_on_some_numa_nodes()]
        for _ in range(4):
            numbers = iter(range(99))
            nodes.append(Node(*[[[Region(chance.randint(1, 3), [[cuda(next(numbers))] for _ in range(chance.choice(counts))])
                                  for counts in ((0, 1, 2), (0, 1))] for _ in range(chance.randint(1, 2))] for _ in range(2)]))
        for index, node in enumerate(nodes):
            near = [node.near[f"cuda{number}"] for number in range(sum(name.startswith("cuda") for name in node.near))]
            for count in range(1, node.core_count + 1):
                with self.subTest(node=index, ranks=count):
                    plan = self.dry_run(node, "--ranks-per-node", count, "--devices", 1)
                    cpus, gpus = [cpu_set(text) for text in each(plan, "cpus")], of_first_device(plan, "ordinal")
                    self.assertTrue(all(cpus))
                    self.assertEqual(sum(map(len, cpus)), len(set().union(*cpus)))
                    self.assertTrue(all(core <= own for own in cpus for core in node.cores if core & own))
                    loads = [gpus.count(number) for number in range(len(near))]
                    self.assertLessEqual(max(loads) - min(loads), 1)
                    for region in near:
                        its = [own for own, number in zip(cpus, gpus) if near[number] == region]
                        self.assertEqual(sum(own <= region for own in its), min(len(its), len(region) // 2))
                    self.assertNotIn("too_few_cores", codes(plan))

    def test_ranks_past_the_near_cores_stay_on_the_socket_and_are_warned_of(self):
        plan = self.dry_run(gpus_on_some_numa_nodes(), "--ranks-per-node", 8)
        self.assertEqual([min(cpu_set(text)) for text in each(plan, "cpus")], [3, 4, 5, 0, 9, 10, 11, 6])
        self.assertEqual([found["ranks"] for found in plan["findings"] if found["code"] == "far_device"], [[3, 7]])

    def test_a_thread_count_takes_more_than_the_near_cores(self):
        plan = self.dry_run(gpus_on_some_numa_nodes(), "--threads", 5)
        self.assertEqual(each(plan, "cpus"), ["0-1,3-5,12-13,15-17", "6-7,9-11,18-19,21-23"])

    def test_ranks_that_take_equally_far_cores_get_them_in_runs(self):
        node = Node([[Region(2, [[cuda(0)]])], [Region(2, [[cuda(1)]])], [Region(6)]], threads=1)
        self.assertEqual(each(self.dry_run(node, "--threads", 5), "cpus"), ["0-1,4-6", "2-3,7-9"])

    def test_too_few_cores_are_shared_evenly_with_a_warning(self):
        plan = self.dry_run(two_sockets(), "--ranks-per-node", 24, "--strict", status=1)
        self.assertEqual(set(Counter(each(plan, "cpus")).values()), {2})
        self.assertIn("too_few_cores", codes(plan))

    def test_cores_that_jobs_may_not_use_are_left_out(self):
        plan = self.dry_run(two_sockets(threads=1, reserved=[0, 1, 6, 7]))
        self.assertEqual(each(plan, "cpus"), ["2-3", "4-5", "8-9", "10-11"])

    def test_the_launchers_binding_is_kept_and_the_gpus_match_it(self):
        node, regions = gpu_per_region(), ["0-3", "4-7", "8-9", "12"]
        plan = self.dry_run(node, self.job(node, *({"cpus": cpus} for cpus in regions)))
        self.assertEqual(each(plan, "cpus"), regions)
        self.assertEqual(of_first_device(plan, "ordinal"), [2, 3, 0, 1])

    def test_ranks_that_were_bound_to_one_socket_divide_it(self):
        node = two_sockets(threads=1)
        plan = self.dry_run(node, self.job(node, *[{"cpus": "6-11"}, {"numa": [0]}] * 2))
        self.assertEqual(each(plan, "cpus"), ["6-8", "0-2", "9-11", "3-5"])
        self.assertEqual(of_first_device(plan, "ordinal"), [2, 0, 3, 1])

    def test_an_unbound_rank_leaves_a_bound_one_its_core(self):
        node = two_sockets(threads=1)
        plan = self.dry_run(node, self.job(node, {}, {"cpus": "0", "wants": 0}))
        self.assertEqual(each(plan, "cpus"), ["1-11", "0"])

    def test_ranks_with_no_gpu_get_the_cores_that_the_others_need_least(self):
        node = gpus_on_some_numa_nodes()
        plan = self.dry_run(node, self.job(node, {"wants": 0}, {}, {}))
        self.assertEqual(each(plan, "cpus"), ["0-2,6-8,12-14,18-20", "3-5,15-17", "9-11,21-23"])
        node = two_sockets(threads=1)
        self.assertEqual(each(self.dry_run(node, self.job(node, {"wants": 0}, {}, {}, {}, {})), "cpus"),
                         ["0,6", "1-2", "3-5", "7-8", "9-11"])
        self.assertEqual(each(self.dry_run(node, "--devices", 0, "--ranks-per-node", 3), "cpus"), ["0-3", "4-7", "8-11"])

    def test_near_nics_are_used_evenly_and_none_is_left_idle(self):
        self.assertEqual(each(self.dry_run(two_sockets()), "nics"), [[f"mlx5_{number}"] for number in range(4)])
        self.assertEqual(each(self.dry_run(two_sockets(), "--ranks-per-node", 1, "--devices", 1), "nics"),
                         [["mlx5_0", "mlx5_1"]])
        used = Counter(nics[0] for nics in each(self.dry_run(two_sockets(), "--ranks-per-node", 12), "nics"))
        self.assertEqual(sorted(used.values()), [3] * 4)

    def test_a_nic_on_the_gpus_own_switch_comes_first(self):
        self.assertEqual(self.nics_of([cuda(0), infiniband(1)], [cuda(1), infiniband(0)], [infiniband(2)], ranks=2),
                         [["mlx5_1"], ["mlx5_0"]])

    def test_management_ports_and_ports_that_are_down_are_never_used(self):
        slow, fast = Device(RDMA_ETHERNET, ["mlx5_0"], speed=7.9), Device(RDMA_ETHERNET, ["mlx5_1"], speed=63)
        self.assertEqual(self.nics_of([cuda(0), slow], [fast]), [["mlx5_1"]])
        self.assertEqual(self.nics_of([cuda(0), fast], [infiniband(2)]), [["mlx5_2"]])
        self.assertEqual(self.nics_of([cuda(0), infiniband(0, ports=(1,))], [infiniband(1, ports=(1, 4))]), [["mlx5_1"]])
        self.assertEqual(self.nics_of([cuda(0), Device(ETHERNET, ["eth0"])], [Device(EFA, ["rdmap0s1"])]), [["rdmap0s1"]])
        self.assertEqual(self.nics_of([cuda(0), slow, Device(ETHERNET, ["eth0"])]), [[]])
        self.assertEqual(self.nics_of([cuda(0), Device(CONNECTX_6_LX, ["mlx5_0"], speed=15.8)]), [[]])

    def test_a_lone_task_gets_the_cores_and_nics_of_its_spare_gpus(self):
        plan = self.dry_run(two_sockets(), "--ranks-per-node", 1)
        self.assertEqual((each(plan, "cpus"), each(plan, "nics")), (["0-23"], [[f"mlx5_{n}" for n in range(4)]]))

    def test_a_port_that_is_slower_than_those_beside_the_gpus_is_never_used(self):
        storage = Device(RDMA_ETHERNET, ["mlx5_4"], speed=31.5)
        compute = [Device(RDMA_ETHERNET, [f"mlx5_{number}"], speed=63) for number in range(2)]
        used = self.nics_of([cuda(0), compute[0]], [cuda(1)], [cuda(2), compute[1]], [cuda(3)], [storage], ranks=4)
        self.assertEqual(sorted(used), [["mlx5_0"]] * 2 + [["mlx5_1"]] * 2)

    def test_a_nic_with_two_names_is_one_nic(self):
        nics = [Device(SLINGSHOT, [f"hsi{number}", f"cxi{number}"]) for number in range(2)]
        used = self.nics_of([cuda(0), cuda(1), nics[0]], [cuda(2), cuda(3), nics[1]], ranks=4)
        self.assertEqual([len(names) for names in used], [1] * 4)
        self.assertEqual(sorted(Counter(names[0] for names in used).values()), [2, 2])

    def test_each_of_an_amd_gpus_partitions_is_a_gpu(self):
        sockets = [[[Region(6, [[Device(MI300A, [f"rsmi{6 * socket + part}" for part in range(6)])]])]]
                   for socket in range(4)]
        plan = self.dry_run(Node(*sockets), "--ranks-per-node", 24)
        self.assertEqual(of_first_device(plan, "ordinal"), list(range(24)))
        self.assertEqual(of_first_device(plan, "sharers"), [1] * 24)

    def test_a_guessed_size_is_marked(self):
        node = Node([[Region(4, [[Device(GPU, [])]])]])
        self.assertIn("memory_guessed", codes(self.dry_run(node)))
        self.assertNotIn("memory_guessed", codes(self.dry_run(node, "--memory", "40GiB")))

    def test_the_fix_for_idle_cores_works_under_strict(self):
        node = gpus_on_some_numa_nodes()
        (fix,) = [found["fix"] for found in self.dry_run(node)["findings"] if found["code"] == "idle_cores"]
        plan = self.dry_run(node, "--strict", *re.search(r"--threads \d+", fix)[0].split())
        self.assertEqual(set().union(*map(cpu_set, each(plan, "cpus"))), set(range(24)))
        self.assertNotIn("idle_cores", codes(plan))

    def test_a_newer_or_huge_file_is_refused_by_its_version_or_size(self):
        xml = two_sockets().xml
        for content, cause in ((xml.replace(b'version="2.0"', b'version="9.1"'), "9.1"), (xml + b" " * 2**24, "16")):
            self.assertIn(cause, self.affinity("plan", "--topology", self.file(content, "node.xml"), status=2).stderr)

    def test_gpus_are_counted_once_with_or_without_the_vendors_libraries(self):
        def budgets(*devices):
            plan = self.dry_run(Node([[Region(4, [list(devices)])]]), "--headroom", 0)
            return [round(size / GIB) for size in of_first_device(plan, "budget_bytes")]

        self.assertEqual(budgets(Device(DISPLAY, []), cuda(0), cuda(1)), [39, 39])
        self.assertEqual(budgets(Device(GPU, []), Device(GPU, []), Device(GPU, [])), [79] * 3)

    def test_the_table_the_picture_and_a_saved_snapshot_show_cpus_and_nics(self):
        flags = ["plan", "--topology", self.file(two_sockets().xml, "node.xml"), "--bind", "--nic", "--nodes", 50]
        table = self.affinity(*flags, "--save", "saved.json").stdout
        picture = " ".join(ElementTree.fromstring(self.affinity(*flags, "--svg", "-").stdout).itertext())
        for text in (table, picture):
            self.assertRegex(text, r"9-11,21-23[^\d]+(\d\s+)?mlx5_3")
            self.assertIn("49 more nodes", text)
        self.assertEqual(each(self.plan("saved.json"), "cpus")[-1], "9-11,21-23")

    def test_without_the_flags_nothing_is_bound(self):
        plan = self.plan("--topology", self.file(two_sockets().xml, "node.xml"))
        self.assertEqual((each(plan, "cpus"), each(plan, "nics")), (["0-23"] * 4, [[]] * 4))
        self.assertIn("--topology", self.affinity("plan", "--nodes", 1, "--bind", status=2).stderr)

    def test_a_file_reads_alike_however_it_was_saved(self):
        node = two_sockets()
        clean, text = self.dry_run(node), node.xml.decode()
        for encoding in ("utf-8-sig", "utf-16"):
            node.xml = ("\n" + text).replace("\n", "\r\n").encode(encoding)
            self.assertEqual(self.dry_run(node), clean)

    def test_a_missing_or_broken_file_is_named(self):
        xml = two_sockets().xml
        self.assertIn("absent.xml", self.affinity("plan", "--topology", "absent.xml", status=2).stderr)
        for content in (b"", b"<html/>", json.dumps(snapshot([])).encode(), xml[:len(xml) // 2],
                        xml.replace(b" complete_cpuset=", b" x="), xml.replace(b" cpuset=", b" x=")):
            with self.subTest(content[:60]):
                result = self.affinity("plan", "--topology", self.file(content, "node.xml"), status=2)
                self.assertRegex(result.stderr, "node.xml.*lstopo")

    def test_a_snapshot_of_another_node_is_refused(self):
        node = two_sockets()
        result = self.affinity("plan", self.job(node, {"cpus": "64-71"}), "--topology", self.file(node.xml, "node.xml"), status=2)
        self.assertIn("64-71", result.stderr)


if __name__ == "__main__":
    require_hwloc()
    unittest.main()
