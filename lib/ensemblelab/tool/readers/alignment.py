"""Bringing every file's rows into one order, and leaving out only those that the user said to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ensemblelab.core.arrays import Array, Floats
from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.joins import ABSENT, BY_POSITION, join, lacking, which_join
from ensemblelab.tool.readers.names import stated_for
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.patterns import is_whole
from ensemblelab.tool.readers.tables import Source
from ensemblelab.tool.readers.targets import Target
from ensemblelab.tool.scores.problem import Rows
from ensemblelab.tool.scores.task import Task

FILLS = 0, -1, -99, -999, -9999  # what arrays of out-of-fold predictions are commonly begun with


class Gap(NamedTuple):
    """Rows that a member seems never to have predicted."""

    mask: Array
    message: str
    has_numbers: bool = False  # so they might be predictions after all


def aligned(tables: Sequence[Source], reference: Rows, options: Options) -> tuple[list[Source], list[Gap]]:
    """Return the tables in the order of the reference's rows, and the rows that any of them lacks."""
    joins = [join(t.rows, reference, t.table_name, stated_for(t.table_name, options.join)) for t in tables]
    check_positions([t for t, joined in zip(tables, joins, strict=True) if joined.how == BY_POSITION], reference)
    orders_differ = any(joined.reorders for joined in joins)
    in_order, gaps = [], []
    for table, (positions, how, rival) in zip(tables, joins, strict=True):
        if ABSENT in positions:
            hint = "If it is one fold's file, put the fold in its name (a_fold0.csv), or concatenate the folds."
            gaps.append(Gap(positions == ABSENT, f"{lacking(table.rows, reference, positions)} {hint}"))
        elif rival is not None:
            rival = positions.argsort()[rival]  # from the file's own rows to the aligned ones
        is_guess = how == BY_POSITION and orders_differ
        in_order.append(replace(table.take(positions), joined=how, rival_order=rival, order_is_guess=is_guess))
    return in_order, gaps


def check_positions(tables: Sequence[Source], reference: Rows) -> None:
    """Ask about tables that are joined by position, if they themselves show that their orders may differ."""
    for table in tables:
        index = table.rows.index  # pd.concat of the folds leaves 0, 1, 2, 0, 1, 2
        if not index.is_unique and not index.equals(reference.index) and table.label is None:
            message = f"The index of {table.origin} restarts, so its rows may be in another order. Save it with ids."
            raise which_join(message, table.table_name, "position")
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
    return max((s.rows for s in sources), key=lambda r: (r.identified, bool(r.keys), r.frame_index is not None))


def unpredicted(member: Source, target: Target, task: Task, options: Options) -> list[Gap]:
    """Find the rows whose scores are blank, or were left at the first value of an array that was never filled."""
    values, is_text = member.values, member.values.dtype == object
    blank = values[:, 0] == "" if is_text else np.isnan(values[:, -1]) & np.isnan(values[:, 0])
    if blank.any():
        place = member.rows.place(blank.argmax())
        return [Gap(blank, f"{place}: the score of {member.name} is nan or blank. Fill it in.")]
    are_votes = is_text or (not task.numeric and is_whole(values))
    if are_votes or options.unpredicted == "keep":
        return []
    gaps = []
    for fill in FILLS:
        at_fill = values[:, -1] == fill  # one column first, which is far quicker than all of them
        at_fill[at_fill] = (values[at_fill] == fill).all(1)
        if at_fill.all() or not at_fill.any():
            continue
        scores_no_class = task.exclusive and member.width > 1
        if scores_no_class or are_unfilled(at_fill, values[:, -1], target, task):
            first = member.rows.place(at_fill.argmax())
            message = f"{member.name} is exactly {fill} in {at_fill.sum():,} rows, the first at {first}."
            gaps.append(Gap(at_fill, message, has_numbers=True))
    return gaps


def are_unfilled(at_fill: Array, scores: Floats, target: Target, task: Task) -> bool:
    """Tell rows that were never predicted from rows that were truly predicted as 0, or as another fill value."""
    fill, count, others = scores[at_fill][0], at_fill.sum(), scores[~at_fill]
    if count <= 2 * np.unique(others, return_counts=True)[1].max():
        return False  # other values are about as common, as among the scores of a small forest
    if count >= 10 and np.ptp(np.flatnonzero(at_fill)) < count:
        return True  # they lie in one block, as the rows of a skipped fold do
    if not task.numeric and scores.min() < fill:
        return True  # a score that saturates does so at the end of its range, and not inside it

    # A true prediction of the lowest score goes with low labels. Unfilled rows have about the labels of all the others.
    if task.numeric:
        heights = np.abs(target.numbers() - fill)
    elif task.exclusive:
        is_first_class = target.cells == target.cells[0]
        rises_with_first_class = is_first_class[~at_fill] @ (others - others.mean()) > 0
        heights = is_first_class == rises_with_first_class
    else:
        heights = (target.marks == 1).sum(1)
    return bool(heights[at_fill].mean() > 0.5 * heights.mean())


def rows_to_drop(gaps: Sequence[Gap], time: Floats | None, options: Options) -> Array:
    """Return a mask of the gaps' rows. They go only if the user said so, or if they precede all others in time."""
    for mask, message, has_numbers in gaps:
        # Forward folds never predict the first block of a time series.
        come_first = time is not None and not mask.all() and time[mask].max() <= time[~mask].min()
        if not come_first and options.unpredicted != "drop":
            answers = {"such rows were never predicted, and are to be left out": {"unpredicted": "drop"}}
            if has_numbers:
                answers["it predicted that value"] = {"unpredicted": "keep"}
            raise Question(message, answers)
    return np.logical_or.reduce([gap.mask for gap in gaps])
