"""The kinds of score, and how each becomes logits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblelab.core.arrays import Floats, Integers
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.core.probabilities import ROUNDING, ZERO, probability_rows

LINEAR = "linear-probabilities"  # they stray outside [0, 1] or do not sum to 1, as a linear model's do
KINDS = "logits", "probabilities", "log-probabilities", "percentages", LINEAR, "labels"
UNMEASURED_HIT_RATE = 0.99  # of a voter, until a fit has measured its own
LINEAR_FLOOR = 0.01  # below this, the logarithm of a linear probability goes on as a straight line
FILLS = 0, -1, -99, -999, -9999  # what arrays of out-of-fold predictions are commonly begun with
LOG_ZERO = math.log(ZERO)
Place = Callable[[int], str]


@np.errstate(divide="ignore")
def top_k_logits(codes: Integers, confidences: Floats, classes: int) -> Floats:
    """Give each row's listed classes their confidences. The others share what is left, without overtaking them."""
    confidences = confidences.astype(np.float64)
    share = (1 - confidences.sum(1, keepdims=True)) / max(1, classes - codes.shape[1])
    if classes > 2:
        share = share.clip(0, 0.999 * confidences.min(1, keepdims=True))
    p = np.repeat(share, classes, axis=1)
    np.put_along_axis(p, codes, confidences, axis=1)
    return np.log(p.clip(min=0) / p.sum(1, keepdims=True))


def hit_rate_of(hits: np.ndarray, classes: int) -> float:
    """Return how often a voter was right, but below certainty and above chance, so that its vote stays its choice."""
    return float(max(min(hits.mean(), 1 - 0.5 / len(hits)), 1.001 / classes))


def which_kind(message: str, name: str, *possible: str) -> Question:
    words = {LINEAR: "probabilities that need not lie in [0, 1] or sum to 1"}
    return Question(message, {f"they are {words.get(kind, kind)}": {"kinds": {name: kind}} for kind in possible})


def soft_log(x: Floats) -> Floats:
    """Take a logarithm that keeps the order of negative numbers too."""
    return np.log(x.clip(min=LINEAR_FLOOR)) + (x - LINEAR_FLOOR).clip(max=0)


def as_probabilities(values: Floats, kind: str) -> Floats:
    if kind == "log-probabilities":
        return np.exp(values.clip(max=1))
    return values / 100 if kind == "percentages" else values


@np.errstate(divide="ignore")
def convert(values: Floats, kind: str, exclusive: bool, name: str, place: Place) -> Floats:
    """Return logits for exclusive classes, or else each column's log-odds. A probability of 0 or 1 is infinite."""
    if kind in ("logits", LINEAR):
        if exclusive and not np.isfinite(values).all() and (overflowed := np.isinf(values.max(1))).any():
            raise InputError(f"{place(int(overflowed.argmax()))}: a logit is infinite. Save the scores in float32.")
        if kind == "logits":
            return values
        return soft_log(values) if exclusive else soft_log(values) - soft_log(1 - values)

    p = as_probabilities(values, kind)
    is_inside = p.min() >= 0 and p.max() <= 1  # whole-array steps are many times quicker than those on short rows
    sums = p @ np.ones(p.shape[1], p.dtype) if exclusive else 1
    valid = np.True_ if is_inside and np.all(np.abs(sums - 1) < ROUNDING) else probability_rows(p, exclusive)
    if not valid.all():
        at = int(valid.argmin())
        shown = listed((f"{value:g}" for value in values[at]), 6)
        rule = f"they come to {p[at].sum():g}; they must lie in [0, 1] and sum to 1" if exclusive else "outside [0, 1]"
        message = f"{place(at)}: {shown} are not {kind} ({rule}). Correct that row, or say what the scores are."
        choices = which_kind(message, name, LINEAR, "logits").choices
        if exclusive and valid.mean() < 0.5:
            choices = {"each column is a model": {"columns": "members"}, **choices}
        raise Question(message, choices)

    if exclusive:
        return values if kind == "log-probabilities" else np.log(p if is_inside else p.clip(0, 1))
    if kind == "log-probabilities":  # without leaving the logarithms, which resolve far more than 1 − p does
        logs = values.astype(np.float64).clip(max=0)
        return logs - np.log(-np.expm1(logs))
    p = p.clip(0, 1).astype(np.float64, copy=False)
    return np.log(p / (1 - p))


def limits_of(logits: Floats) -> tuple[float, float]:
    """Return a member's floor and ceiling: the logits of ZERO and 1 − ZERO, or else just beyond its finite scores."""
    finite = np.isfinite(logits)
    lowest, highest = float(logits.min(where=finite, initial=0)), float(logits.max(where=finite, initial=0))
    return min(LOG_ZERO, lowest - math.log(2)), max(-LOG_ZERO, highest + math.log(2))


def made_finite(logits: Floats, floor: Any, ceiling: float, unnormalised: bool = False) -> Floats:
    """Replace −∞ by the floor and +∞ by the ceiling. No row's result depends on another row."""
    if np.isfinite(logits).all():
        return logits
    if unnormalised:  # a masked class must be unlikely even in a row whose logits are all low
        floor = np.minimum(floor, logits.max(1, keepdims=True) + LOG_ZERO)
    return np.where(np.isneginf(logits), floor, np.nan_to_num(logits, posinf=ceiling))
