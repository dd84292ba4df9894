"""Folds that each hold other rows of one member, as out-of-fold scores in a_fold0.csv and a_fold1.csv do."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ensemblelab.core.arrays import Integers
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import FOLD_NAMES, LABEL_NAMES, stem, without_fold
from ensemblelab.tool.readers.options import Options, stated_for
from ensemblelab.tool.readers.tables.joins import which_join
from ensemblelab.tool.readers.tables.rows import rows_of, without_last
from ensemblelab.tool.readers.tables.target import Target


def with_folds_concatenated(
    sources: list[Source], options: Options, target: Target | None, labels_inside: bool = False
) -> list[Source]:
    """Replace each set of folds that hold different rows by one source, which is named without the fold."""
    sets, kept = defaultdict(list), {}
    for source in sources:
        form = np.shape(source.values)[1:], *source.sheet.columns, *source.sheet.titles.values()
        own_name = stem(source.path) if source.path and "/" in source.name else source.name  # without any folders
        sets[without_fold(own_name), without_fold(source.origin), form].append(source)
        kept[id(source)] = source
    for (own_name, *_), folds in sets.items():
        folds.sort(key=lambda fold: list(map(int, re.findall(r"\d+", fold.origin))))  # fold2 before fold10
        name, *parents = filter(None, [own_name, *map(without_fold, folds[0].parents), "scores"])  # a/fold0.csv is a's
        if (order := order_of_parts(folds, name, options, target, labels_inside)) is not None:
            kept[id(folds[0])] = replace(concatenated(folds, order), name=name, parents=tuple(parents))
            for fold in folds[1:]:
                del kept[id(fold)]
    return list(kept.values())


def order_of_parts(
    folds: list[Source], name: str, options: Options, target: Target | None, labels_inside: bool
) -> Integers | None:
    """Return the order in which to take the concatenated rows, or None if the folds hold the same examples."""
    if folds[0].origin == folds[-1].origin:
        return None
    first, second, known = folds[0].sheet, folds[1].sheet, options.added_to()
    rows, other_rows = (rows_of(without_last(sheet, known), known) for sheet in (first, second))
    lengths = [len(fold.sheet.lines) for fold in folds]
    as_they_come = np.arange(sum(lengths))
    if rows.ids is not None and not rows.index.isin(other_rows.index).any():
        return as_they_come  # they have different ids
    for column in first.named(*options.label_columns or LABEL_NAMES)[:1]:
        if labels_inside and not rows.identified and not np.array_equal(first.text(column), second.text(column)):
            return as_they_come  # they bring their own labels, and those differ
    if not target or sum(lengths) != len(target.rows):
        return None

    # Together they are as long as the labels, but they have no ids.
    if stated_for(name, options.join) or rows.keys.keys() & target.rows.keys:
        return as_they_come
    for numbers in map(target.sheet.numbers, target.sheet.named(*FOLD_NAMES)):
        if np.unique(numbers, return_counts=True)[1].tolist() == lengths:
            return numbers.argsort(kind="stable").argsort()  # each label's place once the labels are sorted by fold
    raise which_join(
        f"The folds of {name} have no ids, so they cannot be put in the order of {target.rows.origin}. "
        "Save them with ids, give the labels a fold column, or concatenate them yourself.",
        name,
        "position",
    )


def concatenated(folds: list[Source], order: Integers) -> Source:
    """Put the folds' rows one below another, and then into this order."""
    first, sheets, origin = folds[0], [fold.sheet for fold in folds], f"{folds[0].origin} to {folds[-1].origin}"
    columns = {c: np.concatenate([sheet.columns[c] for sheet in sheets]) for c in first.sheet.columns}
    lines = np.concatenate([sheet.lines.astype(str) + f" of {sheet.origin}" for sheet in sheets])  # line 7 of a_f1.csv
    values = None if first.values is None else np.concatenate([fold.values for fold in folds])[order]
    sheet = replace(first.sheet, origin=origin, columns=columns, lines=lines).take(order)
    return replace(first, origin=origin, sheet=sheet, values=values)
