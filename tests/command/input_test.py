"""Snapshots and arguments as people save and type them."""

import json
import os
import unittest

from support import GIB, Case, gpu, snapshot

CLEAN = json.dumps(snapshot([gpu(0), gpu(1)], [gpu(1, 0)], hostname="nœud"), indent=1, ensure_ascii=False)


class Input(Case):
    def refused(self, content, *causes):
        result = self.affinity("plan", self.file(content), "--json", status=2)
        self.assertEqual(result.stdout, "")
        for cause in ("job.json", *causes):
            self.assertIn(cause, result.stderr)

    def test_any_encoding_and_line_ending_reads_like_the_clean_file(self):
        clean = self.plan("-", stdin=CLEAN)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
            with self.subTest(encoding):
                self.assertEqual(self.plan(self.file(CLEAN.replace("\n", "\r\n").encode(encoding))), clean)

    def test_unknown_keys_and_nulls_change_nothing(self):
        more = snapshot([gpu(0, pci=None, numa=-1, later={"a": [1]})], boot_id=None, later=1)
        self.assertEqual(self.plan(self.file(more)), self.plan(self.file(snapshot([gpu(0)]))))

    def test_a_huge_number_is_ignored_in_an_unknown_key_and_refused_in_a_known_one(self):
        for number in ("1e300", "-1" + "0" * 300, "1e-300"):
            self.assertEqual(self.plan("-", stdin=f'{{"a\\"1\\\\": {number},' + CLEAN[1:]), self.plan("-", stdin=CLEAN))
        self.refused(CLEAN.replace(str(16 * GIB), "1e99").encode(), "line 12", "total_bytes", "1e+99 is impossible")
        self.refused(CLEAN.replace(str(16 * GIB), "1e999").encode("utf-16"), "line 12", "too big")

    def test_every_truncation_is_refused(self):
        for length in range(0, len(CLEAN.encode()), 7):
            self.refused(CLEAN.encode()[:length])

    def test_a_fault_is_named_with_its_place(self):
        self.refused(CLEAN.replace('"rank": 1', '"rank": 0').encode(), "ranks[1]", "duplicate rank 0")
        self.refused(CLEAN.replace('"version": 1,', '"version": 1').encode(), "line 4")
        self.refused(snapshot([gpu(0, total_bytes=-1)]), "ranks[0].devices[0].total_bytes", "impossible")
        self.refused(snapshot([gpu(0, total_bytes=10**30)]), "impossible")
        self.refused(snapshot([gpu(0, free_bytes=17 * GIB)]), "more than total_bytes")
        self.refused(snapshot([gpu(0), gpu(1, 0)]), "duplicate ordinal")
        self.refused(snapshot([{"ordinal": 0}]), "total_bytes", "missing")
        self.refused(snapshot([gpu(0, compute_mode="solo")]), "not a compute mode")

    def test_the_limit_on_nesting_is_exact(self):
        def nested(depth):
            return ('{"x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "," + CLEAN[1:]).encode()

        self.assertEqual(self.plan(self.file(nested(64))), self.plan("-", stdin=CLEAN))
        self.refused(nested(65), "limit of 64")

    def test_a_later_version_is_refused_by_name_whatever_else_it_holds(self):
        self.refused({"ranks": "new", "format": "affinity-snapshot", "version": 2}, "version 2")
        self.refused({"format": "affinity-plan", "version": 1}, "affinity-plan")

    def test_the_limits_of_depth_and_size(self):
        self.refused(b'{"x": ' + b"[" * 1_000_000, "64")
        huge = self.file(b"{")
        os.truncate(huge, GIB + 1)
        self.assertIn("1 GiB", self.affinity("plan", huge, status=2).stderr)

    def test_a_mistyped_word_gets_the_nearest_real_one(self):
        self.assertIn("--headroom?", self.affinity("plan", "--nodes", 1, "--hedroom", "1G", status=2).stderr)
        self.assertIn("Did you mean plan", self.affinity("paln", status=2).stderr)
        self.assertIn("AFFINITY_HEADROOM", self.affinity("plan", "--nodes", 1, AFFINITY_HEDROOM="1G").stderr)
        self.assertIn("AFFINITY_CAP", self.affinity("plan", "--nodes", 1, AFFINITY_CAP="lots", status=2).stderr)

    def test_the_input_is_never_written_over(self):
        job = self.file(CLEAN.encode())
        self.affinity("plan", job, "--svg", "job.json", status=2)
        self.assertEqual(job.read_bytes(), CLEAN.encode())


if __name__ == "__main__":
    unittest.main()
