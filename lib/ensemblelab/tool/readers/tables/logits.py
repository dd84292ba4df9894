"""One member's scores as logits, by its layout. No row's result depends on another row."""

from typing import NamedTuple

import numpy as np

from ensemblelab.core.arrays import Array, Floats, Integers
from ensemblelab.core.errors import InputError, Question
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.sheet import as_text
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.patterns import is_whole
from ensemblelab.tool.scores import kinds
from ensemblelab.tool.scores.classes import Classes, has_named_columns
from ensemblelab.tool.scores.layout import Layout, MemberLayout
from ensemblelab.tool.scores.odds import two_classes


class MemberLogits(NamedTuple):
    """A member as it was read."""

    logits: Floats  # in the classes' order
    columns: list[int]  # the class that each of its columns was taken for
    matched: str  # how


def read_member(source: Source, member: MemberLayout, layout: Layout) -> MemberLogits:
    """Turn a member's scores into logits, or leave them as numbers in a regression."""
    task, classes = layout.task, layout.classes
    if task.numeric:
        return MemberLogits(numbers_of(source, numeric=True)[:, 0], [], "")
    if source.kind == "top-k" or (task.exclusive and member.kind in ("labels", "top-k") and source.width == 1):
        return read_votes(source, member, classes)

    values = numbers_of(source, numeric=False)
    one_for_two = task.exclusive and source.width == 1 and len(classes.names) == 2  # a binary model's one column
    exclusive = task.exclusive and not one_for_two  # otherwise each column is a yes-or-no score of its own
    columns, matched = classes_of_columns(source, member, classes, one_for_two)
    if columns != sorted(columns):
        values = values[:, np.argsort(columns)]
    if member.kind == "labels":
        return MemberLogits(vote_logits(values, source, member, exclusive), columns, matched)
    logits = kinds.convert(values, member.kind, exclusive, member.name, source.place)
    logits = kinds.made_finite(logits, member.floor, member.ceiling, exclusive and member.kind == "logits")
    if one_for_two:
        logits = two_classes(logits[:, 0] if columns == [1] else -logits[:, 0])
    return MemberLogits(logits, columns, matched)


def classes_of_columns(
    source: Source, member: MemberLayout, classes: Classes, one_for_two: bool
) -> tuple[list[int], str]:
    """Return the class that each column scores: as the user said, as its title says, or as it was in the fit."""
    named = classes.named_in("".join(source.columns)) if one_for_two else None
    names_classes = named is not None or (
        source.width > 1 and member.order_declared and has_named_columns(source.columns)
    )
    has_new_titles = names_classes and member.titles != tuple(source.columns)  # of which the user has not spoken
    if member.order_declared and len(member.order) == source.width and not has_new_titles:
        return classes.positions_of(member.order, 1 if one_for_two else len(classes.names)), "as stated"
    if member.order_declared and not has_new_titles:
        raise InputError(f"--order needs a class for each of the {source.width} columns of {source.origin}.")
    if len(classes.names) == 1 == source.width:  # a multi-label task with one label
        return [0], f"for {classes.names[0]}"
    if not one_for_two:
        order, matched = classes.columns_of(source.origin, source.columns, source.width)
        return np.argsort(order).tolist(), matched
    if named is not None:
        return [named], f"for {classes.names[named]}, by name"
    scored = classes.names.index(member.order[0]) if len(member.order) == 1 else classes.known_positive
    if scored is None:
        raise which_class(member.name, classes)
    return [scored], f"for {classes.names[scored]}"


def which_class(name: str, classes: Classes) -> Question:
    choices = {f"it is the score of {scored}": {"positive": scored} for scored in classes.names}
    return Question(f"{name} has one column, and does not say which class is positive.", choices)


def read_votes(source: Source, member: MemberLayout, classes: Classes) -> MemberLogits:
    """Read predicted classes, and any confidences that follow them."""
    count, (votes, confidences) = len(classes.names), np.array_split(source.values, 2, axis=1)
    is_reordered = member.order_declared and not member.has_one_column
    columns = classes.positions_of(member.order, count) if is_reordered else list(range(count))

    def codes_of(cells: Array) -> Integers:
        written = as_text(cells.astype(int) if cells.dtype == bool else cells)
        return np.take(columns, classes.encode(written, source.place))

    if member.kind != "labels":
        if not confidences.size:
            raise InputError(f"{source.origin} has one column, but {member.name} has classes and confidences.")
        logits = kinds.top_k_logits(np.column_stack(list(map(codes_of, votes.T))), confidences, count)
        logits = kinds.made_finite(logits, member.floor, member.ceiling)
        return MemberLogits(logits, columns, "by value, with their confidences")
    if count == 2 and not is_whole(votes) and probability_rows(votes, exclusive=False).all():
        # The mean of several folds' votes is the share of them that voted 1.
        shares = np.hstack([1 - votes, votes])[:, codes_of(np.arange(2)).argsort()]
    else:
        shares = 1.0 * (codes_of(votes[:, 0])[:, None] == np.arange(count))
    return MemberLogits(vote_logits(shares, source, member, exclusive=True), columns, "by value")


def vote_logits(shares: Floats, source: Source, member: MemberLayout, exclusive: bool) -> Floats:
    """Give each vote the member's hit rate as its probability. `shares` are those of the votes that each column got."""
    are_votes = probability_rows(shares, exclusive)
    if not are_votes.all():
        raise InputError(f"{source.place(are_votes.argmin())} has scores, but votes are expected of {member.name}.")
    shares, rate = shares.astype(np.float64), member.hit_rate or kinds.UNMEASURED_HIT_RATE
    others = shares.shape[1] - 1 if exclusive else 1
    chances = rate * shares + (1 - rate) * (1 - shares) / others
    return kinds.convert(chances, "probabilities", exclusive, member.name, source.place)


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
