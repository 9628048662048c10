"""Rules that hold for the source tree as a whole."""

import re
import sys
import unittest

from harness import SOURCE, run

LAYERS = [
    *(
        "base",
        "boot",
        "transport",
        "abi",
        "object",
        "device",
        "datatype",
        "op",
        "engine",
        "comm",
        "p2p",
        "coll",
    ),
    *("derive", "rma", "io", "process", "tool", "entry"),
]
LAST_WITHOUT_MPI_H = "transport"

# These are built apart from the library, and may include only what is listed.
OUTSIDERS = {
    "mpiexec": {"base", "boot", "transport"},
    "wrappers": {"base"},
    "fortran": set(),
    "inject": set(),
}


def sources():
    for path in sorted((SOURCE / "src").rglob("*.[ch]")):
        yield path.relative_to(SOURCE), path.relative_to(SOURCE / "src").parts[0], path.read_text()


def allowed_folders(folder):
    return {folder} | (OUTSIDERS[folder] if folder in OUTSIDERS else set(LAYERS[: LAYERS.index(folder)]))


class Layout(unittest.TestCase):
    def test_every_folder_has_a_place(self):
        self.assertEqual({folder for _, folder, _ in sources()} - set(LAYERS) - set(OUTSIDERS), set())

    def test_folders_include_only_earlier_ones(self):
        faults = [
            f"{path} includes {header}"
            for path, folder, text in sources()
            for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE)
            if header.split("/")[0] not in allowed_folders(folder)
        ]
        self.assertEqual(faults, [])

    def test_what_is_compiled_once_knows_no_abi(self):
        once = {*LAYERS[: LAYERS.index(LAST_WITHOUT_MPI_H) + 1], "mpiexec"}
        faults = [path for path, folder, text in sources() if folder in once and "#include <mpi.h>" in text]
        self.assertEqual(faults, [])

    def test_the_settings_page_is_current(self):
        fresh = run(sys.executable, SOURCE / "tools" / "document_settings.py").stdout
        self.assertTrue(fresh == (SOURCE / "docs" / "settings.md").read_text(), "run `make docs`")
        definitions = (SOURCE / "src" / "base" / "settings.def").read_text()
        names = re.findall(r'^[A-Z]+\(\w+,\s+"(\w+)"', definitions, re.MULTILINE)
        self.assertEqual(re.findall(r"^\| `TERN_(\w+)`", fresh, re.MULTILINE), names)
