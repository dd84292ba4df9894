"""How two members agreed in the fit, and whether their new scores still do.

Scores are compared in standard units: a member's distance from its mean in the fit, in its own standard deviations.
Since that mean is the fit's and not the batch's, a batch of one class does not look odd. Its members all stand on the
same side of their means, and so agree.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc

from ensemblelab.core.arrays import Floats

MOST_PEERS = 3  # for each member
LEAST_CONCORDANCE = 0.25  # members that agreed less in the fit say nothing about each other
COLLAPSE = 0.5  # of the fit's concordance; a shuffle leaves none of it, and a flip makes it negative
QUANTILES = 0.7, 0.99  # of the fit's gaps: the first finds a slight fault in many rows, the second a gross one in few
SHARES_BEYOND = 0.35, 0.03  # of honest new rows, with a margin since those quantiles are estimates
CHANCE = 5e-5  # that an honest batch has so many wide gaps
FEWEST_TO_DISAGREE = math.ceil(math.log(CHANCE, min(SHARES_BEYOND)))  # rows, even if every gap is wide
NARROWEST = 0.1  # a smaller gap is never wide, even between copies of one model
ALIKE = 0.2  # rows that vary by less, in standard units, are taken for one example
FAR = 2.0  # how many times wider than any in the fit a ratio must be, after allowing for a long tail
NEAR_ZERO = 0.2  # of a member's size; below that, honest members differ by any ratio
LONG_TAIL = 0.6  # one honest row may pass the widest ratio by this share, but most rows of a batch will not


@dataclass(frozen=True)
class Peer:
    """Another member, and how closely this one agreed with it in the fit."""

    member: int
    concordance: float
    gaps: tuple[float, ...]  # the QUANTILES of the distance between the two on a row
    widest_ratio: float | None = None  # of two regressors' predictions for a row, as a logarithm

    @classmethod
    def of(cls, member: int, own: Floats, other: Floats, log_ratios: Floats | None) -> Self:
        quantiles = np.quantile(gaps(own, other), QUANTILES).clip(min=NARROWEST)
        widest = None if log_ratios is None else float(log_ratios.max())
        return cls(member, concordance(own, other), tuple(quantiles.tolist()), widest)

    def disagrees(self, own: Floats, other: Floats) -> bool:
        """Tell whether the concordance has collapsed, on too many rows for chance."""
        if len(own) < FEWEST_TO_DISAGREE or concordance(own, other) > COLLAPSE * self.concordance:
            return False
        if max(own.var(0).mean(), other.var(0).mean()) < ALIKE**2:
            return False  # near-copies of one example, such as a patient's, are no more evidence than one row
        wide = (gaps(own, other)[:, None] > self.gaps).sum(0)
        return bool(bdtrc(wide - 1, len(own), SHARES_BEYOND).min() < CHANCE)

    def is_out_of_scale(self, own: Floats, other: Floats, size: float) -> bool:
        """Tell whether most of two regressors' predictions are in a ratio far beyond the fit's. One row can show it."""
        if self.widest_ratio is None:
            return False
        honest = self.widest_ratio * (1 + LONG_TAIL / len(own))
        is_far = log_ratios(own, other, size) > honest + math.log(FAR)
        return bool(2 * np.count_nonzero(is_far) > len(is_far))


def gaps(own: Floats, other: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(own - other).mean(1)))


def concordance(own: Floats, other: Floats) -> float:
    """Return 1 for equal scores, 0 for unrelated ones and −1 for opposite ones, as Lin's coefficient does."""
    size = np.vdot(own, own) + np.vdot(other, other)
    return float(2 * np.vdot(own, other) / size) if size else 1.0


def log_ratios(own: Floats, other: Floats, size: float) -> Floats:
    """Return how far apart two regressors are on a scale that is logarithmic, but for predictions far below `size`."""
    unit = NEAR_ZERO * size or 1.0  # a member that mostly predicts 0 has no size
    return np.asarray(np.abs(np.arcsinh(own / unit) - np.arcsinh(other / unit)))


def closest(standard: Floats) -> list[list[int]]:
    """Return the positions of each member's peers, given scores in standard units: (members, rows, columns)."""
    flat = standard.reshape(len(standard), -1)
    correlations = flat @ flat.T / flat.shape[1]
    np.fill_diagonal(correlations, 0)
    best = np.argsort(-correlations, kind="stable")[:, :MOST_PEERS]
    return [own[row[own] >= LEAST_CONCORDANCE].tolist() for own, row in zip(best, correlations, strict=True)]
