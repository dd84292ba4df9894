"""Finding the columns of a table that say which row is which."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.names import FOLD_NAMES, ID_NAMES, INDEX_NAMES, is_id_like, is_label_or_score, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.sheet import Sheet
from ensemblelab.tool.scores.problem import Rows

SUMMARIES = "total", "totals", "sum", "mean", "average", "grandtotal"  # what a spreadsheet's last row may be called
MOST_COORDINATES = 3  # a latitude, a longitude and a height


def find_rows(
    sheet: Sheet,
    options: Options,
    expected: str = "",
    reserved: Collection[int] = (),
    may_be_scores: Callable[[int], bool] = lambda column: False,
) -> tuple[Rows, list[int]]:
    """Return the table's rows, and the columns that are left once ids, indexes and folds are set aside.

    `expected` is the title of the ids in other files. The `reserved` columns are known to be labels or scores.
    """
    folds = sheet.named_without_fractions(*FOLD_NAMES)
    aside = sheet.named(*options.beside) + folds
    stated = sheet.named(options.id_column)

    # Some titles claim to name the row (id, filename). Others name a row or a group of rows (image_id, patient_id).
    claimed = sheet.named(expected or None) + sheet.named_without_fractions(*ID_NAMES)
    titled = [c for c in claimed + sheet.titled(is_id_like) if c not in aside and c not in reserved]
    indexes = index_columns(sheet)
    rest = [c for c in sheet.frame if c not in aside + stated + titled + indexes]

    # Without a telling title, ids are a first column of distinct values, or a column that counts the rows.
    unreserved = [c for c in rest if c not in reserved and len(rest) > 1]
    untitled = [c for c in unreserved if is_counter(sheet, c)]
    is_first_open = not (stated or titled) and unreserved and unreserved[0] == rest[0]
    if is_first_open and is_distinct(sheet, rest[0]) and not may_be_scores(rest[0]):
        untitled.insert(0, rest[0])

    distinct = {c: sheet.frame[c].nunique() for c in titled}
    mostly_unique = [c for c in titled if 2 * distinct[c] > len(sheet.frame)]
    candidates = [  # the best first
        *stated,
        *sorted(mostly_unique, key=lambda c: -distinct[c]),
        *(c for c in titled if c in claimed and distinct[c] > 1),  # so that its repeats are pointed out
        *untitled,
        *indexes,
    ]
    rows = Rows(sheet.origin, sheet.frame.index.to_numpy(), sheet.unit)
    if candidates:
        rows = with_ids(rows, sheet, candidates[0], is_index=candidates[0] in indexes and not stated)
    keys = key_columns(sheet, [*reserved, *folds, *sheet.named(*options.ignore, rows.id_name)])
    fractions = {}
    for column, title in list(sheet.titles.items())[:MOST_COORDINATES]:  # coordinates stand before the scores
        if sheet.is_fractional(column) and (numbers := sheet.numbers_or_none(column)) is not None:
            fractions[plain(title)] = np.nan_to_num(numbers).astype(np.float32)  # as either file may have saved them
    return replace(rows, keys=keys, fractions=fractions), [c for c in rest if c not in untitled]


def index_columns(sheet: Sheet) -> list[int]:
    """Return the columns that pandas or R wrote as an index, those without repeats first."""
    indexes = sheet.named_without_fractions(*INDEX_NAMES)
    for file_name in sheet.named("filename"):  # after the file's name, timm writes the predicted class as `index`
        indexes = [c for c in indexes if c < file_name or sheet.titles[c] != "index"]
    return sorted(indexes, key=lambda c: not sheet.frame[c].is_unique)


def is_distinct(sheet: Sheet, column: int) -> bool:
    """Tell whether a column of text or whole numbers hardly repeats. A distributed sampler repeats a few ids."""
    return not sheet.is_fractional(column) and sheet.frame[column].nunique() >= max(3, 0.9 * len(sheet.frame))


def is_counter(sheet: Sheet, column: int) -> bool:
    """Tell whether a column holds consecutive whole numbers, in any order. In under ten rows, votes might too."""
    if len(sheet.frame) < 10 or is_label_or_score(sheet.titles.get(column, "")) or sheet.is_text(column):
        return False
    return is_distinct(sheet, column) and bool((np.diff(np.sort(sheet.numbers(column))) == 1).all())


def with_ids(rows: Rows, sheet: Sheet, column: int, is_index: bool) -> Rows:
    ids = sheet.text(column)
    given = ids if sheet.unit == "line" else sheet.frame[column].to_numpy()  # a text file has no types
    rows = replace(rows, ids=ids, given_ids=given, id_name="" if is_index else sheet.titles.get(column, "id"))
    if "" in rows.index:
        raise InputError(f"{rows.place((ids == '').argmax())}: the id is blank. Fill it in.")
    if plain(ids[-1]) in SUMMARIES:
        raise InputError(f"{rows.place(-1)} looks like a summary of the rows above. Remove it.")
    return rows


def key_columns(sheet: Sheet, excluded: list[int]) -> dict[str, Array]:
    """Return the columns that describe a row, such as a store and a week, by their titles."""
    titles = {c: title for c, title in sheet.titles.items() if c not in excluded and not is_label_or_score(title)}
    return {title: sheet.frame[c].to_numpy() for c, title in titles.items() if not sheet.is_fractional(c)}


def first_of_each_id(rows: Rows, *contents: Array) -> Integers:
    """Return the rows to keep. A distributed sampler repeats rows, but an id may not come back with other contents."""
    if not rows.id_name or rows.index.is_unique:
        return np.arange(len(rows))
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
            f"{rows.place(at)}: the id {rows.index[at]!r} repeats {rows.unit} {rows.numbers[original[at]]}. "
            "Remove one or, after a repeated cross-validation, average each example's scores.",
            {"it names a group, not a row": {"groups": rows.id_name}},
        )
    return kept
