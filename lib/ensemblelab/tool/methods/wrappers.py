"""Estimators around other estimators."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from ensemblelab.core.arrays import Array, Floats, Integers, as_array
from ensemblelab.core.combiners import Combiner
from ensemblelab.core.errors import InputError
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.tool.methods.other_predictors import Subset
from ensemblelab.tool.methods.state import State, restored, state_of


def fit_weighted(estimator: Any, x: Any, y: Array, sample_weight: Floats | None, groups: Array | None = None) -> Any:
    """Fits the estimator. It is given weights only if there are any, and groups only if it has a use for them."""
    extras = {}
    if sample_weight is not None:
        extras["sample_weight"] = sample_weight
    if groups is not None and has_fit_parameter(estimator, "groups"):
        extras["groups"] = groups
    return estimator.fit(x, y, **extras)


def group_codes(groups: ArrayLike | None, examples: int) -> Integers | None:
    """Numbers the rows' groups from 0, whatever their names."""
    if groups is None:
        return None
    names = as_array(groups)
    if names.shape != (examples,):
        raise InputError(f"groups need one value for each of the {examples:,} rows; got {names.shape}.")
    return pd.factorize(names, use_na_sentinel=False)[0]


class OnSubset(BaseEstimator):
    """An estimator that is shown only some of the members."""

    def __init__(self, estimator: Any, members: Sequence[int]) -> None:
        self.estimator = estimator
        self.members = members

    def fit(
        self, X: Floats | MemberScores, y: Array, sample_weight: Floats | None = None, groups: Array | None = None
    ) -> Self:
        self.estimator_ = fit_weighted(clone(self.estimator), self._shown(X), y, sample_weight, groups)
        self.size_ = X.shape[1]
        return self

    def predict_proba(self, X: Floats | MemberScores) -> Floats:
        return np.asarray(self.estimator_.predict_proba(self._shown(X)))

    def predict(self, X: Floats | MemberScores) -> Array:
        return np.asarray(self.estimator_.predict(self._shown(X)))

    def _shown(self, X: Floats | MemberScores) -> Floats | MemberScores:
        return X.of_members(self.members) if isinstance(X, MemberScores) else X[:, list(self.members)]

    @property
    def form(self) -> Subset:
        return Subset(list(self.members), self.estimator_.form)

    def state(self) -> State:
        return {"subset": list(self.members), **state_of(self.estimator_)}

    def restore(self, state: State, members: int, classes: int) -> None:
        self.estimator_, self.size_ = restored(clone(self.estimator), state, len(self.members), classes), members

    def _padded(self, values: Array) -> Array:
        padded = np.zeros((self.size_, *values.shape[1:]), values.dtype)
        padded[list(self.members)] = values
        return padded

    @property
    def weights_(self) -> Floats:
        return self._padded(self.estimator_.weights_)

    @property
    def needed(self) -> NDArray[np.bool_]:
        return self._padded(getattr(self.estimator_, "needed", np.ones(len(self.members), bool)))


class MetaClassifier(Combiner):
    """Any classifier as a combiner. One that refuses three axes gets the members' logits side by side."""

    _expects_logits = False  # that is for the estimator to say

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        x = np.asarray(logits)
        self.weights_, self.shape_ = np.ones(x.shape[1]), x.shape[1:]
        try:
            self.estimator_ = fit_weighted(clone(self.estimator), x, labels, sample_weight)
        except ValueError:  # how scikit-learn refuses three axes
            self.shape_ = (-1,)
            self.estimator_ = fit_weighted(clone(self.estimator), x.reshape(len(x), -1), labels, sample_weight)

    def _combine(self, logits: Floats) -> Floats:
        probabilities = np.zeros((len(logits), len(self.classes_)))
        seen = getattr(self.estimator_, "classes_", slice(None))  # a fold may lack a class
        probabilities[:, seen] = self.estimator_.predict_proba(logits.reshape(len(logits), *self.shape_))
        return probabilities
