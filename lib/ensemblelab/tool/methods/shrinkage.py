"""The shrunk Super Learner, whose weights leave the average only as far as the labels bear out.

Learning m free weights on n examples costs about (m − 1) / 2n nats, which is often more than they gain. So the
weights get a Gaussian prior around an average. How loosely it holds them, its *width*, is not tuned: the fits for
several widths are averaged by their *evidence*, the probability that each gives to the labels.

The constants were chosen on the `short` and `studies` libraries and on synthetic tasks. Notebook 16 writes the method
out, and tests it on other libraries.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dgesv

from ensemblelab.core.arrays import Floats, Integers, part_of, shares_of, softmax, subsample
from ensemblelab.core.combiners import one_blas_thread
from ensemblelab.core.member_scores import MemberScores, precision_for
from ensemblelab.core.newton import Objective, Point, logit_loss
from ensemblelab.core.temperature import fit_temperature
from ensemblelab.core.validation import counted_rows
from ensemblelab.tool.methods.other_predictors import TINY
from ensemblelab.tool.methods.penalties import Penalised
from ensemblelab.tool.methods.stacking import LinearStack
from ensemblelab.tool.methods.wrappers import group_codes

# How far a weight may stray from the centre, as a standard deviation in units of 1 / members. The first width is all
# but the centre itself, and the last is all but free.
WIDTHS = np.array([0.01, 0.1, 0.3, 1, 3, 10, 30])
TOTAL_WIDTH = 0.5  # the standard deviation of the weights' sum, which acts as 1 / temperature
LIKE_SCALE = 1.5  # Better networks have somewhat larger logits, which is worth keeping. Beyond this factor it is not.
CLEAR_GAIN = 8  # the nats that a temperature must gain; on a few nearly separable examples it is wild, and gains less
PRIOR_MISSES = 1.5  # added to each member's summed loss, so that one or two lucky examples do not set the centre
KINK = 0.1  # The absolute loss is rounded within this share of a typical error, as Newton's method needs curvature.


def posterior_mean(loss: Objective, shares: Floats, units: Floats, examples: float) -> Floats:
    """Minimises the loss under each width of the prior, and averages the weights by the widths' evidence.

    The loss is a mean NLL over this many independent examples. The prior's centre is `shares * units`, where the
    shares sum to 1, and the units put the members on one scale.
    """
    members, centre = len(shares), shares * units
    # A weight departs from its share of the total with a variance of width² × share / members.
    departures = (np.eye(members) - shares[:, None]) / units * np.sqrt(members / shares)[:, None]
    total_precision = np.outer(1 / units, 1 / units) / TOTAL_WIDTH**2
    precisions = total_precision + departures.T @ departures / WIDTHS[:, None, None] ** 2  # (widths, members, members)

    # One fit serves every width, through the quadratic model of the loss around it (Laplace's approximation).
    # That model is poor far out, so the fit is repeated for as long as a wider prior has more evidence.
    weights: Floats = centre
    for fitted in np.flatnonzero(WIDTHS >= 1):
        weights = Penalised(loss, precisions[fitted] / examples, centre).minimum(weights, tol=0.01 / examples)
        point = loss.at(weights)
        hessian = examples * loss.hessian(point, exact=True)
        pull = hessian @ (weights - centre) - examples * point.gradient  # of the labels, on weights at the centre
        moves, pivots = np.empty((2, len(WIDTHS), members))
        for n, precision in enumerate(precisions):  # One LU factorisation gives both the move and the determinant.
            factors, _, moves[n], _ = dgesv(hessian + precision, pull)
            pivots[n] = factors.diagonal()
        log_evidence = (moves @ pull - np.log(np.abs(pivots)).sum(1)) / 2 - (members - 1) * np.log(WIDTHS)
        if log_evidence.argmax() <= fitted:
            break
    return centre + softmax(log_evidence) @ moves


def effective_examples(losses: Floats, sample_weight: Floats | None, groups: Integers | None) -> float:
    """Counts the independent, unweighted examples that would compare the members as precisely as these do.

    `losses` is (examples, members). Uneven weights lower the count, and so do groups whose rows all favour the same
    members. Groups whose rows are merely all easy, or all hard, do not.
    """
    if sample_weight is None and groups is None:
        return len(losses)
    row_shares = shares_of(sample_weight, len(losses))
    relative = losses / (row_shares @ losses + TINY)  # so that a hopeless member does not drown the others
    contrasts = relative - relative.mean(1, keepdims=True)
    parts = contrasts.T * row_shares  # (members, examples): the independent terms of each member's mean
    if groups is not None:
        parts = np.array([np.bincount(groups, part) for part in parts])
    # One member, or one group, leaves nothing to measure. The two small terms then give the number of rows.
    return min(len(losses), (row_shares @ (contrasts**2).sum(1) + 1e-10) / ((parts**2).sum() + 1e-20))


def common_scale(logits: MemberScores) -> Floats:
    """Gives each member the factor that brings the size of its logits near to the median member's."""
    spreads = np.asarray(logits[subsample(len(logits), 200)], np.float64).std(2).mean(0)
    spreads[spreads < 1e-6] = 1  # a member that says nothing has no scale
    typical = np.exp(np.median(np.log(spreads)))
    return spreads.clip(typical / LIKE_SCALE, typical * LIKE_SCALE) / spreads


