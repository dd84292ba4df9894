"""Arrays of scores, and the arithmetic that the whole package does on them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemblelab.core.errors import InputError, listed

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
Array = NDArray[Any]
BLOCK = 1 << 17  # numbers handled at once: about what a core's cache holds
MANY_CLASSES = 64  # from here on, a row is long enough to reduce in place


def as_array(values: Any) -> Array:
    """Makes a NumPy array of a torch tensor of any type, a pandas object of any backend, or whatever NumPy takes."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "shape"):  # a list of arrays or tensors
        shapes = dict.fromkeys(tuple(np.shape(part)) for part in values)
        if len(shapes) > 1:
            raise InputError(f"A list holds arrays of the shapes {listed(shapes)}. If they are batches, join them.")
        if hasattr(values[0], "detach"):
            return np.stack([as_array(part) for part in values])
    if hasattr(values, "detach"):  # a tensor, recognised without importing torch
        tensor = values.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16 or float8
            tensor = tensor.float()
        return np.asarray(tensor.numpy())
    array = np.asarray(values)
    if array.dtype == object and hasattr(values, "iloc") and array.ndim == 2:  # Arrow-backed or nullable columns
        return np.column_stack([column.to_numpy() for _, column in values.items()])
    if array.dtype.type.__name__.startswith(("bfloat", "float8")):  # the types of ml_dtypes, which JAX and Keras use
        return array.astype(np.float32)
    return array


def namespace(array: Any) -> Any:
    """Gives the array API's functions for an array or a tensor. NumPy's own are a little quicker than wrapped ones."""
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace  # only now, so that a machine that just trains does not need it

    return array_namespace(array)


def blocks(array: Any) -> Iterator[slice]:
    """Cuts the first axis into slices, so that no temporary array grows with the number of examples."""
    rows = max(1, BLOCK * len(array) // max(1, array.size))
    return (slice(start, start + rows) for start in range(0, len(array), rows))


def class_first(logits: Floats) -> Floats:
    """Copies the logits into float64, with the classes on the first axis and each example's highest logit at 0.

    The shift keeps exp() from overflowing. The classes go first because NumPy reduces a short last axis slowly.
    """
    transposed = logits.transpose(-1, *range(logits.ndim - 1))
    shifted = np.array(transposed, dtype=np.float64, order="C" if len(transposed) < MANY_CLASSES else "K")
    shifted -= shifted.max(0)
    return shifted


def softmax(logits: Floats) -> Floats:
    """Turns logits into probabilities over the last axis, in float64. A tensor keeps its own precision."""
    if not isinstance(logits, np.ndarray):
        return logits.softmax(-1)
    exponentials = class_first(logits)
    np.exp(exponentials, out=exponentials)
    exponentials /= exponentials.sum(0)
    return exponentials.transpose(*range(1, logits.ndim), 0)


def signs_of(labels: Integers) -> Floats:
    """Turns the labels 0 and 1 into −1 and 1."""
    return 2.0 * labels - 1


@lru_cache(maxsize=16)  # thousands of small fits ask for the same few samples
def subsample(rows: int, most: int) -> Integers | slice:
    """Chooses at most this many of the rows, at random but always alike, and keeps their order.

    Every k-th row would not do: where the labels alternate, as in matched pairs, that sample has only one class.
    """
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def part_of(column: Array | None, rows: Any) -> Array | None:
    """Takes some rows of a column that may be absent, such as the sample weights."""
    return None if column is None else column[rows]


def top_class(logits: Floats) -> Integers:
    """Finds the argmax over the last axis. For two classes a comparison is many times quicker than NumPy's."""
    return 1 * (logits[..., 1] > logits[..., 0]) if logits.shape[-1] == 2 else logits.argmax(-1)


def shares_of(weights: Floats | None, rows: int) -> Floats:
    """Gives each row's share in a weighted mean. The shares sum to 1."""
    return np.full(rows, 1 / rows) if weights is None else weights / weights.sum()


def mean_log(probabilities: Floats, weights: Floats | None) -> float:
    """Gives the weighted mean of the logarithms of probabilities that are all exp(−100) or more.

    Logarithms are the dearest part of a fit. So without weights one serves a product of 7, which cannot underflow.
    """
    if weights is not None:
        return weights @ np.log(probabilities) / weights.sum()
    spare = len(probabilities) % 7
    products = probabilities[spare:].reshape(7, -1).prod(0)
    return (np.log(products).sum() + np.log(probabilities[:spare].prod())) / len(probabilities)
