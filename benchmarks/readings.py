"""How often the check against the labels asks: of honest members, which it never should, and of misread ones.

python benchmarks/readings.py [SEEDS]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from ensemblelab import InputError, Options
from ensemblelab.tool.readers.infer.layout import read_validation

Case = Callable[[np.random.Generator, float], tuple[Any, Any]]
SKILLS = {"noise": 0.0, "weak": 0.3}  # the lead of the true class, in standard deviations: an AUC of 0.50 or 0.58


def binary(rows: int, rate: float, form: Callable[[Any], Any]) -> Case:
    def make(random: np.random.Generator, skill: float) -> tuple[Any, Any]:
        labels = 1 * (random.permutation(rows) < rate * rows)
        return form(skill * (labels - 0.5) + random.normal(size=rows)), labels

    return make


def classes(rows: int, count: int, form: Callable[[Any], Any], skewed: bool = False) -> Case:
    def make(random: np.random.Generator, skill: float) -> tuple[Any, Any]:
        labels = random.choice(count, rows, p=softmax(-1.0 * skewed * np.arange(count)))
        bias = skewed * random.normal(size=count)
        return form(skill * np.eye(count)[labels] + bias + random.normal(size=(rows, count))), labels

    return make


def findings(random: np.random.Generator, skill: float) -> tuple[Any, Any]:
    labels = 1 * (random.random((300, 5)) < [0.05, 0.1, 0.2, 0.3, 0.5])
    return expit(skill * labels + random.normal(size=labels.shape)), labels


def indexed(case: Case) -> Case:
    """With a shuffled index, so that there is another join to try."""

    def make(random: np.random.Generator, skill: float) -> tuple[Any, Any]:
        scores, labels = case(random, skill)
        return pd.Series(scores).sample(frac=1, random_state=random), pd.Series(labels)

    return make


def numbers(random: np.random.Generator, skill: float) -> tuple[Any, Any]:
    targets = random.lognormal(size=300)
    return skill * targets + random.normal(size=300), targets


def prices(form: Callable[[Any], Any]) -> Case:
    def make(random: np.random.Generator, skill: float) -> tuple[Any, Any]:
        signal, noise = random.normal(size=(2, 300))
        return form(np.exp(12 + 0.2 * skill * signal + 0.02 * random.normal(size=300))), np.exp(
            12 + 0.2 * (skill * signal + noise)
        )

    return make


HONEST = {
    "2 classes, 40 rows, probabilities": binary(40, 0.5, expit),
    "2 classes, 300 rows, probabilities": binary(300, 0.5, expit),
    "2 classes, 5% positive, small logits": binary(1000, 0.05, lambda z: z / 3),
    "2 classes, 20% positive, votes": binary(300, 0.2, lambda z: 1 * (z > 0)),
    "2 classes, two columns of logits": classes(300, 2, np.asarray),
    "2 classes, shuffled index": indexed(binary(300, 0.3, expit)),
    "3 classes, logits": classes(150, 3, np.asarray),
    "5 skewed classes, biased probabilities": classes(500, 5, lambda z: softmax(3 * z, 1), skewed=True),
    "10 classes, votes": classes(500, 10, lambda z: z.argmax(1)),
    "100 classes, probabilities": classes(1000, 100, lambda z: softmax(z, 1)),
    "5 labels": findings,
    "numbers, shuffled index": indexed(numbers),
    "prices": prices(np.asarray),
}
MISREAD = {
    "2 classes, complement": binary(300, 0.5, lambda z: expit(-z)),
    "2 classes, linear probabilities": binary(300, 0.5, lambda z: 0.5 + 0.2 * z),
    "3 classes, reversed": classes(300, 3, lambda z: z[:, ::-1]),
    "10 classes, rotated": classes(300, 10, lambda z: np.roll(z, 1, 1)),
    "4 classes, losses": classes(300, 4, np.negative),
    "prices, as logarithms": prices(np.log1p),
}


def questions(case: Case, skill: float, seeds: int) -> int:
    asked = 0
    for seed in range(seeds):
        scores, labels = case(np.random.default_rng(seed), skill)
        try:
            read_validation({"member": scores}, labels, Options())
        except InputError:
            asked += 1
    return asked


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for cases, skills in (HONEST, SKILLS), (MISREAD, {"weak": 0.3, "fair": 0.75, "good": 1.5}):
        table = {
            name: {level: questions(case, s, count) for level, s in skills.items()} for name, case in cases.items()
        }
        print(pd.DataFrame(table).T.rename_axis(f"questions in {count} seeds").to_markdown(), end="\n\n")
