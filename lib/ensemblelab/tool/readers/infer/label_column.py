"""Choosing the labels among several columns, such as those of a competition's train.csv.

A title alone is not enough: the diamonds data have the sizes x, y and z, and the labels are the price.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Floats, subsample
from ensemblelab.tool.readers.checks.association import standardised
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import LABEL_NAMES, VAGUE_LABEL_NAMES
from ensemblelab.tool.readers.patterns import find_distributions
from ensemblelab.tool.readers.tables.target import Target, which_labels

MOST_SCORES = 2_000_000  # that are examined
NOISE = 10  # divided by the number of rows, this is a fit that chance gives about once in a thousand times
STRONG_FIT = 0.25  # a column that the scores fit this well casts doubt on one that has only its title
OFF_SCALE = -2  # even random guesses on the right scale have a fit of −1


def choose_labels(target: Target, tables: Sequence[Source]) -> list[int]:
    """Return the columns of labels that the aligned tables' titles and scores bear out, or else ask."""
    widest = max(table.width for table in tables)
    rows = subsample(len(target.rows), max(200, MOST_SCORES // (1 + widest * len(tables))))
    sheet = target.sheet.take(rows)
    scores, titles = own_scores(sheet, [table.take(rows) for table in tables])
    titled = sheet.named(*titles)  # as the members' columns are
    if len(target.columns) > 1:  # several columns of 0 and 1: are they all labels, or a label and some features?
        has_a_score_for_each = widest >= len(target.columns) and not find_distributions(scores)
        if len(titled) > 1 or target.is_one_hot or (has_a_score_for_each and not titled):
            return target.columns

    fits = {c: fit(sheet, c, scores, widest) for c in target.candidates}
    ranked = sorted(fits, key=lambda c: -fits[c])
    fitting = [c for c in ranked if fits[c] > NOISE / len(scores)]
    vague = [c for c in ranked if c in sheet.named(*VAGUE_LABEL_NAMES) and c not in titled]
    claimed = [c for c in ranked if c in titled + sheet.named(*LABEL_NAMES) and c not in vague] or vague
    chosen = [c for c in claimed if c in fitting] or claimed
    if len(chosen) != 1:
        raise which_labels(sheet, ranked)

    # Scores often fit a strong feature better than they fit the labels. So a telling title is doubted only if its
    # column hardly fits at all. A y is telling too, unless it may be a coordinate.
    own, best = fits[chosen[0]], fits[ranked[0]]
    is_plain_y = chosen == sheet.named("y") and not sheet.named("x", "z")
    least = best if chosen[0] in vague and not is_plain_y else best / 50
    if fitting and own < least and (best > STRONG_FIT or own < OFF_SCALE):
        raise which_labels(sheet, ranked)
    return chosen


def own_scores(labels: Sheet, tables: Sequence[Source]) -> tuple[Floats, set[str]]:
    """Return the tables' numbers and titles, without the columns that are copies from the labels' file."""
    columns, titles = [np.zeros(len(labels.lines))], []  # voters bring no numbers
    for table in tables:
        for title, cells in zip(table.columns or [""] * table.width, table.values.T, strict=True):
            namesakes = [labels.numbers(c) for c in labels.named(title) if not labels.is_text(c)]
            if not any(np.allclose(cells, namesake, equal_nan=True) for namesake in namesakes):
                columns.append(cells)
                titles.append(title)
        for title, votes in table.words.items():
            titles += [title for c in labels.named(title) if not np.array_equal(votes, labels.text(c))]
    return np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0), set(filter(None, titles))


def fit(sheet: Sheet, column: int, scores: Floats, widest: int) -> float:
    """Return the share of a column's variance that the best scores explain, as its classes' or as it stands."""
    codes, values = pd.factorize(sheet.columns[column])
    if len(values) <= max(2, widest):
        classes = standardised(1.0 * (codes[:, None] == np.arange(len(values))))
        may_score_classes = (scores.min(0) < 0) | (scores.max(0) <= 1)  # prices are neither logits nor probabilities
        correlations = classes.T @ standardised(scores[:, may_score_classes]) / len(scores)
        return float((correlations**2).max(1).mean())
    numbers = sheet.numbers_or_none(column)
    if numbers is None:
        return -np.inf
    return float(1 - np.nanmean((scores - numbers[:, None]) ** 2, 0).min() / np.nanvar(numbers))
