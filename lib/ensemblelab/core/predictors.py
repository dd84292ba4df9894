"""The few forms that the paper's methods can take. Calling one turns the members' scores into a prediction.

Methods differ mostly in how they choose the numbers of a form. Each form is written once, over the array API, so that
it takes NumPy's arrays or torch's tensors. To export to ONNX, it must not branch on the values in a tensor.
Scores are logits of shape (n examples, m members, k classes), unless a form says otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ensemblelab.core.arrays import Floats, namespace, softmax, top_class

Form = Callable[[Floats], Floats]
SCALES = "logit", "probability"


def weighted_sum(weights: Floats, scores: Floats) -> Floats:
    """Sums scores (n, m, k) over the members. Unlike `@`, this is quick in any order of the memory."""
    return namespace(scores).einsum("m,nmk->nk", weights, scores)


@dataclass(frozen=True)
class LogitSum:
    """The softmax of a weighted sum of the logits."""

    weights: Floats  # (m,)

    def __call__(self, logits: Floats) -> Floats:
        return softmax(weighted_sum(self.weights, logits))


@dataclass(frozen=True)
class Mixture:
    """A weighted average of the probabilities."""

    weights: Floats  # (m,)

    def __call__(self, logits: Floats) -> Floats:
        return weighted_sum(self.weights, softmax(logits))


def weighted_average(weights: Floats, scale: str) -> LogitSum | Mixture:
    """Makes the form that averages before the softmax, or after it."""
    return LogitSum(weights) if scale == "logit" else Mixture(weights)


@dataclass(frozen=True)
class Ballot:
    """Each class's share of a weighted vote."""

    weights: Floats  # (m,)

    def __call__(self, logits: Floats) -> Floats:
        xp = namespace(logits)
        classes = xp.arange(logits.shape[2], device=logits.device)
        votes = xp.moveaxis(top_class(logits) == classes[:, None, None], 0, -1)  # (n, m, k)
        shares = weighted_sum(self.weights, xp.astype(votes, logits.dtype))
        steps = 1e12 if shares.dtype == xp.float64 else 1e6
        return (shares * steps).round() / steps  # so that the order of a sum cannot break a tie
