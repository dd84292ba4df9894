"""Which column identifies a row, and which rows of two files belong together."""

import re

import numpy as np
import pandas as pd

from ensemblelab.errors import InputError, listed
from ensemblelab.readers.names import FOLD_NAMES, ID_NAMES, INDEX_NAMES, LABEL_NAMES, PREDICTION_NAMES, plain
from ensemblelab.readers.options import Options
from ensemblelab.readers.sheet import Sheet
from ensemblelab.scores.arrays import Integers, Texts
from ensemblelab.scores.problem import Rows


def column_named(sheet: Sheet, name: str | None) -> int | None:
    return next((c for c, title in sheet.titles.items() if name and plain(title) == plain(name)), None)


def columns_among(sheet: Sheet, names: tuple[str, ...]) -> list[int]:
    """In the order of `names`. A column of fractions is a score, whatever it is called."""
    found = sorted((names.index(plain(title)), c) for c, title in sheet.titles.items() if plain(title) in names)
    return [c for _, c in found if not sheet.is_fractional(c)]


def find_rows(sheet: Sheet, options: Options, expected: str = "") -> tuple[Rows, list[int]]:
    """The rows' ids, and the columns that are left once ids, folds and groups are set aside."""
    aside = {*(column_named(sheet, name) for name in options.beside), *columns_among(sheet, FOLD_NAMES)}
    indexes = columns_among(sheet, INDEX_NAMES)
    suffixed = [c for c, title in sheet.titles.items() if re.search(r"[\W_](id|ID|Id)$|[a-z]I[dD]$", title)]
    suffixed = sorted((c for c in suffixed if not sheet.is_fractional(c)), key=lambda c: not sheet.frame[c].is_unique)
    guesses = [c for c in (*columns_among(sheet, ID_NAMES), *suffixed) if c not in aside]
    told = [c for name in (options.id_column, expected) if (c := column_named(sheet, name)) is not None]
    rest = [c for c in sheet.frame.columns if c not in {*aside, *indexes, *guesses, *told}]
    if not (told or guesses) and len(rest) > 1 and is_unnamed_id(sheet, rest[0], rest[1:]):
        guesses.append(rest.pop(0))
    if len(rest) > 1:
        counters = [c for c in rest if is_counter(sheet, c, options)]
        indexes, rest = indexes + counters, [c for c in rest if c not in counters]
    column = next(iter([*told, *guesses, *indexes]), None)
    numbers = sheet.frame.index.to_numpy()
    if column is None:
        return Rows(sheet.origin, numbers, sheet.unit), rest
    name = "" if column in indexes and column not in told else sheet.header[column] if sheet.header else "id"
    if not name and not sheet.frame[column].is_unique:  # tables were joined without a new index
        return Rows(sheet.origin, numbers, sheet.unit), rest
    return checked(Rows(sheet.origin, numbers, sheet.unit, sheet.text(column), name)), rest


def is_counter(sheet: Sheet, column: int, options: Options) -> bool:
    """The numbers from 0 or 1 to the last row, in any order, in a column that is not named as anything else."""
    spoken_for = (*LABEL_NAMES, *PREDICTION_NAMES, *map(plain, options.label_columns))
    if len(sheet.frame) < 10 or plain(sheet.titles.get(column, "")) in spoken_for:
        return False
    if sheet.is_fractional(column) or sheet.is_text(column):
        return False
    numbers = np.sort(sheet.numbers(column))
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def is_unnamed_id(sheet: Sheet, column: int, others: list[int]) -> bool:
    """A first column of (nearly) distinct words, or of whole numbers beside cells of another sort."""
    cells = sheet.frame[column]
    if len(cells) < 3 or cells.nunique() < 0.9 * len(cells) or sheet.is_fractional(column):
        return False
    return sheet.is_text(column) or sheet.header is None or (len(others) == 1 and not sheet.is_fractional(others[0]))


