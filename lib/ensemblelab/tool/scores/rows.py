"""The examples of one file or array, and whatever tells them apart."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Integers


@dataclass(frozen=True)
class Rows:
    """Some examples in one order."""

    origin: str
    numbers: Array  # as messages quote them
    unit: str = "row"
    ids: Array | None = None  # in the type that they came in, which from a text file is text
    id_name: str = ""  # empty for an index without a name
    frame_index: pd.Index | None = None  # of the pandas object that the rows came from
    keys: dict[str, Array] = field(default_factory=dict)  # the columns that describe a row, such as its store
    named_by: tuple[str, ...] = ()  # the keys that a result carries in place of ids
    required: tuple[str, ...] = ()  # the plain titles of the keys that identified the fit's rows, which must agree
    fractions: dict[str, Array] = field(default_factory=dict)  # columns that may be a row's coordinates
    join_name: str = ""  # what --join calls the file, if it is no member's

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, position: int | np.integer) -> str:
        suffix = f" ({self.id_name} {str(self.index[int(position)])!r})" if self.id_name else ""
        return f"{self.origin}, {self.unit} {self.numbers[position]}{suffix}"

    def take(self, positions: Integers | slice) -> "Rows":
        by_row = {name: getattr(self, name) for name in ("numbers", "ids", "frame_index")}
        taken: dict[str, Any] = {name: cells[positions] for name, cells in by_row.items() if cells is not None}
        for name in "keys", "fractions":
            taken[name] = {title: cells[positions] for title, cells in getattr(self, name).items()}
        return replace(self, **taken)

    def named_like(self, other: "Rows") -> "Rows":
        """Return these rows with the ids and the index of the same rows in another file, where that has them."""
        if other.identified:
            return replace(other, origin=self.origin, numbers=self.numbers, unit=self.unit, keys=self.keys)
        return self if self.frame_index is not None else replace(self, frame_index=other.frame_index)

    def identity(self, taken: Collection[str] = ()) -> dict[str, Array]:
        """Return the columns with which a table of results begins, whose other titles are `taken`."""
        if self.named_by:
            return {title: self.keys[title].copy() for title in self.named_by}
        title = "id" if self.id_name in ("", *taken) else self.id_name
        return {title: self.index.to_numpy(copy=True)}

    @cached_property
    def index(self) -> pd.Index:
        """The ids, or else the positions."""
        return pd.RangeIndex(len(self)) if self.ids is None else as_index(self.ids)

    @cached_property
    def are_counted(self) -> bool:
        """Whether there are no ids, or an index that counts from 0 or 1 and so says nothing but the position."""
        if self.ids is None or self.id_name or str(self.ids[0]) not in ("0", "1"):
            return self.ids is None
        counting = np.arange(len(self)) + int(self.ids[0])
        return np.array_equal(self.ids, counting.astype(str) if isinstance(self.ids[0], str) else counting)

    @property
    def identified(self) -> bool:
        """Whether the ids tell the rows apart."""
        return not self.are_counted and self.index.is_unique

    @property
    def are_named(self) -> bool:
        """Whether a titled id, or the keys that stand in for one, say which row is which."""
        return bool(self.id_name) or self.are_told_apart_by(self.named_by)

    def are_told_apart_by(self, titles: Collection[str]) -> bool:
        """Tell whether these keys together name each row."""
        return bool(titles) and not pd.DataFrame({title: self.keys[title] for title in titles}).duplicated().any()

    @cached_property
    def sorter(self) -> Integers:
        """The positions in the order of the ids, as numbers if they are numbers."""
        if self.ids is None or not self.identified:
            return np.arange(len(self))
        try:
            numbers: Array = pd.to_numeric(self.ids)  # as floats, ids of 16 digits or more could tie
            return numbers.argsort(kind="stable")
        except (ValueError, TypeError):
            return np.array(list(map(str, self.ids)), np.dtypes.StringDType()).argsort(kind="stable")


def as_index(cells: Array) -> pd.Index:
    """Wrap cells for comparing and hashing, without the copy that pandas makes of strings."""
    return pd.Index(cells, cells.dtype, copy=False, tupleize_cols=False)
