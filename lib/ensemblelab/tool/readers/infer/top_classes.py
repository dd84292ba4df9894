"""Recognising a member that lists its likeliest classes, and its confidence in each."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.sheet import as_text
from ensemblelab.tool.readers.infer.tables import Evidence
from ensemblelab.tool.readers.names import CONFIDENCE, lists_classes, plain
from ensemblelab.tool.readers.patterns import FEWEST_ROWS
from ensemblelab.tool.readers.tables.source import Source
from ensemblelab.tool.scores.classes import Texts


def top_classes(table: Source, columns: list[int], whole: Collection[int], evidence: Evidence) -> Source | None:
    """Return the member, if these columns are such a list. They go by position, with those of text last."""
    if not table.columns:
        return None
    titles, cells = [*table.columns, *table.words], [*table.values.T, *table.words.values()]
    scores = []
    lists: dict[str, dict[str, Texts]] = defaultdict(dict)  # index_0, index_1 and label_0, label_1 may each be one
    for column in columns:
        title = titles[column]
        if column < table.width and (column not in whole or CONFIDENCE.search(title)):
            scores.append(column)
        elif lists_classes(title):
            lists[plain(title).rstrip("0123456789")][title] = as_text(cells[column])
    if table.sheet and table.label in table.sheet.named("label"):  # so timm and Hugging Face call the prediction
        predicted = table.sheet.text(table.label)
        if not np.array_equal(predicted, evidence.target.cells):
            lists[""], table = {table.sheet.titles[table.label]: predicted}, replace(table, label=None)

    scores.sort()
    classes = next((own for own in lists.values() if len(own) == len(scores)), None)
    if classes is None:
        return None
    confidences, values = table.values[:, scores], np.column_stack(list(classes.values()))
    if (np.diff(confidences) > 0).any():  # the likeliest class comes first
        return None
    if not probability_rows(np.nan_to_num(confidences), exclusive=False).all():
        if len(scores) > 1:
            raise InputError(f"{table.origin} lists its top classes with logits. Save them with probabilities.")
        return None
    may_be_one_class = len(evidence.classes) <= 2 and len(scores) == 1
    if may_be_one_class and not is_confidence(confidences[:, 0], values[:, 0], titles[scores[0]]):
        return None
    return replace(table, values=values, columns=[*classes, *np.take(titles, scores).tolist()], confidences=confidences)


def is_confidence(scores: Array, predicted: Texts, title: str) -> bool:
    """Tell whether a binary model's score is that of its predicted class, rather than of one fixed class."""
    ranges = pd.Series(scores).groupby(predicted).agg(["min", "max", "size"]).sort_values("min")
    is_thresholded = len(ranges) == 2 and ranges["max"].iloc[0] <= ranges["min"].iloc[1]  # the score decides the class
    if scores.min() >= 0.5:  # as a confidence always is
        return not (is_thresholded and ranges["size"].min() >= FEWEST_ROWS)
    return len(ranges) == 2 and not is_thresholded and bool(re.search("conf|predictionscore", plain(title)))
