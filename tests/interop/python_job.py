"""A job for mpi4py: objects, buffers, a window, a file, and a pool of spawned workers."""

import array
import sys
from pathlib import Path

from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor


def main(path):
    world = MPI.COMM_WORLD
    rank, size = world.rank, world.size
    assert "Tern" in MPI.Get_library_version(), MPI.Get_library_version()
    assert world.allgather({"rank": rank}) == [{"rank": each} for each in range(size)]
    assert world.sendrecv(bytes([rank]) * 10**6, (rank + 1) % size) == bytes([(rank - 1) % size]) * 10**6

    window = MPI.Win.Allocate(8, 8, comm=world)
    memoryview(window.tomemory()).cast("q")[0] = 0
    window.Fence()
    window.Accumulate(array.array("q", [rank + 1]), 0, op=MPI.SUM)
    window.Fence()
    assert rank != 0 or memoryview(window.tomemory()).cast("q")[0] == size * (size + 1) // 2
    window.Free()

    file = MPI.File.Open(world, path, MPI.MODE_CREATE | MPI.MODE_WRONLY)
    file.Write_ordered(bytes([rank]))
    file.Close()
    assert Path(path).read_bytes() == bytes(range(size))

    if rank == 0:
        with MPIPoolExecutor(2) as pool:
            print(sum(pool.map(abs, range(-100, 0))))


if __name__ == "__main__":
    main(sys.argv[1])
