"""The times of one comparison, and what follows from them."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from .libraries import TERN, TERN_ABI


@dataclass
class Times:
    """Nanoseconds of one row or point, by library, one for each round."""

    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    failed: set[str] = field(default_factory=set)

    def medians(self) -> dict[str, float]:
        """One failure of Tern voids its other rounds; a peer keeps its own."""
        void = self.failed & {TERN, TERN_ABI}
        return {
            name: statistics.median(each) for name, each in self.samples.items() if each and name not in void
        }

    def fastest_peer(self) -> str | None:
        peers = {name: time for name, time in self.medians().items() if name not in (TERN, TERN_ABI)}
        return min(peers, key=peers.__getitem__, default=None)

    def ratio(self) -> float:
        """Tern's time over the fastest peer's: infinite if Tern has none, and else NaN if no peer has."""
        medians = self.medians()
        if TERN not in medians:
            return math.inf
        return medians[TERN] / medians.get(self.fastest_peer() or "", math.nan)

    def abi_ratio(self) -> float:
        return self.medians().get(TERN_ABI, math.nan) / self.medians().get(TERN, math.nan)


def geometric_mean(ratios: list[float]) -> float:
    known = [ratio for ratio in ratios if not math.isnan(ratio)]
    return statistics.geometric_mean(known) if known else math.nan
