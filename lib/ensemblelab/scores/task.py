"""The kinds of prediction problem, each with all that sets it apart.

The floors above keep their own tables by task: `stats.metrics.METRICS` and `combine.methods.METHODS`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from ensemblelab.errors import check_option
from ensemblelab.scores.arrays import Array, Floats, softmax


class Task(str):
    """A task is also its own name, which is how files and options spell it."""

    default_metric: str
    plain_average: str = "average-probabilities"  # the method that every other is held against
    numeric: bool = False  # the targets are numbers, and a member has one column
    exclusive: bool = False  # each example has exactly one class

    def output(self, scores: Floats) -> Floats:
        """One member's scores as what a metric takes: probabilities, or numbers."""
        raise NotImplementedError

    def error(self, labels: Array, predicted: Floats) -> float:
        """A rough error that has no unit."""
        raise NotImplementedError

    def chance(self, classes: int) -> float | None:
        """The `error` of guessing, where doing worse is a sign of mixed-up columns."""
        return None

    def describe(self, classes: int) -> str:
        return str(self)

    def columns(self, predicted: Floats, classes: Sequence[str]) -> dict[str, Any]:
        """The columns that `predict` writes after the id."""
        return {f"p_{name}": column for name, column in zip(classes, predicted.T, strict=True)}


class Classification(Task):
    default_metric = "accuracy"
    exclusive = True

    def output(self, scores: Floats) -> Floats:
        return softmax(scores)

    def error(self, labels: Array, predicted: Floats) -> float:
        return float((predicted.argmax(1) != labels).mean())

    def chance(self, classes: int) -> float:
        return 1 - 1 / classes

    def describe(self, classes: int) -> str:
        return f"{classes} classes"

    def columns(self, predicted: Floats, classes: Sequence[str]) -> dict[str, Any]:
        winners = np.array(classes, dtype=object)[predicted.argmax(1)]
        return {"prediction": winners, **super().columns(predicted, classes)}


class Multilabel(Task):
    default_metric = "auc"

    def output(self, scores: Floats) -> Floats:
        return expit(scores)

    def error(self, labels: Array, predicted: Floats) -> float:
        return float(((predicted > 0.5) != labels)[labels >= 0].mean())

    def chance(self, classes: int) -> float:
        return 0.5

    def describe(self, classes: int) -> str:
        return f"{classes} labels"


class Regression(Task):
    default_metric = "mse"
    plain_average = "average"
    numeric = True

    def output(self, scores: Floats) -> Floats:
        return scores

    def error(self, labels: Array, predicted: Floats) -> float:
        return float(((predicted - labels) ** 2).mean() / (labels.var() or 1))

    def columns(self, predicted: Floats, classes: Sequence[str]) -> dict[str, Any]:
        return {"prediction": predicted}


CLASSIFICATION, MULTILABEL, REGRESSION = TASKS = (
    Classification("classification"),
    Multilabel("multilabel"),
    Regression("regression"),
)


def task_named(name: str) -> Task:
    check_option("task", name, TASKS)
    return TASKS[TASKS.index(name)]
