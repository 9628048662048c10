"""Debian's NetPIPE, which was built against Debian's MPICH, unchanged."""

import tempfile
import unittest
from pathlib import Path

import packages
from harness import ABIS
from prebuilt import run_on_tern

LARGEST = 1 << 20


@unittest.skipIf("mpich" not in ABIS, "it needs MPICH's ABI")
class NetPipe(unittest.TestCase):
    def netpipe(self, *options):
        """Returns what it printed, and the rows of its table."""
        program = packages.debian("netpipe-mpich2") / "usr/bin/NPmpich2"
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder) / "table"
            result = run_on_tern(2, program, "-n", 5, "-u", LARGEST, "-o", table, *options)
            return result.stdout + result.stderr, [line.split() for line in table.read_text().splitlines()]

    def test_every_size_is_timed(self):
        _, rows = self.netpipe()
        self.assertGreaterEqual(int(rows[-1][0]), LARGEST)
        self.assertTrue(all(float(row[1]) > 0 for row in rows))

    def test_integrity(self):
        for mode in [[], ["-a"], ["-S"]]:  # with receives posted early, and with synchronous sends
            output, rows = self.netpipe("-i", *mode)
            self.assertGreater(len(rows), 30)
            self.assertEqual(output.count("Integrity check passed"), len(rows))
