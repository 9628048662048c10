"""Work on many requests grows in step with their number. Callgrind counts the instructions."""

import re
import unittest

from harness import program, run

FEW, MANY = 4000, 32000


def instructions(name, count):
    tool = ["valgrind", "--tool=callgrind", "--vgdb=no", "--callgrind-out-file=/dev/null"]
    return int(re.search(r"Collected : (\d+)", run(*tool, program("growth"), name, count).stderr)[1])


class Growth(unittest.TestCase):
    def test_nothing_is_quadratic(self):
        for name in "cancel_oldest_first", "test_all", "wildcards", "wildcards_behind_a_backlog":
            with self.subTest(name):
                self.assertLess(instructions(name, MANY) / instructions(name, FEW), 1.5 * MANY / FEW)
