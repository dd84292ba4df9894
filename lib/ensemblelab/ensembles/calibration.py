"""Temperature scaling (Guo et al., 2017), before or after averaging probabilities."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq

from ensemblelab.ensembles.base import Combiner
from ensemblelab.ensembles.checks import State, given_weights, require, stored
from ensemblelab.errors import check_option
from ensemblelab.scores.arrays import (
    Floats,
    Integers,
    blocks,
    class_first,
    margins_of,
    pool,
    shares_of,
    signs_of,
    softmax,
)

COLDEST, HOTTEST = 0.01, 1000.0


def nll_slope(logits: Floats, labels: Integers, shares: Floats) -> Callable[[float], float] | None:
    """The NLL's derivative with respect to 1 / T, in which it is convex. None if every example is already right."""
    if logits.shape[1] == 2:
        margins = margins_of(logits) * signs_of(labels)
        weighted = -shares * margins
        if not (weighted > 0).any():
            return None
        return lambda sharpness: float(weighted @ (1 / (1 + np.exp(np.minimum(sharpness * margins, 700)))))

    parts = [(class_first(logits[rows]), rows) for rows in blocks(logits)]
    true = sum(shares[rows] @ shifted[labels[rows], np.arange(shifted.shape[1])] for shifted, rows in parts)

    def slope(sharpness: float) -> float:
        expected = 0.0
        for shifted, rows in parts:
            exponentials = np.exp(shifted * sharpness)
            expected += shares[rows] @ (np.einsum("kn,kn->n", exponentials, shifted) / exponentials.sum(0))
        return float(expected - true)

    return slope if true else None


def at_log_temperature(log_t: float, slope: Callable[[float], float]) -> float:
    """Takes `slope` as an argument, since `brentq` keeps its function, and so a closure's arrays, alive in a cycle."""
    return slope(np.exp(-log_t))


def fit_temperature(logits: Floats, labels: Integers, sample_weight: Floats | None = None) -> float:
    """The T within bounds that minimises the NLL of softmax(logits / T), for (examples, classes).

    It is 1 where every example is already right, since the NLL would then fall without end.
    """
    if (slope := nll_slope(logits, labels, shares_of(sample_weight, len(labels)))) is None:
        return 1.0
    slope = cache(slope)
    near, sharper = 0.0, slope(1.0) < 0
    for far in np.log([0.5, 0.1, COLDEST] if sharper else [2, 10, HOTTEST]):
        if (at_log_temperature(far, slope) < 0) != sharper:
            return float(np.exp(brentq(at_log_temperature, near, far, args=(slope,), xtol=1e-7)))
        near = far
    return COLDEST if sharper else HOTTEST


class TemperatureScaling(Combiner):
    """The average of probabilities, calibrated by temperatures.

    Parameters
    ----------
    when : {"after", "before"}
        One temperature after the average, or one for each member before it.

    Attributes
    ----------
    temperatures_ : ndarray of shape (1,) or (members,)
    """

    def __init__(self, when: str = "after") -> None:
        self.when = when

    def _fit(self, logits: Floats, labels: Integers, sample_weight: Floats | None = None) -> None:
        check_option("when", self.when, ("before", "after"))
        self.weights_ = given_weights(None, logits.shape[1])
        if self.when == "before":
            scaled = logits.swapaxes(0, 1)
        else:
            scaled = np.empty((1, len(logits), logits.shape[2]))
            for rows in blocks(logits):
                scaled[0, rows] = self._log_average(logits[rows])
        self.temperatures_ = np.array([fit_temperature(scores, labels, sample_weight) for scores in scaled])

    def state(self) -> State:
        return {**super().state(), "temperatures": self.temperatures_.tolist()}

    def _restore(self, state: State, members: int, classes: int) -> None:
        super()._restore(state, members, classes)
        self.temperatures_ = stored(state, "temperatures", (members if self.when == "before" else 1,))
        require(self.temperatures_.min() > 0, "temperatures", "positive")

    def _log_average(self, logits: Floats) -> Floats:
        return np.log(pool(logits, self.weights_, "probability").clip(min=1e-300))

    def _combine(self, logits: Floats) -> Floats:
        if self.when == "before":
            return pool(logits / self.temperatures_[:, None], self.weights_, "probability")
        return softmax(self._log_average(logits) / self.temperatures_)
