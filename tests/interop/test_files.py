"""Debian's parallel HDF5 on Tern, and files that pass between Tern and MPICH."""

import array
import os
import tempfile
import unittest
from pathlib import Path

import cluster
import packages
from harness import ABIS, PREFIX, SOURCE, run
from prebuilt import run_on_tern

MPICH = packages.conda("mpich=5.0")
SERIAL_HDF5 = packages.debian_with_dependencies("hdf5-tools")
PARALLEL_HDF5 = packages.debian("libhdf5-mpich-dev", "libhdf5-mpich-103-1")
cluster.isolate(__name__)


@unittest.skipIf("mpich" not in ABIS, "it needs MPICH's ABI")
class Files(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def build(self, prefix, name, *flags):
        output = self.folder / f"{name}-{prefix.name}"
        source = SOURCE / "tests/interop" / f"{name}.c"
        paths = [f"-I{SOURCE}/tests", f"-Wl,-rpath,{prefix}/lib"]
        run(prefix / "bin/mpicc", *paths, source, "-o", output, *flags, env={"MPICH_CC": "cc"})
        return output

    def test_hdf5_writes_chunks_collectively(self):
        parallel = next(PARALLEL_HDF5.glob("usr/lib/*/libhdf5_mpich.so.103"))
        folders = [PREFIX / "lib", parallel.parent, *SERIAL_HDF5.glob("usr/lib/*-linux-gnu")]
        env = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}
        flags = [f"-I{PARALLEL_HDF5}/usr/include/hdf5/mpich", f"-Wl,-rpath-link,{env['LD_LIBRARY_PATH']}"]
        writer = self.build(PREFIX, "hdf5_chunks", parallel, *flags)
        h5dump = SERIAL_HDF5 / "usr/bin/h5dump"
        for ranks, nodes in ((2, None), (3, None), (4, None), (5, 2)):
            path, raw = self.folder / f"{ranks}.h5", self.folder / f"{ranks}.raw"
            run_on_tern(ranks, writer, path, libraries=folders, env={"TERN_PRETEND_NODES": nodes})
            options = ["-p", "-d", "/values", "-b", "LE", "-o", raw]
            shown = run(h5dump if h5dump.exists() else "h5dump", *options, path, env=env).stdout
            self.assertIn("CHUNKED ( 32, 25 )", shown)
            self.assertTrue(raw.read_bytes() == array.array("i", range(120 * 90)).tobytes())

    def test_each_reads_what_the_other_wrote(self):
        programs = {prefix: self.build(prefix, "exchange_file") for prefix in (PREFIX, MPICH)}
        for representation in ("native", "internal", "external32"):
            contents = []
            for writer, reader in ((PREFIX, MPICH), (MPICH, PREFIX)):
                path = self.folder / f"{representation}-{writer.name}"
                run(writer / "bin/mpiexec", "-n", 2, programs[writer], path, "write", representation)
                run(reader / "bin/mpiexec", "-n", 3, programs[reader], path, "read", representation)
                contents.append(path.read_bytes())
            self.assertTrue(contents[0] == contents[1], representation)
