"""What the pretrained profile gains from choosing its ensemble out of fold, and how many wrong labels it shows.

    python benchmarks/few_images.py [--data data] [--cache scores/features] [--backbones 3]

Each trial draws a user's "folder" from the first 3,000 training images of CIFAR-10, and splits it as `train` does.
The recommended ensemble is then scored on the next 2,000 images, which no trial learns from. The backbones' features
are extracted once, and cached.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tabulate import tabulate

from ensemblelab import Ensemble, compare
from ensemblelab.core.arrays import Array
from ensemblelab.core.data import Dataset, cifar10
from ensemblelab.core.profiles import PROFILES
from ensemblelab.images.cache import add_to_cache, pixel_keys, read_cache
from ensemblelab.images.splits import Part, assembled, deal_folds
from ensemblelab.models.backbones import Backbone
from ensemblelab.models.head import Probe, fit_probe

POOL, NEW = 3000, slice(3000, 5000)
TRIALS = {100: 30, 400: 15, 2000: 5}  # for each size of folder
WRONG, LOOKED_AT, NOISY_TRIALS = 15, 30, 10  # wrong labels among 400, and the rows in which they are looked for
Features = dict[str, torch.Tensor]


class Folder(NamedTuple):
    """The rows of CIFAR-10 in each split of a user's folder."""

    train: Array
    validation: Array
    test: Array


def cached_features(backbone: Backbone, images: Array, cache: Path) -> torch.Tensor:
    folder, keys = cache / backbone.checksum(), pixel_keys(images)
    features = read_cache(folder)
    if not features.keys() >= set(keys):
        features = dict(zip(keys, backbone.features(images), strict=True))
        add_to_cache(folder, features)
    return torch.from_numpy(np.stack([features[key] for key in keys]))


def split_as_train_does(data: Dataset, labels: Array, rows: Array) -> Folder:
    own = assembled("folder", data.classes, {"train": Part(data.images[rows], labels[rows], rows)})
    assert own.files is not None
    return Folder(*(own.files[own.splits[split]] for split in Folder._fields))


def fit_probes(data: Dataset, labels: Array, features: Features, rows: Array) -> dict[str, Probe]:
    folds, targets = torch.from_numpy(deal_folds(labels[rows])), torch.from_numpy(labels[rows])
    return {
        name: fit_probe(each[rows], targets, folds, len(data.classes), len(rows)) for name, each in features.items()
    }


def logits_of(probes: dict[str, Probe], features: Features, rows: Array | slice) -> dict[str, Array]:
    return {name: (features[name][rows] @ probe.weight.T + probe.bias).numpy() for name, probe in probes.items()}


def quality(data: Dataset, features: Features, folder: Folder, out_of_fold: bool) -> list[float]:
    """Return the recommended ensemble's accuracy and NLL on new images, and its members' mean accuracy."""
    if out_of_fold:
        rows = np.concatenate([folder.train, folder.validation])
        probes = fit_probes(data, data.labels, features, rows)
        scores = {name: probe.out_of_fold.numpy() for name, probe in probes.items()}
    else:
        rows, probes = folder.validation, fit_probes(data, data.labels, features, folder.train)
        scores = logits_of(probes, features, rows)
    ensemble = Ensemble.fit(scores, data.labels[rows], "recommended", kind="logits", trust=list(scores))
    new, truth = np.stack(list(logits_of(probes, features, NEW).values()), 1), data.labels[NEW]
    probabilities = ensemble.model.predict_proba(new)
    nll = -np.log(probabilities[np.arange(len(truth)), truth].clip(min=1e-7)).mean()
    return [np.mean(probabilities.argmax(1) == truth), nll, np.mean(new.argmax(2) == truth[:, None])]


def wrong_labels_found(data: Dataset, features: Features, random: np.random.Generator) -> int:
    """Give some of 400 images another class, and count those among the first rows of `per_example`."""
    rows, labels = random.permutation(POOL)[:400], data.labels.copy()
    labels[rows[:WRONG]] = (labels[rows[:WRONG]] + random.integers(1, 10, WRONG)) % 10
    folder = split_as_train_does(data, labels, rows)
    splits = {"validation": np.concatenate([folder.train, folder.validation]), "test": folder.test}
    probes = fit_probes(data, labels, features, splits["validation"])
    scores = {name: probe.out_of_fold.numpy() for name, probe in probes.items()}
    test: dict[str, Any] = {"test_scores": logits_of(probes, features, folder.test), "test_labels": labels[folder.test]}
    first = compare(scores, labels[splits["validation"]], trust=list(scores), **test).per_example[:LOOKED_AT]
    shown = [splits[split][position] for split, position in zip(first["split"], first["id"], strict=True)]
    return int(np.isin(shown, rows[:WRONG]).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default="data")
    parser.add_argument("--cache", type=Path, default="scores/features")
    parser.add_argument("--backbones", type=int, default=3, help="how many of the profile's, cheapest first")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    data, features = cifar10(arguments.data), {}
    for recipe in PROFILES["pretrained"]()[: arguments.backbones]:
        backbone = Backbone(**json.loads(recipe.architecture.arguments), pretrained=True)
        features[recipe.name] = cached_features(backbone, data.images[: NEW.stop], arguments.cache)

    found = [wrong_labels_found(data, features, np.random.default_rng(seed)) for seed in range(NOISY_TRIALS)]
    print(f"Of {WRONG} wrong labels among 400, the first {LOOKED_AT} rows held: {found}\n", flush=True)

    table = []
    for images, trials in TRIALS.items():
        results = np.empty((2, trials, 3))  # held out and out of fold; the trials; what `quality` returns
        for trial in range(trials):
            rows = np.random.default_rng([images, trial]).permutation(POOL)[:images]
            folder = split_as_train_does(data, data.labels, rows)
            results[:, trial] = [quality(data, features, folder, out_of_fold) for out_of_fold in (False, True)]
        gains = 100 * (results[1, :, 0] - results[0, :, 0])
        accuracy, nll, member = (f"{before:.3f} → {after:.3f}" for before, after in results.mean(1).T)
        gain = f"{gains.mean():+.1f} ± {gains.std(ddof=1) / np.sqrt(trials):.1f}"
        worst = " → ".join(f"{least:.3f}" for least in results[..., 0].min(1))
        table.append([f"{images:,}", trials, accuracy, gain, worst, nll, member])
    titles = "Images", "Trials", "Accuracy", "Gain, points", "Worst trial", "NLL", "Mean member"
    print("Each arrow goes from a held-out tenth to out-of-fold scores. ± is a standard error over the trials.\n")
    print(tabulate(table, titles, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
