"""A user's labelled images, from a folder for each class or from an .npz file."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.store import open_npz
from ensemblelab.images.files import as_bytes, check_size, level_range
from ensemblelab.images.finding import entries, images_under

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")
# Such a word within a folder's name, as in training_set, seg_train, TestData or val2017.
SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLITS)})(set|data|images)?(?![a-z])")
Files = dict[str, list[tuple[Path, int]]]  # each split's files, with their labels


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


def resized(images: Array, side: int) -> Array:
    if images.shape[3] == 1:
        images = images[..., 0]  # Pillow takes a grey image without an axis for its channel
    small = [np.asarray(Image.fromarray(image).resize((side, side))) for image in images]
    return np.stack(small).reshape(len(images), side, side, -1)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def split_folders(folder: Path) -> dict[str, Path]:
    """Find the folder of each split. Without any, the folder itself holds the training images."""
    # An archive often unpacks into one more folder, as in pets/PetImages/cats.
    while len(inside := subfolders(folder)) == 1 and inside[0].name.lower() not in SPLITS:
        if not subfolders(inside[0]):
            break
        folder = inside[0]
    exact = {SPLITS[path.name.lower()]: path for path in inside if path.name.lower() in SPLITS}
    alike: dict[str, list[Path]] = {}
    for path in inside:
        if word := SPLIT_WORD.search(path.name.lower()):
            alike.setdefault(SPLITS[word[1]], []).append(path)
    # A name that merely holds the word counts only beside another split's, since a class may be "freight train".
    # A test_set without subfolders is a competition's, and has no labels.
    splits = {}
    for split, paths in alike.items():
        if split in exact:
            splits[split] = exact[split]
        elif len(alike) > 1 and len(paths) == 1 and subfolders(paths[0]):
            splits[split] = paths[0]
    if "train" in splits and subfolders(splits["train"]):
        return splits
    check_are_classes(folder, alike.get("train", []))
    return {"train": folder}  # "train" can be a class


def check_are_classes(folder: Path, named_train: list[Path]) -> None:
    """Refuse to take folders for classes if they could as well be parts of the data, with the classes inside."""
    inner = Counter(path.name for parent in subfolders(folder) for path in subfolders(parent))
    # With cats/train and dogs/train, the outer folders are the classes. So they are with one shared name, as in
    # Tiny ImageNet's CLASS/images.
    shared = [name for name, count in inner.items() if count > 1 and name.lower() not in SPLITS]
    if len(shared) > 1 or any(len(subfolders(path)) > 1 for path in named_train):
        outer = listed(path.name for path in subfolders(folder))
        raise InputError(
            f"The classes in {folder} could be {outer}, or the folders inside those ({listed(inner)}). If the outer "
            "folders are splits, call them train, val and test. If they are classes, put them in a folder called train."
        )


def labelled_files(folder: Path) -> tuple[list[str], Files]:
    """Return the classes, and each split's files with their labels."""
    splits = split_folders(folder)
    for split, parent in splits.items():
        if subfolders(parent) == [parent / parent.name]:  # as in Kaggle's training_set/training_set/cats
            splits[split] = parent / parent.name
    classes = [path.name for path in subfolders(splits["train"])]
    files = {}
    for split, parent in splits.items():
        found = {path: list(images_under(path)) for path in subfolders(parent)}
        if not any(found.values()):
            raise InputError(f"{parent} needs a subfolder of images for each class.")
        if split == "train" and (empty := [path for path in found if not found[path]]):
            raise InputError(f"{listed(empty)} holds no images. Fill that class, or remove it.")
        if unknown := [path for path in found if path.name not in classes]:
            raise InputError(f"{listed(unknown)} is not among the training classes ({listed(classes)}).")
        pairs = [(file, classes.index(path.name)) for path in found for file in found[path]]
        shuffled = np.random.default_rng(0).permutation(len(pairs))  # so that no part of a split is all one class
        files[split] = [pairs[n] for n in shuffled]
    return classes, files


def as_images(array: Array, origin: str) -> Array:
    """Return the images with their channels last, once their shape and levels have been checked."""
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] not in (1, 3):
        array = np.moveaxis(array, 1, 3)  # torch's layout
    elif array.ndim == 3:
        array = array[..., None]
    if array.ndim != 4 or array.shape[3] not in (1, 3) or not array.size or array.dtype.kind not in "fiub":
        raise InputError(
            f"{origin} has the shape {array.shape}; images are (n, height, width), or with 1 or 3 channels."
        )
    if not 0 <= array.min() <= array.max() <= 255:
        raise InputError(f"{origin} runs from {array.min():g} to {array.max():g}; pixels are 0 to 255, or 0 to 1.")
    return array


def as_labels(array: Array, images: int, origin: str) -> Array:
    """Return one class for each image, from a vector, a column or one-hot rows."""
    if array.ndim == 2 and array.shape[1] > 1 and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        array = array.argmax(1)
    if array.size != images or (array.dtype.kind == "f" and not (array % 1 == 0).all()):
        raise InputError(f"{origin}, of shape {array.shape}, needs one class for each of {images:,} images.")
    return array.ravel().astype(str if array.dtype.kind in "SU" else np.int64)


def archive_levels(splits: list[Array]) -> tuple[float, float]:
    """Return the values that become 0 and 255, for all the splits alike. Values that already are such levels stay."""
    darkest, brightest = min(float(split.min()) for split in splits), max(float(split.max()) for split in splits)
    if all(split.dtype == np.uint8 for split in splits) or brightest - darkest > 127:
        return 0, 255
    if brightest > 1 and not any((split % 1).any() for split in splits):
        return 0, 255
    return level_range(darkest, brightest)


def read_archive(path: Path, side: int | None) -> tuple[list[str], dict[str, Part]]:
    """Read an archive with MedMNIST's keys: train_images and train_labels, and the same for val and test."""
    with open_npz(path, "It should be an .npz file of plain arrays.") as archive:
        if archive.zip and not side:
            sizes = [entry.file_size for entry in archive.zip.infolist()]
            check_size(path, (sum(sizes),))
        arrays = {key.lower(): archive[key] for key in archive}
    parts = {}
    for prefix, split in SPLITS.items():
        image_key, label_key = keys = f"{prefix}_images", f"{prefix}_labels"
        absent = [key for key in keys if key not in arrays]
        if len(absent) == 2 and prefix != "train":
            continue
        if absent:
            raise InputError(f"{path} lacks {listed(absent)}; it has {listed(arrays)}.")
        images = as_images(arrays[image_key], f"{path}[{image_key}]")
        labels = as_labels(arrays[label_key], len(images), f"{path}[{label_key}]")
        parts[split] = Part.numbered(image_key, images, labels)

    levels = archive_levels([part.images for part in parts.values()])
    classes = np.unique(np.concatenate([part.labels for part in parts.values()]))
    for split, (images, labels, ids) in parts.items():
        if images.dtype != np.uint8:
            images = as_bytes(images, *levels)
        if side:
            images = resized(images, side)
        parts[split] = Part(images, np.searchsorted(classes, labels), ids)
    if len(shapes := {part.images.shape[1:] for part in parts.values()}) > 1:
        raise InputError(f"The splits of {path} have images of different shapes: {listed(sorted(shapes))}.")
    return list(map(str, classes)), parts
