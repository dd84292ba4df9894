"""Recognising a member that lists its likeliest classes, and its confidence in each."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import plain, top_columns
from ensemblelab.tool.readers.patterns import FEWEST_ROWS, is_whole
from ensemblelab.tool.readers.tables.target import Target


def top_classes(table: Source, cells: dict[str, Array], target: Target, classes: Collection[str]) -> Source | None:
    """Return the member, if these columns of a table, which go by their titles, are such a list."""
    as_labels = table.sheet.named("label")[:1]  # so timm and Hugging Face call the prediction
    for column in as_labels:
        if not np.array_equal(table.sheet.text(column), target.cells):
            cells = cells | {table.sheet.titles[column]: table.sheet.text(column)}
    titles = top_columns({title: title for title in cells}, [title for title in cells if not is_whole(cells[title])])
    if not titles:
        return None
    values = np.column_stack([cells[title] for title in titles])
    votes, confidences = np.hsplit(values, 2)
    if any(cells[title].dtype == object for title in titles[votes.shape[1] :]):
        return None
    confidences = np.nan_to_num(confidences.astype(np.float64))
    if (np.diff(confidences) > 0).any():  # the likeliest class comes first
        return None
    if not probability_rows(confidences, exclusive=False).all():
        if len(titles) > 2:
            raise InputError(f"{table.origin} lists its top classes with logits. Save them with probabilities.")
        return None
    if len(classes) <= len(titles) == 2 and not is_confidence(confidences[:, 0], votes[:, 0], titles[1]):
        return None
    return replace(table, values=values, columns=titles, kind="top-k", words={}, sheet=table.sheet.without(as_labels))


def is_confidence(scores: Array, predicted: Array, title: str) -> bool:
    """Tell whether a binary model's score is that of its predicted class, rather than of one fixed class."""
    ranges = pd.Series(scores).groupby(predicted).agg(["min", "max", "size"]).sort_values("min")
    is_thresholded = len(ranges) == 2 and ranges["max"].iloc[0] <= ranges["min"].iloc[1]  # the score decides the class
    if scores.min() >= 0.5:  # as a confidence always is
        return not (is_thresholded and ranges["size"].min() >= FEWEST_ROWS)
    return len(ranges) == 2 and not is_thresholded and bool(re.search("conf|predictionscore", plain(title)))
