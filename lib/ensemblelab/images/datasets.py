"""Where images come from: a named data set, an .npz file, or a folder."""

import gzip
import hashlib
import multiprocessing
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ensemblelab.core.arrays import Array
from ensemblelab.core.data import Dataset, cifar10, download_cifar, standard_splits
from ensemblelab.core.errors import InputError, listed
from ensemblelab.images.files import check_size, format_for, image_id, read_images
from ensemblelab.images.labelled import Part, labelled_files, read_archive, resized

DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
HELD_OUT = {"test": (0.2, 10_000), "validation": (0.1, 5_000)}  # a missing split's share of the images, and its limit


def cifar100(root: Path) -> Dataset:
    train, test = download_cifar("CIFAR-100", root)
    parts = {
        "train": Part.numbered("train", train.data, np.array(train.targets)),
        "test": Part.numbered("test", test.data, np.array(test.targets)),
    }
    return assembled("CIFAR-100", train.classes, parts)


def fashion_mnist(root: Path) -> Dataset:
    """Read Fashion-MNIST (Xiao, Rasul and Vollgraf) from its four archives in `root`, Debian's copy or a download."""
    from torchvision.datasets import FashionMNIST

    def read(folder: Path, split: str) -> Part:
        images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1)  # the offsets skip the headers
        return Part.numbered(split, pixels, np.frombuffer(labels, np.uint8, offset=8))

    copies = [folder for folder in (root, DEBIAN_FASHION) if (folder / "t10k-labels-idx1-ubyte.gz").exists()]
    folder = copies[0] if copies else root / "FashionMNIST/raw"
    try:
        if not copies and not (folder / "t10k-labels-idx1-ubyte.gz").exists():
            FashionMNIST(str(root), download=True)
        parts = {"train": read(folder, "train"), "test": read(folder, "t10k")}
    except Exception as error:  # a download can break in http, gzip or zlib, each with errors of its own
        raise InputError(f"Fashion-MNIST cannot be read ({error}). Put its four .gz files in {root} by hand.") from None
    return assembled("Fashion-MNIST", FashionMNIST.classes, parts)


NAMED = {"cifar10": cifar10, "cifar100": cifar100, "fashionmnist": fashion_mnist}


