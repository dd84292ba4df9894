"""What the files are about: the task, and whether a table's columns are classes or members."""

import re
from collections.abc import Sequence

import numpy as np

from ensemblelab.errors import InputError
from ensemblelab.readers.options import Options
from ensemblelab.readers.sources import Source
from ensemblelab.readers.targets import Target
from ensemblelab.scores import kinds
from ensemblelab.scores.classes import affixes, folded, numbering, spellings
from ensemblelab.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION, Task, task_named


def find_task(target: Target, sources: Sequence[Source], options: Options) -> Task:
    if options.task:
        return task_named(options.task)
    if len(target.columns) > 1:
        return CLASSIFICATION if target.is_one_hot() else MULTILABEL
    if target.sheet.is_fractional(target.columns[0]):
        return REGRESSION
    distinct = set(target.classes())
    numeric = [source for source in sources if source.values.dtype != object]
    if target.sheet.is_text(target.columns[0]) or len(distinct) <= 2 or not numeric:
        return CLASSIFICATION
    if any(source.width >= len(distinct) and options.columns != "members" for source in numeric):
        return CLASSIFICATION
    if fractions := [source for source in numeric if (source.values % 1 > 0).any()]:
        if len(distinct) > 20 and all(np.abs(source.values).max() > 1 for source in fractions):
            return REGRESSION
        raise InputError(
            f"{target.rows.origin} has {len(distinct)} distinct labels, but {fractions[0].origin} has only "
            f"{fractions[0].width} scores a row. Give one for each class, or pass --task regression."
        )
    return CLASSIFICATION


def holds_members(source: Source, task: str, labels: set[str], options: Options, alone: bool) -> bool:
    """Whether the columns are members (a wide table) rather than classes."""
    if source.width == 1 or source.single or task == MULTILABEL:
        return False
    if options.columns or task == REGRESSION or source.values.dtype == object:
        return options.columns != "classes"
    prefix = affixes([name.casefold() for name in source.columns])[0] if source.columns else ""
    if re.fullmatch(r"(model|member|m|clf|net|run|seed|learner)[\W_]*", prefix):
        return True
    names = spellings(source.columns) if source.columns else []
    if any(labels <= set(map(folded, spelling)) for spelling in names) and (source.width == len(labels) or prefix):
        return False
    if options.classes and source.width == len(options.classes) > 2:
        return False
    values = np.nan_to_num(source.values[:1000])
    if kinds.valid_rows(values, True).mean() > 0.5 or source.kind in ("probabilities", "log-probabilities"):
        return len(labels) <= 2 and not kinds.valid_rows(values, True).any()
    worded = bool(source.columns) and numbering(source.columns) is None
    if len(labels) > 2:
        return worded and bool((values % 1 == 0).all())
    if worded and not any(labels <= set(map(folded, spelling)) for spelling in names):
        return alone or source.width > 2
    if source.width == 2 or source.kind or not alone:
        return False
    if kinds.valid_rows(values, False).all():
        return True
    raise InputError(
        f"{source.origin} has {source.width} columns for two classes of labels. "
        "Say what they are with --columns members or --columns classes."
    )


def label_names(target: Target, sources: Sequence[Source]) -> list[str]:
    """The labels' own names, or the scores' if the labels are only numbered."""
    worded = [s.columns for s in sources if s.columns and numbering(s.columns) is None]
    numbered = target.sheet.header is None or numbering(target.names) is not None
    if numbered and worded and len(worded[0]) == len(target.names) and all(names == worded[0] for names in worded):
        return worded[0]
    return target.names
