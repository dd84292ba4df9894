"""Matching the rows of two files: by id, by key columns, or by position."""

from collections import Counter, defaultdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.files.dates import are_dates, as_dates
from ensemblelab.tool.readers.files.sheet import as_text
from ensemblelab.tool.readers.names import plain
from ensemblelab.tool.readers.tables.rows import first_of_each_id
from ensemblelab.tool.scores.classes import folded
from ensemblelab.tool.scores.rows import Rows

ABSENT = -1  # the position of a row that a file lacks
BY_POSITION = "by position"  # nothing but their order says that the rows belong together
Codes = tuple[Integers, Integers]  # the cells of two files, numbered so that equal cells have equal numbers


class Join(NamedTuple):
    """Where each row of the reference is in another file."""

    positions: Integers
    how: str
    rival: Integers | None = None  # the positions under the other possible join, which the labels may favour

    @property
    def reorders(self) -> bool:
        return not np.array_equal(self.positions, np.arange(len(self.positions)))


def join(rows: Rows, reference: Rows, name: str = "", stated: str | None = None) -> Join:
    """Match a file's rows to the reference's. `stated` is what --join says of the file called `name`."""
    in_place = np.arange(len(rows))
    if stated != "position" and (joined := join_by_names(rows, reference, name)):
        # Ids may have been pasted beside scores that were in another order.
        may_be_pasted = joined.reorders and len(rows) == len(reference) and not stated
        return joined._replace(rival=in_place) if may_be_pasted else joined
    if len(rows) != len(reference):
        raise InputError(
            f"{rows.origin} has {len(rows):,} rows and {reference.origin} has {len(reference):,}. Without ids in both, "
            "they must be the same examples in the same order. If a first line was misjudged, pass --header."
        )
    if stated == "position":
        return Join(in_place, "by position, as stated")
    if not (rows.identified or reference.identified or stated):
        return Join(in_place, BY_POSITION)

    # At most one file has ids. The other may follow its order, or the ids' sorted order.
    by_rank = Join(rows.sorter[reference.sorter.argsort()], "by sorted id")
    if stated or not by_rank.reorders:
        return by_rank if stated else Join(in_place, BY_POSITION)
    if rows.ids is None or reference.ids is None or not have_same_values(codes_of(rows.ids, reference.ids)):
        return Join(in_place, BY_POSITION, by_rank.positions)
    # One file's index is 0, 1, 2, ..., and the other has the same numbers shuffled. pandas would join on them.
    if rows.id_name or reference.id_name:
        raise differently_numbered(rows, reference, name)
    return Join(by_rank.positions, "by index", in_place)


def join_by_names(rows: Rows, reference: Rows, name: str) -> Join | None:
    """Join on the ids or on shared columns. Without either, ask unless nothing speaks against the rows' positions."""
    keys, has_ids = {}, rows.identified and reference.identified and are_alike(rows, reference)
    if not (has_ids and rows.id_name and reference.id_name):  # shared columns say more than an index without a title
        for title, codes in shared_columns(rows, reference).items():
            if plain(title) in rows.required or have_same_values(codes):  # unlike a column with each model's name
                keys[title] = codes
    if joined := join_on(keys, rows, reference, name):
        return joined
    if has_ids:
        title = rows.id_name or "index"
        if rows.index.equals(reference.index):  # as they mostly are, which spares the slow search
            return Join(np.arange(len(rows)), f"by {title}")
        return join_on({title: codes_of(rows.index.to_numpy(), reference.index.to_numpy())}, rows, reference, name)
    if joined := join_on(renamed_keys(rows, reference) | keys, rows, reference, name):
        return joined

    disagree = not all(np.array_equal(*codes) for codes in keys.values())
    is_keyed = len(rows) > 1 and any(file.required and file.named_by for file in (rows, reference))
    if disagree or (is_keyed and rows.are_named and reference.are_named):
        raise which_join(
            f"{rows.origin} ({listed(rows.keys or rows.identity())}) and {reference.origin} "
            f"({listed(reference.keys or reference.identity())}) differ in the columns that describe their rows. "
            "Give both an id column or the same key columns, or sort them alike.",
            reference.join_name or name,
            "position",
        )
    return None


