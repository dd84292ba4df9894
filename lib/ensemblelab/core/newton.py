"""The Super Learner's losses, and Newton's method for minimising them under each constraint.

Each step minimises a quadratic model of the loss exactly, within the constraint. Read `minimise` first, and then
`LogitLoss`. SciPy's L-BFGS-B takes 1.5 to 4.5 times as long, and has neither the simplex nor the L1 ball.

In the shapes, n counts the examples of a block, m the members and k the classes.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dtrtrs
from scipy.optimize import nnls

from ensemblelab.core.arrays import Floats, Integers, mean_log, shares_of, signs_of
from ensemblelab.core.member_scores import MemberScores, Precision, shifted_in

CONSTRAINTS = "none", "nonnegative", "simplex", "l1"
FAR = 2e-2  # a decrement above which the curvature changes too much in a step for an update to follow it
PATIENCE = 12  # steps on an estimated Hessian; a well-behaved fit needs about five


@dataclass(frozen=True)
class Point:
    """A loss, evaluated at some weights."""

    weights: Floats  # (parameters,)
    loss: float
    gradient: Floats  # (parameters,)
    miss_probability: Floats  # (examples,): 1 minus the probability of its true class
    noise: float = 0.0  # how far rounding may have moved the loss


class Objective(Protocol):
    """A smooth convex loss. Its Hessian, (parameters, parameters), may be an estimate unless `exact`."""

    def at(self, weights: Floats) -> Point: ...
    def hessian(self, point: Point, exact: bool) -> Floats: ...


@dataclass(frozen=True)
class Solution:
    """Where a descent ended, and why."""

    point: Point
    gap: float  # the Newton decrement: zero exactly where the Karush–Kuhn–Tucker conditions hold
    iterations: int
    separable: bool = False


def minimise(objective: Objective, point: Point, constraint: str, bound: float, tol: float, max_iter: int) -> Solution:
    """Descends from a feasible point until a full Newton step would gain no more than `tol`.

    Losses and gradients use every example. The Hessian only steers, so it comes from a sample of the examples and
    from BFGS updates, until a step disappoints.
    """
    exact, gap, hessian = False, np.inf, None
    for iteration in range(max_iter):
        # Once every example is right, weights without a bound would grow for ever.
        if constraint in ("none", "nonnegative") and point.miss_probability.max() < 0.5:
            return Solution(point, point.loss, iteration, separable=True)

        if hessian is None:
            hessian = objective.hessian(point, exact)
        step = newton_target(point, hessian, constraint, bound) - point.weights
        slope = float(point.gradient @ step)
        gap = abs(slope)
        if gap <= tol:
            return Solution(point, gap, iteration)

        # Halve the step until the loss falls by a small part of what the slope promises (Armijo's rule).
        for halvings in range(70):
            trial = objective.at(point.weights + step / 2**halvings)
            if trial.loss <= point.loss + 1e-4 * slope / 2**halvings + point.noise:
                break
        else:  # No step helps. That is the end, unless an estimated Hessian was to blame.
            if exact:
                return Solution(point, gap, iteration)
            trial = point

        exact = exact or halvings > 1 or iteration >= PATIENCE
        if exact or gap > FAR:
            hessian = None  # With many members it is most of a step's time, so it waits until it is needed.
        else:
            hessian = bfgs_update(hessian, trial.weights - point.weights, trial.gradient - point.gradient)
        point = trial
    return Solution(point, gap, max_iter)


def newton_target(point: Point, hessian: Floats, constraint: str, bound: float) -> Floats:
    """Finds the feasible weights that minimise the loss's quadratic model around this point."""
    # Copies of a member, or one that says nothing, make the Hessian singular, so a small ridge goes on its diagonal.
    # That shortens a step but does not move the optimum, where the step is zero anyway. It has three terms:
    # - 1e-9 of each member's own curvature is well above float64's rounding of it, whatever the member's scale;
    # - 1e-12 of the least curvature serves a member that has none, and 1e-12 of the gradient keeps the step finite
    #   where the softmax is saturated;
    # - 1e-30 keeps the ridge positive when all else is zero.
    diagonal = np.maximum(hessian.diagonal(), 0)
    least = diagonal.min(where=diagonal > 1e-20, initial=1)  # of the members that say anything
    ridge = 1e-9 * diagonal + 1e-12 * (least + np.abs(point.gradient)) + 1e-30

    # With the Hessian as RᵀR, the model is |R w − b|² / 2 plus a constant: a problem of least squares.
    root = np.linalg.cholesky(hessian + np.diag(ridge)).T  # R, upper triangular
    pull = dtrtrs(root, point.gradient, trans=1)[0]  # solves Rᵀ pull = gradient
    b = root @ point.weights - pull
    if constraint == "simplex":
        return nearest_in_hull(root - b[:, None])
    if constraint == "nonnegative":
        return nonnegative_fit(root, b)
    free = point.weights - dtrtrs(root, pull)[0]
    if constraint == "none" or np.abs(free).sum() <= bound:
        return free
    # The L1 ball is the hull of the points at ±bound on each axis.
    plus, minus = np.split(nearest_in_hull(bound * np.hstack([root, -root]) - b[:, None]), 2)
    return bound * (plus - minus)


