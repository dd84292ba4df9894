"""The training loop, and `train_network`, which takes one recipe to its logits."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from ensemblelab.core.data import Dataset, DeviceData, cifar10, epoch_plan, sample_weights, steps_per_epoch
from ensemblelab.core.errors import InputError
from ensemblelab.core.recipes import PAPER_EPOCHS, Recipe
from ensemblelab.core.step import Stepper, best_speed


class Diverged(ArithmeticError):
    """A run's loss or logits are no longer finite."""


class Snapshot(NamedTuple):
    """A member of the library: the network as it stood after some step of its run."""

    name: str
    epochs: float
    training_loss: Tensor  # the mean over its epoch so far
    logits: dict[str, Tensor]  # by split
    weights: dict[str, Tensor]


class Epoch(NamedTuple):
    """One point of a run's learning curve."""

    training_loss: float
    validation_loss: float
    validation_accuracy: float
    seconds: float


def train_network(
    recipe: Recipe, data: str | Path | Dataset = "data", device: str | None = None
) -> dict[str, dict[str, NDArray[np.float32]]]:
    """Train one network on CIFAR-10, and return its logits.

    Nothing is stored. `ensemblelab train` runs the same loop for many networks at once, and adds checkpoints, a check
    of the fast step against eager ones, other images and users' own networks.

    Parameters
    ----------
    recipe : Recipe
        The network and how to train it, such as `get_recipe("resnet8-run0", "short")`.
    data : path
        The folder that holds CIFAR-10, or is to receive it.
    device : str, optional
        A torch device. The default is a CUDA GPU if there is one, and otherwise the CPU.

    Returns
    -------
    logits : dict
        `logits[member][split]` has the shape (images, classes). The members are the final network, under the recipe's
        name, and one for each of the recipe's checkpoints. The splits are the recipe's.
    """
    if recipe.sample.after:
        raise InputError(f"{recipe.name} is a boosting round, which needs the earlier ones. Use `ensemblelab train`.")
    if not isinstance(data, Dataset):
        data = cifar10(Path(data))
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    images = DeviceData(data, torch.device(device))
    weights = sample_weights(recipe, data)

    logits = {}
    with ExitStack() as settings:
        if images.device.type == "cuda":
            # A graph cannot be captured on the default stream. cuDNN times its kernels, and keeps the fastest.
            settings.enter_context(torch.cuda.stream(torch.cuda.Stream(images.device)))
            settings.enter_context(torch.backends.cudnn.flags(enabled=True, benchmark=True))
        stepper = Stepper(recipe, images, steps_per_epoch(recipe, weights), best_speed(images.device))
        progress = tqdm(train_epochs(stepper, weights, recipe.splits), recipe.name, recipe.epochs, unit="epoch")
        for epoch, snapshots in progress:
            progress.set_postfix(loss=epoch.training_loss, validation=epoch.validation_accuracy)
            for member in snapshots:
                logits[member.name] = {split: scores.cpu().numpy() for split, scores in member.logits.items()}
    return logits


def train_epochs(
    stepper: Stepper,
    weights: NDArray[np.float32],
    splits: tuple[str, ...],
    first_epoch: int = 0,
    stop: threading.Event | None = None,
) -> Iterator[tuple[Epoch, list[Snapshot]]]:
    """Train to the end of the recipe. After each epoch, yield its results and the members that fell due in it.

    `weights` says how often each training image appears in an epoch, and the members are scored on `splits`. Ctrl-C
    reaches only the main thread, which can pass it on to this one through `stop`.
    """
    recipe, data = stepper.recipe, stepper.data
    steps = steps_per_epoch(recipe, weights)
    rates = recipe.rate * recipe.schedule.factors(recipe.epochs * steps).reshape(recipe.epochs, steps)
    due = member_steps(recipe, steps)

    for epoch in range(first_epoch, recipe.epochs):
        start = time.perf_counter()
        plan = epoch_plan(recipe, weights, epoch, data.source.shape.size)
        stepper.seed(recipe.seed * 1000 + epoch)  # so that a resumed run draws the same dropout
        stepper.begin_epoch(plan, rates[epoch], recipe.scale(epoch))

        # Nothing here waits for the device, so the host queues the steps well ahead of it.
        snapshots = []
        for step in range(1, steps + 1):
            if stop and stop.is_set():
                raise KeyboardInterrupt
            stepper.step()
            for name, due_step in due.items():
                if due_step == epoch * steps + step:
                    snapshots.append(take_snapshot(stepper, name, epoch + step / steps, step, splits))

        validation_loss, accuracy = validate(stepper, recipe.scale(epoch))
        training_loss = stepper.total_loss.item() / steps
        if not math.isfinite(training_loss + validation_loss):
            raise Diverged(f"the loss is not finite in epoch {epoch + 1}")
        yield Epoch(training_loss, validation_loss, accuracy, time.perf_counter() - start), snapshots


def take_snapshot(stepper: Stepper, name: str, epochs: float, step: int, splits: tuple[str, ...]) -> Snapshot:
    """Score and copy the network after this step of an epoch."""
    logits = {split: stepper.logits(split) for split in splits}
    state = {key: value.clone() for key, value in stepper.network.state_dict().items()}
    return Snapshot(name, epochs, stepper.total_loss / step, logits, state)


def validate(stepper: Stepper, scale: float) -> tuple[float, float]:
    """Return the loss and the accuracy on the validation images, at this scale."""
    logits, data = stepper.logits("validation", scale), stepper.data
    labels = data.labels[data.source.splits["validation"]]
    return F.cross_entropy(logits, labels).item(), (logits.argmax(1) == labels).sum().item() / len(labels)


def member_steps(recipe: Recipe, steps: int) -> dict[str, int]:
    """Return the step of the run after which each member is taken, given the number of steps in an epoch."""
    return {name: math.ceil(recipe.epochs * steps * at / PAPER_EPOCHS) for name, at in recipe.members.items()}