def stratified(labels: Array, share: float, random: np.random.Generator) -> Array:
    """Choose this share of each class: at least one image of it, and never its last."""
    chosen = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == label))
        chosen[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    return chosen


def first_copies(images: Array) -> Array:
    """Return, for each image, the position of the first one that has the same pixels."""
    first: dict[bytes, int] = {}
    digests = (hashlib.sha256(image.tobytes()).digest() for image in images)
    return np.array([first.setdefault(digest, position) for position, digest in enumerate(digests)], dtype=np.int64)


def without_shared_images(name: str, given: Mapping[str, Part]) -> dict[str, Part]:
    """Keep an image that the user put in several splits only in "test", or else in "validation"."""
    order = [split for split in ("test", "validation", "train") if split in given]
    firsts = first_copies(np.concatenate([given[split].images for split in order]))
    parts, start = {}, 0
    for split in order:
        own = firsts[start : start + len(given[split].labels)] >= start
        if not own.any():
            raise InputError(f"Every {split} image of {name} is identical to one in another split.")
        if not own.all() and not multiprocessing.parent_process():  # workers read the images again
            print(f"Left out {(~own).sum():,} {split} images that are also in a held-out split.", file=sys.stderr)
        parts[split], start = given[split].rows(own), start + len(own)
    return parts


def assembled(name: str, classes: list[str], given: Mapping[str, Part], group_copies: bool = False) -> Dataset:
    """Draw the missing splits from "train", and shuffle that, since a recipe may take only its first images.

    With `group_copies`, identical images end in one split. The named data sets keep their published splits whole.
    """
    if len(classes) < 2:
        raise InputError(f"{name} has {len(classes)} class; at least two are needed.")
    parts = without_shared_images(name, given) if group_copies else dict(given)
    random = np.random.default_rng(0)
    train = parts["train"].rows(random.permutation(len(parts["train"].labels)))
    firsts = first_copies(train.images) if group_copies else np.arange(len(train.labels))
    distinct = np.unique(firsts)
    fewest = 4 - len(parts)  # one to learn from, and one for each split that is still to be drawn
    scarce = np.bincount(train.labels[distinct], minlength=len(classes)) < fewest
    if scarce.any():
        names = listed(np.array(classes)[scarce])
        raise InputError(f"{name} has too few training images of {names}: each class needs {fewest} different ones.")
    for split, (share, most) in HELD_OUT.items():
        if split not in parts:
            held = stratified(train.labels[distinct], min(share, most / len(distinct)), random)
            parts[split], distinct = train.rows(np.isin(firsts, distinct[held])), distinct[~held]
    parts["train"] = train.rows(np.isin(firsts, distinct))
    ordered = [parts[split] for split in ("train", "validation", "test")]
    images, labels, ids = map(np.concatenate, zip(*ordered, strict=True))
    splits = standard_splits(*(len(part.labels) for part in ordered))
    return Dataset(name, list(classes), images, labels.astype(np.int64), splits, ids)


@dataclass(frozen=True)
class Loader:
    """What --dataset names, in a form that worker processes and Slurm jobs can be sent."""

    dataset: str = "cifar10"
    side: int | None = None
    largest_side: int | None = None  # without `side`, a folder of larger images is shrunk to this
    cross_validates: bool = False  # whether the runs can score their own training images, out of fold
    draft: bool = False  # as in ImageFormat

    @classmethod
    def of(cls, text: str, side: int | None = None) -> "Loader":
        if (key := text.lower().replace("-", "").replace("_", "")) in NAMED:
            return cls(key, side)
        if not Path(text).exists():
            raise InputError(f"--dataset {text} is not a file, a folder, cifar10, cifar100 or fashion-mnist.")
        return cls(str(Path(text).resolve()), side)

    @property
    def is_named(self) -> bool:
        return self.dataset in NAMED

    @property
    def title(self) -> str:
        stem = Path(self.dataset).stem
        return f"{stem}-{self.side}px" if self.side else stem

    def __call__(self, root: Path) -> Dataset:
        if not self.is_named:
            return self.own_images(Path(self.dataset))
        data = NAMED[self.dataset](root)
        if not self.side:
            return data
        check_size(data.name, (len(data.images), self.side, self.side, data.shape.channels))
        return replace(data, name=f"{data.name} at {self.side} pixels", images=resized(data.images, self.side))

    def own_images(self, path: Path) -> Dataset:
        if path.is_dir():
            name, (classes, parts, reading) = f"{path.name}/", self.read_folder(path)
        else:
            name, (classes, parts), reading = path.name, read_archive(path, self.side), {}
        data = replace(assembled(name, classes, parts, group_copies=True), reading=reading)
        if not self.cross_validates or "validation" in parts:
            return data
        # Every image outside the test split is learnt from, and is scored by heads that have not seen it.
        splits = standard_splits(data.splits["test"].start, 0, len(data.labels_of("test")))
        return replace(data, splits=splits | {"validation": splits["train"]})

    def read_folder(self, folder: Path) -> tuple[list[str], dict[str, Part], dict[str, Any]]:
        """Return the classes, the splits that the user made, and a note of how the files were read."""
        classes, files = labelled_files(folder)
        paths, labels = zip(*chain(*files.values()), strict=True)
        form = format_for(paths, self.side, self.largest_side, self.draft)
        ids = [image_id(path, folder) for path in paths]
        everything = Part(read_images(folder, paths, form), np.array(labels), np.array(ids))
        parts, start = {}, 0
        for split, pairs in files.items():
            parts[split] = everything.rows(slice(start, start + len(pairs)))
            start += len(pairs)
        return classes, parts, {"levels": form.levels, "draft": form.draft}
