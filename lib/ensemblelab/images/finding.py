"""Finding image files, and naming whatever is passed over."""

import multiprocessing
import os
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image

from ensemblelab.core.errors import InputError, listed, printable
from ensemblelab.images.files import register_formats


def note(message: str) -> None:
    if not multiprocessing.parent_process():  # workers read the images again
        print(printable(message), file=sys.stderr)


def entries(folder: Path) -> Iterator[Path]:
    """Yield what a folder holds, in order, but for hidden files and what macOS adds to an archive."""
    for name in sorted(os.listdir(folder), key=os.path.normcase):  # noqa: PTH208 - names take less memory than paths
        if not name.startswith((".", "__MACOSX")):
            yield folder / name


def is_image(path: Path) -> bool:
    """Tell whether a file has the suffix of an image. Pillow also knows those of films, documents and HDF5."""
    kind = register_formats().get(path.suffix.lower(), "")
    return Image.MIME.get(kind, "").startswith("image/")


def images_under(folder: Path) -> Iterator[Path]:
    for path in entries(folder):
        if path.is_dir():
            yield from images_under(path)
        elif is_image(path):
            yield path


def image_id(path: Path, folder: Path | None = None) -> str:
    """Return an image's path, below a folder if one is given. Bytes of it that are no UTF-8 are spelled out."""
    below = Path(os.path.relpath(path, folder)) if folder else path
    return os.fsencode(below.as_posix()).decode(errors="backslashreplace")


def note_left_out(folder: Path, used: Collection[Path]) -> None:
    """Name the files below a folder that were not used. A subfolder with no used file is named as a whole."""
    parents = {path.parent for path in used}
    reached = parents.union(used, *(parent.parents for parent in parents))

    def unused(parent: Path) -> Iterator[str]:
        for path in entries(parent):
            if path not in reached:
                yield image_id(path, folder) + "/" * path.is_dir()
            elif path.is_dir():
                yield from unused(path)

    # Folders come first, since one of them may hold thousands of photos.
    if names := sorted(unused(folder), key=lambda name: not name.endswith("/")):
        note(f"Left out of {folder}: {listed(names)}.")


def find_images(given: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """Return the images' paths, and their ids: each one's path below the folder that was given, or else its name."""
    paths, ids = [], []
    for source in given:
        folder, found = source.parent, [source]
        if source.is_dir():
            folder, found = source, list(images_under(source))
            note_left_out(folder, found)
        paths += found
        ids += [image_id(path, folder) for path in found]
    if not paths:
        raise InputError(f"There are no images in {listed(given)}.")
    if len(set(ids)) < len(ids):  # as with monday/1.jpg and tuesday/1.jpg
        ids = list(map(image_id, paths))
    return paths, ids


def name_key(name: str | Path) -> str:
    """Spell a file's name alike, whether Windows, macOS or Linux wrote it."""
    return os.path.normpath(unicodedata.normalize("NFKC", str(name)).casefold().replace("\\", "/"))


def by_name(paths: Iterable[Path]) -> defaultdict[str, list[Path]]:
    """Index images by every name that a table may give them: any tail of the path, with or without the suffix."""
    index = defaultdict(list)
    for path in paths:
        for parts in path.parts, path.with_suffix("").parts:
            for start in range(len(parts)):
                index[name_key("/".join(parts[start:]))].append(path)
    return index


def only_image(found: Sequence[Path], name: str, origin: str) -> Path:
    if len(found) != 1:
        fault = f"could be any of {listed(found)}" if found else "is not among the images"
        raise InputError(f"{origin}: {name!r} {fault}.")
    return found[0]
