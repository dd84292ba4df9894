"""A table from any format, with cells that become text or numbers on request."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Floats, Integers
from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.files.numbers import FRACTION, MISSING, WHOLE, decimal_mark, is_number, parsed
from ensemblelab.tool.readers.names import plain
from ensemblelab.tool.readers.patterns import is_whole
from ensemblelab.tool.scores.classes import Texts


@dataclass(frozen=True)
class Sheet:
    """A table whose columns go by number."""

    origin: str
    columns: dict[int, Array]
    lines: Array  # the line or row numbers that messages quote
    titles: dict[int, str] = field(default_factory=dict)  # empty without a header
    unit: str = "row"  # or "line", in a text file
    decimal: str | None = None
    separator: str = ","
    index: pd.Index | None = None  # of the DataFrame that it was made from
    levels: int = 0  # how many of the first columns hold an index of pandas, and so no scores

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns, self.lines)

    def without(self, columns: Collection[int]) -> "Sheet":
        kept = sorted(self.columns.keys() - columns)
        titles = {column: self.titles[column] for column in kept if self.titles}
        return replace(self, columns={column: self.columns[column] for column in kept}, titles=titles)

    def take(self, positions: Integers | slice) -> "Sheet":
        columns = {column: cells[positions] for column, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[positions], index=None)

    @cached_property
    def by_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, title in self.titles.items():
            columns[plain(title)].append(column)
        return columns

    def named(self, *names: str | None) -> list[int]:
        """Return the columns that have these names, in the names' order, whatever their case and punctuation."""
        columns: list[int] = []
        for name in names:
            if name is not None:
                columns += self.by_name.get(plain(name), ())
        return columns

    def named_without_fractions(self, *names: str) -> list[int]:
        """Return such columns unless they hold fractions, which are scores whatever they are called."""
        return [column for column in self.named(*names) if not self.is_fractional(column)]

    def titled(self, test: Callable[[str], object]) -> list[int]:
        return [column for column, title in self.titles.items() if test(title)]

    def titles_of(self, columns: Iterable[int]) -> list[str]:
        """Return the columns' titles, or nothing if the table has no header."""
        return [self.titles[column] for column in columns if self.titles]

    def title(self, column: int) -> str:
        return f"column {self.titles.get(column) or column + 1!r}"

    def place(self, position: int | np.integer, column: int) -> str:
        return f"{self.origin}, {self.unit} {self.lines[position]}, {self.title(column)}"

    def text(self, column: int) -> Texts:
        return as_text(self.columns[column])

    def is_unique(self, column: int) -> bool:
        return self.count(column) == len(self.lines)

    def count(self, column: int) -> int:
        """Return how many different values a column has."""
        return len(pd.unique(self.columns[column]))

    def is_text(self, column: int) -> bool:
        """Tell whether most of a column's first cells are words."""
        cells = self.columns[column][:1000]
        if cells.dtype.kind in "fiu":
            return False
        filled = cells[pd.notna(cells)][:100]
        return 2 * sum(map(is_number, map(str, filled))) < len(filled)

    def is_fractional(self, column: int) -> bool:
        cells = self.columns[column]
        if cells.dtype != object:
            return not is_whole(cells)
        return not self.is_text(column) and bool(FRACTION.search("\n".join(map(str, cells.tolist()))))

    def numbers_or_text(self, column: int) -> Array:
        numbers = self.numbers_or_none(column)
        return self.text(column) if numbers is None else numbers

    def numbers(self, column: int) -> Floats:
        """Return the cells as numbers, with any decimal mark, thousands separator or percent sign."""
        cells = self.columns[column]
        if cells.dtype.kind == "f":
            return cells
        points_may_group = self.decimal != "." and (self.separator == ";" or self.decimal == ",")
        if cells.dtype.kind in "iub" or (cells.dtype == object and not points_may_group):
            with suppress(ValueError, TypeError):
                return cells.astype(np.float64)
        written = pd.Series(cells, dtype=object).fillna("").astype(str).str.strip()
        numbers = parsed(written, self.mark_in(written, column))
        bad = np.isnan(numbers) & ~written.str.casefold().isin(MISSING).to_numpy()
        if bad.any():
            at = bad.argmax()
            raise InputError(f"{self.place(at, column)}: {written.iloc[at]!r} is not a number. Correct that cell.")
        return numbers

    def mark_in(self, cells: pd.Series, column: int) -> str:
        """Return a column's decimal mark. Neither 1,234 nor, in a sheet with semicolons, 1.234 proves one."""
        text = "\n".join(cells)
        if "," not in text and (self.separator == "," or decimal_mark(text) == "." or "." not in text):
            return "."  # one file of a set may be plain, though the others have decimal commas
        mark = decimal_mark(text) or self.decimal
        if mark is None:
            at = cells.str.contains("[.,]").to_numpy().argmax()
            marks = {"the decimal mark is a comma": {"decimal": ","}, "it is a point": {"decimal": "."}}
            raise Question(f"{self.place(at, column)}: the mark in {cells.iloc[at]!r} may part thousands.", marks)
        return mark

    def numbers_or_none(self, column: int) -> Floats | None:
        if not self.is_text(column):
            with suppress(InputError):
                return self.numbers(column).astype(np.float64)
        return None


