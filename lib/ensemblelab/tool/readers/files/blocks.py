"""Each table and array that was loaded, under the name that it goes by."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError, listed
from ensemblelab.tool.readers.files.formats import Arrays
from ensemblelab.tool.readers.files.opening import Saved, side_table, with_count
from ensemblelab.tool.readers.files.sheet import Sheet, as_text
from ensemblelab.tool.readers.names import CLASS_KEYS, LABEL_NAMES, SCORE_KEYS, names_of_files, plain, stem
from ensemblelab.tool.readers.options import Options


@dataclass(frozen=True)
class Block:
    """A table or an array, which may hold one member, several, or some folds."""

    name: str
    origin: str
    content: Sheet | Array
    columns_are: str | None = None  # "classes" or "members", if that is known
    alias: str = ""  # a longer name, with the file's folder or the archive's name
    folders: tuple[str, ...] = ()  # above its file, nearest first
    parts: Sequence[Any] = ()  # the pandas objects that its array was made of
    # The rest is what an archive says of its array.
    side: Sheet | None = None  # ids, labels and the like
    classes: list[str] | None = None
    kind: str | None = None
    ignored: tuple[str, ...] = ()
    axis: Literal[0, 1] | None = None  # along which it was taken from a stack

    def emptied(self) -> "Block":
        """Return what describes it, so that the memory of its content can be freed. An array keeps its axes."""
        return replace(self, content=np.empty((0,) * getattr(self.content, "ndim", 1)), parts=())

    def layers(self, axis: Any) -> Iterator["Block"]:
        """Yield the members that its array stacks along this axis."""
        for n, layer in enumerate(np.moveaxis(np.asarray(self.content), axis, 0)):
            name, alias, origin = f"{self.name}-{n}", f"{self.alias}-{n}", f"{self.origin}[{n}]"
            yield replace(self, name=name, alias=alias, origin=origin, content=layer, columns_are="classes", axis=axis)


def blocks_in(files: Sequence[Saved], options: Options, numbered: Collection[str] = ()) -> Iterator[Block]:
    """Yield every table and array. `numbered` has the names of fitted members, such as "oof (2)"."""
    for name, file in zip(member_names(files, numbered), files, strict=True):
        block = Block(name, file.origin, np.empty(0), file.columns_are, name, axis=file.axis, parts=file.parts)
        if file.path:
            folders = file.path.absolute().parent.parts[::-1]
            block = replace(block, alias=f"{folders[0]}/{name}", folders=folders)
        if isinstance(file.content, Sheet):
            yield replace(block, content=file.content)
        else:
            yield from arrays_in(block, file.content, options)


def renamed(files: list[Saved], names: Sequence[str] | None) -> list[Saved]:
    if names is None or not files[0].path:  # Python objects were named as they were opened
        return files
    return [file._replace(name=name) for file, name in zip(files, with_count(names, len(files)), strict=True)]


def member_names(files: Sequence[Saved], numbered: Collection[str]) -> list[str]:
    """Return the name that the user gave each file, or else one made from its path."""
    unnamed = [file.path for file in files if file.path and not file.name]
    made, seen = iter(names_of_files(unnamed)), Counter[str]()
    names = []
    for file in files:
        if file.name and file.name in names:
            raise InputError(f"Two files were given the name {file.name!r}. Give each its own.")
        name = file.name or next(made, "")
        if file.path and f"{stem(file.path)} (2)" in numbered and not file.name:  # the fit told them apart by order
            seen[stem(file.path)] += 1
            name = f"{stem(file.path)} ({seen[stem(file.path)]})".removesuffix(" (1)")
        names.append(name)
    return names


def arrays_in(archive: Block, arrays: Arrays, options: Options) -> Iterator[Block]:
    """Unpack an archive: a key for each member, or one such as "logits", and perhaps ids, labels and class names."""
    side = side_table(arrays, archive.origin, options)
    reserved = {*options.ignore, *(side.titles.values() if side else ())}
    keys, classes = [], None
    for key in arrays:
        if plain(key) in CLASS_KEYS:
            classes = list(as_text(arrays[key].ravel()))
        elif key not in reserved and plain(key) not in LABEL_NAMES:
            keys.append(key)
    if not keys and not side:
        raise InputError(f"{archive.origin} has no scores, only {listed(arrays) or 'nothing'}.")

    # If the keys say only what kind of score they hold, as "logits" and "probs" do, they are one model's.
    is_one_model = set(map(plain, keys)) <= SCORE_KEYS.keys()
    if is_one_model:
        keys.sort(key=lambda key: list(SCORE_KEYS).index(plain(key)))
        keys, archive = keys[:1], replace(archive, ignored=tuple(keys[1:]))
    for key in keys:
        array, origin = arrays[key], f"{archive.origin}[{key}]".removesuffix("[]")
        if array.ndim not in (1, 2, 3) or not array.size or array.dtype.kind not in "fiubUSO":
            raise InputError(f"{origin} is {array.dtype} of shape {array.shape}; expected (examples, classes) numbers.")
        block = replace(archive, origin=origin, content=array, side=side, classes=classes)
        if not is_one_model:
            block = replace(block, name=key, alias=f"{archive.name}/{key}")
        yield replace(block, kind=SCORE_KEYS.get(plain(key)))
