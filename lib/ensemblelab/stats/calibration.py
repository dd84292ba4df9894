"""How well confidence matches accuracy."""

import numpy as np
import pandas as pd

from ensemblelab.scores.arrays import Array
from ensemblelab.stats.metrics import correct


def reliability(labels: Array, probabilities: Array, bins: int = 15) -> pd.DataFrame:
    """Mean confidence, accuracy and count in each occupied, equally wide bin of confidence."""
    examples = pd.DataFrame({"confidence": probabilities.max(1), "accuracy": correct(labels, probabilities)})
    grouped = examples.groupby(np.ceil(examples["confidence"] * bins).clip(1, bins).to_numpy())
    return grouped.mean().assign(count=grouped.size())


def calibration_error(labels: Array, probabilities: Array, bins: int = 15) -> float:
    """The expected gap between confidence and accuracy (Naeini et al., 2015)."""
    table = reliability(labels, probabilities, bins)
    return float(np.average((table["confidence"] - table["accuracy"]).abs(), weights=table["count"]))


def calibration_curve(stated: Array, happened: Array, bins: int = 10) -> Array:
    """(bins, 2): the means of what was stated and of what happened, in equally full bins of the former."""
    edges = np.unique(np.quantile(stated, np.arange(1, bins) / bins))
    where = np.searchsorted(edges, stated)
    counts = np.bincount(where)
    return np.column_stack([np.bincount(where, side)[counts > 0] / counts[counts > 0] for side in (stated, happened)])
