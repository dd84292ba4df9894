"""Arrays that are dear to compute, kept on disk under a key for each image, many to a file."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from ensemblelab.core.arrays import Array
from ensemblelab.core.files import atomic
from ensemblelab.core.store import Damaged, checksum, open_npz


def pixel_keys(images: Iterable[Array]) -> list[str]:
    """Return a checksum of each image, which is its identity under any name and label."""
    return [checksum(np.array(image.shape), image) for image in images]


def read_file(path: Path) -> dict[str, Array]:
    with suppress(Damaged), open_npz(path) as saved:
        return dict(zip(saved["keys"].tolist(), saved["rows"], strict=True))
    return {}  # what a damaged file held is computed again


def read_cache(folder: Path) -> dict[str, Array]:
    return {key: row for path in folder.glob("[!.]*") for key, row in read_file(path).items()}


def add_to_cache(folder: Path, rows: Mapping[str, Array]) -> None:
    """Write one more file. The work goes on without it if the disk is full or read-only."""
    keys = np.array(list(rows))
    with suppress(OSError), atomic(folder / f"{checksum(keys)}.npz") as scratch:
        np.savez(scratch, keys=keys, rows=list(rows.values()))


def prune_cache(folder: Path, keys: Collection[str]) -> None:
    """Drop all that is stored under other keys than these."""
    for path in list(folder.glob("[!.]*")):
        rows = read_file(path)
        kept = {key: row for key, row in rows.items() if key in keys}
        if not kept or len(kept) < len(rows):
            path.unlink(missing_ok=True)
            if kept:
                add_to_cache(folder, kept)
