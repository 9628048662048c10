"""A correct program draws no report from Valgrind or AddressSanitizer, and a wrong one still does."""

import tempfile
import unittest
from pathlib import Path

from harness import ABIS, MPIEXEC, PREFIX, SOURCE, SUFFIXES, run

VALGRIND = ["valgrind", "--quiet", "--leak-check=full", "--default-suppressions=no", "--error-exitcode=9"]
LAYOUTS = [(2, {}), (3, {"TERN_CMA": 0}), (4, {"TERN_PRETEND_NODES": 2, "TERN_INTERFACE": "lo"})]
CARELESS = """
#include <mpi.h>
#include <stdlib.h>
int main(void) {
    MPI_Init(NULL, NULL);
    char *small = malloc(990), sent[1000] = "";
    MPI_Sendrecv(sent, 1000, MPI_CHAR, 0, 0, small, 1000, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    free(small);
    return MPI_Finalize();
}
"""


class Checkers(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.program = self.folder / "program"

    def build(self, source, *flags, abi=ABIS[0]):
        run(
            PREFIX / f"bin/mpicc{SUFFIXES[abi]}",
            "-g",
            f"-I{SOURCE}/tests",
            *flags,
            source,
            "-o",
            self.program,
        )

    def check_tour(self, flags, wrapper):
        for number, (ranks, env) in enumerate(LAYOUTS):
            with self.subTest(ranks=ranks, **env):
                self.build(SOURCE / "tests/interop/tour.c", "-O1", *flags, abi=ABIS[number % len(ABIS)])
                job = [*wrapper, self.program, self.folder / "file"]
                self.assertEqual(run(MPIEXEC, "-n", ranks, *job, env=env, timeout=600).stderr, "")

    def test_valgrind(self):
        self.check_tour([], VALGRIND)

    def test_address_sanitizer(self):
        self.check_tour(["-fsanitize=address"], [])

    def test_an_overrun_is_still_found(self):
        source = self.folder / "careless.c"
        source.write_text(CARELESS)
        for flags, wrapper, words in (
            ([], VALGRIND, "Invalid write"),
            (["-fsanitize=address"], [], "overflow"),
        ):
            self.build(source, *flags)
            self.assertIn(words, run(MPIEXEC, "--inject", *wrapper, self.program, check=False).stderr)
