"""The generator, on tables of its own and on the real ones."""

import sys
import tempfile
import unittest
from pathlib import Path

from harness import SOURCE, generator, run

ROW = "MPI_Thing = thing\n    Does a thing.\n"


class Generator(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def read(self, text):
        (self.folder / "table.api").write_text(text)
        return generator("tables").read_table(self.folder / "table.api")

    def test_mistakes_are_named_with_their_line(self):
        for text, message in [
            ("Thing\n", ":1: expected `MPI_Name"),
            ("MPI_Thing quickly\n", ":1: `quickly` is no flag"),
            ("MPI_Thing\n    comm\n", ":2: expected a sentence"),
            (ROW + "    size: integer\n", ":3: `integer` is no kind"),
            (ROW + "    comm sometimes\n", ":3: `sometimes` is no flag"),
            (ROW + "    like MPI_Other\n", ":3: `like MPI_Other` names no function"),
        ]:
            with self.assertRaises(SystemExit) as caught:
                self.read(text)
            self.assertIn(message, str(caught.exception))

    def test_only_a_bound_function_gets_an_entry_point(self):
        source = generator("entries").entry_source(self.read(ROW + "MPI_Later\n    Comes later.\n"))
        self.assertIn("PMPI_Thing(void)", source)
        self.assertNotIn("Later", source)

    def test_arguments_of_the_implementation(self):
        row = ROW.replace("thing\n", "thing(&comm->object, ..., $op, LARGE)\n")
        source = generator("entries").entry_source(self.read(row + "    count, comm, op, hints unused\n"))
        self.assertIn("thing(&comm_->object, count, op, false)", source)
        self.assertIn("PMPI_Thing_c(MPI_Count count, MPI_Comm comm, MPI_Op op, MPI_Info hints)", source)
        self.assertIn("thing(&comm_->object, count, op, true)", source)

    def test_a_second_run_touches_nothing(self):
        def generate():
            versions = ["--version", "1.2.3", "--mpich-version", "5.0.2"]
            run(sys.executable, "-B", SOURCE / "tools" / "generate.py", self.folder, *versions)
            return {path: path.stat().st_mtime_ns for path in self.folder.rglob("*")}

        first = generate()
        self.assertIn(self.folder / "include" / "mpi.h", first)
        self.assertEqual(generate(), first)
