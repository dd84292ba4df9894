"""A scikit-learn estimator as a member: fitted on the user's own labels, and read as logits or numbers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.model_selection import cross_validate
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, get_tags  # _safe_indexing is public, in spite of its name
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ensemblelab.core.arrays import Array, Floats
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.probabilities import ZERO
from ensemblelab.tool.compare.folds import Split
from ensemblelab.tool.scores.odds import two_classes


def weight_parameter(estimator: Any) -> str:
    """Return the name under which sample weights reach the last step of a pipeline, without metadata routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_parameter(last)}"
    is_search = hasattr(estimator, "refit") and hasattr(estimator, "estimator")
    return weight_parameter(estimator.estimator) if is_search else "sample_weight"


def wants_groups(cv: Any) -> bool:
    """Tell whether `cv` is a splitter that may use groups. Only scikit-learn's own say so reliably."""
    if not type(cv).__module__.startswith("sklearn."):
        return hasattr(cv, "get_n_splits")
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def grouped_splits(estimator: Any, X: Any, y: Array, groups: Array) -> dict[str, list[Split]]:
    """Make the splits of each `cv` parameter that needs groups, however deep, since without routing it gets none."""
    splitters, resamplers = {}, []
    for name, value in estimator.get_params(deep=True).items():
        key = name.rpartition("__")[2]
        if key == "cv" and wants_groups(value):
            splitters[name] = value
        # An estimator that makes folds, or draws rows, hands other rows than ours to those inside it. (A pipeline's
        # step may be called cv too.)
        if key in ("cv", "max_samples") and not hasattr(value, "fit"):
            resamplers.append(name.removesuffix(key))
    for name in splitters:
        if any(name.startswith(outer) and "__" in name.removeprefix(outer) for outer in resamplers):
            raise InputError(
                f"{type(estimator).__name__}'s {name} needs the groups of rows that are chosen inside that member. "
                "To pass them on, call sklearn.set_config(enable_metadata_routing=True)."
            )
    return {name: list(cv.split(X, y, groups)) for name, cv in splitters.items()}


class SklearnMember(BaseEstimator):
    """A regressor. The subclasses are for classes and for labels.

    Parameters
    ----------
    estimator : estimator
    classes : ndarray
        Those of all the rows, of which a fold may lack some.
    routing : bool
        Whether the user has enabled metadata routing, so that `fit` gets exactly what the estimator asked for.
    """

    votes_ = False  # whether it gives only decisions, which `scores` marks with 1

    def __init__(self, estimator: Any, classes: Array, routing: bool) -> None:
        self.estimator = estimator
        self.classes = classes
        self.routing = routing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _fitted(self, X: Any, y: Array, parameters: dict[str, Any]) -> Any:
        estimator, parameters = clone(self.estimator), dict(parameters)
        if not self.routing:
            if "sample_weight" in parameters:
                parameters[weight_parameter(estimator)] = parameters.pop("sample_weight")
            if "groups" in parameters and not has_fit_parameter(estimator, "groups"):
                for name, splits in grouped_splits(estimator, X, y, parameters.pop("groups")).items():
                    estimator.set_params(**{name: splits})
        with config_context(enable_metadata_routing=self.routing):
            estimator.fit(X, y, **parameters)
        return estimator

    def fit(self, X: Any, y: Array, **parameters: Any) -> Self:
        self.estimator_ = self._fitted(X, y, parameters)
        return self

    def scores(self, X: Any) -> Floats:
        return np.asarray(self.estimator_.predict(X), dtype=np.float64).ravel()


