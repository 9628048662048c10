"""Progress while a rank is outside MPI."""

import tempfile
import unittest

from network.networks import APART, TRANSPORTS, isolate, needs

from harness import MPIEXEC, program, run

isolate()


def run_cases(ranks, *names, **settings):
    with tempfile.TemporaryDirectory() as folder:
        run(MPIEXEC, "-wdir", folder, "-n", ranks, program("overlap"), *names, env=settings, timeout=60)


class Overlap(unittest.TestCase):
    def test_two_ranks(self):
        run_cases(2)
        run_cases(2, TERN_CMA=0)
        run_cases(2, TERN_CMA=0, TERN_SPIN_MICROSECONDS=0, TERN_RING_BUDGET=0)

    def test_helpers_call_each_other(self):
        run_cases(5, "collectives", TERN_CMA=0)


class OverlapBetweenNodes(unittest.TestCase):
    def test_tcp(self):
        run_cases(2, **APART, **TRANSPORTS["tcp"])

    @needs("ofi")
    def test_libfabric(self):
        run_cases(2, "messages", **APART, **TRANSPORTS["ofi"])

    @needs("ofi")
    def test_a_provider_with_no_descriptor(self):
        run_cases(2, "messages", **APART, **TRANSPORTS["ofi_shm"])

    @needs("ucx")
    def test_ucx(self):
        run_cases(2, "messages", **APART, **TRANSPORTS["ucx"])

    def test_collectives_within_and_between_nodes(self):
        run_cases(3, "collectives", TERN_PRETEND_NODES=2, TERN_TRANSPORT="tcp")
