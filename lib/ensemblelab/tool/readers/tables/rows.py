"""A table's rows, by the columns that identify them."""

from collections.abc import Collection
from dataclasses import replace

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.tool.readers.files.dates import are_dates
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import FOLD_NAMES, ID_NAMES, INDEX_NAMES, is_id_like, is_label_or_score, plain
from ensemblelab.tool.scores.layout import TableLayout
from ensemblelab.tool.scores.rows import Rows

SUMMARIES = "total", "totals", "sum", "mean", "average", "grandtotal"  # what a spreadsheet's last row may be called


def rows_by_title(sheet: Sheet, known: TableLayout, scores: Collection[int], like: Rows | None = None) -> Rows:
    """Return the rows of a table whose columns of `scores` are known. They may well be `like` those of another."""
    keys, fitted = key_columns(sheet, known, scores), sheet.named(*known.keys)
    seen = fitted + sheet.named(*known.beside)
    unseen = [c for c in keys if c not in seen and sheet.columns[c].dtype.kind != "f"]
    ids = sheet.named(known.id_column) + [c for c in sheet.named(*ID_NAMES) if c in keys and c not in seen]
    if not sheet.titles and not sheet.is_fractional(0):
        ids = [0]
    for column in ids:
        if column not in scores:
            may_repeat = column not in sheet.named(*ID_NAMES)  # as patient_id may
            return rows_with_ids(sheet, column, keys, known, like, may_repeat)

    # Other columns name the rows together. If one does so alone, it can also match ids that have another title.
    naming = sorted({*fitted, *unseen}.intersection(keys))
    alone = [c for c in unseen if is_id_like(sheet.titles[c])]
    if len(fitted) < 2:
        alone += naming[:1]
    rows = rows_with_ids(sheet, next(filter(sheet.is_unique, alone), None), keys, known, like)
    if not rows.id_name and rows.identified and not fitted and sheet.levels < 2:
        return rows  # by the index that pandas wrote
    return replace(rows, named_by=tuple(sheet.titles_of(naming)))


def last_column(sheet: Sheet, known: TableLayout) -> list[int]:
    """Return the column in which a table has its values, unless its title says that it identifies the rows."""
    last = max(sheet.columns)
    is_identifying = last in sheet.named(known.id_column, *known.keys, *ID_NAMES) + sheet.titled(is_id_like)
    return [] if is_identifying else [last]


def free_columns(sheet: Sheet, known: TableLayout) -> list[int]:
    """Return the columns that neither the layout nor their titles show to describe the rows."""
    aside = sheet.named(known.id_column, *known.keys, *known.beside, *known.ignore)
    aside += sheet.named_without_fractions(*ID_NAMES, *FOLD_NAMES) + sheet.titled(is_id_like) + index_columns(sheet)
    return sorted(sheet.columns.keys() - {*aside, *range(sheet.levels)})


def key_columns(sheet: Sheet, known: TableLayout, scores: Collection[int]) -> list[int]:
    """Return the columns that describe a row, such as a store and a week."""
    others = sheet.named(*FOLD_NAMES, *INDEX_NAMES, *known.ignore, *known.label_columns)
    keys = []
    for column in sorted(sheet.titles.keys() - {*scores, *others}):
        if not is_label_or_score(sheet.titles[column]) and not sheet.is_fractional(column):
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
    sheet: Sheet,
    column: int | None,
    keys: list[int],
    known: TableLayout,
    like: Rows | None = None,
    may_repeat: bool = False,
) -> Rows:
    """Return the rows that this column names, or else any index. Where an id may repeat, the other keys help it."""
    cells = {sheet.titles[key]: sheet.columns[key] for key in keys}
    required = tuple(map(plain, known.keys))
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
    is_stated = plain(named.id_name) in required  # the user said that it names a group, or a time
    if is_stated or ((dates or may_repeat) and rows.are_told_apart_by(cells)):
        return replace(rows, named_by=tuple(cells), required=(*required, *map(plain, (named.id_name, *dates))))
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


def refuse_summary(rows: Rows, cells: Array) -> None:
    if plain(str(cells[-1])) in SUMMARIES:
        raise InputError(f"{rows.place(-1)} looks like a summary of the rows above. Remove it.")
