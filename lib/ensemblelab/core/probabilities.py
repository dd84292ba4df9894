"""Recognising probabilities, and turning them into logits."""

import numpy as np
from numpy.typing import ArrayLike

from ensemblelab.core.arrays import Array, Floats, as_array

ZERO = 1e-7  # stands in for a probability of exactly 0, unless its row has a smaller positive one
ROUNDING = 0.045  # how far from 1 a row's sum may be: ten probabilities that were saved with two decimals get this far
OVERSHOOT = 1e-3  # how far outside [0, 1] a probability may be: a quantised network gives 1.00001


def to_logits(probabilities: ArrayLike) -> Floats:
    """Return finite log-probabilities over the last axis, even where a probability is exactly 0.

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
    p = as_array(probabilities)
    p = p.astype(np.result_type(p.dtype, np.float32), copy=False)
    if not p.all():
        smallest = p.min(-1, where=p > 0, initial=2 * ZERO, keepdims=True)  # of each row, which stands alone
        p = np.where(p == 0, smallest / 2, p)
    return np.log(p.clip(min=np.finfo(p.dtype).smallest_subnormal) if p.min() >= 0 else p)


def probability_rows(scores: Floats, exclusive: bool = True) -> Array:
    """Tell of each row whether it lies in [0, 1] and, if its classes are exclusive, sums to 1."""
    inside = (scores.min(-1) >= -OVERSHOOT) & (scores.max(-1) <= 1 + OVERSHOOT)
    if not exclusive:
        return np.asarray(inside)
    return np.asarray(inside & (np.abs(scores.sum(-1, dtype=np.float64) - 1) <= ROUNDING))


def are_probabilities(scores: Floats, exclusive: bool = True) -> bool:
    """Tell whether one member's scores, of shape (examples, classes), are probabilities beyond reasonable doubt."""
    valid = probability_rows(scores, exclusive)
    if not exclusive:  # a few log-odds may well lie between 0 and 1
        return bool(scores.size >= 20 and valid.all())
    if len(scores) < 3:  # a row or two of logits may come near to a sum of 1, or be a plain 0 and 1
        valid &= np.isclose(scores.sum(-1, dtype=np.float64), 1) & (scores != scores.round()).any(-1)
    return bool(valid.mean() > 0.5)  # a few broken rows do not turn the others into logits
