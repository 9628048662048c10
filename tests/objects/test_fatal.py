"""What the user sees when an error handler ends the job."""

import unittest

from harness import ABIS, MPIEXEC, program, run


def make(mistake, *flags, ranks=1, abi=ABIS[0]):
    return run(MPIEXEC, *flags, "-n", ranks, program("fatal", abi), mistake, check=False)


class Fatal(unittest.TestCase):
    def test_one_message_names_the_rank_the_call_and_the_cause(self):
        for abi in ABIS:
            result = make("split_type", ranks=3, abi=abi)
            self.assertNotEqual(result.returncode, 0)
            self.assertEqual(result.stdout, "printed before\n")
            self.assertEqual(result.stderr.count("fatal error"), 1)
            self.assertRegex(
                result.stderr,
                r"rank 2: fatal error in MPI_Comm_split_type: split_type is -7.*\(MPI_ERR_ARG\)",
            )

    def test_calls_outside_the_runtime_say_which_side_they_are_on(self):
        self.assertIn("MPI_Comm_size: MPI has not been started", make("early").stderr)
        self.assertIn("MPI_Comm_size: MPI has been finalized", make("late").stderr)

    def test_the_launcher_sets_the_initial_handler(self):
        for mistake in ("early", "split_type", "late"):
            result = make(mistake, "-initial-errhandler", "mpi_errors_return")
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn("returned MPI_Comm_s", result.stdout)

    def test_the_worlds_handler_serves_until_self_has_one(self):
        result = make("world_handler")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("returned MPI_Comm_size", result.stdout)

    def test_abort_gives_its_code(self):
        result = make("abort", ranks=2)
        self.assertEqual(result.returncode, 42)
        self.assertEqual(result.stdout, "printed before\n")
