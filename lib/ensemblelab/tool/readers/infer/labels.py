"""Guessing where the true labels are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ensemblelab.tool.readers.assembly import Labelled
from ensemblelab.tool.readers.files.opening import open_labels
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.files.source import NO_ROWS, Source
from ensemblelab.tool.readers.infer.rows import find_rows
from ensemblelab.tool.readers.names import LABEL_NAMES, is_generic, mentions_score, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.fold_files import with_folds_concatenated
from ensemblelab.tool.readers.tables.target import (
    FLAGS,
    Target,
    labelled_sheet,
    stated_labels,
    titled_labels,
    which_labels,
)
from ensemblelab.tool.scores.rows import Rows


def find_labels(sources: list[Source], labels: Any, scores: Any, options: Options) -> Labelled:
    """Return the sources of scores, and the labels. `labels` is None if they stand beside the scores."""
    if labels is None:
        sources = with_folds_concatenated(sources, options, None, labels_inside=True)
        return sources, find_target(labelled_sheet(sources, options), options, None)
    others = [source for source in sources if not source.is_at(labels)]
    headers = [list(source.sheet.titles.values()) for source in others]
    for source in sources:  # a folder or a wildcard may have brought the labels' file too
        if source.is_at(labels) and has_scores(source, headers, scores):
            return sources, find_target(source.sheet, options, None)
    sheet = open_labels(labels, options)
    if not sheet.titles and not isinstance(labels, str | Path):  # an array has nothing but labels
        return others, Target(sheet, Rows(sheet.origin, sheet.lines), list(sheet.columns))
    return others, find_target(sheet, options, headers)


def has_scores(labelled: Source, headers: list[list[str]], scores: Any) -> bool:
    """Tell whether the labels' file holds scores too. One that only came with a folder must be titled like scores."""
    titles = list(labelled.sheet.titles.values())
    if labelled.values is not None:
        return bool(titles)
    was_listed = not headers or (isinstance(scores, list | tuple) and any(map(labelled.is_at, scores)))
    is_titled = any(mentions_score(title) for title in titles if plain(title) not in LABEL_NAMES)
    return len(titles) > 1 and (was_listed or is_titled or (len(titles) > 2 and titles in headers))


def find_target(sheet: Sheet, options: Options, headers: Sequence[list[str]] | None) -> Target:
    """Find the labels and their ids. `headers` are those of the score files, or None if this sheet is one of them.

    Where a file of labels has several columns that could be them, this is a first guess, for `choose_labels` to settle.
    """
    stated, titled, is_among_scores = stated_labels(sheet, options), titled_labels(sheet, options), headers is None
    columns = stated or (titled if len(titled) == 1 else [])
    guess = Target(sheet, NO_ROWS, columns) if is_among_scores else None
    expected = shared_id_title(sheet, columns or [max(sheet.columns)], headers or ())
    rows, rest = find_rows(sheet, options, expected, columns, guess)
    # Text that never repeats, such as a review, names no classes.
    candidates = [c for c in rest if is_among_scores or not (sheet.is_text(c) and sheet.is_unique(c))] or rest
    is_open = not (stated or is_among_scores) and len(candidates) > 1 and bool(sheet.titles)
    if not columns and len(candidates) == 1:
        columns = candidates
    if not columns and not titled:
        flags = [c for c in candidates if set(map(str.casefold, sheet.text(c))) <= FLAGS.keys()]
        if len(flags) > 1:
            columns = flags
    if not columns and not is_open:
        raise which_labels(sheet, candidates)
    columns = columns or candidates[-1:]
    if is_open:
        return Target(sheet, rows, columns, candidates=candidates).once_each()
    scores = filter(sheet.is_fractional, set(rest) - set(columns))  # which are held by their own Source
    return Target(sheet.without(list(scores)), rows, columns, is_among_scores=is_among_scores).once_each()


def shared_id_title(sheet: Sheet, labels: list[int], headers: Sequence[list[str]]) -> str:
    """Return the title of a column without repeats that the score files have too, such as customer_no."""
    shared = []
    for header in headers:  # in `id,price`, the last column is the prediction, though the labels' file has it too
        shared += header if any(map(is_generic, header)) else header[:-1]
    for column in sorted(sheet.named(*filter(None, shared))):
        # Ids such as 0704.0001 stand first. Elsewhere, numbers with fractions are a feature.
        is_feature = sheet.is_fractional(column) and column > sheet.levels
        if column not in labels and not is_generic(sheet.titles[column]) and sheet.is_unique(column) and not is_feature:
            return sheet.titles[column]
    return ""
