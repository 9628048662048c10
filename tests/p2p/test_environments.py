"""Messages on unfriendly machines, under settings good and bad, and after a rank has died."""

import ctypes.util
import os
import shutil
import signal
import tempfile
import unittest
from pathlib import Path

from harness import MPIEXEC, PREFIX, program, run

EXIT_SKIPPED = 77
EXIT_USED_CMA = 42
UNSHARE = ["unshare"] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
# The leak checker stops a process by ptrace, which the restrictions here forbid.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


def traffic(*restrictions, ranks=4, flags=(), around_rank=()):
    return [MPIEXEC, *flags, "-n", ranks, *around_rank, program("random"), 7, 6, *restrictions]


def after(script):
    """Words that run a shell command, and then the command that follows them."""
    return ["sh", "-c", script + ' && exec "$@"', "sh"]


class Case(unittest.TestCase):
    def require(self, *wrapper):
        """Returns the wrapper, or skips the test if it cannot run on this machine."""
        if not shutil.which(wrapper[0]):
            self.skipTest(f"{wrapper[0]} is not installed")
        trial = run(*wrapper, "true", check=False)
        if trial.returncode != 0:
            self.skipTest(trial.stderr.strip())
        return wrapper

    def assert_silent(self, *command, **options):
        result = run(*command, check=False, **options)
        if result.returncode == EXIT_SKIPPED:
            self.skipTest(result.stderr.strip())
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, ""))


class UnfriendlyMachines(Case):
    def test_a_tiny_dev_shm(self):
        mount = after("mount -t tmpfs -o size=64k tmpfs /dev/shm")
        self.assert_silent(*self.require(*UNSHARE, "--mount", *mount), *traffic())

    def test_no_network_and_a_host_name_that_does_not_resolve(self):
        rename = after("hostname nowhere.invalid")
        self.assert_silent(*self.require(*UNSHARE, "--uts", "--net", *rename), *traffic())

    def test_few_file_descriptors(self):
        self.assert_silent(*after("ulimit -n 64"), *traffic(ranks=16))

    def test_a_pid_namespace_for_each_rank(self):
        # Without random addresses, all ranks have one pid and one layout: a wrong copy would not even fail.
        separate = self.require(*UNSHARE, "--pid", "--fork", "--kill-child", "--mount-proc", "setarch", "-R")
        self.assert_silent(*traffic(around_rank=separate), env=NO_LEAK_CHECK)

    def test_cross_memory_attach_is_denied(self):
        for restriction in ["deny-cma", "deny-cma-writes", "deny-cma-odd"]:
            for ranks in [2, 5]:
                with self.subTest(restriction=restriction, ranks=ranks):
                    self.assert_silent(*traffic(restriction, ranks=ranks))

    def run_as_plain_user(self, *restrictions):
        if os.geteuid() != 0:
            self.assert_silent(*traffic(*restrictions), env=NO_LEAK_CHECK)
            return
        nobody = self.require("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
        with tempfile.TemporaryDirectory() as folder:  # the build tree may be closed to other users
            Path(folder).chmod(0o755)
            for file in [MPIEXEC, program("random"), *PREFIX.glob("lib/libmpi*.so.*")]:
                shutil.copy(file, folder, follow_symlinks=file.resolve().parent != file.parent)
            command = ["./mpiexec", "-n", 4, f"./{program('random').name}", 7, 6, *restrictions]
            self.assert_silent(
                *nobody, *command, cwd=folder, env={"LD_LIBRARY_PATH": folder, **NO_LEAK_CHECK}
            )

    def test_a_user_who_is_not_root(self):
        self.run_as_plain_user()

    def test_ranks_that_are_not_dumpable(self):
        self.run_as_plain_user("not-dumpable")


class Settings(Case):
    def uses_cma(self, **settings):
        status = run(*traffic("trap-cma", ranks=2), env=settings, check=False).returncode
        if status == EXIT_SKIPPED:
            self.skipTest("this system has no seccomp filters")
        self.assertIn(status, [0, EXIT_USED_CMA])
        return status == EXIT_USED_CMA

    def test_a_setting_answers_to_both_names_and_terns_own_wins(self):
        self.assertTrue(self.uses_cma())
        self.assertFalse(self.uses_cma(TERN_CMA="0"))
        self.assertFalse(self.uses_cma(MPIR_CVAR_CH4_CMA_ENABLE="false"))
        self.assertFalse(self.uses_cma(MPICH_CH4_CMA_ENABLE="1", MPIR_CVAR_CH4_CMA_ENABLE="OFF"))
        self.assertTrue(self.uses_cma(MPIR_CVAR_CH4_CMA_ENABLE="0", TERN_CMA="yes"))

    def warning_for(self, **settings):
        lines = run(*traffic(), env=settings).stderr.splitlines()
        self.assertEqual(len(lines), 1, lines)
        return lines[0]

    def test_a_bad_value_is_reported_once(self):
        self.assertRegex(self.warning_for(TERN_RING_BUDGET="-1"), r"TERN_RING_BUDGET=-1 .* from 0 to \d+")
        self.assertRegex(self.warning_for(TERN_CMA_THRESHOLD="12kg"), r"TERN_CMA_THRESHOLD=12kg .* number")
        self.assertRegex(self.warning_for(MPIR_CVAR_CH4_CMA_ENABLE="maybe"), r"CMA_ENABLE=maybe .* yes no")

    def test_a_misspelt_name_gets_the_nearest(self):
        self.assertRegex(self.warning_for(TERN_RING_BUGDET="4"), r"TERN_RING_BUGDET .* TERN_RING_BUDGET")

    def reports_non_temporal_copies(self, topology, **settings):
        machine = {"HWLOC_SYNTHETIC": topology, "HWLOC_THISSYSTEM": 1, "TERN_VERBOSE": 1}
        result = run(*traffic(ranks=2, flags=["--bind-to", "core"]), env={**machine, **settings})
        return "non-temporal copies to rank 1" in result.stderr

    @unittest.skipUnless(ctypes.util.find_library("hwloc"), "hwloc is not installed")
    @unittest.skipUnless({0, 1} <= os.sched_getaffinity(0), "needs CPUs 0 and 1")
    def test_copies_between_numa_nodes_are_non_temporal(self):
        apart, together = "numa:2 core:1 pu:1", "numa:1 core:2 pu:1"
        self.assertTrue(self.reports_non_temporal_copies(apart))
        self.assertTrue(self.reports_non_temporal_copies(apart, TERN_CMA=0))
        self.assertFalse(self.reports_non_temporal_copies(apart, MPIR_CVAR_CH4_SHM_POSIX_TOPO_ENABLE=0))
        self.assertFalse(self.reports_non_temporal_copies(together))


class FailedPeers(unittest.TestCase):
    def test_survivors_get_errors_and_go_on(self):
        result = run(MPIEXEC, "-disable-auto-cleanup", "-n", 3, program("survivors"), check=False)
        self.assertEqual(
            sorted(result.stdout.splitlines()), ["rank 0 survived", "rank 1 survived"], result.stderr
        )
        self.assertEqual(result.returncode, 128 + signal.SIGKILL)
