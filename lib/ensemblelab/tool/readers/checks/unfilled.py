"""Rows that a member never predicted. None is left out unless the user said so."""

from collections.abc import Iterator, Sequence

import numpy as np

from ensemblelab.core.arrays import Array, Floats
from ensemblelab.core.errors import Question
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.patterns import is_whole
from ensemblelab.tool.readers.tables.alignment import Gap
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.kinds import FILLS
from ensemblelab.tool.scores.task import Task


def unpredicted(member: Source, target: Target, task: Task, options: Options) -> Iterator[Gap]:
    """Find the rows whose scores are blank, or were left at the first value of an array that was never filled."""
    values, is_text = member.values, member.values.dtype == object
    blank = values[:, 0] == "" if is_text else np.isnan(values[:, -1]) & np.isnan(values[:, 0])
    if blank.any():
        yield Gap(
            blank, f"{member.rows.place(blank.argmax())}: the score of {member.name} is nan or blank. Fill it in."
        )
    are_votes = is_text or (not task.numeric and is_whole(values))
    if blank.any() or are_votes or options.unpredicted == "keep":
        return
    for fill in FILLS:
        at_fill = values[:, -1] == fill  # one column first, which is far quicker than all of them
        at_fill[at_fill] = (values[at_fill] == fill).all(1)
        if at_fill.all() or not at_fill.any():
            continue
        scores_no_class = task.exclusive and member.width > 1
        if scores_no_class or are_unfilled(at_fill, values[:, -1], target, task):
            first = member.rows.place(at_fill.argmax())
            message = f"{member.name} is exactly {fill} in {at_fill.sum():,} rows, the first at {first}."
            yield Gap(at_fill, message, has_numbers=True)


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
    dropped: Array = np.array(False)
    for mask, message, has_numbers in gaps:
        # Forward folds never predict the first block of a time series.
        come_first = time is not None and not mask.all() and time[mask].max() <= time[~mask].min()
        if not come_first and options.unpredicted != "drop":
            answers = {"such rows were never predicted, and are to be left out": {"unpredicted": "drop"}}
            if has_numbers:
                answers["it predicted that value"] = {"unpredicted": "keep"}
            raise Question(message, answers)
        dropped = dropped | mask
    return dropped
