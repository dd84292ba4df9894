"""The shrunk Super Learner against the average and free weights, on data that had no part in its design.

    python benchmarks/few_labels.py [--splits 3] [--cache DIR] [--author DIR]

The data are the pretrained library, and the held-out tabular tasks of quality.py, whose cache this shares and which
need statsmodels. --author adds the first author's three ResNet-32s.

A gain is over the average of the probabilities, in points of accuracy. For regression it is over the plain average,
as a percentage of its RMSE.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from ensemblelab import Average, RegressionEnsemble, ShrunkSuperLearner, SuperLearner, load_library, to_logits
from quality_data import HELD_OUT, predictions

Data = dict[str, np.ndarray]  # x, y, x_test and y_test
SIZES, DRAWS = (100, 300), 20

FOR_CLASSES = {"average of logits": Average("logit"), "free": SuperLearner(), "shrunk": ShrunkSuperLearner()}
FOR_NUMBERS = {"free": RegressionEnsemble("convex"), "shrunk": RegressionEnsemble("shrunk")}


def cases(splits: int, cache: Path, author: Path | None) -> Iterator[tuple[str, Data]]:
    """Yields each data set's name with each of its splits."""
    library = load_library(shipped="pretrained")
    validation = {"x": library.logits("validation"), "y": library.labels("validation")}
    yield "pretrained", validation | {"x_test": library.logits("test"), "y_test": library.labels("test")}
    if author:
        files = sorted(author.glob("result_resnet32_cifar10_*.txt*"))
        x = to_logits(np.stack([np.loadtxt(file, delimiter=",") for file in files], axis=1))
        y = np.loadtxt(author / "labels.txt", int)
        yield "author's ResNet-32s", {"x": x[:5000], "y": y[:5000], "x_test": x[5000:], "y_test": y[5000:]}
    cache.mkdir(parents=True, exist_ok=True)
    for kind, loaders in HELD_OUT.items():
        for name, load in loaders.items():
            for seed in range(splits):
                path = cache / f"{name}-{seed}.npz"
                if not path.exists():
                    np.savez(path, allow_pickle=False, **predictions(load(), kind == "regression", seed))
                data = dict(np.load(path))
                if kind != "regression":
                    data |= {part: to_logits(data[part]) for part in ("x", "x_test")}
                yield name, data


def gains(data: Data, rows: np.ndarray) -> dict[str, float]:
    """Fits each method to these rows, and gives its gain on the test set."""
    x, y, x_test, y_test = data["x"][rows], data["y"][rows], data["x_test"], data["y_test"]
    if x.ndim == 2:
        baseline = np.linalg.norm(x_test.mean(1) - y_test)
        errors = {name: np.linalg.norm(m.fit(x, y).predict(x_test) - y_test) for name, m in FOR_NUMBERS.items()}
        return {name: float(100 * (1 - error / baseline)) for name, error in errors.items()}
    baseline = np.mean(softmax(x_test, 2).mean(1).argmax(1) == y_test)
    right = {name: model.fit(x, y).predict(x_test) == y_test for name, model in FOR_CLASSES.items()}
    return {name: 100 * (hits.mean() - baseline) for name, hits in right.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--cache", type=Path, default=Path("data/quality"), help="for the members' predictions")
    parser.add_argument("--author", type=Path, metavar="DIR")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # free weights often meet separable rows

    random, trials = np.random.default_rng(0), []
    for name, data in cases(options.splits, options.cache, options.author):
        about, examples = {"numeric": data["x"].ndim == 2, "data": name}, len(data["y"])
        trials.append(about | {"rows": "all"} | gains(data, np.arange(examples)))
        for size in SIZES:
            for _ in range(DRAWS if size < examples else 0):
                trials.append(about | {"rows": str(size)} | gains(data, random.choice(examples, size, replace=False)))
    for _, of_task in pd.DataFrame(trials).groupby("numeric"):
        table = of_task.drop(columns="numeric").groupby(["rows", "data"]).mean().dropna(axis=1)
        print(table.reset_index().to_markdown(index=False, floatfmt=".2f"), end="\n\n")
        print(table.groupby("rows").agg(["mean", "min"]).to_markdown(floatfmt=".2f"), end="\n\n")


if __name__ == "__main__":
    main()
