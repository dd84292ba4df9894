"""A table or an array as a block of candidate scores, before anything is known of its columns."""

from dataclasses import replace
from itertools import filterfalse

import numpy as np

from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.files.source import Source, which_axis
from ensemblelab.tool.readers.infer.rows import find_rows
from ensemblelab.tool.readers.names import is_label_or_score
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.rows import located, rows_of
from ensemblelab.tool.readers.tables.target import Target, titled_labels


def tables_in(source: Source, target: Target, options: Options) -> list[Source]:
    """Return a table, an array, or each member of a stacked array. The labels show which axis has the examples."""
    if source.values is None:
        return [from_sheet(source, target, options)]
    shape, layers = source.values.shape, [source]
    axes = [1 - axis for axis, length in enumerate(shape[:2]) if length == len(target.rows)]
    if options.member_axis is not None and (len(shape) == 3 or len(axes) == 2):
        layers = source.layers(options.member_axis)
    elif len(shape) == 3 or axes == [0]:
        if len(axes) != 1:
            raise which_axis(source.origin, shape, "members")
        layers = source.layers(axes[0])
    return [from_array(layer, options) for layer in layers]


def from_array(source: Source, options: Options) -> Source:
    table = located(replace(source, flat=source.values.ndim == 1), rows_of(source.sheet, options.added_to()))
    if table.values.dtype != object:
        return table
    words = {f"{table.name}-{n}": votes for n, votes in enumerate(table.values.T)}
    return replace(table, values=np.empty((len(table.rows), 0)), words=words)


def from_sheet(source: Source, target: Target, options: Options) -> Source:
    """Split a table into what describes its rows, and the columns of numbers and of text that remain."""
    sheet, labels = source.sheet, titled_labels(source.sheet, options)
    rows, rest = find_rows(sheet, options, target.rows.id_name, labels, target)
    if sheet.origin == target.sheet.origin:
        rest = sorted(set(rest) - set(target.columns))
    elif labels and labels[0] in rest and is_truth(sheet, labels[0], rest, target, options):
        rest.remove(labels[0])
    words = {sheet.titles.get(c, f"{source.name}-{c}"): sheet.text(c) for c in filter(sheet.is_text, rest)}
    return located(replace(source.with_scores(list(filterfalse(sheet.is_text, rest)), rest), words=words), rows)


def is_truth(sheet: Sheet, label: int, rest: list[int], target: Target, options: Options) -> bool:
    """Tell whether a column with the labels' title has the labels. In a submission, it has the predictions."""
    if target.classes(options) and sheet.is_fractional(label):
        return False
    for column in set(rest) - {label}:
        title = sheet.titles[column]
        # Words do not predict numbers. What the labels' own file has too, such as a store's number, describes the row.
        could_predict = sheet.is_text(label) or not sheet.is_text(column)
        is_own = target.is_among_scores or not target.sheet.named(title)
        if is_label_or_score(title) or sheet.is_fractional(column) or (could_predict and is_own):
            return True
    return False
