"""The prebuilt PETSc and NWChem jobs of tests/interop, on any library that has MPICH's ABI."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .jobs import Job
from .libraries import SOURCE, interop

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def fetch_petsc() -> Path:
    return Path(interop("packages").conda(*interop("test_petsc").PACKAGES))


def start_petsc(job: Job) -> None:
    """conda-forge's binaries name their own MPI by an RPATH, which only preloading overrides."""
    preload = ":".join(
        str(job.library.prefix / "lib" / name) for name in ("libmpi.so.12", "libmpifort.so.12")
    )
    python: list[str | Path] = [fetch_petsc() / "bin/python", "-B", SOURCE / "tests/interop/petsc_job.py"]
    job.start(["env", f"LD_PRELOAD={preload}", *python], linked=False, settings=ONE_THREAD)


def petsc_is_right(job: Job) -> bool:
    errors = re.findall(r"error \w+ (\d+) (\S+)", job.output())
    loaded = {Path(path).parent for path in re.findall(r"library\s*(/\S*/libmpi)\.so", job.output())}
    solved = [int(ranks) == job.ranks and float(error) < 1e-8 for ranks, error in errors]
    return solved == [True] * 4 and loaded == {(job.library.prefix / "lib").resolve()}


def fetch_nwchem() -> Path:
    return Path(interop("packages").debian(*interop("test_applications").NWCHEM))


def start_nwchem(job: Job) -> None:
    """Debian calls MPICH's libraries by names of its own."""
    package = fetch_nwchem()
    root = interop("prebuilt").library_folder(package)
    for debian, usual in ("libmpich", "libmpi"), ("libmpichfort", "libmpifort"):
        (job.folder / f"{debian}.so.12").symlink_to(job.library.prefix / f"lib/{usual}.so.12")
    job.start(
        interop("test_applications").prepare_water(package, job.folder),
        linked=False,
        settings={**ONE_THREAD, "HOME": str(job.folder)},
        folders=[job.folder, root, root / "blas", root / "lapack"],
    )


def nwchem_is_right(job: Job) -> bool:
    return bool(interop("test_applications").has_energy_of_water(job.output()))


@dataclass
class Application:
    fetch: Callable[[], Path]
    start: Callable[[Job], None]
    is_right: Callable[[Job], bool]


JOBS = {
    "petsc": Application(fetch_petsc, start_petsc, petsc_is_right),
    "nwchem": Application(fetch_nwchem, start_nwchem, nwchem_is_right),
}
