"""What the three comparisons share: the libraries, their turns, and the options."""

from __future__ import annotations

import fnmatch
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .libraries import Library


def matching(labels: Iterable[str], patterns: list[str]) -> list[str]:
    """A pattern is a glob, and may stop at any slash of a label."""
    labels = list(labels)
    found = set(labels if not patterns else [])
    for pattern in patterns:
        matches = fnmatch.filter(labels, pattern) + fnmatch.filter(labels, pattern + "/*")
        if not matches:
            sys.exit(f"compare: {pattern} matches none of {' '.join(labels)}")
        found.update(matches)
    return [label for label in labels if label in found]


@dataclass
class Session:
    libraries: list[Library]
    rounds: int
    output: Path | None
    turn: int = 0

    def in_turn(self, libraries: Iterable[Library]) -> list[Library]:
        """Each call begins with another, so that none always follows the same one."""
        waiting = list(libraries)
        self.turn += 1
        first = self.turn % max(len(waiting), 1)
        return waiting[first:] + waiting[:first]

    def write(self, name: str, text: str) -> None:
        if self.output:
            self.output.mkdir(parents=True, exist_ok=True)
            (self.output / name).write_text(text, encoding="utf-8")
