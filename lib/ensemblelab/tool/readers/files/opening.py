"""Files, folders and Python objects, loaded as tables and arrays."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import as_array
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.files.formats import Arrays, check_sizes, load
from ensemblelab.tool.readers.files.sheet import Sheet, from_array, from_columns, from_frame
from ensemblelab.tool.readers.files.vectors import with_vectors_spread
from ensemblelab.tool.readers.names import FOLD_IN_NAME, FOLD_NAMES, ID_NAMES, LABEL_NAMES, mentions_score, plain, words
from ensemblelab.tool.readers.options import Options

NO_DATA = ".md", ".log", ".html", ".pdf", ".png", ".jpg", ".svg", ".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml"
ABOUT_A_RUN = {"ensemble", "config", "args", "params", "meta", "metadata", "metrics", "state", "readme"}


class Saved(NamedTuple):
    """A file that has been loaded, several folds' files together, or a Python object."""

    name: str  # as the user gave it, or empty
    content: Sheet | Arrays
    origin: str  # as messages quote it
    path: Path | None = None
    columns_are: str | None = None  # "classes" or "members", if the way that it was passed says so
    axis: Any = None  # along which it was taken from a list or an array of all the members
    parts: Sequence[Any] = ()  # the pandas objects of a list, whose indexes and titles the array has lost

    @property
    def titles(self) -> list[str]:
        return list(self.content.titles.values() if isinstance(self.content, Sheet) else self.content)

    def is_at(self, path: Any) -> bool:
        return bool(self.path and isinstance(path, str | Path) and self.path.resolve() == Path(path).resolve())


def open_scores(scores: Any, options: Options, names: Sequence[str] | None = None, axis: Any = None) -> list[Saved]:
    """Load scores in any form that `compare` takes.

    `names` are for the members of a Python object, and `axis` is the one that they had in the fit.
    """
    if isinstance(scores, str | Path):
        scores = [scores]
    if isinstance(scores, list | tuple) and all(isinstance(item, str | Path) for item in scores):
        return loaded_files(scores, options)
    refuse_estimators(scores)
    if isinstance(scores, pd.Series) and names and len(names) > 1 and scores.index.isin(names).any():
        scores, names = scores.to_frame().T.infer_objects(), None  # one row of a table of members
    scores = as_frame(scores)
    if isinstance(scores, pd.DataFrame):
        if names is not None:
            scores = scores.set_axis(with_count(names, scores.shape[1]), axis=1)
        return [from_python("scores", scores, options)._replace(columns_are="members")]
    if not isinstance(scores, Mapping):
        axis = int(not has_members_first(scores, names, axis)) if options.member_axis is None else options.member_axis
        if axis:
            scores = as_array(scores)
            if scores.ndim not in (2, 3):
                raise InputError(f"Scores must be (examples, members, ...), a row for each label; got {scores.shape}.")
            scores = scores.swapaxes(0, 1)
        scores = {f"member-{n}": member for n, member in enumerate(scores)}
    given = with_count(list(scores) if names is None else names, len(scores))
    return [
        from_python(name, own, options)._replace(axis=axis) for name, own in zip(given, scores.values(), strict=True)
    ]


def has_members_first(scores: Any, names: Sequence[str] | None, fitted_axis: int | None) -> bool:
    """Tell whether scores come as a list with an array for each member, and not with one for each example."""
    is_list_of_arrays = isinstance(scores, list | tuple) and bool(getattr(scores[0], "shape", ()))
    if not is_list_of_arrays:
        return fitted_axis == 0 and len(scores) == len(names or ())
    if names is None:
        return len(scores) < len(scores[0])
    if len(scores) != len(scores[0]):
        return len(scores) == len(names)
    if fitted_axis is None and len(scores) == len(names):
        raise which_axis("The list", (len(scores), *scores[0].shape), "members")
    return fitted_axis == 0


def which_axis(origin: str, shape: tuple[int, ...], stacked: str) -> Question:
    choices = {f"axis {axis} holds {shape[axis]} {stacked}": {"member_axis": axis} for axis in (0, 1)}
    return Question(f"{origin} has the shape {shape}, which does not show the axis of its examples.", choices)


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


def from_python(name: str, values: Any, options: Options) -> Saved:
    values = as_frame(values)
    if isinstance(values, pd.DataFrame):
        return Saved(name, as_scores(from_frame(values, name), options), name)
    is_list_of_pandas = isinstance(values, list | tuple) and all(
        isinstance(v, pd.Series | pd.DataFrame) for v in values
    )
    parts = values if is_list_of_pandas else ()
    return Saved(name, {"": np.atleast_1d(as_array(values))}, name, columns_are="classes", parts=parts)


def as_frame(values: Any, title: Any = 0) -> Any:
    """Turn a Series, or a table of Arrow or Polars, into a DataFrame. Anything else stays as it is."""
    if not isinstance(values, pd.DataFrame) and hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if isinstance(values, pd.Series):
        return values.to_frame(title or values.name or 0)
    return values


