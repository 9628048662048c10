"""conda-forge's PETSc, unchanged, with its multigrid and its three outside solvers."""

import unittest

import packages
from harness import MPIEXEC, PREFIX, SOURCE, run

PACKAGES = ("petsc4py", "petsc=*=real*", "mpich=5.0")
LIBRARIES = [PREFIX.resolve() / "lib" / name for name in ("libmpi.so.12", "libmpifort.so.12")]


class Petsc(unittest.TestCase):
    def test_solvers(self):
        python = packages.conda(*PACKAGES) / "bin/python"
        for ranks in 2, 4:
            job = [python, "-B", SOURCE / "tests/interop/petsc_job.py"]
            output = run(
                MPIEXEC, "--inject", "-n", ranks, *job, env={"OMP_NUM_THREADS": 1}, timeout=600
            ).stdout
            lines = [line.split(" ", 1) for line in output.splitlines()]
            loaded = sorted(text for kind, text in lines if kind == "library")
            self.assertEqual(loaded, sorted(map(str, LIBRARIES * ranks)))
            errors = [text.split() for kind, text in lines if kind == "error"]
            self.assertEqual([name for name, _, _ in errors], ["gamg", "hypre", "mumps", "superlu_dist"])
            for name, size, error in errors:
                self.assertEqual(int(size), ranks)
                self.assertLess(float(error), 1e-8, name)
