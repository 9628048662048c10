"""Sweeps over sizes, which show the cliffs between the rows."""

from __future__ import annotations

import argparse
import itertools
import math
import re
from dataclasses import dataclass, field

from . import curves, tables
from .libraries import TERN, TERN_ABI
from .panel import Panel, open_panel
from .results import Times
from .session import Session, matching

MAIN = ["latency", "stream", "two_way", "bcast", "reduce", "allreduce", "reduce_scatter_block"]
MAIN += ["gather", "scatter", "allgather", "alltoall"]
PAIRS_ONLY = {"latency", "stream", "two_way"}
BUFFERS = {"untouched": "", "rewritten": "+rewrite"}
MODES = {"cma": "node", "no_cma": "no_cma"}
ALLOWED = 1.05
FURTHER_ROUNDS, CLEARLY_AHEAD, NEAR = 2, 0.95, 1.5


@dataclass
class Curve:
    operation: str
    buffers: str
    copying: str
    times: dict[int, Times] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.operation}/{self.buffers}/{self.copying}"


def size_range(text: str) -> tuple[int, int]:
    matches = [re.fullmatch(r"([1-9]\d*)([KM]?)", part) for part in text.split(":")]
    sizes = [int(match[1]) << {"": 0, "K": 10, "M": 20}[match[2]] for match in matches if match]
    if len(sizes) != len(matches) or len(sizes) > 2 or sizes[0] > sizes[-1]:
        raise argparse.ArgumentTypeError(f"{text} is neither one size nor SMALLEST:LARGEST, as in 4K:1M")
    return sizes[0], sizes[-1]


def sizes_between(smallest: int, largest: int, steps: int) -> list[int]:
    doublings = [smallest << shift for shift in range(largest.bit_length())]
    sizes = {size + size * step // steps // 8 * 8 for size in doublings for step in range(steps)}
    return sorted(size for size in sizes if size <= largest)


def pick_curves(options: argparse.Namespace) -> list[Curve]:
    operations = [name for name in MAIN if options.ranks == 2 or name not in PAIRS_ONLY]
    every = {
        curve.label: curve
        for curve in itertools.starmap(
            Curve, itertools.product(options.operation or operations, BUFFERS, MODES)
        )
    }
    picked = [every[label] for label in matching(every, options.patterns)]
    smallest, largest = options.sizes
    for curve in picked:
        curve.times = {size: Times() for size in sizes_between(smallest, largest, options.steps)}
    return picked


def contenders(times: Times) -> list[str]:
    """Who times a point again: nobody if Tern is clearly ahead, else Tern and the peers near the fastest."""
    if not CLEARLY_AHEAD < times.ratio() < math.inf:
        return []
    medians = times.medians()
    fastest = medians[times.fastest_peer() or TERN]
    return [name for name, time in medians.items() if name == TERN or time < NEAR * fastest]


def measure(panel: Panel, curve: Curve, rounds: int) -> None:
    for number in range(rounds + FURTHER_ROUNDS):
        for size, times in curve.times.items():
            point = f"{curve.operation}{BUFFERS[curve.buffers]}:{size}"
            panel.time(point, times, None if number < rounds else contenders(times))


def report(session: Session, curve: Curve) -> None:
    names = tables.present(session.libraries, list(curve.times.values()))
    lines = [
        [tables.size_text(size), *tables.every_time(times, names)] for size, times in curve.times.items()
    ]
    tables.print_table([[curve.label, *names, "ratio"], *lines])
    session.write(curve.label.replace("/", "-") + ".svg", curves.draw(curve.label, curve.times, names))


def run(session: Session, options: argparse.Namespace) -> bool:
    picked = pick_curves(options)
    session.libraries = [library for library in session.libraries if library.name != TERN_ABI]
    for copying in sorted({curve.copying for curve in picked}):
        with open_panel(session, options.ranks, MODES[copying], options.milliseconds) as panel:
            for curve in picked:
                if curve.copying == copying:
                    measure(panel, curve, session.rounds)
                    report(session, curve)
    behind = [["curve", "size", *tables.SUMMARY_HEADINGS]]
    for curve in picked:
        for size, times in curve.times.items():
            if times.ratio() > ALLOWED:
                behind.append([curve.label, tables.size_text(size), *tables.summary(times)])
    session.write("behind.md", tables.markdown(behind))
    if behind[1:]:
        tables.print_table(behind)
    count = sum(len(curve.times) for curve in picked)
    print(f"Tern is over 5% behind the fastest peer at {len(behind) - 1} of {count} points")
    return not behind[1:]
