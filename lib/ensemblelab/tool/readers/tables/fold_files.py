"""Folds that each hold other rows of one member, as out-of-fold scores in a_fold0.csv and a_fold1.csv do."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Integers
from ensemblelab.tool.readers.files.formats import explained
from ensemblelab.tool.readers.files.opening import Saved, side_table
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import CLASS_KEYS, FOLD_NAMES, LABEL_NAMES, plain, stem, without_fold
from ensemblelab.tool.readers.options import Options, stated_for
from ensemblelab.tool.readers.tables.joins import which_join
from ensemblelab.tool.readers.tables.rows import last_column, rows_by_title
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.rows import Rows


def with_folds_concatenated(
    files: list[Saved], options: Options, target: Target | None, labels_inside: bool = False
) -> list[Saved]:
    """Replace each set of folds that hold different rows by one file, which is named without the fold."""
    sets = defaultdict(list)
    for file in files:
        if not file.path:
            return files
        parts = map(without_fold, (*file.path.absolute().parent.parts, stem(file.path)))
        sets[Path(*parts), file.name, tuple(file.titles)].append(file)
    replacements: dict[str, Saved | None] = {}
    for (path, *_), folds in sets.items():
        if len({file.origin for file in folds}) == 1:
            continue
        folds.sort(key=lambda file: list(map(int, re.findall(r"\d+", file.origin))))  # fold2 before fold10
        first = Path(folds[0].origin)
        with explained(first):
            order = order_of_parts(folds, path.name, options, target, labels_inside)
            if order is not None:
                replacements |= {file.origin: None for file in folds}
                replacements[str(first)] = concatenated(folds, order)._replace(path=Path(f"{path}{first.suffix}"))
    return list(filter(None, (replacements.get(file.origin, file) for file in files)))


def described(file: Saved, options: Options) -> tuple[Sheet | None, Rows]:
    """Return what a file says of its rows."""
    known, content = options.added_to(), file.content
    if isinstance(content, Sheet):
        return content, rows_by_title(content, known, last_column(content, known))
    if side := side_table(content, file.origin, options):
        return side, rows_by_title(side, known, side.named("groups"))
    return None, Rows(file.origin, np.arange(max(map(len, filter(np.ndim, content.values())))))


def order_of_parts(
    folds: Sequence[Saved], name: str, options: Options, target: Target | None, labels_inside: bool
) -> Integers | None:
    """Return the order in which to take the concatenated rows, or None if the files hold the same examples."""
    (first, second, *_), rows = zip(*(described(file, options) for file in folds), strict=True)
    lengths = list(map(len, rows))
    as_they_come = np.arange(sum(lengths))
    if rows[0].ids is not None and not rows[0].index.isin(rows[1].index).any():
        return as_they_come  # they have different ids
    if labels_inside and first and not rows[0].identified:
        for column in first.named(*options.label_columns or LABEL_NAMES)[:1]:
            if not np.array_equal(first.text(column), second.text(column)):
                return as_they_come  # they bring their own labels, and those differ
    if not target or sum(lengths) != len(target.rows):
        return None

    # Together they are as long as the labels, but they have no ids.
    if stated_for(name, options.join) or rows[0].keys.keys() & target.rows.keys:
        return as_they_come
    for column in target.sheet.named(*FOLD_NAMES):
        numbers = target.sheet.numbers(column)
        if np.unique(numbers, return_counts=True)[1].tolist() == lengths:
            return numbers.argsort(kind="stable").argsort()  # each label's place once the labels are sorted by fold
    raise which_join(
        f"The folds of {name} have no ids, so they cannot be put in the order of {target.rows.origin}. "
        "Save them with ids, give the labels a fold column, or concatenate them yourself.",
        name,
        "position",
    )


def concatenated(folds: Sequence[Saved], order: Integers) -> Saved:
    """Put the folds' rows one below another, and then into this order."""
    first, origin = folds[0], f"{folds[0].origin} to {folds[-1].origin}"
    parts: list[Any] = [file.content for file in folds]
    if not isinstance(first.content, Sheet):
        arrays = dict(first.content)
        for key in first.content:
            if plain(key) not in CLASS_KEYS:
                arrays[key] = np.concatenate([part[key] for part in parts])[order]
        return first._replace(content=arrays, origin=origin)
    # A message will say "line 7 of val/a_fold1.csv".
    frame = pd.concat(part.frame.set_axis(part.frame.index.astype(str) + f" of {part.origin}") for part in parts)
    columns = {column: frame[column].to_numpy() for column in first.content.columns}
    sheet = replace(first.content, origin=origin, columns=columns, lines=frame.index.to_numpy())
    return first._replace(content=sheet.take(order), origin=origin)
