"""The shrunk Super Learner for classes, which leaves an average only as far as the labels bear out.

Read `shrunk_fit` first. The constants were chosen on the `short` and `studies` libraries, and on the
predictions of trees, linear models, networks and people for 15 other tasks.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ensemblelab.core.arrays import Floats, Integers, part_of, shares_of, softmax, subsample
from ensemblelab.core.combiners import Combiner, one_blas_thread
from ensemblelab.core.member_scores import MemberScores, log_normalisers, precision_for
from ensemblelab.core.newton import Objective, Point, draw_rows, logit_loss
from ensemblelab.core.predictors import Form, weighted_sum
from ensemblelab.core.validation import counted_rows
from ensemblelab.tool.methods.other_predictors import Chain, LinearLogits, Pools
from ensemblelab.tool.methods.posterior import CLEAR_GAIN, CLOSE, effective_examples, posterior_mean
from ensemblelab.tool.methods.state import State, require, stored
from ensemblelab.tool.methods.wrappers import group_codes

# How far a weight may stray from its share, as a standard deviation in units of 1 / members. The first width is all
# but the average itself, and the last is all but free.
WIDTHS = np.array([0.1, 1, 1, 3, 10, 40])
# Where no member gives probabilities of 0, as among networks, the logits alone are hard to beat. The first two priors
# then hold the other inputs near 0, by this factor on their standard deviations.
FREEDOM_WITHOUT_ZEROS = np.array([0.1, 0.1, 1, 1, 1, 1])
# The prior's other standard deviations.
TOTAL = 0.35  # of the sum of the weights, which acts as 1 / temperature
INTERCEPT = 0.05  # times the width
PROBABILITIES = 2.2  # of the weight of the probabilities of a member that has the whole share
MIXTURE = 0.6  # of the weight of the mixture
LIKE_SCALE = 1.5  # Better networks have somewhat larger logits, which is worth keeping. Beyond this factor it is not.
LEAN = 4  # a member's share falls as this power of its Brier score
PRIOR_MISSES = 1.5  # added to each member's summed score, so that one or two lucky examples do not set the shares
MILD = 2  # a factor for the logits that is nearer to 1 than this needs no repair, since the prior allows it
REPAIR_WIDTH = 5  # the standard deviation of a repair's numbers, which keeps them finite on separable examples
WILD = 5  # A row's logits are wild if they lie this many times as far apart as those of 9 rows in 10.
MOST_INTERCEPTS = 20  # classes; beyond it each has too few examples to learn an intercept from
MOST_POOLED = 100  # classes; beyond it the pools would take many times the time and memory of the logits alone
MOST_ROWS, MOST_CELLS, FEWEST_ROWS = 20_000, 100_000, 500  # in the sample of a large fit; a cell is a row's class
TRUSTED = 0.01  # A Newton step on all the rows is the last if it would gain less than this share of the loss.


def spreads_of(logits: Floats) -> tuple[Floats, Floats]:
    """Gives the standard deviation of each row's logits over the classes, and the factor that tames a wild row."""
    spreads = np.ascontiguousarray(np.moveaxis(logits, -1, 0), np.float64).std(0)
    limit = WILD * np.sort(spreads, 0)[len(spreads) * 9 // 10]
    return spreads, np.divide(limit, spreads, out=np.ones_like(spreads), where=(spreads > limit) & (limit > 0))


def common_scale(logits: Floats) -> Floats:
    """Gives each member the factor that brings the size of its logits near to the median member's."""
    spreads = np.multiply(*spreads_of(logits)).mean(0)
    spreads[spreads < 1e-6] = 1  # a member that says nothing has no scale
    typical = np.exp(np.median(np.log(spreads)))
    return spreads.clip(typical / LIKE_SCALE, typical * LIKE_SCALE) / spreads


def gives_zeros(logits: Floats) -> bool:
    """Tells whether a member gives probabilities of 0. They show as one low floor of logits that many rows reach."""
    lowest = logits.min(2) - log_normalisers(logits)  # (n, m)
    floors = lowest.min(0)
    rows_at_floor = (lowest < floors + 1e-3).sum(0)
    return bool(((floors < -10) & (rows_at_floor > 2 + len(logits) / 100)).any())


def member_shares(logits: MemberScores, scales: Floats, labels: Integers, rows: Floats, examples: float) -> Floats:
    """Leans towards the members of low Brier score. It is bounded, so on few examples far steadier than the NLL."""
    scores = np.zeros(len(scales))
    for part, block in logits.blocks():
        errors = softmax(block * scales[:, None])
        errors[np.arange(len(block)), :, labels[part]] -= 1
        scores += rows[part] @ (errors**2).sum(2) / 2
    return softmax(-LEAN * np.log(scores + PRIOR_MISSES / examples)).clip(min=1e-6)


def with_intercepts(inputs: Floats) -> Floats:
    """Adds to inputs (n, inputs, k) one for each class's intercept, unless the classes are too many."""
    examples, _, classes = inputs.shape
    if classes > MOST_INTERCEPTS:
        return inputs
    return np.concatenate([inputs, np.broadcast_to(np.eye(classes), (examples, classes, classes))], axis=1)


def repair(average: Floats, labels: Integers, weights: Floats | None, examples: float) -> tuple[float, Floats]:
    """Finds a factor for logits (n, k), and any intercepts. They are 1 and zeros, unless those are clearly wrong."""
    spreads, taming = spreads_of(average)
    size = (spreads * taming).mean() or 1.0
    inputs = with_intercepts((average * (taming / size)[:, None])[:, None])
    count, loss = inputs.shape[1], logit_loss(MemberScores(inputs), labels, weights)
    first, precision = np.eye(count)[0], np.eye(count) / REPAIR_WIDTH**2
    # The start must not saturate the softmax, which would leave Newton's method no curvature.
    fitted, _ = posterior_mean(loss, examples, np.zeros(count), precision[None], start=min(size, 2) * first)
    clearly_worse = loss.at(fitted).loss + (CLEAR_GAIN + count) / examples

    factor = fitted[0] / size  # 0 for members that say nothing
    is_gross = factor and not 1 / MILD < factor < MILD and loss.at(size * first).loss > clearly_worse
    is_biased = count > 1 and loss.at(fitted[0] * first).loss > clearly_worse
    return factor if is_gross else 1.0, is_biased * fitted[1:]


def prior(shares: Floats, intercepts: Floats, is_pooled: bool, has_zeros: bool) -> tuple[Floats, Floats]:
    """Gives the prior's centre, and its precision at each width, for weights in the order of the inputs."""
    members = len(shares)
    freedom = np.ones(len(WIDTHS)) if has_zeros else FREEDOM_WITHOUT_ZEROS
    of_pools = [*(PROBABILITIES * np.sqrt(shares)), MIXTURE] if is_pooled else []
    # A repair's intercepts suit the average, and must be free to follow the weights as they leave it.
    of_intercepts = np.add.outer(INTERCEPT * WIDTHS, TOTAL * np.abs(intercepts))
    deviations = np.hstack([np.outer(freedom, of_pools), of_intercepts])
    diagonals = np.hstack([np.zeros((len(WIDTHS), members)), deviations**-2])
    precisions = diagonals[:, None] * np.eye(diagonals.shape[1])

    # A logit's weight departs from its share of their total with a variance of width² × share / members.
    departures = members * (np.diag(1 / shares) - 1 / shares.sum())
    precisions[:, :members, :members] = np.multiply.outer(WIDTHS**-2, departures) + TOTAL**-2
    return np.concatenate([shares, np.zeros(len(of_pools)), intercepts]), precisions


def sample_of(
    logits: MemberScores, labels: Integers, weights: Floats | None
) -> tuple[MemberScores, Integers, Floats | None]:
    """Draws weighted rows that stand for a large fit's. Hard examples and rare classes teach most, and come oftener."""
    examples, members, classes = logits.shape
    draws = max(min(MOST_ROWS, MOST_CELLS // classes), FEWEST_ROWS, 40 * members)
    if examples <= 2 * draws:
        return logits, labels, weights
    misses = 1 - np.exp(logits.true_log_probabilities(labels)).mean(1)
    rarity = examples / (classes * np.bincount(labels)[labels])
    rows, shares = draw_rows(shares_of(weights, examples), misses, draws, rarity)
    return logits[rows], labels[rows], shares


@dataclass(frozen=True)
class LargeLoss:
    """The NLL over every row of a large fit, which never holds all their inputs. A sample gives its Hessian."""

    logits: MemberScores
    inputs: Form
    labels: Integers
    shares: Floats
    sample: Objective

    def at(self, weights: Floats) -> Point:
        loss, gradient = 0.0, np.zeros_like(weights)
        for rows, block in self.logits.blocks():
            inputs, shares = MemberScores(self.inputs(block)), self.shares[rows]
            part = logit_loss(inputs, self.labels[rows], shares, precision_for(self.logits)).at(weights)
            loss += shares.sum() * part.loss
            gradient += shares.sum() * part.gradient
        return replace(self.sample.at(weights), loss=loss, gradient=gradient)

    def hessian(self, point: Point, exact: bool) -> Floats:
        return self.sample.hessian(point, exact)


def shrunk_fit(
    logits: MemberScores, labels: Integers, weights: Floats | None, groups: Integers | None
) -> tuple[Floats, Floats, Floats]:
    """Gives each member's scale and share, and the weights: of the inputs of `Pools`, and of any intercepts."""
    examples: float = len(labels)
    if weights is not None or groups is not None:
        examples = effective_examples(np.expm1(logits.true_log_probabilities(labels)) ** 2, weights, groups)
    sample, truth, counts = sample_of(logits, labels, weights)

    few = np.asarray(logits[subsample(len(logits), 200)])
    scales = common_scale(few)
    shares = member_shares(sample, scales, truth, shares_of(counts, len(truth)), examples)
    # Members that are all far too sure, too timid or biased get a repair that the prior would not allow.
    factor, intercepts = repair(sample.map(partial(weighted_sum, shares * scales)), truth, counts, examples)
    scales *= factor
    is_pooled = logits.shape[2] <= MOST_POOLED

    def inputs(block: Floats) -> Floats:
        if is_pooled:
            return with_intercepts(Pools(scales, shares)(block))
        return block * scales[:, None].astype(precision_for(logits))

    loss = logit_loss(MemberScores(sample.map(inputs)), truth, counts, precision_for(logits))
    centre, precisions = prior(shares, intercepts, is_pooled, is_pooled and gives_zeros(few))
    fitted, likeliest = posterior_mean(loss, examples, centre, precisions)
    if sample is not logits:  # Steps on all the rows, and mostly just one, take away the luck of the sample.
        whole = LargeLoss(logits, inputs, labels, shares_of(weights, len(labels)), loss)
        close = CLOSE + TRUSTED * examples * loss.at(fitted).loss
        fitted, _ = posterior_mean(whole, examples, centre, precisions[likeliest:], fitted, close)
    return scales, shares, fitted


class ShrunkSuperLearner(Combiner):
    """A Super Learner that stays near the average of the logits until the labels show a better weighting.

    It has nothing to tune. Beside the members' logits it weighs their probabilities, so that no member has a veto, and
    it learns an intercept for each class. For numeric predictions, use `RegressionEnsemble("shrunk")`.

    Attributes
    ----------
    weights_ : ndarray of shape (members,)
        Of the logits. They need not sum to 1, and may be negative. They are only a part of the prediction.
    intercept_ : ndarray of shape (classes,)
    pools_ : dict of ndarray
        The members' `scales` and `shares`, and the `weights` of their probabilities and then of their mixture. It is
        empty beyond 100 classes, where only the logits are weighed.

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
            scales, shares, fitted = shrunk_fit(logits[rows], labels[rows], weights, codes)
        _, members, classes = logits.shape
        of_logits, of_pools, intercept = np.split(fitted, [members, 2 * members + 1])
        self.weights_ = of_logits * scales
        self.intercept_ = intercept if len(intercept) else np.zeros(classes)
        self.pools_ = {"scales": scales, "shares": shares, "weights": of_pools} if len(of_pools) else {}
        return self

    @property
    def form(self) -> Form:
        if not self.pools_:
            return LinearLogits(self.weights_, self.intercept_)
        pools = Pools(self.pools_["scales"], self.pools_["shares"])
        weights = np.concatenate([self.weights_ / pools.scales, self.pools_["weights"]])
        return Chain(pools, LinearLogits(weights, self.intercept_))

    def state(self) -> State:
        pools = {field: numbers.tolist() for field, numbers in self.pools_.items()}
        return {"weights": self.weights_.tolist(), "intercept": self.intercept_.tolist(), "pools": pools}

    def restore(self, state: State, members: int, classes: int) -> None:
        self.weights_ = stored(state, "weights", (members,))
        self.intercept_, self.pools_ = np.zeros(classes), {}  # files before version 5 have neither
        if "intercept" in state:
            self.intercept_ = stored(state, "intercept", (classes,))
        if state.get("pools"):
            sizes = {"scales": members, "shares": members, "weights": members + 1}
            self.pools_ = {field: stored(state["pools"], field, (size,)) for field, size in sizes.items()}
            require(bool(self.pools_["scales"].all()), "scales", "other than 0")
            require(self.pools_["shares"].min() > 0, "shares", "positive")
