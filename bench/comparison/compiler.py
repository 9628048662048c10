"""Builds the benchmarks against each MPI, and keeps the programs until a source changes."""

from __future__ import annotations

import functools
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from .libraries import SOURCE, Interface

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tern-bench"


@functools.cache
def build(sources: tuple[str, ...], interface: Interface | None) -> Path:
    command = [os.environ.get("CC", "cc"), "-O2", "-w", "-D_GNU_SOURCE", "-Itests", *sources, "-lm"]
    inputs = [*(SOURCE / source for source in sources), *sorted(SOURCE.glob("bench/**/*.h"))]
    if interface:
        folder = interface.prefix / "lib"
        command += [
            f"-I{interface.prefix}/include",
            f"-L{folder}",
            f"-Wl,-rpath-link,{folder}",
            *interface.flags,
        ]
        inputs += sorted(interface.prefix.glob("include/mpi*.h"))
    digest = hashlib.sha256(b"".join([repr(command).encode(), *(path.read_bytes() for path in inputs)]))
    program = CACHE / f"{Path(sources[0]).stem}-{digest.hexdigest()[:16]}"
    if not program.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = program.with_suffix(f".{os.getpid()}")
        if subprocess.run([*command, "-o", unfinished], cwd=SOURCE, check=False).returncode:
            sys.exit(f"compare: this failed: {' '.join(command)}")
        unfinished.rename(program)
    return program
