"""Images with named splits, the order in which a run sees them, and their augmentation on the device."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ensemblelab.core.corruptions import shift
from ensemblelab.core.errors import InputError
from ensemblelab.core.networks import CLASSES, SIZE
from ensemblelab.core.profiles import FOLDS, POOL
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.store import checksum

PAD = 4  # pixels around each stored image, and so the furthest that a crop can shift
SHIFTED = 5000  # test images that also have a damaged copy, in the "shifted" split


class Shape(NamedTuple):
    """What a network must know of a data set. The defaults are CIFAR-10's."""

    channels: int = 3
    classes: int = CLASSES
    size: tuple[int, int] = SIZE


@dataclass(frozen=True)
class Dataset:
    """Labelled images, and the named ranges of them that are the splits."""

    name: str
    classes: list[str]
    images: NDArray[np.uint8]  # (examples, height, width, channels); the "train" split comes first
    labels: NDArray[np.int64]
    splits: dict[str, slice]
    # The rest describe a user's own images, and are no part of the checksum.
    files: NDArray[np.str_] | None = None  # each image's path below the data set's folder
    reading: dict[str, Any] = field(default_factory=dict)  # how the files became pixels, for reading new ones alike
    folder: str = ""  # where the files are
    places: NDArray[np.int64] | None = None  # each image's fold or held-out split, as a library's ledger numbers them

    @property
    def shape(self) -> Shape:
        _, height, width, channels = self.images.shape
        return Shape(channels, len(self.classes), (height, width))

    @cached_property
    def checksum(self) -> str:
        return checksum(self.images, self.labels)

    @cached_property
    def shifted(self) -> NDArray[np.uint8]:
        return shift(self.images[self.splits["shifted"]])

    def labels_of(self, split: str) -> NDArray[np.int64]:
        return self.labels[self.splits[split]]

    def images_of(self, split: str) -> NDArray[np.uint8]:
        """Return what the networks see of a split. `images`, and so the checksum, hold only the originals."""
        if split == "shifted":
            return self.shifted
        originals = self.images[self.splits[split]]
        if split == "mirrored":
            return originals[:, :, ::-1]
        return originals

    @cached_property
    def statistics(self) -> tuple[list[float], list[float]]:
        """Return each channel's mean and standard deviation over the training split, on a scale of 0 to 1."""
        # Counting the 256 levels avoids a floating-point copy of all the images.
        channels = np.moveaxis(self.images[self.splits["train"]], 3, 0)
        counts = np.array([np.bincount(channel.ravel(), minlength=256) for channel in channels])
        shares, levels = counts / counts.sum(1, keepdims=True), np.arange(256) / 255
        mean = shares @ levels
        variance = (shares @ levels**2 - mean**2).clip(min=1e-6)  # a constant channel must not divide by zero
        return mean.tolist(), np.sqrt(variance).tolist()


def standard_splits(train: int, validation: int, test: int) -> dict[str, slice]:
    """Return the splits of a data set that stores this many images of each kind, in this order."""
    first_test = train + validation
    fold = min(POOL, train) // len(FOLDS)
    return {
        "train": slice(0, train),
        "validation": slice(train, first_test),
        "test": slice(first_test, first_test + test),
        "shifted": slice(first_test, first_test + min(SHIFTED, test)),
        "mirrored": slice(first_test, first_test + test),
        "pool": slice(0, fold * len(FOLDS)),
        **{name: slice(v * fold, (v + 1) * fold) for v, name in enumerate(FOLDS)},
    }


def download_cifar(name: str, root: Path) -> tuple[Any, Any]:
    """Return torchvision's training and test sets of "CIFAR-10" or "CIFAR-100", downloaded unless `root` has them."""
    from torchvision import datasets

    kind = getattr(datasets, name.replace("-", ""))
    by_hand = f"you can put {kind.url} in {root} by hand"
    if not (root / kind.base_folder).exists() and not (root / kind.filename).exists():
        print(f"Downloading {name}. Its server is often slow: {by_hand}.", file=sys.stderr)
    try:
        return kind(str(root), train=True, download=True), kind(str(root), train=False)
    except Exception as error:  # a download that breaks off raises errors of urllib, http, gzip or tarfile
        raise InputError(f"{name} is not in {root}, and downloading it failed ({error}); {by_hand}.") from None


def cifar10(root: Path) -> Dataset:
    """Load CIFAR-10 (Krizhevsky, Nair and Hinton) with the paper's splits."""
    train, test = download_cifar("CIFAR-10", root)
    images = np.concatenate([train.data, test.data])
    labels = np.array(train.targets + test.targets, dtype=np.int64)
    return Dataset("CIFAR-10", train.classes, images, labels, standard_splits(45_000, 5_000, 10_000))


def sample_weights(recipe: Recipe, data: Dataset) -> NDArray[np.float32]:
    """Return how often each training image appears in an epoch. Boosting then reweights these."""
    sample = recipe.sample
    weights = np.ones(sample.images, dtype=np.float32)
    if sample.kind == "bootstrap":
        drawn = np.random.default_rng([recipe.seed, 0, 1]).integers(sample.images, size=sample.images)
        weights[:] = np.bincount(drawn, minlength=sample.images)
    elif sample.kind == "fold":
        weights[data.splits[sample.held_out]] = 0
    return weights


