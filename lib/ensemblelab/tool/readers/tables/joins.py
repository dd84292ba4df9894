"""Matching the rows of two files: by id, by key columns, or by position."""

from collections import Counter
from collections.abc import Collection
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.files.dates import are_dates, as_dates
from ensemblelab.tool.readers.files.sheet import as_text
from ensemblelab.tool.readers.names import plain
from ensemblelab.tool.readers.tables.source import first_of_each_id
from ensemblelab.tool.scores.classes import Texts, folded
from ensemblelab.tool.scores.rows import Rows, as_index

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
    if stated == "position":
        require_same_length(rows, reference)
        return Join(in_place, "by position, as stated")

    has_ids = rows.identified and reference.identified and are_alike(rows, reference)
    if has_ids and rows.id_name and reference.id_name:
        return join_by_ids(rows, reference, name, stated)
    keys = shared_keys(rows, reference)
    if joined := join_by_keys(keys, rows, reference, name):  # shared columns say more than an index without a name
        return joined
    if has_ids:
        return join_by_ids(rows, reference, name, stated)

    require_same_length(rows, reference)
    if joined := join_by_keys(keys | renamed_keys(rows, reference, keys), rows, reference, name):
        return joined
    if not all(np.array_equal(*codes) for codes in keys.values()):
        message = (
            f"{rows.origin} and {reference.origin} differ in the columns {listed(shared_columns(rows, reference))}."
        )
        raise which_join(f"{message} Give both an id column, or sort them alike.", name, "position")
    refuse_rival_names(rows, reference, name)
    if not (rows.identified or reference.identified or stated):
        return Join(in_place, BY_POSITION)
    return join_by_order(rows, reference, name, stated)


def refuse_rival_names(rows: Rows, reference: Rows, name: str) -> None:
    """Ask about rows that are known to go by keys, if the other file names its rows in a way that does not match."""
    is_keyed = any(file.required and file.named_by for file in (rows, reference))
    if len(rows) > 1 and is_keyed and all(f.id_name or f.are_told_apart_by(f.named_by) for f in (rows, reference)):
        own, other = (f"{file.origin} names its rows by {listed(file.identity())}" for file in (rows, reference))
        message = f"{own}, and {other}, so they cannot be joined. Give both the same key columns."
        raise which_join(message, reference.join_name or name, "position")


def are_alike(rows: Rows, reference: Rows) -> bool:
    """Tell whether two files' ids could match. A column of dates in one says nothing of the numbers in the other."""
    titles = {plain(rows.id_name), plain(reference.id_name)} - {""}
    return len(titles) < 2 or are_dates(rows.index.to_numpy()) == are_dates(reference.index.to_numpy())


def require_same_length(rows: Rows, reference: Rows) -> None:
    if len(rows) != len(reference):
        hint = " If a first line was misjudged, pass --header." if abs(len(rows) - len(reference)) == 1 else ""
        raise InputError(
            f"{rows.origin} has {len(rows):,} rows and {reference.origin} has {len(reference):,}. "
            f"Without ids in both, they must be the same examples in the same order.{hint}"
        )


def join_by_keys(keys: dict[str, Codes], rows: Rows, reference: Rows, name: str) -> Join | None:
    """Join on these columns, if together they name each row."""
    if not keys:
        return None
    codes, *others = keys.values()
    for own, wanted in others:
        base = len(own) + len(wanted) + 1  # more than the codes span
        codes = numbered(codes[0] * base + own, codes[1] * base + wanted)
    name_each_row = as_index(codes[0]).is_unique and as_index(codes[1]).is_unique
    # Features of other rows may have the same values column by column, but not together.
    if name_each_row and (keys.keys() & rows.required or have_same_values(codes)):
        return Join(positions_of(codes, rows, reference, name), f"by {listed(keys)}")
    return None


def join_by_ids(rows: Rows, reference: Rows, name: str, stated: str | None) -> Join:
    joined = Join(np.arange(len(rows)), f"by {rows.id_name or 'index'}")
    if rows.index.equals(reference.index):
        return joined
    positions = positions_of(codes_of(rows.index.to_numpy(), reference.index.to_numpy()), rows, reference, name)
    by_ids = joined._replace(positions=positions)
    # Ids may have been pasted beside scores that were in another order.
    if by_ids.reorders and len(rows) == len(reference) and not stated:
        return by_ids._replace(rival=joined.positions)
    return by_ids


