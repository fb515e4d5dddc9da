"""Whether differences are more than chance: paired t tests over seeds, with Holm's correction for their number."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev
from typing import TypeVar

import numpy as np

from cl_bench.board.scoring import Cell

LEVEL = 0.05
_Z = NormalDist().inv_cdf(1 - LEVEL / 2)
Key = TypeVar("Key")


@dataclass(frozen=True)
class Difference:
    """The mean over seeds of one row's score less another's. One seed gives no interval and no test."""

    mean: float
    interval: tuple[float, float] | None = None  # The 95% interval, which is never corrected.
    p: float | None = None
    limited_by: str = "seeds"  # What it would take more of to lower p.

    @property
    def separated(self) -> bool | None:
        return None if self.p is None else self.p < LEVEL


def paired_difference(first: Cell, second: Cell) -> Difference:
    """A difference of accuracies must stand out both from the seeds' spread and from the held-out set's sampling error.

    Accuracies lie on a grid, so a few differences can be equal by chance. Their spread is never taken to be less than
    that of rounding to the grid. Other scores whose differences are all equal did not depend on the seed, and give no
    evidence.
    """
    differences = [a - b for a, b in zip(first.scores, second.scores, strict=True)]
    mean, freedom = fmean(differences), len(differences) - 1
    if not freedom:
        return Difference(mean)
    from scipy.special import ndtr, stdtr, stdtrit

    examples = max(first.examples, second.examples)
    rounding = 1 / examples / math.sqrt(6) if examples else 0.0
    error = max(stdev(differences), rounding) / math.sqrt(len(differences))
    margin = float(stdtrit(freedom, 1 - LEVEL / 2)) * error
    p = {"seeds": 2 * float(stdtr(freedom, -abs(mean) / error)) if error > 1e-12 * abs(mean) else 1.0}
    if examples:  # Every seed may have the same held-out set, so more seeds do not lower this error.
        shares = ((min(abs(fmean(cell.scores)), 1) * examples + 1) / (examples + 2) for cell in (first, second))
        sampling = math.sqrt(sum(share * (1 - share) for share in shares) / examples)
        p["held-out examples"] = 2 * float(ndtr(-abs(mean) / sampling))
        margin = max(margin, _Z * sampling)
    return Difference(mean, (mean - margin, mean + margin), max(p.values()), max(p, key=p.__getitem__))


def corrected(family: Mapping[Key, Difference]) -> dict[Key, Difference]:
    """The chance that any of those which differ by chance alone is called separated is then at most 5%."""
    tested = {key: found.p for key, found in family.items() if found.p is not None}
    adjusted = dict(zip(tested, holm(tested.values()), strict=True))
    return {key: dataclasses.replace(found, p=adjusted.get(key)) for key, found in family.items()}


def holm(p_values: Iterable[float]) -> list[float]:
    p = np.array(list(p_values), float)
    order = p.argsort(kind="stable")
    p[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return p.tolist()
