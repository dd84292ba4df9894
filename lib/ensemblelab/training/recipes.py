"""What defines a training run, as immutable data. Nothing here needs torch."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

PAPER_EPOCHS = 200


@dataclass(frozen=True)
class Architecture:
    family: Literal["resnet", "nin", "vgg", "googlenet", "wide-resnet"]
    depth: int  # layers with weights; NIN and VGG have one depth each
    width: float = 1.0  # factor on every layer's channels
    stride: int = 1  # of the first convolution; 2 quarters the cost
    dropout: float = 0.0
    residual_gain: float = 1.0  # initial scale of each ResNet branch

    def scaled(self, channels: int) -> int:
        return max(4, round(channels * self.width))


@dataclass(frozen=True)
class Schedule:
    """The learning rate's course, on a clock that reads 200 at the end of a run of any length."""

    drops: tuple[int, ...] = ()  # times at which the rate is multiplied by `factor`
    factor: float = 0.1
    cosine: bool = False
    warmup: int = 0  # steps

    def factors(self, steps: int) -> NDArray[np.float64]:
        step = np.arange(steps)
        factors = self.factor ** np.searchsorted(np.array(self.drops) * steps, step * PAPER_EPOCHS, side="right")
        if self.cosine:
            factors = factors * (1 + np.cos(np.pi * step / steps)) / 2
        return factors * np.minimum(1, (step + 1) / max(1, self.warmup))


@dataclass(frozen=True)
class Sample:
    """Which of the first `images` training images a run learns from."""

    images: int = 45_000
    kind: Literal["all", "bootstrap", "fold", "boost"] = "all"
    held_out: str = ""  # "fold": the split to leave out
    after: tuple[str, ...] = ()  # "boost": the earlier rounds, in order


@dataclass(frozen=True)
class Recipe:
    name: str
    architecture: Architecture
    seed: int
    rate: float
    weight_decay: float  # the L2 penalty's gradient is weight_decay * w, under both optimisers
    schedule: Schedule
    optimiser: Literal["sgd", "nesterov", "adam"] = "sgd"
    momentum: float = 0.9
    clip: float | None = None  # bound on the gradient's norm
    epochs: int = PAPER_EPOCHS
    batch: int = 128
    shift: int = 4  # pixels of padding before the random crop, at most 4
    cutout: int = 0  # side of the square blanked in each image
    checkpoints: tuple[int, ...] = ()  # times on the schedule's clock that become members of their own
    sample: Sample = Sample()
    splits: tuple[str, ...] = ("validation", "test")  # scored and stored

    @property
    def members(self) -> dict[str, int]:
        """Each member that the run yields, with its time on the schedule's clock."""
        return {**{f"{self.name}-epoch{at}": at for at in self.checkpoints}, self.name: PAPER_EPOCHS}

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.as_dict(), sort_keys=True).encode()).hexdigest()[:16]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)
