"""Going between logits and log-odds, in NumPy's arrays or torch's tensors."""

from typing import Any

import numpy as np

from ensemblelab.core.arrays import Floats, class_first, namespace


def two_classes(log_odds: Any) -> Any:
    """Turn log-odds into the logits of two classes, by putting a 0 before each."""
    xp = namespace(log_odds)
    if xp is not np:
        return xp.stack([xp.zeros_like(log_odds), log_odds], axis=-1)
    logits = np.zeros((2, *log_odds.shape[::-1]), log_odds.dtype).T  # each member's rows lie together, for speed
    logits[..., 1] = log_odds
    return logits


def log_odds(logits: Floats) -> Floats:
    """Give the log-odds of each class against the rest, with the classes on the first axis."""
    xp = namespace(logits)
    shifted = class_first(logits) if xp is np else xp.moveaxis(logits - xp.max(logits, axis=-1, keepdims=True), -1, 0)
    if len(shifted) == 2:  # exact, where probabilities would saturate
        return shifted - xp.flip(shifted, axis=0)
    exponentials = xp.exp(shifted)
    return shifted - xp.log((exponentials.sum(0) - exponentials).clip(min=1e-16))
