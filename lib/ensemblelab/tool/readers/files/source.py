"""Scores on their way from a file to a member."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.scores.rows import Rows

NO_SHEET, NO_ROWS = Sheet("", {}, np.arange(0)), Rows("", np.arange(0))


@dataclass(frozen=True)
class Source:
    """A table or an array, which may hold one member, several, or some folds. In the end it is one member's scores."""

    name: str
    origin: str  # as messages quote it
    sheet: Sheet = NO_SHEET  # the columns that are not among the `values`, such as ids and labels
    values: Any = None  # the array, or a table's scores once they have been chosen
    columns: list[str] = field(default_factory=list)  # the titles of the values
    path: Path | None = None
    parents: tuple[str, ...] = ()  # the table or archive that it is a part of, then the folders above
    columns_are: str | None = None  # "classes" or "members", if the way that it was passed says so
    kind: str | None = None  # of its scores, if an archive's key or a table's titles say so
    axis: Any = None  # along which it was taken from a stack
    flat: bool = True  # its array did not come with an axis for the columns
    ignored: dict[str, str] = field(default_factory=dict)  # why each column or key was left out
    # The rest is known once its rows have been found, and joined.
    rows: Rows = NO_ROWS
    file: str = ""  # what --join calls it
    words: dict[str, Array] = field(default_factory=dict)  # at the fit, the columns of text that could be votes
    joined: str = ""
    rival_order: Integers | None = None  # of its rows under the other possible join
    order_is_guess: bool = False  # it has no ids, and the files that do have them differ in their order

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def alias(self) -> str:
        """A longer name, which tells it from a namesake."""
        return "/".join([*self.parents[:1], self.name])

    def is_at(self, path: Any) -> bool:
        return bool(self.path and isinstance(path, str | Path) and self.path.resolve() == Path(path).resolve())

    def place(self, position: int | np.integer) -> str:
        return self.rows.place(position) + ("" if self.name in self.rows.origin else f", member {self.name}")

    def holding(self, values: Array, **changes: Any) -> "Source":
        """Return it with this array. If nothing stands beside that, its rows are counted."""
        if not self.sheet.columns:
            changes["sheet"] = Sheet(changes.get("origin", self.origin), {}, np.arange(1, len(values) + 1))
        return replace(self, values=values, **changes)

    def with_scores(self, columns: list[int], others: Any = (), has_votes: bool = False) -> "Source":
        """Take these columns of its table as the values. The `others` do not describe its rows either."""
        sheet = self.sheet
        convert = sheet.numbers_or_text if has_votes else sheet.numbers
        values = np.array(list(map(convert, columns))).reshape(-1, len(sheet.lines)).T
        return replace(self, values=values, columns=sheet.titles_of(columns), sheet=sheet.without([*columns, *others]))

    def layers(self, axis: int) -> list["Source"]:
        """Return the members or folds that its array stacks along this axis."""
        return [
            self.holding(layer, name=f"{self.name}-{n}", origin=f"{self.origin}[{n}]", columns_are="classes", axis=axis)
            for n, layer in enumerate(np.moveaxis(self.values, axis, 0))
        ]

    def take(self, positions: Integers | slice) -> "Source":
        if isinstance(positions, slice) or np.array_equal(positions, np.arange(len(self.rows))):
            return self  # so that a large array is not copied
        words = {title: cells[positions] for title, cells in self.words.items()}
        sheet, rows = self.sheet.take(positions), self.rows.take(positions)
        return replace(self, sheet=sheet, rows=rows, values=self.values[positions], words=words, rival_order=None)


def stacking_axis(origin: str, shape: tuple[int, ...], members: int, known: int | None) -> int:
    """Return the axis that is as long as there are members. If both are, it must be `known`."""
    axes = [axis for axis, length in enumerate(shape[:2]) if length == members]
    if not axes:
        raise InputError(f"{origin} has the shape {shape}, but the ensemble has {members} members.")
    if len(axes) == 1 or members == 1:
        return axes[0]
    if known is None:
        raise which_axis(origin, shape, "members")
    return known


def which_axis(origin: str, shape: tuple[int, ...], stacked: str) -> Question:
    choices = {f"axis {axis} holds {length} {stacked}": {"member_axis": axis} for axis, length in enumerate(shape[:2])}
    return Question(f"{origin} has the shape {shape}, which does not show the axis of its examples.", choices)
