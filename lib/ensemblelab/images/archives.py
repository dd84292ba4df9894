"""A user's labelled images, from an .npz file."""

from pathlib import Path

import numpy as np
from PIL import Image

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.store import open_npz
from ensemblelab.images.files import as_bytes, check_size, level_range
from ensemblelab.images.folders import SPLITS
from ensemblelab.images.splits import Part


def resized(images: Array, side: int) -> Array:
    if images.shape[3] == 1:
        images = images[..., 0]  # Pillow takes a grey image without an axis for its channel
    small = [np.asarray(Image.fromarray(image).resize((side, side))) for image in images]
    return np.stack(small).reshape(len(images), side, side, -1)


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
