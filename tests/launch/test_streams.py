"""Input and output, with the ranks on this host, and again with them behind a stand-in for ssh."""

import hashlib
import os
import pty
import random
import signal
import subprocess
import sys

from harness import MPIEXEC, run
from launching import (
    ACTOR,
    PATIENCE,
    RANK,
    REMOTE,
    LaunchTest,
    all_ending,
    mpiexec,
    read_pids,
    read_until,
    started,
)

LINES_IN_PIECES = """
import os
letter = b"abc"[int(os.environ["PMI_RANK"]):][:1]
for length in [10, 5000, 200000] * 5:
    for piece in (letter * length, letter, b"\\n"):
        os.write(1 + length // 5000 % 2, piece)
"""


class Local(LaunchTest):
    where = ()

    def test_input_and_output_are_whole(self):
        data = random.Random(1).randbytes(6 << 20)
        with started(*self.where, "-n", 3, "cat") as job:
            out, _ = job.communicate(data, timeout=PATIENCE)
        self.assertEqual(hashlib.md5(out).digest(), hashlib.md5(data).digest())

    def test_input_for_another_rank_or_none(self):
        self.assertEqual(
            mpiexec(*self.where, "-n", 2, "-l", "-stdin", 1, "cat", input="x\n").stdout, "[1] x\n"
        )
        self.assertEqual(mpiexec(*self.where, "-stdin", "none", "cat", input="x\n").stdout, "")

    def test_input_that_nobody_reads(self):
        with open("/dev/zero") as endless:
            self.assertEqual(mpiexec(*self.where, "-n", 2, "head", "-c", 1, stdin=endless).stdout, "\0")

    def test_lines_stay_whole(self):
        words = [*self.where, "-n", 3, sys.executable, "-Sc", LINES_IN_PIECES]
        with started(*words, stderr=subprocess.STDOUT) as job:
            lines = job.communicate(timeout=PATIENCE)[0].splitlines()
        got = sorted((bytes(set(line)), len(line)) for line in lines)
        self.assertEqual(
            got, sorted([(c, n + 1) for c in (b"a", b"b", b"c") for n in (10, 5000, 200000)] * 5)
        )

    def test_a_prompt_shows(self):
        with started(*self.where, "-n", 1, "-l", RANK, "ask") as job:
            self.assertEqual(read_until(job.stdout, b"? "), b"[0] Number? ")
            self.assertEqual(job.communicate(b"7\n", timeout=PATIENCE)[0], b"got 7\n")

    def test_a_closed_pipe_ends_the_job(self):
        with started(*self.where, "-n", 2, "yes") as job:
            read_until(job.stdout, b"y\n")
            job.stdout.close()
            self.assertEqual((job.wait(PATIENCE), job.stderr.read()), (128 + signal.SIGPIPE, b""))

    def test_a_terminal(self):
        outer, inner = pty.openpty()
        words = [*self.where, "-n", 2, "sh", "-c", 'read line && echo "got $line"; exec sleep 1000']
        streams = {"stdin": inner, "stdout": inner, "stderr": inner}
        with (
            open(outer, "r+b", 0) as terminal,
            started(*words, command=("setsid", "-c", MPIEXEC), **streams) as job,
        ):
            os.close(inner)
            terminal.write(b"this\n")
            read_until(terminal, b"got this")
            terminal.write(b"\x03")
            read_until(terminal, b"was killed by signal 2")
            self.assertEqual(job.wait(PATIENCE), 128 + signal.SIGINT)


class Remote(Local):
    where = (*REMOTE, "-hosts", "a,b")


class Merging(LaunchTest):
    def test_an_open_line_does_not_silence_the_others(self):
        pipe = self.folder / "pipe"
        os.mkfifo(pipe)
        first, second = "printf wait; exec sleep 1000", f"cat {pipe}; exec sleep 1000"
        with started("-l", "sh", "-c", first, ":", "sh", "-c", second) as job:
            self.assertEqual(read_until(job.stdout, b"wait"), b"[0] wait")
            pipe.write_text("line\n")
            self.assertEqual(read_until(job.stdout, b"line\n"), b"\n[1] line\n")

    def test_a_reader_that_has_stopped_does_not_block_signals(self):
        with started("-n", 2, "sh", "-c", "echo $$ >&2; read go; exec yes") as job:
            pids = [int(line) for line in read_until(job.stderr, b"\n", 1).split()]
            job.stdin.close()
            with all_ending(pids):
                read_until(job.stdout, b"y")
                job.terminate()
                self.assertEqual(job.wait(PATIENCE), 128 + signal.SIGTERM)

    def test_output_of_a_ranks_children_is_kept(self):
        script = "(while kill -0 $$ 2>/dev/null; do :; done; echo late) & echo early"
        self.assertEqual(mpiexec("sh", "-c", script).stdout, "early\nlate\n")

    def test_a_child_that_stays_ends_with_a_failed_job(self):
        with (
            started("sh", "-c", "sleep 1000 & echo $!; read go; false") as job,
            all_ending(read_pids(job, 1)),
        ):
            job.stdin.close()
            self.assertEqual(job.wait(PATIENCE), 1)

    def test_files_of_spawned_worlds_are_closed_and_keep_their_text(self):
        spawns = ["spawn=2", "disconnect"] * 30
        for name, count in ("out.%g.%r", 61), ("all.%r", 2):
            words = [
                "-outfile-pattern",
                self.folder / name,
                ACTOR,
                *spawns,
                "--",
                "system=echo x",
                "disconnect",
            ]
            run("sh", "-c", 'ulimit -n 64; exec "$@"', "sh", MPIEXEC, *words)
            files = list(self.folder.glob(name[:3] + "*"))
            self.assertEqual((len(files), sum(file.read_text().count("x\n") for file in files)), (count, 60))

    def test_files(self):
        patterns = ["-outfile-pattern", self.folder / "out.%r", "-errfile-pattern", self.folder / "100%%"]
        result = mpiexec(*patterns, "-n", 2, "sh", "-c", "echo $PMI_RANK; echo e >&2")
        self.assertEqual(result.stdout + result.stderr, "")
        files = {path.name: path.read_text() for path in self.folder.iterdir()}
        self.assertEqual(files, {"out.0": "0\n", "out.1": "1\n", "100%": "e\ne\n"})
        self.assert_refused(["-outfile-pattern", self.folder / "no" / "out", "true"], "no/out: No such file")
        self.assert_refused(["-outfile-pattern", "/dev/full", "echo"], "No space left")

    def test_closed_standard_streams(self):
        self.assertEqual(run("sh", "-c", '"$0" -n 2 "$1" sum <&- >&- 2>&-', MPIEXEC, RANK).returncode, 0)
