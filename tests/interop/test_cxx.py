"""C++ programs that call only the C functions, built with MPICH's header and linked to its C++ library."""

import tempfile
import unittest
from pathlib import Path

import packages
from harness import MPIEXEC, PREFIX, SOURCE, run
from prebuilt import library_folder, run_on_tern

# Without the flag, a linker may leave out a library of which nothing is used.
HELLO = ["-x", "c++", SOURCE / "tests/api/hello.c", "-x", "none", "-Wl,--no-as-needed", "-ldl"]


class BuiltForMpich(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.program = Path(folder.name) / "hello"

    def check(self, needed, launch):
        self.assertIn(f"[{needed}]", run("readelf", "-d", self.program).stdout)
        for ranks in 2, 4:
            lines = launch(ranks).stdout.splitlines()
            self.assertEqual(
                [line.rpartition("/")[0] for line in lines],
                [f"hello from one of {ranks} on {PREFIX.resolve()}/lib"] * ranks,
            )

    def test_conda_forge(self):
        mpicxx = packages.conda("mpich=5.0") / "bin/mpicxx"
        for level in "-O0", "-O2":
            run(mpicxx, level, *HELLO, "-o", self.program, env={"MPICH_CXX": "c++"})
            self.check("libmpicxx.so.12", lambda ranks: run(MPIEXEC, "--inject", "-n", ranks, self.program))

    def test_debian(self):
        package = packages.debian("libmpich12", "libmpich-dev")
        headers = next((package / "usr/include").glob("*/mpich"))
        libraries = [f"-L{library_folder(package)}", "-lmpichcxx", "-lmpich", "-Wl,--allow-shlib-undefined"]
        for level in "-O0", "-O2":
            run("c++", level, f"-I{headers}", *HELLO, *libraries, "-o", self.program)
            self.check("libmpichcxx.so.12", lambda ranks: run_on_tern(ranks, self.program))
