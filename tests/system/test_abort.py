"""An abort keeps what the program has written, whatever its exit handlers do."""

import shutil
import tempfile
import unittest
from pathlib import Path

from harness import ABIS, MPIEXEC, PREFIX, SANITIZE, SUFFIXES, constants, run

HERE = Path(__file__).resolve().parent
FORTRAN = """
use mpi
character(len=20) :: way
call MPI_Init(ierror)
call get_command_argument(1, way)
open (20, file='log')
write (20, '(a)') 'the reason'
print '(a)', 'last words'
if (way == 'error') call MPI_Send(0, 1, MPI_INTEGER, 99, 0, MPI_COMM_WORLD, ierror)
if (way == 'in_a_statement') write (20, *) aborted()
x = aborted()
contains
    real function aborted()
        call MPI_Abort(MPI_COMM_WORLD, 7, ierror)
        aborted = 0
    end function
end
"""


@unittest.skipIf(SANITIZE, "programs that are built here would lack the sanitizer's library")
class Abort(unittest.TestCase):
    def build(self, wrapper, source):
        run(PREFIX / "bin" / (wrapper + SUFFIXES[ABIS[0]]), source, "-pthread", "-o", "main", cwd=self.folder)

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def check(self, launcher, way, log):
        with self.subTest(way=way, launcher=launcher):
            (self.folder / "log").write_text("")
            result = run(*launcher, "./main", way, cwd=self.folder, check=False)
            status = int(constants(ABIS[0])["MPI_ERR_RANK"]) if way == "error" else 7
            self.assertEqual((result.returncode, result.stdout), (status, "last words\n"), result.stderr)
            self.assertEqual((self.folder / "log").read_text().strip(), log)
            if launcher and way != "error":
                self.assertIn("aborted the job", result.stderr)

    @unittest.skipUnless(shutil.which("c++"), "needs a C++ compiler")
    def test_streams_of_cxx(self):
        self.build("mpicxx", HERE / "aborting.cpp")
        handlers = [
            f"handler_{x}" for x in ["aborts", "aborts_again", "communicates", "crashes", "exits", "blocks"]
        ]
        for way in ["plain", "error", "thread", "stdout_is_held", "destructor_communicates", *handlers]:
            self.check([MPIEXEC, "-n", 2], way, "the reason")
        self.check([MPIEXEC, "-n", 2], "handler_finalizes", "the reason of rank 0")
        self.check([], "plain", "the reason")
        slowly_read = run("sh", "-c", "./main much_output | (sleep 1.5; cat)", cwd=self.folder).stdout
        self.assertEqual((slowly_read.count("x"), slowly_read[-11:]), (500000, "last words\n"))

    @unittest.skipUnless(list((PREFIX / "lib").glob("libmpifort*")), "needs the Fortran bindings")
    def test_units_of_fortran(self):
        (self.folder / "main.f90").write_text(FORTRAN)
        self.build("mpifort", "main.f90")
        for launcher in ([], [MPIEXEC, "-n", 1]):
            for way in ("plain", "error", "in_a_statement"):
                self.check(launcher, way, "the reason")
