"""Tern's programs under other MPIs' launchers, and MPICH's programs under Tern's, on one host."""

import os

import cluster
import packages
from harness import SOURCE, run
from launching import ACTOR, PLACE, RANK, LaunchTest, column, mpiexec, places, sums

MPICH = packages.conda("mpich=5.0")
OPEN_MPI = packages.conda("openmpi=5.0")
cluster.isolate(__name__)


class UnderHydra(LaunchTest):
    command = (MPICH / "bin" / "mpiexec",)
    name = "Hydra, by PMI-1"
    kept_output = "last words"

    def launch(self, *words, **options):
        return run(*self.command, *words, **options)

    def test_a_job(self):
        result = self.launch("-n", 3, RANK, "sum", env={"TERN_VERBOSE": 1, "TERN_VERBOS": 1})
        self.assertEqual(sorted(result.stdout.splitlines()), sums(3))
        self.assertIn(f"launcher: {self.name};", result.stderr)
        self.assertEqual(result.stderr.count("TERN_VERBOS is not a setting"), 1)

    def test_several_programs(self):
        lines = sorted(
            self.launch("-n", 1, RANK, "describe", ":", "-n", 1, RANK, "describe").stdout.splitlines()
        )
        self.assertEqual([line.split(",")[0] for line in lines], ["0: appnum 0", "1: appnum 1"])

    def test_spawning(self):
        steps = ("work", "disconnect")
        result = self.launch("-n", 2, ACTOR, "try-spawn=missing", "spawn=2", *steps, "--", *steps)
        refusal, *neighbors = sorted(result.stdout.splitlines(), reverse=True)
        self.assertIn("cannot run missing", refusal)
        self.assertEqual(neighbors, ["4 on this node"] * 2)

    def test_pretended_nodes(self):
        rows = places(self.launch("-n", 4, PLACE, env={"TERN_PRETEND_NODES": 2}))
        self.assertEqual(column(rows, "node"), [0, 0, 1, 1])
        self.assertEqual(len(set(column(rows, "secret"))), 1)
        for env in ({"TERN_PRETEND_NODES": 2}, {"MPIR_CVAR_NOLOCAL": 1}):
            self.assertEqual(sorted(self.launch("-n", 4, RANK, "sum", env=env).stdout.splitlines()), sums(4))

    def test_an_abort(self):
        result = self.launch("-n", 2, RANK, "abort", 1, 7, check=False)
        self.assertEqual(result.returncode, 7, result.stderr)
        self.assertIn(self.kept_output, result.stdout)

    def test_finalizing_at_exit(self):
        self.assertEqual(self.launch("-n", 2, RANK, "late").stderr, "")

    def test_a_program_that_a_rank_starts_is_a_job_of_its_own(self):
        for has_early_environment in (0, 1):
            result = self.launch("-n", 2, RANK, "child", has_early_environment)
            self.assertEqual(sorted(result.stdout.splitlines()), sorted(sums(1) * 2 + sums(2)))


class UnderHydraOnAPort(UnderHydra):
    command = (*UnderHydra.command, "-pmi-port")
    name = "PMI-1 on a port"


class UnderPrterun(UnderHydra):
    command = (OPEN_MPI / "bin" / "prterun", "--allow-run-as-root", "--map-by", ":OVERSUBSCRIBE")
    name = "prterun, by PMIx"
    kept_output = "rank 0 is process"  # it may drop a line that has no end


class MpichUnderTern(LaunchTest):
    def test_its_programs(self):
        os.environ["UCX_LOG_LEVEL"] = "error"  # it prints warnings on stdout
        program, lib = self.folder / "rank", MPICH / "lib"
        source = SOURCE / "tests" / "launch" / "rank.c"
        run(
            "cc",
            "-D_GNU_SOURCE",
            f"-I{MPICH}/include",
            source,
            f"-L{lib}",
            f"-Wl,-rpath,{lib}",
            "-lmpi",
            "-o",
            program,
        )
        self.assertIn(f"{lib}/libmpi.so", run("ldd", program).stdout)
        self.assertEqual(sorted(mpiexec("-n", 3, program, "sum").stdout.splitlines()), sums(3))
        across = mpiexec("-launcher", "fork", "-hosts", "a:2,b:2", program, "sum")
        self.assertEqual(sorted(across.stdout.splitlines()), sums(4))
        described = mpiexec("-usize", 5, "-memory-alloc-kinds", "mpi:alloc_mem", program, "describe").stdout
        self.assertEqual(described, "0: appnum 0, universe 5, errors fatal, kinds mpi,system,mpi:alloc_mem\n")
        self.assert_ends(["-n", 2, program, "abort", 1, 7], 7, "rank 1", "aborted")
        self.assert_ends(["-n", 2, program, "leave", 1, 0], 1, "rank 1", "without calling MPI_Finalize")
