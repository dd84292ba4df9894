"""The members' scores, shared without copies among every method and fold that is fitted to them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ensemblelab.core.arrays import MANY_CLASSES, Array, Floats, Integers, blocks, class_first, signs_of, top_class

Precision = type[np.float32] | type[np.float64]
MANY_EXAMPLES = 500  # from here on, the rounding errors of float32 average out in a mean loss
LARGEST_SINGLE = 100  # float32 rounds a larger logit by 1e-5 or more, and that noise can pass for a zero gradient


class MemberScores:
    """Some rows of an array whose first axes are (examples, members). An estimator takes it without checking it.

    Indexing chooses rows and copies no scores, so a fold costs no memory. `np.asarray` makes an array of the rows.
    All the views of one array share what `rowwise` has computed.
    """

    def __init__(self, array: Array, rows: Integers | None = None) -> None:
        self._array = array
        self._rows = rows  # None for all of them
        self._computed: dict[Callable[[Array], Array], Self] = {}
        self.ndim, self.dtype = array.ndim, array.dtype

    @classmethod
    def of(cls, scores: Any) -> Self:
        """Wraps an array, unless it is wrapped already."""
        return scores if isinstance(scores, cls) else cls(np.asarray(scores))

    def __len__(self) -> int:
        return len(self._array if self._rows is None else self._rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._array.shape[1:]

    @property
    def size(self) -> int:
        return len(self) * self._array[0].size

    def _positions(self) -> Integers:
        return np.arange(len(self)) if self._rows is None else self._rows

    def __getitem__(self, rows: Array | slice) -> Self:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        return self._view(self._positions()[rows])

    def _view(self, rows: Integers | None) -> Self:
        view = type(self)(self._array, rows)
        view._computed = self._computed
        return view

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._take(slice(None)), dtype, copy=copy)

    def _take(self, rows: slice) -> Array:
        if self._rows is None:
            return self._array[rows]
        # The readers store scores member by member, and `two_classes` class by class. Taking rows in the order of
        # the memory is several times quicker than indexing.
        for axis in range(self.ndim):
            swapped = self._array.swapaxes(0, axis)
            if swapped.flags.c_contiguous:
                return swapped.take(self._rows[rows], axis).swapaxes(0, axis)
        return self._array[self._rows[rows]]

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yields the scores a cache-sized block of rows at a time, each with its place in this view."""
        return ((rows, self._take(rows)) for rows in blocks(self))

    def of_members(self, members: Sequence[int] | int) -> Self:
        """Copies the scores of several members. One member's number gives a view without the members' axis."""
        if not isinstance(members, int) and len(members) == 1:  # as each repair asks; a slice needs no copy
            return type(self)(self._array[:, members[0] : members[0] + 1], self._rows)
        return type(self)(self._array[:, members if isinstance(members, int) else list(members)], self._rows)

    def map(self, function: Callable[[Array], Array]) -> Array:
        """Applies a function that treats each row alone, a block at a time."""
        result = None
        for rows, block in self.blocks():
            part = function(block)
            if len(part) == len(self):
                return part
            if result is None:
                result = np.empty_like(part, shape=(len(self), *part.shape[1:]))
            result[rows] = part
        return function(np.asarray(self)) if result is None else result  # None if there are no rows

    def rowwise(self, function: Callable[[Array], Array]) -> Self:
        """Works as `map` does, but once for all views. The function sees no labels, so nothing leaks between folds."""
        if function not in self._computed:
            self._computed[function] = type(self)(MemberScores(self._array).map(function))
        return self._computed[function]._view(self._rows)

    def top_classes(self) -> Integers:
        """Gives the class that each member predicts, as (examples, members)."""
        return np.asarray(self.rowwise(top_class))

    def margins(self) -> Floats:
        """Gives the log-odds of the second of two classes, as (examples, members). Do not change them in place."""
        return np.asarray(self.rowwise(margins_of))

    def true_log_probabilities(self, labels: Integers) -> Floats:
        """Gives the log-probability that each member has for the true class, as (examples, members)."""
        if self.shape[2] == 2:  # a wrong answer costs its margin more than a right one
            logs = self.margins() * signs_of(labels)[:, None]
            np.minimum(logs, 0, out=logs)
            logs -= self.rowwise(losses_if_right)
            return logs
        return self._array[self._positions(), :, labels] - np.asarray(self.rowwise(log_normalisers))


def margins_of(logits: Floats) -> Floats:
    """Subtracts the first of two classes' logits from the second, in float64, and stores each member's together."""
    return np.subtract(logits[..., 1], logits[..., 0], dtype=np.float64, order="F")


def losses_if_right(logits: Floats) -> Floats:
    """Gives the NLL of the more probable of two classes."""
    return np.log(1 + np.exp(-np.abs(margins_of(logits))))


def log_normalisers(logits: Floats) -> Floats:
    """Gives what must be taken from each row of logits to leave log-probabilities."""
    return logits.max(-1) + np.log(np.exp(class_first(logits)).sum(0))


def precision_for(logits: MemberScores) -> Precision:
    """Chooses float32, which halves the work, for scores that came in it and are as many as ImageNet's."""
    is_large = logits.shape[-1] >= MANY_CLASSES and len(logits) >= MANY_EXAMPLES
    if is_large and logits.dtype.itemsize <= 4 and np.abs(logits[:10]).max() < LARGEST_SINGLE:
        return np.float32
    return np.float64


def shifted_in(precision: Precision, logits: Floats) -> Floats:
    """Works as `class_first` does, in either precision."""
    if precision is np.float64:
        return class_first(logits)
    return np.moveaxis(np.subtract(logits, logits.max(-1, keepdims=True), dtype=precision), -1, 0)
