"""What a library remembers of a user's photos: where each was placed, and what it was last called and labelled."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ensemblelab.core import store
from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.files import write_text
from ensemblelab.images.cache import pixel_keys

if TYPE_CHECKING:  # a report reads the ledger, and should not wait for torch
    from ensemblelab.core.data import Dataset

# A photo's place is its fold among the training images, or else a held-out split. Copies take the highest of theirs.
NEW, FOLDS = -1, 4
PLACES = {"validation": FOLDS, "test": FOLDS + 1}


class Photo(NamedTuple):
    key: str  # the checksum of its pixels
    label: str
    id: str


def photos_of(data: Dataset) -> list[Photo]:
    assert data.files is not None
    labels = [data.classes[label] for label in data.labels]
    return list(map(Photo, pixel_keys(data.images), labels, data.files.tolist()))


def ledger_path(library: Path) -> Path:
    return library / "work" / "photos.json"


def stem(name: str) -> str:
    return os.path.splitext(name)[0]  # noqa: PTH122 - an id is text


@dataclass(frozen=True)
class Ledger:
    """The content of `work/photos.json`."""

    # By the key of each photo that the library has ever had, and also by its name, since converting or resizing a
    # file changes its pixels.
    places: dict[str, int] = field(default_factory=dict)
    photos: list[Photo] = field(default_factory=list)  # as they were last trained on
    folder: str = ""  # which their ids start from
    levels: tuple[float, float] | None = None  # as in `ImageFormat`

    @classmethod
    def read(cls, library: Path) -> Ledger:
        """Read a library's ledger. Where there is none, the index still names the held-out photos."""
        path = ledger_path(library)
        if not path.exists():
            ids = store.read_index(library).ids if (library / store.INDEX).exists() else {}
            return cls({stem(name): place for split, place in PLACES.items() for name in ids.get(split, ())})
        try:
            saved = json.loads(path.read_bytes())
            return cls(**saved | {"photos": [Photo(*photo) for photo in saved["photos"]]})
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path} is damaged. Restore it, or delete it.") from None

    def places_of(self, images: Array, ids: Array) -> Array:
        by_name = [self.places.get(stem(name), NEW) for name in ids]
        return np.array(list(map(self.places.get, pixel_keys(images), by_name)))

    def count_learnt(self, keys: Iterable[str]) -> int:
        """Count the photos among these that the present model was trained or chosen on."""
        learnt = {photo.key for photo in self.photos if self.places[photo.key] != PLACES["test"]}
        return sum(key in learnt for key in keys)

    def write_with(self, data: Dataset, library: Path) -> None:
        """Store this ledger, with the photos of a data set as the present ones."""
        assert data.places is not None
        places, photos = dict(self.places), photos_of(data)
        for photo, place in zip(photos, data.places.tolist(), strict=True):
            places[photo.key] = places[stem(photo.id)] = place
        updated = Ledger(places, photos, data.folder, data.reading.get("levels"))
        write_text(ledger_path(library), json.dumps(vars(updated)))

    def changes(self, data: Dataset) -> str:
        """Say how a data set differs from the photos that were last trained on. The text is empty if it does not."""
        before, after = self.photos, photos_of(data)
        if not before:
            return ""

        def unmatched(these: list[Photo], those: list[Photo], fields: int) -> int:
            """Count the photos that have no match in their first few fields."""
            return (Counter(photo[:fields] for photo in these) - Counter(photo[:fields] for photo in those)).total()

        counts = np.diff([unmatched(after, before, fields) for fields in (1, 2, 3)], prepend=0)
        found = dict(zip(("added", "relabelled", "renamed"), counts, strict=True), removed=unmatched(before, after, 1))
        return listed(f"{count:,} {change}" for change, count in found.items() if count)
