"""Runs programs that were linked against MPICH on Tern."""

import re
from pathlib import Path

from harness import MPIEXEC, PREFIX, run


def library_folder(package):
    """Where an unpacked package of Debian has its libraries."""
    return next((package / "usr/lib").glob("*-linux-gnu"))


def run_on_tern(ranks, program, *arguments, libraries=(), env=None, **options):
    """Fails unless each library of MPI that the program loads is Tern's."""
    env = {**(env or {}), "LD_LIBRARY_PATH": ":".join(map(str, [PREFIX / "lib", *libraries]))}
    loaded = re.findall(r"libmpi\S* => (\S+)", run("ldd", program, env=env).stdout)
    if {Path(path).parent for path in loaded} != {PREFIX / "lib"}:
        raise AssertionError(f"{program} loads {loaded}")
    return run(MPIEXEC, "-n", ranks, program, *arguments, env=env, timeout=600, **options)
