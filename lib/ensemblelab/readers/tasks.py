"""What the files are about: the task, and whether a table's columns are classes or members."""

import re
from collections.abc import Sequence

import numpy as np

from ensemblelab.errors import InputError
from ensemblelab.readers.options import Options
from ensemblelab.readers.rows import match
from ensemblelab.readers.tables import Source
from ensemblelab.readers.targets import FEW_CLASSES, Target
from ensemblelab.scores import kinds
from ensemblelab.scores.arrays import Floats
from ensemblelab.scores.classes import affixes, folded, numbering, spellings
from ensemblelab.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION, Task, task_named


def find_task(target: Target, sources: Sequence[Source], options: Options) -> Task:
    if options.task:
        return task_named(options.task)
    if len(target.columns) > 1:
        return CLASSIFICATION if target.is_one_hot() else MULTILABEL
    if not target.distinct:
        return REGRESSION
    numeric = [source for source in sources if source.values.dtype != object and source.confidence is None]
    if target.as_numbers is None or len(target.distinct) <= 2 or not numeric:
        return CLASSIFICATION
    return task_of_whole_numbers(target, target.as_numbers, numeric, options)


def task_of_whole_numbers(target: Target, truth: Floats, sources: Sequence[Source], options: Options) -> Task:
    """Whole numbers may count classes, or measure something. What was predicted of them tells which."""
    count = len(target.distinct)

    def aligned(source: Source) -> tuple[Floats, Floats]:
        rows = slice(None, None, max(1, len(truth) // 2000))
        return np.nan_to_num(source.values[match(source.rows, target.rows)[0]][rows]), truth[rows]

    def has_classes(source: Source) -> bool:
        if source.width < count or options.columns == "members":
            return False
        return source.single or options.columns == "classes" or not all_rise_with(*aligned(source))

    if any(map(has_classes, sources)):
        return CLASSIFICATION
    if fractions := [source for source in sources if (source.values % 1 > 0).any()]:
        if count > FEW_CLASSES and all(np.abs(source.values).max() > 1 for source in fractions):
            return REGRESSION
        raise InputError(
            f"{target.rows.origin} has {count} distinct labels, but {fractions[0].origin} does not have a score for "
            "each. Give one column for each class or, if its columns predict the number, pass --task regression."
        )
    if count > FEW_CLASSES:
        predicted, labels = aligned(sources[0])
        hits = (predicted == labels[:, None]).mean(0).max()
        if hits < 0.1 and np.isin(predicted, truth).mean() < 0.5:
            return REGRESSION
        if hits < 0.5 and all_rise_with(predicted, labels):
            raise InputError(
                f"{target.rows.origin} has {count} distinct whole numbers, which {sources[0].origin} mostly just "
                "misses. Say which is meant: --task regression or --task classification."
            )
    return CLASSIFICATION


def all_rise_with(columns: Floats, labels: Floats) -> bool:
    """True of predictions of a number, and never of the scores of rival classes."""
    centred, deviations = columns - columns.mean(0), labels - labels.mean()
    return bool((deviations @ centred > 0.3 * np.linalg.norm(centred, axis=0) * np.linalg.norm(deviations)).all())


def holds_members(source: Source, task: str, labels: set[str], options: Options, alone: bool) -> bool:
    """Whether each column is a member (a wide table), rather than a class of one member."""
    if source.width == 1 or source.single or task == MULTILABEL:
        return False
    if options.columns:
        return options.columns == "members"
    if task_named(task).numeric or source.values.dtype == object or is_titled_as_models(source):
        return True
    if is_titled_as_classes(source, labels) or (options.classes and source.width == len(options.classes) > 2):
        return False
    sample, binary = np.nan_to_num(source.values[:1000]), len(labels) <= 2
    sum_to_one = kinds.valid_rows(sample, exclusive=True)
    if sum_to_one.mean() > 0.5 or source.kind in ("probabilities", "log-probabilities"):
        return binary and not sum_to_one.any()
    worded = bool(source.columns) and numbering(source.columns) is None
    if not binary:
        return worded and bool((sample % 1 == 0).all())  # votes
    if worded and not names_every_label(source, labels):
        return alone or source.width > 2
    if source.width == 2 or source.kind or not alone:
        return False
    if kinds.valid_rows(sample, exclusive=False).all():
        return True
    raise InputError(
        f"{source.origin} has {source.width} columns for two classes of labels. "
        "Say what they are with --columns members or --columns classes."
    )


def shared_prefix(source: Source) -> str:
    return affixes([name.casefold() for name in source.columns])[0] if source.columns else ""


def is_titled_as_models(source: Source) -> bool:
    return bool(re.fullmatch(r"(model|member|m|clf|net|run|seed|learner)[\W_]*", shared_prefix(source)))


def names_every_label(source: Source, labels: set[str]) -> bool:
    return any(
        labels <= set(map(folded, spelling)) for spelling in (spellings(source.columns) if source.columns else [])
    )


def is_titled_as_classes(source: Source, labels: set[str]) -> bool:
    return names_every_label(source, labels) and (source.width == len(labels) or bool(shared_prefix(source)))


def label_names(target: Target, sources: Sequence[Source]) -> list[str]:
    """The labels' own names, or the scores' if the labels are only numbered."""
    worded = [s.columns for s in sources if s.columns and numbering(s.columns) is None]
    numbered = target.sheet.header is None or numbering(target.names) is not None
    if numbered and worded and len(worded[0]) == len(target.names) and all(names == worded[0] for names in worded):
        return worded[0]
    return target.names
