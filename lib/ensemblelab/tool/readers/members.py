"""One member's scores as logits, with an account of how they were read."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from ensemblelab.core.arrays import Array, Floats, Integers, two_classes
from ensemblelab.core.errors import InputError, Question, check_option
from ensemblelab.core.probabilities import ZERO, are_probabilities, probability_rows
from ensemblelab.tool.readers.association import standardised
from ensemblelab.tool.readers.patterns import is_whole
from ensemblelab.tool.readers.sheet import as_text
from ensemblelab.tool.readers.tables import Source
from ensemblelab.tool.scores import kinds
from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.problem import MemberSchema, Schema


class MemberLogits(NamedTuple):
    """A member as it was read."""

    member: MemberSchema  # with what was found out about it
    logits: Floats  # in the classes' order
    columns: list[int]  # the class that each of its columns was taken for
    matched: str  # how


def is_votes(source: Source, kind: str | None) -> bool:
    """Tell whether a member's cells are predicted classes."""
    if source.values.dtype == object:
        return True
    return source.width == 1 and (kind == "labels" if kind else is_whole(source.values))


def read_member(source: Source, member: MemberSchema, schema: Schema, labels: Array | None = None) -> MemberLogits:
    """Turn a member's scores into logits.

    A fit gives `labels`, and measures the member's floor or hit rate. New rows use what was measured then.
    """
    task, classes = schema.task, schema.classes
    if task.numeric:
        return MemberLogits(replace(member, kind="values"), numbers_of(source, numeric=True)[:, 0], [], "")
    if member.declared:
        check_option("--kind", member.kind, kinds.KINDS)
    if task.exclusive and is_votes(source, member.kind or source.kind):
        return read_votes(source, member, classes, labels)

    values = numbers_of(source, numeric=False)
    # The logits of two classes move against each other, and those of two folds together.
    if member.has_one_column and member.kind == "logits" and source.width == 2 and rise_together(values):
        raise InputError(f"{source.origin} has two columns that look like folds of {member.name}. Average them.")
    one_for_two = task.exclusive and source.width == 1 and len(classes.names) == 2  # a binary model's one column
    exclusive = task.exclusive and not one_for_two  # otherwise each column is a yes-or-no score of its own
    columns, matched = classes_of_columns(source, member, classes, one_for_two)
    if columns != sorted(columns):
        values = values[:, np.argsort(columns)]
    member = replace(member, kind=find_kind(source, values, member, exclusive))
    if member.kind == "labels" and exclusive:  # one-hot rows
        return with_hit_rate(values.argmax(1), member, columns, labels, matched)
    if member.kind == "labels":  # a 0 or a 1 for each label
        if labels is not None:
            member = replace(member, hit_rate=kinds.hit_rate_of((values == labels)[labels >= 0], 2))
        return MemberLogits(member, logit(member.hit_rate or 1 - ZERO) * (2 * values - 1), columns, matched)

    logits = kinds.convert(values, member.kind, exclusive, member.name, source.place)
    member, logits = with_floor(member, logits, labels, exclusive and member.kind == "logits")
    if one_for_two:
        logits = two_classes(logits[:, 0] if columns == [1] else -logits[:, 0])
        member = replace(member, order=(classes.names[columns[0]],))
    return MemberLogits(member, logits, columns, matched)


def rise_together(pair: Floats) -> bool:
    return len(pair) >= 20 and bool(standardised(pair.clip(-100, 100)).prod(1).mean() > 0.5)


def with_floor(
    member: MemberSchema, logits: Floats, labels: Array | None, unnormalised: bool = False
) -> tuple[MemberSchema, Floats]:
    """Replace infinite logits by the member's floor and ceiling, which a fit measures first."""
    if labels is not None:
        floor, ceiling = kinds.limits_of(logits)
        member = replace(member, floor=floor, ceiling=ceiling)
    return member, kinds.made_finite(logits, member.floor, member.ceiling, unnormalised)


def classes_of_columns(
    source: Source, member: MemberSchema, classes: Classes, one_for_two: bool
) -> tuple[list[int], str]:
    """Return the class that each column scores: as the user said, as its title says, or by convention."""
    if member.order_declared:
        if len(member.order) != source.width:
            raise InputError(f"--order needs a class for each of the {source.width} columns of {source.origin}.")
        return classes.positions_of(member.order, 1 if one_for_two else len(classes.names)), "as stated"
    if len(classes.names) == 1 == source.width:  # a multi-label task with one label
        return [0], f"for {classes.names[0]}"
    if not one_for_two:
        order, matched = classes.columns_of(source.origin, source.columns, source.width)
        return np.argsort(order).tolist(), matched
    named = classes.named_in(source.columns[0]) if source.columns else None
    if named is not None:
        return [named], f"for {classes.names[named]}, by name"
    scored = classes.names.index(member.order[0]) if member.order else classes.known_positive
    if scored is None:
        scored = 1  # the labels will have to bear this out
    return [scored], f"for {classes.names[scored]}"


