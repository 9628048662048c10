"""Ranks that are scripts: MPI programs in a row, wrappers that close descriptors, and children that stay."""

import os
import select
import sys

from harness import ABIS, SUFFIXES
from launching import (
    ACTOR,
    PATIENCE,
    PLACE,
    RANK,
    REMOTE,
    LaunchTest,
    all_ending,
    mpiexec,
    places,
    read_pids,
    started,
    sums,
)

LAYOUTS = [
    ["-n", 3],
    ["-n", 3, "-x", "TERN_NO_LOCAL=1"],
    [*REMOTE, "-hosts", "a:2,localhost", "-iface", "lo"],
]
CLOSING = f"{sys.executable} -Sc 'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))'"

REUSING = """
import os, socket, subprocess, sys
numbers = [int(os.environ["TERN_JOB_" + name].split(":")[0]) for name in ("CHANNEL", "SEGMENT", "LIFELINE")]
own, other = socket.socketpair()
for number in numbers:
    os.dup2(own.fileno(), number)
subprocess.run(sys.argv[1:], pass_fds=numbers, check=True)
own.send(b"untouched")
assert other.recv(99) == b"untouched"
"""


def agreed(values, size=3):
    return sorted(f"{value}: {value} and {value * size}" for value in values for _ in range(size))


def lines(*words, **options):
    return sorted(mpiexec(*words, **options).stdout.splitlines())


class InARow(LaunchTest):
    def test_each_has_its_own_data(self):
        programs = [RANK.with_name("rank" + SUFFIXES[abi]) for abi in ABIS]
        script = " && ".join(f"{programs[value % len(programs)]} agree {value}" for value in range(1, 5))
        for layout in LAYOUTS:
            self.assertEqual(lines(*layout, "sh", "-c", script), agreed(range(1, 5)))

    def test_each_is_a_job_with_its_own_id_and_memory(self):
        rows = places(mpiexec("-n", 2, "sh", "-c", f"{PLACE}; {PLACE}; {PLACE}"))
        jobs = [(row["id"], row["segment"]) for row in rows]
        self.assertEqual([len(set(column)) for column in (jobs, *zip(*jobs))], [3, 3, 3])

    def test_a_rank_that_is_a_whole_program_ahead(self):
        os.mkfifo(self.folder / "go")
        ahead = f"{RANK} session; echo >go; {RANK} agree 5"
        behind = f"read go <go; {RANK} session; {RANK} agree 5"
        self.assertEqual(lines("sh", "-c", ahead, ":", "sh", "-c", behind, cwd=self.folder), agreed([5], 2))

    def test_a_program_that_becomes_the_next(self):
        self.assertEqual(lines("-n", 3, RANK, "exec"), agreed([7]))

    def test_mpiexec_keeps_nothing_of_those_that_have_ended(self):
        count = "[ $PMI_RANK = 1 ] || grep -c memfd:tern /proc/$PPID/maps"
        script = f"for i in 1 2 3 4; do {RANK} stuck -1; done; {count}"
        self.assertEqual(lines("-n", 2, "sh", "-c", script), ["1"])

    def test_a_later_one_spawns(self):
        script = f"{RANK} stuck -1 && {ACTOR} try-spawn={ACTOR}"
        self.assertEqual(lines("sh", "-c", script), lines(ACTOR, f"try-spawn={ACTOR}"))

    def test_a_rank_that_runs_fewer(self):
        for ending, status in ("true", 1), ("exit 5", 5):
            words = ["sh", "-c", f"{RANK} sum; {RANK} sum", ":", "sh", "-c", f"{RANK} sum; {ending}"]
            self.assert_ends(words, status, "rank 1", "its MPI program number 2")

    def test_a_script_that_goes_on_after_a_crash(self):
        words = ["-n", 2, "sh", "-c", f"{RANK} signal 1 9; {RANK} sum"]
        self.assertNotIn("sum", self.assert_ends(words, 1, "rank 1", "has not called MPI_Finalize").stdout)

    def test_an_abort_ends_the_script(self):
        script = f"{RANK} sum; {RANK} abort 0 7; {RANK} agree 1"
        self.assertNotIn("and", self.assert_ends(["-n", 2, "sh", "-c", script], 7, "aborted").stdout)

    def test_a_job_of_one_goes_on_after_a_crash(self):
        result = mpiexec("sh", "-c", f"{RANK} signal 0 9; {RANK} sum", check=False)
        self.assertIn(sums(1)[0], result.stdout)

    def test_deadlocks(self):
        in_the_second = [*LAYOUTS[1], "sh", "-c", f"{RANK} sum; {RANK} stuck 1"]
        left_behind = ["sh", "-c", f"{RANK} session; {RANK} sum", ":", RANK, "stuck", 1]
        for words in in_the_second, left_behind:
            result = mpiexec(*words, check=False)
            self.assertEqual(result.returncode, 125, result.stderr)
            self.assertRegex(result.stderr, "rank 1 in MPI_Recv")


