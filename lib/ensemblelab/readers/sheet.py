"""A table from any format, with cells that become text or numbers on request."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Texts

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "<na>"}
GROUPING = "[ \u00a0\u202f'’](?=\\d{3}(?!\\d))"  # between thousands
NUMBER = re.compile(rf"[-+−]?((\d([\d.,]|{GROUPING})*|[.,]\d+)(e[-+]?\d+)?\s?%?|inf(inity)?)", re.IGNORECASE)
WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")


def is_number(cell: str) -> bool:
    """Or a gap where a number could be."""
    return bool(NUMBER.fullmatch(cell)) or cell.casefold() in MISSING


@dataclass(frozen=True)
class Sheet:
    origin: str
    frame: pd.DataFrame  # columns are numbered; the index holds the line or row numbers that messages quote
    header: list[str] | None
    unit: str = "row"
    decimal: str | None = None
    separator: str = ","

    @property
    def titles(self) -> dict[int, str]:
        return {column: self.header[column] for column in self.frame.columns} if self.header else {}

    def without(self, columns: Sequence[int]) -> "Sheet":
        """A copy, so that the memory of those columns can be freed."""
        return replace(self, frame=self.frame.drop(columns=columns).copy())

    def title(self, column: int) -> str:
        return f"column {self.header[column]!r}" if self.header and self.header[column] else f"column {column + 1}"

    def place(self, position: int, column: int) -> str:
        return f"{self.origin}, {self.unit} {self.frame.index[position]}, {self.title(column)}"

    def text(self, column: int) -> Texts:
        """Stripped, with "3.0" as "3" and a gap as ""."""
        codes, distinct = pd.factorize(self.frame[column])
        cells = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in distinct.tolist())
        tidy = [whole[1] if (whole := WHOLE.fullmatch(cell)) else cell for cell in map(str.strip, cells)]
        return np.array([*tidy, ""], object)[codes]

    def is_text(self, column: int) -> bool:
        """Whether most of its first cells are words."""
        if self.frame[column].dtype.kind in "fiu":
            return False
        cells = [str(cell).strip() for cell in self.frame[column].dropna().head(100)]
        return 2 * sum(map(is_number, cells)) < len(cells)

    def is_fractional(self, column: int) -> bool:
        series = self.frame[column].dropna()
        if series.dtype.kind in "fiub":
            return series.dtype.kind == "f" and any(bool((part % 1 != 0).any()) for part in (series.iloc[:50], series))
        return not self.is_text(column) and bool(series.astype(str).str.contains(r"[.,]\d*[1-9]|[eE]-|%").any())

    def numbers(self, column: int) -> NDArray[np.floating]:
        series = self.frame[column]
        if series.dtype.kind in "fiub":
            return series.to_numpy(np.float32 if series.dtype == np.float32 else np.float64, na_value=np.nan)
        with suppress(ValueError, TypeError):
            return series.astype(np.float64).to_numpy()
        cells = series.fillna("").astype(str).str.strip().str.replace("−", "-").map(partial(re.sub, GROUPING, ""))
        plain = self._without_commas(cells, column).str.removesuffix("%").str.strip()
        numbers = pd.to_numeric(plain, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if (bad := np.isnan(numbers) & ~cells.str.casefold().isin(MISSING).to_numpy()).any():
            at = int(bad.argmax())
            raise InputError(f"{self.place(at, column)}: {cells.iloc[at]!r} is not a number. Correct that cell.")
        return np.where(cells.str.endswith("%"), numbers / 100, numbers)

    def _without_commas(self, cells: pd.Series, column: int) -> pd.Series:
        commas = cells[cells.str.contains(",")]
        decimal = self.decimal
        if decimal is None and len(commas):
            grouped = commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
            if grouped.all() and not cells.str.contains(".", regex=False).any():
                at = self.place(cells.index.get_loc(commas.index[0]), column)
                raise InputError(f"{at}: the comma in {commas.iloc[0]!r} is ambiguous. Pass --decimal , or --decimal .")
            decimal = "." if grouped.all() else ","
        if decimal == ",":
            return cells.str.replace(r"\.(?=\d{3}(\.\d{3})*,)", "", regex=True).str.replace(",", ".")
        return cells.str.replace(r",(?=\d{3}\b)", "", regex=True)
