"""The true labels, with the folds and groups that may stand beside them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ensemblelab.errors import InputError, listed
from ensemblelab.readers.columns import same_partition
from ensemblelab.readers.formats import Arrays, from_array, load
from ensemblelab.readers.names import FOLD_NAMES, ID_NAMES, LABEL_NAMES, plain
from ensemblelab.readers.options import Options
from ensemblelab.readers.rows import column_named, columns_among, find_rows, match
from ensemblelab.readers.sheet import MISSING, Sheet
from ensemblelab.scores.arrays import Array, Floats, Texts
from ensemblelab.scores.classes import folded
from ensemblelab.scores.problem import Rows

FLAGS = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}
FLAGS |= dict.fromkeys(["-1", "u", "?", "uncertain", *MISSING], np.nan)
FEW_CLASSES = 20  # whole-number labels with more values than this may be a regression's


@dataclass(frozen=True)
class Target:
    sheet: Sheet
    rows: Rows
    columns: list[int]
    own_file: bool = False  # the labels' file came only with a folder of scores, or not at all

    @property
    def names(self) -> list[str]:
        return [self.sheet.header[c] if self.sheet.header else str(n) for n, c in enumerate(self.columns)]

    @cached_property
    def as_numbers(self) -> Floats | None:
        if len(self.columns) == 1 and not self.sheet.is_text(self.columns[0]):
            with suppress(InputError):
                return self.sheet.numbers(self.columns[0])
        return None

    @cached_property
    def distinct(self) -> frozenset[str]:
        """The folded classes that one column shows; none if it has fractions."""
        column = self.columns[0]
        return frozenset(() if self.sheet.is_fractional(column) else map(folded, set(self.sheet.text(column))))

    @property
    def may_be_numeric(self) -> bool:
        return self.as_numbers is not None and not 0 < len(self.distinct) <= FEW_CLASSES

    def flags(self) -> Floats:
        """(examples, labels): 1, 0, or NaN where a label is blank or uncertain."""
        columns = []
        for column in self.columns:
            codes, cells = pd.factorize(self.sheet.text(column))
            if bad := [code for code, cell in enumerate(cells) if cell.casefold() not in FLAGS]:
                at = self.sheet.place(int((codes == bad[0]).argmax()), column)
                raise InputError(f"{at}: {cells[bad[0]]!r} is not 1, 0, -1 or blank.")
            columns.append(np.array([FLAGS[cell.casefold()] for cell in cells])[codes])
        return np.column_stack(columns)

    def is_one_hot(self) -> bool:
        return len(self.columns) > 1 and bool((self.flags().sum(1) == 1).all())

    def classes(self) -> Texts:
        if len(self.columns) > 1:
            if not self.is_one_hot():
                raise InputError(f"{self.rows.origin} has several labels a row. Pass --label-column or another --task.")
            return np.array(self.names, dtype=object)[self.flags().argmax(1)]
        cells = self.sheet.text(self.columns[0])
        if (blank := np.isin(cells, ["", "nan", "NaN", "#N/A"])).any():
            raise InputError(f"{self.rows.place(int(blank.argmax()))}: the label is missing. Fill it in.")
        return cells

    def numbers(self) -> Floats:
        if len(self.columns) > 1:
            raise InputError(f"{self.rows.origin} has several targets. Choose one with --label-column.")
        values = self.sheet.numbers(self.columns[0]).astype(np.float64)
        if not (finite := np.isfinite(values)).all():
            raise InputError(f"{self.rows.place(int(finite.argmin()))}: the target is missing or infinite. Fill it in.")
        return values


def side_table(arrays: Arrays, origin: str, options: Options, labels: bool) -> Sheet | None:
    """The arrays of an archive that describe the rows (ids, labels, folds and groups), as a table."""
    told = options.id_column or "id", *options.beside, *options.label_columns
    wanted = {*ID_NAMES, *FOLD_NAMES, *LABEL_NAMES, "groups", *map(plain, told)}
    columns: dict[str, np.ndarray] = {}
    for key, array in arrays.items():
        if plain(key) in wanted and array.ndim in (1, 2) and array.size == len(array):
            columns[key] = array.ravel()
        elif plain(key) in wanted and array.ndim == 2 and labels:
            columns |= {str(n): column for n, column in enumerate(array.T)}
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"{origin}: {listed(columns)} should each have one entry for every example.")
    if not columns:
        return None
    frame = pd.DataFrame(dict(enumerate(columns.values())))
    return Sheet(origin, frame.set_axis(range(1, len(frame) + 1)), list(columns))


def load_table(path: Path, options: Options) -> Sheet:
    loaded = load(path, options)
    if isinstance(loaded, Sheet):
        return loaded
    if len(loaded) == 1:
        return from_array(next(iter(loaded.values())), str(path))
    if not (sheet := side_table(loaded, str(path), options, labels=True)):
        raise InputError(f"{path} has the keys {listed(loaded)}. Name the labels' key with --label-column.")
    return sheet


def find_target(sheet: Sheet, options: Options, must_be_named: bool = False) -> Target:
    rows, rest = find_rows(sheet, options)
    if options.label_columns and sheet.header:
        found = {name: column_named(sheet, name) for name in options.label_columns}
        if absent := [name for name, column in found.items() if column is None]:
            raise InputError(f"{sheet.origin} has no column {absent[0]!r}; it has {listed(sheet.header)}.")
        return Target(sheet, rows, [column for column in found.values() if column is not None])
    named = [c for c in rest if sheet.header and plain(sheet.header[c]) in LABEL_NAMES]
    named = [c for c in named if not sheet.is_fractional(c)] or named
    if len(named) == 1:
        return Target(sheet, rows, named)
    if must_be_named:
        raise InputError(f"{sheet.origin} has no one column of labels. Pass --labels FILE, or --label-column.")
    if len(rest) == 1:
        return Target(sheet, rows, rest)
    flags = [c for c in rest if all(cell.casefold() in FLAGS for cell in set(sheet.text(c)))]
    if len(flags) > 1 and not named:
        return Target(sheet, rows, flags)
    choices = listed(sheet.title(c) for c in rest or sheet.frame.columns)
    raise InputError(f"{sheet.origin}: the labels could be in {choices}. Name them with --label-column.")


def grouping(option: str, value: str | None, tables: list[tuple[Sheet, Rows]], options: Options) -> Array | None:
    """The folds, groups or weights that `value` names: a file, or a column of the tables (the labels come first)."""
    found, cells_of = {}, Sheet.numbers if option == "--weights" else complete
    for sheet, rows in tables:
        default = columns_among(sheet, FOLD_NAMES) if option == "--folds" and options.fold_column else []
        if (column := column_named(sheet, value) if value else next(iter(default), None)) is not None:
            found[sheet.origin] = cells_of(sheet, column)[match(rows, tables[0][1])[0]]
    for origin, cells in found.items():
        if not same_partition(cells, found[first := next(iter(found))]):
            advice = "pass --folds 5 to draw new ones" if option == "--folds" else f"give {option} a file"
            raise InputError(f"{first} and {origin} differ in their {option[2:]}. If their rows do match, {advice}.")
    if found or value is None:
        return next(iter(found.values()), None) if value or tables[0][0].origin in found else None
    if not Path(value).is_file():
        raise InputError(
            f"{option} {value!r} is neither a file nor a column; the labels have {listed(tables[0][0].header or [])}."
        )
    sheet = load_table(Path(value), options)
    values = sheet.frame.columns[-1]
    rows = find_rows(Sheet(sheet.origin, sheet.frame.iloc[:, :-1], sheet.header and sheet.header[:-1]), options)[0]
    if rows.ids is None and len(sheet.frame.columns) > 1:
        rows = find_rows(sheet, options, tables[0][1].id_name)[0]
    return cells_of(sheet, values)[match(rows, tables[0][1])[0]]


def complete(sheet: Sheet, column: int) -> Texts:
    cells = sheet.text(column)
    if (blank := cells == "").any():
        raise InputError(f"{sheet.place(int(blank.argmax()), column)} is blank. Every row needs its fold or group.")
    return cells
