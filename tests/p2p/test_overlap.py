"""Progress while a rank is outside MPI."""

import tempfile
import unittest

from harness import MPIEXEC, program, run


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
