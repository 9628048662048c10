"""conda-forge's NumPy and PETSc, unchanged, get mappable buffers from mpiexec --shared-heap."""

import unittest

from test_petsc import PACKAGES as PETSC

import packages
from harness import MPIEXEC, SOURCE, constants, run

ARRAY_BYTES = 8 << 18


def python_job(names, *flags, script="shared_heap_job.py", arguments=()):
    job = [packages.conda(*names) / "bin/python", "-B", SOURCE / "tests/interop" / script, *arguments]
    return run(MPIEXEC, "--inject", *flags, "-n", 2, *job, env={"OMP_NUM_THREADS": 1}, timeout=600).stdout


def mapped_bytes(names, part, *flags):
    output = python_job(names, *flags, arguments=(part, constants("mpich")["MPI_T_PVAR_CLASS_AGGREGATE"]))
    return {name: int(count) for name, count in map(str.split, output.splitlines())}


class SharedHeap(unittest.TestCase):
    def test_numpy(self):
        names = "mpi4py=4.1", "numpy", "mpich=5.0"
        self.assertEqual(mapped_bytes(names, "arrays"), {"sendrecv": 0, "allreduce": 0})
        counts = mapped_bytes(names, "arrays", "--shared-heap")
        self.assertEqual(counts, {"sendrecv": ARRAY_BYTES, "allreduce": 30 * ARRAY_BYTES})

    def test_petsc(self):
        self.assertEqual(mapped_bytes(PETSC, "petsc"), {"matmult": 0})
        self.assertEqual(mapped_bytes(PETSC, "petsc", "--shared-heap"), {"matmult": ARRAY_BYTES})

    def test_petscs_solvers(self):
        lines = python_job(PETSC, "--shared-heap", script="petsc_job.py").splitlines()
        errors = [float(line.split()[-1]) for line in lines if line.startswith("error")]
        self.assertEqual([error < 1e-8 for error in errors], [True] * 4)
