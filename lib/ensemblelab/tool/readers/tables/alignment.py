"""Bringing every file's rows into one order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.options import Options, stated_for
from ensemblelab.tool.readers.tables.joins import ABSENT, BY_POSITION, is_same, join, lacking, which_join
from ensemblelab.tool.readers.tables.target import titled_labels
from ensemblelab.tool.scores.rows import Rows


class Gap(NamedTuple):
    """Rows that a member seems never to have predicted."""

    mask: Array
    message: str
    has_numbers: bool = False  # so they might be predictions after all


def aligned(tables: Sequence[Source], reference: Rows, options: Options) -> tuple[list[Source], list[Gap]]:
    """Return the tables in the order of the reference's rows, and the rows that any of them lacks."""
    joins, by_position = {}, []
    for table in tables:
        if id(table.rows) not in joins:  # the members of a wide table share their rows
            joined = joins[id(table.rows)] = join(
                table.rows, reference, table.file, stated_for(table.file, options.join)
            )
            if joined.how == BY_POSITION:
                by_position.append(table)
    check_positions(by_position, reference, options)
    orders_differ = any(joined.reorders for joined in joins.values())

    in_order, gaps = [], []
    for table in tables:
        positions, how, rival = joins[id(table.rows)]
        if ABSENT in positions:
            hint = "If it is one fold's file, put the fold in its name (a_fold0.csv), or concatenate the folds."
            gaps.append(Gap(positions == ABSENT, f"{lacking(table.rows, reference, positions)} {hint}"))
        elif rival is not None:
            rival = positions.argsort()[rival]  # from the file's own rows to the aligned ones
        is_guess = how == BY_POSITION and orders_differ
        in_order.append(replace(table.take(positions), joined=how, rival_order=rival, order_is_guess=is_guess))
    return in_order, gaps


def check_positions(tables: Sequence[Source], reference: Rows, options: Options) -> None:
    """Ask about tables that are joined by position, if they themselves show that their orders may differ."""
    for table in tables:
        restarts = not (table.rows.are_counted or table.rows.identified)  # pd.concat leaves 0, 1, 2, 0, 1, 2
        is_open = restarts and not titled_labels(table.sheet, options)  # its own labels would show any other order
        if is_open and not is_same(table.rows.index.to_numpy(), reference.index.to_numpy()):
            message = f"The index of {table.origin} restarts, so its rows may be in another order. Save it with ids."
            raise which_join(message, table.file, "position")
    named = [table.rows for table in tables if table.rows.identified] or [t.rows for t in tables if t.rows.keys]
    for rows in named[1:]:
        if join(rows, named[0]).reorders:
            message = f"{reference.origin} has no ids, and {named[0].origin} and {rows.origin} differ in their order."
            raise which_join(message, "")


def aligned_among_themselves(sources: Sequence[Source], options: Options) -> list[Source]:
    """Align scores that have no labels, in the order of the first that names its rows."""
    in_order, gaps = aligned(sources, leading_rows(sources), options)
    if gaps:
        raise InputError(f"{gaps[0].message} Every file needs every row.")
    return in_order


def leading_rows(sources: Sequence[Source]) -> Rows:
    """Return the rows of the first source that has ids, or else key columns, or else a pandas index."""
    return max(sources, key=lambda s: (s.rows.identified, bool(s.rows.keys), s.rows.frame_index is not None)).rows
