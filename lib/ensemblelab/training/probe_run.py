"""One run of a pretrained backbone: its features, a linear head on them, and the stored member."""

import json
import math
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from ensemblelab.core.data import DeviceData
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.step import Speed
from ensemblelab.display.progress import duration, progress_bar, tell
from ensemblelab.images.cache import add_to_cache, pixel_keys, read_cache
from ensemblelab.images.copies import identical_copies
from ensemblelab.images.splits import deal_folds
from ensemblelab.models.backbones import Backbone
from ensemblelab.models.footprint import footprint_of
from ensemblelab.models.head import best_probe
from ensemblelab.training.run import store_member
from ensemblelab.training.workspace import Workspace, scored_splits

FIRST_LINE_SECONDS, LINE_SECONDS = 5, 30  # before and between lines of progress, where there is no terminal for a bar
CHUNK = 50  # images in one file of the cache, and so the most that a kill loses


class ProbeRun:
    """A worker drives it as it does a `run.Run`. Its checkpoint is the features' cache."""

    def __init__(self, recipe: Recipe, data: DeviceData, workspace: Workspace) -> None:
        self.recipe, self.data, self.workspace = recipe, data, workspace
        arguments = json.loads(recipe.architecture.arguments)
        tell(f"{recipe.name}: loading {arguments['backbone']}")
        self.backbone = Backbone(**arguments, pretrained=True).to(data.device)
        self.backbone.hasten()
        self.splits = scored_splits(recipe, data.source)
        self.images = {split: data.source.images_of(split) for split in self.splits}
        # Without validation images of its own, a library is validated on its training images, out of fold.
        self.out_of_fold = data.source.splits["validation"] == data.source.splits["train"]
        if not self.out_of_fold:
            self.images["train"] = data.source.images_of("train")[: recipe.sample.images]

        self.cache = workspace.features / self.backbone.checksum()
        self.features = read_cache(self.cache)
        self.keys = {split: pixel_keys(images) for split, images in self.images.items()}
        self.missing = {  # the images whose features are still to be computed
            key: image
            for split, images in self.images.items()
            for key, image in zip(self.keys[split], images, strict=True)
            if key not in self.features
        }
        self.stop = threading.Event()
        self.validation_accuracy = math.nan

    def estimate_seconds(self) -> float:
        """Return the time that the missing features need, judging by one batch."""
        batch, start = self.data.source.images[: self.backbone.batch], time.perf_counter()
        self.backbone.features(batch)
        return (time.perf_counter() - start) / len(batch) * len(self.missing)

    def train(
        self,
        deadline: float = math.inf,
        checkpoint_seconds: float = 20,
        position: int = 0,
        forecast: Callable[[Any], None] | None = None,
    ) -> bool:
        """Store the member and return True, or stop at the first cached chunk after `deadline` and return False."""
        start, had_features = time.perf_counter(), bool(self.features)
        if not self._compute_missing(deadline, position):
            return False
        features = {
            split: torch.from_numpy(np.stack([self.features[key] for key in keys])) for split, keys in self.keys.items()
        }
        source, learnt = self.data.source, self.recipe.sample.images
        fitted = "validation" if self.out_of_fold else "train"
        rows = slice(len(features[fitted]))  # the training images come first
        if source.places is None:  # the images of a named data set, or of a library without a ledger
            distinct, group = np.unique(identical_copies(source.images[rows]), return_inverse=True)
            folds = deal_folds(source.labels[distinct])[group]
        else:
            folds = source.places[rows]
        labels = torch.from_numpy(source.labels[rows])
        widths = {self.backbone.last_width, self.backbone.width}
        probe = best_probe(features[fitted], widths, labels, torch.from_numpy(folds), len(source.classes), learnt)
        head = probe.head(self.backbone.width)
        logits = {split: head(features[split]) for split in self.splits}
        if self.out_of_fold:
            logits["validation"] = probe.out_of_fold
        self.validation_accuracy = np.mean(logits["validation"].argmax(1).numpy() == source.labels_of("validation"))
        training_loss = F.cross_entropy(head(features[fitted][:learnt]), labels[:learnt])
        speed, self.backbone.bf16 = Speed(self.backbone.bf16), False  # it is measured on the CPU, which may lack that
        network = nn.Sequential(self.backbone, head).cpu()
        footprint = footprint_of(network, source.shape)
        details = {
            "training_loss": round(training_loss.item(), 5),
            "penalty": probe.penalty,
            "out_of_fold": self.out_of_fold,
            "licence": self.backbone.model.pretrained_cfg.get("license"),
            "blueprint": self.backbone.blueprint,
            "parameters": footprint.parameters,
            "flops": footprint.flops,
            "speed": vars(speed),
            "seconds": None if had_features else round(time.perf_counter() - start, 1),
        }
        store_member(self.recipe.name, self.recipe, self.data, self.workspace, logits, network.state_dict(), details)
        return True

    def _compute_missing(self, deadline: float, position: int) -> bool:
        """Compute and cache the missing features, and tell whether there was time for all."""
        name, missing, start = self.recipe.name, list(self.missing), time.time()
        next_line = start + FIRST_LINE_SECONDS
        with progress_bar(name, "image", len(missing), position=position) as bar:
            for done in range(0, len(missing), CHUNK):
                now = time.time()
                if self.stop.is_set():
                    raise KeyboardInterrupt
                if done and now >= deadline:
                    return False
                if done and bar.disable and now >= next_line:
                    next_line, left = now + LINE_SECONDS, (now - start) / done * (len(missing) - done)
                    tell(f"{name}: {done:,} of {len(missing):,} new images, about {duration(left)} to go")
                keys = missing[done : done + CHUNK]
                images = np.stack([self.missing[key] for key in keys])
                computed = dict(zip(keys, self.backbone.features(images), strict=True))
                add_to_cache(self.cache, computed)
                self.features |= computed
                bar.update(len(keys))
        return True
