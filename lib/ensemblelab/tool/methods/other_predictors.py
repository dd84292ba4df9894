"""The forms of the methods that the paper does not have. `core.predictors` has the others, and says what a form is.

This file imports neither scikit-learn nor SciPy, so that `ensemblelab.pytorch` need not.
"""

from dataclasses import dataclass

import numpy as np

from ensemblelab.core.arrays import Array, Floats, namespace, softmax
from ensemblelab.core.predictors import Form, Mixture, weighted_sum
from ensemblelab.tool.scores.odds import log_odds, two_classes

TINY = 1e-300  # stands in for a probability of 0 inside a logarithm
LEAST = 1e-13  # a member's smaller probability counts as this, so that a wild logit has a bounded say
TIE = 1e-6  # a module's log-odds that are this close, relative to their size, differ only by float32's rounding


def centred(logits: Floats) -> Floats:
    """Removes the constant that a softmax ignores, so that logits and log-probabilities give one result."""
    totals = namespace(logits).einsum("nmk->nm", logits)  # NumPy's `mean` is slow along a short last axis
    return logits - totals[..., None] / logits.shape[-1]


@dataclass(frozen=True)
class LinearLogits:
    """The softmax of a weighted sum of the logits, plus an intercept."""

    weights: Floats  # (m,); (m, k) for each class; or (m, k, k) from each class to each class
    intercept: Floats | float = 0.0  # (k,)

    def __call__(self, logits: Floats) -> Floats:
        xp = namespace(logits)
        if self.weights.ndim == 1:
            total = weighted_sum(self.weights, logits)
        elif self.weights.ndim == 2:
            total = xp.einsum("nmk,mk->nk", centred(logits), self.weights)
        else:
            total = xp.tensordot(centred(logits), self.weights, axes=2)
        return softmax(total + self.intercept)


@dataclass(frozen=True)
class Chain:
    """A form that is given the scores as another has prepared them."""

    prepare: Form
    form: Form

    def __call__(self, scores: Floats) -> Floats:
        return self.form(self.prepare(scores))


@dataclass(frozen=True)
class Pools:
    """The inputs of the shrunk Super Learner, (n, 2m + 1, k).

    They are each member's log-probabilities, then its probabilities, and then how far the logarithm of the members'
    mixture lies above the average of their logarithms. Only in that average is one member's 0 a veto.
    """

    scales: Floats  # (m,), of the logits
    shares: Floats  # (m,), in the mixture and in the average

    def __call__(self, logits: Floats) -> Floats:
        xp = namespace(logits)
        probabilities = softmax(logits * self.scales[:, None]).clip(min=LEAST)  # ONNX would drop a "+ LEAST"
        logs = xp.log(probabilities)
        mixing = xp.log(weighted_sum(self.shares, probabilities)) - weighted_sum(self.shares, logs)
        return xp.concat([logs, probabilities, mixing[:, None]], axis=1)


@dataclass(frozen=True)
class TemperedMixture:
    """A weighted average of the probabilities, with a temperature for each member before it, or with one after it."""

    weights: Floats  # (m,)
    temperatures: Floats  # (m,) or (1,)
    before: bool

    def __call__(self, logits: Floats) -> Floats:
        mixture = Mixture(self.weights)
        if self.before:
            return mixture(logits / self.temperatures[:, None])
        return softmax(namespace(logits).log(mixture(logits).clip(min=TINY)) / self.temperatures)


def knots_passed(scores: Floats, knots: Floats) -> Floats:
    """Places scores (k, n, m) among rising knots (m, k, knots), from 0 at the first. A tie gets its middle place."""
    if isinstance(scores, np.ndarray):
        places, passed = np.arange(knots.shape[2]), np.empty_like(scores)
        for member, k in np.ndindex(knots.shape[:2]):
            x, own = scores[k, :, member], knots[member, k]
            place = np.interp(x, own, places)
            if not np.diff(own).all():  # interpolating from both sides finds the middle of a tie
                place = (place + np.interp(-x, -own[::-1], places[::-1])) / 2
            passed[k, :, member] = place
        return passed
    # Neither torch nor ONNX can interpolate, so a tensor is compared with every gap between two knots.
    knots = knots.swapaxes(0, 1)[:, None]  # (k, 1, m, knots)
    starts, widths = knots[..., :-1], knots[..., 1:] - knots[..., :-1]
    beyond, tolerance = scores[..., None] - starts, TIE * (1 + abs(starts))
    past_tie = 0.5 * (beyond > tolerance) + 0.5 * (beyond >= -tolerance)
    return (beyond / widths).clip(0, 1).where(widths > 0, past_tie).sum(3)


@dataclass(frozen=True)
class RankMean:
    """The mean rank of each class's log-odds among stored quantiles, scaled to sum to 1 over the classes."""

    quantiles: Floats  # (m, k, knots)

    def __call__(self, logits: Floats) -> Floats:
        ranks = (knots_passed(log_odds(logits), self.quantiles) + 0.5).sum(2).T
        return ranks / ranks.sum(1)[:, None]


