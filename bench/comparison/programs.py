"""Whole programs: alone, as two jobs on the same cores, and beside a busy process."""

from __future__ import annotations

import argparse
import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator

from . import applications, tables
from .compiler import build
from .jobs import Job, JobFailed, note
from .libraries import TERN_ABI, Library
from .results import Times, geometric_mean
from .session import Session, matching

OWN = {
    "halo": ["examples/heat.c", "256", "3000"],
    "conjugate_gradient": ["bench/programs/conjugate_gradient.c"],
    "fft": ["bench/programs/fft.c"],
    "sample_sort": ["bench/programs/sample_sort.c"],
}
LABELS = [
    *(f"{name}/{ranks}/alone" for name in [*OWN, *applications.JOBS] for ranks in (2, 8)),
    *(f"{name}/{setting}" for setting in ("2/two_jobs", "2/busy", "8/busy") for name in OWN),
]
OWN_SECONDS, PREBUILT_SECONDS = 10.0, 120.0


def pick(options: argparse.Namespace) -> list[str]:
    return matching(LABELS, options.patterns)


def fetch(options: argparse.Namespace) -> None:
    for name in {label.split("/")[0] for label in pick(options)} & set(applications.JOBS):
        applications.JOBS[name].fetch()


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    spin = (
        "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent: sum(range(10**6))"
    )
    with subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield
        finally:
            process.kill()


def time_own(library: Library, name: str, ranks: int, company: str) -> float:
    """From the end of MPI_Init to MPI_Finalize, of the slower job."""
    source, *arguments = OWN[name]
    program = build((source, "bench/programs/gate.c"), library.interface)
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(Job(library, ranks)) for _ in range(2 if company == "two_jobs" else 1)]
        for job in jobs:
            job.start([program, *arguments], bound=company == "alone")
        for job in jobs:
            job.connect()
        with busy_process() if company == "busy" else contextlib.nullcontext():
            for job in jobs:
                job.send("go")
            nanoseconds = max(job.answer(OWN_SECONDS) for job in jobs)
        for job in jobs:
            job.finish()
    return nanoseconds


def time_prebuilt(library: Library, name: str, ranks: int) -> float:
    """The whole job."""
    with Job(library, ranks) as job:
        began = time.perf_counter_ns()
        applications.JOBS[name].start(job)
        job.finish(PREBUILT_SECONDS)
        nanoseconds = time.perf_counter_ns() - began
        if not applications.JOBS[name].is_right(job):
            raise job.failure("gave a wrong answer, or loaded another MPI")
    return nanoseconds


def time_label(session: Session, label: str, times: Times) -> None:
    """A library that has failed, or run out of time, sits out the later rounds."""
    name, ranks_text, company = label.split("/")
    ranks = int(ranks_text)
    entrants = [
        each for each in session.libraries if each.runs("node", ranks) and (name in OWN or each.has_mpich_abi)
    ]
    for library in session.in_turn(each for each in entrants if each.name not in {*times.failed, TERN_ABI}):
        try:
            times.samples[library.name].append(
                time_own(library, name, ranks, company)
                if name in OWN
                else time_prebuilt(library, name, ranks)
            )
        except JobFailed as failure:
            note(f"{label}: {failure}")
            times.failed.add(library.name)


def run(session: Session, options: argparse.Namespace) -> bool:
    results = {label: Times() for label in pick(options)}
    for number in range(session.rounds):
        for label, times in results.items():
            time_label(session, label, times)
            note(f"round {number + 1} of {session.rounds}: {label} {tables.ratio_text(times.ratio())}")
    names = tables.present(session.libraries, list(results.values()))
    lines = [[label, *tables.every_time(times, names)] for label, times in results.items()]
    tables.print_table([["program", *names, "ratio"], *lines])
    lines = [
        [*label.replace("_", " ").split("/"), *tables.summary(times)] for label, times in results.items()
    ]
    session.write(
        "programs.md", tables.markdown([["program", "ranks", "company", *tables.SUMMARY_HEADINGS], *lines])
    )
    ratios = [times.ratio() for times in results.values()]
    slower = sum(ratio > 1 for ratio in ratios)
    mean = tables.ratio_text(geometric_mean(ratios))
    print(f"Tern is slower in {slower} of {len(ratios)}, geometric mean {mean}")
    return not slower
