"""A job for NumPy with mpi4py, or for petsc4py. It prints how many bytes each step has moved by mapping."""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

COUNT = 1 << 18
EARLY = np.arange(COUNT, dtype=float)  # before MPI starts


@contextmanager
def counted(name, rank):
    mpi = ctypes.CDLL("libmpi.so.12")
    number, index, total = ctypes.c_int(), ctypes.c_int(), ctypes.c_ulonglong()
    session, handle = ctypes.c_void_p(), ctypes.c_void_p()
    assert not mpi.MPI_T_init_thread(0, ctypes.byref(number))
    assert not mpi.MPI_T_pvar_get_index(b"mapped_bytes_received", int(sys.argv[2]), ctypes.byref(index))
    assert not mpi.MPI_T_pvar_session_create(ctypes.byref(session))
    assert not mpi.MPI_T_pvar_handle_alloc(session, index, None, ctypes.byref(handle), ctypes.byref(number))
    assert not mpi.MPI_T_pvar_start(session, handle)
    yield
    assert not mpi.MPI_T_pvar_read(session, handle, ctypes.byref(total))
    if rank == 0:
        print(name, total.value, flush=True)


def arrays():
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    got = np.zeros(COUNT)
    with counted("sendrecv", world.rank):
        world.Sendrecv(EARLY, 1 - world.rank, recvbuf=got)
    assert (got == EARLY).all()
    with counted("allreduce", world.rank):
        for _ in range(30):
            world.Allreduce(EARLY * (world.rank + 1), got)
    assert (got == 3 * EARLY).all()

    assert subprocess.run(["echo", "hello"], capture_output=True, check=True).stdout == b"hello\n"
    child = os.fork()
    if child == 0:
        got -= 3 * EARLY
        os._exit(int(got.any()))
    assert os.waitpid(child, 0)[1] == 0
    assert (got == 3 * EARLY).all()


def petsc():
    """Each row has one entry in the other rank's columns, so a product exchanges whole vectors."""
    from petsc4py import PETSc

    rank = PETSc.COMM_WORLD.rank
    rows = np.arange(COUNT + 1, dtype=PETSc.IntType)
    csr = rows, rows[:-1] + (1 - rank) * COUNT, np.full(COUNT, 2.0)
    matrix = PETSc.Mat().createAIJ(((COUNT, None), (COUNT, None)), csr=csr)
    given, product = matrix.createVecs()
    given.array = EARLY + rank
    with counted("matmult", rank):
        matrix.mult(given, product)
    assert (product.array == 2 * (EARLY + 1 - rank)).all()


if __name__ == "__main__":
    {"arrays": arrays, "petsc": petsc}[sys.argv[1]]()
