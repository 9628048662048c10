"""The Fortran libraries as a whole, and their compiler wrappers."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

from harness import ABIS, MPIEXEC, PREFIX, SANITIZE, SUFFIXES, constants, functions, run

HERE = Path(__file__).resolve().parent
MISMATCHED = """\
      call MPI_BCAST(1, 1, 0, 0, 0, ierror)
      call MPI_BCAST(1.0, 1, 0, 0, 0, ierror)
      end
"""


def symbols(abi, option):
    """Those without a version, which leaves out the C library's."""
    lines = run("nm", "-D", option, PREFIX / "lib" / f"libmpifort{SUFFIXES[abi]}.so").stdout.splitlines()
    return {line.split()[-1] for line in lines if "@" not in line and line.split()[-2] != "w"}


class Library(unittest.TestCase):
    def test_it_uses_only_the_public_interface(self):
        for abi in ABIS:
            names = {name for function in functions(abi) for name, _ in function.forms}
            public = names | {f"P{name}" for name in names} | set(constants(abi))
            used = {name for name in symbols(abi, "--undefined-only") if not re.match("__[a-z]*san_", name)}
            self.assertGreater(len(used), 500)
            self.assertEqual(used - public, set())

    def test_every_function_of_c_is_there(self):
        """Mark one that Fortran cannot have `c_only`; give one that needs a proxy a row in fortran.txt."""
        for abi in ABIS:
            defined, missing = symbols(abi, "--defined-only"), []
            for function in functions(abi):
                if not function.implementation or "c_only" in function.flags:
                    continue
                name = function.name.lower()
                if not name.endswith("_c"):
                    spellings = [name, f"{name}_", f"{name}__", name.upper(), f"p{name}_", f"P{name.upper()}"]
                    missing += [each for each in spellings if each not in defined]
                if "removed" in function.flags or name.startswith("mpi_keyval_"):
                    continue
                for form, _ in function.forms:
                    for each in (form.lower(), "p" + form.lower().replace("_", "r_", 1)):
                        missing += [] if {f"{each}_f08_", f"{each}_f08ts_"} & defined else [f"{each}_f08"]
            self.assertEqual(missing, [])

    def test_it_exports_only_names_of_the_interface(self):
        for abi in ABIS:
            pattern = re.compile(r"(__)?p?mpi|__odr_asan", re.IGNORECASE)
            self.assertEqual([name for name in symbols(abi, "--defined-only") if not pattern.match(name)], [])

    @unittest.skipIf(SANITIZE, "a sanitizer brings its own libraries")
    def test_it_needs_no_runtime_of_a_compiler(self):
        for abi in ABIS:
            text = run("readelf", "-d", PREFIX / "lib" / f"libmpifort{SUFFIXES[abi]}.so").stdout
            for needed in re.findall(r"NEEDED.*\[(.*)\]", text):
                self.assertRegex(needed, rf"^(libmpi{SUFFIXES[abi]}|libc|libpthread|ld-linux.*)\.so")


class Wrappers(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_all_three_bindings_in_a_moved_install(self):
        prefix = self.folder / "moved here"
        for part in ("bin", "include", "lib"):
            shutil.copytree(PREFIX / part, prefix / part, symlinks=True)
        for abi in ABIS:
            wrapper = prefix / "bin" / f"mpifort{SUFFIXES[abi]}"
            run(wrapper, "-std=f2008", "-Wall", "-Werror", HERE / "hello.f90", "-o", "hello", cwd=self.folder)
            output = run(MPIEXEC, "-n", 2, self.folder / "hello", env={"LD_LIBRARY_PATH": None}).stdout
            line = f"one of 2, with statuses of {constants(abi)['MPI_F_STATUS_SIZE']}\n"
            self.assertEqual(output, 2 * line)

    def test_only_mpif77_allows_mismatched_arguments(self):
        source = self.folder / "old.f"
        source.write_text(MISMATCHED)
        for name, succeeds in [("mpif77", True), ("mpif90", False)]:
            result = run(PREFIX / "bin" / (name + SUFFIXES[ABIS[0]]), "-fsyntax-only", source, check=False)
            self.assertEqual(result.returncode == 0, succeeds, result.stderr)
