"""The interface that every classification combiner shares."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from ensemblelab.errors import InputError

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
BLOCK = 1 << 17  # numbers handled at once: about what a core's cache holds


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Our matrices are small or thin, and idle BLAS threads spin on cores that the rest of a fit could use."""
    return thread_pools().limit(limits=1, user_api="blas")


def blocks(array: NDArray[Any]) -> Iterator[slice]:
    """Slices of the first axis, so that no temporary grows with the number of examples."""
    rows = max(1, BLOCK * len(array) // max(1, array.size))
    return (slice(start, start + rows) for start in range(0, len(array), rows))


def class_first(logits: Floats) -> Floats:
    """A float64 copy with the last axis first and its maximum at zero. NumPy reduces a short last axis slowly."""
    shifted = np.array(np.moveaxis(logits, -1, 0), dtype=np.float64, order="C")
    shifted -= shifted.max(0)
    return shifted


def softmax(logits: Floats) -> Floats:
    """Over the last axis, in float64."""
    exponentials = np.exp(class_first(logits))
    exponentials /= exponentials.sum(0)
    return np.moveaxis(exponentials, 0, -1)


def true_log_probabilities(logits: Floats, labels: Integers) -> Floats:
    """(examples, members): the log-probability that each member gives the true class."""
    parts = []
    for rows in blocks(logits):
        shifted = class_first(logits[rows])
        parts.append(shifted[labels[rows], np.arange(shifted.shape[1])] - np.log(np.exp(shifted).sum(0)))
    return np.concatenate(parts)


def pool(logits: Floats, weights: Floats, scale: str) -> Floats:
    """Class probabilities from a weighted sum of the members' logits, or of their probabilities."""
    return softmax(weights @ logits) if scale == "logit" else weights @ softmax(logits)


def check_option(name: str, value: object, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}.")


def check_finite(scores: Floats) -> None:
    for rows in blocks(scores):
        if not np.isfinite(scores[rows]).all():
            row, member, *rest = np.argwhere(~np.isfinite(scores[rows]))[0]
            raise InputError(
                f"Member {member} has the score {scores[rows][row, member, *rest]} in row {rows.start + row}. Scores "
                "must be finite; ensemblelab.to_logits converts probabilities that include zeros."
            )


def as_scores(scores: ArrayLike, axes: tuple[str, ...] = ("examples", "members", "classes")) -> Floats:
    array = np.asarray(scores)
    if array.ndim != len(axes) or 0 in array.shape or array.dtype.kind not in "fiub":
        raise InputError(f"Scores must be numbers of shape ({', '.join(axes)}); got {array.dtype} {array.shape}.")
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def given_weights(weights: ArrayLike | None, members: int) -> Floats:
    """Equal weights, or the user's, scaled to sum to 1."""
    array = np.ones(members) if weights is None else np.asarray(weights, dtype=np.float64)
    if array.shape != (members,) or not np.isfinite(array).all() or array.min() < 0 or array.sum() == 0:
        raise InputError(f"weights must be {members} non-negative numbers, not all zero; got {weights!r}.")
    return array / array.sum()


def encode_labels(labels: ArrayLike, shape: tuple[int, ...]) -> tuple[NDArray[Any], Integers]:
    """Labels from 0 to K − 1 name columns directly. Others must all occur, and map to the columns in sorted order."""
    y, classes = np.asarray(labels), shape[2]
    if y.shape != shape[:1]:
        raise InputError(f"Scores of shape {shape}, read as (examples, members, classes), got labels of {y.shape}.")
    if classes < 2:
        raise InputError("Scores need a column for each class: stack zeros beside a binary model's log-odds.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InputError(f"The label in row {np.argmin(np.isfinite(y))} is not finite.")
    names, codes = np.unique(y, return_inverse=True)
    if y.dtype.kind in "iuf" and np.isin(names, np.arange(classes)).all():
        return np.arange(classes), y.astype(np.intp)
    if len(names) != classes:
        raise InputError(f"Labels must be 0 to {classes - 1}, or {classes} distinct names; got {names[:12].tolist()}.")
    return names, codes


class Combiner(ClassifierMixin, BaseEstimator):
    """Turns logits of shape (examples, members, classes) into one prediction for each example.

    After `fit`, the first axis of `weights_` runs over the members. One whose weights are all zero is ignored.
    """

    weights_: Floats

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        logits = as_scores(X)
        self.classes_, labels = encode_labels(y, logits.shape)
        self._check(logits)
        with one_blas_thread():
            self._fit(logits, labels)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "weights_")
        logits, needed = as_scores(X), self.needed
        if logits.shape[1:] != (expected := (len(needed), len(self.classes_))):
            raise InputError(f"Fitted on (members, classes) = {expected}; got {logits.shape[1:]}.")
        probabilities = np.empty((len(logits), len(self.classes_)))
        for rows in blocks(logits):
            block = logits[rows].astype(np.float64)
            block[:, ~needed] = 0
            if not np.isfinite(block).all():
                check_finite(np.where(needed[:, None], logits[: rows.stop], 0))
            probabilities[rows] = self._combine(block)
        return probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable class; the lowest one in a tie."""
        winners = self.predict_proba(X).argmax(1)
        return self.classes_[winners]

    @property
    def needed(self) -> NDArray[np.bool_]:
        """Which members a prediction depends on."""
        return np.asarray(self.weights_.reshape(len(self.weights_), -1).any(1))

    def _check(self, logits: Floats) -> None:
        check_finite(logits)

    def _fit(self, logits: Floats, labels: Integers) -> None:
        raise NotImplementedError

    def _combine(self, logits: Floats) -> Floats:
        raise NotImplementedError