def which_column(sheet: Sheet, columns: list[int], content: str) -> Question:
    titles = sheet.titles_of(columns)
    choices = {f"it is {title}": {"ignore": sorted(set(titles) - {title})} for title in titles[:5]}
    return Question(f"{sheet.origin} does not show which column has {content}.", choices)


def from_columns(origin: str, columns: Iterable[Array], titles: Iterable[str] = ()) -> Sheet:
    """Make a sheet of arrays that are equally long. Their strings become Python's, as those of pandas are."""
    cells = dict(enumerate(columns))
    for column, array in cells.items():
        if array.dtype.kind in "US":
            cells[column] = array.astype(object)
    return Sheet(origin, cells, np.arange(1, len(cells[0]) + 1), dict(enumerate(titles)))


def from_frame(frame: pd.DataFrame, origin: str) -> Sheet:
    """Make a sheet that begins with the index, and has NumPy's types in place of Arrow's or pandas' own."""
    if frame.empty:
        raise InputError(f"{origin} is empty.")
    index = frame.index
    columns, titles = [index.to_numpy()], [str(index.name or "")]
    if index.nlevels > 1:  # any level may name the rows, or else all of them together
        for level, name in enumerate(index.names):
            columns.insert(level, index.get_level_values(level).to_numpy())
            titles.insert(level, str(name or f"level_{level}"))
    levels = len(columns)
    for title, cells in frame.items():
        columns.append(cells.to_numpy())
        titles.append(str(title).strip())
    return replace(from_columns(origin, columns, titles), index=index, levels=levels)


def from_array(array: Array, origin: str) -> Sheet:
    if array.ndim not in (1, 2) or not array.size or array.dtype.names:
        raise InputError(f"{origin} has the shape {array.shape}; it should have one row for each example.")
    return from_columns(origin, array.reshape(len(array), -1).T)


def as_text(cells: Array) -> Texts:
    """Return the cells stripped, with a gap as "", and with "3.0" as "3" in a column of whole numbers."""
    codes, distinct = pd.factorize(cells)
    if distinct.dtype.kind == "M":
        distinct = pd.Index(distinct).astype(str).to_numpy()  # as pandas writes dates to a CSV file
    texts = []
    for cell in distinct.tolist():
        texts.append((cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip())
    everything = "\n".join(texts)  # one search is far quicker than one for each cell
    if re.search("[.,]", everything) and not FRACTION.search(everything):
        texts = [WHOLE.sub(r"\1", text) for text in texts]
    return np.array([*texts, ""], object)[codes]  # a gap has the code −1