def read_votes(source: Source, member: MemberSchema, classes: Classes, labels: Array | None) -> MemberLogits:
    """Read predicted classes, with or without their confidences."""
    count, votes = len(classes.names), source.values
    if votes.dtype == bool:
        votes = votes.astype(int)
    if votes.dtype != object and not member.kind and count == 2 and len(np.unique(votes)) > 3:
        message = f"{source.origin} has whole numbers, but no classes."
        raise kinds.which_kind(message, member.name, "percentages", "logits")
    codes = np.column_stack([classes.encode(as_text(column), source.place) for column in votes.T])
    columns = classes.positions_of(member.order, count) if member.order_declared else list(range(count))
    codes = np.array(columns)[codes]
    if source.confidences is None or member.kind == "labels":
        return with_hit_rate(codes[:, 0], member, columns, labels, "by value")
    member, logits = with_floor(member, kinds.top_k_logits(codes, source.confidences, count), labels)
    return MemberLogits(replace(member, kind="top-k"), logits, columns, "by value, with their confidences")


def with_hit_rate(
    votes: Integers, member: MemberSchema, columns: list[int], labels: Array | None, matched: str
) -> MemberLogits:
    """Give each vote the member's hit rate as its probability, which a fit measures first."""
    rate = member.hit_rate if labels is None else kinds.hit_rate_of(votes == labels, len(columns))
    confidences = np.full((len(votes), 1), rate or kinds.UNMEASURED_HIT_RATE)
    logits = kinds.top_k_logits(votes[:, None], confidences, len(columns))
    return MemberLogits(replace(member, kind="labels", hit_rate=rate), logits, columns, matched)


def numbers_of(source: Source, numeric: bool) -> Floats:
    if source.values.dtype == object:
        raise InputError(f"{source.place(0)} has the text {source.values[0, 0]!r}, but numbers are expected.")
    if numeric and source.width > 1:
        raise InputError(f"{source.origin} has {source.width} columns; a regression member has one.")
    values = source.values.astype(np.result_type(source.values.dtype, np.float32), copy=False)
    unusable = ~np.isfinite(values) if numeric else np.isnan(values)  # an infinite logit is a probability of 0 or 1
    if unusable.any():
        row, column = np.argwhere(unusable)[0]
        title = source.columns[column] if source.columns else int(column + 1)
        raise InputError(f"{source.place(row)}: the score in column {title!r} is {values[row, column]} or blank.")
    return values


def find_kind(source: Source, values: Floats, member: MemberSchema, exclusive: bool) -> str:
    """Return the kind that the user, the fit or the file states, unless the scores cannot be it, or else detect it."""
    valid, stated = probability_rows(values, exclusive), member.kind or source.kind
    are_votes = valid.all() and is_whole(values)
    if stated == "labels" and not are_votes:
        raise InputError(f"{source.origin} has scores, but the votes 0 and 1 are expected of {member.name}.")
    if member.declared:
        return member.kind
    if member.kind == "probabilities" and not valid.any():
        raise InputError(f"{source.place(0)}: {member.name} was fitted on probabilities, and these are not.")
    if stated == "logits" and valid.any() and are_probabilities(values, exclusive):
        if member.kind and (exclusive or not source.kind):
            message = f"{source.origin} holds probabilities, but {member.name} was fitted on logits. Save logits."
            raise InputError(message)
        if exclusive:
            message = f"{source.origin} is called logits, but sums to 1."
            raise kinds.which_kind(message, member.name, "probabilities", "logits")
    if stated:
        return stated

    # One column with decimal commas, such as 1,25, splits into two columns of whole numbers.
    is_bare_pair = source.width == 2 and not source.columns and source.rows.unit == "line"
    if is_bare_pair and is_whole(values) and np.ptp(values.sum(1)) and values.max() > 1:
        answers = {"their comma is a decimal mark": {"decimal": ","}, "not": {"kinds": {member.name: "logits"}}}
        raise Question(f"{source.origin} has pairs of whole numbers.", answers)  # type: ignore[arg-type]
    return "labels" if are_votes else kinds.detect(values, exclusive, member.name, source.origin)
