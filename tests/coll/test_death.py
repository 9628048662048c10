"""Runs death.c, in which one rank is killed and the others must go on."""

import unittest

import harness


class Death(unittest.TestCase):
    def test_survivors_get_errors(self):
        mpiexec = harness.PREFIX / "bin" / "mpiexec"
        for ranks in (2, 5):
            with self.subTest(ranks=ranks):
                program = harness.program("death")
                result = harness.run(mpiexec, "-disable-auto-cleanup", "-n", ranks, program, check=False)
                self.assertEqual(result.stdout, "survived\n" * (ranks - 1), result.stderr)
