"""The training loop: one run from its recipe, or its checkpoint, to its stored members."""

import math
import platform
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from ensemblelab.files import atomic
from ensemblelab.scores import store
from ensemblelab.training.batches import DeviceData
from ensemblelab.training.costs import measure
from ensemblelab.training.datasets import epoch_plan, steps_per_epoch
from ensemblelab.training.hardware import Speed, describe
from ensemblelab.training.recipes import PAPER_EPOCHS, Recipe
from ensemblelab.training.step import working_stepper
from ensemblelab.training.workspace import CHECKPOINT_VERSION, Workspace, fingerprint, weights_path

CURVE = "training_loss", "validation_loss", "validation_accuracy", "seconds"


def tell(message: str) -> None:
    """Above any progress bars. Nobody need be reading."""
    with suppress(OSError):
        tqdm.write(message)
        sys.stdout.flush()


class Diverged(ArithmeticError):
    pass


@dataclass(frozen=True)
class Snapshot:
    """A member as it stood after some step. It stays on the device until the epoch ends."""

    name: str
    epochs: float
    loss: Tensor
    logits: dict[str, Tensor]
    weights: dict[str, Tensor]


class Run:
    def __init__(self, recipe: Recipe, data: DeviceData, workspace: Workspace, speed: Speed) -> None:
        self.recipe, self.data, self.workspace = recipe, data, workspace
        self.sample = workspace.sample(recipe, data.source)
        self.fingerprint = fingerprint(recipe, data.source, self.sample)
        self.steps = steps_per_epoch(recipe, self.sample)
        total = self.steps * recipe.epochs
        self.rates = recipe.rate * recipe.schedule.factors(total).reshape(recipe.epochs, self.steps)
        self.due = {name: math.ceil(total * at / PAPER_EPOCHS) for name, at in recipe.members.items()}
        self.parameters, self.flops = measure(recipe.architecture, data.source.shape)
        self.stepper = working_stepper(recipe, data, self.steps, speed)
        self.curve: list[list[float]] = []  # a row of CURVE for each finished epoch
        self.stop = threading.Event()  # Ctrl-C reaches only the main thread, which passes it on through this
        self._resume()

    def _resume(self) -> None:
        if not (saved := self.workspace.load_checkpoint(self.recipe.name, self.fingerprint)):
            return
        curve, arrays = saved
        passed = [name for name, step in self.due.items() if step <= len(curve) * self.steps]
        if all(self.workspace.has(name, self.recipe, self.data.source) for name in passed):
            self.curve = curve.tolist()
            for tensor, array in zip(self.stepper.tensors(), arrays, strict=True):
                tensor.copy_(torch.from_numpy(array))

    def train(
        self,
        deadline: float = math.inf,
        checkpoint_seconds: float = 20,
        position: int = 0,
        forecast: Callable[["Run"], None] | None = None,
    ) -> bool:
        """Train to the end and return True, or to the first epoch's end after `deadline` and return False."""
        name, epochs, saved_at = self.recipe.name, self.recipe.epochs, time.time()
        done = len(self.curve)
        with tqdm(
            total=epochs, initial=done, desc=name, unit="epoch", position=position, leave=False, disable=None
        ) as bar:
            while len(self.curve) < epochs:
                self._epoch()
                bar.set_postfix_str(f"loss {self.curve[-1][0]:.3f}, validation {self.curve[-1][2]:.4f}", refresh=False)
                bar.update()
                if forecast and len(self.curve) == done + 1:
                    forecast(self)
                if bar.disable and len(self.curve) % math.ceil(epochs / 10) == 0:  # a log gets a few plain lines
                    tell(f"{name}: epoch {len(self.curve)} of {epochs}, validation accuracy {self.curve[-1][2]:.4f}")
                now = time.time()
                if len(self.curve) < epochs and (now >= deadline or now - saved_at >= checkpoint_seconds):
                    arrays = [tensor.cpu().numpy() for tensor in self.stepper.tensors()]
                    self.workspace.save_checkpoint(name, self.fingerprint, np.array(self.curve), arrays)
                    saved_at = now
                    if now >= deadline:
                        return False
        for path in self.workspace.checkpoints(name):
            path.unlink(missing_ok=True)
        return True

    @property
    def pace(self) -> float:
        """Seconds for an epoch of full-size images, judging by the last one."""
        return self.curve[-1][3] / self.recipe.scale(len(self.curve) - 1) ** 2

    @property
    def seconds_left(self) -> float:
        return self.pace * sum(self.recipe.scale(epoch) ** 2 for epoch in range(len(self.curve), self.recipe.epochs))

    def _epoch(self) -> None:
        recipe, stepper, epoch, start = self.recipe, self.stepper, len(self.curve), time.perf_counter()
        stepper.seed(recipe.seed * 1000 + epoch)
        plan = epoch_plan(recipe, self.sample, epoch, self.data.source.shape.size)
        stepper.begin_epoch(plan, self.rates[epoch], recipe.scale(epoch))
        snapshots = []
        for step in range(1, self.steps + 1):
            if self.stop.is_set():
                raise KeyboardInterrupt
            stepper.step()
            snapshots += [
                self._snapshot(name, step) for name, at in self.due.items() if at == epoch * self.steps + step
            ]
        logits = stepper.logits("validation", recipe.scale(epoch))
        labels = self.data.labels[self.data.source.splits["validation"]]
        losses = [stepper.total_loss.item() / self.steps, F.cross_entropy(logits, labels).item()]
        if not np.isfinite(losses).all():
            raise Diverged(f"the loss is not finite in epoch {epoch + 1}")
        accuracy = (logits.argmax(1) == labels).sum().item() / len(labels)
        self.curve.append([*losses, accuracy, time.perf_counter() - start])
        for snapshot in snapshots:
            self._store(snapshot)

    def _snapshot(self, name: str, step: int) -> Snapshot:
        logits = {split: self.stepper.logits(split).half() for split in self.recipe.splits}
        weights = {key: value.clone() for key, value in self.stepper.network.state_dict().items()}
        return Snapshot(name, len(self.curve) + step / self.steps, self.stepper.total_loss / step, logits, weights)

    def _store(self, snapshot: Snapshot) -> None:
        recipe, workspace = self.recipe, self.workspace
        if not all(logits.isfinite().all() for logits in snapshot.logits.values()):
            raise Diverged(f"the logits of {snapshot.name} overflow float16")
        with atomic(weights_path(workspace.folder, snapshot.name)) as scratch:
            weights = {key: value.cpu().numpy() for key, value in snapshot.weights.items()}
            np.savez(scratch, allow_pickle=False, version=CHECKPOINT_VERSION, fingerprint=self.fingerprint, **weights)
        curve = dict(zip(CURVE, np.round(self.curve, 5).T.tolist(), strict=True))
        record = {
            "name": snapshot.name,
            "recipe": recipe.as_dict(),
            "recipe_digest": recipe.digest,
            "fingerprint": self.fingerprint,
            "seed": recipe.seed,
            "labels": {split: store.label_checksum(workspace.index.labels[split]) for split in recipe.splits},
            "epochs": round(snapshot.epochs, 3),
            "training_loss": round(snapshot.loss.item(), 5),
            "curve": curve,
            "image_size": self.data.source.shape.size,
            "parameters": self.parameters,
            "flops": self.flops,
            "hardware": describe(self.data.device),
            "speed": vars(self.stepper.speed),
            "seconds": round(sum(curve["seconds"]), 1),
            "versions": {"python": platform.python_version(), "torch": torch.__version__, "numpy": np.__version__},
        }
        logits = {split: values.cpu().numpy() for split, values in snapshot.logits.items()}
        store.write_member(
            workspace.folder, store.StoredMember(record, logits, None if recipe.sample.kind == "all" else self.sample)
        )
