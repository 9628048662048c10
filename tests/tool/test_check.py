"""mpiexec --check: each finding has a faulty program that shows it, and a correct version."""

import re
import unittest
from pathlib import Path

from harness import ABIS, MPIEXEC, program, run

SOURCE_LINES = Path(__file__).with_name("faults.c").read_text().splitlines()


def site(mark):
    (number,) = [at for at, line in enumerate(SOURCE_LINES, 1) if line.endswith(f"/* {mark} */")]
    while SOURCE_LINES[number - 2].endswith(","):  # the call begins further up
        number -= 1
    return f"faults.c:{number}"


def checked(*cases, ranks=2, abi=ABIS[0], **env):
    return run(MPIEXEC, "--check", "-n", ranks, program("faults", abi), *cases, check=False, env=env)


class Findings(unittest.TestCase):
    def assert_error(self, case, *parts, **options):
        result = checked(case, **options)
        self.assertNotEqual(result.returncode, 0, result.stderr)
        for part in (site(case), *parts):
            self.assertIn(part, result.stderr)
        return result

    def test_the_correct_versions_stay_quiet(self):
        runs = [checked(ranks=3, abi=abi) for abi in ABIS]
        for result in [*runs, checked(TERN_NO_LOCAL=1), checked("other_thread", CORRECT=1)]:
            self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_types(self):
        expected = (
            f"tern: rank 1: {site('types')}: error: the types do not match: MPI_Recv takes as 3 MPI_FLOAT "
            f"what rank 0 sent as 3 MPI_INT, with tag 7 at {site('types sent')}\n"
        )
        for abi in ABIS:
            self.assertEqual(self.assert_error("types", expected, abi=abi).stdout, "finished\n" * 2)
        self.assert_error("types", expected, TERN_NO_LOCAL=1)
        self.assert_error("probed_types", "MPI_Mrecv takes as 1 MPI_DOUBLE what rank 0 sent as 2 MPI_INT")

    def test_a_repeated_mistake_is_reported_once(self):
        self.assertEqual(self.assert_error("struct_types").stderr.count("types do not match"), 1)

    def test_collectives(self):
        for case, *parts in [
            ("kinds", "rank 0 calls MPI_Barrier", "rank 1 calls MPI_Bcast"),
            ("skipped", "rank 0 calls MPI_Bcast", "rank 1 calls MPI_Finalize"),
            ("order", "rank 0 calls MPI_Ibcast", "rank 1 calls MPI_Ibarrier"),
            ("roots", "rank 0 calls MPI_Bcast with root 0", "rank 1 calls MPI_Bcast with root 1"),
            ("operations", "MPI_Allreduce with MPI_SUM", "MPI_Allreduce with MPI_MAX"),
            ("late_roots", "rank 0 calls MPI_Bcast with root 0", "rank 1 calls MPI_Bcast with root 1"),
            ("sizes", "MPI_Bcast with 2 MPI_INT", "MPI_Bcast with 3 MPI_INT"),
            ("own_sizes", "MPI_Gather sends 2 MPI_INT for each rank, but receives 4 MPI_INT"),
            ("batched_operations", "rank 0 calls MPI_Allreduce with MPI_SUM", "MPI_Allreduce with MPI_MAX"),
            ("late_kinds", "rank 0 calls MPI_Barrier", "rank 1 calls MPI_Bcast"),
            ("constructors", "rank 0 calls MPI_Barrier", "rank 1 calls MPI_Comm_dup"),
            ("gatherv_sizes", "rank 0 receives 2 MPI_INT in MPI_Gatherv here, but rank 1 sends 1 MPI_INT"),
            ("scatterv_types", "rank 1 sends 1 MPI_INT in MPI_Iscatterv", "rank 0 receives 1 MPI_FLOAT"),
            ("allgatherv_sizes", "with counts that come to 12 bytes", "with counts that come to 20 bytes"),
            ("reduce_scatter_sizes", "rank 0 calls MPI_Reduce_scatter with counts that come to 12 bytes"),
            ("alltoallv_sizes", "rank 0 receives 0 MPI_INT in MPI_Alltoallv", "rank 1 sends 1 MPI_INT"),
            ("alltoallw_types", "rank 0 receives 1 MPI_FLOAT in MPI_Alltoallw", "rank 1 sends 1 MPI_INT"),
            ("neighbor_sizes", "receives 2 MPI_INT in MPI_Neighbor_alltoallv", "sends 1 MPI_INT"),
        ]:
            with self.subTest(case):
                self.assert_error(case, *parts)

    def test_collectives_between_groups(self):
        for case, *parts in [
            ("inter_kinds", "calls MPI_Barrier", "calls MPI_Allreduce", "remote rank"),
            ("inter_roots", "here, but remote rank 0 calls MPI_Bcast with root 1"),
            ("inter_operations", "MPI_Reduce with MPI_SUM", "MPI_Reduce with MPI_MAX"),
            ("inter_sizes", "receives 3 MPI_INT in MPI_Allgather here, but remote rank 0 sends 2 MPI_INT"),
        ]:
            with self.subTest(case):
                self.assert_error(case, *parts, ranks=3)

    def test_mistakes_among_calls_that_come_fast(self):
        self.assertNotIn("samples", self.assert_error("rare_types", "do not match", ranks=1).stderr)

    def test_sampling_says_what_it_left_out(self):
        self.assert_error("late_types", "the types do not match", ranks=1, TERN_CHECK_EVERY_CALL=0)
        self.assert_error("batched_operations", "MPI_Allreduce with MPI_MAX", TERN_CHECK_EVERY_CALL=0)
        self.assert_error("late_kinds", "rank 1 calls MPI_Bcast", TERN_CHECK_EVERY_CALL=0)
        self.assert_error("changed_in_large", "was changed", ranks=1, TERN_CHECK_EVERY_CALL=0)
        result = checked("rare_types", ranks=1, CORRECT=1, TERN_CHECK_EVERY_CALL=0)
        self.assertEqual(result.returncode, 0)
        # How many calls are followed depends on the machine's speed. Those left out make no other check.
        calls = re.search(r"took samples .* left out (\d+) of 100000 calls", result.stderr)
        skipped, sends = map(
            int, re.search(r"left out (\d+) of (\d+) tests of whether", result.stderr).groups()
        )
        self.assertGreater(skipped, 0)
        self.assertEqual(sends + (int(calls[1]) if calls else 0), 100000)
        self.assertEqual(checked("types", CORRECT=1, TERN_CHECK_EVERY_CALL=0).stderr, "")

    def test_a_program_that_needs_buffering(self):
        run(MPIEXEC, "-n", 2, program("faults"), "buffering")
        self.assert_error("buffering", "deadlock", "relies on buffering")

    def test_buffers_in_flight(self):
        self.assert_error("changed", "the buffer of this MPI_Isend was changed", ranks=1)
        self.assert_error("changed_in_large", "the buffer of this MPI_Isend was changed", ranks=1)
        self.assert_error("changed_in_collective", "the buffer of this MPI_Iallreduce was changed")
        self.assert_error("changed_in_blocks", "the buffer of this MPI_Ialltoallv was changed")
        self.assert_error("changed_for_neighbors", "the buffer of this MPI_Ineighbor_alltoall was changed")
        self.assertRegex(
            checked("changed_counts").stderr, f"{site('changed_counts')}: warning: .* an array of counts"
        )
        self.assert_error(
            "overlapping", f"overlaps that of the MPI_Irecv at {site('overlapping first')}", ranks=1
        )

    def test_a_message_that_is_never_received(self):
        self.assert_error("unreceived", "rank 0 sent here, 2 MPI_INT with tag 4 on MPI_COMM_WORLD, was never")

    def test_leaks_are_warnings(self):
        result = checked("leaks", ranks=1)
        self.assertEqual(result.returncode, 0)
        self.assertIn(
            f"{site('leaks')}: warning: 2 communicators from MPI_Comm_dup were never", result.stderr
        )
        self.assertIn(f"{site('leaks request')}: warning: 1 request from MPI_Isend was never", result.stderr)

    def test_leaks_that_a_session_releases(self):
        expected = f"{site('leaks_in_sessions')}: warning: 20 communicators from MPI_Comm_create_from_group"
        self.assertIn(expected, checked("leaks_in_sessions", ranks=1).stderr)

    def test_thread_levels(self):
        self.assert_error("other_thread", "MPI_THREAD_FUNNELED forbids", ranks=1)
        self.assert_error("two_threads", "while another thread is in MPI", ranks=1)

    def test_the_setting_needs_no_launcher(self):
        self.assertEqual(run(program("faults"), "changed", env={"TERN_CHECK": 1}, check=False).returncode, 1)
