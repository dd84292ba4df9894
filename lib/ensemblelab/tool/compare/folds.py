"""Which rows are held out together."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError

Split = tuple[Integers, Integers]  # the rows to fit on, and the rows held out


def numbered(values: ArrayLike, what: str, examples: int) -> Integers:
    """Number the distinct values of a column of folds or groups from 0."""
    array = np.asarray(values)
    if array.shape != (examples,) or (codes := pd.factorize(array)[0]).min() < 0:
        raise InputError(f"{what} needs one value for each of the {examples:,} rows; got the shape {array.shape}.")
    if codes.max() < 1:
        raise InputError(f"{what} has only the value {array[0]!r}; at least two are needed.")
    return codes


def held_out(splits: Sequence[Split]) -> tuple[Integers, list[Integers]]:
    """List the held-out rows in order, each as often as it is held out, and the places of each fold's in that list."""
    by_fold = [held for _, held in splits]
    rows = np.concatenate(by_fold)
    places = rankdata(rows, "ordinal").astype(np.intp) - 1
    ends = np.cumsum([len(held) for held in by_fold])
    return np.sort(rows), np.split(places, ends[:-1])


def assign_folds(labels: Array, folds: int | ArrayLike = 5, groups: Integers | None = None, seed: int = 0) -> Integers:
    """Give each example a fold: the user's own, or by group, or stratified by class if every class is large enough."""
    if not isinstance(folds, int | np.integer):
        assigned = numbered(folds, "folds", len(labels))
        if groups is not None and pd.Series(assigned).groupby(groups).nunique().max() > 1:
            raise InputError("Some group has rows in two folds. Correct the folds, or pass --folds 5 to draw new ones.")
        return assigned
    units = len(labels) if groups is None else groups.max() + 1
    if folds < 2 or units < 2:
        raise InputError(f"Cross-fitting needs at least two folds and two rows; got {folds} and {units}.")
    count = min(int(folds), units)
    stratify = labels.dtype.kind == "i" and np.unique(labels, return_counts=True)[1].min() >= count
    splitter = StratifiedKFold if stratify else KFold
    if groups is not None:
        splitter = GroupKFold
    assigned = np.empty(len(labels), dtype=np.intp)
    for fold, (_, held) in enumerate(splitter(count, shuffle=True, random_state=seed).split(labels, labels, groups)):
        assigned[held] = fold
    return assigned


def splits_by(splitter: Any, labels: Array, groups: Array | None) -> list[Split]:
    """Ask the user's splitter, of which scikit-learn demands only `split`. It sees the groups as the user gave them."""
    with suppress(ValueError):  # they were read as text, but a splitter may count on their order, as of years
        groups = None if groups is None else pd.to_numeric(groups)
    given = {"groups": groups} if "groups" in signature(splitter.split).parameters else {}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            return [(fitting, held) for fitting, held in splitter.split(np.zeros((len(labels), 1)), labels, **given)]
    except ValueError as error:
        raise InputError(f"{type(splitter).__name__} cannot split these rows: {error}") from None


def splits_of(labels: Array, folds: Any, groups: Integers | None = None, seed: int = 0) -> list[Split]:
    """Make splits from what `assign_folds` takes, or from pairs of (fitting, held-out) rows."""
    if isinstance(folds, Iterator):
        folds = list(folds)
    if not (isinstance(folds, list) and folds and isinstance(folds[0], tuple)):
        assigned = assign_folds(labels, folds, groups, seed)
        return [(np.flatnonzero(assigned != f), np.flatnonzero(assigned == f)) for f in range(assigned.max() + 1)]
    rows = np.arange(len(labels))
    splits = [(rows[fitting], rows[held]) for fitting, held in folds]  # as positions, since they may be masks
    units = rows if groups is None else groups
    if any(np.isin(units[held], units[fitting]).any() for fitting, held in splits):
        raise InputError("A split fits on rows, or groups, that it also holds out. Use a splitter that parts them.")
    return splits


def time_blocks(time: Array, count: int) -> Integers:
    """Cut the rows into at most this many blocks of about equal size, earliest first. Equal times share a block."""
    earlier = np.searchsorted(np.sort(time), time)
    return np.unique(earlier * count // len(time), return_inverse=True)[1]


def forward_splits(time: Array, folds: int) -> list[Split]:
    """Hold out every block of time but the first, each from a fit on the blocks before it."""
    blocks = time_blocks(time, folds + 1)
    if folds < 2 or blocks.max() < 2:
        raise InputError("Forward folds need --folds of 2 or more, and rows that are spread over three or more times.")
    return [(np.flatnonzero(blocks < b), np.flatnonzero(blocks == b)) for b in range(1, blocks.max() + 1)]
