"""Temperature scaling (Guo et al., 2017), before or after averaging probabilities."""

from functools import cache

import numpy as np
from scipy.optimize import brentq

from ensemblelab.ensembles.base import Combiner
from ensemblelab.ensembles.checks import State, given_weights, require, stored
from ensemblelab.errors import check_option
from ensemblelab.scores.arrays import Floats, Integers, blocks, class_first, pool, shares_of, softmax

COLDEST, HOTTEST = 0.01, 1000.0


def fit_temperature(logits: Floats, labels: Integers, sample_weight: Floats | None = None) -> float:
    """The T within bounds that minimises the NLL of softmax(logits / T), for (examples, classes).

    It is 1 where every example is already right, since the NLL would then fall without end.
    """
    shares = shares_of(sample_weight, len(labels))
    parts = [(class_first(logits[rows]), rows) for rows in blocks(logits)]
    true = sum(shares[rows] @ shifted[labels[rows], np.arange(shifted.shape[1])] for shifted, rows in parts)
    if true == 0:
        return 1.0

    @cache
    def slope(log_t: float) -> float:
        """Of the NLL with respect to 1 / T, in which it is convex."""
        expected = 0.0
        for shifted, rows in parts:
            exponentials = np.exp(shifted * np.exp(-log_t))
            expected += shares[rows] @ (np.einsum("kn,kn->n", exponentials, shifted) / exponentials.sum(0))
        return float(expected - true)

    near, sharper = 0.0, slope(0.0) < 0
    for far in np.log([0.5, 0.1, COLDEST] if sharper else [2, 10, HOTTEST]):
        if (slope(far) < 0) != sharper:
            return float(np.exp(brentq(slope, near, far, xtol=1e-7)))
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