def channels(logits: Floats) -> Floats:
    """Lays out the centred logits as the input of a `Network`, (n × k, m)."""
    return centred(logits).mT.reshape(-1, logits.shape[1])


@dataclass(frozen=True)
class Network:
    """The softmax of a ReLU network across the members, which is the same for every class."""

    kernels: list[Floats]  # (inputs + 1, outputs) with the biases in the last row; the last kernel is (inputs, 1)

    def activations(self, x: Floats) -> list[Floats]:
        """Gives every layer's input, and then the output."""
        layers = [x]
        for kernel in self.kernels[:-1]:
            hidden = layers[-1] @ kernel[:-1]
            hidden += kernel[-1]
            layers.append(hidden.clip(min=0))
        return [*layers, layers[-1] @ self.kernels[-1]]

    def __call__(self, logits: Floats) -> Floats:
        return softmax(self.activations(channels(logits))[-1].reshape(-1, logits.shape[2]))


@dataclass(frozen=True)
class Tamed:
    """Numeric predictions of shape (n, m), each brought within reach of its row's weighted median."""

    votes: Floats  # (m,): the members' weights in the median, which sum to 1
    reach: float

    def median(self, predictions: Floats) -> Floats:
        """Gives the weighted median of each row, as (n, 1)."""
        order = predictions.argsort(1)
        middle = (self.votes[order].cumsum(1) < 0.5).sum(1)
        # `take_along_axis` would fix the number of rows in an exported graph.
        rows = namespace(predictions).arange(predictions.shape[0], device=predictions.device)
        return predictions[rows, order[rows, middle]][:, None]

    def pulled_in(self, predictions: Floats) -> Floats:
        median = self.median(predictions)
        return predictions.clip(median - self.reach, median + self.reach)

    def __call__(self, predictions: Floats) -> Floats:
        if not isinstance(predictions, np.ndarray):  # an exported graph cannot choose its rows
            return self.pulled_in(predictions)
        # Sorting is slow, and only the few rows that span more than the reach can change.
        tamed, is_wide = predictions.astype(np.float64), np.ptp(predictions, axis=1) > self.reach
        tamed[is_wide] = self.pulled_in(tamed[is_wide])
        return tamed


@dataclass(frozen=True)
class WeightedSum:
    """A weighted sum of numeric predictions of shape (n, m). It passes a bound only as far as some member does."""

    weights: Floats  # (m,)
    intercept: float = 0.0
    floor: float | None = None
    ceiling: float | None = None

    def __call__(self, predictions: Floats) -> Floats:
        xp = namespace(predictions)
        # Exported as `@`, the product of a subset of the columns and a vector came out wrong in ONNX Runtime 1.32.
        total = xp.einsum("nm,m->n", predictions, self.weights) + self.intercept
        if self.floor is not None:
            total = xp.maximum(total, xp.minimum(xp.min(predictions, axis=1), self.floor))
        if self.ceiling is not None:
            total = xp.minimum(total, xp.maximum(xp.max(predictions, axis=1), self.ceiling))
        return total


@dataclass(frozen=True)
class Logarithmic:
    """A numeric form that works on the scale of log(1 + y)."""

    form: Form

    def __call__(self, predictions: Floats) -> Floats:
        xp = namespace(predictions)
        return xp.expm1(self.form(xp.log1p(predictions.clip(min=0))).clip(min=0))


@dataclass(frozen=True)
class EachLabel:
    """A binary form for each label of log-odds of shape (n, m, labels)."""

    forms: list[Form]

    def __call__(self, odds: Floats) -> Floats:
        columns = [form(two_classes(odds[..., label]))[:, 1] for label, form in enumerate(self.forms)]
        return namespace(odds).stack(columns, axis=1)


@dataclass(frozen=True)
class Subset:
    """A form that sees only some of the members."""

    members: list[int]
    form: Form

    def __call__(self, scores: Floats) -> Floats:
        return self.form(scores[:, self.members])


@dataclass(frozen=True)
class Stages:
    """Members asked in turn. A row leaves at the first stage whose top probability reaches the threshold."""

    order: list[int]  # the member that each stage adds
    weights: Floats  # (stages, stages), lower triangular: each stage's weights for the logits so far
    threshold: float

    def stage(self, asked: Floats) -> tuple[Floats, Array]:
        """Gives the probabilities from the logits of the members asked so far, and the rows that stay unsure."""
        count = asked.shape[1]
        probabilities = softmax(weighted_sum(self.weights[count - 1, :count], asked))
        return probabilities, namespace(asked).max(probabilities, axis=1) < self.threshold

    def each_stage(self, logits: Floats) -> list[tuple[Floats, Array]]:
        """Gives what every stage would say of every row."""
        asked = logits[:, self.order]
        return [self.stage(asked[:, : n + 1]) for n in range(len(self.order))]

    def __call__(self, logits: Floats) -> Floats:
        *earlier, (answer, _) = self.each_stage(logits)
        for probabilities, unsure in reversed(earlier):
            answer = namespace(logits).where(unsure[:, None], answer, probabilities)
        return answer
