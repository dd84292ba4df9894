"""Arrays of scores, and the arithmetic that every floor does on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
Array = NDArray[Any]
Texts = NDArray[np.object_]
BLOCK = 1 << 17  # numbers handled at once: about what a core's cache holds


def blocks(array: NDArray[Any]) -> Iterator[slice]:
    """Slices of the first axis, so that no temporary grows with the number of examples."""
    rows = max(1, BLOCK * len(array) // max(1, array.size))
    return (slice(start, start + rows) for start in range(0, len(array), rows))


def class_first(logits: Floats) -> Floats:
    """A float64 copy with the last axis first and its maximum at zero. NumPy reduces a short last axis slowly."""
    shifted = np.array(np.moveaxis(logits, -1, 0), dtype=np.float64, order="C")
    shifted -= shifted.max(0)
    return shifted


def softmax(logits: Floats) -> Floats:
    """Over the last axis, in float64."""
    exponentials = np.exp(class_first(logits))
    exponentials /= exponentials.sum(0)
    return np.moveaxis(exponentials, 0, -1)


def true_log_probabilities(logits: Floats, labels: Integers) -> Floats:
    """(examples, members): the log-probability that each member gives the true class."""
    parts = []
    for rows in blocks(logits):
        shifted = class_first(logits[rows])
        parts.append(shifted[labels[rows], np.arange(shifted.shape[1])] - np.log(np.exp(shifted).sum(0)))
    return np.concatenate(parts)


def pool(logits: Floats, weights: Floats, scale: str) -> Floats:
    """Class probabilities from a weighted sum of the members' logits, or of their probabilities."""
    return softmax(weights @ logits) if scale == "logit" else weights @ softmax(logits)


def two_classes(log_odds: Floats) -> Floats:
    return np.stack([np.zeros_like(log_odds), log_odds], axis=-1)
