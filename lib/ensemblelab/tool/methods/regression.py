"""Combining numeric predictions."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ensemblelab.core.arrays import Floats, as_array, shares_of
from ensemblelab.core.errors import InputError, check_option
from ensemblelab.core.newton import nearest_in_hull, nonnegative_fit
from ensemblelab.core.predictors import Form
from ensemblelab.core.validation import as_scores, check_finite, given_weights, row_weights
from ensemblelab.tool.methods.member_selection import Scores, greedy_weights, top_weights
from ensemblelab.tool.methods.other_predictors import Chain, Logarithmic, Tamed, WeightedSum
from ensemblelab.tool.methods.shrunk_regression import fit_taming, shrunk_regression
from ensemblelab.tool.methods.state import State, require, stored, stored_shares
from ensemblelab.tool.methods.thresholds import Judge, fit_rule
from ensemblelab.tool.methods.wrappers import group_codes
from ensemblelab.tool.metrics.choice import MetricChoice, find_metric
from ensemblelab.tool.metrics.definitions import Metric
from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.task import REGRESSION

RULES = "average", "inverse-error", "discrete", "top", "greedy", "convex", "nonnegative", "shrunk"
SEARCHES: dict[str, Callable[[list[Floats], Scores], Floats]] = {
    "discrete": partial(top_weights, most=1),
    "top": top_weights,
    "greedy": partial(greedy_weights, rounds=30),
}
MOST_REWEIGHTINGS = 200


def least_squares(x: Floats, y: Floats, shares: Floats, convex: bool, intercept: bool) -> tuple[Floats, float]:
    """Finds weights of 0 or more for x, (examples, members), and the intercept. They sum to 1 if `convex`."""
    # Under weights that sum to 1, the ensemble's error is the weighted sum of the members' errors.
    table = np.column_stack([x - y[:, None]] if convex else [x, y])
    centred = table - shares @ table if intercept else table
    root = np.asarray(np.linalg.qr(centred * np.sqrt(shares)[:, None], mode="r"))  # square, with the same products
    if not convex:
        weights = nonnegative_fit(root[:, :-1], root[:, -1])
    elif (errors := np.linalg.norm(root, axis=0)).min() == 0:  # a member without any error
        weights = np.eye(len(errors))[errors.argmin()]
    else:
        weights = nearest_in_hull(root)
    return weights, float(shares @ (y - x @ weights)) if intercept else 0.0


def least_absolute(x: Floats, y: Floats, shares: Floats, convex: bool, intercept: bool) -> tuple[Floats, float]:
    """Does the same under absolute loss, by reweighted least squares. The kink at 0 is rounded less at each step."""
    weights, offset = least_squares(x, y, shares, convex, intercept)
    previous = np.inf
    for step in range(MOST_REWEIGHTINGS):
        sizes = np.abs(y - x @ weights - offset)
        loss = float(shares @ sizes)
        if loss == 0 or (step > 15 and previous - loss < 1e-7 * loss):  # by then the rounding has stopped shrinking
            break
        previous, emphasis = loss, shares / sizes.clip(min=loss * max(1e-5, 0.5**step))
        weights, offset = least_squares(x, y, emphasis / emphasis.sum(), convex, intercept)
    return weights, offset


def inverse_error_weights(errors: Floats) -> Floats:
    """Weights the members in proportion to 1 / error. Members without any error share all the weight."""
    return given_weights(1 / errors if errors.all() else 1.0 * (errors == 0), len(errors))


def natural_bounds(targets: Floats) -> dict[str, float]:
    """Finds the bounds that the targets seem to have: 0 for counts and amounts of one sign, and 1 for proportions."""
    if targets.min() < 0:
        return {"ceiling": 0.0} if targets.max() <= 0 else {}
    return {"floor": 0.0, "ceiling": 1.0} if targets.max() <= 1 else {"floor": 0.0}


class RegressionEnsemble(RegressorMixin, BaseEstimator):
    """A weighted sum of predictions of shape (examples, members).

    Parameters
    ----------
    rule : {"convex", "shrunk", "nonnegative", "average", "inverse-error", "discrete", "top", "greedy"}
        In that order: the Super Learner; the shrunk Super Learner, which also learns a scale and an intercept;
        non-negative weights that need not sum to 1; equal or given weights; weights in proportion to 1 / MSE, which is
        optimal for uncorrelated errors; the best member; the average of the best k; and greedy selection.
    weights : array-like of shape (members,), optional
        For the rule "average".
    metric : str or callable, optional
        What the rule minimises; the MSE by default. "mae" and "mape" fit by absolute loss, and "rmsle" combines on the
        scale of log(1 + y). "discrete", "top" and "greedy" follow any other metric too.
    intercept : bool
        For "convex" and "nonnegative": remove a bias that the members share.

    Examples
    --------
    >>> RegressionEnsemble().fit([[0.0, 4.0], [1.0, 5.0]], [1.0, 2.0]).weights_.round(2)
    array([0.75, 0.25])
    """

    intercept_: float = 0.0
    logarithmic_: bool = False
    taming_: Tamed | None = None

    def __init__(
        self,
        rule: str = "convex",
        weights: ArrayLike | None = None,
        metric: MetricChoice = None,
        intercept: bool = False,
    ) -> None:
        self.rule = rule
        self.weights = weights
        self.metric = metric
        self.intercept = intercept

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Learn from predictions for examples that the members were not trained on. Only "shrunk" uses `groups`."""
        check_option("rule", self.rule, RULES)
        predictions, targets = as_scores(X, ("examples", "members")), as_array(y).astype(np.float64)
        check_finite(predictions)
        if targets.shape != predictions.shape[:1] or not np.isfinite(targets).all():
            raise InputError(f"The targets must be {len(predictions)} finite numbers; got shape {targets.shape}.")
        counts = None if sample_weight is None else row_weights(sample_weight, len(targets))
        metric = find_metric(REGRESSION, self.metric, None, Classes([]), targets)
        metric(targets, targets)  # refuses targets that it cannot score
        is_absolute, emphasis = metric.key in ("mae", "mape"), counts
        if metric.key == "mape":  # It is the absolute loss, with more weight on small targets.
            emphasis = shares_of(counts, len(targets)) / np.abs(targets)
        self.logarithmic_, self.intercept_, self.taming_ = metric.key in ("msle", "rmsle"), 0.0, None
        x, scaled, shares = self._scaled(predictions), self._scaled(targets), shares_of(emphasis, len(targets))
        # Only these rules can predict what lies beyond all the members.
        self.bounds_ = natural_bounds(scaled) if self._is_free or self.intercept else {}
        match self.rule:
            case "convex" | "nonnegative":
                solve = least_absolute if is_absolute else least_squares
                self.weights_, self.intercept_ = solve(x, scaled, shares, self.rule == "convex", self.intercept)
            case "shrunk":
                self.taming_ = fit_taming(x, scaled, shares)
                codes, power = group_codes(groups, len(targets)), 1 if is_absolute else 2
                self.weights_, self.intercept_ = shrunk_regression(self.taming_(x), scaled, emphasis, codes, power)
            case "average":
                self.weights_ = given_weights(self.weights, x.shape[1])
            case "inverse-error":
                self.weights_ = inverse_error_weights(shares @ (x - scaled[:, None]) ** 2)
            case search:
                members = list(np.array(x.T, np.float64, order="C"))  # each is (examples,)
                self.weights_ = SEARCHES[search](members, self._scores_of(metric, predictions, targets, counts))
        return self

    def _scores_of(self, metric: Metric, predictions: Floats, targets: Floats, counts: Floats | None) -> Scores:
        """Makes the function by which a search scores its averages."""
        rule = fit_rule(REGRESSION, metric, targets, predictions.mean(1), counts)
        finish = rule or self._unscaled
        judge = Judge(metric, targets, counts)
        return lambda averages: judge.scores(map(finish, averages))

    def _scaled(self, values: Floats) -> Floats:
        return np.log1p(values.clip(min=0)) if self.logarithmic_ else values

    def _unscaled(self, values: Floats) -> Floats:
        return np.expm1(values.clip(min=0)) if self.logarithmic_ else values

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "weights_")
        predictions = as_scores(X, ("examples", "members"))
        if predictions.shape[1] != len(self.weights_):
            raise InputError(f"Fitted on {len(self.weights_)} members; got {predictions.shape[1]}.")
        check_finite(predictions, self.needed)
        return self.form(np.where(self.needed, predictions, 0))

    @property
    def _is_free(self) -> bool:
        """Whether the weights may have any sum."""
        return self.rule in ("nonnegative", "shrunk")

    @property
    def form(self) -> Form:
        form: Form = WeightedSum(self.weights_, self.intercept_, **self.bounds_)
        if self.taming_:
            form = Chain(self.taming_, form)
        return Logarithmic(form) if self.logarithmic_ else form

    def state(self) -> State:
        state: dict[str, Any] = {"weights": self.weights_.tolist(), "intercept": [self.intercept_]}
        if self.taming_:
            state["taming"] = {"votes": self.taming_.votes.tolist(), "reach": self.taming_.reach}
        return state | {"bounds": self.bounds_, "logarithmic": self.logarithmic_}

    def restore(self, state: State, members: int, classes: int) -> None:
        self.weights_ = stored(state, "weights", (members,)) if self._is_free else stored_shares(state, members)
        require(self.rule == "shrunk" or self.weights_.min() >= -1e-9, "weights", "non-negative")
        self.logarithmic_ = bool(state.get("logarithmic"))
        # Files before version 5 have no bounds and no taming, and an intercept only if it was asked for.
        self.intercept_ = float(stored(state, "intercept", (1,))[0]) if self.intercept or "intercept" in state else 0.0
        bounds, self.taming_ = state.get("bounds", {}), None
        require(isinstance(bounds, dict) and set(bounds) <= {"floor", "ceiling"}, "bounds", "a floor and a ceiling")
        self.bounds_ = {side: float(stored(bounds, side, ())) for side in bounds}
        if taming := state.get("taming"):
            self.taming_ = Tamed(stored_shares(taming, members, "votes"), float(stored(taming, "reach", ())))
            require(self.taming_.reach >= 0, "reach", "0 or more")

    @property
    def needed(self) -> NDArray[np.bool_]:
        return self.weights_ != 0
