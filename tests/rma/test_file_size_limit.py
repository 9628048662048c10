"""Shared memory counts as a file under `ulimit -f`."""

import resource
import unittest

from harness import MPIEXEC, program, run


def run_limited(limit, **options):
    return run(
        MPIEXEC,
        "-n",
        "2",
        program("failures"),
        "the_file_size_limit_is_named",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        **options,
    )


class FileSizeLimit(unittest.TestCase):
    def test_a_window_that_does_not_fit_is_an_error_and_freed_ones_make_room(self):
        self.assertEqual(run_limited(64 << 20).stderr, "")

    def test_a_job_that_cannot_start_says_why(self):
        for limit in (0, 1 << 20):
            result = run_limited(limit, check=False)
            self.assertEqual(result.returncode, 1)
            self.assertIn("ulimit -f", result.stderr)
