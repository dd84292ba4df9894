"""Members, labels, folds and groups, aligned and ready to combine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemblelab.core import store
from ensemblelab.core.arrays import Floats, Integers
from ensemblelab.core.errors import InputError
from ensemblelab.core.library import ScoreLibrary, load_library
from ensemblelab.tool.scores.classes import Classes, Texts
from ensemblelab.tool.scores.layout import Layout, MemberLayout
from ensemblelab.tool.scores.odds import log_odds
from ensemblelab.tool.scores.rows import Rows
from ensemblelab.tool.scores.task import CLASSIFICATION


@dataclass(frozen=True)
class Provenance:
    """Where a member's scores came from, and how they were read."""

    name: str
    file: str
    kind: str
    rows: str
    classes: str
    ignored: list[str]
    decimal: str | None = None  # the mark, if its numbers have commas
    columns: Sequence[str] = ()  # their titles, unless those just name the member or its classes


@dataclass(frozen=True)
class Problem:
    """The members' scores and the labels, with their rows in one order."""

    schema: Layout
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


def library_problem(library: ScoreLibrary, split: str, schema: Layout | None = None) -> Problem:
    """Return one split of a library, ready to combine: of every member, or of those of a fitted ensemble."""
    labels, names = library.labels(split), schema.names if schema else library.names
    logits = library.logits(split, names)
    if schema and schema.classes.names != library.index.classes:
        raise InputError(f"The {library.profile} library has other classes than the ensemble.")
    schema = schema or Layout(
        CLASSIFICATION, Classes(library.index.classes), [MemberLayout(n, "logits", True) for n in names]
    )
    origin = f"{library.profile} library, {split} split"
    provenance = [Provenance(name, origin, "logits", "by position", "", []) for name in names]
    rows = Rows(origin, np.arange(len(labels)) + 1)
    if split in library.index.ids:
        rows = replace(rows, ids=library.index.ids[split].astype(object), id_name="id")
    return Problem(schema, logits, labels, rows, provenance, library.notes if split == "validation" else [])


def library_in(scores: Any) -> ScoreLibrary | None:
    """Return the library that `scores` is, or is the folder of."""
    if isinstance(scores, list | tuple) and len(scores) == 1:
        scores = scores[0]
    if isinstance(scores, str | Path) and (Path(scores) / store.INDEX).is_file():
        return load_library(scores, partial=True)
    return scores if isinstance(scores, ScoreLibrary) else None
