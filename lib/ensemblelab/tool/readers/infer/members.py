"""What kind of score a member gives, and all else that its layout holds."""

import math
from dataclasses import replace

import numpy as np

from ensemblelab.core.arrays import Array, Floats, subsample
from ensemblelab.core.errors import Question, check_option
from ensemblelab.core.probabilities import ROUNDING, are_probabilities, probability_rows
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.patterns import is_whole, scatter
from ensemblelab.tool.readers.tables.logits import numbers_of, read_member
from ensemblelab.tool.scores.kinds import KINDS, LINEAR, hit_rate_of, limits_of, which_kind
from ensemblelab.tool.scores.layout import Layout, MemberLayout


def is_votes(source: Source, kind: str | None) -> bool:
    """Tell whether a member's cells are predicted classes."""
    if source.values.dtype == object or source.kind == "top-k":
        return True
    return source.width == 1 and (kind == "labels" if kind else is_whole(source.values))


def as_saved(source: Source) -> MemberLayout:
    """Return the part of a member's layout that its file shows: its columns, its axes and its numbers' format."""
    member = MemberLayout(source.name, "", titles=tuple(source.columns), axis=source.axis, decimal=source.sheet.decimal)
    if source.values.dtype == object or len(source.rows) == 1:
        return member
    spread = scatter(source.values[subsample(len(source.rows), 200)])[0]
    return replace(member, flat=source.flat and source.width == 1, spread=float(spread))


def measured(source: Source, member: MemberLayout, layout: Layout, labels: Array) -> MemberLayout:
    """Add the member's kind, and what stands in for its votes or for its probabilities of 0."""
    task, classes = layout.task, layout.classes
    if task.numeric:
        return replace(member, kind="values", has_one_column=True)
    if member.declared:
        check_option("--kind", member.kind, KINDS)
    one_for_two = task.exclusive and source.width == 1 and len(classes.names) == 2
    if task.exclusive and is_votes(source, member.kind or source.kind):
        member, one_for_two = replace(member, kind=kind_of_votes(source, member, len(classes.names))), False
    else:
        member = replace(member, kind=find_kind(source, member, task.exclusive and not one_for_two))
    if one_for_two and not member.order and classes.known_positive is None:
        member = replace(member, order=(classes.names[1],))  # the labels will have to bear this out

    logits, columns, _ = read_member(source, replace(member, floor=-math.inf, ceiling=math.inf), layout)
    if member.kind == "labels" and task.exclusive:
        return replace(member, hit_rate=hit_rate_of(logits.argmax(1) == labels, len(classes.names)))
    if member.kind == "labels":
        return replace(member, hit_rate=hit_rate_of(((logits > 0) == labels)[labels >= 0], 2))
    if one_for_two:
        member = replace(member, order=(classes.names[columns[0]],), has_one_column=True)
        logits = logits[:, 1] * (2 * columns[0] - 1)  # as its own column has them
    floor, ceiling = limits_of(logits)
    return replace(member, floor=floor, ceiling=ceiling)


def kind_of_votes(source: Source, member: MemberLayout, classes: int) -> str:
    if source.kind == "top-k" and member.kind != "labels":
        return "top-k"
    if source.values.dtype != object and not member.kind and classes == 2 and len(np.unique(source.values)) > 3:
        refuse_ranks(source.values, member.name, source.origin)
        raise which_kind(f"{source.origin} has whole numbers, but no classes.", member.name, "percentages", "logits")
    return "labels"


def find_kind(source: Source, member: MemberLayout, exclusive: bool) -> str:
    """Return the kind that the user or the file states, unless the scores cannot be it, or else detect it."""
    values, stated = numbers_of(source, numeric=False), source.kind
    if member.declared:
        return member.kind
    if stated == "logits" and exclusive and are_probabilities(values):
        raise which_kind(f"{source.origin} is called logits, but sums to 1.", member.name, "probabilities", "logits")
    if stated:
        return stated
    if not is_whole(values):
        return detect(values, exclusive, member.name, source.origin)
    if probability_rows(values, exclusive).all():
        return "labels"

    # One column with decimal commas, such as 1,25, splits into two columns of whole numbers.
    is_bare_pair = source.width == 2 and not source.columns and source.rows.unit == "line"
    if is_bare_pair and np.ptp(values.sum(1)) and values.max() > 1:
        choices = {"their comma is a decimal mark": {"decimal": ","}, "not": {"kinds": {member.name: "logits"}}}
        raise Question(f"{source.origin} has pairs of whole numbers.", choices)  # type: ignore[arg-type]
    return detect(values, exclusive, member.name, source.origin)


def refuse_ranks(values: Array, name: str, origin: str) -> None:
    """Ask about scores that count the rows. They have no fixed scale, so a longer test set would raise them all."""
    if values.min() >= 0 and 1 < values.max() <= len(values) and abs(values.mean() - len(values) / 2) <= 0.5:
        message = f"{origin}: the scores of {name} are ranks. Divide them by the number of rows, in new files too."
        raise which_kind(message, name, "logits")


def detect(values: Floats, exclusive: bool, name: str, origin: str) -> str:
    """Return the one kind that these scores can be, or ask. If `exclusive`, the columns are all the classes."""
    low, high = values.min(), values.max()
    in_range = probability_rows(values, exclusive=False)
    if in_range.all() or (are_probabilities(values) if exclusive else in_range.mean() >= 0.9):
        return "probabilities"  # `convert` points out any row that is not
    if not exclusive:
        refuse_ranks(values, name, origin)
        if high <= 0 or (low >= 0 and high <= 100):  # logits of a lopsided member, or else another kind
            message = f"{origin}: the scores of {name} run from {low:g} to {high:g}."
            raise which_kind(message, name, "log-probabilities" if high <= 0 else "percentages", "logits")
        return "logits"

    if low >= 0 and probability_rows(values / 100).all():
        return "percentages"
    if high <= 0 and probability_rows(np.exp(values)).all():
        return "log-probabilities"
    totals = values.sum(1, dtype=np.float64)
    if low >= 0 and len(values) >= 3 and np.ptp(totals) < ROUNDING * min(totals.mean(), high - low):
        message = f"{origin}: every row sums to {totals.mean():.3g}, as summed probabilities or counts of votes do."
        raise which_kind(message, name, LINEAR, "logits")
    return "logits"
