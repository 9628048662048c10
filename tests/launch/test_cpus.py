"""Where ranks run, and what they know of the CPUs: real ones, and those of TERN_PRETEND_TOPOLOGY."""

import ctypes.util
import os
import re
import shlex
import sys
import unittest
from pathlib import Path

from harness import ABIS, MPIEXEC, SUFFIXES, run
from launching import ACTOR, PLACE, RANK, REMOTE, LaunchTest, column, mpiexec, places, read_pids, started

CPUS = sorted(os.sched_getaffinity(0))
COUNTER = RANK.with_name("cpus" + SUFFIXES[ABIS[0]])
SHOW_CPUS = ["sed", "-n", "s/Cpus_allowed_list:.//p", "/proc/self/status"]
ON_ONE_CPU = ["taskset", "-c", CPUS[0]]

needs_hwloc = unittest.skipUnless(ctypes.util.find_library("hwloc"), "needs hwloc")
needs_two_cpus = unittest.skipUnless(len(CPUS) >= 2, "needs two CPUs")


def pretending(machine, **more):
    return {"TERN_PRETEND_TOPOLOGY": machine, **more}


def bindings(machine, *flags, **more):
    """Each rank's CPUs on that machine, or None where it is not bound."""
    report = mpiexec("-report-bindings", *flags, "true", env=pretending(machine, **more)).stderr
    found = re.findall(r"rank (\d+) on \S+ is (?:bound to CPUs (\S+)|not bound)", report)
    return [cpus or None for _, cpus in sorted(found, key=lambda pair: int(pair[0]))]


def oversubscribed(*command, **options):
    """For algorithms and for waits, which all ranks must see alike."""
    (line,) = set(run(*command, **options).stdout.splitlines())
    return tuple(word == "1" for word in line.split())


@needs_hwloc
class Pretending(LaunchTest):
    def test_rank_i_is_on_core_i_of_its_node(self):
        machine = "pack:2 numa:2 l3:2 core:1 pu:2"
        rows = places(mpiexec("-n", 6, PLACE, env=pretending(machine)))
        self.assertEqual(column(rows, "l3"), [0, 1, 2, 3, 4, 5])
        self.assertEqual(column(rows, "numa"), [0, 0, 1, 1, 2, 2])
        self.assertEqual(column(rows, "package"), [0, 0, 0, 0, 1, 1])
        rows = places(mpiexec("-n", 6, PLACE, env=pretending(machine, TERN_PRETEND_NODES=2)))
        self.assertEqual(column(rows, "l3"), [0, 1, 2, 0, 1, 2])

    def test_algorithms_follow_it_and_waits_do_not(self):
        job = [*ON_ONE_CPU, MPIEXEC, "-n", 4, COUNTER]
        self.assertEqual(oversubscribed(*job, env=pretending("core:4 pu:1")), (False, True))
        self.assertEqual(oversubscribed(*job, env=pretending("core:3 pu:1")), (True, True))
        two_nodes = pretending("core:2 pu:1", TERN_PRETEND_NODES=2)
        self.assertEqual(oversubscribed(*job, env=two_nodes), (False, True))

    def test_binding_goes_past_1024_cpus_and_to_other_hosts(self):
        flags = [*REMOTE, "-hosts", "a:2", "-bind-to", "socket"]
        self.assertEqual(bindings("pack:2 core:750 pu:1", *flags), ["0-749", "750-1499"])

    def test_the_universe_is_that_machine(self):
        self.assertIn("universe 24,", mpiexec(RANK, "describe", env=pretending("core:12 pu:2")).stdout)

    def test_a_bad_description(self):
        result = mpiexec("true", env=pretending("pack:two"), check=False)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("TERN_PRETEND_TOPOLOGY=pack:two is no synthetic description", result.stderr)


@needs_hwloc
class Slices(LaunchTest):
    def test_they_are_equal_and_of_whole_cores(self):
        machine = "pack:2 core:4 pu:2"
        self.assertEqual(bindings(machine, "-n", 2), ["0-7", "8-15"])
        self.assertEqual(bindings(machine, "-n", 3), ["0-3", "4-7", "10-13"])
        self.assertEqual(bindings(machine, "-n", 16), [str(cpu) for cpu in range(16)])

    def test_they_follow_the_tree_and_not_the_numbers(self):
        machine = "pack:2 core:2 pu:2(indexes=0,4,2,6,1,5,3,7)"
        self.assertEqual(bindings(machine, "-n", 2), ["0,2,4,6", "1,3,5,7"])
        self.assertEqual(bindings(machine, "-n", 4), ["0,4", "2,6", "1,5", "3,7"])

    def test_each_host_has_its_own(self):
        flags = [*REMOTE, "-hosts", "a:2,b:1", "-map-by", "slot"]
        self.assertEqual(bindings("core:4 pu:1", *flags), ["0-1", "2-3", None])

    def test_when_there_are_none(self):
        for flags in ["-n", 1], ["-n", 5], ["-n", 2, "-bind-to", "none"]:
            self.assertEqual(bindings("core:4 pu:1", *flags), [None] * flags[1])


