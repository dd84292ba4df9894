"""The training loop: one run from its recipe, or its checkpoint, to its stored members."""

import math
import platform
import time
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from ensemblelab.files import atomic
from ensemblelab.scores import store
from ensemblelab.training.batches import DeviceData
from ensemblelab.training.datasets import epoch_plan, steps_per_epoch
from ensemblelab.training.hardware import Speed, describe
from ensemblelab.training.networks import measure
from ensemblelab.training.recipes import PAPER_EPOCHS, Recipe
from ensemblelab.training.step import Stepper
from ensemblelab.training.workspace import CHECKPOINT_VERSION, Workspace, fingerprint, weights_path

CURVE = "training_loss", "validation_loss", "validation_accuracy", "seconds"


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
        self.parameters, self.flops = measure(recipe.architecture)
        self.stepper = Stepper(recipe, data, self.steps, speed)
        self.curve: list[list[float]] = []  # a row of CURVE for each finished epoch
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

    def train(self, deadline: float = math.inf, checkpoint_seconds: float = 20, position: int = 0) -> bool:
        """Train to the end and return True, or to the first epoch's end after `deadline` and return False."""
        name, epochs, saved_at = self.recipe.name, self.recipe.epochs, time.time()
        done = len(self.curve)
        with tqdm(total=epochs, initial=done, desc=name, unit="epoch", position=position, leave=False) as bar:
            while len(self.curve) < epochs:
                self._epoch()
                bar.set_postfix_str(f"loss {self.curve[-1][0]:.3f}, validation {self.curve[-1][2]:.4f}", refresh=False)
                bar.update()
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

    def _epoch(self) -> None:
        recipe, stepper, epoch, start = self.recipe, self.stepper, len(self.curve), time.perf_counter()
        torch.default_generator.manual_seed(recipe.seed * 1000 + epoch)  # dropout on the CPU
        stepper.begin_epoch(epoch_plan(recipe, self.sample, epoch), self.rates[epoch], recipe.scale(epoch))
        snapshots = []
        for step in range(1, self.steps + 1):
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
