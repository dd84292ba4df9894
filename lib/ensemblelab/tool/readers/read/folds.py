"""New scores that come from each fold's model, and are to be averaged."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ensemblelab.core.arrays import Array, subsample
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.source import NO_SHEET, Source, which_axis
from ensemblelab.tool.readers.names import COUNTS_MODELS, is_generic, shared_name, without_fold
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.patterns import FEWEST_ROWS, scatter
from ensemblelab.tool.readers.tables.alignment import aligned_among_themselves
from ensemblelab.tool.readers.tables.rows import rows_of
from ensemblelab.tool.scores.classes import has_named_columns
from ensemblelab.tool.scores.kinds import as_probabilities
from ensemblelab.tool.scores.layout import Layout, MemberLayout

MOST_FOLDS = 20
CLOSE = 0.3  # folds differ by less than this share of what the fit's rows differ by


def folds_in(source: Source, member: MemberLayout, layout: Layout, options: Options) -> list[Source]:
    """Split scores that have one axis more than the member's had in the fit."""
    values, count = source.values, len(layout.classes.names)
    if values.shape[2:] == (1,):
        source = replace(source, values=values[..., 0])
    has_a_column_for_each = len(member.order) != 1 and member.kind != "labels" and count > 1
    if has_a_column_for_each and values.shape == (count,) and not source.sheet.titles:  # one row, without its axis
        if count == 2:  # or two rows of the positive class's score
            raise InputError(f"{source.origin} has the shape (2,). Give one row the shape (1, 2), or two rows (2, 1).")
        return [source.holding(values[None])]
    is_as_fitted = source.values.ndim < 3 - member.has_one_column or source.kind == "top-k"
    axis = None if is_as_fitted else axis_of_folds(source, member, layout, options.member_axis)
    if axis is None:
        return [source]
    if axis == 0 and len(source.sheet.lines) == len(values) != values.shape[1]:  # each line of a table is a fold
        source = replace(source, sheet=NO_SHEET)
    layers = replace(source, columns=source.columns if values.ndim == 3 else []).layers(axis)
    return [replace(layer, name=source.name) for layer in layers]


def axis_of_folds(source: Source, member: MemberLayout, layout: Layout, stated: int | None) -> int | None:
    """Return the axis that holds folds, which agree better than examples do, or None if the columns are classes."""
    values, titles, classes = source.values, source.columns, layout.classes.names
    differences = scatter(values)
    agree = differences < CLOSE * (member.spread or np.fmax(*differences))
    is_pair = values.shape[1:] == (len(classes),) and len(set(titles)) != 1  # of the two classes, or of two folds
    if is_pair and (has_named_columns(titles) or member.order_declared or are_classes(source, member.kind)):
        return None
    if stated is not None:
        return stated
    question = which_axis(source.origin, values.shape, "folds")
    if is_pair:
        raise Question(question.cause, {"it has the classes": {"order": {member.name: classes}}, **question.choices})
    if values.shape[1:] == (1,) and not (member.flat and agree[0] and len(values) <= MOST_FOLDS):
        return None  # Keras gives a column, but one whose rows agree may be five folds of one row

    if values.ndim == 2 and not all(map(str.isdecimal, titles)):
        stem = shared_name(titles)  # R writes V1, V2, but F1 to F7 may be horizons
        if len(set(titles)) == 1 or stem in ("V", member.name) or COUNTS_MODELS.search(stem) or is_generic(stem):
            return 1
        message = f"{source.origin} has the columns {listed(titles)}, but {member.name} was fitted on one."
        raise Question(message, {"they are its folds": {"member_axis": 1}})
    if source.sheet.origin == source.origin and rows_of(source.sheet, layout.tables).are_named:
        return 1  # a table's ids show that its lines are the rows
    # Where neither axis agrees well, only a length can rule one out: folds do not come in hundreds.
    is_short = np.array(values.shape[:2]) <= MOST_FOLDS
    possible = agree if agree.any() else ~is_short[::-1] & ~(differences > 1.15 * differences[::-1])
    axes = np.flatnonzero(possible & is_short)
    if len(axes) != 1 or values.shape[1:] == (1,):
        raise question
    return int(axes[0])


