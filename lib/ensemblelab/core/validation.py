"""Checking what an estimator is given: scores, labels and weights."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ensemblelab.core.arrays import Array, Floats, Integers, as_array, blocks, subsample
from ensemblelab.core.errors import InputError
from ensemblelab.core.probabilities import are_probabilities

SAMPLE = 200  # rows that show whether a member gives probabilities


def check_finite(scores: Floats, needed: NDArray[np.bool_] | None = None) -> None:
    """Refuses NaN and infinity in the scores of the needed members, which by default are all."""
    for rows in blocks(scores):
        bad = ~np.isfinite(scores[rows])
        if needed is not None:
            bad[:, ~needed] = False
        if bad.any():
            row, member, *rest = np.argwhere(bad)[0]
            raise InputError(
                f"Member {member} has the score {scores[rows][row, member, *rest]} in row {rows.start + row}. Scores "
                "must be finite; ensemblelab.to_logits converts probabilities that include zeros."
            )


def as_scores(scores: ArrayLike, axes: tuple[str, ...] = ("examples", "members", "classes")) -> Floats:
    """Makes an array of floats with these axes, without a copy if it is one already."""
    array = as_array(scores)
    if array.ndim != len(axes) or 0 in array.shape or array.dtype.kind not in "fiub":
        raise InputError(f"Scores must be numbers of shape ({', '.join(axes)}); got {array.dtype} {array.shape}.")
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def given_weights(weights: ArrayLike | None, members: int) -> Floats:
    """Scales the user's weights for the members to sum to 1. Without any, they are equal."""
    array = np.ones(members) if weights is None else as_array(weights).astype(np.float64)
    if array.shape != (members,) or not np.isfinite(array).all() or array.min() < 0 or array.sum() == 0:
        raise InputError(f"weights must be {members} non-negative numbers, not all zero; got {weights!r}.")
    return array / array.sum()


def row_weights(weights: ArrayLike, examples: int) -> Floats:
    """Checks the sample weights, and scales them to a mean of 1."""
    try:
        array = as_array(weights).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Sample weights must be numbers: {error}.") from None
    if array.shape != (examples,):
        raise InputError(f"Sample weights need one number for each of the {examples:,} rows; got {array.shape}.")
    bad = ~np.isfinite(array) | (array < 0)
    if bad.any():
        raise InputError(f"Sample weights must be finite and not negative; row {bad.argmax() + 1} has {array[bad][0]}.")
    if not array.any():
        raise InputError("Sample weights must not all be zero.")
    return array / array.mean()


def counted_rows(sample_weight: ArrayLike | None, examples: int) -> tuple[Array | slice, Floats | None]:
    """Finds the rows whose weight is not zero, and scales their weights to a mean of 1."""
    if sample_weight is None:
        return slice(None), None
    weights = row_weights(sample_weight, examples)
    rows = slice(None) if weights.all() else weights > 0
    return rows, weights[rows] / weights[rows].mean()


def refuse_probabilities(logits: Floats, needed: Array | bool = True, exclusive: bool = True) -> None:
    """Refuses a needed member that gives probabilities, which a second softmax or sigmoid would flatten."""
    sample = logits[subsample(len(logits), SAMPLE)]
    speaks = sample.any((0, 2))  # log-odds that are all 0 lie between 0 and 1, but say nothing either way
    for member in np.flatnonzero(needed & speaks):
        if are_probabilities(sample[:, member], exclusive):
            converter = "ensemblelab.to_logits" if exclusive else "scipy.special.logit"
            raise InputError(
                f"Member {member} gives probabilities, where logits are needed. Convert them with {converter}."
                " (ensemblelab.taken_as_logits applies a second softmax on purpose.)"
            )


def taken_as_logits(scores: ArrayLike) -> Floats:
    """Return scores that an estimator will take for logits, even if they are probabilities.

    This applies a second softmax on purpose, as the paper's tables seem to have done. To convert probabilities, use
    `to_logits`. The result is the scores less 1: a softmax ignores the shift, and the rows no longer sum to 1.

    Parameters
    ----------
    scores : array-like of shape (..., classes)

    Examples
    --------
    >>> from scipy.special import softmax
    >>> softmax(taken_as_logits([1.0, 0.0])).round(2)
    array([0.73, 0.27])
    """
    return as_array(scores).astype(np.float64) - 1


def encode_labels(labels: ArrayLike, shape: tuple[int, ...]) -> tuple[NDArray[Any], Integers]:
    """Gives the classes' names, and each label as the number of its column.

    Labels from 0 to K − 1 name columns directly. Others must all occur, and map to the columns in sorted order.
    """
    y, classes = as_array(labels), shape[2]
    if y.shape != shape[:1]:
        raise InputError(f"Scores of shape {shape}, read as (examples, members, classes), got labels of {y.shape}.")
    if classes < 2:
        raise InputError("Scores need a column for each class: stack zeros beside a binary model's log-odds.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InputError(f"The label in row {np.argmin(np.isfinite(y))} is not finite.")
    if y.dtype.kind in "iu" and 0 <= y.min() <= y.max() < classes:  # the usual case, which needs no sort
        return np.arange(classes), y.astype(np.intp, copy=False)
    names, codes = np.unique(y, return_inverse=True)
    if y.dtype.kind in "iuf" and np.isin(names, np.arange(classes)).all():  # such as 0.0 and 2.0
        return np.arange(classes), y.astype(np.intp)
    if len(names) != classes:
        raise InputError(f"Labels must be 0 to {classes - 1}, or {classes} distinct names; got {names[:12].tolist()}.")
    return names, codes
