"""How far a score, or a difference between two scores on the same examples, can be trusted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from ensemblelab.core.arrays import Array


class Interval(NamedTuple):
    """An estimate, and the two ends of its confidence interval."""

    effect: float
    low: float
    high: float


def fixed(value: float, digits: int = 4, sign: str = "") -> str:
    """Write a number with fixed decimals. It is never "-0.00", whose sign would differ between machines."""
    return f"{round(value, digits) + 0.0:{sign}.{digits}f}"


def written(difference: Interval, digits: int = 4, unit: str = "") -> str:
    """Write a difference, as in "+0.12 points [-0.03, +0.27]"."""
    size = max(map(abs, difference))
    if np.isnan(difference.effect):
        return "undefined"
    if unit or 1e-3 <= size < 100:
        effect, low, high = (fixed(end, digits, "+") for end in difference)
    else:  # a regression's errors may be in millionths or in millions, which fixed decimals would not suit
        significant = 2 if size < 1e-3 else digits
        effect, low, high = (f"{end + 0.0:+.{significant}g}" for end in difference)
    return f"{effect} {unit}".rstrip() + f" [{low}, {high}]"


def around(effect: float, error: float, freedom: int, level: float) -> Interval:
    """Student's interval about an effect, from its standard error and the degrees of freedom."""
    half = float(special.stdtrit(max(1, freedom), (1 + level) / 2) * error)
    return Interval(effect, effect - half, effect + half)


def proportion(successes: ArrayLike, level: float = 0.95) -> Interval:
    """Wilson's interval for the share of true values."""
    hits = np.asarray(successes)
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(level, method="wilson")
    return Interval(float(hits.mean()), float(low), float(high))


def mean(values: ArrayLike, level: float = 0.95) -> Interval:
    """Student's interval for a mean, such as that of paired differences."""
    x = np.asarray(values, dtype=np.float64)
    return around(float(x.mean()), float(x.std(ddof=1) / len(x) ** 0.5), len(x) - 1, level)


def paired(first: Array, second: Array, level: float = 0.95) -> Interval:
    """The mean of `first` minus that of `second`, on the same examples.

    Right-or-wrong values get Bonett and Price's (2012) interval, which adds one disagreement each way, and so stays
    honest when two classifiers hardly differ.
    """
    if first.dtype != bool or second.dtype != bool:
        return mean(first.astype(np.float64) - second, level)
    n, wins, losses = len(first), int((first & ~second).sum()), int((second & ~first).sum())
    up, down = (wins + 1) / (n + 2), (losses + 1) / (n + 2)
    half = float(special.ndtri((1 + level) / 2)) * ((up + down - (up - down) ** 2) / (n + 2)) ** 0.5
    return Interval((wins - losses) / n, max(-1.0, up - down - half), min(1.0, up - down + half))
