"""Debian's testers of ScaLAPACK, which were built against Debian's MPICH, unchanged."""

import re
import unittest

import packages
from prebuilt import library_folder, run_on_tern

NAMES = ("scalapack-mpi-test", "scalapack-test-common", "libscalapack-mpich2.2", "libblas3", "liblapack3")


class Scalapack(unittest.TestCase):
    def run_tester(self, name, folder="", **options):
        root = library_folder(packages.debian(*NAMES))
        tests, libraries = root / "scalapack/mpich-tests", [root, root / "blas", root / "lapack"]
        return run_on_tern(4, tests / name, cwd=tests / folder, libraries=libraries, **options)

    def test_lu_and_qr(self):
        for name in (f"x{precision}{method}" for precision in "sdcz" for method in ("lu", "qr")):
            with self.subTest(name):
                output = self.run_tester(name).stdout
                self.assertRegex(output, r" [1-9]\d\d+ tests completed and passed residual checks")
                self.assertIn(" 0 tests completed and failed residual checks", output)

    def test_blacs(self):
        for name in ("xCbtest", "xFbtest"):
            with self.subTest(name):
                result = self.run_tester(name, "BLACS", check=False)
                self.assertEqual(re.findall(r"SKIPPED, +(\d+) FAILED", result.stdout), ["0"] * 22)
                self.assertNotRegex(result.stdout, r"(?m)^ *FAILED")
                self.assertIn("The final auxiliary test is for BLACS_ABORT", result.stdout)
                self.assertEqual(result.returncode, 255)
