"""Sends that outlive their communicator, their receiver or their time limit."""

import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor

from harness import MPIEXEC, program, run

LAYOUTS = [{}, {"TERN_CMA": 0}, {"TERN_NO_LOCAL": 1}]


def run_case(name, ranks, settings):
    with tempfile.TemporaryDirectory() as folder:
        run(MPIEXEC, "-wdir", folder, "-n", ranks, program("outliving"), name, env=settings, timeout=60)


def run_everywhere(name, ranks, **settings):
    with ThreadPoolExecutor(len(LAYOUTS)) as pool:
        list(pool.map(lambda layout: run_case(name, ranks, layout | settings), LAYOUTS))


class Outliving(unittest.TestCase):
    def test_a_cancel_tells_the_truth_after_the_receiver_has_gone(self):
        for name in "cancel_after_free", "cancel_after_session", "cancel_between_sessions":
            with self.subTest(name):
                run_everywhere(name, 2)

    def test_the_same_for_a_receiver_in_another_job(self):
        for name in "cancel_after_child_finalized", "cancel_after_child_freed":
            with self.subTest(name):
                run_everywhere(name, 1)

    def test_buffered_sends_outlive_an_intercommunicator(self):
        run_everywhere("buffered_after_free", 1)

    def test_a_failed_send_never_delivers_later_contents(self):
        run_everywhere("time_limit", 2, TERN_PROGRESS_TIMEOUT=1)
