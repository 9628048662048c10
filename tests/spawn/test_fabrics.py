"""Spawning and ports with every message on a fabric."""

import sys

from harness import SOURCE, program
from launching import LaunchTest, mpiexec

sys.path.append(str(SOURCE / "tests" / "network"))
import networks  # noqa: E402

networks.isolate()


class Fabrics(LaunchTest):
    def spawn_over(self, transport):
        mpiexec(
            "-n",
            1,
            program("spawning"),
            "jobs_part_and_meet_again",
            env={"TERN_NO_LOCAL": 1, **networks.TRANSPORTS[transport]},
        )

    @networks.needs("ofi")
    def test_ofi(self):
        self.spawn_over("ofi")

    @networks.needs("ucx")
    def test_ucx(self):
        self.spawn_over("ucx")
