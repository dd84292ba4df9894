"""Patterns in columns of numbers, such as whole ones, the same grouping twice, and runs that sum to 1."""

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Floats, Integers, subsample
from ensemblelab.core.probabilities import ROUNDING, probability_rows

FEWEST_ROWS = 5  # in fewer, any pattern may be chance


def is_whole(values: Array) -> bool:
    """Tell whether all the numbers are whole, or NaN. The first hundred usually settle it."""
    if values.dtype.kind != "f":
        return True
    return all(np.array_equal(part, part.round(), equal_nan=True) for part in (values[:100], values))


def same_partition(first: Array, second: Array) -> bool:
    """Tell whether two columns are the same but for the names of their values."""
    return np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])


def vary_between(errors: Floats, units: Integers) -> Array:
    """Tell of each column whether more than half of its variance lies between the units, as it does for near-copies."""
    table = pd.DataFrame(errors)
    squares = (table - table.groupby(units).transform("mean")) ** 2
    within_units = squares.sum() / (len(units) - units.max() - 1)
    return np.asarray(within_units < 0.5 * table.var())


def scatter(values: Array) -> Array:
    """Return how far scores differ along each of the first two axes. Along one of length 1, that is unknown."""
    sample = np.nan_to_num(values[:200, :200].astype(float), posinf=0, neginf=0)
    return np.where(np.array(values.shape[:2]) > 1, [sample.std(0).mean(), sample.std(1).mean()], np.nan)


def find_distributions(values: Floats) -> list[slice]:
    """Find each run of neighbouring columns that sums to 1 in all rows, as probabilities, percentages or logarithms."""
    sample = values[subsample(len(values), 500)].astype(np.float64)
    sample = sample[~np.isnan(sample).any(1) & sample.any(1)]  # the rows that were predicted
    if len(sample) < FEWEST_ROWS:
        return []
    return runs_to_one(sample) or runs_to_one(sample / 100) or runs_to_one(np.exp(sample.clip(max=1)))


def runs_to_one(p: Floats) -> list[slice]:
    # A column that is no probability counts as 2, so that no run can cross it.
    totals = np.pad(np.where(probability_rows(p.T, exclusive=False), p, 2).cumsum(1), ((0, 0), (1, 0)))
    means, runs, start = totals.mean(0), [], 0
    while start < p.shape[1]:
        ends = np.flatnonzero(np.abs(means - means[start] - 1) <= ROUNDING)  # the means rule out most ends quickly
        ends = ends[(np.abs(totals[:, ends] - totals[:, [start]] - 1) <= ROUNDING).all(0)]
        if len(ends) and np.count_nonzero(p[:, start : ends[-1]].any(0)) > 1:  # a column of ones is no distribution
            runs.append(slice(start, ends[-1]))
            start = ends[-1]
        else:
            start += 1
    return runs
