"""Combining numeric predictions under squared error."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ensemblelab.ensembles.checks import State, as_scores, check_finite, given_weights, stored_shares
from ensemblelab.ensembles.newton import nearest_in_hull
from ensemblelab.errors import InputError, check_option
from ensemblelab.scores.arrays import Floats


class RegressionEnsemble(RegressorMixin, BaseEstimator):
    """A convex combination of predictions of shape (examples, members).

    Parameters
    ----------
    rule : {"convex", "average", "inverse-error", "discrete"}
        The Super Learner; equal or given weights; weights in proportion to 1 / MSE, which is optimal for
        uncorrelated errors; or the member of least MSE.
    weights : array-like of shape (members,), optional
        For the rule "average".

    Examples
    --------
    >>> RegressionEnsemble().fit([[0.0, 4.0], [1.0, 5.0]], [1.0, 2.0]).weights_.round(2)
    array([0.75, 0.25])
    """

    def __init__(self, rule: str = "convex", weights: ArrayLike | None = None) -> None:
        self.rule = rule
        self.weights = weights

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_option("rule", self.rule, ("average", "inverse-error", "discrete", "convex"))
        predictions, targets = as_scores(X, ("examples", "members")), np.asarray(y, dtype=np.float64)
        check_finite(predictions)
        if targets.shape != predictions.shape[:1] or not np.isfinite(targets).all():
            raise InputError(f"The targets must be {len(predictions)} finite numbers; got shape {targets.shape}.")
        residuals = predictions - targets[:, None]
        errors = (residuals**2).mean(0)
        if self.rule == "average":
            self.weights_ = given_weights(self.weights, len(errors))
        elif self.rule == "discrete" or errors.min() == 0:
            self.weights_ = np.eye(len(errors))[errors.argmin()]
        elif self.rule == "inverse-error":
            self.weights_ = given_weights(1 / errors, len(errors))
        else:
            self.weights_ = nearest_in_hull(np.asarray(np.linalg.qr(residuals, mode="r")))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "weights_")
        predictions = as_scores(X, ("examples", "members"))
        if predictions.shape[1] != len(self.weights_):
            raise InputError(f"Fitted on {len(self.weights_)} members; got {predictions.shape[1]}.")
        predictions = np.where(self.needed, predictions, 0)
        check_finite(predictions)
        return predictions @ self.weights_

    def state(self) -> State:
        return {"weights": self.weights_.tolist()}

    def restore(self, state: State, members: int, classes: int = 0) -> Self:
        self.weights_ = stored_shares(state, members)
        return self

    @property
    def needed(self) -> NDArray[np.bool_]:
        return self.weights_ != 0
