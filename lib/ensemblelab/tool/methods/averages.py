"""Averages that the paper does not have: of ranks, and of probabilities calibrated by temperatures."""

import numpy as np

from ensemblelab.core.arrays import Floats, Integers
from ensemblelab.core.combiners import Combiner
from ensemblelab.core.errors import check_option
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.core.predictors import Mixture
from ensemblelab.core.temperature import fit_temperature
from ensemblelab.core.validation import given_weights
from ensemblelab.tool.methods.other_predictors import TINY, RankMean, TemperedMixture
from ensemblelab.tool.methods.state import State, require, stored, stored_shares
from ensemblelab.tool.scores.odds import log_odds


class RankAverage(Combiner):
    """The mean of the members' ranks, for AUC. Its outputs order examples, and are not calibrated.

    Parameters
    ----------
    knots : int
        A score is ranked among the fitting examples, summarised by this many quantiles, so that one example's
        prediction does not depend on which others are predicted with it.
    """

    def __init__(self, knots: int = 101) -> None:
        self.knots = knots

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        self.weights_ = given_weights(None, logits.shape[1])
        count = min(self.knots, len(logits))
        positions = np.linspace(0, len(logits) - 1, count).round().astype(int)
        members = np.asarray(logits).swapaxes(0, 1)
        self.quantiles_ = np.stack([np.sort(log_odds(member))[:, positions] for member in members])

    def state(self) -> State:
        return {"weights": self.weights_.tolist(), "quantiles": self.quantiles_.tolist()}

    def restore(self, state: State, members: int, classes: int) -> None:
        self.weights_ = stored_shares(state, members)
        self.quantiles_ = stored(state, "quantiles", (members, classes, None))
        require(bool((np.diff(self.quantiles_) >= 0).all()), "quantiles", "in rising order")

    @property
    def form(self) -> RankMean:
        return RankMean(self.quantiles_)


def log_mean_probabilities(logits: Floats) -> Floats:
    """Takes the logarithm of the members' mean probabilities, in the precision of the logits."""
    mean = Mixture(given_weights(None, logits.shape[1]))(logits)
    return np.log(mean.clip(min=TINY)).astype(np.result_type(logits.dtype, np.float32), copy=False)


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

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        check_option("when", self.when, ("before", "after"))
        members = logits.shape[1]
        if self.when == "before":
            scaled = [logits.of_members(member) for member in range(members)]
        else:
            scaled = [logits.rowwise(log_mean_probabilities)]
        self.weights_ = given_weights(None, members)
        self.temperatures_ = np.array([fit_temperature(scores, labels, sample_weight) for scores in scaled])

    def state(self) -> State:
        return {"weights": self.weights_.tolist(), "temperatures": self.temperatures_.tolist()}

    def restore(self, state: State, members: int, classes: int) -> None:
        self.weights_ = stored_shares(state, members)
        self.temperatures_ = stored(state, "temperatures", (members if self.when == "before" else 1,))
        require(self.temperatures_.min() > 0, "temperatures", "positive")

    @property
    def form(self) -> TemperedMixture:
        return TemperedMixture(self.weights_, self.temperatures_, self.when == "before")
