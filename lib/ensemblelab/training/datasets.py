"""Images with named splits, and the order in which a run sees them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ensemblelab.errors import InputError
from ensemblelab.scores.store import checksum
from ensemblelab.training.corruptions import shift
from ensemblelab.training.profiles import FOLDS, POOL
from ensemblelab.training.recipes import Recipe

PAD = 4


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: list[str]
    images: NDArray[np.uint8]  # (examples, 32, 32, 3); the "train" split comes first
    labels: NDArray[np.int64]
    splits: dict[str, slice]

    @cached_property
    def checksum(self) -> str:
        return checksum(self.images, self.labels)

    @cached_property
    def shifted(self) -> NDArray[np.uint8]:
        """What the networks see of the "shifted" split. `images`, and so the checksum, hold only the originals."""
        return shift(self.images[self.splits["shifted"]])

    @cached_property
    def statistics(self) -> tuple[list[float], list[float]]:
        """Each channel's mean and standard deviation over the training split, on a scale of 0 to 1."""
        train = self.images[self.splits["train"]]
        counts = np.array([np.bincount(train[..., channel].ravel(), minlength=256) for channel in range(3)])
        shares, levels = counts / counts.sum(1, keepdims=True), np.arange(256) / 255
        mean = shares @ levels
        return mean.tolist(), np.sqrt(shares @ levels**2 - mean**2).tolist()


def cifar10(root: Path) -> Dataset:
    """CIFAR-10 (Krizhevsky, Nair and Hinton), downloaded into `root` unless it is there."""
    from torchvision.datasets import CIFAR10

    try:
        train, test = (CIFAR10(str(root), train=part, download=True) for part in (True, False))
    except (OSError, RuntimeError) as error:
        raise InputError(f"CIFAR-10 is not in {root}, and downloading it failed: {error}") from None
    size = POOL // len(FOLDS)
    splits = {
        "train": slice(0, 45_000),
        "validation": slice(45_000, 50_000),
        "test": slice(50_000, 60_000),
        "shifted": slice(50_000, 55_000),
        "pool": slice(0, POOL),
        **{fold: slice(v * size, (v + 1) * size) for v, fold in enumerate(FOLDS)},
    }
    labels = np.array(train.targets + test.targets, dtype=np.int64)
    return Dataset("CIFAR-10", train.classes, np.concatenate([train.data, test.data]), labels, splits)


def sample_weights(recipe: Recipe, data: Dataset) -> NDArray[np.float32]:
    """How often each training image appears in an epoch. Boosting then reweights these."""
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


def epoch_plan(recipe: Recipe, weights: NDArray[np.float32], epoch: int) -> NDArray[np.int64]:
    """(steps, 6, batch): image, crop top, crop left, flip, cutout row and cutout column.

    It depends on the seed and the epoch alone, so a resumed run needs no generator's state.
    """
    random = np.random.default_rng([recipe.seed, epoch])
    # Systematic resampling: an image of weight w appears floor(w) or ceil(w) times, and w times on average.
    edges = np.cumsum(weights, dtype=np.float64)
    rows = np.searchsorted(edges, np.arange(round(edges[-1])) + random.random(), side="right")
    shape = steps_per_epoch(recipe, weights), recipe.batch
    order = random.permutation(rows.clip(max=len(weights) - 1))[: shape[0] * shape[1]].reshape(shape)
    top, left = random.integers(PAD - recipe.shift, PAD + recipe.shift + 1, size=(2, *shape))
    flip, holes = random.integers(2, size=shape), random.integers(32, size=(2, *shape))
    if recipe.flip == "alternate":  # Jordan (2024): any two epochs in a row show both sides of every image
        first_side = np.random.default_rng([recipe.seed, 0, 2]).integers(2, size=len(weights))
        flip = (first_side[order] + epoch) % 2
    elif recipe.flip == "never":
        flip = np.zeros_like(flip)
    return np.stack([order, top, left, flip, *holes], axis=1)
