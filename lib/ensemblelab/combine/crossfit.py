"""Predictions for each example from a fit that never saw it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from joblib import cpu_count
from sklearn.base import clone

from ensemblelab.combine.fitting import Fit, Prediction
from ensemblelab.ensembles.threads import one_blas_thread
from ensemblelab.scores.arrays import Array, Floats, Integers, take_rows
from ensemblelab.stats.folds import Split, splits_of

FEWEST = 100_000  # scores that are worth sharing out among threads
AT_ONCE = 1 << 23  # scores (64 MiB) in all the threads together, since each copies most of them for its fold


def held_out(splits: Sequence[Split]) -> Integers:
    """The rows that get a prediction, in order: each as often as it is held out."""
    return np.sort(np.concatenate([held for _, held in splits]))


def out_of_fold(fit_fold: Callable[[int], Fit], scores: Floats, splits: Sequence[Split], threads: bool) -> Prediction:
    """For the rows of `held_out(splits)`."""
    positions = np.concatenate([held for _, held in splits]).argsort(kind="stable").argsort()
    places = np.split(positions, np.cumsum([len(held) for _, held in splits])[:-1])
    values = np.empty((len(positions), *scores.shape[2:]))

    def predict(fold: int) -> Array | None:
        values[places[fold]], decisions = fit_fold(fold).predict(take_rows(scores, splits[fold][1]))
        return decisions

    workers = min(cpu_count(), AT_ONCE // scores.size) if threads and scores.size >= FEWEST else 1
    with one_blas_thread(), ThreadPoolExecutor(max(1, workers)) as pool:
        each = pool.map if workers > 1 else map
        parts = [part for part in each(predict, range(len(splits))) if part is not None]
    return Prediction(values, np.concatenate(parts)[positions.argsort()] if len(parts) == len(splits) else None)


def cross_fit(estimator: Any, scores: Floats, labels: Array, folds: Integers) -> Floats:
    """Out-of-fold probabilities, or numbers, in the input's row order."""
    splits = splits_of(labels, folds)

    def fit_fold(fold: int) -> Fit:
        return Fit(clone(estimator).fit(scores[splits[fold][0]], labels[splits[fold][0]]))

    return out_of_fold(fit_fold, scores, splits, threads=True).values
