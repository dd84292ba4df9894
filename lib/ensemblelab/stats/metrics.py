"""Scores of predictions: probabilities (examples, classes), per-label probabilities, or numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Array
from ensemblelab.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION, task_named

Weighted = Callable[[Array], float]  # how many times each example counts -> the metric
FLOOR = np.finfo(np.float64).eps  # on a probability inside a logarithm, as in scikit-learn


@dataclass(frozen=True)
class Metric:
    """`prepare` does once whatever every bootstrap resample shares. `rows` exists for a plain mean over examples."""

    name: str
    greater_is_better: bool
    prepare: Callable[[Array, Array], Weighted]
    rows: Callable[[Array, Array], Array] | None = None

    def __call__(self, labels: Array, predicted: Array) -> float:
        return self.prepare(labels, predicted)(np.ones(len(labels)))


def mean_of(name: str, greater_is_better: bool, rows: Callable[[Array, Array], Array]) -> Metric:
    def prepare(labels: Array, predicted: Array) -> Weighted:
        values = rows(labels, predicted).astype(np.float64)
        return lambda counts: float(counts @ values / counts.sum())

    return Metric(name, greater_is_better, prepare, rows)


def from_callable(function: Callable[[Array, Array], float], greater_is_better: bool) -> Metric:
    def prepare(labels: Array, predicted: Array) -> Weighted:
        return lambda counts: float(function(*(a.repeat(counts.astype(int), axis=0) for a in (labels, predicted))))

    return Metric(getattr(function, "__name__", "metric"), greater_is_better, prepare)


def correct(labels: Array, probabilities: Array) -> Array:
    return probabilities.argmax(1) == labels


def log_losses(labels: Array, probabilities: Array) -> Array:
    return -np.log(probabilities[np.arange(len(labels)), labels].clip(FLOOR, 1))


def brier_scores(labels: Array, probabilities: Array) -> Array:
    """Summed over the classes, and halved for two of them, as in scikit-learn."""
    squares = np.einsum("nk,nk->n", probabilities, probabilities) - 2 * probabilities[np.arange(len(labels)), labels]
    return (squares + 1) / (2 if probabilities.shape[1] == 2 else 1)


def macro(parts: list[Weighted]) -> Weighted:
    """The mean of those parts that are defined."""

    def value(counts: Array) -> float:
        defined = [score for part in parts if not np.isnan(score := part(counts))]
        return float(np.mean(defined)) if defined else np.nan

    return value


def binary_auc(truth: Array, scores: Array) -> Weighted:
    """Truth is 1, 0, or anything else to mask an example. Ties count half. NaN unless both classes occur."""
    positives, negatives = np.flatnonzero(truth == 1), np.flatnonzero(truth == 0)
    negatives = negatives[np.argsort(scores[negatives])]
    below = np.searchsorted(scores[negatives], scores[positives], side="left")
    up_to = np.searchsorted(scores[negatives], scores[positives], side="right")

    def value(counts: Array) -> float:
        running = np.concatenate([[0], counts[negatives].cumsum()])
        pairs = counts[positives].sum() * running[-1]
        return float(counts[positives] @ (running[below] + running[up_to]) / (2 * pairs)) if pairs else np.nan

    return value


def auc(labels: Array, probabilities: Array) -> Weighted:
    """One class against the rest, averaged over the classes."""
    classes = probabilities.shape[1]
    return macro([binary_auc(labels == k, probabilities[:, k]) for k in ([1] if classes == 2 else range(classes))])


def macro_f1(labels: Array, probabilities: Array) -> Weighted:
    predicted, classes = probabilities.argmax(1), probabilities.shape[1]

    def value(counts: Array) -> float:
        hits = np.bincount(labels, counts * (predicted == labels), classes)
        sizes = np.bincount(labels, counts, classes) + np.bincount(predicted, counts, classes)
        return float((2 * hits[sizes > 0] / sizes[sizes > 0]).mean())

    return value


def ratio(numerators: Array, denominators: Array) -> Weighted:
    return lambda counts: float(counts @ numerators / total) if (total := counts @ denominators) else np.nan


def binary_f1(truth: Array, p: Array) -> Weighted:
    return ratio(2.0 * ((truth == 1) & (p > 0.5)), 1.0 * (truth == 1) + ((truth >= 0) & (p > 0.5)))


def masked_mean(rows: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Weighted]:
    def prepare(truth: Array, p: Array) -> Weighted:
        known = 1.0 * (truth >= 0)
        return ratio(known * rows((truth == 1).astype(int), np.column_stack([1 - p, p])), known)

    return prepare


def over_labels(name: str, greater_is_better: bool, binary: Callable[[Array, Array], Weighted]) -> Metric:
    return Metric(name, greater_is_better, lambda labels, p: macro(list(map(binary, labels.T, p.T))))


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


CLASSIFICATION_METRICS = by_name(
    mean_of("accuracy", True, correct),
    mean_of("nll", False, log_losses),
    mean_of("brier", False, brier_scores),
    Metric("auc", True, auc),
    Metric("macro-f1", True, macro_f1),
)
MULTILABEL_METRICS = by_name(
    over_labels("auc", True, binary_auc),
    over_labels("accuracy", True, masked_mean(correct)),
    over_labels("nll", False, masked_mean(log_losses)),
    over_labels("brier", False, masked_mean(brier_scores)),
    over_labels("macro-f1", True, binary_f1),
)
REGRESSION_METRICS = by_name(
    mean_of("mse", False, lambda targets, predicted: (predicted - targets) ** 2),
    mean_of("mae", False, lambda targets, predicted: np.abs(predicted - targets)),
)
METRICS: dict[str, dict[str, Metric]] = {
    CLASSIFICATION: CLASSIFICATION_METRICS,
    MULTILABEL: MULTILABEL_METRICS,
    REGRESSION: REGRESSION_METRICS,
}
MetricChoice = str | Callable[[Array, Array], float] | None


def find_metric(task: str, metric: MetricChoice, greater_is_better: bool) -> Metric:
    if callable(metric):
        return from_callable(metric, greater_is_better)
    name = (metric or task_named(task).default_metric).lower().replace("_", "-")
    if name not in METRICS[task]:
        raise InputError(f"There is no {task} metric {metric!r}. Choose from: {', '.join(METRICS[task])}.")
    return METRICS[task][name]
