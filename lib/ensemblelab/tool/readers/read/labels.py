"""The labels of test rows, by the titles that those of the fit had."""

from typing import Any

from ensemblelab.tool.readers.files.opening import Saved, open_labels
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import LABEL_NAMES
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.fold_files import with_folds_concatenated
from ensemblelab.tool.readers.tables.rows import free_columns, rows_by_title
from ensemblelab.tool.readers.tables.target import Target, labelled_sheet, titled_labels, which_labels
from ensemblelab.tool.scores.layout import Layout


def read_labels(files: list[Saved], labels: Any, layout: Layout, options: Options) -> tuple[list[Saved], Target]:
    """Return the files of scores, and the labels. `labels` is None if they stand beside the scores."""
    if labels is None:
        files = with_folds_concatenated(files, options, None, labels_inside=True)
        sheet = labelled_sheet(files, [*layout.tables.label_columns, *LABEL_NAMES], options)
    else:
        sheet = open_labels(labels, options)
    columns = label_columns(sheet, layout, options)
    rows = rows_by_title(sheet, layout.tables, columns)
    return files, Target(sheet, rows, columns).once_each()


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