def join_by_order(rows: Rows, reference: Rows, name: str, stated: str | None) -> Join:
    """Join two files of which only one has ids. The other may follow its order, or the ids' sorted order."""
    in_place, by_rank = np.arange(len(rows)), Join(rows.sorter[reference.sorter.argsort()], "by sorted id")
    if stated == "id":
        return by_rank
    if not by_rank.reorders:
        return Join(in_place, BY_POSITION)
    if rows.ids is None or reference.ids is None or not have_same_values(codes_of(rows.ids, reference.ids)):
        return Join(in_place, BY_POSITION, by_rank.positions)

    # One file's index is 0, 1, 2, ..., and the other has the same numbers shuffled. pandas would join on them.
    if rows.id_name or reference.id_name:
        raise differently_numbered(rows, reference, name)
    return Join(by_rank.positions, "by index", in_place)


def positions_of(codes: Codes, rows: Rows, reference: Rows, name: str) -> Integers:
    """Return where each of the reference's rows is among the others, all of which it must have."""
    own, wanted = codes
    positions = as_index(own).get_indexer(as_index(wanted))
    if (positions == ABSENT).all():
        message = f"{lacking(rows, reference, positions)} It has none of them; see --id-column."
        raise which_join(message, name, "position")
    is_wanted = np.isin(own, wanted)
    if not is_wanted.all():
        place = rows.place(is_wanted.argmin())
        raise InputError(f"{place}: {reference.origin} lacks this id. Every file needs every row.")
    return positions


def codes_of(own: Array, wanted: Array) -> Codes:
    """Number the cells of two files alike, whatever their types, and however they spell a date or an id."""
    if as_index(own).equals(as_index(wanted)):
        codes = pd.factorize(own)[0]
        return codes, codes
    if own.dtype.kind in "iu" and own.dtype == wanted.dtype:
        return numbered(own, wanted)
    own, wanted = as_text(own), as_text(wanted)
    best = numbered(own, wanted)
    if not np.isin(*best).all():
        for pair in product(other_spellings(own), other_spellings(wanted)):
            best = max(best, numbered(*pair), key=lambda codes: np.isin(*codes).sum())
    return best


def numbered(own: Array, wanted: Array) -> Codes:
    codes = pd.factorize(np.concatenate([own, wanted]))[0]
    return codes[: len(own)], codes[len(own) :]


def other_spellings(cells: Texts) -> list[Array]:
    """Return the cells as dates, or without what a spreadsheet changes: letter case and leading zeros."""
    if dates := as_dates(cells):
        return [reading.astype(object) for reading in dates]
    codes, distinct = pd.factorize(cells)
    loose = pd.Index(map(folded, distinct)).str.lstrip("0")
    return [loose.to_numpy()[codes]] if loose.is_unique else []


def is_same(own: Array, wanted: Array) -> bool:
    return np.array_equal(*codes_of(own, wanted))


def have_same_values(codes: Codes) -> bool:
    return np.array_equal(np.sort(codes[0]), np.sort(codes[1]))


def shared_columns(rows: Rows, reference: Rows) -> dict[str, Codes]:
    """Return the key columns that two files share."""
    wanted = dict(zip(map(plain, reference.keys), reference.keys.values(), strict=True))
    return {title: codes_of(own, wanted[plain(title)]) for title, own in rows.keys.items() if plain(title) in wanted}


def shared_keys(rows: Rows, reference: Rows) -> dict[str, Codes]:
    """Return the shared columns, without any that has other values in each file, as the model's name does."""
    shared = shared_columns(rows, reference)
    return {title: codes for title, codes in shared.items() if title in rows.required or have_same_values(codes)}


def renamed_keys(rows: Rows, reference: Rows, shared: Collection[str]) -> dict[str, Codes]:
    """Return the other columns that have the values of exactly one in the reference, as store and store_nbr do."""
    if not (rows.keys and reference.keys):
        return {}
    # Counting each column's values once spares most pairs the slow comparison.
    own, wanted = (value_counts(file, set(map(plain, shared))) for file in (rows, reference))
    pairs = {}
    for title, other in product(own, wanted):
        if own[title] == wanted[other] and have_same_values(codes := codes_of(rows.keys[title], reference.keys[other])):
            pairs[title, other] = codes
    # Stores and items that both go by the numbers 1 to 10 could be paired in two ways.
    uses = Counter(chain(*map(enumerate, pairs)))
    return {" = ".join(pair): codes for pair, codes in pairs.items() if uses[0, pair[0]] == uses[1, pair[1]] == 1}


def value_counts(rows: Rows, but: Collection[str]) -> dict[str, list[int]]:
    return {t: as_index(cells).value_counts().tolist() for t, cells in rows.keys.items() if plain(t) not in but}


def match(rows: Rows, reference: Rows, name: str = "", stated: str | None = None) -> Join:
    """Join a file that must have each of the reference's rows exactly once."""
    first_of_each_id(rows)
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
