"""One run of a pretrained backbone: its features, a linear head on them, and the stored member.

The head is fitted here, and not by LogisticRegressionCV, which gives no out-of-fold scores and would make training
depend on scikit-learn.
"""

import json
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ensemblelab.core.arrays import Array
from ensemblelab.core.data import DeviceData
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.step import Speed
from ensemblelab.display.progress import duration, progress_bar, tell
from ensemblelab.images.datasets import first_copies
from ensemblelab.models.backbones import BATCH, Backbone, cached_features, extract, uncached_images
from ensemblelab.models.footprint import footprint_of
from ensemblelab.training.run import store_member
from ensemblelab.training.workspace import Workspace, scored_splits

FIRST_LINE_SECONDS, LINE_SECONDS = 5, 30  # before and between lines of progress, where there is no terminal for a bar
PENALTIES = 300.0, 100.0, 30.0, 10.0, 3.0, 1.0  # on the summed loss, so each is 1 / C of scikit-learn
FOLDS = 4


def logistic_regression(features: Tensor, labels: Tensor, penalty: float, start: nn.Linear) -> nn.Linear:
    """Minimise the cross-entropy under an L2 penalty, in place, from the weights of `start`."""
    optimiser = torch.optim.LBFGS(start.parameters(), max_iter=200, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.cross_entropy(start(features), labels) + penalty * start.weight.square().sum() / (2 * len(labels))
        value.backward()
        return value

    optimiser.step(loss)
    return start


def zero_head(width: int, classes: int) -> nn.Linear:
    head = nn.Linear(width, classes)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return head


def deal_folds(images: Array, labels: Array) -> Tensor:
    """Return each image's fold. Each class is dealt round the folds, and identical images stay together."""
    distinct, copy_of = np.unique(first_copies(images), return_inverse=True)
    places = labels[distinct].argsort(kind="stable").argsort()
    return torch.from_numpy(places[copy_of] % FOLDS)


class Probe(NamedTuple):
    """A fitted head, with what its cross-validation found."""

    head: nn.Linear  # it takes the features raw
    penalty: float
    out_of_fold: Tensor  # (images, classes): the logits of heads that did not learn from that image


def fit_probe(features: Tensor, labels: Tensor, folds: Tensor, classes: int, learnt: int) -> Probe:
    """Fit a logistic regression to the first `learnt` rows, with the penalty that cross-validation chooses."""
    mean, std = features[:learnt].mean(0), features[:learnt].std(0)
    std = std.clamp(min=0.01 * std.mean().item() + 1e-12)  # a unit that is nearly dead here may not be on new images
    standardised = (features - mean) / std

    logits = {penalty: torch.empty(len(labels), classes) for penalty in PENALTIES}
    for fold in folds.unique():
        held, head = folds == fold, zero_head(features.shape[1], classes)
        others = ~held & (torch.arange(len(labels)) < learnt)
        for penalty in PENALTIES:  # each fit starts from the one before
            logistic_regression(standardised[others], labels[others], penalty, head)
            logits[penalty][held] = head(standardised[held]).detach()
    penalty = min(PENALTIES, key=lambda penalty: F.cross_entropy(logits[penalty], labels).item())

    head = logistic_regression(standardised[:learnt], labels[:learnt], penalty, zero_head(features.shape[1], classes))
    head.requires_grad_(False)
    head.weight /= std
    head.bias.sub_(head.weight @ mean)
    return Probe(head, penalty, logits[penalty])


class ProbeRun:
    """A worker drives it as it does a `run.Run`. It computes in float32, and its checkpoint is the features' cache."""

    def __init__(self, recipe: Recipe, data: DeviceData, workspace: Workspace) -> None:
        self.recipe, self.data, self.workspace = recipe, data, workspace
        arguments = json.loads(recipe.architecture.arguments)
        tell(f"{recipe.name}: loading {arguments['backbone']}")
        self.backbone = Backbone(**arguments, pretrained=True).to(data.device)
        self.cache = workspace.folder / "work" / "features"
        self.splits = scored_splits(recipe, data.source)
        self.images = {split: data.source.images_of(split) for split in self.splits}
        # Without validation images of its own, a library is validated on its training images, out of fold.
        self.out_of_fold = data.source.splits["validation"] == data.source.splits["train"]
        if not self.out_of_fold:
            self.images["train"] = data.source.images_of("train")[: recipe.sample.images]
        self.total = sum(map(len, self.images.values()))
        self.uncached = uncached_images(self.backbone, self.images.values(), self.cache)
        self.stop = threading.Event()
        self.validation_accuracy = math.nan

    def estimate_seconds(self) -> float:
        """Return the time that the missing features need, judging by one batch."""
        batch, start = self.data.source.images[:BATCH], time.perf_counter()
        extract(self.backbone, batch)
        return (time.perf_counter() - start) / len(batch) * self.uncached

    def train(
        self,
        deadline: float = math.inf,
        checkpoint_seconds: float = 20,
        position: int = 0,
        forecast: Callable[[Any], None] | None = None,
    ) -> bool:
        """Store the member and return True, or stop at the first cached chunk after `deadline` and return False."""
        start = time.perf_counter()
        features = self._features(deadline, position)
        if features is None:
            return False
        source, learnt = self.data.source, self.recipe.sample.images
        fitted = "validation" if self.out_of_fold else "train"
        labels = source.labels[: len(features[fitted])]  # the training images come first
        folds = deal_folds(self.images[fitted], labels)
        probe = fit_probe(features[fitted], torch.from_numpy(labels), folds, len(source.classes), learnt)
        logits = {split: probe.head(features[split]) for split in self.splits}
        if self.out_of_fold:
            logits["validation"] = probe.out_of_fold
        self.validation_accuracy = np.mean(logits["validation"].argmax(1).numpy() == source.labels_of("validation"))
        training_loss = F.cross_entropy(probe.head(features[fitted][:learnt]), torch.from_numpy(labels[:learnt]))
        network = nn.Sequential(self.backbone, probe.head).cpu()
        footprint = footprint_of(network, source.shape)
        details = {
            "training_loss": round(training_loss.item(), 5),
            "penalty": probe.penalty,
            "out_of_fold": self.out_of_fold,
            "licence": self.backbone.model.pretrained_cfg.get("license"),
            "parameters": footprint.parameters,
            "flops": footprint.flops,
            "speed": vars(Speed()),
            "seconds": round(time.perf_counter() - start, 1) if self.uncached == self.total else None,
        }
        store_member(self.recipe.name, self.recipe, self.data, self.workspace, logits, network.state_dict(), details)
        return True

    def _features(self, deadline: float, position: int) -> dict[str, Tensor] | None:
        """Return the features of each split, or None if time ran out."""
        name, features, done = self.recipe.name, {}, 0
        start = time.time()
        next_line = start + FIRST_LINE_SECONDS

        def advance(images: int) -> None:
            nonlocal done, next_line
            if self.stop.is_set():
                raise KeyboardInterrupt
            done += images
            bar.update(images)
            if bar.disable and (now := time.time()) >= next_line:
                next_line = now + LINE_SECONDS
                left = (now - start) / done * max(0, self.uncached - done)
                seen = self.total - self.uncached + done
                tell(f"{name}: {seen:,} of {self.total:,} images, about {duration(left)} to go")

        with progress_bar(name, "image", self.total, self.total - self.uncached, position) as bar:
            for split, images in self.images.items():
                chunks = []
                for chunk in cached_features(self.backbone, images, self.cache, advance):
                    chunks.append(chunk)
                    if time.time() >= deadline and 0 < done < self.uncached:
                        return None
                features[split] = torch.from_numpy(np.concatenate(chunks))
        return features
