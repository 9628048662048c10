"""Threads do not cost the collectives their shared memory."""

import unittest

from harness import MPIEXEC, program, run


class SharedMemory(unittest.TestCase):
    def test_every_threads_communicator_gets_it(self):
        case = "collectives_on_a_communicator_each"
        result = run(MPIEXEC, "-n", 2, program("concurrent"), case, env={"TERN_VERBOSE": 1})
        self.assertEqual(result.stderr.count("rank 0: the collectives of 2 ranks use shared memory"), 4)
