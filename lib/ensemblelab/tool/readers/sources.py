"""Files, folders and Python objects, as the labels and named blocks of scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pandas as pd

from ensemblelab.core.arrays import as_array
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.fold_files import ScoreFile, with_folds_concatenated
from ensemblelab.tool.readers.formats import check_sizes, load
from ensemblelab.tool.readers.names import FOLD_IN_NAME, LABEL_NAMES, mentions_score, names_of_files, plain, stem, words
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.sheet import Sheet, from_array, from_frame
from ensemblelab.tool.readers.tables import Context, Source, from_arrays, from_block, from_table
from ensemblelab.tool.readers.targets import Target, as_sheet, find_target, load_table
from ensemblelab.tool.scores.problem import Rows, Schema

NO_DATA = ".md", ".log", ".html", ".pdf", ".png", ".jpg", ".svg", ".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml"
ABOUT_A_RUN = {"ensemble", "config", "args", "params", "meta", "metadata", "metrics", "state", "readme"}
Read = tuple[list[Source], Target | None]


def read_sources(
    scores: Any, labels: Any, names: Sequence[str] | None, options: Options, schema: Schema | None
) -> Read:
    """Read the scores and the labels. `labels` is None if they stand beside the scores, and False if there are none."""
    scores = [scores] if isinstance(scores, str | Path) else scores
    are_files = isinstance(scores, list | tuple) and all(isinstance(item, str | Path) for item in scores)
    read = from_files if are_files else from_python
    return read(scores, labels, names, Context(options, None, schema))


def expand(arguments: Sequence[str | Path], outputs: Sequence[Path] = ()) -> list[tuple[str | None, Path]]:
    """Return each file that the arguments stand for, after the name that NAME=FILE gives it."""
    files: list[tuple[str | None, Path]] = []
    for argument in arguments:
        name, equals, rest = str(argument).partition("=")
        if equals and not Path(argument).exists():
            files.append((name, Path(rest)))
        elif Path(argument).is_dir():
            files += [
                (None, path) for path in files_in(Path(argument)) if path.resolve() not in map(Path.resolve, outputs)
            ]
        else:
            files.append((None, Path(argument)))
    return files


def files_in(folder: Path) -> list[Path]:
    """List all that could be a member. A subfolder is listed, and so refused, unless it holds folds."""
    files = []
    for path in filter(could_be_scores, sorted(folder.glob("*"))):
        has_folds = path.is_dir() and any(FOLD_IN_NAME.search(p.name) for p in (path, *path.iterdir()))
        files += files_in(path) if has_folds else [path]
    return files


def could_be_scores(path: Path) -> bool:
    is_note = path.suffix.lower() in (".json", ".txt", "") and bool(ABOUT_A_RUN.intersection(words(path.stem)))
    is_hidden = path.name.startswith((".", "~$", "__"))  # ~$ marks a file that Excel has open
    if is_note or is_hidden or path.suffix.lower() in NO_DATA:
        return False
    return not path.is_dir() or any(map(could_be_scores, path.glob("*.*")))


def loaded_files(arguments: Sequence[str | Path], options: Options) -> list[ScoreFile]:
    others = [Path(name).resolve() for name in options.beside]
    named = [(name, path) for name, path in expand(arguments, options.outputs) if path.resolve() not in others]
    named = [(name, path) for name, path in named if not any(fnmatch(path.name, left) for left in options.ignore)]
    if not named:
        raise InputError(f"There are no score files in {listed(arguments) or 'an empty list'}.")
    total, files = 0, []
    try:
        for _, path in named:  # all the sizes are checked before any file is loaded
            total = check_sizes(path, total)
        for name, path in named:
            files.append(ScoreFile(path, name, load(path, options), str(path)))
    except InputError as error:
        if path in map(Path, arguments) or not any(map(path.is_relative_to, arguments)):
            raise
        raise Question(
            str(error), {"it is no member": {"ignore": [path.name]}}
        ) from None  # it only came with its folder
    return files


def from_files(arguments: Sequence[str | Path], labels: Any, names: Sequence[str] | None, context: Context) -> Read:
    options, target = context.options, None
    files = loaded_files(arguments, options)
    if labels is None:
        files = with_folds_concatenated(files, options, None, labels_inside=True)
        wanted = set(map(plain, options.label_columns or context.label_titles))
        labelled = next((file for file in files if wanted & set(map(plain, file.titles))), None)
        if not labelled:
            raise InputError(f"{files[0].origin} has no column of labels. Pass --labels FILE, or --label-column.")
    else:
        # A folder or a wildcard may have brought the labels' file too.
        labels_path = Path(labels).resolve() if isinstance(labels, str | Path) else None
        labelled = next((file for file in files if file.path.resolve() == labels_path), None)
        if labelled and not has_scores(labelled, files, labelled.path in map(Path, arguments)):
            files, labelled = [file for file in files if file.path != labelled.path], None
    if labelled:
        target = find_target(as_sheet(labelled.content, labelled.origin, options), options, None, context.schema)
    elif labels is not False:
        target = read_target(labels, [file.titles for file in files], context)
    files = with_folds_concatenated(files, options, target)

    context, sources = replace(context, target=target), []
    for name, file in zip(member_names(files, names, context.schema), files, strict=True):
        if isinstance(file.content, Sheet):
            found = [from_table(name, file.content, context)]
        else:
            found = list(from_arrays(name, file.content, file.origin, context))
        folders = file.path.absolute().parent.parts[::-1]
        for source in found:
            alias = source.alias or f"{folders[0]}/{source.name}"
            sources.append(replace(source, table_name=source.name, alias=alias, folders=folders))
    return sources, target


def member_names(files: Sequence[ScoreFile], names: Sequence[str] | None, schema: Schema | None) -> list[str]:
    """Return the name that the user gave each file, or else one made from its path."""
    given: Sequence[str | None] = [file.name for file in files]
    if names is not None:
        given = with_count(names, len(files))
    if repeated := [name for name, count in Counter(given).items() if name and count > 1]:
        raise InputError(f"Two files were given the name {repeated[0]!r}. Give each its own.")
    unnamed = [file.path for name, file in zip(given, files, strict=True) if not name]
    made = dict(zip(unnamed, names_of_files(unnamed), strict=True))
    for path in unnamed:
        if schema and f"{stem(path)} (2)" in schema.names:  # an older ensemble may number the files of one name
            made[path] = stem(path)
    return [name or made[file.path] for name, file in zip(given, files, strict=True)]


def has_scores(labelled: ScoreFile, files: Sequence[ScoreFile], was_listed: bool) -> bool:
    """Tell whether the labels' file holds scores too. One that only came with a folder must be titled like scores."""
    titles = labelled.titles
    is_like_another = len(titles) > 2 and [file.titles for file in files].count(titles) > 1
    is_titled = any(mentions_score(title) for title in titles if plain(title) not in LABEL_NAMES)
    return len(titles) > 1 and (was_listed or len(files) == 1 or is_like_another or is_titled)


