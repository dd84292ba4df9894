"""Combining numeric predictions under squared error."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ensemblelab.ensembles.base import Floats, as_scores, check_finite, check_option, given_weights
from ensemblelab.ensembles.newton import nearest_in_hull
from ensemblelab.errors import InputError


class RegressionEnsemble(RegressorMixin, BaseEstimator):
    """A convex combination of predictions of shape (examples, members).

    rule: "average" (equal, or the given `weights`), "inverse-error" (in proportion to 1 / MSE, which is optimal for
        uncorrelated errors), "discrete" (the member of least MSE) or "convex" (the Super Learner).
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

    @property
    def needed(self) -> NDArray[np.bool_]:
        return self.weights_ != 0
