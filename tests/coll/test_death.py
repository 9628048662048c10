"""Runs death.c, in which one rank is killed and the others must go on."""

import unittest

import harness


class Death(unittest.TestCase):
    def test_survivors_get_errors(self):
        mpiexec = harness.PREFIX / "bin" / "mpiexec"
        many_cores = {"TERN_PRETEND_TOPOLOGY": "pack:2 l3:2 core:3 pu:1"}
        for ranks, env in ((2, {}), (5, {}), (11, many_cores)):
            with self.subTest(ranks=ranks):
                command = [mpiexec, "-disable-auto-cleanup", "-n", ranks, harness.program("death")]
                result = harness.run(*command, env=env, check=False)
                self.assertEqual(result.stdout, "survived\n" * (ranks - 1), result.stderr)
