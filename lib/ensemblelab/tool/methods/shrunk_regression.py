"""The shrunk Super Learner for numbers: a weighted sum that leaves an average only as far as the targets bear out.

The constants were chosen on the predictions of trees, linear models, networks and forecasters for 8 tasks.
"""

from dataclasses import dataclass

import numpy as np

from ensemblelab.core.arrays import Floats, Integers, shares_of, softmax
from ensemblelab.core.newton import Point
from ensemblelab.tool.methods.other_predictors import TINY, Tamed
from ensemblelab.tool.methods.posterior import CLEAR_GAIN, effective_examples, posterior_mean

WIDTHS = np.array([0.3, 1, 3, 10, 40])  # how far a weight may stray from its share, in units of 1 / members
SCALE, OFFSET = 0.05, 0.1  # the prior's standard deviations at a width of 1; the offset's is in typical errors
LEAN = 6  # A member's share falls as this power of its error. Noise that none can predict makes their errors alike.
REACH, NEARLY_ALL = 1.5, 0.99  # A prediction is wild beyond 1.5 times the distance that holds 99% of the targets.
GROSS = 1.5  # the factor by which a repair must lower the squared error. The prior allows a milder one.
FEWEST_TO_REPAIR = 5  # examples; a line through fewer may be exact by chance
KINK = 0.1  # The absolute loss is rounded within this share of a typical error, as Newton's method needs curvature.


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


def leaning(errors: Floats, power: float) -> Floats:
    """Gives shares in proportion to 1 / error^power. A member without any error takes all."""
    return softmax(-power * np.log(errors + TINY))


def fit_taming(x: Floats, y: Floats, rows: Floats) -> Tamed:
    """Finds how far from the members' median the targets lie. A prediction that lies much further out is wild."""
    votes = leaning(rows @ np.abs(x - y[:, None]), 1)
    distances = np.abs(y - Tamed(votes, np.inf).median(x)[:, 0])
    return Tamed(votes, REACH * float(np.quantile(distances, NEARLY_ALL, weights=rows, method="inverted_cdf")))


def repair(average: Floats, y: Floats, rows: Floats, examples: float) -> tuple[float, float]:
    """Finds a factor and a shift for the average. They are 1 and 0, unless others are far and clearly better."""
    centred = average - rows @ average
    factor = rows @ (centred * y) / (rows @ centred**2 + TINY)
    shift = rows @ (y - factor * average)
    before, after = rows @ (average - y) ** 2, rows @ (factor * average + shift - y) ** 2
    # Under Gaussian noise, the line gains examples / 2 × log(before / after) nats.
    is_better = examples > FEWEST_TO_REPAIR and before > after * max(GROSS, np.exp(2 * CLEAR_GAIN / examples))
    return (float(factor), float(shift)) if is_better and np.ptp(average) else (1.0, 0.0)


def shrunk_regression(
    x: Floats, y: Floats, sample_weight: Floats | None, groups: Integers | None, power: int
) -> tuple[Floats, float]:
    """Finds the weights of predictions (examples, members) and an intercept, under squared (2) or absolute (1) loss."""
    rows, losses = shares_of(sample_weight, len(y)), np.abs(x - y[:, None]) ** power
    examples = effective_examples(losses, sample_weight, groups)
    shares = leaning(rows @ losses, LEAN / power).clip(min=1e-30)
    factor, shift = repair(x @ shares, y, rows, examples)
    average = factor * (x @ shares) + shift
    level, errors, departures = rows @ average, average - y, factor * x + shift - average[:, None]
    if np.abs(errors).max() <= 1e-9 * np.abs(average - level).max():  # the average is exact
        return factor * shares, shift

    # Errors are larger where the members disagree, as on large counts. Half their variance is taken to grow so.
    disagreement = departures**2 @ shares
    unevenness = np.sqrt(1 + disagreement / (rows @ disagreement + 1e-12 * (rows @ errors**2) + TINY))
    noises = unevenness * (rows @ np.abs(errors / unevenness) ** power) ** (1 / power) + TINY
    typical = rows @ noises

    # The inputs are each member's departure from the average, the average itself, and a constant.
    inputs = np.column_stack([departures, average - level, np.full(len(y), typical)])
    deviations = np.outer(WIDTHS, [*np.sqrt(shares / len(shares)), SCALE, OFFSET])
    precisions = deviations[:, None] ** -2 * np.eye(inputs.shape[1])
    loss = ErrorLoss(errors / noises, inputs / noises[:, None], rows, power)
    fitted, _ = posterior_mean(loss, examples, 0 * deviations[0], precisions)
    moves, stretch, offset = fitted[:-2], fitted[-2], fitted[-1]
    weights = shares * (1 + stretch - moves.sum()) + moves
    return factor * weights, float(shift * weights.sum() + offset * typical - stretch * level)