def are_classes(source: Source, kind: str) -> bool:
    """Tell whether two columns complement each other, as two folds do not."""
    pair = source.values
    if kind != "logits":
        return bool(probability_rows(as_probabilities(pair, kind)).all())
    is_titled = not all(map(str.isdecimal, source.columns))  # as logit_0 and logit_1 are
    run_opposite = len(pair) >= FEWEST_ROWS and 2 * pair.sum(1).std() < np.diff(pair).std()
    return is_titled or run_opposite or np.allclose(pair.sum(1), 0, atol=1e-3) or not pair[:, 0].any()


def mean_of_folds(folds: list[Source], member: MemberLayout, layout: Layout, options: Options) -> Source:
    """Average the new scores of a member's folds: probabilities as probabilities, and logits as logits."""
    if len(folds) == 1:
        return folds[0]
    folds, arrays = aligned_among_themselves(folds, options), []
    first, origin = folds[0], f"the mean of {len(folds)} folds ({listed((fold.origin for fold in folds), 2)})"
    titles = list(map(without_fold, first.columns))
    for fold in folds:
        own = list(map(without_fold, fold.columns)) if first.width > 1 else titles
        lists_classes = member.kind == "top-k" or (
            member.kind == "labels" and fold.width == 1 and layout.classes.names != ["0", "1"]
        )
        if lists_classes or fold.values.dtype == object or fold.width != first.width or sorted(own) != sorted(titles):
            raise InputError(f"{member.name} cannot be {origin}. Each needs scores, in the same columns.")
        arrays.append(fold.values if own == titles else fold.values[:, list(map(own.index, titles))])
    values = np.stack(arrays, dtype=np.float64)  # (folds, examples, columns)
    if member.kind != "labels" and len(first.rows) >= FEWEST_ROWS:
        are_stated = options.member_axis is not None and all(fold.axis is not None for fold in folds)
        require_agreement(values[:MOST_FOLDS, subsample(len(first.rows), 200)], member, origin, are_stated)
    mean = np.logaddexp.reduce(values) - np.log(len(folds)) if member.kind == "log-probabilities" else values.mean(0)
    return replace(first, values=mean, origin=origin, rows=replace(first.rows, origin=origin), columns=titles)


def require_agreement(values: Array, member: MemberLayout, origin: str, are_stated: bool) -> None:
    """Refuse folds of which some are far apart on most rows, both for this member and beside the closer ones."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    if values.shape[2] == 1 and probability_rows(values[..., 0].T).all():
        raise InputError(f"{member.name} cannot be {origin}: they sum to 1, as classes do.")
    if values.sum(0).all() and not values.any((1, 2)).all():
        raise InputError(f"{member.name} cannot be {origin}: one is all zeros, as if never filled. Remove it.")
    if values.shape[2] > 1:
        values -= values.mean(2, keepdims=True)  # a shift of all of a row's logits changes nothing
    gaps = sorted(np.median(np.sqrt(np.square(one - other).mean(1))) for one, other in combinations(values, 2))
    spread = max(member.spread or 0, np.median(values.std(1).mean(1)))
    # Two folds have no closer pair, so they must differ by more than unrelated rows do.
    limit = 1.5 * spread if len(gaps) == 1 else max(CLOSE * spread, 5 * gaps[len(gaps) // 4])
    # On a few hard rows, sound folds differ widely.
    if gaps[-1] > limit + 20 * spread / values.shape[1] > 0 and not are_stated:
        raise InputError(
            f"{member.name} cannot be {origin}: they do not agree, as if one were flipped, on another scale, or a "
            "column of something else. Correct or remove it or, if all are right, average them yourself."
        )
