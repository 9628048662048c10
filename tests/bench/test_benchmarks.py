"""The benchmarks run and check their data, and the comparison draws the right conclusions."""

import math
import sys
import unittest
from xml.etree import ElementTree

from harness import ABIS, MPIEXEC, PREFIX, SOURCE, SUFFIXES, run

sys.path.append(str(SOURCE / "bench"))
from comparison import curves, rows, sweeps, tables  # noqa: E402
from comparison.jobs import Job, JobFailed  # noqa: E402
from comparison.libraries import TERN, TERN_ABI, Interface, Library  # noqa: E402
from comparison.results import Times  # noqa: E402
from comparison.session import matching  # noqa: E402

OPERATIONS = PREFIX / f"bench/operations/operations{SUFFIXES[ABIS[0]]}"
OWN = Library(TERN, PREFIX, Interface(PREFIX), {"node": {}})


def times_of(**samples):
    times = Times()
    times.samples.update(samples)
    return times


class Programs(unittest.TestCase):
    def test_every_operation_runs(self):
        refusal = run(OPERATIONS, "no_such", check=False)
        self.assertIn("no_such: there is no such operation", refusal.stderr)
        names = refusal.stderr.split("The names are:")[1].split()
        points = [*names, "bcast+persistent+rewrite:3", "scan+nonblocking:64", "get+created+strided:64"]
        points += ["echo+alloc_mem:64K", "put+created+busy:8"]
        output = run(MPIEXEC, "-n", 2, OPERATIONS, "--milliseconds", 1, *points).stdout
        self.assertGreater(len(names), 30)
        self.assertEqual(
            [line.split()[0] for line in output.splitlines()], [each.split(":")[0] for each in points]
        )

    def test_applications_find_their_answers(self):
        for name in "conjugate_gradient", "fft", "sample_sort":
            program = PREFIX / "bench/programs" / (name + SUFFIXES[ABIS[0]])
            self.assertEqual(run(MPIEXEC, "-n", 4, program, 1).stdout, "the answer is right\n")

    def test_a_job_answers_until_a_point_is_wrong(self):
        with Job(OWN, 2) as job:
            job.start([OPERATIONS, "--milliseconds", "1"], bound=False)
            job.connect()
            job.send("latency:8")
            self.assertGreater(job.answer(60), 0)
            job.send("latency+created:8")
            with self.assertRaisesRegex(JobFailed, "Tern ended early.*has no such variant"):
                job.answer(60)


class Conclusions(unittest.TestCase):
    def test_the_ratio_is_to_the_fastest_peer(self):
        times = times_of(Tern=[3, 100, 2], slow=[12], fast=[6, 5, 7], **{TERN_ABI: [1.5]})
        self.assertEqual(tables.summary(times), ["3 ns", "6 ns", "fast", "0.50"])
        self.assertEqual(times.abi_ratio(), 0.5)

    def test_a_row_without_a_ratio_does_not_hold(self):
        row = rows.read_rows()["latency_8/2/node"]
        row.times = times_of(Tern=[1])
        self.assertFalse(row.holds())
        row.times.samples["peer"].append(100)
        self.assertTrue(row.holds())
        row.times.failed.add(TERN)
        self.assertEqual(row.times.ratio(), math.inf)

    def test_only_doubtful_points_are_timed_again(self):
        self.assertEqual(sweeps.contenders(times_of(Tern=[5], near=[10])), [])
        self.assertEqual(sweeps.contenders(times_of(Tern=[20], near=[10], far=[30])), [TERN, "near"])

    def test_patterns_and_sizes(self):
        labels = ["reduce/a/cma", "reduce/a/no_cma", "allreduce/b/cma"]
        self.assertEqual(matching(labels, ["reduce"]), labels[:2])
        self.assertEqual(matching(labels, ["*/cma"]), labels[::2])
        self.assertRaisesRegex(SystemExit, "red matches none of", matching, labels, ["red"])
        self.assertEqual(sweeps.sizes_between(*sweeps.size_range("1K:4K"), 2), [1024, 1536, 2048, 3072, 4096])

    def test_a_curve_has_a_point_for_each_time(self):
        times = {8: times_of(Tern=[50], MPICH=[900]), 1 << 20: times_of(Tern=[1e5])}
        picture = ElementTree.fromstring(curves.draw("a<b", times, ["MPICH", TERN]))
        lines = [part for part in picture if part.get("stroke") in curves.COLOURS.values()]
        self.assertEqual([len(line.get("points").split()) for line in lines], [1, 2, 1])
