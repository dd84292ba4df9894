"""The labels of test rows, by the titles that those of the fit had."""

from dataclasses import replace
from typing import Any

from ensemblelab.core.errors import InputError
from ensemblelab.tool.readers.assembly import Labelled, labelled_rows, predicted_rows
from ensemblelab.tool.readers.files.opening import open_labels
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.alignment import aligned, aligned_among_themselves
from ensemblelab.tool.readers.tables.fold_files import with_folds_concatenated
from ensemblelab.tool.readers.tables.rows import free_columns, rows_of
from ensemblelab.tool.readers.tables.target import Target, labelled_sheet, titled_labels, which_labels
from ensemblelab.tool.scores.layout import Layout

TEST_LABELS = "test-labels"  # a member's name in --join would also apply to its validation file


def read_labels(sources: list[Source], labels: Any, layout: Layout, options: Options) -> Labelled:
    """Find the labels, which stand beside the scores if `labels` is None, by their titles or as all that is left."""
    if labels is None:
        sources = with_folds_concatenated(sources, options, None, labels_inside=True)
    sheet = labelled_sheet(sources, options) if labels is None else open_labels(labels, options)
    count, free = len(layout.classes.names), free_columns(sheet, layout.tables)
    widths = {1, count} if layout.task.exclusive else {count or 1}  # a row of classes may be one-hot
    if len(free) > 1 and sheet.is_unique(free[0]):  # ids, under a title of their own or none
        del free[0]
    as_fitted, as_classes = sheet.named(*options.label_columns), sheet.named(*layout.classes.names)
    for columns in as_fitted, titled_labels(sheet, options), free, as_classes:
        if len(columns) in widths:
            rows = replace(rows_of(sheet.without(columns), layout.tables), join_name=TEST_LABELS)
            return sources, Target(sheet, rows, columns).once_each()
    raise which_labels(sheet, free)


def with_labels(
    sources: list[Source], spare: list[Source], target: Target, layout: Layout, options: Options
) -> Labelled:
    """Align the members with the labels. A submission has the labels' title too, but is refused in their place."""
    sheet = target.sheet
    for source in sources:
        if source.sheet.origin == sheet.origin and set(source.columns) & set(target.titles):
            raise InputError(f"{target.place} has the scores of {source.name}, not labels. Pass --test-labels FILE.")
    if any(source.origin == sheet.origin for source in spare) and sheet.count(target.columns[0]) == 1:
        raise InputError(f"{target.place} has one value, as a sample submission does. Pass --test-labels FILE.")
    if how := options.join.get(TEST_LABELS):  # the members still join each other by their own keys
        sources, options = aligned_among_themselves(sources, options), replace(options, join={"*": how})
    if not any(own.named(str(options.time)) for own in (sheet, *(source.sheet for source in sources))):
        options = replace(options, time=None)  # test files need no times
    sources, gaps = aligned(sources, target.rows, options)
    return predicted_rows(*labelled_rows(sources, target, gaps, options), layout.task, options)
