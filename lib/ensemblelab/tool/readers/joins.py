"""Matching the rows of two files: by id, by key columns, or by position."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.dates import typed
from ensemblelab.tool.readers.names import plain
from ensemblelab.tool.readers.rows import first_of_each_id
from ensemblelab.tool.readers.sheet import as_text
from ensemblelab.tool.scores.classes import folded
from ensemblelab.tool.scores.problem import Problem, Rows

ABSENT = -1  # the position of a row that a file lacks
BY_POSITION = "by position"  # nothing but their order says that the rows belong together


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
    if rows.identified and reference.identified and stated != "position":
        joined = Join(positions_by_id(rows, reference, name), f"by {rows.id_name or 'index'}")
        # Ids may have been pasted beside scores that were in another order.
        has_rival = joined.reorders and len(rows) == len(reference) and not stated
        return joined._replace(rival=in_place) if has_rival else joined

    if len(rows) != len(reference):
        hint = " If a first line was misjudged, pass --header." if abs(len(rows) - len(reference)) == 1 else ""
        raise InputError(
            f"{rows.origin} has {len(rows):,} rows and {reference.origin} has {len(reference):,}. "
            f"Without ids in both, they must be the same examples in the same order.{hint}"
        )
    if stated == "position":
        return Join(in_place, "by position, as stated")
    if joined_by_keys := join_by_keys(rows, reference, name):
        return joined_by_keys

    # At most one file has ids. The other may follow its order, or the ids' sorted order.
    by_rank = Join(rows.sorter[reference.sorter.argsort()], "by sorted id")
    if stated == "id":
        return by_rank
    if not by_rank.reorders:
        return Join(in_place, BY_POSITION)
    if rows.ids is None or reference.ids is None or set(rows.ids) != set(reference.ids):
        return Join(in_place, BY_POSITION, by_rank.positions)

    # One file's index is 0, 1, 2, ..., and the other has the same numbers shuffled. pandas would join on them.
    if rows.id_name or reference.id_name:
        message = f"{rows.origin} and {reference.origin} number their rows in different orders, one without a name."
        raise which_join(message, name)
    return Join(by_rank.positions, "by index", in_place)


def positions_by_id(rows: Rows, reference: Rows, name: str) -> Integers:
    positions = rows.index.get_indexer(reference.index)
    if ABSENT in positions:
        own, wanted = loose_ids(rows), loose_ids(reference)
        if own.is_unique and wanted.is_unique:
            positions = own.get_indexer(wanted)
    if (positions == ABSENT).all():
        message = f"{lacking(rows, reference, positions)} It has none of them; see --id-column."
        raise which_join(message, name, "position")
    extra = np.flatnonzero(~np.isin(np.arange(len(rows)), positions))
    if len(extra):
        raise InputError(f"{rows.place(extra[0])}: {reference.origin} lacks this id. Every file needs every row.")
    return np.asarray(positions)


def loose_ids(rows: Rows) -> pd.Index:
    """Return the ids without what a spreadsheet changes: letter case and leading zeros."""
    return pd.Index([folded(cell).lstrip("0") for cell in rows.index])


def shared_keys(rows: Rows, reference: Rows) -> dict[str, tuple[Array, Array]]:
    """Return both files' cells of each key column that they share, so that a date equals itself in any spelling."""
    wanted = {plain(title): cells for title, cells in reference.keys.items()}
    shared = {title: cells for title, cells in rows.keys.items() if plain(title) in wanted}
    return {title: (typed(as_text(cells)), typed(as_text(wanted[plain(title)]))) for title, cells in shared.items()}


def join_by_keys(rows: Rows, reference: Rows, name: str) -> Join | None:
    """Join on the shared columns, such as a store and a week, if together they name each row."""
    # A column with other values in each file, such as the model's name, says nothing about the rows.
    shared = shared_keys(rows, reference)
    keys = {title: pair for title, pair in shared.items() if Counter(pair[0]) == Counter(pair[1])}
    if not keys:
        return None
    own, wanted = map(pd.MultiIndex.from_arrays, zip(*keys.values(), strict=True))
    if own.is_unique and wanted.is_unique and wanted.isin(own).all():
        return Join(own.get_indexer(wanted), f"by {listed(keys)}")
    if not own.equals(wanted):
        message = f"{rows.origin} and {reference.origin} differ in the columns {listed(shared)}."
        raise which_join(f"{message} Give both an id column, or sort them alike.", name, "position")
    return None


def match(rows: Rows, reference: Rows, name: str = "", stated: str | None = None) -> Integers:
    """Return the positions in a file that must have each of the reference's rows exactly once."""
    first_of_each_id(rows)
    joined = join(rows, reference, name, stated)
    if ABSENT in joined.positions:
        raise InputError(f"{lacking(rows, reference, joined.positions)} Every file needs every row.")
    return joined.positions


def sample_order(problem: Problem, sample: Rows, stated: str | None = None) -> Integers:
    """Return the row of the new scores that belongs to each row of a sample submission."""
    rows = problem.rows
    positions = match(rows, sample, "like", stated)
    if stated:
        return positions
    for title, (own, wanted) in shared_keys(rows, sample).items():
        is_placeholder = len(set(wanted)) == 1  # the column to be filled
        if not is_placeholder and own[positions].tolist() != wanted.tolist():
            message = f"{rows.origin} and {sample.origin} differ in the column {title}, so they may be other rows."
            raise which_join(message, "like")
    # The same fractions in another order are coordinates, such as latitudes. Other values are the sample's own scores.
    for title in rows.fractions.keys() & sample.fractions.keys():
        own, wanted = rows.fractions[title][positions], sample.fractions[title]
        if np.array_equal(np.sort(own), np.sort(wanted)) and not np.array_equal(own, wanted):
            message = f"{rows.origin} and {sample.origin} have the column {title} in different orders."
            raise which_join(f"{message} Give both an id column, or sort them alike.", "like", "position")
    for member in problem.provenance:
        if (np.diff(positions) < 0).any() and member.rows == BY_POSITION and member.file != rows.origin:
            message = f"{member.file} has no ids, and {sample.origin} is in another order than {rows.origin}."
            raise which_join(f"{message} Save it with ids, or say how it joins {rows.origin}.", member.name)
    return positions


def lacking(rows: Rows, reference: Rows, positions: Integers) -> str:
    return f"{rows.origin} lacks the ids {listed(reference.index[positions == ABSENT], 3)} of {reference.origin}."


def which_join(message: str, name: str, *ways: str) -> InputError:
    """Return the question of how the file called `name` is joined, with these answers or else both."""
    meanings = {"id": "the ids, or their sorted order, say which row is which", "position": "the rows are in one order"}
    return Question(message, {meanings[way]: {"join": {name or "*": way}} for way in ways or meanings})
