"""conda-forge's FEniCSx, unchanged. It lets the input of an MPI_Iexscan go out of scope before the wait."""

import os
import tempfile
import unittest

import packages
from harness import MPIEXEC, PREFIX, SOURCE, run

PACKAGES = ("fenics-dolfinx=0.11", "mpich=5.0")
LIBRARIES = [PREFIX.resolve() / "lib" / name for name in ("libmpi.so.12", "libmpifort.so.12")]


class Fenics(unittest.TestCase):
    def test_meshes_and_a_poisson_solve(self):
        tools = packages.conda(*PACKAGES) / "bin"
        # It compiles its forms at run time, with the environment's compiler.
        env = {"OMP_NUM_THREADS": 1, "PATH": f"{tools}:{os.environ['PATH']}"}
        with tempfile.TemporaryDirectory() as cache:
            for ranks in 4, 6, 8:
                job = [tools / "python", "-B", SOURCE / "tests/interop/fenics_job.py", cache]
                output = run(MPIEXEC, "--inject", "-n", ranks, *job, env=env, timeout=500).stdout
                lines = [line.split(" ", 1) for line in output.splitlines()]
                cells, errors, loaded = (
                    [text for kind, text in lines if kind == wanted]
                    for wanted in ("cells", "error", "library")
                )
                self.assertEqual(loaded, [" ".join(map(str, LIBRARIES))] * ranks)
                self.assertEqual(cells, ["1296"] * 10 * ranks)
                self.assertEqual([float(error) < 1e-8 for error in errors], [True] * ranks, errors)
