"""Debian's testers of ScaLAPACK, which were built against Debian's MPICH, unchanged."""

import re
import tempfile
import unittest
from pathlib import Path

import packages
from prebuilt import library_folder, run_on_tern

NAMES = ("scalapack-mpi-test", "scalapack-test-common", "libscalapack-mpich2.2", "libblas3", "liblapack3")


def with_grids_of_two(text):
    """An input file with its grids of up to four processes replaced by 1 by 2 and 2 by 1."""
    return re.sub(r"(?m)^4\s+number of process grids.*\n.*\n.*", "2\n1 2\n2 1", text)


class Scalapack(unittest.TestCase):
    def setUp(self):
        root = library_folder(packages.debian(*NAMES))
        self.tests, self.libraries = root / "scalapack/mpich-tests", [root, root / "blas", root / "lapack"]

    def run_tester(self, ranks, name, folder, **options):
        return run_on_tern(ranks, self.tests / name, cwd=folder, libraries=self.libraries, **options)

    def check_lu_and_qr(self, ranks, folder):
        for name in (f"x{precision}{method}" for precision in "sdcz" for method in ("lu", "qr")):
            with self.subTest(name):
                output = self.run_tester(ranks, name, folder).stdout
                self.assertRegex(output, r" [1-9]\d\d+ tests completed and passed residual checks")
                self.assertIn(" 0 tests completed and failed residual checks", output)
                self.assertNotIn("ILLEGAL GRID", output)

    def test_lu_and_qr_on_two_ranks(self):
        with tempfile.TemporaryDirectory() as folder:
            for name in "LU.dat", "QR.dat":
                (Path(folder) / name).write_text(with_grids_of_two((self.tests / name).read_text()))
            self.check_lu_and_qr(2, folder)

    def test_lu_and_qr_on_four_ranks(self):
        self.check_lu_and_qr(4, self.tests)

    def test_blacs(self):
        for name in ("xCbtest", "xFbtest"):
            with self.subTest(name):
                result = self.run_tester(4, name, self.tests / "BLACS", check=False)
                self.assertEqual(re.findall(r"SKIPPED, +(\d+) FAILED", result.stdout), ["0"] * 22)
                self.assertNotRegex(result.stdout, r"(?m)^ *FAILED")
                self.assertIn("The final auxiliary test is for BLACS_ABORT", result.stdout)
                self.assertEqual(result.returncode, 255)
