"""Mappable memory in other languages, and under the tools that watch malloc."""

import shutil
import tempfile
import unittest
from pathlib import Path

from harness import ABIS, MPIEXEC, PREFIX, SUFFIXES, run

MPICC = PREFIX / "bin" / f"mpicc{SUFFIXES[ABIS[0]]}"

# Each prints the address of a large array, and then its mappings.
CXX = r"""
#include <fstream>
#include <iostream>
#include <vector>
struct alignas(4096) Page { char bytes[4096]; };
int main() {
    std::vector<double> plain(1 << 17);
    std::vector<Page> aligned(300);
    std::cout << (unsigned long)plain.data() << " " << (unsigned long)aligned.data() << "\n"
              << std::ifstream("/proc/self/maps").rdbuf();
}
"""
FORTRAN = """
program arrays
    real, allocatable :: field(:, :)
    character(400) :: line
    allocate(field(500, 500))
    print *, loc(field)
    open(10, file='/proc/self/maps', action='read')
    do
        read(10, '(a)', end=1) line
        print '(a)', trim(line)
    end do
1   deallocate(field)
end program
"""
OVERRUN = r"""
#include <mpi.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    char *block;
    MPI_Init(&argc, &argv);
    if (argc > 1)
        block = malloc(100000);
    else
        MPI_Alloc_mem(100000, MPI_INFO_NULL, &block);
    block[100000] = 1;
    return MPI_Finalize();
}
"""


class Programs(unittest.TestCase):
    def build(self, compiler, name, source, *flags):
        if not shutil.which(compiler):
            self.skipTest(f"there is no {compiler}")
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        (folder / name).write_text(source)
        run(compiler, *flags, folder / name, "-o", folder / "program")
        return folder / "program"

    def check_arrays_are_shared(self, program):
        for flags in ["--shared-heap"], []:
            addresses, *mappings = run(MPIEXEC, *flags, "-n", 1, program).stdout.splitlines()
            bounds = [line.split()[0].split("-") for line in mappings if "tern-heap (deleted)" in line]
            heap = [range(int(start, 16), int(end, 16)) for start, end in bounds]
            shared = {any(int(address) in part for part in heap) for address in addresses.split()}
            self.assertEqual(shared, {bool(flags)})

    def test_new(self):
        self.check_arrays_are_shared(self.build("g++", "new.cpp", CXX, "-std=c++17"))

    def test_allocate(self):
        self.check_arrays_are_shared(self.build("gfortran", "allocate.f90", FORTRAN))

    def check_overruns_are_found(self, command, finding):
        for flags, arguments in ([], []), (["--shared-heap"], ["malloc"]):
            self.assertIn(finding, run(MPIEXEC, *flags, "-n", 1, *command, *arguments, check=False).stderr)

    def test_address_sanitizer(self):
        program = self.build(MPICC, "overrun.c", OVERRUN, "-fsanitize=address")
        self.check_overruns_are_found([program], "heap-buffer-overflow")

    @unittest.skipUnless(shutil.which("valgrind"), "there is no valgrind")
    def test_valgrind(self):
        program = self.build(MPICC, "overrun.c", OVERRUN)
        self.check_overruns_are_found(["valgrind", "-q", program], "0 bytes after a block of size 100,000")
