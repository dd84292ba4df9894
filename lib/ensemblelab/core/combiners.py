"""The interface that every combiner shares, and those of the paper's section 2: averages, votes and selections."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from ensemblelab.core.arrays import Floats, Integers, softmax
from ensemblelab.core.errors import InputError, check_option
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.core.predictors import SCALES, Ballot, Form, LogitSum, weighted_average
from ensemblelab.core.validation import (
    as_scores,
    check_finite,
    counted_rows,
    encode_labels,
    given_weights,
    refuse_probabilities,
)

REJECTED = -1  # what a vote predicts for an example on which too few members agree


@cache
def thread_pools() -> ThreadpoolController:
    """Finds the loaded BLAS libraries, which takes longer than a small fit, and so is done once."""
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[Any]:
    """Limits BLAS to one thread. Our matrices are small or thin, and its idle threads would spin on useful cores."""
    if all(pool.num_threads == 1 for pool in thread_pools().lib_controllers):  # as for each small fit of a comparison
        return nullcontext()
    return thread_pools().limit(limits=1)


class Combiner(ClassifierMixin, BaseEstimator):
    """Turns logits of shape (examples, members, classes) into one prediction for each example.

    After `fit`, the first axis of `weights_` runs over the members. One whose weights are all zero is ignored.

    A subclass sets `weights_` in `_fit`, and gives its `form`. `_fit` gets a view of the logits, of which
    `np.asarray` makes an array. One that has none of the forms overrides `_combine`.
    """

    weights_: Floats
    _expects_logits = True  # rather than any scores whose highest marks the predicted class

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from scores on examples that the members were not trained on.

        Parameters
        ----------
        X : array-like of shape (examples, members, classes)
            Logits or log-probabilities. Probabilities are refused: `to_logits` converts them.
        y : array-like of shape (examples,)
            0 to K − 1, or K names that follow the columns in sorted order.
        sample_weight : array-like of shape (examples,), optional
            Only their ratios matter.
        """
        logits, labels = self._checked(X, y)
        rows, weights = counted_rows(sample_weight, len(labels))
        with one_blas_thread():
            self._fit(logits[rows], labels[rows], weights)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict probabilities of shape (examples, classes), from logits shaped as in `fit`."""
        if not hasattr(self, "weights_"):  # the check itself is slow
            check_is_fitted(self, "weights_")
        logits, needed = self._accept(X), self.needed
        expected = len(needed), len(self.classes_)
        if logits.shape[1:] != expected:
            raise InputError(f"Fitted on (members, classes) = {expected}; got {logits.shape[1:]}.")
        if not isinstance(X, MemberScores):
            check_finite(np.asarray(logits), needed)
            if self._expects_logits:
                refuse_probabilities(np.asarray(logits), needed)
        probabilities = np.empty((len(logits), len(self.classes_)))
        for rows, block in logits.blocks():
            block = block.astype(np.float64)
            block[:, ~needed] = 0  # a member that was never run may be NaN
            probabilities[rows] = self._combine(block)
        return probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the most probable class, or the lowest one in a tie."""
        winners = self.predict_proba(X).argmax(1)  # first, so that an unfitted estimator says so
        return self.classes_[winners]

    @property
    def needed(self) -> NDArray[np.bool_]:
        """A mask of the members that a prediction depends on."""
        return np.asarray(self.weights_.reshape(len(self.weights_), -1).any(1))

    def _accept(self, X: ArrayLike) -> MemberScores:
        return X if isinstance(X, MemberScores) else MemberScores(as_scores(X))

    def _checked(self, X: ArrayLike, y: ArrayLike) -> tuple[MemberScores, Integers]:
        """Checks what `fit` was given, notes the classes, and numbers the labels from 0."""
        logits = self._accept(X)
        self.classes_, labels = encode_labels(y, logits.shape)
        if not isinstance(X, MemberScores):
            self._check_finite(np.asarray(logits))
            if self._expects_logits:
                refuse_probabilities(np.asarray(logits))
        return logits, labels

    def _check_finite(self, logits: Floats) -> None:
        check_finite(logits)

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        raise NotImplementedError

    @property
    def form(self) -> Form:
        """The function that this estimator has learnt."""
        raise AttributeError(f"{type(self).__name__} has none of the forms in core.predictors.")

    def _combine(self, logits: Floats) -> Floats:
        return self.form(logits)


