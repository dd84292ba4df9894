"""New scores that come from each fold's model, and are to be averaged."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ensemblelab.core.arrays import Array, subsample
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.opening import which_axis
from ensemblelab.tool.readers.names import COUNTS_MODELS, shared_name, titles_output_of, without_fold
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.patterns import FEWEST_ROWS, find_distributions, scatter
from ensemblelab.tool.readers.tables.alignment import aligned_among_themselves
from ensemblelab.tool.readers.tables.source import Source
from ensemblelab.tool.scores.classes import has_named_columns
from ensemblelab.tool.scores.kinds import as_probabilities
from ensemblelab.tool.scores.layout import Layout, MemberLayout
from ensemblelab.tool.scores.rows import Rows

MOST_FOLDS = 20
CLOSE = 0.3  # folds differ by less than this share of what the fit's rows differ by


def folds_in_table(source: Source, member: MemberLayout, layout: Layout, options: Options) -> list[Source]:
    """Split the columns of a member that was fitted on one, unless they are its classes."""
    if source.width == 1 or not member.has_one_column or source.confidences is not None:
        return [source]
    if not all(map(str.isdecimal, source.columns)):
        if not titles_folds(source, member, layout, options):
            return [source]
        options = replace(options, member_axis=1)
    names_its_rows = source.rows.identified or bool(source.rows.keys)
    folds = folds_in_array(source.values, source.origin, member, layout, options, names_its_rows)
    if len(folds) == 1 and folds[0] is source.values:
        return [source]
    if len(folds[0]) != len(source.rows):  # each line of the file is a fold
        source = replace(source, rows=Rows(source.origin, np.arange(1, len(folds[0]) + 1), "column"), sheet=None)
    return [replace(source, values=fold[:, None], columns=[]) for fold in folds]


def titles_folds(source: Source, member: MemberLayout, layout: Layout, options: Options) -> bool:
    """Tell whether titled columns are folds, and not classes. Ask about others, such as the horizons F1 to F7."""
    titles, stem = source.columns, shared_name(source.columns)
    if len(set(titles)) == 1:
        return True
    if source.width == len(layout.classes.names):
        if member.kind == "logits" or has_named_columns(titles) or are_classes(source.values, member.kind):
            return False
    elif stem == "V" or COUNTS_MODELS.search(stem) or titles_output_of(stem, member.name):  # R writes V1, V2
        return True
    if options.member_axis is None:
        message = f"{source.origin} has the columns {listed(titles)}, but {member.name} was fitted on one."
        raise Question(message, {"they are its folds": {"member_axis": 1}})
    return True


def folds_in_array(
    values: Array, origin: str, member: MemberLayout, layout: Layout, options: Options, rows_first: bool = False
) -> list[Array]:
    """Split an array that has one axis more than the member's scores had in the fit."""
    classes = layout.classes.names
    if values.shape[2:] == (1,):
        values = values[..., 0]
    has_a_column_for_each = len(member.order) != 1 and member.kind != "labels" and len(classes) > 1
    if has_a_column_for_each and values.shape == (len(classes),):  # one row, without its axis
        if len(classes) == 2:  # or two rows of the positive class's score
            raise InputError(f"{origin} has the shape (2,). Give one row the shape (1, 2), or two rows (2, 1).")
        return [values[None]]
    if values.ndim == 1 or (values.ndim == 2 and not member.has_one_column):
        return [values]
    if options.member_axis is not None:
        return list(np.moveaxis(values, options.member_axis, 0))

    question = which_axis(origin, values.shape, "folds")
    if values.shape[1:] == (1,):  # a column, as Keras gives, unless it may be five folds of one row
        if member.flat and len(values) <= MOST_FOLDS and agree(values, member)[0]:
            raise question
        return [values]
    if values.shape[1:] == (len(classes),):
        if not (member.order_declared or are_classes(values, member.kind)):
            raise Question(
                question.cause, {"it has the classes": {"order": {member.name: classes}}, **question.choices}
            )
        return [values]
    axes = [1] if rows_first else axes_of_folds(values, member)
    if len(axes) != 1:
        raise question
    return list(np.moveaxis(values, axes[0], 0))


def are_classes(pair: Array, kind: str) -> bool:
    """Tell whether two columns complement each other, as two folds do not."""
    if kind == "logits":
        return np.allclose(pair.sum(1), 0, atol=1e-3) or not pair[:, 0].any()
    return bool(probability_rows(as_probabilities(pair, kind)).all())


