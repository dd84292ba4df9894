"""The blocks of scores that a file, an array or a DataFrame holds, before they are aligned."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemblelab.errors import InputError, listed
from ensemblelab.readers.formats import SUFFIXES, Arrays, check_sizes, from_array, from_frame, load
from ensemblelab.readers.names import LABEL_NAMES, PREDICTION_NAMES, SCORE_KEYS, plain
from ensemblelab.readers.options import Options
from ensemblelab.readers.rows import column_named, columns_among, find_rows
from ensemblelab.readers.sheet import Sheet
from ensemblelab.readers.targets import Target, side_table
from ensemblelab.scores.arrays import Texts
from ensemblelab.scores.problem import Rows


@dataclass(frozen=True)
class Source:
    name: str
    rows: Rows
    values: NDArray[Any]  # (examples, columns): numbers, or text for predicted classes
    columns: list[str] | None = None
    kind: str | None = None  # if the file says so
    sheet: Sheet | None = None  # with any labels, folds and groups that stand beside the scores
    labels: Texts | None = None
    ignored: tuple[str, ...] = ()
    alias: str = ""  # a longer name, with the file's folder or the table's name
    single: bool = False  # known to be one member

    @property
    def origin(self) -> str:
        return self.rows.origin

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def each_column(self) -> list["Source"]:
        """A wide table's members."""
        names = self.columns or [f"{self.name}-{c}" for c in range(self.width)]
        return [
            replace(self, name=name, values=self.values[:, c : c + 1], columns=None, alias=f"{self.name}/{name}")
            for c, name in enumerate(names)
        ]


@dataclass(frozen=True)
class Context:
    """What is already known when scores are read."""

    options: Options
    target: Target | None = None
    members: int | None = None


def from_sheet(name: str, sheet: Sheet, context: Context) -> Source:
    target = context.target
    rows, rest = find_rows(sheet, context.options, target.rows.id_name if target else "")
    told = (
        target.names if target and len(target.columns) == 1 and target.sheet.header else context.options.label_columns
    )
    beside = [
        c for c in (*(column_named(sheet, label) for label in told), *columns_among(sheet, LABEL_NAMES)) if c in rest
    ]
    if not target:
        beside += [c for c in rest if sheet.header and plain(sheet.header[c]) == "target"]
    label = beside[0] if beside and len(rest) > 1 else None  # alone, a "label" column is the prediction
    rest = [c for c in rest if c != label]
    words = [c for c in rest if sheet.is_text(c)]
    spare = {*words, *beside, *columns_among(sheet, PREDICTION_NAMES)}
    scores = [c for c in rest if c not in spare] or rest
    if not scores:
        raise InputError(f"{sheet.origin} has no column of scores.")
    values = np.column_stack([sheet.text(c) if c in words else sheet.numbers(c) for c in scores])
    columns = [sheet.header[c] for c in scores] if sheet.header else None
    ignored = tuple(sheet.title(c) for c in rest if c not in scores)
    labels = None if label is None or sheet.is_fractional(label) else sheet.text(label)
    return Source(name, rows, values, columns, sheet=sheet, labels=labels, ignored=ignored)


def member_axis(shape: tuple[int, ...], origin: str, context: Context) -> int:
    if context.options.member_axis is not None:
        return context.options.member_axis
    if context.target:
        fits = [axis for axis in (0, 1) if shape[1 - axis] == len(context.target.rows)]
    else:
        fits = [axis for axis in (0, 1) if shape[axis] == context.members]
    if len(fits) != 1:
        known = f"{len(context.target.rows):,} labels" if context.target else f"{context.members} members"
        raise InputError(f"{origin} has the shape {shape}, for {known}. Say which axis has the members: --member-axis.")
    return fits[0]


def from_block(name: str, array: NDArray[Any], origin: str, context: Context) -> list[Source]:
    """One array: a member, or several that are stacked."""
    if array.ndim not in (1, 2, 3) or not array.size or array.dtype.kind not in "fiubUSO":
        raise InputError(f"{origin} is {array.dtype} of shape {array.shape}; expected (examples, classes) numbers.")
    if array.ndim == 2 and context.target:
        stacked = array.shape[0] != len(context.target.rows) == array.shape[1]
    else:
        stacked = array.ndim == 2 and context.members == array.shape[0] and array.shape[1] > 10 * array.shape[0]
    if array.ndim == 3 or stacked:
        members = np.moveaxis(array, member_axis(array.shape, origin, context), 0)
        parts = [
            from_block(f"{name}-{n}", part, f"{origin}[{n}]", Context(context.options))
            for n, part in enumerate(members)
        ]
        return [replace(source, single=True) for (source,) in parts]
    if array.dtype.kind in "USO":
        return [from_sheet(name, from_array(array, origin), context)]
    return [Source(name, Rows(origin, np.arange(1, len(array) + 1)), array.reshape(len(array), -1))]


