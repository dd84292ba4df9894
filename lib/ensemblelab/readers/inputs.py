"""The way in: files or Python objects become a Problem."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.errors import InputError
from ensemblelab.readers.formats import check_sizes, from_array, from_frame
from ensemblelab.readers.options import Options
from ensemblelab.readers.problem import assemble, assemble_like
from ensemblelab.readers.rows import column_named
from ensemblelab.readers.sources import expand, from_files, from_python
from ensemblelab.readers.tables import Context, Source
from ensemblelab.readers.targets import Target, find_target, load_table
from ensemblelab.scores.problem import Problem, Rows, Schema


def as_files(scores: Any) -> Sequence[str | Path] | None:
    if isinstance(scores, str | Path):
        return [scores]
    is_list = isinstance(scores, list | tuple) and all(isinstance(item, str | Path) for item in scores)
    if is_list and not scores:
        raise InputError("No score files were given.")
    return scores if is_list else None


def target_in(path: Path, options: Options, must_be_named: bool = False) -> Target:
    """Without any scores that stand beside the labels, which would only take up memory."""
    target = find_target(sheet := load_table(path, options), options, must_be_named)
    kept = [*target.columns, column_named(sheet, options.weights)]
    return replace(target, sheet=sheet.without([c for c in sheet.frame if c not in kept and sheet.is_fractional(c)]))


def labels_among(paths: Sequence[Path], options: Options) -> Target:
    """From the first file that has a column of them."""
    errors = []
    for path in paths:
        try:
            return target_in(path, options, must_be_named=True)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def read_target(labels: Any, scores: Any, options: Options) -> Target:
    if labels is None and (files := as_files(scores)):
        return labels_among([path for _, path in expand(files)], options)
    if labels is None:
        raise InputError("The labels are missing.")
    if isinstance(labels, str | Path):
        target = target_in(Path(labels), options)
        return replace(target, own_file=Path(labels) not in map(Path, as_files(scores) or ()))
    if isinstance(labels, pd.Series | pd.DataFrame):
        frame = labels.to_frame("label") if isinstance(labels, pd.Series) else labels
        return find_target(from_frame(frame, "labels"), options)
    sheet = from_array(np.asarray(labels), "labels")
    return Target(sheet, Rows("labels", sheet.frame.index.to_numpy()), list(sheet.frame.columns))


def read_sources(scores: Any, names: Sequence[str] | None, context: Context) -> list[Source]:
    if not (arguments := as_files(scores)):
        return from_python(scores, names, context)
    files = expand(arguments, list(map(Path, context.options.beside)))
    if names is not None and len(names) != len(files):
        raise InputError(f"There are {len(files)} files but {len(names)} names.")
    return from_files(files if names is None else [(n, f[1]) for n, f in zip(names, files, strict=True)], context)


def read_problem(scores: Any, labels: Any, options: Options, names: Sequence[str] | None = None) -> Problem:
    if files := as_files(scores):
        check_sizes([path for _, path in expand(files)])
    target = read_target(labels, scores, options)
    return assemble(read_sources(scores, names, Context(options, target)), target, options)


def read_like(
    schema: Schema, scores: Any, options: Options, target: Target | None = None, needed: Sequence[bool] | None = None
) -> Problem:
    """Further rows of the same members. An array's members are taken in order; all others are matched by name."""
    options = replace(options, folds=None, fold_column=False)
    names = schema.names if isinstance(scores, np.ndarray) else None
    sources = read_sources(scores, names, Context(options, target, len(schema.members), schema))
    return assemble_like(schema, sources, target, options, needed)
