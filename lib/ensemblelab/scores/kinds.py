"""Telling logits from probabilities, and turning either into logits."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Floats

KINDS = "logits", "probabilities", "log-probabilities", "percentages", "labels"
ZERO = 1e-7  # stands in for a probability of exactly 0, unless its row has a smaller positive one
ROUNDING = 0.03  # how far from 1 the sum of rounded probabilities may be
LABEL_DOUBT = 0.01  # the probability that a hard label leaves to the other classes
Place = Callable[[int], str]


def to_logits(probabilities: ArrayLike) -> Floats:
    """Finite log-probabilities over the last axis, even where a probability is exactly 0.

    Parameters
    ----------
    probabilities : array-like of shape (..., classes)

    Returns
    -------
    ndarray of the same shape

    Examples
    --------
    >>> to_logits([0.0, 0.5, 0.5]).round(2)
    array([-16.12,  -0.69,  -0.69])
    """
    p = np.asarray(probabilities)
    p = p.astype(np.result_type(p.dtype, np.float32), copy=False)
    if not p.all():
        p = np.where(p == 0, np.where(p > 0, p, np.inf).min(-1, keepdims=True).clip(max=2 * ZERO) / 2, p)
    return np.log(p.clip(min=np.finfo(p.dtype).smallest_subnormal) if p.min() >= 0 else p)


def label_logits(codes: np.ndarray, classes: int) -> Floats:
    logits = np.full((len(codes), classes), np.log(LABEL_DOUBT / (classes - 1)))
    logits[np.arange(len(codes)), codes] = np.log(1 - LABEL_DOUBT)
    return logits


def valid_rows(p: Floats, exclusive: bool) -> np.ndarray:
    inside = (p.min(1) >= -1e-6) & (p.max(1) <= 1 + 1e-6)
    return inside & (np.abs(p.sum(1, dtype=np.float64) - 1) <= ROUNDING) if exclusive else inside


def detect(values: Floats, exclusive: bool, place: Place) -> str:
    """`exclusive`: the columns are all the classes. Otherwise each is a yes-or-no score of its own."""
    low, high = values.min(), values.max()
    share = valid_rows(values, exclusive).mean()
    if share >= (0.5 if exclusive else 0.95 if len(values) >= 20 else 1) or (low >= 0 and high <= 1):
        return "probabilities"  # `convert` points out any row that is not
    if low >= 0 and high <= 100 and exclusive and valid_rows(values / 100, exclusive).all():
        return "percentages"
    if high <= 0 and exclusive and valid_rows(np.exp(values), exclusive).all():
        return "log-probabilities"
    if not exclusive and len(values) >= 20 and (high <= 0 or (low >= 0 and high <= 100)):
        other = "log-probabilities" if high <= 0 else "percentages"
        raise InputError(
            f"{place(0)}: scores from {low:g} to {high:g} could be {other} or logits. Say which with --kind."
        )
    return "logits"


def convert(values: Floats, kind: str, exclusive: bool, place: Place) -> Floats:
    """Logits for exclusive classes, or else the log-odds of each column."""
    if kind == "logits" and np.isfinite(values).all():
        return values
    if kind == "logits":  # -inf is the logarithm of a probability of 0
        finite = np.where(np.isfinite(values), values, np.nan)
        if not exclusive:
            return np.where(np.isfinite(values), values, np.sign(values) * -np.log(ZERO))
        if (bad := np.isposinf(values).any(1) | np.isnan(finite).all(1)).any():
            raise InputError(f"{place(int(bad.argmax()))}: a logit is infinite. Save the scores in float32.")
        floor = np.minimum(np.nanmin(finite, 1), np.nanmax(finite, 1) + np.log(ZERO))
        return np.where(np.isfinite(values), values, floor[:, None])
    with np.errstate(over="ignore"):
        p = np.exp(values) if kind == "log-probabilities" else values / 100 if kind == "percentages" else values
    if not (valid := valid_rows(p, exclusive)).all():
        at = int(valid.argmin())
        shown = ", ".join(f"{value:g}" for value in values[at, :6]) + (", ..." if values.shape[1] > 6 else "")
        rule = f"they come to {p[at].sum():g}; they must lie in [0, 1] and sum to 1" if exclusive else "outside [0, 1]"
        raise InputError(f"{place(at)}: {shown} are not {kind} ({rule}). Correct the row, or pass --kind logits.")
    if exclusive:
        return convert(values, "logits", True, place) if kind == "log-probabilities" else to_logits(p.clip(0, 1))
    p = p.clip(0, 1).astype(np.float64)
    both = to_logits(np.stack([1 - p, p], axis=-1))
    return both[..., 1] - both[..., 0]
