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