def checked(rows: Rows) -> Rows:
    ids = pd.Index(rows.ids, dtype=object)
    if "" in ids:
        raise InputError(f"{rows.place(int((ids == '').argmax()))}: the id is blank. Fill it in, or remove the row.")
    if plain(ids[-1]) in ("total", "totals", "sum", "mean", "average", "grandtotal"):
        raise InputError(f"{rows.place(len(ids) - 1)} looks like a summary of the rows above. Remove it.")
    if not ids.is_unique:
        second = int(ids.duplicated().argmax())
        first = rows.numbers[(ids == ids[second]).argmax()]
        raise InputError(
            f"{rows.place(second)}: the id {ids[second]!r} repeats {rows.unit} {first}. Remove one, or, if this column "
            "is not the id, name it with --groups or the right one with --id-column."
        )
    return rows


def loosely(ids: Texts) -> pd.Index:
    """Without what a spreadsheet changes: letter case and leading zeros."""
    return pd.Index([cell.casefold().lstrip("0") for cell in ids])


def match(rows: Rows, reference: Rows) -> tuple[Integers | slice, str]:
    """Where each of the reference's rows is in `rows`, and how that was decided."""
    if rows.ids is None or reference.ids is None:
        return by_position(rows, reference)
    mine, theirs = pd.Index(rows.ids, dtype=object), pd.Index(reference.ids, dtype=object)
    if rows.only_counts != reference.only_counts and (rows.id_name or reference.id_name or set(mine) != set(theirs)):
        if not mine.equals(theirs) and set(mine) == set(theirs):
            counting, other = (rows, reference) if rows.only_counts else (reference, rows)
            raise InputError(
                f"{counting.origin} counts its rows in an unnamed column, and {other.origin} has those numbers as ids "
                f"in another order. Call the column {other.id_name!r} to join by it, or remove it to go by position."
            )
        if not mine.equals(theirs):
            return by_position(rows, reference)
    if rows.only_counts and reference.only_counts:
        return by_position(rows, reference)
    positions = mine.get_indexer(theirs)
    if (positions < 0).any() and (loose := loosely(rows.ids)).is_unique and loosely(reference.ids).is_unique:
        positions = loose.get_indexer(loosely(reference.ids))
    if (positions < 0).any():
        absent = listed(theirs[positions < 0], 3)
        raise InputError(f"{rows.origin} lacks the ids {absent} of {reference.origin}. Every file needs every row.")
    if len(mine) > len(theirs):
        extra = int(np.setdiff1d(np.arange(len(mine)), positions)[0])
        raise InputError(f"{rows.place(extra)}: {reference.origin} lacks this id. Every file needs every row.")
    return positions, f"by {rows.id_name or 'index'}"


def order_if_any(rows: Rows, reference: Rows) -> Integers | slice:
    """As `match`, for gathering evidence. Rows that do not match are reported later, with the file to blame."""
    try:
        return match(rows, reference)[0]
    except InputError:
        return slice(None)


def by_position(rows: Rows, reference: Rows) -> tuple[slice, str]:
    if len(rows) != len(reference):
        hint = (
            " If a first line was misjudged, pass --header yes or no." if abs(len(rows) - len(reference)) == 1 else ""
        )
        raise InputError(
            f"{rows.origin} has {len(rows):,} rows and {reference.origin} has {len(reference):,}. "
            f"Without ids in both, they must be the same examples in the same order.{hint}"
        )
    return slice(None), "by position"


def reference_rows(everyone: list[Rows], labelled: Rows | None) -> tuple[Rows, list[str]]:
    """The rows whose order everything follows, and any doubt about files that can only be matched by position."""
    tables = [labelled, *everyone] if labelled else everyone
    identified = [rows for rows in tables if rows.ids is not None and not rows.only_counts]
    reference = labelled or (identified or everyone)[0]
    blind = [rows for rows in tables if rows.ids is None or (rows.only_counts and any(r.id_name for r in identified))]
    if not blind or not identified:
        return reference, []
    first = identified[0]
    for rows in identified[1:]:
        order = match(rows, first)[0]
        if isinstance(order, slice) or (order == np.arange(len(order))).all():
            continue
        doubt = f"{blind[0].origin} has no ids, and {first.origin} and {rows.origin} order their rows differently."
        if first is not reference or labelled is None:
            raise InputError(f"{doubt} Add an id column to it, or sort the files alike.")
        return reference, [f"{doubt} It was taken to follow {first.origin}."]
    return reference, []