def steps_per_epoch(recipe: Recipe, weights: NDArray[np.float32]) -> int:
    return round(weights.sum(dtype=np.float64)) // recipe.batch


def epoch_plan(
    recipe: Recipe, weights: NDArray[np.float32], epoch: int, size: tuple[int, int] = SIZE
) -> NDArray[np.int64]:
    """Draw all the randomness of an epoch's batches, as an array of shape (steps, 6, batch).

    The six rows are the image, its crop's top and left, its flip, and its cutout's row and column. They depend on the
    seed and the epoch alone, so a resumed run needs no generator's state.
    """
    random = np.random.default_rng([recipe.seed, epoch])
    steps = steps_per_epoch(recipe, weights)
    shape = steps, recipe.batch

    # Systematic resampling: an image of weight w appears floor(w) or ceil(w) times, and w times on average.
    edges = np.cumsum(weights, dtype=np.float64)
    rows = np.searchsorted(edges, np.arange(round(edges[-1])) + random.random(), side="right")
    shuffled = random.permutation(rows.clip(max=len(weights) - 1))
    order = shuffled[: steps * recipe.batch].reshape(shape)  # the last few images would not fill a batch

    top, left = random.integers(PAD - recipe.shift, PAD + recipe.shift + 1, size=(2, *shape))
    flip = random.integers(2, size=shape)
    holes = [random.integers(side, size=shape) for side in size]
    if recipe.flip == "alternate":  # Jordan (2024): any two epochs in a row show both sides of every image
        first_side = np.random.default_rng([recipe.seed, 0, 2]).integers(2, size=len(weights))
        flip = (first_side[order] + epoch) % 2
    elif recipe.flip == "never":
        flip = np.zeros_like(flip)
    return np.stack([order, top, left, flip, *holes], axis=1)


class DeviceData:
    """A data set's images as bytes on a device, padded with the mean colour. All the runs there share one copy."""

    def __init__(self, data: Dataset, device: torch.device, copy: bool = True) -> None:
        self.source, self.device = data, device
        if not copy:  # a pretrained backbone takes its batches from the source
            return
        mean, _ = data.statistics
        height, width = data.shape.size
        self.fill = (torch.tensor(mean) * 255).round().to(device, torch.uint8)
        self.padded = self.fill.repeat(len(data.images), height + 2 * PAD, width + 2 * PAD, 1)
        self.images = self.padded[:, PAD:-PAD, PAD:-PAD]
        self.images.copy_(torch.from_numpy(data.images))
        self.labels = torch.from_numpy(data.labels).to(device)
        # A view of every possible crop: (images, top, left, height, width, channels).
        self.crops = self.padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
        if device.type == "cuda":
            torch.cuda.synchronize(device)  # other streams are about to read the images

    def split(self, name: str) -> Tensor:
        if name in ("shifted", "mirrored"):  # the device holds only the originals
            return torch.from_numpy(self.source.images_of(name).copy()).to(self.device)
        return self.images[self.source.splits[name]]

    def batch(self, plan: Tensor, cutout: int) -> tuple[Tensor, Tensor]:
        """Return the augmented images and the labels for one step of an epoch's plan, of shape (6, batch)."""
        rows, top, left, flip, hole_row, hole_column = plan
        images = self.crops[rows, top, left]
        images = torch.where(flip.bool()[:, None, None, None], images.flip(2), images)
        if cutout:
            _, height, width, _ = images.shape
            in_rows, in_columns = near(hole_row, height, cutout), near(hole_column, width, cutout)
            hole = in_rows[:, :, None, None] & in_columns[:, None, :, None]
            images = torch.where(hole, self.fill, images)
        return as_input(images), self.labels[rows]


def near(centres: Tensor, side: int, length: int) -> Tensor:
    """Mark, for each centre, which of `side` pixels lie in a stretch of this length around it."""
    pixels = torch.arange(side, device=centres.device) + 0.5
    return (pixels - centres[:, None]).abs() < length / 2


def as_input(images: Tensor) -> Tensor:
    """Turn bytes of shape (n, height, width, channels) into floats (n, channels, height, width) in [0, 1]."""
    floats = (images.contiguous() / 255).permute(0, 3, 1, 2)
    # The channels stay last in memory, which suits convolutions everywhere but on Apple's GPUs.
    return floats.contiguous() if floats.is_mps else floats


def resize(images: Tensor, scale: float) -> Tensor:
    """Shrink the images' sides by this factor, for the cheap early epochs of progressive resizing."""
    if scale == 1:
        return images
    size = [round(scale * side) for side in images.shape[2:]]
    layout = torch.contiguous_format if images.is_mps else torch.channels_last
    return F.interpolate(images, size, mode="bilinear", antialias=True).contiguous(memory_format=layout)
