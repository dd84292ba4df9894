"""One binary combiner for each label."""

from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from ensemblelab.core.arrays import Floats, as_array, part_of
from ensemblelab.core.combiners import Combiner
from ensemblelab.core.errors import InputError
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.core.validation import as_scores, check_finite, refuse_probabilities, row_weights
from ensemblelab.tool.methods.other_predictors import EachLabel
from ensemblelab.tool.methods.state import State, require, restored, state_of
from ensemblelab.tool.methods.wrappers import fit_weighted, group_codes
from ensemblelab.tool.metrics.definitions import MULTILABEL_METRICS
from ensemblelab.tool.scores.odds import two_classes


def by_label(X: ArrayLike) -> Floats:
    """Makes an array of the log-odds. Those that many fits share are first stored label by label, which is quicker."""
    if isinstance(X, MemberScores):
        X = X.rowwise(np.asfortranarray)
    return as_scores(X, ("examples", "members", "labels"))


class PerLabel(BaseEstimator):
    """A binary combiner for each label of log-odds (examples, members, labels). NaN and −1 labels are masked.

    Parameters
    ----------
    combiner : estimator
        Cloned for each label.

    Notes
    -----
    A label that does not show both classes has nothing to teach. Its combiner is fitted to two examples on which
    the members agree, which leaves them equally weighted.
    """

    def __init__(self, combiner: Combiner) -> None:
        self.combiner = combiner

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit a combiner to the known rows of each label. `groups` reach a combiner that takes them."""
        scores, labels = by_label(X), as_array(y).astype(np.float64)
        is_valid = (labels == 0) | (np.abs(labels) == 1) | np.isnan(labels)
        if labels.shape != scores.shape[::2] or not is_valid.all():
            raise InputError(f"Labels must be 0, 1, -1 or NaN, of shape {scores.shape[::2]}; got shape {labels.shape}.")
        if not isinstance(X, MemberScores):
            check_finite(scores)
            refuse_probabilities(scores, exclusive=False)
        weights, codes = None, group_codes(groups, len(labels))
        if sample_weight is not None:
            weights = row_weights(sample_weight, len(labels))
            labels[weights == 0] = np.nan

        blank = clone(self.combiner)  # Copying it for each label is much quicker than cloning.
        self.combiners_: list[Combiner] = []
        for odds, truth in zip(scores.T, labels.T.copy(), strict=True):
            is_known = truth >= 0
            rows = slice(None) if is_known.all() else is_known
            known = truth[rows].astype(np.intp)
            if known.all() or not known.any():  # see the notes above
                agreeing = two_classes(np.outer([-1.0, 1.0], np.ones(len(odds))))
                fitted = copy(blank).fit(MemberScores(agreeing), [0, 1])
            else:
                logits = MemberScores(two_classes(odds.T[rows]))
                fitted = fit_weighted(copy(blank), logits, known, part_of(weights, rows), part_of(codes, rows))
            self.combiners_.append(fitted)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "combiners_")
        scores, expected = by_label(X), (len(self.combiners_[0].needed), len(self.combiners_))
        if scores.shape[1:] != expected:
            raise InputError(f"Fitted on (members, labels) = {expected}; got {scores.shape[1:]}.")
        if not isinstance(X, MemberScores):
            check_finite(scores, self.needed)
            refuse_probabilities(scores, self.needed, exclusive=False)
        pairs = zip(self.combiners_, scores.T, strict=True)
        return np.array([each.predict_proba(MemberScores(two_classes(odds.T)))[:, 1] for each, odds in pairs]).T

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        return (self.predict_proba(X) > 0.5).astype(np.int64)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the mean AUC of the labels that have one."""
        return MULTILABEL_METRICS["auc"](as_array(y).astype(np.float64), self.predict_proba(X))

    @property
    def form(self) -> EachLabel:
        return EachLabel([combiner.form for combiner in self.combiners_])

    def state(self) -> State:
        return {"labels": [state_of(combiner) for combiner in self.combiners_]}

    def restore(self, state: State, members: int, classes: int) -> None:
        require(len(state.get("labels") or ()) == classes, "labels", f"a list of {classes} sets of weights")
        self.combiners_ = [restored(clone(self.combiner), label, members, 2) for label in state["labels"]]

    @property
    def weights_(self) -> Floats:
        """The weights of each label's combiner, as (members, labels, ...)."""
        return np.stack([combiner.weights_ for combiner in self.combiners_], axis=1)

    @property
    def needed(self) -> NDArray[np.bool_]:
        return np.asarray(np.any([combiner.needed for combiner in self.combiners_], axis=0))
