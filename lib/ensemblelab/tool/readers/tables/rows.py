"""A table's rows, by the columns that identify them."""

from dataclasses import replace
from itertools import filterfalse

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.files.dates import are_dates
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import FOLD_NAMES, ID_NAMES, INDEX_NAMES, is_id_like, is_label_or_score, plain
from ensemblelab.tool.scores.layout import TableLayout
from ensemblelab.tool.scores.rows import Rows

SUMMARIES = "total", "totals", "sum", "mean", "average", "grandtotal"  # what a spreadsheet's last row may be called


def rows_of(sheet: Sheet, known: TableLayout, like: Rows | None = None) -> Rows:
    """Return the rows of a table whose scores have been taken out. They may well be `like` those of another."""
    if not sheet.titles:
        return rows_with_ids(sheet, next(filterfalse(sheet.is_fractional, sheet.columns), None), [], known, like)
    keys, fitted = key_columns(sheet, known), set(sheet.named(*known.keys))
    unseen = sorted(set(keys).difference(fitted, sheet.named(*known.beside)))
    if ids := sheet.named(known.id_column) + [c for c in sheet.named(*ID_NAMES) if c in unseen]:
        return rows_with_ids(sheet, ids[0], keys, known, like)

    # Other columns name the rows together. If one does so alone, it can also match ids that have another title.
    naming = [c for c in keys if c in fitted or (c in unseen and sheet.columns[c].dtype.kind != "f")]
    alone = [c for c in unseen if is_id_like(sheet.titles[c])]
    if len(fitted) == 1 or (not fitted and len(sheet.lines) > 1):  # a single row would make any column unique
        alone += naming[:1]
    rows = rows_with_ids(sheet, next(filter(sheet.is_unique, alone), None), keys, known, like)
    if not rows.id_name and rows.identified and not fitted and sheet.levels < 2:
        return rows  # by the index that pandas wrote
    return replace(rows, named_by=tuple(sheet.titles_of(naming)))


def without_last(sheet: Sheet, known: TableLayout) -> Sheet:
    """Leave out the column in which a table has its values, unless its title says that it identifies the rows."""
    identifying = sheet.named(known.id_column, *known.keys, *ID_NAMES) + sheet.titled(is_id_like)
    return sheet.without(set(list(sheet.columns)[-1:]).difference(identifying))


def free_columns(sheet: Sheet, known: TableLayout) -> list[int]:
    """Return the columns that neither the layout nor their titles show to describe the rows."""
    aside = sheet.named(known.id_column, *known.keys, *known.beside, *known.ignore)
    aside += sheet.named_without_fractions(*ID_NAMES, *FOLD_NAMES) + sheet.titled(is_id_like) + index_columns(sheet)
    return sorted(sheet.columns.keys() - {*aside, *range(sheet.levels)})


def key_columns(sheet: Sheet, known: TableLayout) -> list[int]:
    """Return the columns that describe a row, such as a store and a week."""
    others, keys = sheet.named(*FOLD_NAMES, *INDEX_NAMES, *known.ignore, *known.label_columns), []
    for column, title in sheet.titles.items():
        if not (column in others or title.isdecimal() or is_label_or_score(title) or sheet.is_fractional(column)):
            keys.append(column)
    return keys


def index_columns(sheet: Sheet) -> list[int]:
    """Return the columns that pandas or R wrote as an index, those without repeats first."""
    indexes = sheet.named_without_fractions(*INDEX_NAMES)
    for file_name in sheet.named("filename"):  # after the file's name, timm writes the predicted class as `index`
        indexes = [c for c in indexes if c < file_name or sheet.titles[c] != "index"]
    if len(indexes) > 1:
        indexes.sort(key=sheet.is_unique, reverse=True)
    return indexes


def rows_with_ids(
    sheet: Sheet, column: int | None, keys: list[int], known: TableLayout, like: Rows | None = None
) -> Rows:
    """Return the rows that this column names, or else any index. Where an id may repeat, the other keys help it."""
    cells, required = {sheet.titles[key]: sheet.columns[key] for key in keys}, tuple(map(plain, known.keys))
    rows = Rows(sheet.origin, sheet.lines, sheet.unit, frame_index=sheet.index, keys=cells, required=required)
    dates = [title for title in cells if are_dates(cells[title])]  # of a series, on many days
    for title in dates:
        refuse_summary(rows, cells[title])
    if column is None:
        indexes = index_columns(sheet)
        return with_ids(rows, sheet, indexes[0], "") if indexes else rows
    named = with_ids(rows, sheet, column, sheet.titles.get(column, "id"), like)
    if named.index.is_unique or column not in keys:
        return named
    title = plain(named.id_name)  # a patient_id may repeat, and so may one that the user called a group or a time
    if title in required or ((dates or title not in ID_NAMES) and rows.are_told_apart_by(cells)):
        return replace(rows, named_by=tuple(cells), required=(*required, title, *map(plain, dates)))
    return named


def with_ids(rows: Rows, sheet: Sheet, column: int, title: str, like: Rows | None = None) -> Rows:
    ids = sheet.text(column) if sheet.unit == "line" else sheet.columns[column]
    rows = replace(rows, ids=ids, id_name=title)
    if like and like.ids is not None and rows.index.equals(like.index):
        vars(rows)["index"] = like.index  # it has been checked and hashed, which takes longer than all the arithmetic
        return rows
    if ids.dtype.kind in "iu":
        return rows
    if rows.index.hasnans or "" in rows.index:
        raise InputError(f"{rows.place((sheet.text(column) == '').argmax())}: the id is blank. Fill it in.")
    refuse_summary(rows, ids)
    return rows


def located(source: Source, rows: Rows) -> Source:
    """Give scores their rows, each of them once."""
    if len(rows) != len(source.values):
        raise InputError(f"{source.origin} has {len(source.values):,} rows, and its ids or labels do not.")
    source = replace(source, rows=rows, values=source.values.reshape(len(rows), -1), file=source.name)
    return source.take(first_of_each_id(rows, source.values, *source.words.values()))


def first_of_each_id(rows: Rows, *contents: Array) -> Integers | slice:
    """Return the rows to keep. A distributed sampler repeats rows, but an id may not come back with other contents."""
    if not rows.id_name or rows.index.is_unique:
        return slice(None)
    repeats, table = rows.index.duplicated(), pd.DataFrame(np.column_stack(contents), rows.index)
    differs = repeats & ~pd.util.hash_pandas_object(table).duplicated()
    if differs.any():
        at = differs.argmax()
        first = rows.numbers[rows.index == rows.index[at]][0]
        raise Question(
            f"{rows.place(at)}: the id {str(rows.index[at])!r} repeats {rows.unit} {first}. "
            "Remove one or, after a repeated cross-validation, average each example's scores.",
            {"it names a group, not a row": {"groups": rows.id_name}},
        )
    return np.flatnonzero(~repeats)


def refuse_summary(rows: Rows, cells: Array) -> None:
    if plain(str(cells[-1])) in SUMMARIES:
        raise InputError(f"{rows.place(-1)} looks like a summary of the rows above. Remove it.")
