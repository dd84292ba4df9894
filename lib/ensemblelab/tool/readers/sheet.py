"""A table from any format, with cells that become text or numbers on request."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.names import plain
from ensemblelab.tool.readers.patterns import is_whole
from ensemblelab.tool.scores.classes import Texts

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "<na>"}
GROUPING = "[ \u00a0\u202f'’](?=\\d{3}(?!\\d))"  # between thousands
DIGITS = rf"(?!0\d+[.,])(\d+(([.,]|{GROUPING})\d{{3}})*([.,]\d*)?|[.,]\d+)"  # neither 0704.0001 nor 01.01.2024
NUMBER = re.compile(rf"[-+−]?({DIGITS}(e[-+]?\d+)?\s?%?|inf(inity)?)", re.IGNORECASE)
WHOLE = re.compile(r"\A(-?\d+)[.,]0{1,2}\Z")  # 3.0 and 3,00, but 3.000 may be three thousand
FRACTION = re.compile(r"[.,]\d*[1-9]|[eE]-|%")


def is_number(cell: str) -> bool:
    """Tell whether a cell holds a number, or is a gap where one could be."""
    return bool(NUMBER.fullmatch(cell)) or cell.casefold() in MISSING


@dataclass(frozen=True)
class Sheet:
    """A table whose columns go by number."""

    origin: str
    frame: pd.DataFrame  # columns are numbered; the index holds the line or row numbers that messages quote
    header: list[str] | None
    unit: str = "row"  # or "line", in a text file
    decimal: str | None = None
    separator: str = ","

    @cached_property
    def titles(self) -> dict[int, str]:
        return {column: self.header[column] for column in self.frame.columns if self.header}

    def without(self, columns: Sequence[int]) -> "Sheet":
        """Return a copy without these columns, so that their memory can be freed."""
        return replace(self, frame=self.frame.drop(columns=columns).copy())

    def take(self, positions: Integers | slice) -> "Sheet":
        return replace(self, frame=self.frame.iloc[positions])

    def named(self, *names: str | None) -> list[int]:
        """Return the columns that have these names, in the names' order, whatever their case and punctuation."""
        titles = [(plain(title), column) for column, title in self.titles.items()]
        return [column for name in names if name is not None for title, column in titles if title == plain(name)]

    def named_without_fractions(self, *names: str) -> list[int]:
        """Return such columns unless they hold fractions, which are scores whatever they are called."""
        return [column for column in self.named(*names) if not self.is_fractional(column)]

    def titled(self, test: Callable[[str], object]) -> list[int]:
        return [column for column, title in self.titles.items() if test(title)]

    def title(self, column: int) -> str:
        return f"column {self.header[column]!r}" if self.header and self.header[column] else f"column {column + 1}"

    def place(self, position: int, column: int) -> str:
        return f"{self.origin}, {self.unit} {self.frame.index[position]}, {self.title(column)}"

    def text(self, column: int) -> Texts:
        """Return the cells stripped, with a gap as "", and with "3.0" as "3" in a column of whole numbers."""
        codes, distinct = pd.factorize(self.frame[column])
        cells = []
        for cell in distinct.tolist():
            cells.append((cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip())
        everything = "\n".join(cells)  # one search is far quicker than one for each cell
        if re.search("[.,]", everything) and not FRACTION.search(everything):
            cells = [WHOLE.sub(r"\1", cell) for cell in cells]
        return np.array([*cells, ""], object)[codes]  # a gap has the code −1

    def is_text(self, column: int) -> bool:
        """Tell whether most of a column's first cells are words."""
        if self.frame[column].dtype.kind in "fiu":
            return False
        cells = [str(cell).strip() for cell in self.frame[column].head(10_000).dropna().head(100)]
        return 2 * sum(map(is_number, cells)) < len(cells)

    def is_fractional(self, column: int) -> bool:
        cells = self.frame[column].to_numpy()
        if cells.dtype.kind in "fiub":
            return not is_whole(cells)
        return not self.is_text(column) and bool(FRACTION.search("\n".join(map(str, cells.tolist()))))

    def numbers(self, column: int) -> NDArray[np.floating]:
        """Return the cells as numbers, with any decimal mark, thousands separator or percent sign."""
        series = self.frame[column]
        if series.dtype.kind in "fiub":
            return series.to_numpy(np.float32 if series.dtype == np.float32 else np.float64, na_value=np.nan)
        with suppress(ValueError, TypeError):
            return series.astype(np.float64).to_numpy()
        cells = series.fillna("").astype(str).str.strip().str.replace("−", "-").map(partial(re.sub, GROUPING, ""))
        digits = self._without_commas(cells, column).str.removesuffix("%").str.strip()
        numbers = pd.to_numeric(digits, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        bad = np.isnan(numbers) & ~cells.str.casefold().isin(MISSING).to_numpy()
        if bad.any():
            at = int(bad.argmax())
            raise InputError(f"{self.place(at, column)}: {cells.iloc[at]!r} is not a number. Correct that cell.")
        return np.where(cells.str.endswith("%"), numbers / 100, numbers)

    def numbers_or_none(self, column: int) -> NDArray[np.float64] | None:
        if not self.is_text(column):
            with suppress(InputError):
                return self.numbers(column).astype(np.float64)
        return None

    def _without_commas(self, cells: pd.Series, column: int) -> pd.Series:
        """Turn decimal commas into points, and remove the marks between thousands. A lone 1,234 could be either."""
        commas = cells[cells.str.contains(",")]
        decimal = self.decimal
        if decimal is None and len(commas):
            grouped = commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
            if grouped.all() and not cells.str.contains(".", regex=False).any():
                at = self.place(cells.index.get_loc(commas.index[0]), column)
                marks = {"it is a decimal mark": {"decimal": ","}, "it parts thousands": {"decimal": "."}}
                raise Question(f"{at}: the comma in {commas.iloc[0]!r} is ambiguous.", marks)
            decimal = "." if grouped.all() else ","
        if decimal == ",":
            return cells.str.replace(r"\.(?=\d{3}(\.\d{3})*,)", "", regex=True).str.replace(",", ".")
        return cells.str.replace(r",(?=\d{3}\b)", "", regex=True)


def from_frame(frame: pd.DataFrame, origin: str) -> Sheet:
    """Make a sheet with the index as its first column, and with NumPy's types in place of Arrow's or pandas' own."""
    if frame.empty:
        raise InputError(f"{origin} is empty.")
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    if len(levels) > 1 and frame.index.is_unique and not any(level.is_unique for level in levels):
        frame = frame.set_axis(["/".join(map(str, key)) for key in frame.index])  # only together do they name a row
    frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    columns = {position: cells.to_numpy() for position, (_, cells) in enumerate(frame.items())}
    header = [str(name).strip() for name in frame.columns]
    return with_vectors_spread(Sheet(origin, pd.DataFrame(columns, range(1, len(frame) + 1), copy=False), header))


def from_array(array: Array, origin: str) -> Sheet:
    if array.ndim not in (1, 2) or not array.size or array.dtype.names:
        raise InputError(f"{origin} has the shape {array.shape}; it should have one row for each example.")
    return Sheet(origin, pd.DataFrame(array, index=range(1, len(array) + 1)), None)


def as_text(cells: Array) -> Texts:
    return from_array(cells, "").text(0)


def with_vectors_spread(sheet: Sheet) -> Sheet:
    """Spread a column `prob` whose cells are vectors, real or printed, over the columns prob_0, prob_1 and so on."""
    vectors = [c for c in sheet.titles if all(map(entries_of, sheet.frame[c].head(20)))]
    if not vectors:
        return sheet
    parts, header = [], []
    for column, title in sheet.titles.items():
        if column not in vectors:
            parts.append(sheet.frame[column])
            header.append(title)
            continue
        entries = pd.DataFrame(list(map(entries_of, sheet.frame[column])), sheet.frame.index)
        is_short = (entries.isna() | (entries == "...")).any(axis=1)  # NumPy prints a long vector with an ellipsis
        if is_short.any():
            raise InputError(f"{sheet.place(is_short.argmax(), column)}: the vector is cut short. Save all of it.")
        with suppress(ValueError):  # it may list the top classes' names
            entries = entries.astype(np.float64)
        parts.append(entries)
        header += [f"{title}_{n}" for n in entries]
    return replace(sheet, frame=pd.concat(parts, axis=1, ignore_index=True), header=header)


def entries_of(cell: object) -> list[object]:
    """Return the entries of a vector, or of one that Python, NumPy or torch printed. Other cells have none."""
    if isinstance(cell, str) and (printed := re.fullmatch(r"(?:tensor\(|array\()?\[([^[\]]*)](.*\))?", cell)):
        quoted = re.findall(r"'([^']*)'", printed[1])
        return quoted or re.findall(r"[^\s,]+", re.sub(r"np\.\w+\(|\)", "", printed[1]))
    return list(cell) if isinstance(cell, np.ndarray | list | tuple) else []
