"""A member's errors, saved beside its predictions, are no member: together the two would give the labels away."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from ensemblelab.core.arrays import Floats, subsample
from ensemblelab.core.errors import Question
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import words
from ensemblelab.tool.readers.tables.target import Target

ERROR_WORD = re.compile(r"res(id(ual)?s?)?|err(or)?s?|diff|delta|loss|ape|pct")


def without_residuals(sources: list[Source], target: Target, stated: Sequence[str]) -> list[Source]:
    """Leave out the columns that are another's errors, and ask if their names do not say which is which."""
    singles = [source for source in sources if source.width == 1 and source.values.dtype.kind == "f"]
    if target.as_numbers is None or len(singles) < 2 or len(target.rows) < 10:
        return sources
    rows = subsample(len(target.rows), 50)
    truth, scores = target.as_numbers[rows, None], np.hstack([source.values[rows] for source in singles])
    scores = np.nan_to_num(scores, posinf=0, neginf=0)  # an infinite logit is no residual
    errors, tolerances = errors_of(scores, truth)
    gaps = np.stack([cdist(np.abs(scores.T), form.T, "cityblock") for form in errors], 1)  # (columns, forms, members)
    residuals = []
    for source, matches in zip(singles, gaps / len(scores) < tolerances, strict=True):
        origins = [singles[n].name for n in np.flatnonzero(matches.any(0))]
        origins = [name for name in origins if name != source.name and not is_named_as_error(name)]
        if not origins or source.name in stated:
            continue
        if not is_named_as_error(source.name):
            message = f"{source.name} is the residual of {origins[0]}, or the other way round. A residual is no member."
            raise Question(message, {f"it is {name}": {"ignore": [name]} for name in (source.name, origins[0])})
        residuals.append(source.name)
    return [
        replace(s, ignored=s.ignored | dict.fromkeys(residuals, "a residual"))
        for s in sources
        if s.name not in residuals
    ]


def is_named_as_error(name: str) -> bool:
    return any(map(ERROR_WORD.fullmatch, words(name)))


def errors_of(scores: Floats, truth: Floats) -> tuple[Floats, Floats]:
    """Return the members' errors in each form that people save, and how far rounding may move a copy of them."""
    absolute = np.abs(truth - scores)
    relative = absolute / np.where(truth, np.abs(truth), 1)
    errors = np.stack([absolute, absolute**2, relative, 100 * relative])  # (forms, rows, members)
    # The errors of a constant are the labels again, and those of a member on a larger scale are its own scores.
    are_telling = (scores.std(0) > 0.05 * truth.std()) & (absolute.std(0) < 5 * truth.std())
    return errors, np.where(are_telling, 0.03 * np.minimum(errors.std(1), np.median(errors, 1)), 0)