def join_on(keys: dict[str, Codes], rows: Rows, reference: Rows, name: str) -> Join | None:
    """Join on these columns, if together they name each row. The reference must have all of the file's rows."""
    if not keys:
        return None
    own, wanted = map(pd.MultiIndex.from_arrays, zip(*keys.values(), strict=True))
    if not (own.is_unique and wanted.is_unique):
        return None
    positions = own.get_indexer(wanted)
    is_wanted = np.isin(np.arange(len(own)), positions)
    if not is_wanted.any():
        message = f"{lacking(rows, reference, positions)} It has none of them; see --id-column."
        raise which_join(message, name, "position")
    if not is_wanted.all():
        raise InputError(
            f"{rows.place(is_wanted.argmin())}: {reference.origin} lacks this id. Every file needs every row."
        )
    return Join(positions, f"by {listed(keys)}")


def are_alike(rows: Rows, reference: Rows) -> bool:
    """Tell whether two files' ids could match. A column of dates in one says nothing of the numbers in the other."""
    titles = {plain(rows.id_name), plain(reference.id_name)} - {""}
    return len(titles) < 2 or are_dates(rows.index.to_numpy()) == are_dates(reference.index.to_numpy())


def codes_of(own: Array, wanted: Array) -> Codes:
    """Number the cells of two files alike, whatever their types, and however they spell a date or an id."""
    if own.dtype != wanted.dtype:  # their common type might round long ids
        own, wanted = as_text(own), as_text(wanted)
    best = numbered(own, wanted)
    if not np.isin(*best).all():
        for pair in product(spellings(own), spellings(wanted)):
            best = max(best, numbered(*pair), key=lambda codes: np.isin(*codes).sum())
    return best


def numbered(own: Array, wanted: Array) -> Codes:
    codes = pd.factorize(np.concatenate([own, wanted]))[0]
    return codes[: len(own)], codes[len(own) :]


def spellings(cells: Array) -> list[Array]:
    """Return the cells as dates, or else as text with and without a spreadsheet's changes to case and zeros."""
    texts = as_text(cells)
    codes, distinct = pd.factorize(texts)
    loose = pd.Index(map(folded, distinct)).str.lstrip("0")
    return as_dates(texts) or ([texts, loose.to_numpy()[codes]] if loose.is_unique else [texts])


def have_same_values(codes: Codes) -> bool:
    return np.array_equal(np.sort(codes[0]), np.sort(codes[1]))


def is_same(own: Array, wanted: Array) -> bool:
    return np.array_equal(*codes_of(own, wanted))


def shared_columns(rows: Rows, reference: Rows) -> dict[str, Codes]:
    """Return the key columns that two files share."""
    wanted = {plain(title): cells for title, cells in reference.keys.items()}
    return {title: codes_of(own, wanted[plain(title)]) for title, own in rows.keys.items() if plain(title) in wanted}


def renamed_keys(rows: Rows, reference: Rows) -> dict[str, Codes]:
    """Pair the columns that have the same values, as store and store_nbr do, unless a third has them too."""
    pairs = {}
    if rows.keys and reference.keys:
        own, wanted = titles_by_values(rows), titles_by_values(reference)
        for values, titles in own.items():
            if len(titles) == len(wanted[values]) == 1:
                pairs[titles[0]] = codes_of(rows.keys[titles[0]], reference.keys[wanted[values][0]])
    return pairs


def titles_by_values(rows: Rows) -> dict[Any, list[str]]:
    titles = defaultdict(list)
    for title, cells in rows.keys.items():
        titles[frozenset(Counter(as_text(cells)).items())].append(title)
    return titles


def match(rows: Rows, reference: Rows, name: str = "", stated: str | None = None) -> Join:
    """Join a file that must have each of the reference's rows exactly once."""
    first_of_each_id(rows, rows.numbers)  # which differ, so that any repeat is refused
    joined = join(rows, reference, name, stated)
    if ABSENT in joined.positions:
        raise InputError(f"{lacking(rows, reference, joined.positions)} Every file needs every row.")
    return joined


def lacking(rows: Rows, reference: Rows, positions: Integers) -> str:
    absent = reference.take(np.flatnonzero(positions == ABSENT)).identity().values()
    ids = map("/".join, zip(*map(as_text, absent), strict=True))
    return f"{rows.origin} lacks the ids {listed(ids, 3)} of {reference.origin}."


def differently_numbered(rows: Rows, reference: Rows, name: str) -> Question:
    message = f"{rows.origin} and {reference.origin} number their rows in different orders, one by a plain index."
    return which_join(message, name)


def which_join(message: str, name: str, *ways: str) -> Question:
    """Return the question of how the file called `name` is joined, with these answers or else both."""
    meanings = {"id": "the ids, or their sorted order, say which row is which", "position": "the rows are in one order"}
    return Question(message, {meanings[way]: {"join": {name or "*": way}} for way in ways or meanings})
