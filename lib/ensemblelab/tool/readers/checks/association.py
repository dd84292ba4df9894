"""Whether scores go with the labels more than noise could make them.

The measure is the covariance of standardised columns, which neither a member's bias nor a rare class can raise.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from ensemblelab.core.arrays import Floats, Integers

FALSE_ALARM = 1e-4  # a bound on the chance that noise passes a test


def standardised(columns: Floats) -> Floats:
    """Give each column a mean of 0 and a variance of 1. What is unknown, or never varies, becomes 0."""
    known = ~np.isnan(columns)
    centred = np.array(columns, np.float64)
    centred[~known] = 0
    means = centred.sum(0) / known.sum(0).clip(min=1)
    np.subtract(centred, means, out=centred, where=known)
    spread = np.sqrt(np.einsum("nk,nk->k", centred, centred) / len(centred))
    centred /= np.where(spread > 1e-9 * np.abs(means), spread, np.inf)  # a constant column has a spread of rounding
    return centred.astype(np.float32)


@dataclass(frozen=True)
class Truth:
    """The labels as standardised columns. Its methods take standardised scores of the same shape."""

    columns: Floats
    groups: Integers | None = None

    def is_decisive(self, gains: Floats, chance: float = FALSE_ALARM, log_choices: float = 0) -> bool:
        """Tell whether the rows' gains add up to more than noise gives the best of some choices (Hoeffding's bound)."""
        sums = gains.astype(np.float64) if self.groups is None else np.bincount(self.groups, gains)
        return bool(sums.sum() > math.sqrt(2 * (log_choices - math.log(chance)) * (sums @ sums)))

    def covariance(self, scores: Floats) -> float:
        return float(np.vdot(self.columns, scores))

    def rises_with(self, scores: Floats, chance: float = FALSE_ALARM, log_choices: float = 0) -> bool:
        return self.is_decisive(np.einsum("nk,nk->n", self.columns, scores), chance, log_choices)

    def take(self, rows: Integers) -> "Truth":
        return Truth(self.columns[rows], None if self.groups is None else self.groups[rows])

    def best_order(self, scores: Floats) -> Integers:
        """Return the score column for each of ours, in the best order that is no worse for any column."""
        fits = (self.columns.T @ scores).astype(np.float64)
        gains = fits - fits.diagonal()[:, None] - 1e-3 * (1 - np.eye(len(fits)))  # ties stay where they are
        return np.asarray(linear_sum_assignment(np.where(gains < -0.1, -np.inf, gains), maximize=True)[1])

    def better_order(self, scores: Floats) -> Integers | None:
        """Return the best order, if it is decisively better than the present one."""
        order, count = self.best_order(scores), scores.shape[1]
        moved = np.count_nonzero(order != np.arange(count))
        if not moved:
            return None
        # Noise could have favoured any of the orders that move so many columns.
        log_orders = math.lgamma(count + 1) - math.lgamma(count - moved + 1) - math.log(moved)
        if log_orders < len(scores) / 16:
            return order if self.rises_with(scores[:, order] - scores, log_choices=log_orders) else None
        # Among so many orders, no gain could pass that bound. One half of the rows chooses, and the other judges.
        units = np.arange(len(scores)) if self.groups is None else self.groups
        chooses = (np.random.default_rng(0).permutation(units.max() + 1) % 2 == 0)[units]
        chosen = self.take(np.flatnonzero(chooses)).best_order(scores[chooses])
        held_out = scores[~chooses]
        return order if self.take(np.flatnonzero(~chooses)).rises_with(held_out[:, chosen] - held_out) else None