class Average(Combiner):
    """The mean of the members' logits, or of their probabilities.

    Parameters
    ----------
    scale : {"logit", "probability"}
        Average before the softmax, or after it.
    weights : array-like of shape (members,), optional
        Fixed and non-negative; they are scaled to sum to 1.

    Examples
    --------
    >>> logits = [[[2.0, 0.0], [0.0, 1.0]]]  # one example, two members, two classes
    >>> Average("logit").fit(logits, [0]).predict_proba(logits).round(3)
    array([[0.622, 0.378]])
    """

    def __init__(self, scale: str = "logit", weights: ArrayLike | None = None) -> None:
        self.scale = scale
        self.weights = weights

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        check_option("scale", self.scale, SCALES)
        self.weights_ = given_weights(self.weights, logits.shape[1])

    @property
    def form(self) -> Form:
        return weighted_average(self.weights_, self.scale)


def vote_weights(choices: Integers, labels: Integers, classes: int, sample_weight: Floats | None) -> Floats:
    """Weights each member by log((K − 1) a / (1 − a)) of its accuracy a, or by 0 if it is below chance."""
    examples = len(labels)
    # Half an example keeps the weight of a perfect member finite.
    right = (examples * np.average(choices == labels[:, None], 0, sample_weight)).clip(0.5, examples - 0.5)
    return np.log((classes - 1) * right / (examples - right)).clip(min=0)


class Vote(Combiner):
    """A vote on the members' predicted classes. `predict_proba` gives the shares of the vote.

    Parameters
    ----------
    rule : {"plurality", "majority", "unanimity"}
        A plurality always answers, with the lowest class in a tie. A majority needs more than half of the vote and
        unanimity all of it; otherwise `predict` gives −1 (None, if the classes are not 0 to K − 1).
    weights : array-like of shape (members,) or "accuracy", optional
        By default one vote each. "accuracy" gives log((K − 1) a / (1 − a)), which is optimal for independent
        members of accuracy a.
    """

    _expects_logits = False

    def __init__(self, rule: str = "plurality", weights: ArrayLike | str | None = None) -> None:
        self.rule = rule
        self.weights = weights

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        check_option("rule", self.rule, ("plurality", "majority", "unanimity"))
        _, members, classes = logits.shape
        weights = self.weights
        if isinstance(weights, str):
            check_option("weights", weights, ("accuracy",))
            odds = vote_weights(logits.top_classes(), labels, classes, sample_weight)
            weights = odds if odds.any() else None
        self.weights_ = given_weights(weights, members)

    @property
    def form(self) -> Ballot:
        return Ballot(self.weights_)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        shares = self.predict_proba(X)
        winners, top = self.classes_[shares.argmax(1)], shares.max(1)
        if self.rule == "plurality":
            return winners
        accepted = top > 0.5 if self.rule == "majority" else top == 1
        numbered = np.array_equal(self.classes_, np.arange(len(self.classes_)))
        return np.where(accepted, winners, np.array(REJECTED if numbered else None))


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

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        check_option("loss", self.loss, ("nll", "error"))
        if self.loss == "nll":
            losses = -logits.true_log_probabilities(labels)
        else:
            losses = 1.0 * (logits.top_classes() != labels[:, None])
        self.risks_ = np.average(losses, 0, sample_weight)
        self.weights_ = np.eye(logits.shape[1])[self.risks_.argmin()]

    @property
    def form(self) -> LogitSum:
        return LogitSum(self.weights_)


class BayesOptimal(Combiner):
    """Section 2.3: an average weighted by each member's posterior probability, from a uniform prior.

    Parameters
    ----------
    scale : {"probability", "logit"}
        Average after the softmax, or before it.
    """

    def __init__(self, scale: str = "probability") -> None:
        self.scale = scale

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        check_option("scale", self.scale, SCALES)
        self.log_likelihoods_ = len(labels) * np.average(logits.true_log_probabilities(labels), 0, sample_weight)
        self.weights_ = softmax(self.log_likelihoods_)

    @property
    def form(self) -> Form:
        return weighted_average(self.weights_, self.scale)
