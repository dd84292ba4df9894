"""What describes the rows: folds, groups, weights, times, and the other columns that stand beside the labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, as_array
from ensemblelab.core.errors import InputError, listed
from ensemblelab.tool.readers.files.dates import are_dates, as_dates
from ensemblelab.tool.readers.files.opening import load_table
from ensemblelab.tool.readers.files.sheet import Sheet, as_text, from_array, from_frame, which_column
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import FOLD_NAMES, ID_NAMES, INDEX_NAMES, LABEL_NAMES, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.patterns import same_partition
from ensemblelab.tool.readers.tables.joins import differently_numbered, match
from ensemblelab.tool.readers.tables.rows import rows_of
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.classes import Texts
from ensemblelab.tool.scores.layout import TableLayout
from ensemblelab.tool.scores.rows import Rows

FOLD_CELL = re.compile(r"fold\d", re.IGNORECASE)  # R writes Fold1, Fold2, ... under a title such as Resample or id
TITLES = {"folds": "fold", "groups": "group", "weights": "weight", "time": "time|date"}


def row_values(sheets: Sequence[Sheet], rows: Rows, options: Options) -> dict[str, Any]:
    """Read the folds, groups, weights and times that the user gave, for rows that these sheets are aligned with."""
    return {key: per_row(key, value, sheets, rows, options) for key, value in options.per_row.items()}


def per_row(key: str, value: Any, sheets: Sequence[Sheet], rows: Rows, options: Options) -> Array:
    """Read one of them from a column of the sheets, a file, or a Python object."""
    if isinstance(value, pd.Series):
        sheet = from_frame(value.to_frame(key), key)
    elif not isinstance(value, str):
        sheet = from_array(as_array(value), key)
    elif holders := [sheet for sheet in sheets if sheet.named(value)]:
        return cells_for(key, holders[0], holders[0].named(value)[0])
    elif Path(value).is_file():
        sheet = load_table(Path(value), options)
    else:
        titles = listed(sheets[0].titles.values()) if sheets else ""
        raise InputError(f"--{key} {value!r} is neither a file nor a column; the labels have {titles or 'no titles'}.")
    column = column_of(key, sheet, rows, options)
    own = rows_of(sheet.without([column]), TableLayout(options.id_column or rows.id_name or None))
    joined = match(own, rows, key, options.join.get(key))
    if joined.how == "by index" and not own.identified:  # a fresh index, and no labels could tell which way is right
        raise differently_numbered(own, rows, key)
    return cells_for(key, sheet, column)[joined.positions]


def column_of(key: str, sheet: Sheet, rows: Rows, options: Options) -> int:
    """Return the column that has the values. The others must name the rows, or be left out."""
    others = sheet.named(*INDEX_NAMES, *ID_NAMES, *LABEL_NAMES, *options.ignore, *rows.keys, rows.id_name)
    columns = sheet.titled(re.compile(TITLES[key], re.IGNORECASE).search)[-1:]
    columns = columns or sorted(sheet.titles.keys() - others)
    if len(columns) > 1 and columns[0] == 0 and sheet.is_unique(0):  # ids under a title of their own
        del columns[0]
    if len(columns) > 1:
        raise which_column(sheet, columns, f"the {key}")
    return max(columns or sheet.columns)


def cells_for(key: str, sheet: Sheet, column: int) -> Array:
    """Return weights as numbers, times as numbers or seconds, and folds and groups as text."""
    if key == "weights":
        return sheet.numbers(column)
    cells = sheet.text(column)
    if "" in cells:
        raise InputError(f"{sheet.place((cells == '').argmax(), column)} is blank, but every row needs its {key}.")
    if key != "time":
        return cells
    if not sheet.is_text(column):
        return sheet.numbers(column)
    dates = possible_times(cells)
    if len(dates) != 1:
        fault = "could have the day or the month first" if dates else "is not in a column of dates or numbers"
        raise InputError(f"{sheet.place(0, column)}: {cells[0]!r} {fault}. Write dates as 2024-01-31.")
    return (dates[0] - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def possible_times(cells: Texts) -> list[Array]:
    """Return the readings of a column as dates that put the rows into different orders."""
    readings = list({dates.argsort(kind="stable").tobytes(): dates for dates in reversed(as_dates(cells))}.values())
    return [dates for dates in readings if (dates[1:] >= dates[:-1]).all()] or readings  # a sorted file shows which


def folds_in(sheets: Sequence[Sheet]) -> Array | None:
    """Return the fold column of the first aligned sheet. Those of the others must agree, however they are numbered."""
    found: dict[str, Array] = {}
    for sheet in sheets:
        for column in sheet.named_without_fractions(*FOLD_NAMES)[:1]:
            found[sheet.origin] = cells_for("folds", sheet, column)
            first = next(iter(found))
            if not same_partition(found[first], found[sheet.origin]):
                raise InputError(
                    f"{first} and {sheet.origin} differ in the {sheet.title(column)}. "
                    "If their rows do match, pass --folds 5 to draw new folds."
                )
    return found.get(sheets[0].origin)


def other_columns(target: Target, members: Sequence[Source], options: Options) -> dict[str, Array]:
    """Return the columns of any file that could be groups or times, though the user did not say so."""
    taken, columns = [*options.beside, *target.titles], dict(target.rows.keys)
    for member in members:
        taken += [member.name, *member.columns]
        columns = member.rows.keys | columns
    ids = {target.rows.id_name, *(member.rows.id_name for member in members)}
    others = {}
    for title, cells in columns.items():
        is_plain_id = title in ids and not are_dates(cells)  # dates are the ids of a time series
        if plain(title) not in map(plain, taken) and not is_plain_id and not FOLD_CELL.match(str(cells[0])):
            others[title] = typed(as_text(cells))
    return others


def typed(cells: Texts) -> Array:
    """Return a column of text as whole numbers or dates, if that is what it holds."""
    with suppress(ValueError, OverflowError):
        return cells.astype(np.int64)
    return next(iter(possible_times(cells)), cells)
