"""Members, labels, folds and groups, aligned and ready to combine."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemblelab.core import store
from ensemblelab.core.arrays import Array, Floats, Integers, log_odds
from ensemblelab.core.errors import InputError
from ensemblelab.core.library import ScoreLibrary, load_library
from ensemblelab.tool.scores.classes import Classes, Texts
from ensemblelab.tool.scores.kinds import LOG_ZERO
from ensemblelab.tool.scores.task import CLASSIFICATION, Task


@dataclass(frozen=True)
class MemberSchema:
    """How one member's scores are read. A fit finds this out, and new scores are then read in the same way."""

    name: str
    kind: str  # one of kinds.KINDS, "top-k", "values" for regression, or empty until it has been detected
    declared: bool = False  # by the user, so that the scores' looks are not held against it
    order: tuple[str, ...] = ()  # the class of each of its columns, where the user said so or it has only one
    order_declared: bool = False
    hit_rate: float | None = None  # of a member that only votes
    floor: float = LOG_ZERO  # the logit that stands for a probability of 0
    ceiling: float = -LOG_ZERO  # and for a yes-or-no probability of 1
    titles: tuple[str, ...] = ()  # of its columns

    @property
    def has_one_column(self) -> bool:
        """Whether it gives one number, or one score for two classes."""
        return self.kind == "values" or len(self.order) == 1


@dataclass(frozen=True)
class Provenance:
    """Where a member's scores came from, and how they were read."""

    name: str
    file: str
    kind: str
    rows: str
    classes: str
    ignored: list[str]


@dataclass(frozen=True)
class Rows:
    """The examples of one file or array, and whatever tells them apart."""

    origin: str
    numbers: Integers  # as messages quote them
    unit: str = "row"
    ids: Texts | None = None
    id_name: str = ""  # empty for an index without a name
    given_ids: Array | None = None  # the same in the type that they came in
    frame_index: pd.Index | None = None  # of the pandas object that the rows came from
    keys: dict[str, Array] = field(default_factory=dict)  # other columns that describe a row, such as its store
    fractions: dict[str, Array] = field(default_factory=dict)  # columns that may be scores, or a row's coordinates

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, position: int | np.integer) -> str:
        suffix = f" ({self.id_name} {self.ids[position]!r})" if self.id_name and self.ids is not None else ""
        return f"{self.origin}, {self.unit} {self.numbers[position]}{suffix}"

    def take(self, positions: Integers | slice) -> "Rows":
        by_row = {name: getattr(self, name) for name in ("numbers", "ids", "given_ids", "frame_index")}
        taken: dict[str, Any] = {name: cells[positions] for name, cells in by_row.items() if cells is not None}
        for name in "keys", "fractions":
            taken[name] = {title: cells[positions] for title, cells in getattr(self, name).items()}
        return replace(self, **taken)

    def named_like(self, other: "Rows") -> "Rows":
        """Return these rows with the ids and the index of the same rows in another file, where that has them."""
        if other.identified:
            return replace(other, origin=self.origin, numbers=self.numbers, unit=self.unit, keys=self.keys)
        return self if self.frame_index is not None else replace(self, frame_index=other.frame_index)

    @cached_property
    def index(self) -> pd.Index:
        """The ids, or else the positions."""
        return pd.RangeIndex(len(self)) if self.ids is None else pd.Index(self.ids, dtype=object)

    @cached_property
    def identified(self) -> bool:
        """Whether the ids tell the rows apart. An index that counts from 0 or 1 says nothing but the position."""
        if self.ids is None or not self.index.is_unique:
            return False
        if self.id_name or self.ids[0] not in ("0", "1"):
            return True
        return any(cell != str(number) for number, cell in enumerate(self.ids, int(self.ids[0])))

    @cached_property
    def sorter(self) -> Integers:
        """The positions in the order of the ids, as numbers if they are numbers."""
        if self.ids is None or not self.identified:
            return np.arange(len(self))
        try:
            numbers: Array = pd.to_numeric(self.ids)  # as floats, ids of 16 digits or more could tie
            return numbers.argsort(kind="stable")
        except ValueError:
            return self.ids.astype(np.dtypes.StringDType()).argsort(kind="stable")


@dataclass(frozen=True)
class Schema:
    """What later files must match."""

    task: Task
    classes: Classes  # or the labels of a multi-label task; none for regression
    members: list[MemberSchema]
    layout: dict[str, Any] = field(default_factory=dict)  # the fields of `Options` that hold for later files too

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]


@dataclass(frozen=True)
class Problem:
    """The members' scores and the labels, with their rows in one order."""

    schema: Schema
    scores: Floats  # (examples, members, classes or labels) logits, or (examples, members) for regression
    labels: NDArray[Any]  # empty if unknown
    rows: Rows
    provenance: list[Provenance]
    notes: list[str] = field(default_factory=list)
    folds: Texts | None = None
    groups: Texts | None = None
    weights: Floats | None = None  # of the rows
    time: Floats | None = None  # of each row, in any unit; the rows are not sorted by it
    beside: dict[str, NDArray[Any]] = field(default_factory=dict)  # other columns: dates, whole numbers or text
    remarks: list[str] = field(default_factory=list)  # on how the labels were read, and which rows were left out

    def output_of(self, member: int, rows: slice | Integers = slice(None)) -> Floats:
        """Return a member's own probabilities, or numbers."""
        return self.schema.task.output(self.scores[rows, member])

    def ranking_of(self, member: int, rows: slice | Integers = slice(None)) -> Floats:
        """Return scores in exactly the member's own order, which a softmax would round into ties, or out of them."""
        scores, own = self.scores[rows, member], self.schema.members[member]
        # Its one column is held as the margin of the second class over the first.
        is_single_column = len(own.order) == 1
        return (
            log_odds(scores).T if self.schema.task.exclusive and (own.kind == "logits" or is_single_column) else scores
        )


def library_problem(library: ScoreLibrary, split: str, schema: Schema | None = None) -> Problem:
    """Return one split of a library, ready to combine: of every member, or of those of a fitted ensemble."""
    labels, names = library.labels(split), schema.names if schema else library.names
    logits = library.logits(split, names)
    if schema and schema.classes.names != library.index.classes:
        raise InputError(f"The {library.profile} library has other classes than the ensemble.")
    schema = schema or Schema(
        CLASSIFICATION, Classes(library.index.classes), [MemberSchema(n, "logits", True) for n in names]
    )
    origin = f"{library.profile} library, {split} split"
    provenance = [Provenance(name, origin, "logits", "by position", "", []) for name in names]
    rows = Rows(origin, np.arange(len(labels)) + 1)
    if split in library.index.ids:
        ids = library.index.ids[split].astype(object)
        rows = replace(rows, ids=ids, given_ids=ids, id_name="id")
    return Problem(schema, logits, labels, rows, provenance, library.notes if split == "validation" else [])


def library_in(scores: Any) -> ScoreLibrary | None:
    """Return the library that `scores` is, or is the folder of."""
    if isinstance(scores, list | tuple) and len(scores) == 1:
        scores = scores[0]
    if isinstance(scores, str | Path) and (Path(scores) / store.INDEX).is_file():
        return load_library(scores, partial=True)
    return scores if isinstance(scores, ScoreLibrary) else None
