"""Debian's tests of OpenCoarrays, which were built against Debian's MPICH, unchanged."""

import itertools
import re
import unittest

import packages
from prebuilt import library_folder, run_on_tern

# These fail on MPICH too. The first kind needs a job to outlive a process; the second has a race of its own.
LEFT_OUT = r"image_fail.*|increment_my_neighbor"

# How many images a program runs on, if not 2 and 4.
IMAGES = {
    (2,): r"issue-515.*|issue-552.*",
    (3, 4): r"asynchronous_hello.*|convert-before-put|issue-422-send-get|.*sendget_convert.*|strided_sendget"
    r"|static_event.*|sync_image_ring.*|teams_subset",
    (4,): r"allocatable_p2p.*",
    (2, 4, 5): r"teams_coarray.*",
    (2, 4, 6): r"async_comp_alloc",
    (2, 4, 8): r"allocate_as_barrier_proc|atomics|.*syncimages.*|source-alloc-sync|syncall",
    (8,): r"sync_team|team_number|issue-488.*|issue-493.*",
}
ARGUMENTS = {"issue-488-multi-dim-cobounds": [["true"], ["false"]]}


class Coarrays(unittest.TestCase):
    def test_each_program(self):
        root = library_folder(packages.debian("libcoarrays-mpich-dev", "libcaf-mpich-3"))
        every = sorted(root.glob("open-coarrays/mpich/bin/OpenCoarrays-*-tests/*"))
        programs = [path for path in every if not re.fullmatch(LEFT_OUT, path.name)]
        self.assertGreater(len(programs), 70)
        for program in programs:
            sizes = next(
                (sizes for sizes, names in IMAGES.items() if re.fullmatch(names, program.name)), (2, 4)
            )
            for images, arguments in itertools.product(sizes, ARGUMENTS.get(program.name, [[]])):
                with self.subTest(program.name, images=images, arguments=arguments):
                    result = run_on_tern(images, program, *arguments, libraries=[root])
                    self.assertIn("test passed", (result.stdout + result.stderr).lower())