def shrunk_weights(
    logits: MemberScores, labels: Integers, sample_weight: Floats | None, groups: Integers | None
) -> Floats:
    """Finds a weight for each member's logits."""
    precision = precision_for(logits)
    loss, units = logit_loss(logits, labels, sample_weight, precision), common_scale(logits)

    # The centre leans towards the better members. Their loss is the square of the probability that they deny the
    # true class: it is bounded, so on few examples it is far steadier than the NLL.
    losses = np.empty(logits.shape[:2])
    for rows, block in logits.blocks():
        losses[rows] = np.expm1(MemberScores(block * units[:, None]).true_log_probabilities(labels[rows])) ** 2
    examples = effective_examples(losses, sample_weight, groups)
    merits = (shares_of(sample_weight, len(labels)) @ losses + PRIOR_MISSES / examples) ** -2
    shares = merits / merits.sum()

    # Members that are all far too sure, or far too timid, get a temperature that the prior would not allow.
    centre = shares * units
    temperature = fit_temperature(logits.map(lambda block: centre.astype(precision) @ block), labels, sample_weight)
    if examples * (loss.at(centre).loss - loss.at(centre / temperature).loss) > CLEAR_GAIN:
        units /= temperature
    return posterior_mean(loss, shares, units, examples)


class ShrunkSuperLearner(LinearStack):
    """A Super Learner that stays near the average of the logits until the labels show a better weighting.

    It has nothing to tune. With few examples or equal members it is nearly the average, and with thousands of
    examples nearly the free `SuperLearner`. For numeric predictions, use `RegressionEnsemble("shrunk")`.

    Attributes
    ----------
    weights_ : ndarray of shape (members,)
        They need not sum to 1, and may be negative.

    Examples
    --------
    >>> from ensemblelab import load_library
    >>> library, members = load_library(), ["resnet110-run0", "vgg16", "nin"]
    >>> logits, labels = library.logits("validation", members), library.labels("validation")
    >>> members[ShrunkSuperLearner().fit(logits, labels).weights_.argmax()]
    'resnet110-run0'
    """

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Learn from scores on examples that the members were not trained on.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As for every combiner: logits of shape (examples, members, classes), labels, and the rows' weights.
        groups : array-like of shape (examples,), optional
            The unit that each row belongs to, such as its patient. Rows that repeat each other count for less.
        """
        logits, labels = self._checked(X, y)
        rows, weights = counted_rows(sample_weight, len(labels))
        codes = part_of(group_codes(groups, len(labels)), rows)
        with one_blas_thread():
            self.weights_ = shrunk_weights(logits[rows], labels[rows], weights, codes)
        return self


@dataclass(frozen=True)
class ErrorLoss:
    """The mean of |error|^power / power, where the errors are `base + slopes @ weights`.

    For errors of typical size 1, that is the NLL under Gaussian noise (power 2) or Laplace noise (power 1).
    """

    base: Floats  # (examples,)
    slopes: Floats  # (examples, members)
    row_shares: Floats
    power: int

    def at(self, weights: Floats) -> Point:
        errors = self.base + self.slopes @ weights
        sizes = np.sqrt(errors**2 + KINK**2)
        gradient = (self.row_shares * errors * sizes ** (self.power - 2)) @ self.slopes
        return Point(weights, self.row_shares @ sizes**self.power / self.power, gradient, sizes)

    def hessian(self, point: Point, exact: bool) -> Floats:
        sizes = point.miss_probability  # `at` keeps each example's error there
        curvatures = 1 if self.power == 2 else KINK**2 / sizes**3
        return (self.slopes.T * (self.row_shares * curvatures)) @ self.slopes


def shrunk_regression(
    x: Floats, y: Floats, sample_weight: Floats | None, groups: Integers | None, power: int
) -> Floats:
    """Finds weights that sum to 1 for predictions (examples, members), under squared (2) or absolute (1) loss."""
    row_shares, losses = shares_of(sample_weight, len(y)), np.abs(x - y[:, None]) ** power
    # The centre leans on a higher power of the risk than for classes, since noise that no member can predict makes
    # their risks more alike. A member without any error takes all the weight.
    shares = softmax(-4 * np.log(row_shares @ losses + TINY)).clip(min=1e-30)
    average = x @ shares
    errors, slopes = average - y, x - average[:, None]  # Scaling the centre moves no error, so the sum stays 1.

    # The weights are learnt where the members disagree, so the noise is measured there. In counts it is far larger.
    disagreement = row_shares * (slopes**2 @ shares) + TINY
    noise = np.average(np.abs(errors) ** power, weights=disagreement) ** (1 / power)
    if noise <= 1e-9 * np.abs(slopes).max() or not slopes.any():  # the average is exact, or the members are all one
        return shares
    loss = ErrorLoss(errors / noise, slopes / noise, row_shares, power)
    return posterior_mean(loss, shares, np.ones(len(shares)), effective_examples(losses, sample_weight, groups))
