"""A sweep as a small SVG picture: each library's time over the size, and under it Tern's ratio."""

from __future__ import annotations

import math
from collections.abc import Callable
from html import escape

from .libraries import TERN
from .results import Times
from .tables import size_text, time_text

WIDTH, HEIGHT, LEFT, RIGHT = 560, 400, 64, 530
TIMES_TOP, TIMES_BOTTOM, RATIO_TOP, RATIO_BOTTOM = 52, 262, 292, 372
COLOURS = {TERN: "#c2185b", "MPICH": "#757575", "Open MPI": "#2e7d32", "Intel MPI": "#1565c0"}
OTHER_COLOUR = "#b26a00"

Scale = Callable[[float], int]


def logarithmic(low: float, high: float, first: int, last: int) -> Scale:
    span = math.log(high / low) or 1.0
    return lambda value: round(first + (last - first) * math.log(value / low) / span)


def label(x: int, y: int, text: str, anchor: str = "start", colour: str = "#333") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'


def line(points: list[tuple[int, int]], colour: str, width: float = 1) -> str:
    places = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{places}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def level(y: int, text: str, colour: str = "#ddd") -> str:
    return line([(LEFT, y), (RIGHT, y)], colour) + label(LEFT - 6, y + 4, text, "end")


def draw_times(times: dict[int, Times], names: list[str], across: Scale) -> list[str]:
    medians = {size: each.medians() for size, each in times.items()}
    values = [value for each in medians.values() for value in each.values()] or [1.0]
    decades = range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)
    up = logarithmic(10 ** decades[0], 10 ** decades[-1], TIMES_BOTTOM, TIMES_TOP)
    parts = [level(up(10**decade), time_text(10**decade)) for decade in decades]
    for index, name in enumerate(names):
        colour = COLOURS.get(name, OTHER_COLOUR)
        points = [(across(size), up(each[name])) for size, each in medians.items() if name in each]
        parts += [
            line(points, colour, 2.5 if name == TERN else 1.2),
            label(LEFT + 90 * index, 40, name, colour=colour),
        ]
    return parts


def draw_ratios(times: dict[int, Times], across: Scale) -> list[str]:
    ratios = {size: each.ratio() for size, each in times.items() if math.isfinite(each.ratio())}
    low = min(0.25, 2.0 ** math.floor(math.log2(min(ratios.values(), default=1))))
    high = max(2.0, 2.0 ** math.ceil(math.log2(max(ratios.values(), default=1))))
    up = logarithmic(low, high, RATIO_BOTTOM, RATIO_TOP)
    return [
        label(LEFT, RATIO_TOP - 6, "Tern's time over the fastest peer's"),
        *(level(up(ratio), f"{ratio:.2g}", "#888" if ratio == 1 else "#ddd") for ratio in (low, 1, high)),
        line([(across(size), up(ratio)) for size, ratio in ratios.items()], COLOURS[TERN], 2.5),
    ]


def draw(title: str, times: dict[int, Times], names: list[str]) -> str:
    sizes = list(times)
    across = logarithmic(sizes[0], sizes[-1], LEFT, RIGHT)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
        f'height="{HEIGHT}" font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>',
        label(LEFT, 20, title.replace("/", ", ")),
        *(
            label(across(size), HEIGHT - 10, size_text(size), "middle")
            for size in sizes[:: len(sizes) // 7 + 1]
        ),
        *draw_times(times, names, across),
        *draw_ratios(times, across),
    ]
    return "\n".join([*parts, "</svg>\n"])