def nonnegative_fit(columns: Floats, target: Floats) -> Floats:
    """Solves least squares for weights of 0 or more (NNLS), whatever the columns' scales."""
    norms = np.linalg.norm(columns, axis=0)
    norms[norms == 0] = 1
    return np.asarray(nnls(columns / norms, target, maxiter=50 * len(norms))[0] / norms)


def nearest_in_hull(vertices: Floats) -> Floats:
    """Finds the convex weights of the point nearest the origin in the hull of these columns.

    With u = t·w, |V u|² + (Σu − 1)² is least over t at |V w|² / (1 + |V w|²), so one NNLS solves it exactly.
    """
    scale = np.linalg.norm(vertices, axis=0).min() or np.abs(vertices).max() or 1.0  # makes both terms alike in size
    system = np.vstack([vertices / scale, np.ones(vertices.shape[1])])  # (dimensions + 1, vertices)
    target = np.zeros(len(system))
    target[-1] = 1
    u = nonnegative_fit(system, target)
    return u / u.sum()


def bfgs_update(hessian: Floats, moved: Floats, change: Floats) -> Floats:
    """Corrects the Hessian so that it explains how the gradient changed over the last move."""
    pushed = hessian @ moved
    curvature, modelled = change @ moved, moved @ pushed
    if not (curvature > 0 and modelled > 0):  # the move was lost in rounding
        return hessian
    return hessian + change[:, None] * change / curvature - pushed[:, None] * pushed / modelled


def draw_rows(shares: Floats, misses: Floats, draws: int, rarity: Floats | float = 1.0) -> tuple[Integers, Floats]:
    """Draws examples, and gives each the share that keeps a mean over them unbiased.

    Examples that the ensemble is sure of add almost no curvature, so few of them are drawn, unless they are rare.
    """
    odds = shares * (misses.clip(max=0.5) + 0.1 * rarity * misses.mean() + 1e-12)
    odds /= odds.sum()
    places = (np.arange(draws) + np.random.default_rng(0).random(draws)) / draws  # one in each equal stretch
    chosen, counts = np.unique(np.searchsorted(odds.cumsum(), places), return_counts=True)
    return chosen, counts * shares[chosen] / (draws * odds[chosen])


