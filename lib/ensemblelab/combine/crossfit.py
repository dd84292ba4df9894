"""Predictions for each example from a fit that never saw it."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.base import clone

from ensemblelab.combine.methods import output
from ensemblelab.ensembles.threads import one_blas_thread
from ensemblelab.scores.arrays import Array, Floats, Integers


def cross_fit(estimator: Any, scores: Floats, labels: Array, folds: Integers) -> Floats:
    """Out-of-fold probabilities, or numbers, in the input's row order."""
    held = [folds == fold for fold in np.unique(folds)]

    def predict(rows: Array) -> Floats:
        return output(clone(estimator).fit(scores[~rows], labels[~rows]), scores[rows])

    # Each fold copies most of the scores, so large ones take turns.
    with one_blas_thread(), ThreadPoolExecutor(min(5, os.cpu_count() or 1) if scores.size < 5e7 else 1) as pool:
        parts = list(pool.map(predict, held))
    return np.concatenate(parts)[np.argsort(np.concatenate([np.flatnonzero(rows) for rows in held]))]
