"""Guessing which columns of a table say which row is which."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ensemblelab.tool.readers.files.dates import are_dates
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.infer.columns import COPY_OF_LABELS
from ensemblelab.tool.readers.names import ID_NAMES, INDEX_NAMES, is_id_like, is_label_or_score, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.alignment import leading_rows
from ensemblelab.tool.readers.tables.joins import is_same
from ensemblelab.tool.readers.tables.rows import free_columns, index_columns, key_columns, rows_with_ids
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.layout import TableLayout
from ensemblelab.tool.scores.rows import Rows


def find_rows(
    sheet: Sheet, options: Options, expected: str, reserved: Collection[int], target: Target | None
) -> tuple[Rows, list[int]]:
    """Return the table's rows, and the columns that are left once ids, indexes and folds are set aside.

    `expected` is the title of the ids in other files. The `reserved` columns are known to be labels or scores.
    If the table has scores, `target` has the labels that they predict. A column's role as the time or the group plays
    no part in this.
    """
    known = options.added_to()
    aside = [*reserved, *sheet.named(*known.ignore, *known.beside)]

    # Some titles claim to name the row (id, filename). Others name a row or a group of rows (image_id, patient_id).
    claimed = sheet.named(expected or None) + sheet.named_without_fractions(*ID_NAMES)
    titled = [c for c in claimed + sheet.titled(is_id_like) if c not in aside]
    ids = sheet.named(known.id_column)  # the best first
    for column in sorted(titled, key=sheet.count, reverse=True):
        count = sheet.count(column)
        if 2 * count > len(sheet.lines) or (column in claimed and count > 1):  # the latter's repeats are pointed out
            ids.append(column)

    # Without a telling title, ids are a first column of distinct values, or a column that counts the rows.
    rest = set(free_columns(sheet, known)).difference(titled)
    others = sorted({*rest, *sheet.named(*known.keys), *range(sheet.levels)}.difference(index_columns(sheet)))
    for column in others:
        if column in reserved or len(others) == 1:
            continue
        is_first = column == others[0] and not (ids or titled)
        if is_counter(sheet, column) or (
            is_first and is_distinct(sheet, column) and not may_be_scores(sheet, column, target)
        ):
            ids.append(column)
            rest.discard(column)
    return rows_with_ids(sheet, next(iter(ids), None), key_columns(sheet.without(reserved), known), known), sorted(rest)


def may_be_scores(sheet: Sheet, column: int, target: Target | None) -> bool:
    title = sheet.titles.get(column, "")
    return is_label_or_score(title) or bool(
        title and target and target.could_be_predicted_by(sheet.numbers_or_none(column))
    )


def is_distinct(sheet: Sheet, column: int) -> bool:
    """Tell whether a column of text or whole numbers hardly repeats. A distributed sampler repeats a few ids."""
    return not sheet.is_fractional(column) and sheet.count(column) >= max(3, 0.9 * len(sheet.lines))


def is_counter(sheet: Sheet, column: int) -> bool:
    """Tell whether a column holds consecutive whole numbers, in any order. In under ten rows, votes might too."""
    if len(sheet.lines) < 10 or is_label_or_score(sheet.titles.get(column, "")) or sheet.is_text(column):
        return False
    return is_distinct(sheet, column) and bool((np.diff(np.sort(sheet.numbers(column))) == 1).all())


def table_layout(sources: Sequence[Source], target: Target, options: Options) -> TableLayout:
    """Return which columns of the aligned members' files identify a row, and which only describe it."""
    stated, rows = options.added_to(), leading_rows(sources)
    id_column = stated.id_column or rows.id_name or None
    taken, beside = {id_column, *target.titles}, set(stated.beside)
    for source in sources:
        taken.update(source.columns, [source.name])
        # A new submission may have its scores under the title that such a copy had.
        taken.update(title for title, reason in source.ignored.items() if reason == COPY_OF_LABELS)
        beside.update(source.rows.keys, source.ignored)

    shared = {}
    for title, cells in rows.keys.items():
        if title not in taken and all(is_same(cells, s.rows.keys.get(title, cells)) for s in sources):
            shared[title] = cells
    keys = list(shared)
    if id_column or pd.DataFrame(shared).duplicated().any():  # then they are features, unless they plainly are not
        keys = [title for title in keys if is_id_like(title) or plain(title) in ID_NAMES or are_dates(shared[title])]
    keys += [name for name in stated.keys if not Path(name).is_file()]
    described = sorted(title for title in beside - taken - set(keys) if plain(title) not in INDEX_NAMES)
    return TableLayout(
        id_column, tuple(dict.fromkeys(keys)), tuple(described), stated.ignore, tuple(target.titles), stated.header
    )