def with_count(names: Sequence[str], count: int) -> Sequence[str]:
    if len(names) != count:
        raise InputError(f"There are {count} members but {len(names)} names.")
    return list(map(str, names))


def as_frame(values: Any, title: Any = 0) -> Any:
    """Turn a Series, or a table of Arrow or Polars, into a DataFrame. Anything else stays as it is."""
    values = values.to_pandas() if hasattr(values, "to_pandas") else values
    return values.to_frame(title or values.name or 0) if isinstance(values, pd.Series) else values


def read_target(labels: Any, headers: Sequence[list[str]], context: Context) -> Target:
    """Read labels that stand apart from the scores, whose files have these headers."""
    labels = as_frame(labels, "label")
    if labels is None:
        raise InputError("The labels are missing.")
    if isinstance(labels, str | Path):
        return find_target(load_table(Path(labels), context.options), context.options, headers, context.schema)
    if isinstance(labels, pd.DataFrame):
        target = find_target(from_frame(labels, "labels"), context.options, headers, context.schema)
        return replace(target, rows=with_index(target.rows, labels))
    sheet = from_array(as_array(labels), "labels")
    return Target(sheet, Rows("labels", sheet.frame.index.to_numpy()), list(sheet.frame.columns))


def with_index(rows: Rows, frame: pd.DataFrame) -> Rows:
    return replace(rows, frame_index=frame.index[rows.numbers - 1])


def from_python(scores: Any, labels: Any, names: Sequence[str] | None, context: Context) -> Read:
    """Read a mapping of members, a DataFrame with a column for each, or an array whose second axis is the members."""
    scores, layout = as_frame(scores), None
    if isinstance(scores, pd.DataFrame):
        if names is not None:
            scores = scores.set_axis(with_count(names, scores.shape[1]), axis=1)
        scores, names, layout = {"scores": scores}, None, "members"
    elif not isinstance(scores, Mapping):
        array = as_array(scores)
        if array.ndim not in (2, 3):
            raise InputError(f"Scores must be (examples, members, ...), a row for each label; got {array.shape}.")
        names = context.schema.names if context.schema else names
        scores = {f"member-{n}": member for n, member in enumerate(array.swapaxes(0, 1))}
    given = with_count(list(scores) if names is None else names, len(scores))
    members = dict(zip(given, map(as_frame, scores.values()), strict=True))
    sheets = {name: from_frame(frame, name) for name, frame in members.items() if isinstance(frame, pd.DataFrame)}
    if labels is not False:
        context = replace(context, target=read_target(labels, [s.header or [] for s in sheets.values()], context))
    sources = []
    for name, member in members.items():
        if name in sheets:
            table = from_table(name, sheets[name], context)
            sources.append(replace(table, rows=with_index(table.rows, member), layout=layout, table_name=name))
        else:
            arrays = from_block(name, as_array(member), name, context)
            sources += [replace(source, layout="classes", table_name=source.name) for source in arrays]
    return sources, context.target
