"""Intervals for metrics that are no plain mean over independent examples."""

from collections.abc import Iterator

import numpy as np

from ensemblelab.core.arrays import Array
from ensemblelab.core.intervals import Interval, around


def resample_counts(groups: Array, resamples: int, seed: int) -> Iterator[Array]:
    """How often each example occurs in each bootstrap resample of whole groups, which are numbered from 0."""
    random, size = np.random.default_rng(seed), int(groups.max()) + 1
    for _ in range(resamples):
        yield np.bincount(random.integers(size, size=size), minlength=size)[groups].astype(np.float64)


def bootstrap(effect: float, replicates: Array, groups: int, level: float = 0.95) -> Interval:
    """Student's interval on the bootstrap's standard error, which needs fewer resamples than percentiles do."""
    defined = replicates[np.isfinite(replicates)]
    error = defined.std(ddof=1) * (groups / max(1, groups - 1)) ** 0.5 if len(defined) > 1 else np.nan
    return around(effect, float(error), groups - 1, level)


def from_influence(effect: float, influence: Array, level: float = 0.95) -> Interval:
    """Student's interval, from each independent unit's share in the effect's sampling error."""
    units = len(influence)
    return around(effect, float(np.sqrt(influence @ influence * units / max(1, units - 1))), units - 1, level)
