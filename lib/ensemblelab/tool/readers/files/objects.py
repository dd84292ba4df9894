"""Scores that a Python program holds: arrays, tensors and tables, alone, in a list or by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import as_array
from ensemblelab.core.errors import InputError
from ensemblelab.tool.readers.files.archives import with_array
from ensemblelab.tool.readers.files.sheet import from_frame
from ensemblelab.tool.readers.files.source import Source, stacking_axis
from ensemblelab.tool.readers.files.vectors import with_scores_spread
from ensemblelab.tool.readers.names import find_name
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.scores.layout import MemberLayout


def open_objects(scores: Any, options: Options, fitted: Sequence[MemberLayout]) -> list[Source]:
    """Return a table of members, or each member. At the fit itself, none are `fitted` yet."""
    names, axis = [member.name for member in fitted], None
    refuse_estimators(scores)
    if isinstance(scores, pd.Series) and names:  # one row of a table of members, or else the only member
        scores = scores.to_frame().T.infer_objects() if scores.index.isin(names).any() else [scores]
    if isinstance(table := as_frame(scores), pd.DataFrame):
        return [from_object("scores", table, options, columns_are="members")]
    if not isinstance(scores, Mapping):
        scores, axis = by_position(scores, names, fitted[0].axis if fitted else None, options.member_axis)
    sources, singles = [], [member.name for member in fitted if member.has_one_column]
    for name, own in scores.items():
        # Each fold keeps its index and titles. For a member with several columns, a Series is a row, and no fold.
        is_pandas = fitted and isinstance(own, list | tuple) and own and hasattr(own[0], "iloc")
        if is_pandas and (own[0].ndim == 2 or find_name([str(name)], singles) is not None):
            sources += [from_object(f"{name}_fold{n}", fold, options) for n, fold in enumerate(own)]
        else:
            sources.append(from_object(str(name), own, options, axis=axis))
    return sources


def by_position(scores: Any, names: Sequence[str], fitted: int | None, axis: int | None) -> tuple[dict[str, Any], int]:
    """Name the members of a list or an array, and return their axis, unless that was stated."""
    if axis is None and isinstance(scores, list | tuple) and getattr(scores[0], "shape", None):
        shape = len(scores), *scores[0].shape
        # A fit has more examples than members.
        axis = stacking_axis("The list", shape, len(names), fitted) if names else int(shape[0] >= shape[1])
    elif axis is None:  # an array has its examples first, unless that of the fit did not
        axis = int(fitted != 0 or len(scores) != len(names))
    if axis:
        scores = as_array(scores)
        if scores.ndim not in (2, 3):
            raise InputError(f"Scores must be (examples, members, ...), a row for each label; got {scores.shape}.")
        scores = scores.swapaxes(0, 1)
    if names and len(names) != len(scores):
        raise InputError(f"The scores have {len(scores)} members, but the ensemble has {len(names)}.")
    return {names[n] if names else f"member-{n}": member for n, member in enumerate(scores)}, axis


def from_object(name: str, values: Any, options: Options, **known: Any) -> Source:
    values = as_frame(values)
    if isinstance(values, pd.DataFrame):
        return Source(name, name, with_scores_spread(from_frame(values, name), options), **known)
    return with_array(Source(name, name, columns_are="classes", **known), np.atleast_1d(as_array(values)))


def as_frame(values: Any, title: Any = 0) -> Any:
    """Turn a Series, or a table of Arrow or Polars, into a DataFrame. Anything else stays as it is."""
    if not isinstance(values, pd.DataFrame) and hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if isinstance(values, pd.Series):
        return values.to_frame(title or values.name or 0)
    return values


def refuse_estimators(scores: Any) -> None:
    members = list(scores.values()) if isinstance(scores, Mapping) else scores
    while isinstance(members, list | tuple) and members:
        members = members[-1]  # of a list, or of a pair of a name and an estimator
    if callable(getattr(members, "fit", None)):
        raise InputError(
            "These are estimators, and not their scores. To train and combine scikit-learn estimators, use "
            "SuperLearnerClassifier or SuperLearnerRegressor; or pass each one's predictions on rows that it was "
            "not trained on."
        )
