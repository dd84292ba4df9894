"""Placing each image in a split and a fold, so that copies stay together and a known photo stays where it was."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ensemblelab.core.arrays import Array
from ensemblelab.core.data import Dataset, standard_splits
from ensemblelab.core.errors import InputError, listed
from ensemblelab.images.cache import pixel_keys
from ensemblelab.images.finding import note
from ensemblelab.images.ledger import FOLDS, NEW, PLACES, Ledger

HELD_OUT = {"test": (0.2, 10_000), "validation": (0.1, 5_000)}  # a missing split's share of the images, and its limit
Copies = Callable[[Array], Array]  # gives each image the position of its first copy


class Part(NamedTuple):
    """The images of one split."""

    images: Array  # (examples, height, width, channels)
    labels: Array
    ids: Array  # each image's path below the folder, or its place in an array

    @classmethod
    def numbered(cls, name: str, images: Array, labels: Array) -> "Part":
        return cls(images, labels, np.array([f"{name}[{row}]" for row in range(len(labels))]))

    def rows(self, chosen: Array | slice) -> "Part":
        return Part(self.images[chosen], self.labels[chosen], self.ids[chosen])


def no_copies(images: Array) -> Array:
    """Take every image for a different one, so that a published data set keeps its splits whole."""
    return np.arange(len(images))


def deal_folds(labels: Array, start: int = 0) -> Array:
    """Deal each class in turn round the folds."""
    return (start + labels.argsort(kind="stable").argsort()) % FOLDS


def without_shared_images(name: str, given: Mapping[str, Part], copies: Copies) -> dict[str, Part]:
    """Keep an image that the user put in several splits only in "test", or else in "validation"."""
    order = [split for split in ("test", "validation", "train") if split in given]
    firsts = copies(np.concatenate([given[split].images for split in order]))
    parts, start = {}, 0
    for split in order:
        own = firsts[start : start + len(given[split].labels)] >= start
        if not own.any():
            raise InputError(f"Every {split} image of {name} is a copy of one in another split.")
        if not own.all():
            copied = listed(given[split].ids[~own], 3)
            note(f"Left out {(~own).sum():,} {split} images with a copy in a held-out split: {copied}.")
        parts[split], start = given[split].rows(own), start + len(own)
    return parts


def placed(labels: Array, known: Array, splits: list[str], shuffled: Callable[[Array], Array]) -> Array:
    """Return each image's place. New images fill up each class's share of these splits, and the others get folds."""
    places, left = known.copy(), np.arange(len(labels))
    for split in splits:
        share, most = HELD_OUT[split]
        # A split that has no photo left, or never had one, is drawn from them all.
        is_free = (places == NEW) | (PLACES[split] not in places)
        for label in np.unique(labels):
            rows = left[labels[left] == label]
            # At least one image of the class, and never its last.
            quota = min(max(1, round(min(share, most / len(left)) * len(rows))), len(rows) - 1)
            owed = max(0, quota - np.sum(places[rows] == PLACES[split]))
            places[shuffled(rows[is_free[rows]])[:owed]] = PLACES[split]
        left = left[places[left] != PLACES[split]]
    # Beside the new ones, these are images of a split that is no longer drawn.
    unplaced = left[(places[left] == NEW) | (places[left] >= FOLDS)]
    places[unplaced] = deal_folds(labels[unplaced], start=len(left) - len(unplaced))
    return places


def assembled(
    name: str,
    classes: list[str],
    given: Mapping[str, Part],
    copies: Copies = no_copies,
    ledger: Ledger | None = None,
    validation: bool = True,
) -> Dataset:
    """Draw the missing splits from "train", and shuffle that, since a recipe may take only its first images.

    With a `ledger`, the images that it knows keep their places, and the shuffle is by their checksums, which no other
    image and no name can change. Without one, it is by a seed. `validation` says whether that split is to be drawn.
    """
    if len(classes) < 2:
        raise InputError(f"{name} has {len(classes)} class; at least two are needed.")
    parts = without_shared_images(name, given, copies) if len(given) > 1 else dict(given)
    train = parts["train"]
    shuffled: Callable[[Array], Array]
    if ledger:
        shuffled = np.asarray
        train = train.rows(np.lexsort([train.labels, np.array(pixel_keys(train.images))]))
    else:
        shuffled = np.random.default_rng(0).permutation
        train = train.rows(shuffled(np.arange(len(train.labels))))

    distinct, group = np.unique(copies(train.images), return_inverse=True)
    fewest = 4 - len(parts)  # one to learn from, and one for each split that is still to be drawn
    scarce = np.bincount(train.labels[distinct], minlength=len(classes)) < fewest
    if scarce.any():
        names = listed(np.array(classes)[scarce])
        raise InputError(f"{name} has too few training images of {names}: each class needs {fewest} different ones.")
    known = np.full(len(distinct), NEW)
    if ledger:
        np.maximum.at(known, group, ledger.places_of(train.images, train.ids))
    drawn = [split for split in HELD_OUT if split not in parts and (validation or split == "test")]
    places = placed(train.labels[distinct], known, drawn, shuffled)[group]

    parts = {split: train.rows(places == place) for split, place in PLACES.items()} | parts
    parts["train"] = train.rows(places < FOLDS)
    ordered = [parts[split] for split in ("train", *PLACES)]
    sizes = [len(part.labels) for part in ordered]
    if not sizes[0]:
        raise InputError(f"Only held-out photos are left in {name}. Train into another --out folder.")
    images, labels, ids = map(np.concatenate, zip(*ordered, strict=True))
    data = Dataset(name, list(classes), images, labels.astype(np.int64), standard_splits(*sizes), ids)
    if ledger is None:
        return data
    return replace(data, places=np.r_[places[places < FOLDS], np.repeat([*PLACES.values()], sizes[1:])])
