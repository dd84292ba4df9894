"""Linear meta-learners with more weights than members."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from ensemblelab.ensembles.base import Combiner
from ensemblelab.ensembles.checks import State, stored
from ensemblelab.ensembles.newton import minimise
from ensemblelab.ensembles.objectives import InterceptLoss
from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.scores.arrays import Floats, Integers, blocks, softmax


def centred(logits: Floats) -> Floats:
    """Removes the constant that a softmax ignores, so that logits and log-probabilities give one result."""
    return logits - (logits @ np.full(logits.shape[-1], 1 / logits.shape[-1]))[..., None]


def cross_entropy(logits: Floats, labels: Integers, sample_weight: Floats | None = None) -> tuple[float, Floats]:
    """The summed NLL of (examples, classes), and its gradient with respect to the logits."""
    residuals, truth = softmax(logits), (np.arange(len(labels)), labels)
    losses = -np.log(residuals[truth].clip(min=1e-300))
    residuals[truth] -= 1
    if sample_weight is None:
        return float(losses.sum()), residuals
    return float(losses @ sample_weight), residuals * sample_weight[:, None]


def ridge_fit(
    loss: Callable[[Floats], tuple[float, Floats]], rows: Floats, columns: Floats, penalties: Floats
) -> Floats:
    """The W, (classes, inputs), that minimises loss(W) + Σ penalties · W² / 2.

    Members are strongly correlated, so L-BFGS searches in coordinates that whiten a rough Hessian, the Kronecker
    product of `rows` and `columns`. That takes several times fewer steps.
    """
    (row_values, left), (column_values, right) = np.linalg.eigh(rows), np.linalg.eigh(columns)
    scales = (np.outer(row_values, column_values).clip(min=0) + penalties.max() + 1e-8) ** -0.5

    def unwhiten(flat: Floats) -> Floats:
        return left @ (flat.reshape(scales.shape) * scales) @ right.T

    def objective(flat: Floats) -> tuple[float, Floats]:
        value, gradient = loss(weights := unwhiten(flat))
        gradient = left.T @ (gradient + penalties * weights) @ right * scales
        return value + (penalties * weights**2).sum() / 2, gradient.ravel()

    options = {"ftol": 1e-14, "gtol": 2e-3}  # about 1e-4 above the least summed loss
    return unwhiten(minimize(objective, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options).x)


class ClassWeights(Combiner):
    """A weight for each member and class, drawn towards the Super Learner's weights.

    Parameters
    ----------
    penalty : float
        The fit minimises the summed NLL plus `penalty` / 2 times the squared distance from those weights, measured
        on scores of unit variance.
    """

    def __init__(self, penalty: float = 10.0) -> None:
        self.penalty = penalty

    def _fit(self, logits: Floats, labels: Integers, sample_weight: Floats | None = None) -> None:
        shared = SuperLearner().fit(logits, labels, sample_weight).weights_
        examples, members, classes = logits.shape
        x = np.empty((classes, examples, members))
        for rows in blocks(logits):
            x[:, rows] = centred(logits[rows]).transpose(2, 0, 1)
        base = x @ shared
        spread = np.sqrt(np.einsum("knm,knm->m", x, x) / (examples * classes))
        spread[spread == 0] = 1
        x /= spread

        def loss(offsets: Floats) -> tuple[float, Floats]:
            value, residuals = cross_entropy((base + (x @ offsets[:, :, None])[..., 0]).T, labels, sample_weight)
            return value, (residuals.T[:, None] @ x)[:, 0]

        p = softmax(base.T).T
        variances = p * (1 - p) + 1e-12
        gram = np.sum([(part.T * variance) @ part for part, variance in zip(x, variances, strict=True)], axis=0)
        shares = np.diag(variances.sum(1) / variances.sum())
        self.weights_ = (shared + ridge_fit(loss, shares, gram, np.full(members, self.penalty)) / spread).T

    def _restore(self, state: State, members: int, classes: int) -> None:
        self.weights_ = stored(state, "weights", (members, classes))

    def _combine(self, logits: Floats) -> Floats:
        return softmax(np.einsum("nmk,mk->nk", centred(logits), self.weights_))


class InterceptSuperLearner(Combiner):
    """The Super Learner with an intercept for each class, for members that share a bias towards some classes.

    Parameters
    ----------
    penalty : float
        Draws the intercepts towards 0, as a prior of variance 1 / `penalty` would.
    """

    intercept_: Floats

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = penalty

    def _fit(self, logits: Floats, labels: Integers, sample_weight: Floats | None = None) -> None:
        start = SuperLearner().fit(logits, labels, sample_weight)
        self.weights_, self.intercept_ = start.weights_, np.zeros(logits.shape[2])
        if not start.separable_:
            objective = InterceptLoss(logits, labels, sample_weight, self.penalty)
            point = objective.at(np.concatenate([self.weights_, self.intercept_]))
            solution = minimise(objective, point, "none", np.inf, 1e-9, 50)
            self.weights_, self.intercept_ = np.split(solution.point.weights, [logits.shape[1]])

    def state(self) -> State:
        return {**super().state(), "intercept": self.intercept_.tolist()}

    def _restore(self, state: State, members: int, classes: int) -> None:
        self.weights_ = stored(state, "weights", (members,))
        self.intercept_ = stored(state, "intercept", (classes,))

    def _combine(self, logits: Floats) -> Floats:
        return softmax(self.weights_ @ logits + self.intercept_)


class LogisticStacking(Combiner):
    """Multinomial logistic regression on every member's standardised logits.

    A class that is absent from the labels gets a negligible probability.

    Parameters
    ----------
    C : float, optional
        As in scikit-learn. The default, 10 divided by the number of inputs, keeps the prior spread of the output
        the same however many members there are.
    """

    def __init__(self, C: float | None = None) -> None:
        self.C = C

    def _fit(self, logits: Floats, labels: Integers, sample_weight: Floats | None = None) -> None:
        examples, members, classes = logits.shape
        x = centred(logits).reshape(examples, -1)
        mean, spread = x.mean(0), x.std(0)
        spread[spread < 1e-12] = 1
        x = np.column_stack([(x - mean) / spread, np.ones(examples)])
        present, codes = np.unique(labels, return_inverse=True)

        def loss(weights: Floats) -> tuple[float, Floats]:
            value, residuals = cross_entropy((weights @ x.T).T, codes, sample_weight)
            return value, residuals.T @ x

        # scikit-learn gives two classes one row of weights, which is the difference of our two.
        penalty = (2 if len(present) == 2 else 1) / (self.C or 10 / len(mean))
        p = softmax(logits.mean(1)[:, present])
        doubt = 1 - (p**2).sum(1) + 0.02
        covariance = (np.diag(p.sum(0)) - p.T @ p + 0.02 * examples * np.eye(len(present)) / len(present)) / doubt.sum()
        rooted = x * np.sqrt(doubt)[:, None]
        fitted = ridge_fit(loss, covariance, rooted.T @ rooted, np.append(np.full(len(mean), penalty), 0))
        weights, self.intercept_ = np.zeros((len(mean), classes)), np.full(classes, -1e3)
        weights[:, present] = (fitted[:, :-1] / spread).T
        self.intercept_[present] = fitted[:, -1] - mean @ weights[:, present]
        self.weights_ = weights.reshape(members, classes, classes)

    def state(self) -> State:
        return {**super().state(), "intercept": self.intercept_.tolist()}

    def _restore(self, state: State, members: int, classes: int) -> None:
        self.weights_ = stored(state, "weights", (members, classes, classes))
        self.intercept_ = stored(state, "intercept", (classes,))

    def _combine(self, logits: Floats) -> Floats:
        return softmax(np.tensordot(centred(logits), self.weights_, 2) + self.intercept_)
