"""How jobs end. Ranks that are not at fault wait for ever, so a job that ends at all was ended by mpiexec."""

import os
import select
import signal
import sys
import time

from launching import (
    HOST,
    PATIENCE,
    RANK,
    SIGNAL_PRINTER,
    LaunchTest,
    all_ending,
    mpiexec,
    read_pids,
    read_until,
    started,
    sums,
)


class Failures(LaunchTest):
    def test_a_crash(self):
        result = self.assert_ends(
            ["-n", 3, RANK, "signal", 1, 11], 139, f"rank 1 on {HOST}", "signal 11 (Segm"
        )
        self.assertEqual(result.stdout.count("is process"), 3)

    def test_an_abort_loses_no_output(self):
        result = self.assert_ends(["-n", 3, RANK, "abort", 2, 7], 7, f"rank 2 on {HOST} aborted", "code 7")
        self.assertEqual((result.stdout.count("is process"), result.stdout.count("last words")), (3, 1))

    def test_an_exit_handler_does_not_change_an_aborts_status(self):
        self.assert_ends(["-n", 2, RANK, "abort-and-exit", 1, 7], 7, "rank 1", "aborted")

    def test_abort_codes_that_do_not_fit(self):
        self.assert_ends([RANK, "abort", 0, 256], 1, "code 256")
        self.assert_ends([RANK, "abort", 0, -1], 255, "code -1")
        self.assert_ends([RANK, "abort", 0, 0], 0, "code 0")

    def test_leaving_without_finalizing(self):
        self.assert_ends(["-n", 2, RANK, "leave", 1, 5], 5, "rank 1", "status 5 without calling MPI_Finalize")
        self.assert_ends(["-n", 2, RANK, "leave", 0, 0], 1, "rank 0", "status 0 without calling MPI_Finalize")

    def test_leaving_without_initializing(self):
        self.assert_ends([RANK, "sum", ":", "true"], 1, "rank 1", "without calling MPI_Init")
        self.assert_ends([RANK, "sum", ":", "sh", "-c", "exit 3"], 3, "rank 1", "exited with status 3")

    def after_a_failure(self, command):
        """Rank 0 runs the command once mpiexec has reaped rank 1, which fails."""
        os.mkfifo(self.folder / "pid")
        later = f"read pid <pid; while kill -0 $pid 2>&-; do sleep 0.01; done; {command}"
        words = ["sh", "-c", later, ":", "sh", "-c", "echo $$ >pid; exit 3"]
        return self.assert_ends(words, 3, "rank 1", "exited with status 3", cwd=self.folder)

    def test_commands_without_mpi_outlive_one_that_fails(self):
        self.assertEqual(self.after_a_failure("sleep 0.3; echo done; exit 4").stdout, "done\n")

    def test_an_earlier_failure_ends_the_job_once_a_rank_starts_mpi(self):
        self.after_a_failure(f"exec {RANK} sum")

    def test_a_signal_ends_commands_without_mpi_too(self):
        self.assert_ends(["sleep", 1000, ":", "sh", "-c", "kill -9 $$"], 137, "rank 1", "signal 9")

    def test_a_status_after_finalizing_ends_nobody(self):
        result = mpiexec("-print-all-exitcodes", "-n", 3, RANK, "finish", 1, 4, check=False)
        self.assertEqual((result.returncode, sorted(result.stdout.splitlines())), (4, sums(3)))
        self.assertEqual(result.stderr, "mpiexec: exit codes by rank: 0 4 0\n")

    def test_finalizing_at_exit(self):
        self.assertEqual(mpiexec("-n", 2, RANK, "late").stderr, "")

    def test_a_program_that_cannot_run_gets_one_message(self):
        result = self.assert_ends(["-n", 8, "no-such-program"], 127, "no-such-program", "PATH")
        self.assertEqual(len(result.stderr.splitlines()), 1)
        self.assert_ends(["sleep", 1000, ":", self.write("text", "")], 126, "text", "Permission denied")
        self.assert_ends([self.folder], 126, "Is a directory")
        script = self.write("script", "#!/no/such/shell\n")
        script.chmod(0o755)
        self.assert_ends(["-n", 2, script], 127, "interpreter")

    def test_the_time_limit(self):
        self.assert_ends(["-n", 2, "sleep", 1000], 124, "time limit", env={"MPIEXEC_TIMEOUT": 1})

    def test_a_stop_does_not_count_toward_the_time_limit(self):
        with started("-timeout", 2, "sh", "-c", "echo ready; read go") as job:
            read_until(job.stdout, b"ready")
            job.send_signal(signal.SIGSTOP)
            time.sleep(2.1)
            job.send_signal(signal.SIGCONT)
            job.stdin.write(b"go\n")
            self.assertEqual(job.wait(PATIENCE), 0)

    def test_survivors_go_on_when_asked(self):
        words = ["-disable-auto-cleanup", "-n", 2, RANK, "outlive", 1]
        result = self.assert_ends(words, 128 + signal.SIGKILL, "rank 1", "signal 9")
        self.assertEqual(result.stdout, "rank 0 goes on after an error\n")

    def test_garbage_for_pmi(self):
        for text in ("hello", "cmd=dance", "cmd=tern_request rank=9", "x" * 5000):
            script = f"echo {text} >&$PMI_FD; exec sleep 1000"
            self.assert_refused(["bash", "-c", script], "rank 0", "no PMI-1 request")


