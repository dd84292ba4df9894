"""Which rows are held out together."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Array, Integers


def numbered(values: ArrayLike, what: str, examples: int) -> Integers:
    array = np.asarray(values)
    if array.shape != (examples,) or (codes := pd.factorize(array)[0]).min() < 0:
        raise InputError(f"{what} needs one value for each of the {examples:,} rows; got the shape {array.shape}.")
    if codes.max() < 1:
        raise InputError(f"{what} has only the value {array[0]!r}; at least two are needed.")
    return codes


def assign_folds(labels: Array, folds: int | ArrayLike = 5, groups: Integers | None = None, seed: int = 0) -> Integers:
    """Each example's fold: the user's own, or by group, or stratified by class where every class is large enough."""
    if not isinstance(folds, int | np.integer):
        assigned = numbered(folds, "folds", len(labels))
        if groups is not None and len(np.unique(groups * len(labels) + assigned)) > groups.max() + 1:
            raise InputError("Some group has rows in two folds. Correct the folds, or pass --folds 5 to draw new ones.")
        return assigned
    units = len(labels) if groups is None else groups.max() + 1
    if folds < 2 or units < 2:
        raise InputError(f"Cross-fitting needs at least two folds and two rows; got {folds} and {units}.")
    count = min(int(folds), units)
    stratify = labels.dtype.kind == "i" and np.unique(labels, return_counts=True)[1].min() >= count
    splitter = GroupKFold if groups is not None else StratifiedKFold if stratify else KFold
    assigned = np.empty(len(labels), dtype=np.intp)
    for fold, (_, held) in enumerate(splitter(count, shuffle=True, random_state=seed).split(labels, labels, groups)):
        assigned[held] = fold
    return assigned
