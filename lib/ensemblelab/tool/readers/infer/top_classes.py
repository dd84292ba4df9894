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
from ensemblelab.tool.readers.infer.column import Column
from ensemblelab.tool.readers.names import plain, top_columns
from ensemblelab.tool.readers.patterns import FEWEST_ROWS
from ensemblelab.tool.readers.tables.target import Target


def top_classes(table: Source, columns: list[Column], target: Target, classes: Collection[str]) -> Source | None:
    """Return the member, if these columns of a table are such a list."""
    cells, sheet = {column.title: column.cells for column in columns if not column.is_feature}, table.sheet
    for label in sheet.named("label"):  # so timm and Hugging Face call the prediction
        if not np.array_equal(sheet.text(label), target.cells):
            cells[sheet.titles[label]], sheet = sheet.text(label), sheet.without([label])
    titles = top_columns({title: title for title in cells}, {c.title for c in columns if not (c.is_whole or c.is_text)})
    if not titles or cells[titles[-1]].dtype == object:
        return None
    values = np.column_stack(list(map(cells.__getitem__, titles)))
    votes, scores = np.hsplit(values, 2)
    scores = np.nan_to_num(scores.astype(np.float64))
    are_probabilities, likeliest_first = probability_rows(scores, exclusive=False).all(), (np.diff(scores) <= 0).all()
    if likeliest_first and not are_probabilities and len(titles) > 2:
        raise InputError(f"{table.origin} lists its top classes with logits. Save them with probabilities.")
    is_binary = len(classes) <= len(titles) == 2
    if likeliest_first and are_probabilities and (not is_binary or is_confidence(scores[:, 0], votes[:, 0], titles[1])):
        return replace(table, values=values, columns=titles, kind="top-k", words={}, sheet=sheet)
    return None


def is_confidence(scores: Array, predicted: Array, title: str) -> bool:
    """Tell whether a binary model's score is that of its predicted class, rather than of one fixed class."""
    ranges = pd.Series(scores).groupby(predicted).agg(["min", "max", "size"]).sort_values("min")
    is_thresholded = len(ranges) == 2 and ranges["max"].iloc[0] <= ranges["min"].iloc[1]  # the score decides the class
    if scores.min() >= 0.5:  # as a confidence always is
        return not (is_thresholded and ranges["size"].min() >= FEWEST_ROWS)
    return len(ranges) == 2 and not is_thresholded and bool(re.search("conf|predictionscore", plain(title)))