def agree(values: Array, member: MemberLayout) -> Array:
    """Tell of each of those axes whether scores differ as little along it as the folds of one row do."""
    differences = scatter(values)
    return np.asarray(differences < CLOSE * (member.spread or np.fmax(*differences)))


def axes_of_folds(values: Array, member: MemberLayout) -> list[int]:
    """Return the axes that can hold folds, which agree better than examples do, and do not come in hundreds."""
    can_be_folds = agree(values, member)
    if not can_be_folds.any():
        differences = scatter(values)
        can_be_folds = ~(differences > 1.15 * differences[::-1])
        if max(values.shape[:2]) <= MOST_FOLDS:
            return []  # a slight lead proves nothing where either length would do
    return np.flatnonzero(can_be_folds & (np.array(values.shape[:2]) <= MOST_FOLDS)).tolist()


def mean_of_folds(folds: Sequence[Source], member: MemberLayout, layout: Layout, options: Options) -> Source:
    """Average the new scores of a member's folds: probabilities as probabilities, and logits as logits."""
    if len(folds) == 1:
        return folds[0]
    folds = aligned_among_themselves(folds, options)
    first, named = folds[0], listed(dict.fromkeys(fold.origin for fold in folds), 2)
    for fold in folds:
        lists_classes = member.kind == "labels" and fold.width == 1 and layout.classes.names != ["0", "1"]
        if lists_classes or fold.values.dtype == object or fold.width != first.width:
            raise InputError(f"The folds of {member.name} ({named}) cannot be averaged. Each needs the same scores.")
    values = np.stack([in_columns_of(first, fold) for fold in folds]).astype(np.float64)  # (folds, examples, columns)
    if first.width == 1 and find_distributions(values[..., 0].T) == [slice(0, len(folds))]:
        raise InputError(f"{named}: the columns sum to 1, but {member.name} was fitted on one. Its classes changed.")
    mean = values.mean(0)
    if member.kind == "log-probabilities":
        mean = np.logaddexp.reduce(values) - np.log(len(folds))
    if len(mean) >= FEWEST_ROWS and mean.all() and not values.any((1, 2)).all():
        raise InputError(f"One of the folds of {member.name} ({named}) is all zeros, as if never filled. Remove it.")
    are_stated = options.member_axis is not None and all(fold.origin == first.origin for fold in folds)
    if member.kind != "labels" and len(mean) >= FEWEST_ROWS and not are_stated:
        require_agreement(values[:, subsample(len(mean), 200)], folds, member)
    rows = replace(first.rows, origin=f"the mean of {len(folds)} folds ({named})")
    return replace(first, values=mean, rows=rows, columns=list(map(without_fold, first.columns)))


def require_agreement(values: Array, folds: Sequence[Source], member: MemberLayout) -> None:
    """Refuse folds of which some are far apart on most rows, both for this member and beside the closer ones."""
    values, pairs = np.nan_to_num(values, posinf=0, neginf=0), list(combinations(range(len(folds))[:MOST_FOLDS], 2))
    gaps = []
    for first, second in pairs:
        difference = values[first] - values[second]
        if difference.shape[1] > 1:  # a shift of all of a row's logits changes nothing
            difference -= difference.mean(1, keepdims=True)
        gaps.append(np.median(np.sqrt(np.square(difference).mean(1))))
    spread = max(member.spread or 0, np.median(values.std(1).mean(1)))
    # Two folds have no closer pair, so they must differ by more than unrelated rows do.
    limit = 1.5 * spread if len(folds) == 2 else max(CLOSE * spread, 5 * sorted(gaps)[len(gaps) // 4])
    if max(gaps) > limit + 20 * spread / values.shape[1] > 0:  # on a few hard rows, sound folds differ widely
        first, second = pairs[np.argmax(gaps)]
        raise InputError(
            f"Folds {first + 1} and {second + 1} of {member.name} ({folds[first].origin}, {folds[second].origin}) do "
            "not agree, as if one were flipped, on another scale, or a column of something else. Correct or remove "
            "it or, if both are right, average them yourself."
        )


def in_columns_of(first: Source, fold: Source) -> Array:
    """Return a fold's scores with its columns in the order of the first fold's."""
    wanted, own = (list(map(without_fold, source.columns)) for source in (first, fold))
    if fold.width == 1 or own == wanted:
        return fold.values
    if sorted(own) != sorted(wanted):
        raise InputError(f"{first.origin} and {fold.origin} are folds that differ in their columns. Save them alike.")
    return fold.values[:, list(map(own.index, wanted))]
