"""Columns whose cells hold more than one value: vectors of scores, or else images and tokens, which are left out."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import LABEL_NAMES, mentions_score
from ensemblelab.tool.readers.options import Options

PRINTED = re.compile(r"(?:tensor\(|array\()?\[([^[\]]*)](.*\))?", re.DOTALL)  # by Python, NumPy or torch


def with_scores_spread(sheet: Sheet, options: Options) -> Sheet:
    return with_vectors_spread(sheet, lambda title: mentions_score(title) and title not in options.ignore)


def with_vectors_spread(sheet: Sheet, is_sought: Callable[[str], bool]) -> Sheet:
    """Spread a column `prob` of vectors over prob_0, prob_1 and so on. `is_sought` knows the titles that matter."""
    nested = [c for c in sheet.titles if c >= sheet.levels and is_nested(sheet.columns[c])]
    if not nested:
        return sheet
    sought = sheet.titled(is_sought)
    wanted = sought + sheet.named(*LABEL_NAMES, "index")  # timm lists its top classes under the last
    columns, titles = [], []
    for column, title in sheet.titles.items():
        cells = sheet.columns[column]
        if column not in nested:
            columns.append(cells)
            titles.append(title)
        elif column in wanted or (not sought and are_equally_long(cells)):
            for number, entries in enumerate(spread(sheet, column)):
                columns.append(entries)
                titles.append(f"{title}_{number}")
    return replace(sheet, columns=dict(enumerate(columns)), titles=dict(enumerate(titles)))


def is_nested(cells: Array) -> bool:
    if cells.dtype != object:
        return False
    first = cells[pd.notna(cells[:1000]).argmax()]
    if isinstance(first, str):
        return all(map(PRINTED.fullmatch, map(str, cells[:20])))
    return isinstance(first, dict | list | tuple | np.ndarray) or (isinstance(first, bytes) and b"\0" in first)


def are_equally_long(cells: Array) -> bool:
    lengths = set(map(len, map(entries_of, cells[:20])))
    return len(lengths) == 1 and 0 not in lengths


def spread(sheet: Sheet, column: int) -> Array:
    """Return the entries of a column's vectors, with the shape (entries, rows)."""
    entries = pd.DataFrame(list(map(entries_of, sheet.columns[column])))
    is_short = (entries.isna() | (entries == "...")).any(axis=1)  # NumPy prints a long vector with an ellipsis
    if is_short.any():
        raise InputError(f"{sheet.place(is_short.argmax(), column)}: the vector is cut short. Save all of it.")
    with suppress(ValueError):  # it may list the top classes' names
        entries = entries.astype(np.float64)
    return entries.to_numpy().T


def entries_of(cell: object) -> list[object]:
    """Return the entries of a vector, real or printed. Other cells have none."""
    if isinstance(cell, dict) and cell.get("indices") is None:  # a dense vector of Spark ML
        cell = cell.get("values")
    if isinstance(cell, str) and (printed := PRINTED.fullmatch(cell)):
        quoted = re.findall(r"'([^']*)'", printed[1])
        return quoted or re.findall(r"[^\s,]+", re.sub(r"np\.\w+\(|\)", "", printed[1]))
    return list(cell) if isinstance(cell, np.ndarray | list | tuple) else []
