"""One run of the launcher: the training loop, with its checkpoints and its stored members."""

import math
import platform
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ensemblelab.core import store
from ensemblelab.core.data import DeviceData, epoch_plan
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.step import Speed, place, score
from ensemblelab.core.train import Diverged, Epoch, Snapshot, member_steps, take_snapshot, train_epochs, validate
from ensemblelab.display.progress import progress_bar, tell
from ensemblelab.models.footprint import footprint
from ensemblelab.models.weights import load_network, write_weights
from ensemblelab.training.devices import describe
from ensemblelab.training.step_check import fastest_stepper, undone
from ensemblelab.training.workspace import Workspace, fingerprint, scored_splits

GPU_TIMED_STEPS, CPU_TIMED_STEPS = 30, 2  # to measure a run's pace
LOG_LINES = 10  # of progress, for each run, where there is no terminal for a bar


class Run:
    """One network in training. It starts from its checkpoint, if it has one."""

    def __init__(self, recipe: Recipe, data: DeviceData, workspace: Workspace, speed: Speed) -> None:
        self.recipe, self.data, self.workspace = recipe, data, workspace
        self.sample = workspace.sample(recipe, data.source)
        self.fingerprint = fingerprint(recipe, data.source, self.sample)
        self.splits = scored_splits(recipe, data.source)
        self.footprint = footprint(recipe.architecture, data.source.shape)
        self.first_plan = epoch_plan(recipe, self.sample, 0, data.source.shape.size)
        self.steps = len(self.first_plan)  # in an epoch
        self.stepper = fastest_stepper(recipe, data, self.first_plan, speed)
        if speed.compile or speed.graph:
            tell(f"{recipe.name}: checked against eager steps; training with {self.stepper.speed}")
        self.curve: list[Epoch] = []
        self.stop = threading.Event()
        self._resume()

    def _resume(self) -> None:
        saved = self.workspace.load_checkpoint(self.recipe.name, self.fingerprint)
        if saved is None:
            return
        curve, arrays = saved
        for name, step in member_steps(self.recipe, self.steps).items():
            if step <= len(curve) * self.steps and not self.workspace.has(name, self.recipe, self.data.source):
                return  # a member from before the checkpoint is lost, and only starting again brings it back
        self.curve = [Epoch(*row) for row in curve.tolist()]
        for tensor, array in zip(self.stepper.tensors(), arrays, strict=True):
            tensor.copy_(torch.from_numpy(array))

    def rehearse(self) -> None:
        """Score and copy once in every shape that training will, and keep nothing.

        While other runs replay their graphs, a run has been seen to stall for minutes at whatever it does for the first
        time, probably in loading a kernel or allocating memory. Call this after the last capture on the device, since a
        capture frees all the cached memory.
        """
        for scale in set(self.recipe.scales):
            validate(self.stepper, scale)
        snapshot = take_snapshot(self.stepper, self.recipe.name, 0, 1, self.splits)
        for logits in snapshot.logits.values():
            as_stored(torch.zeros_like(logits), snapshot.name)  # an untrained network's own logits may overflow
        for tensor in *snapshot.weights.values(), *self.stepper.tensors():
            tensor.cpu()

    def train(
        self,
        deadline: float = math.inf,
        checkpoint_seconds: float = 20,
        position: int = 0,
        forecast: Callable[["Run"], None] | None = None,
    ) -> bool:
        """Train to the end and return True, or to the first epoch's end after `deadline` and return False."""
        name, epochs = self.recipe.name, self.recipe.epochs
        first_epoch, saved_at = len(self.curve), time.time()
        with progress_bar(name, "epoch", epochs, first_epoch, position) as bar:
            for epoch, snapshots in train_epochs(self.stepper, self.sample, self.splits, first_epoch, self.stop):
                self.curve.append(epoch)
                for snapshot in snapshots:
                    self._store(snapshot)

                done, accuracy = len(self.curve), epoch.validation_accuracy
                bar.set_postfix_str(f"loss {epoch.training_loss:.3f}, validation {accuracy:.4f}", refresh=False)
                bar.update()
                if forecast and done == first_epoch + 2 < epochs:  # the first epoch pays for whatever is done only once
                    forecast(self)
                if bar.disable and done % math.ceil(epochs / LOG_LINES) == 0:
                    tell(f"{name}: epoch {done} of {epochs}, validation accuracy {accuracy:.4f}")

                now = time.time()
                if done < epochs and (now >= deadline or now - saved_at >= checkpoint_seconds):
                    arrays = [tensor.cpu().numpy() for tensor in self.stepper.tensors()]
                    self.workspace.save_checkpoint(name, self.fingerprint, np.array(self.curve), arrays)
                    saved_at = now
                    if now >= deadline:
                        return False
        for path in self.workspace.checkpoints(name):
            path.unlink(missing_ok=True)
        return True

    @property
    def validation_accuracy(self) -> float:
        return self.curve[-1].validation_accuracy

    @property
    def pace(self) -> float:
        """Return the seconds for an epoch of full-size images, judging by the last one."""
        return self.curve[-1].seconds / self.recipe.scale(len(self.curve) - 1) ** 2

    @property
    def scales_left(self) -> list[float]:
        return [self.recipe.scale(epoch) for epoch in range(len(self.curve), self.recipe.epochs)]

    @property
    def seconds_left(self) -> float:
        return self.pace * sum(scale**2 for scale in self.scales_left)

    def estimate_seconds(self) -> float:
        """Return the time that the rest of the run needs, judging by a few steps that are then undone."""
        recipe, stepper, source = self.recipe, self.stepper, self.data.source
        timed = min(self.steps, GPU_TIMED_STEPS if self.data.device.type == "cuda" else CPU_TIMED_STEPS)
        seconds = 0.0
        with undone(stepper):
            for scale, epochs in Counter(self.scales_left).items():
                stepper.begin_epoch(self.first_plan, np.zeros(self.steps), scale)
                start = time.perf_counter()
                for _ in range(timed):
                    stepper.step()
                stepper.total_loss.item()  # waits for the device
                seconds += (time.perf_counter() - start) / timed * self.steps * epochs
        images_per_member = sum(len(source.labels_of(split)) for split in self.splits)
        scored = recipe.epochs * len(source.labels_of("validation")) + len(recipe.members) * images_per_member
        learnt = recipe.epochs * self.steps * recipe.batch
        return seconds * (1 + scored / (3 * learnt))  # scoring an image costs a third of learning from it

    def _store(self, snapshot: Snapshot) -> None:
        curve = dict(zip(Epoch._fields, np.round(self.curve, 5).T.tolist(), strict=True))
        details = {
            "epochs": round(snapshot.epochs, 3),
            "training_loss": round(snapshot.training_loss.item(), 5),
            "curve": curve,
            "parameters": self.footprint.parameters,
            "flops": self.footprint.flops,
            "speed": vars(self.stepper.speed),
            "seconds": round(sum(curve["seconds"]), 1),
        }
        store_member(snapshot.name, self.recipe, self.data, self.workspace, snapshot.logits, snapshot.weights, details)