def as_scores(sheet: Sheet, options: Options) -> Sheet:
    return with_vectors_spread(sheet, lambda title: mentions_score(title) and title not in options.ignore)


def with_count(names: Sequence[str], count: int) -> list[str]:
    if len(names) != count:
        raise InputError(f"There are {count} members but {len(names)} names.")
    return list(map(str, names))


def expand(arguments: Sequence[str | Path], outputs: Sequence[Path] = ()) -> list[tuple[str, Path]]:
    """Return each file that the arguments stand for, after any name that NAME=FILE gives it."""
    files, written = [], set(map(Path.resolve, outputs))
    for argument in arguments:
        name, equals, rest = str(argument).partition("=")
        if equals and not Path(argument).exists():
            files.append((name, Path(rest)))
        elif Path(argument).is_dir():
            files += [("", path) for path in files_in(Path(argument)) if path.resolve() not in written]
        else:
            files.append(("", Path(argument)))
    return files


def files_in(folder: Path) -> list[Path]:
    """List all that could be a member. A subfolder is listed, and so refused, unless it holds folds."""
    files = []
    for path in filter(could_be_scores, sorted(folder.glob("*"))):
        if path.is_dir() and any(FOLD_IN_NAME.search(p.name) for p in (path, *path.iterdir())):
            files += files_in(path)
        else:
            files.append(path)
    return files


def could_be_scores(path: Path) -> bool:
    is_note = path.suffix.lower() in (".json", ".txt", "") and bool(ABOUT_A_RUN.intersection(words(path.stem)))
    is_hidden = path.name.startswith((".", "~$", "__"))  # ~$ marks a file that Excel has open
    if is_note or is_hidden or path.suffix.lower() in NO_DATA:
        return False
    return not path.is_dir() or any(map(could_be_scores, path.glob("*.*")))


def loaded_files(arguments: Sequence[str | Path], options: Options) -> list[Saved]:
    others = set(map(Path.resolve, map(Path, options.beside)))
    named = []
    for name, path in expand(arguments, options.outputs):
        if path.resolve() not in others and not any(map(partial(fnmatch, path.name), options.ignore)):
            named.append((name, path))
    if not named:
        raise InputError(f"There are no score files in {listed(arguments) or 'an empty list'}.")
    total, files = 0, []
    try:
        for _, path in named:  # all the sizes are checked before any file is loaded
            total = check_sizes(path, total)
        for name, path in named:
            content = load(path, options)
            if isinstance(content, Sheet):
                content = as_scores(content, options)
            files.append(Saved(name, content, str(path), path))
    except InputError as error:
        if path in map(Path, arguments) or not any(map(path.is_relative_to, arguments)):
            raise
        raise Question(str(error), {"it is no member": {"ignore": [path.name]}}) from None  # it came with its folder
    return files


def open_labels(labels: Any, options: Options) -> Sheet:
    """Load labels that stand apart from the scores."""
    labels = as_frame(labels, "label")
    if isinstance(labels, str | Path):
        sheet = load_table(Path(labels), options)
    elif isinstance(labels, pd.DataFrame):
        sheet = from_frame(labels, "labels")
    else:
        sheet = from_array(as_array(labels), "labels")
    return with_vectors_spread(sheet, lambda title: plain(title) in LABEL_NAMES or title in options.label_columns)


def load_table(path: Path, options: Options, as_written: bool = False) -> Sheet:
    """Load a file that describes rows, and holds no scores."""
    check_sizes(path)
    return as_sheet(load(path, options, as_written), str(path), options)


def as_sheet(loaded: Sheet | Arrays, origin: str, options: Options) -> Sheet:
    if isinstance(loaded, Sheet):
        return loaded
    if len(loaded) == 1:
        return from_array(next(iter(loaded.values())), origin)
    sheet = side_table(loaded, origin, options, labels=True)
    if not sheet:
        raise InputError(f"{origin} has the keys {listed(loaded)}. Name the labels' key with --label-column.")
    return sheet


def side_table(arrays: Arrays, origin: str, options: Options, labels: bool = False) -> Sheet | None:
    """Return the arrays of an archive that describe its rows (ids, labels, folds and groups) as a sheet."""
    if "" in arrays:
        return None
    told = options.id_column or "id", *options.beside, *options.label_columns
    wanted = {*ID_NAMES, *FOLD_NAMES, *LABEL_NAMES, "groups", *map(plain, told)} - set(map(plain, options.ignore))
    columns: Arrays = {}
    for key, array in arrays.items():
        if plain(key) in wanted and array.ndim in (1, 2) and array.size == len(array):
            columns[key] = array.ravel()
        elif plain(key) in wanted and array.ndim == 2 and labels:  # one-hot, or several labels a row
            columns |= {str(n): column for n, column in enumerate(array.T)}
    if len(set(map(len, columns.values()))) > 1:
        raise InputError(f"{origin}: {listed(columns)} should each have one entry for every example.")
    return from_columns(origin, columns.values(), columns) if columns else None
