"""The blocks of scores in an array, or in an archive of arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemblelab.errors import InputError, listed
from ensemblelab.readers.columns import Roles
from ensemblelab.readers.formats import Arrays, from_array
from ensemblelab.readers.names import LABEL_NAMES, SCORE_KEYS, plain
from ensemblelab.readers.rows import columns_among, find_rows
from ensemblelab.readers.sheet import Sheet
from ensemblelab.readers.tables import Context, Source, by_role, from_table
from ensemblelab.readers.targets import side_table
from ensemblelab.scores.problem import Rows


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
        return from_table(name, from_array(array, origin), context)
    source = Source(name, Rows(origin, np.arange(1, len(array) + 1)), array.reshape(len(array), -1))
    if context.options.columns or not (context.target or context.schema):
        return [source]
    roles = Roles(source.values, None, context.evidence(source.rows, None))
    return by_role(source, roles.decide(), [f"column {c + 1}" for c in range(source.width)])


def from_arrays(name: str, arrays: Arrays, origin: str, context: Context) -> list[Source]:
    """An archive: a key for each member, or one such as "logits"; and perhaps ids, labels and class names."""
    side = side_table(arrays, origin, context.options, labels=False)
    class_key = next((key for key in arrays if plain(key) in ("classes", "classnames")), None)
    spoken_for = class_key, *((side and side.header) or ())
    keys = [key for key in arrays if key not in spoken_for and plain(key) not in LABEL_NAMES]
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
