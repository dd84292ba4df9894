"""The scores of one file or array and, once its columns are sorted out, of one member."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Floats, Integers, part_of
from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.files.blocks import Block
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import LABEL_NAMES
from ensemblelab.tool.readers.tables.rows import rows_by_title
from ensemblelab.tool.scores.classes import Texts
from ensemblelab.tool.scores.layout import TableLayout
from ensemblelab.tool.scores.rows import Rows


@dataclass(frozen=True)
class Source:
    """Scores with their rows."""

    name: str
    block: Block  # that they came from, without its content
    rows: Rows
    values: Array  # (examples, columns): numbers or, for one member's predicted classes, text
    columns: list[str] = field(default_factory=list)  # their titles
    words: dict[str, Texts] = field(default_factory=dict)  # the columns of text
    confidences: Floats | None = None  # of the predicted classes
    sheet: Sheet | None = None  # with any labels, folds and groups that stand beside the scores
    label: int | None = None  # that sheet's column of labels
    ignored: tuple[str, ...] = ()  # the columns that were left out, each with the reason
    others: tuple[str, ...] = ()  # their titles
    joined: str = ""  # how its rows were matched
    rival_order: Integers | None = None  # of its rows under the other possible join
    order_is_guess: bool = False  # it has no ids, and the files that do have them differ in their order

    @property
    def origin(self) -> str:
        return self.rows.origin

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def place(self, position: int | np.integer) -> str:
        return self.rows.place(position) + ("" if self.name in self.origin else f", member {self.name}")

    def take(self, positions: Integers | slice) -> "Source":
        if isinstance(positions, slice) or np.array_equal(positions, np.arange(len(self.rows))):
            return self  # so that a large array is not copied
        return replace(
            self,
            rows=self.rows.take(positions),
            values=self.values[positions],
            words={title: cells[positions] for title, cells in self.words.items()},
            confidences=part_of(self.confidences, positions),
            sheet=self.sheet and self.sheet.take(positions),
            rival_order=None,
        )

    def once_each(self) -> "Source":
        return self.take(first_of_each_id(self.rows, self.values, *self.words.values()))


def array_source(block: Block, values: Array, known: TableLayout) -> Source:
    """Give an array's scores the ids, labels and class names that its archive has."""
    values = values.reshape(len(values), -1)
    if values.dtype.kind in "US":
        values = values.astype(object)
    source = Source(block.name, block.emptied(), Rows(block.origin, np.arange(1, len(values) + 1)), values)
    if block.classes and len(block.classes) == source.width:
        source = replace(source, columns=block.classes)
    if not block.side:
        return source
    if len(block.side.lines) != len(values):
        raise InputError(f"{block.origin} has {len(values):,} rows, and its ids or labels do not.")
    rows = replace(rows_by_title(block.side, known, block.side.named("groups")), origin=block.origin)
    label = next(iter(block.side.named(*LABEL_NAMES)), None)
    return replace(source, rows=rows, sheet=block.side, label=label).once_each()


def first_of_each_id(rows: Rows, *contents: Array) -> Integers | slice:
    """Return the rows to keep. A distributed sampler repeats rows, but an id may not come back with other contents."""
    if not rows.id_name or rows.index.is_unique:
        return slice(None)
    kept = np.flatnonzero(~rows.index.duplicated())
    original = kept[pd.factorize(rows.index)[0]]  # for each row, the first that has its id
    is_same = np.full(len(rows), bool(contents))
    for content in contents:
        equal = (content == content[original]) | (pd.isna(content) & pd.isna(content[original]))
        is_same &= equal.reshape(len(rows), -1).all(1)
    is_same[kept] = True
    if not is_same.all():
        at = is_same.argmin()
        raise Question(
            f"{rows.place(at)}: the id {str(rows.index[at])!r} repeats {rows.unit} {rows.numbers[original[at]]}. "
            "Remove one or, after a repeated cross-validation, average each example's scores.",
            {"it names a group, not a row": {"groups": rows.id_name}},
        )
    return kept