@needs_two_cpus
class DefaultBinding(LaunchTest):
    def setUp(self):
        super().setUp()
        self.on_two_cpus = ["taskset", "-c", f"{CPUS[0]},{CPUS[1]}", MPIEXEC]
        self.both = run(*self.on_two_cpus, *SHOW_CPUS).stdout

    def test_ranks_get_a_cpu_each(self):
        lines = run(*self.on_two_cpus, "-n", 2, *SHOW_CPUS).stdout.split()
        self.assertEqual(sorted(map(int, lines)), CPUS[:2])

    @unittest.skipUnless(os.path.exists("/proc/self/numa_maps"), "needs a kernel with NUMA")
    def test_a_ranks_inbox_is_on_its_numa_node(self):
        with started("-n", 2, RANK, "wait", command=self.on_two_cpus) as job:
            for pid in read_pids(job, 2):
                self.assertRegex(Path(f"/proc/{pid}/numa_maps").read_text(), r"prefer:\d+ file=/memfd:tern")

    def test_spawned_ranks_get_all(self):
        child = self.write("child", f"#!/bin/sh\n{shlex.join(SHOW_CPUS)} >>cpus; exec {ACTOR}\n")
        child.chmod(0o755)
        run(*self.on_two_cpus, "-n", 2, ACTOR, f"try-spawn={child}", cwd=self.folder)
        self.assertEqual(set((self.folder / "cpus").read_text().split()), {self.both.strip()})

    @unittest.skipUnless(os.path.exists("/proc/self/schedstat"), "needs the scheduler's statistics")
    def test_a_rank_that_has_to_share_its_cpu_is_unbound(self):
        """Two processes below each rank compete until they may use both CPUs."""
        spin = "import os\nwhile len(os.sched_getaffinity(0)) < 2: pass"
        script = '"$0" -Sc "$1" & "$0" -Sc "$1"; wait'
        job = ["-report-bindings", "-n", 2, "sh", "-c", script, sys.executable, spin]
        self.assertEqual(run(*self.on_two_cpus, *job).stderr.count("is no longer bound"), 2)


@needs_two_cpus
class Counting(LaunchTest):
    def apart(self, *wrapper):
        """Two ranks, which a wrapper binds to a CPU each."""
        return [word for cpu in CPUS[:2] for word in (":", *wrapper, "taskset", "-c", cpu, COUNTER)][1:]

    def test_the_ranks_own_masks_count_and_not_the_launchers(self):
        self.assertEqual(oversubscribed(*ON_ONE_CPU, MPIEXEC, *self.apart()), (False, False))
        self.assertEqual(oversubscribed(MPIEXEC, "-n", 2, *ON_ONE_CPU, COUNTER), (True, True))

    def test_ranks_of_other_nodes_on_this_host_count(self):
        env = {"TERN_NO_LOCAL": 1}
        self.assertEqual(oversubscribed(MPIEXEC, *self.apart(), env=env), (False, False))
        self.assertEqual(oversubscribed(*ON_ONE_CPU, MPIEXEC, "-n", 2, COUNTER, env=env), (True, True))

    def test_a_quota_limits_those_who_share_it(self):
        if run("unshare", "-rm", "true", check=False).returncode:
            self.skipTest("needs a mount namespace")
        for name in "01":
            (self.folder / name / "cpu").mkdir(parents=True)
            self.write(f"{name}/cpu/cpu.cfs_quota_us", "100000\n")
            self.write(f"{name}/cpu/cpu.cfs_period_us", "100000\n")
            self.write(f"{name}/cpu.max", "100000 100000\n")
        for group, expected in ("$PMI_RANK", False), ("0", True):
            script = f'mount --bind {group} /sys/fs/cgroup && exec "$@"'
            job = [MPIEXEC, *self.apart("unshare", "-rm", "sh", "-c", script, "sh")]
            self.assertEqual(oversubscribed(*job, cwd=self.folder), (expected, expected))

    def test_a_bound_rank_knows_its_place(self):
        (row,) = places(mpiexec("taskset", "-c", CPUS[1], PLACE))
        siblings = Path(f"/sys/devices/system/cpu/cpu{CPUS[1]}/topology/core_siblings_list").read_text()
        self.assertEqual(row["package"], int(re.match(r"\d+", siblings)[0]))