class LogitLoss:
    """The NLL of softmax(Σ w_j s_j), for weights w and logits s.

    It never copies the logits, and reads them once for each evaluation.
    """

    def __init__(
        self,
        logits: Floats | MemberScores,
        labels: Integers,
        sample_weight: Floats | None = None,
        precision: Precision = np.float64,
    ) -> None:
        self.logits, self.labels, self.precision = MemberScores.of(logits), labels, precision
        self.shares = shares_of(sample_weight, len(labels))

    def at(self, weights: Floats) -> Point:
        losses, gradient = np.empty(len(self.labels)), np.zeros(len(weights))
        for rows, block in self.logits.blocks():
            block = block.astype(self.precision, copy=False)  # (n, m, k)
            truth = self.labels[rows], np.arange(len(block))
            shifted = shifted_in(self.precision, weights.astype(self.precision) @ block)  # (k, n)
            residuals = np.exp(shifted)
            totals = residuals.sum(0)  # (n,)
            losses[rows] = np.log(totals) - shifted[truth]
            residuals[truth] -= totals  # (k, n): probability less truth, times the total
            slopes = (block @ np.ascontiguousarray(residuals.T)[:, :, None])[..., 0]  # (n, m)
            gradient += (self.shares[rows] / totals) @ slopes
        loss = float(self.shares @ losses)
        # In float32 a good step can seem to raise the loss a little.
        noise = 0.0 if self.precision is np.float64 else 1e-6 * (1 + loss)
        return Point(weights, loss, gradient, -np.expm1(-losses), noise)

    def hessian(self, point: Point, exact: bool) -> Floats:
        """Gives the mean covariance of the members' logits under the ensemble's own probabilities."""
        examples, members, classes = self.logits.shape
        draws = max(400, 20 * members)
        chosen: Integers = np.arange(examples)
        shares = self.shares
        if not exact and examples > 2 * draws:
            chosen, shares = draw_rows(shares, point.miss_probability, draws)
        hessian = np.zeros((members, members))
        for part, block in self.logits[chosen].blocks():
            block = block.astype(self.precision, order="C")  # (n, m, k)
            terms = np.exp(shifted_in(self.precision, point.weights.astype(self.precision) @ block))  # (k, n)
            probabilities = np.ascontiguousarray((terms / terms.sum(0)).T)[:, :, None]  # (n, k, 1)
            means = (block @ probabilities).swapaxes(1, 2)  # (n, 1, m)
            # NumPy is quick along a long last axis, so the longer of the members and the classes stays innermost.
            deviations = np.subtract(block.swapaxes(1, 2), means, order="C" if members > classes else "K")  # (n, k, m)
            deviations *= np.sqrt(probabilities * shares[part, None, None], dtype=self.precision)
            flat = deviations.reshape(-1, members).astype(np.float64, copy=False)  # (n × k, m)
            hessian += flat.T @ flat
        return hessian


class BinaryLoss:
    """The NLL of sigmoid(x · w). With the members' margins as x, it is a quicker LogitLoss for two classes."""

    def __init__(self, x: Floats, labels: Integers, sample_weight: Floats | None = None) -> None:
        self.signed = x * signs_of(labels)[:, None]  # (examples, parameters): positive where it speaks for the truth
        self.sample_weight, self.shares = sample_weight, shares_of(sample_weight, len(labels))

    def at(self, weights: Floats) -> Point:
        margins = np.minimum(self.signed @ weights, 100)  # a larger one has no loss either, and would overflow
        misses = 1 / (1 + np.exp(margins))
        loss = -(self.shares @ margins + mean_log(misses, self.sample_weight))
        return Point(weights, float(loss), -((self.shares * misses) @ self.signed), misses)

    def hessian(self, point: Point, exact: bool) -> Floats:
        curvatures = self.shares * point.miss_probability * (1 - point.miss_probability)
        rooted = self.signed * np.sqrt(curvatures)[:, None]
        return rooted.T @ rooted  # BLAS computes only half of a matrix's product with itself


def logit_loss(
    logits: MemberScores, labels: Integers, sample_weight: Floats | None, precision: Precision = np.float64
) -> Objective:
    """Makes the NLL of softmax(Σ w_j s_j), in the quickest form for this number of classes."""
    if logits.shape[2] == 2:
        return BinaryLoss(logits.margins(), labels, sample_weight)
    return LogitLoss(logits, labels, sample_weight, precision)


class MixtureLoss:
    """The NLL of Σ w_j softmax(s_j), which depends only on the probabilities of the true class."""

    def __init__(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        self.sample_weight, self.shares = sample_weight, shares_of(sample_weight, len(labels))
        logs = logits.true_log_probabilities(labels)  # (examples, m)
        # Each probability is held as a ratio to the best member's, so that a row cannot underflow to all zeros.
        best = logs.max(1)
        self.offset = float(self.shares @ best)
        self.relative = np.exp(np.maximum(logs - best[:, None], -100))

    def at(self, weights: Floats) -> Point:
        mixed = self.relative @ weights  # (examples,)
        loss = -mean_log(mixed, self.sample_weight) - self.offset
        return Point(weights, loss, -(self.shares / mixed) @ self.relative, 1 - mixed)

    def hessian(self, point: Point, exact: bool) -> Floats:
        scaled = self.relative * (np.sqrt(self.shares) / (self.relative @ point.weights))[:, None]
        return scaled.T @ scaled
