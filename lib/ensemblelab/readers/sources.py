"""Files, folders and Python objects, as named blocks of scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.errors import InputError, listed
from ensemblelab.readers.archives import from_arrays, from_block
from ensemblelab.readers.formats import SUFFIXES, check_sizes, from_frame, load
from ensemblelab.readers.names import is_generic, names_of_files, stem
from ensemblelab.readers.sheet import Sheet
from ensemblelab.readers.tables import Context, Source, from_table
from ensemblelab.readers.targets import Target


def expand(arguments: Sequence[str | Path], leave_out: Sequence[Path] = ()) -> list[tuple[str | None, Path]]:
    """Files, folders and NAME=FILE, as each file with its given name."""
    files: list[tuple[str | None, Path]] = []
    for argument in arguments:
        name, equals, rest = str(argument).partition("=")
        if equals and not Path(argument).exists():
            files.append((name, Path(rest)))
        elif Path(argument).is_dir():
            inside = [p for p in sorted(Path(argument).iterdir()) if p.suffix.lower() in SUFFIXES and p.name[0] != "."]
            inside = [p for p in inside if p.resolve() not in [other.resolve() for other in leave_out]]
            if not inside:
                raise InputError(f"The folder {argument} holds no score files ({listed(SUFFIXES, 9)}).")
            files += [(None, path) for path in inside]
        else:
            files.append((None, Path(argument)))
    return files


def from_file(name: str, path: Path, context: Context) -> list[Source]:
    if isinstance(loaded := load(path, context.options), Sheet):
        return from_table(name, loaded, context)
    return from_arrays(name, loaded, str(path), context)


def from_files(files: Sequence[tuple[str | None, Path]], context: Context) -> list[Source]:
    check_sizes([path for _, path in files])
    if repeated := [name for name, count in Counter(name for name, _ in files).items() if name and count > 1]:
        raise InputError(f"Two files were given the name {repeated[0]!r}. Give each its own.")
    unnamed = [path for given, path in files if not given]
    automatic = dict(zip(unnamed, names_of_files(unnamed), strict=True))
    by_file = []
    for given, path in files:
        name = given or automatic[path]
        if not given and context.schema and f"{stem(path)} (2)" in context.schema.names:
            name = stem(path)  # release 0.1.0 numbered such files in the order of the arguments
        found, folders = from_file(name, path, context), path.absolute().parts[-2::-1]
        by_file.append([replace(s, alias=s.alias or f"{folders[0]}/{s.name}", folders=folders) for s in found])
    everyone = [source for found in by_file for source in found]
    if context.target and len(files) > 1:  # a wildcard or a folder may have caught the labels' file
        labelled = Path(context.target.rows.origin).resolve()
        for (_, path), found in zip(files, by_file, strict=True):
            if path.resolve() == labelled and (
                holds_only(found, context.target) or holds_covariates(found[0], everyone, context.target)
            ):
                return [source for others in by_file if others is not found for source in others]
    return everyone


def holds_covariates(table: Source, everyone: list[Source], target: Target) -> bool:
    """Whether a file that was given for its labels has other columns that no file of scores has."""
    alike = any(other.columns == table.columns for other in everyone if other.origin != table.origin)
    titled_as_scores = any(is_generic(title, partly=True) for title in table.columns or ())
    return target.own_file and bool(table.columns) and not alike and not titled_as_scores


def holds_only(sources: list[Source], target: Target) -> bool:
    first = sources[0]
    if len(sources) > 1 or (first.sheet is not None and first.sheet.unit == "row" and first.labels is not None):
        return False
    return set(target.names) <= set(first.columns) if first.columns else first.width == len(target.columns)


def from_python(scores: Any, names: Sequence[str] | None, context: Context) -> list[Source]:
    """A mapping of members, a DataFrame with a column for each, or an array whose second axis is the members."""
    if isinstance(scores, pd.DataFrame):
        found = from_table("scores", from_frame(scores, "scores"), context)
        sources = found if len(found) > 1 else found[0].each_column()
    else:
        if not isinstance(scores, Mapping):
            array = np.asarray(scores)
            if array.ndim not in (2, 3) or (context.target and len(array) != len(context.target.rows)):
                raise InputError(f"Scores must be (examples, members, ...), a row for each label; got {array.shape}.")
            scores = {f"member-{n}": member for n, member in enumerate(array.swapaxes(0, 1))}
        sources = []
        for name, member in scores.items():
            if isinstance(member, pd.DataFrame | pd.Series):
                sources += from_table(str(name), from_frame(pd.DataFrame(member), str(name)), context)
            else:
                sources += from_block(str(name), np.asarray(member), str(name), context)
    if names is not None and len(names) != len(sources):
        raise InputError(f"There are {len(sources)} members but {len(names)} names.")
    given = names if names is not None else [source.name for source in sources]
    return [replace(source, name=str(name), single=True) for source, name in zip(sources, given, strict=True)]


def with_distinct_names(sources: list[Source]) -> list[Source]:
    counts = Counter(source.name for source in sources)
    seen: Counter[str] = Counter()
    named = []
    for source in sources:
        others = {other.alias for other in sources if other.name == source.name}
        name = source.alias if counts[source.name] > 1 and len(others) > 1 else source.name
        seen[name] += 1
        named.append(replace(source, name=name if seen[name] == 1 else f"{name} ({seen[name]})"))
    return named