def as_stored(logits: Tensor, name: str) -> NDArray[np.float16]:
    halves = logits.half()
    if not halves.isfinite().all():
        raise Diverged(f"the logits of {name} overflow float16")
    return halves.cpu().numpy()


def store_member(
    name: str,
    recipe: Recipe,
    data: DeviceData,
    workspace: Workspace,
    logits: Mapping[str, Tensor],
    weights: Mapping[str, Tensor],
    details: Mapping[str, Any],
) -> None:
    """Write a member's weights, and then its scores with the record of how they were made."""
    stored = {split: as_stored(values, name) for split, values in logits.items()}
    sample = workspace.sample(recipe, data.source)
    key = fingerprint(recipe, data.source, sample)
    record = {
        "name": name,
        "recipe": recipe.as_dict(),
        "recipe_digest": recipe.digest,
        "fingerprint": key,
        "seed": recipe.seed,
        "labels": {split: store.label_checksum(workspace.index.labels[split]) for split in logits},
        **details,
        "image_size": data.source.shape.size,
        "reading": {"channels": data.source.shape.channels, **data.source.reading},
        "hardware": describe(data.device),
        "versions": {"python": platform.python_version(), "torch": torch.__version__, "numpy": np.__version__},
    }
    write_weights(workspace.folder, name, key, weights)
    unequal_sample = None if recipe.sample.kind == "all" else sample
    store.write_member(workspace.folder, store.StoredMember(record, stored, unequal_sample))


def score_from_weights(name: str, recipe: Recipe, data: DeviceData, workspace: Workspace, speed: Speed) -> None:
    """Give a finished member the splits that it lacks. Its other scores and its fingerprint stay as they are."""
    member, network = store.read_member(workspace.folder, name, workspace.index), load_network(workspace.folder, name)
    place(network, recipe, data.device)
    for split in scored_splits(recipe, data.source):
        if split not in member.logits:
            member.logits[split] = as_stored(score(network, data.split(split), recipe, speed.bf16), name)
            member.record["labels"][split] = store.label_checksum(workspace.index.labels[split])
            tell(f"{name}: scored on the {split} split")
    store.write_member(workspace.folder, member)