class Signals(LaunchTest):
    def test_they_are_passed_on(self):
        with started("-n", 2, sys.executable, "-Suc", SIGNAL_PRINTER) as job:
            read_until(job.stdout, b"ready", 2)
            for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM):
                job.send_signal(number)
                read_until(job.stdout, b"got %d" % number, 2)
            self.assertEqual(job.wait(PATIENCE), 0)

    def test_suspending_stops_mpiexec_too(self):
        with started(sys.executable, "-Suc", SIGNAL_PRINTER) as job:
            read_until(job.stdout, b"ready")
            job.send_signal(signal.SIGTSTP)
            self.assertTrue(os.WIFSTOPPED(os.waitpid(job.pid, os.WUNTRACED)[1]))
            job.send_signal(signal.SIGCONT)
            read_until(job.stdout, b"got %d" % signal.SIGCONT)

    def test_a_stopped_rank_ends_too(self):
        with started("sh", "-c", "echo $$; exec sleep 1000") as job:
            os.kill(read_pids(job, 1)[0], signal.SIGSTOP)
            job.send_signal(signal.SIGTERM)
            self.assertEqual(job.wait(PATIENCE), 128 + signal.SIGTERM)

    def test_a_rank_killed_from_outside(self):
        with started("-n", 3, RANK, "wait") as job:
            pids = read_pids(job, 3)
            with all_ending(pids):
                os.kill(pids[0], signal.SIGKILL)
                self.assertEqual(job.wait(PATIENCE), 128 + signal.SIGKILL)

    def test_a_second_interrupt_kills(self):
        with (
            started("sh", "-c", "trap '' INT; echo $$; exec sleep 1000") as job,
            all_ending(read_pids(job, 1)),
        ):
            while job.poll() is None:
                job.send_signal(signal.SIGINT)
                select.select([job.stderr], [], [], 0.1)
            self.assertEqual(job.returncode, 128 + signal.SIGINT)

    def test_nothing_outlives_a_killed_mpiexec(self):
        direct = [RANK, "wait"]
        behind_a_shell = ["sh", "-c", f"sleep 1000 & echo $!; {RANK} wait; true"]
        in_another_group = ["sh", "-c", f"setsid {RANK} wait; true"]
        words = [*direct, ":", *behind_a_shell, ":", *in_another_group]
        with started(*words, cwd=self.folder) as job, all_ending(read_pids(job, 4)):
            job.kill()
        self.assertEqual(list(self.folder.iterdir()), [])
