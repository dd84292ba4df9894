"""Linear meta-learners with more weights than members."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from ensemblelab.ensembles.base import Combiner, Floats, Integers, blocks, softmax
from ensemblelab.ensembles.super_learner import SuperLearner


def centred(logits: Floats) -> Floats:
    """Removes the constant that a softmax ignores, so that logits and log-probabilities give one result."""
    return logits - (logits @ np.full(logits.shape[-1], 1 / logits.shape[-1]))[..., None]


def cross_entropy(logits: Floats, labels: Integers) -> tuple[float, Floats]:
    """The summed NLL of (examples, classes), and its gradient with respect to the logits."""
    residuals, truth = softmax(logits), (np.arange(len(labels)), labels)
    loss = -np.log(residuals[truth].clip(min=1e-300)).sum()
    residuals[truth] -= 1
    return float(loss), residuals


def ridge_fit(
    loss: Callable[[Floats], tuple[float, Floats]], curvature: Floats, penalties: Floats, rows: int
) -> Floats:
    """The W, (rows, inputs), that minimises loss(W) + Σ penalties · W² / 2.

    Members are strongly correlated, so L-BFGS searches in coordinates that whiten `curvature`, a rough Hessian of
    one row. That takes several times fewer steps.
    """
    values, vectors = np.linalg.eigh(curvature + np.diag(penalties))
    whiten = (vectors / np.sqrt(values.clip(min=1e-8))).T

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(rows, -1) @ whiten
        value, gradient = loss(weights)
        return value + (penalties * weights**2).sum() / 2, ((gradient + penalties * weights) @ whiten.T).ravel()

    options = {"ftol": 1e-14, "gtol": 1e-5}
    best = minimize(objective, np.zeros(rows * len(whiten)), jac=True, method="L-BFGS-B", options=options).x
    return best.reshape(rows, -1) @ whiten


def class_variance(logits: Floats) -> Floats:
    """For each example, the mean over the classes of p (1 − p)."""
    return (1 - (softmax(logits) ** 2).sum(1)) / logits.shape[1]


class ClassWeights(Combiner):
    """A weight for each member and class, drawn towards the Super Learner's weights.

    It minimises the summed NLL plus `penalty` / 2 times the squared distance from them, measured on scores of unit
    variance.
    """

    def __init__(self, penalty: float = 10.0) -> None:
        self.penalty = penalty

    def _fit(self, logits: Floats, labels: Integers) -> None:
        shared = SuperLearner().fit(logits, labels).weights_
        examples, members, classes = logits.shape
        x = np.empty((classes, examples, members))
        for rows in blocks(logits):
            x[:, rows] = centred(logits[rows]).transpose(2, 0, 1)
        base = x @ shared
        spread = np.sqrt(np.einsum("knm,knm->m", x, x) / (examples * classes))
        spread[spread == 0] = 1
        x /= spread

        def loss(offsets: Floats) -> tuple[float, Floats]:
            value, residuals = cross_entropy((base + (x @ offsets[:, :, None])[..., 0]).T, labels)
            return value, (residuals.T[:, None] @ x)[:, 0]

        p = softmax(base.T).T
        curvature = sum((part.T * variance) @ part for part, variance in zip(x, p * (1 - p), strict=True)) / classes
        self.weights_ = (shared + ridge_fit(loss, curvature, np.full(members, self.penalty), classes) / spread).T

    def _combine(self, logits: Floats) -> Floats:
        return softmax(np.einsum("nmk,mk->nk", centred(logits), self.weights_))


class LogisticStacking(Combiner):
    """Multinomial logistic regression on every member's standardised logits.

    `C` is scikit-learn's. Its default, 10 divided by the number of inputs, keeps the prior spread of the output the
    same however many members there are. A class that is absent from the labels gets a negligible probability.
    """

    def __init__(self, C: float | None = None) -> None:
        self.C = C

    def _fit(self, logits: Floats, labels: Integers) -> None:
        examples, members, classes = logits.shape
        x = centred(logits).reshape(examples, -1)
        mean, spread = x.mean(0), x.std(0)
        spread[spread < 1e-12] = 1
        x = np.column_stack([(x - mean) / spread, np.ones(examples)])
        present, codes = np.unique(labels, return_inverse=True)

        def loss(weights: Floats) -> tuple[float, Floats]:
            value, residuals = cross_entropy((weights @ x.T).T, codes)
            return value, residuals.T @ x

        # scikit-learn gives two classes one row of weights, which is the difference of our two.
        penalty = (2 if len(present) == 2 else 1) / (self.C or 10 / len(mean))
        curvature = (x.T * class_variance(logits.mean(1))) @ x + 1e-3 * np.eye(x.shape[1])
        fitted = ridge_fit(loss, curvature, np.append(np.full(len(mean), penalty), 0), len(present))
        weights, self.intercept_ = np.zeros((len(mean), classes)), np.full(classes, -1e3)
        weights[:, present] = (fitted[:, :-1] / spread).T
        self.intercept_[present] = fitted[:, -1] - mean @ weights[:, present]
        self.weights_ = weights.reshape(members, classes, classes)

    def _combine(self, logits: Floats) -> Floats:
        return softmax(np.tensordot(centred(logits), self.weights_, 2) + self.intercept_)
