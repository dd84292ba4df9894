"""How often the check of new scores asks about honest batches, and about spoilt ones, on real models' predictions.

    python benchmarks/new_scores.py FOLDER

FOLDER holds .npz files with `task`, `scores`, `y`, `test_scores` and `test_y`. Scores are probabilities, of shape
(rows, members, classes), or numbers. Each file is fitted with all its members and with two, on 100 rows and on all.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from ensemblelab import Ensemble, InputError
from ensemblelab.core.arrays import Floats
from ensemblelab.tool.compare.new_scores import check_new_scores
from ensemblelab.tool.scores.problem import Problem

DRAWS = {1: 300, 10: 200, 1000: 20}  # of honest batches, by their size
SPOILT_DRAWS = 5
RANDOM = np.random.default_rng(0)
Spoil = Callable[[Floats], Floats]


def second_squash(logits: Floats) -> Floats:
    p = softmax(logits, 1)
    return p if p.shape[1] > 2 else np.log(np.c_[1 - expit(p[:, 1]), expit(p[:, 1])])


SPOILS: dict[bool, dict[str, Spoil]] = {  # by whether the task is a regression
    False: {"shuffled": RANDOM.permutation, "classes reversed": np.fliplr, "second sigmoid or softmax": second_squash},
    True: {"shuffled": RANDOM.permutation, "five folds summed": lambda x: 5 * x, "logarithms": np.arcsinh},
}


def fits(path: Path) -> Iterator[tuple[Ensemble, Problem, Floats]]:
    """Yield an average of some of the members, with their test scores as read, and the test labels."""
    data = np.load(path)
    scores, labels, test = data["scores"].astype(float), data["y"], data["test_scores"].astype(float)
    is_numeric, members = scores.ndim == 2, scores.shape[1]
    for size, rows in product((members, 2), (100, len(labels))):
        chosen, fitted = RANDOM.permutation(members)[:size], RANDOM.permutation(len(labels))[:rows]
        names = [f"m{member}" for member in chosen]
        old, new = (dict(zip(names, x[:, chosen].swapaxes(0, 1), strict=True)) for x in (scores[fitted], test))
        method, task = ("average", "regression") if is_numeric else ("average-probabilities", "classification")
        try:
            ensemble = Ensemble.fit(old, labels[fitted], method, task=task, trust=names)
        except InputError as error:
            print(f"{path.stem} on {rows} rows is left out: {error}")
            continue
        yield ensemble, ensemble.read(new, trust=names), data["test_y"]


def is_asked(ensemble: Ensemble, problem: Problem, scores: Floats) -> bool:
    try:
        check_new_scores(replace(problem, scores=scores), ensemble.ranges, range(scores.shape[1]))
    except InputError:
        return True
    return False


def trials(ensemble: Ensemble, problem: Problem, labels: Floats) -> Iterator[tuple[str, int, bool]]:
    """Yield the kind of each batch, its size, and whether it was asked about."""
    scores, is_numeric = problem.scores, problem.schema.task.numeric
    groups = labels.argsort().argsort() * 5 // len(labels) if is_numeric else labels
    for size, draws in DRAWS.items():
        for _ in range(draws):
            yield (
                "honest",
                size,
                is_asked(ensemble, problem, RANDOM.choice(scores, min(size, len(scores)), replace=False)),
            )
        for _ in range(draws // 4):
            alike = scores[groups == RANDOM.choice(np.unique(groups))]
            yield (
                "honest, of one class or fifth",
                size,
                is_asked(ensemble, problem, RANDOM.choice(alike, min(size, len(alike)), replace=False)),
            )
        for (name, spoil), _ in product(SPOILS[is_numeric].items(), range(SPOILT_DRAWS)):
            batch, member = RANDOM.permutation(scores), RANDOM.integers(scores.shape[1])
            batch[:, member] = spoil(batch[:, member])
            yield name, size, is_asked(ensemble, problem, batch[:size])


def main(folder: Path) -> pd.DataFrame:
    rows = [
        (path.stem, *trial) for path in sorted(folder.glob("*.npz")) for fit in fits(path) for trial in trials(*fit)
    ]
    table = pd.DataFrame(rows, columns=["library", "batch", "rows", "asked"])
    counts = table.groupby(["batch", "rows"])["asked"].agg(lambda asked: f"{asked.sum():,} of {len(asked):,}")
    print(counts.unstack().to_markdown())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore")
    main(parser.parse_args().folder)
