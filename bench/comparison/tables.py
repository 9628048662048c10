"""Figures and tables as text."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .libraries import TERN, Library
from .results import Times

Table = list[list[str]]


def time_text(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "-"
    units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
    scale, unit = next(((scale, unit) for scale, unit in units if nanoseconds >= 0.9995 * scale), (1.0, "ns"))
    return f"{nanoseconds / scale:.3g} {unit}"


def size_text(size: int) -> str:
    scale, unit = next(
        (scale, unit) for scale, unit in [(1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")] if size >= scale
    )
    return f"{size / scale:.4g} {unit}"


def ratio_text(ratio: float) -> str:
    return "-" if math.isnan(ratio) else "failed" if math.isinf(ratio) else f"{ratio:.2f}"


def present(libraries: Sequence[Library], all_times: Sequence[Times]) -> list[str]:
    """The names of the libraries that took part."""
    took_part = {name for times in all_times for name in (*times.medians(), *times.failed)}
    return [library.name for library in libraries if library.name in took_part]


def every_time(times: Times, names: list[str]) -> list[str]:
    medians = times.medians()
    cells = [
        "failed" if name in times.failed - set(medians) else time_text(medians.get(name)) for name in names
    ]
    return [*cells, ratio_text(times.ratio())]


SUMMARY_HEADINGS = [TERN, "fastest peer", "which", "ratio"]


def summary(times: Times) -> list[str]:
    medians, peer = times.medians(), times.fastest_peer() or "-"
    return [time_text(medians.get(TERN)), time_text(medians.get(peer)), peer, ratio_text(times.ratio())]


def print_table(table: Table) -> None:
    widths = [max(map(len, column)) for column in zip(*table)]
    for first, *rest in table:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())
    print(flush=True)


def markdown(table: Table) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [table[0], ["---"] * len(table[0]), *table[1:]])
