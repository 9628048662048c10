"""The compiler wrappers' command lines."""

import shlex
import shutil
import tempfile
import unittest
from pathlib import Path

from harness import ABIS, PREFIX, SUFFIXES, run

SUFFIX = SUFFIXES[ABIS[0]]
MPICC = PREFIX / "bin" / f"mpicc{SUFFIX}"
INCLUDE = f"-I{PREFIX.resolve()}/include"
LIBRARY = f"-lmpi{SUFFIX}"
AWKWARD = ["two words.c", '-DTEXT="$HOME `id` \\n"', "", "*", "-I/with space", "it's"]


def shown(*arguments, wrapper=MPICC, env=None):
    """The words that a shell makes of what the wrapper prints."""
    line = run(wrapper, *arguments, env=env).stdout
    return run("sh", "-c", f"printf '%s\\n' {line}").stdout.splitlines()


class Wrappers(unittest.TestCase):
    def test_queries(self):
        for query, has_compiler, compiles, links in [
            ("-show", True, True, True),
            ("-link-info", True, True, True),
            ("-link_info", True, True, True),
            ("-compile-info", True, True, False),
            ("-compile_info", True, True, False),
            ("-show-compile-info", False, True, False),
            ("-show-link-info", False, False, True),
        ]:
            words = shown(query, "-cc=mine")
            found = ("mine" in words, INCLUDE in words, LIBRARY in words)
            self.assertEqual(found, (has_compiler, compiles, links), query)

    def test_queries_of_other_mpis_fail(self):
        for query in ["-showme:compile", "--showme:version", "--cray-print-opts=cflags"]:
            self.assertNotEqual(run(MPICC, query, check=False).returncode, 0, query)

    def test_version(self):
        lines = run(MPICC, "-v").stdout.splitlines()
        self.assertRegex(lines[0], rf"^mpicc{SUFFIX} for MPICH version 5\.\d+\.\d+$")
        self.assertIn("Tern", lines[1])

    def test_no_library_without_a_link(self):
        for option in ["-c", "-S", "-E", "-M", "-MM"]:
            self.assertNotIn(LIBRARY, shown("-show", option, "a.c"))
        self.assertIn(LIBRARY, shown("-show", "-Xlinker", "-E", "a.c"))

    def test_arguments_stay_whole(self):
        passed = run(MPICC, "-cc=printf %s\\n", *AWKWARD).stdout.splitlines()
        self.assertEqual(passed[: len(AWKWARD)], AWKWARD)
        self.assertEqual(shown("-show", *AWKWARD)[1 : 1 + len(AWKWARD)], AWKWARD)

    def test_the_environment_chooses_the_compiler(self):
        env = {"MPICH_CC": "cache mine", "MPICH_CXX": "other"}
        self.assertEqual(shown("-show", env=env)[:2], shlex.split(env["MPICH_CC"]))
        self.assertEqual(shown("-show", wrapper=PREFIX / "bin" / f"mpicxx{SUFFIX}", env=env)[0], "other")

    def test_the_standard_abi_on_request(self):
        self.assertLessEqual({"-DMPI_ABI", "-lmpi_abi"}, set(shown("-show", "-mpi-abi")))

    def install(self, files):
        """A copy of the wrapper in a prefix of its own, with these files."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        for name, text in {"bin/mpicc": "", **files}.items():
            Path(folder.name, name).parent.mkdir(exist_ok=True)
            Path(folder.name, name).write_text(text)
        return Path(shutil.copy(MPICC, Path(folder.name, "bin/mpicc")))

    def test_profiling_libraries(self):
        settings = "PROFILE_INCPATHS=-Ihere PROFILE_PRELIB='-lone -ltwo' PROFILE_POSTLIB=-llast"
        wrapper = self.install({"lib/libtool.so": "x", "etc/other.conf": settings})
        env = {"MPICC_PROFILE": "tool"}
        self.assertEqual(shown("-show", wrapper=wrapper, env=env)[-2:], ["-ltool", LIBRARY])
        for name in "other", wrapper.parents[1] / "etc/other":
            words = shown("-show", f"-profile={name}", wrapper=wrapper, env=env)
            self.assertEqual((words[1], words[-4:]), ("-Ihere", ["-lone", "-ltwo", LIBRARY, "-llast"]))
        self.assertIn("no profiling library: none", run(wrapper, "-show", "-profile=none").stderr)

    def test_configurations(self):
        wrapper = self.install({"etc/mpicc-site.conf": "CC='mine -O9'"})
        self.assertEqual(shown("-show", "-config=site", wrapper=wrapper)[:2], ["mine", "-O9"])
        self.assertEqual(shown("-show", wrapper=wrapper, env={"MPICH_CC": "site"})[:2], ["mine", "-O9"])
        self.assertIn("mpicc-none.conf", run(wrapper, "-config=none", check=False).stderr)

    def test_mpichs_other_options_do_not_reach_the_compiler(self):
        self.assertEqual(shown("-show", "-echo", "-static-mpi"), shown("-show"))
        self.assertEqual(shown("-show", "-nativelinking"), shown("-compile-info"))
        self.assertIn("-profile=", run(MPICC, "-help").stdout)

    def test_a_wrapper_that_is_its_own_compiler_stops(self):
        for compiler in MPICC, f"env {MPICC}":
            result = run(MPICC, "a.c", env={"MPICH_CC": compiler}, check=False)
            self.assertEqual(result.returncode, 1)
            self.assertIn("set MPICH_CC to a real compiler", result.stderr)

    def test_the_status_is_the_compilers(self):
        self.assertEqual(run(MPICC, "-cc=false", "a.c", check=False).returncode, 1)
