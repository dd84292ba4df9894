"""What defines a training run, as immutable data. Nothing here needs torch."""

import hashlib
import json
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

PAPER_EPOCHS = 200
PAPER_IMAGES = 45_000  # CIFAR-10's training images, after the paper holds 5,000 out for validation


def optional(default: Any) -> Any:
    """Declare a field that is left out of the digest while it has its default. Every new field must be one."""
    return field(default=default, metadata={"optional": True})


def setting(default: Any, optional: bool = False, **bounds: float) -> Any:
    """Declare a field that a recipe file may set, under the same name and with the same default.

    `bounds` (gt, ge, lt, le) hold for its value, or for each item of a tuple.
    """
    return field(default=default, metadata={"optional": optional, "bounds": bounds})


def described(value: Any) -> Any:
    """Return a recipe, or a part of one, as plain data."""
    if not is_dataclass(value):
        return value
    settings = {}
    for part in fields(value):
        chosen = getattr(value, part.name)
        if chosen != part.default or not part.metadata.get("optional"):
            settings[part.name] = described(chosen)
    return settings


@dataclass(frozen=True)
class Architecture:
    """Which network a run trains."""

    family: str  # a key of networks.FAMILIES, "custom" or "pretrained"
    depth: int = setting(0, gt=0)  # layers with weights; a recipe file that gives none gets its family's
    width: float = setting(1.0, gt=0)  # factor on every layer's channels
    stride: int = setting(1, gt=0)  # of the first convolution; 2 quarters the cost
    dropout: float = setting(0.0, ge=0, lt=1)
    residual_gain: float = setting(1.0)  # initial scale of each ResNet branch
    factory: str = optional("")  # "custom": MODULE:FUNCTION or FILE.py:FUNCTION, which returns the network
    arguments: str = optional("{}")  # as JSON: for that function, or a pretrained run's backbone and pixels
    source: str = optional("")  # the checksum of FILE.py, so that an edited network is another recipe

    @property
    def is_pretrained(self) -> bool:
        return self.family == "pretrained"

    def scaled(self, channels: int) -> int:
        return max(4, round(channels * self.width))


def pretrained_backbone(backbone: str, pixels: int, **more: Any) -> Architecture:
    """Describe a frozen timm model, which sees images of `pixels` a side, under a linear head.

    `more` holds any further arguments of `Backbone`.
    """
    return Architecture("pretrained", arguments=json.dumps({"backbone": backbone, "pixels": pixels} | more))


@dataclass(frozen=True)
class Schedule:
    """The learning rate's course, on a clock that reads 200 at the end of a run of any length."""

    drops: tuple[int, ...] = setting((), gt=0, lt=PAPER_EPOCHS)  # times at which the rate is multiplied by `factor`
    factor: float = 0.1
    cosine: bool = False
    warmup: int = setting(100, ge=0)  # steps
    hold: int | None = setting(None, optional=True, gt=0, lt=PAPER_EPOCHS)  # after this time, a linear fall to zero

    def factors(self, steps: int) -> NDArray[np.float64]:
        """Return the factor on the rate at each step of a run of this many."""
        step = np.arange(steps)
        drops_passed = np.searchsorted(np.array(self.drops) * steps, step * PAPER_EPOCHS, side="right")
        factors = self.factor**drops_passed
        if self.cosine:
            factors = factors * (1 + np.cos(np.pi * step / steps)) / 2
        if self.hold is not None:
            factors = factors * np.interp(step * PAPER_EPOCHS / steps, [self.hold, PAPER_EPOCHS], [1, 0])
        return factors * np.minimum(1, (step + 1) / max(1, self.warmup))


@dataclass(frozen=True)
class Sample:
    """Which of the first `images` training images a run learns from."""

    images: int = setting(PAPER_IMAGES, ge=2)
    kind: Literal["all", "bootstrap", "fold", "boost"] = "all"
    held_out: str = ""  # "fold": the split to leave out
    after: tuple[str, ...] = ()  # "boost": the earlier rounds, in order
    shrinkage: float = optional(1.0)  # "boost": the factor on each round's vote, and so on the reweighting


@dataclass(frozen=True)
class Recipe:
    """One training run. It is immutable: change a setting with `dataclasses.replace(recipe, epochs=5)`.

    Attributes
    ----------
    name : str
        The run's name, which is also that of its final network.
    architecture : Architecture
        The network's family, depth and width.
    schedule : Schedule
        The course of the learning rate. Its clock, and that of `checkpoints`, reads 200 at the end of any run.
    sample : Sample
        Which training images the run learns from.

    The other attributes are the keys of a recipe file, such as `epochs`, `rate`, `batch` and `seed`.
    """

    name: str
    architecture: Architecture
    seed: int = setting(0, ge=0)
    rate: float = setting(0.1, gt=0)
    weight_decay: float = setting(5e-4, ge=0)  # adds weight_decay * w to the gradient; Muon decouples it
    schedule: Schedule = Schedule(cosine=True)
    optimiser: Literal["sgd", "nesterov", "adam", "muon"] = setting("nesterov")
    momentum: float = setting(0.9, ge=0, lt=1)
    clip: float | None = setting(None, gt=0)  # bound on the gradient's norm
    epochs: int = setting(30, gt=0)
    batch: int = setting(128, ge=2)
    shift: int = setting(2, ge=0, le=4)  # pixels of padding before the random crop
    cutout: int = setting(0, ge=0)  # side of the square blanked in each image
    checkpoints: tuple[int, ...] = setting((), gt=0, lt=PAPER_EPOCHS)  # times that become members of their own
    sample: Sample = Sample()
    splits: tuple[str, ...] = ("validation", "test", "shifted")  # scored and stored
    adam_rate: float = setting(0.01, optional=True, gt=0)  # under Muon, for the parameters that it leaves to Adam
    flip: Literal["random", "alternate", "never"] = setting("random", optional=True)
    scales: tuple[float, ...] = setting((1.0,), optional=True, gt=0, le=1)  # of the sides, for equal shares of epochs
    taken_at: tuple[int, ...] = optional(())  # when the checkpoints are really taken, if not when their names say

    @property
    def members(self) -> dict[str, int]:
        """Return each member that the run yields, with its time on the schedule's clock."""
        names = [f"{self.name}-epoch{at}" for at in self.checkpoints]
        return {**dict(zip(names, self.taken_at or self.checkpoints, strict=True)), self.name: PAPER_EPOCHS}

    def scale(self, epoch: int) -> float:
        """Return the factor on the images' sides in this epoch."""
        return self.scales[epoch * len(self.scales) // self.epochs]

    @property
    def pixel_epochs(self) -> float:
        """Return the run's length, in epochs of full-size images."""
        return sum(self.scale(epoch) ** 2 for epoch in range(self.epochs))

    @property
    def digest(self) -> str:
        """Return a checksum of the settings, by which a stored run is recognised."""
        return hashlib.sha256(json.dumps(self.as_dict(), sort_keys=True).encode()).hexdigest()[:16]

    def as_dict(self) -> dict[str, Any]:
        return dict(described(self))
