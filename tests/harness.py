"""What the Python tests share: where the build is, and how to run a command."""

import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
PREFIX = Path(os.environ["TEST_PREFIX"])  # the build tree, which is laid out as an install
PROGRAMS = Path(os.environ["TEST_PROGRAMS"])  # where the programs of this test's folder are
ABIS = os.environ["TEST_ABIS"].split(",")
SANITIZE = os.environ["TEST_SANITIZE"]
MPIEXEC = PREFIX / "bin" / "mpiexec"
SUFFIXES = {"mpich": "", "standard": "_abi"}


def program(name, abi=ABIS[0]):
    """The path of a tern_program of this test's folder."""
    return PROGRAMS / (name + SUFFIXES[abi])


def run(*command, env=None, check=True, timeout=100, **options):
    """Runs a command and captures its text. `env` adds to the environment; None for a value removes it."""
    merged = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
    words = [str(word) for word in command]
    result = subprocess.run(
        words, env=merged, capture_output=True, text=True, timeout=timeout, check=False, **options
    )
    if check and result.returncode != 0:
        raise AssertionError(f"{words} ended with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result
