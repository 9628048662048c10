"""What is in the file after a job is killed, and after a real file system fills up."""

import array
import os
import tempfile
import unittest
from pathlib import Path

from harness import MPIEXEC, program, run

RANKS = 3


def counting(count):
    return array.array("i", range(count)).tobytes()


class Disks(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_a_killed_job_leaves_its_data_and_nothing_else(self):
        for call in ("sync", "close"):
            path = self.folder / "data"
            result = run(MPIEXEC, "-n", RANKS, program("checkpoint"), path, call, check=False)
            self.assertEqual(result.returncode % 128, 9, result.stderr)
            self.assertTrue(path.read_bytes() == counting(RANKS << 16))
            self.assertEqual(os.listdir(self.folder), ["data"])
            path.unlink()

    def test_a_full_disk(self):
        (self.folder / "small").mkdir()
        mounted = [
            "unshare",
            "-rm",
            "sh",
            "-ec",
            'mount -t tmpfs -o size=2m none small; "$@"; cp -r small seen',
        ]
        if run(*mounted, "sh", "true", cwd=self.folder, check=False).returncode:
            self.skipTest("it needs to mount a small file system in a namespace")
        (self.folder / "seen").rmdir()
        job = [MPIEXEC, "-n", RANKS, program("checkpoint"), "small/data", "fill"]
        counts = [int(word) for word in run(*mounted, "sh", *job, cwd=self.folder).stdout.split()]
        self.assertEqual(counts, [2 * RANKS << 16] * RANKS)
        self.assertTrue((self.folder / "seen/data").read_bytes().startswith(counting(counts[0])))
