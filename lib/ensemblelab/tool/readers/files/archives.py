"""Named arrays: a key for each member, or one such as "logits", and perhaps ids, labels and class names."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError, listed
from ensemblelab.tool.readers.files.formats import Arrays
from ensemblelab.tool.readers.files.sheet import Sheet, as_text, from_columns
from ensemblelab.tool.readers.files.source import NO_SHEET, Source
from ensemblelab.tool.readers.names import CLASS_KEYS, FOLD_NAMES, ID_NAMES, LABEL_NAMES, SCORE_KEYS, plain
from ensemblelab.tool.readers.options import Options


def side_table(arrays: Arrays, origin: str, options: Options) -> Sheet:
    """Return the arrays that describe the rows (ids, labels, folds and groups) as a sheet."""
    told = options.id_column or "id", *options.beside, *options.label_columns
    wanted = {*ID_NAMES, *FOLD_NAMES, *LABEL_NAMES, "groups", *map(plain, told)} - {"", *map(plain, options.ignore)}
    columns: Arrays = {}
    for key, array in arrays.items():
        if plain(key) in wanted and array.ndim and array.size == len(array):
            columns[key] = array.ravel()
        elif plain(key) in LABEL_NAMES and array.ndim == 2:  # one-hot, or several labels a row
            columns |= {str(n): column for n, column in enumerate(array.T)}
    if len(set(map(len, columns.values()))) > 1:
        raise InputError(f"{origin}: {listed(columns)} should each have one entry for every example.")
    return from_columns(origin, columns.values(), columns) if columns else NO_SHEET


def arrays_in(file: Source, arrays: Arrays, options: Options) -> Iterator[Source]:
    """Yield the scores that an archive has, each with its side table."""
    file, keys = replace(file, sheet=side_table(arrays, file.origin, options)), []
    for key in arrays:
        if plain(key) in CLASS_KEYS:
            file = replace(file, columns=list(as_text(arrays[key].ravel())))
        elif plain(key) not in LABEL_NAMES and key not in (*options.ignore, *file.sheet.titles.values()):
            keys.append(key)
    if not keys and not file.sheet.columns:
        raise InputError(f"{file.origin} has no scores, only {listed(arrays) or 'nothing'}.")

    # If the keys say only what kind of score they hold, as "logits" and "probs" do, they are one model's.
    is_one_model = set(map(plain, keys)) <= SCORE_KEYS.keys()
    if is_one_model:
        keys.sort(key=lambda key: list(SCORE_KEYS).index(plain(key)))
        keys, file = keys[:1], replace(file, ignored={f"key {key}": "repeats the scores" for key in keys[1:]})
    for key in keys:
        source = replace(file, origin=f"{file.origin}[{key}]".removesuffix("[]"), kind=SCORE_KEYS.get(plain(key)))
        if not is_one_model:
            source = replace(source, name=key, parents=(file.name, *file.parents))
        yield with_array(source, arrays[key])


def with_array(source: Source, array: Array) -> Source:
    """Give a source its array, which has numbers, or else votes as text."""
    if array.ndim not in (1, 2, 3) or not array.size or array.dtype.kind not in "fiubUSO" or np.ndim(array.flat[0]):
        raise InputError(f"{source.origin} is {array.dtype} {array.shape}; expected (examples, classes) numbers.")
    if array.dtype.kind in "USO":
        try:
            array = array.astype(np.float64)
        except (ValueError, TypeError):
            array = as_text(array.ravel()).reshape(array.shape)
    return source.holding(array, columns=source.columns if array.shape[-1] == len(source.columns) else [])
