"""Linear meta-learners with more weights than members."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from ensemblelab.core.arrays import Floats, Integers, softmax
from ensemblelab.core.combiners import Combiner
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.core.newton import BinaryLoss
from ensemblelab.core.super_learner import SuperLearner
from ensemblelab.tool.methods.other_predictors import TINY, LinearLogits, centred
from ensemblelab.tool.methods.posterior import posterior_mean
from ensemblelab.tool.methods.state import State, stored

HALVES = np.array([-0.5, 0.5])  # turn log-odds into two centred logits


def cross_entropy(logits: Floats, labels: Integers, sample_weight: Floats | None = None) -> tuple[float, Floats]:
    """Gives the summed NLL of logits (examples, classes), and its gradient with respect to them."""
    residuals, truth = softmax(logits), (np.arange(len(labels)), labels)
    losses = -np.log(residuals[truth].clip(min=TINY))
    residuals[truth] -= 1
    if sample_weight is None:
        return float(losses.sum()), residuals
    return float(losses @ sample_weight), residuals * sample_weight[:, None]


def by_class(logits: MemberScores) -> tuple[Floats, Floats]:
    """Gives the centred logits as (classes, members, examples) with a spread of 1, and each member's former spread."""
    x = logits.map(lambda block: np.asfortranarray(centred(block))).T
    spreads = np.sqrt(np.einsum("kmn,kmn->m", x, x) / x[:, 0].size)
    spreads[spreads == 0] = 1  # a member that says nothing
    x /= spreads[:, None]
    return x, spreads


def lbfgs(objective: Callable[[Floats], tuple[float, Floats]], start: Floats) -> Floats:
    """Minimises a summed loss that comes with its gradient, to within about 1e-4."""
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-11, "maxcor": 30}).x


def logistic_fit(x: Floats, labels: Integers, sample_weight: Floats | None, penalties: Floats, start: Floats) -> Floats:
    """Finds weights for x and then an intercept, which minimise two classes' summed NLL + Σ penalties · w² / 2.

    A multi-label task makes thousands of these fits, and scikit-learn's LogisticRegression takes 3 times as long.
    """
    loss = BinaryLoss(np.vstack([x.T, np.ones(len(x))]).T, labels, sample_weight)
    precision = np.diag(penalties + 1e-6)  # a trace of a penalty admits copies of a member
    return posterior_mean(loss, len(x), 0 * start, precision[None], start, close=1e-6)[0]


class LinearStack(Combiner):
    """A weighted sum of the logits, whose weights may be any numbers, and may come with an intercept for each class."""

    intercept_: Floats
    _class_axes = 0  # of `weights_`, after the members' axis
    _has_intercept = False

    def state(self) -> State:
        state = {"weights": self.weights_.tolist()}
        if self._has_intercept:
            state["intercept"] = self.intercept_.tolist()
        return state

    def restore(self, state: State, members: int, classes: int) -> None:
        self.weights_ = stored(state, "weights", (members, *[classes] * self._class_axes))
        if self._has_intercept:
            self.intercept_ = stored(state, "intercept", (classes,))

    @property
    def form(self) -> LinearLogits:
        return LinearLogits(self.weights_, self.intercept_ if self._has_intercept else 0.0)


class ClassWeights(LinearStack):
    """A weight for each member and class, drawn towards the Super Learner's weights.

    Parameters
    ----------
    penalty : float
        The fit minimises the summed NLL plus `penalty` / 2 times the squared distance from those weights, measured
        on scores of unit variance.
    """

    _class_axes = 1

    def __init__(self, penalty: float = 10.0) -> None:
        self.penalty = penalty

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        shared = SuperLearner().fit(logits, labels, sample_weight).weights_
        if logits.shape[2] == 2:  # only the sum of a member's two weights matters, and that is already at its best
            self.weights_ = np.column_stack([shared, shared])
            return
        x, spreads = by_class(logits)
        centre = np.tile(shared * spreads, len(x))  # flat, as the optimiser needs

        def objective(flat: Floats) -> tuple[float, Floats]:
            pooled = flat.reshape(len(x), 1, -1) @ x  # (classes, 1, examples)
            loss, residuals = cross_entropy(pooled[:, 0].T, labels, sample_weight)
            pull = self.penalty * (flat - centre)
            return loss + float(pull @ (flat - centre)) / 2, (x @ residuals.T[..., None]).ravel() + pull

        self.weights_ = (lbfgs(objective, centre).reshape(len(x), -1) / spreads).T