class Wrappers(LaunchTest):
    def test_closed_descriptors(self):
        script = f"{CLOSING} {RANK} agree 1 && {RANK} agree 2 && {CLOSING} {RANK} agree 3"
        for layout in LAYOUTS:
            self.assertEqual(lines(*layout, "sh", "-c", script), agreed([1, 2, 3]))

    def test_closed_in_some_ranks_only(self):
        words = ["-n", 2, RANK, "agree", 1, ":", "sh", "-c", f"{CLOSING} {RANK} agree 1"]
        self.assertEqual(lines(*words), agreed([1]))

    def test_reused_descriptors(self):
        self.assertEqual(lines("-n", 3, sys.executable, "-Sc", REUSING, RANK, "agree", 1), agreed([1]))

    def test_a_child_of_a_later_program_is_a_job_of_its_own(self):
        for has_early_environment in 0, 1:
            script = f"{RANK} stuck -1; {RANK} child {has_early_environment}"
            self.assertEqual(lines("-n", 2, "sh", "-c", script), sorted(sums(1) * 2 + sums(2)))

    def test_such_a_program_dies_with_mpiexec(self):
        with (
            started("-n", 2, "sh", "-c", f"{CLOSING} setsid {RANK} wait") as job,
            all_ending(read_pids(job, 2)),
        ):
            job.kill()


class Children(LaunchTest):
    def test_one_that_still_writes_outlives_a_successful_job(self):
        for name in "go", "done":
            os.mkfifo(self.folder / name)
        script = "(read go <go; echo late && echo late >&2 && echo alive >done) & echo early"
        for flags, expected in ([], "early\nlate\n"), ([*REMOTE, "-hosts", "a"], "early\n"):
            with (self.folder / "out").open("w+") as out:
                with started(*flags, "sh", "-c", script, stdout=out, cwd=self.folder) as job:
                    self.assertEqual((job.wait(PATIENCE), job.stderr.read()), (0, b""))
                self.assertEqual(self.release_child(), b"alive\n")
                self.await_text(self.folder / "out", expected)

    def test_one_that_has_let_go_of_the_pipes_does_too(self):
        for name in "go", "done":
            os.mkfifo(self.folder / name)
        mpiexec("sh", "-c", "(read go <go; echo alive >done) >&- 2>&- &", cwd=self.folder)
        self.assertEqual(self.release_child(), b"alive\n")

    def test_one_outlives_a_status_after_finalizing(self):
        for name in "go", "done":
            os.mkfifo(self.folder / name)
        script = f"(read go <go; echo alive >done) >&- 2>&- & exec {RANK} finish 0 3"
        self.assertEqual(mpiexec("sh", "-c", script, cwd=self.folder, check=False).returncode, 3)
        self.assertEqual(self.release_child(), b"alive\n")

    def release_child(self):
        with open(self.folder / "done", "r+b", 0) as done, open(self.folder / "go", "r+b", 0) as go:
            go.write(b"\n")
            return done.read(99) if select.select([done], [], [], PATIENCE)[0] else None

    def await_text(self, path, text):
        for _ in range(PATIENCE * 100):
            if path.read_text() == text:
                return
            select.select([], [], [], 0.01)
        self.assertEqual(path.read_text(), text)
