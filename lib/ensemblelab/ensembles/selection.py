"""Combiners that favour the members which did best on the fitting examples."""

import numpy as np

from ensemblelab.ensembles.averaging import SCALES
from ensemblelab.ensembles.base import Combiner
from ensemblelab.errors import InputError, check_option
from ensemblelab.scores.arrays import Floats, Integers, pool, softmax, true_log_probabilities


class DiscreteSuperLearner(Combiner):
    """The one member with the lowest loss; the first in a tie.

    Parameters
    ----------
    loss : {"nll", "error"}

    Attributes
    ----------
    risks_ : ndarray of shape (members,)
        Each member's mean loss.
    """

    def __init__(self, loss: str = "nll") -> None:
        self.loss = loss

    def _fit(self, logits: Floats, labels: Integers) -> None:
        check_option("loss", self.loss, ("nll", "error"))
        gains = true_log_probabilities(logits, labels) if self.loss == "nll" else logits.argmax(2) == labels[:, None]
        self.risks_ = (self.loss == "error") - gains.mean(0)
        self.weights_ = np.eye(logits.shape[1])[self.risks_.argmin()]

    def _combine(self, logits: Floats) -> Floats:
        return softmax(logits[:, self.weights_.argmax()])


class BayesOptimal(Combiner):
    """Section 2.3: an average weighted by each member's posterior probability, from a uniform prior.

    Parameters
    ----------
    scale : {"probability", "logit"}
        Average after the softmax, or before it.
    """

    def __init__(self, scale: str = "probability") -> None:
        self.scale = scale

    def _fit(self, logits: Floats, labels: Integers) -> None:
        check_option("scale", self.scale, SCALES)
        self.log_likelihoods_ = true_log_probabilities(logits, labels).sum(0)
        self.weights_ = softmax(self.log_likelihoods_)

    def _combine(self, logits: Floats) -> Floats:
        return pool(logits, self.weights_, self.scale)


class GreedySelection(Combiner):
    """Caruana et al. (2004): keep adding, with replacement, the member that most lowers the average's NLL.

    Parameters
    ----------
    rounds : int
        The most additions. The best of the ensembles on the way is kept.
    """

    def __init__(self, rounds: int = 30) -> None:
        self.rounds = rounds

    def _fit(self, logits: Floats, labels: Integers) -> None:
        if self.rounds < 1:
            raise InputError(f"rounds must be at least 1; got {self.rounds!r}.")
        truth = np.exp(true_log_probabilities(logits, labels).clip(min=-700))
        total, picks, losses = np.zeros((len(truth), 1)), [], []
        for size in range(1, self.rounds + 1):
            candidates = np.log(size) - np.log(total + truth).mean(0)
            picks.append(candidates.argmin())
            losses.append(candidates.min())
            total += truth[:, picks[-1:]]
        kept = picks[: np.round(losses, 12).argmin() + 1]
        self.weights_ = np.bincount(kept, minlength=truth.shape[1]) / len(kept)

    def _combine(self, logits: Floats) -> Floats:
        return pool(logits, self.weights_, "probability")