class InterceptSuperLearner(LinearStack):
    """The Super Learner with an intercept for each class, for members that share a bias towards some classes.

    Parameters
    ----------
    penalty : float
        Draws the intercepts towards 0, as a prior of variance 1 / `penalty` would.
    """

    _has_intercept = True

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = penalty

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        _, members, classes = logits.shape
        start = SuperLearner().fit(logits, labels, sample_weight)
        self.weights_, self.intercept_ = start.weights_, np.zeros(classes)
        if start.separable_:  # every example is right already, and the weights would only grow
            return
        if classes == 2:
            penalties = np.append(np.zeros(members), self.penalty / 2)  # on the intercepts' difference
            fitted = logistic_fit(logits.margins(), labels, sample_weight, penalties, np.append(self.weights_, 0))
            self.weights_, self.intercept_ = fitted[:-1], fitted[-1] * HALVES
            return
        x, spreads = by_class(logits)

        def objective(flat: Floats) -> tuple[float, Floats]:
            weights, intercept = flat[:members], flat[members:]
            loss, residuals = cross_entropy((weights @ x).T + intercept, labels, sample_weight)
            pull = self.penalty * intercept
            gradient = np.append((x @ residuals.T[..., None]).sum(0), residuals.sum(0) + pull)
            return loss + float(pull @ intercept) / 2, gradient

        fitted = lbfgs(objective, np.append(self.weights_ * spreads, self.intercept_))
        self.weights_, self.intercept_ = fitted[:members] / spreads, fitted[members:]


class LogisticStacking(LinearStack):
    """Multinomial logistic regression on every member's standardised logits.

    A class that is absent from the labels gets a negligible probability.

    Parameters
    ----------
    C : float, optional
        As in scikit-learn. The default, 10 divided by the number of inputs, keeps the prior spread of the output
        the same however many members there are.
    """

    _class_axes = 2  # from each class to each class
    _has_intercept = True

    def __init__(self, C: float | None = None) -> None:
        self.C = C

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        examples, members, classes = logits.shape
        present, C = np.flatnonzero(np.bincount(labels)), self.C or 10 / (members * classes)
        # Of two classes, a member's centred logits mirror each other, so its margin stands for both, at twice the C.
        x = logits.margins().copy("F") if classes == 2 else logits.map(centred).reshape(examples, -1)
        mean, spread = x.mean(0), x.std(0)
        spread[spread < 1e-12] = 1  # a constant input
        x -= mean
        x /= spread

        slopes, intercept = np.zeros((classes, len(mean))), np.full(classes, -1e3)
        if len(present) == 1:
            intercept[present] = 0
        elif classes == 2:
            penalties = np.append(np.full(members, 0.5 / C), 0)
            fitted = logistic_fit(x, labels, sample_weight, penalties, np.zeros(members + 1))
            slopes, intercept = np.outer(HALVES, fitted[:-1]), fitted[-1] * HALVES
        else:
            model = LogisticRegression(C=C, max_iter=2000).fit(x, labels, sample_weight)
            intercept[present] = 0
            modelled = present[-len(model.coef_) :]  # of two classes, scikit-learn models only the second
            slopes[modelled], intercept[modelled] = model.coef_, model.intercept_

        weights = (slopes / spread).T  # (inputs, classes), for inputs as they come
        self.intercept_ = intercept - mean @ weights
        if classes == 2:  # a margin is the second logit less the first
            weights = weights[:, None] * [[-1], [1]]
        self.weights_ = weights.reshape(members, classes, classes)