def search_failed(estimator: Any) -> bool:
    """Tell whether a search's scorer refused the labels. The search then only warns, and keeps its first candidate."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return bool(np.isnan(getattr(last, "best_score_", None) or 0))


def compares_pairs(estimator: Any) -> bool:
    """Tell whether a fitted estimator is a one-against-one machine, or a pipeline, search or stack around one."""
    if hasattr(estimator, "steps"):
        return compares_pairs(estimator.steps[-1][1])
    for inner in "best_estimator_", "final_estimator_", "estimator_":
        if hasattr(estimator, inner):
            return compares_pairs(getattr(estimator, inner))
    return getattr(estimator, "decision_function_shape", None) == "ovo"


class ClassifierMember(SklearnMember):
    """A classifier, which gives a logit for every class, even one that the estimator never saw."""

    def fit(self, X: Any, y: Array, **parameters: Any) -> Self:
        if is_regressor(self.estimator):  # of the classes' ranks, as in StackingClassifier
            return super().fit(X, self.classes.searchsorted(y), **parameters)
        seen, codes = np.unique(y, return_inverse=True)
        numbered = seen.tolist() == list(range(len(seen)))
        try:
            self.estimator_ = self._fitted(X, y, parameters)
            refused = search_failed(self.estimator_)
        except (ValueError, TypeError):
            if numbered:
                raise
            refused = True
        if refused and not numbered:  # XGBoost, for one, takes only the labels 0 to K − 1
            self.estimator_ = self._fitted(X, codes, parameters)
            self.columns_ = self.classes.searchsorted(seen)
        else:
            self.columns_ = self._columns_of(np.asarray(getattr(self.estimator_, "classes_", seen)).tolist())
        self.votes_ = not (hasattr(self.estimator_, "predict_proba") or self._has_margins(X))
        return self

    def _columns_of(self, own: list[Any]) -> Array:
        """Find each of the estimator's classes among ours, or give −1: a frozen one may know other classes."""
        positions = {label: position for position, label in enumerate(self.classes.tolist())}
        if set(own) <= set(positions) or set(own) >= set(positions):
            return np.array([positions.get(label, -1) for label in own])
        if own == list(range(len(positions))):
            return np.arange(len(own))
        name = type(self.estimator).__name__
        raise InputError(f"{name} was fitted on the classes {listed(own)}, but the labels are {listed(positions)}.")

    def _has_margins(self, X: Any) -> bool:
        """Tell whether the estimator has a margin for each class, and not one for each pair of classes."""
        if not hasattr(self.estimator_, "decision_function"):
            return False
        if len(self.columns_) == 2:
            return True
        margins = np.asarray(self.estimator_.decision_function(_safe_indexing(X, [0])))
        # Three classes make three pairs, so their number does not settle it.
        return margins.size == len(self.columns_) and not compares_pairs(self.estimator_)

    def scores(self, X: Any) -> Floats:
        estimator, positions = self.estimator_, np.arange(len(self.classes))
        if is_regressor(estimator):
            return -((super().scores(X)[:, None] - positions) ** 2)
        if self.votes_:
            chosen = np.ravel(estimator.predict(X))
            known = getattr(estimator, "classes_", self.classes[self.columns_])
            own = 1.0 * (chosen[:, None] == np.asarray(known))
        elif hasattr(estimator, "predict_proba"):
            own = np.log(np.asarray(estimator.predict_proba(X), dtype=np.float64).clip(min=ZERO))
        else:
            own = np.asarray(estimator.decision_function(X))
            own = two_classes(own.ravel()) if own.size == len(own) else own
        unseen = 0 if self.votes_ else own.max(1, keepdims=True) + np.log(ZERO)
        logits, ours = np.full((len(own), len(positions)), unseen, np.float64), self.columns_ >= 0
        logits[:, self.columns_[ours]] = own[:, ours]
        return logits


class MultilabelMember(SklearnMember):
    """A multi-label classifier, which gives the log-odds of each label, from labels of 0 and 1."""

    def scores(self, X: Any) -> Floats:
        estimator = self.estimator_
        if hasattr(estimator, "predict_proba"):
            p = estimator.predict_proba(X)
            if isinstance(p, list):  # a table for each label, with a column for each value that it was seen to take
                p = np.column_stack([table @ seen for table, seen in zip(p, estimator.classes_, strict=True)])
            return np.log(p.clip(min=ZERO)) - np.log((1 - p).clip(min=ZERO))
        if hasattr(estimator, "decision_function"):
            return np.asarray(estimator.decision_function(X), dtype=np.float64)
        return 2.0 * estimator.predict(X) - 1


def no_score(estimator: Any, X: Any, y: Array) -> float:
    return 0.0


def held_out_scores(
    member: SklearnMember, X: Any, y: Array, splits: Sequence[Split], parameters: dict[str, Any], n_jobs: int | None
) -> Floats:
    """Return the scores of each split's held-out rows in turn. `cross_val_predict` would renumber the labels."""
    with config_context(enable_metadata_routing=False):  # the parameters have been routed already
        folds = cross_validate(
            member,
            X,
            y,
            cv=splits,
            params=parameters,
            n_jobs=n_jobs,
            scoring=no_score,
            return_estimator=True,
            error_score="raise",
        )
    scores = []
    for fitted, (fitting, held) in zip(folds["estimator"], splits, strict=True):
        rows = _safe_indexing(X, held)
        if get_tags(member).input_tags.pairwise:  # a kernel has a column for each row of the fit
            rows = _safe_indexing(rows, fitting, axis=1)
        scores.append(fitted.scores(rows))
    return np.concatenate(scores)