def from_arrays(name: str, arrays: Arrays, origin: str, context: Context) -> list[Source]:
    """An archive: a key for each member, or one such as "logits"; and perhaps ids, labels and class names."""
    side = side_table(arrays, origin, context.options, labels=False)
    class_key = next((key for key in arrays if plain(key) in ("classes", "classnames")), None)
    keys = [
        key
        for key in arrays
        if key not in (class_key, *((side and side.header) or ())) and plain(key) not in LABEL_NAMES
    ]
    if not keys:
        raise InputError(f"{origin} has no scores, only {listed(arrays) or 'nothing'}.")
    generic = [key for known in ("", *SCORE_KEYS) for key in keys if plain(key) == known]
    if len(generic) == len(keys):
        keys = generic[:1]
    sources = []
    for key in keys:
        alone = key in generic and len(keys) == 1
        for source in from_block(name if alone else key, arrays[key], f"{origin}[{key}]" if key else origin, context):
            source = replace(source, kind=SCORE_KEYS.get(plain(key)), alias="" if alone else f"{name}/{source.name}")
            if class_key and source.width == arrays[class_key].size:
                source = replace(source, columns=list(from_array(arrays[class_key], origin).text(0)))
            sources.append(with_side_table(source, side, context) if side else source)
    return sources


def with_side_table(source: Source, side: Sheet, context: Context) -> Source:
    if len(side.frame) != len(source.rows):
        raise InputError(f"{source.origin} has {len(source.rows):,} rows, but its ids or labels {len(side.frame):,}.")
    rows = replace(find_rows(side, context.options)[0], origin=source.origin)
    labels = next((side.text(c) for c in columns_among(side, LABEL_NAMES)), None)
    return replace(source, rows=rows, sheet=side, labels=labels)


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


def from_files(files: Sequence[tuple[str | None, Path]], context: Context) -> list[Source]:
    check_sizes([path for _, path in files])
    target, sources = context.target, []
    for given, path in files:
        name = given or re.sub(r"(\.[A-Za-z]+)?(\.gz)?$", "", path.name, count=1, flags=re.IGNORECASE) or path.name
        loaded = load(path, context.options)
        found = (
            [from_sheet(name, loaded, context)]
            if isinstance(loaded, Sheet)
            else from_arrays(name, loaded, str(path), context)
        )
        is_labels = target is not None and Path(target.rows.origin).resolve() == path.resolve()
        if is_labels and target and len(files) > 1 and holds_only(found, target):
            continue  # a wildcard caught the labels' file
        sources += [replace(s, alias=s.alias or f"{path.resolve().parent.name}/{s.name}") for s in found]
    return sources


def holds_only(sources: list[Source], target: Target) -> bool:
    first = sources[0]
    if len(sources) > 1 or (first.sheet is not None and first.sheet.unit == "row" and first.labels is not None):
        return False
    return set(target.names) <= set(first.columns) if first.columns else first.width == len(target.columns)


def from_python(scores: Any, names: Sequence[str] | None, context: Context) -> list[Source]:
    """A mapping of members, a DataFrame with a column for each, or an array whose second axis is the members."""
    if isinstance(scores, pd.DataFrame):
        sources = from_sheet("scores", from_frame(scores, "scores"), context).each_column()
    else:
        if not isinstance(scores, Mapping):
            array = np.asarray(scores)
            if array.ndim not in (2, 3) or (context.target and len(array) != len(context.target.rows)):
                raise InputError(f"Scores must be (examples, members, ...), a row for each label; got {array.shape}.")
            scores = {f"member-{n}": member for n, member in enumerate(array.swapaxes(0, 1))}
        sources = []
        for name, member in scores.items():
            if isinstance(member, pd.DataFrame | pd.Series):
                sources.append(from_sheet(str(name), from_frame(pd.DataFrame(member), str(name)), context))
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
