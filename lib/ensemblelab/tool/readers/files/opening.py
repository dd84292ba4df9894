"""Files and folders, loaded as tables and arrays."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ensemblelab.core.arrays import as_array
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.files.archives import arrays_in, side_table
from ensemblelab.tool.readers.files.formats import check_sizes, load
from ensemblelab.tool.readers.files.objects import as_frame, open_objects
from ensemblelab.tool.readers.files.sheet import Sheet, from_array, from_frame
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.files.vectors import with_scores_spread, with_vectors_spread
from ensemblelab.tool.readers.names import FOLD_IN_NAME, LABEL_NAMES, names_of_files, plain, without_fold, words
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.scores.layout import MemberLayout

NO_DATA = ".md", ".log", ".html", ".pdf", ".png", ".jpg", ".svg", ".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml"
ABOUT_A_RUN = {"ensemble", "config", "args", "params", "meta", "metadata", "metrics", "state", "readme"}


def open_scores(scores: Any, options: Options, fitted: Sequence[MemberLayout] = ()) -> list[Source]:
    """Load scores in any form that `compare` takes. Members without names are in the order of the `fitted` ones."""
    if isinstance(scores, str | Path):
        scores = [scores]
    if isinstance(scores, list | tuple) and all(isinstance(item, str | Path) for item in scores):
        sources = open_files(scores, options)
    else:
        sources = open_objects(scores, options, fitted)
    return [source for source in sources if source.origin not in options.ignore] or sources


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


def open_files(arguments: Sequence[str | Path], options: Options) -> list[Source]:
    others = {Path(other).resolve() for other in options.beside}
    named = []
    for name, path in expand(arguments, options.outputs):
        if path.resolve() not in others and not any(map(partial(fnmatch, path.name), options.ignore)):
            named.append((name, path))
    if not named:
        raise InputError(f"There are no score files in {listed(arguments) or 'an empty list'}.")
    given = {(name, without_fold(str(path))) for name, path in named if name}  # a member's folds may share its name
    if len(dict(given)) < len(given):
        raise InputError("Two files were given one name. Give each its own.")
    total, sources, made = 0, [], names_of_files([path for name, path in named if not name])
    try:
        for _, path in named:  # all the sizes are checked before any file is loaded
            total = check_sizes(path, total)
        for name, path in named:
            file = Source(name or next(made), str(path), path=path, parents=path.absolute().parent.parts[::-1])
            content = load(path, options)
            if isinstance(content, Sheet):
                sources.append(replace(file, sheet=with_scores_spread(content, options)))
            else:
                sources += arrays_in(file, content, options)
    except InputError as error:
        if isinstance(error, Question) or path in map(Path, arguments) or not any(map(path.is_relative_to, arguments)):
            raise
        raise Question(str(error), {"it is no member": {"ignore": [path.name]}}) from None  # it came with its folder
    return sources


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
    content = load(path, options, as_written)
    if isinstance(content, Sheet):
        return content
    if len(content) == 1:
        return from_array(content.popitem()[1], str(path))
    sheet = side_table(content, str(path), options)
    if not sheet.columns:
        raise InputError(f"{path} has the keys {listed(content)}. Name the labels' key with --label-column.")
    return sheet
