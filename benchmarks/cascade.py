"""Milliseconds an image for a cascade, beside the full ensemble and the best single network, on a trained library.

    python benchmarks/cascade.py FOLDER [--dataset cifar10] [--data data] [--images 256] [--batches 1 32]

FOLDER is one that `ensemblelab train` wrote. Each model is fitted on its validation scores, and served as a module on
the first test images. The models take turns batch by batch, so that other work on the machine slows them alike.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate
from torch import Tensor, nn

from ensemblelab import Ensemble, load_library
from ensemblelab.core.data import as_input
from ensemblelab.images.datasets import Loader
from ensemblelab.serving.classifier import ImageClassifier
from ensemblelab.training.devices import describe


def fitted_ensembles(folder: Path, flops: dict[str, float], shares: list[float]) -> dict[str, Ensemble]:
    best = Ensemble.fit(folder, method="discrete-super-learner")
    [name] = best.weights
    ensembles = {"Super Learner of all": Ensemble.fit(folder, method="super-learner"), f"{name} alone": best}
    for share in shares:
        if share * flops[name] >= min(flops.values()):
            title = f"cascade, within {share:g} of its FLOPs"
            ensembles[title] = Ensemble.fit(folder, method="cascade", budget=share * flops[name])
    return ensembles


@torch.inference_mode()
def milliseconds(modules: list[nn.Module], images: Tensor, batch: int) -> np.ndarray:
    """Wall time for each image. Reading the answer back waits for a GPU."""
    seconds = np.zeros(len(modules))
    for module in modules:
        module(images[:batch]).cpu()  # to warm up
    for part in images.split(batch):
        for n, module in enumerate(modules):
            start = time.perf_counter()
            module(part).cpu()
            seconds[n] += time.perf_counter() - start
    return 1000 * seconds / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dataset", default="cifar10", help="as it was given to train")
    parser.add_argument("--image-size", type=int, help="as it was given to train")
    parser.add_argument("--data", type=Path, default="data")
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--shares", type=float, nargs="+", default=[0.5, 1], help="budgets, in best networks")
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()

    library = load_library(arguments.folder, partial=True)
    flops = {name: library.record(name)["flops"] for name in library.names}
    logits, labels = library.logits("test"), library.labels("test")
    data = Loader.of(arguments.dataset, arguments.image_size)(arguments.data)
    if not np.array_equal(data.labels[data.splits["test"]], labels):
        parser.error(f"{arguments.folder} was not scored on the test images of {data.name}.")
    images = as_input(torch.from_numpy(data.images_of("test")[: arguments.images].copy())).to(arguments.device)

    ensembles = fitted_ensembles(arguments.folder, flops, arguments.shares)
    modules: list[torch.nn.Module]
    modules = [ImageClassifier(arguments.folder, each).module().to(arguments.device) for each in ensembles.values()]
    times = {batch: milliseconds(modules, images, batch) for batch in arguments.batches}

    rows = []
    for n, (title, ensemble) in enumerate(ensembles.items()):
        worst = sum(flops[name] for name in ensemble.weights)
        mean = ensemble.model.cost(logits[: len(images)]).mean() if ensemble.method == "cascade" else worst
        row = {"": title, "test accuracy": f"{ensemble.model.score(logits, labels):.4f}"}
        row |= {"mean MFLOPs": f"{mean / 1e6:,.0f}", "worst MFLOPs": f"{worst / 1e6:,.0f}"}
        row |= {f"ms, batch of {batch}": f"{ms[n]:.1f} ({ms[0] / ms[n]:.1f}×)" for batch, ms in times.items()}
        rows.append(row)
    print(f"{describe(arguments.device)}. × is the speed against the first row.")
    print(f"Costs and times are over {len(images):,} test images; accuracy is of the scores of all {len(labels):,}.\n")
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
