"""The labels of test rows, by the titles that those of the fit had."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ensemblelab.core.errors import InputError
from ensemblelab.tool.readers.files.opening import Saved, open_labels
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import LABEL_NAMES
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.fold_files import with_folds_concatenated
from ensemblelab.tool.readers.tables.joins import join
from ensemblelab.tool.readers.tables.rows import free_columns, rows_by_title
from ensemblelab.tool.readers.tables.source import Source
from ensemblelab.tool.readers.tables.target import Target, labelled_sheet, titled_labels, which_labels
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.rows import Rows

TEST_LABELS = "test-labels"  # a member's name in --join would also apply to its validation file


def read_labels(files: list[Saved], labels: Any, layout: Layout, options: Options) -> tuple[list[Saved], Target]:
    """Return the files of scores, and the labels. `labels` is None if they stand beside the scores."""
    if labels is None:
        files = with_folds_concatenated(files, options, None, labels_inside=True)
        sheet = labelled_sheet(files, [*layout.tables.label_columns, *LABEL_NAMES], options)
    else:
        sheet = open_labels(labels, options)
    columns = label_columns(sheet, layout, options)
    rows = rows_by_title(sheet, layout.tables, columns)
    return files, Target(sheet, replace(rows, join_name=TEST_LABELS), columns).once_each()


def require_true_labels(target: Target, sources: Sequence[Source]) -> None:
    """Refuse labels that are a member's own predictions, which a submission titles as the labels are."""
    for source in sources:
        if source.block.origin == target.sheet.origin and set(source.columns) & set(target.titles):
            raise InputError(f"{target.place} has the scores of {source.name}, not labels. Pass --test-labels FILE.")


def named_as_stated(target: Target, scored: Rows, options: Options) -> Target:
    """Give labels that are said to be in the scores' order those scores' keys, so that all members join on them."""
    if options.join.get(TEST_LABELS) != "position":
        return target
    join(scored, target.rows, stated="position")  # which refuses another number of rows
    return replace(target, rows=replace(scored, origin=target.rows.origin, numbers=target.rows.numbers))


def label_columns(sheet: Sheet, layout: Layout, options: Options) -> list[int]:
    """Return the columns that are titled as the fit's labels were, or as labels are, or that are all that is left."""
    as_fitted = layout.tables.label_columns
    if as_fitted and all(map(sheet.named, as_fitted)):
        return sheet.named(*as_fitted)
    count = len(layout.classes.names)
    widths = {1, count} if layout.task.exclusive else {count or 1}  # a row of classes may be one-hot
    free = free_columns(sheet, layout.tables)
    if len(free) > 1 and sheet.is_unique(free[0]):  # ids, under a title of their own or none
        del free[0]
    for columns in titled_labels(sheet, options), free, sheet.named(*layout.classes.names):
        if len(columns) in widths:
            return columns
    raise which_labels(sheet, free)
