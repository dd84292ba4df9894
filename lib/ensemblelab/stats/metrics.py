"""The metrics of each task, by name.

A prediction is probabilities (examples, classes), per-label probabilities, or numbers. A metric of decisions also
takes the decided classes themselves, and a metric of ranks any scores that rise with the probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import numpy as np

from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Array, top_class
from ensemblelab.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION
from ensemblelab.stats.measures import (
    Smooth,
    Tally,
    Weighted,
    binary_auc,
    binary_average_precision,
    macro,
    quadratic_kappa,
    r_squared,
    ratio,
    root,
    tallied,
)

Prepare = Callable[[Array, Array], Weighted]
FLOOR = np.finfo(np.float64).eps  # on a probability inside a logarithm, as in scikit-learn


class Takes(Enum):
    """What a metric looks at."""

    VALUES = auto()
    RANKS = auto()
    DECISIONS = auto()


@dataclass(frozen=True)
class Metric:
    """`prepare` does once whatever every bootstrap resample shares. `rows` exists for a plain mean over examples."""

    name: str
    greater_is_better: bool
    prepare: Prepare
    rows: Callable[[Array, Array], Array] | None = None
    takes: Takes = Takes.VALUES
    alias_of: str = ""  # our own name for a metric that goes by a function's name
    order: tuple[int, ...] = ()  # the classes from lowest to highest, where that matters and is not their numbering

    @property
    def key(self) -> str:
        return self.alias_of or self.name

    def __call__(self, labels: Array, predicted: Array, sample_weight: Array | None = None) -> float:
        return self.prepare(labels, predicted)(np.ones(len(labels)) if sample_weight is None else sample_weight)

    def merit(self, labels: Array, predicted: Array, sample_weight: Array | None = None) -> float:
        return self.oriented(self(labels, predicted, sample_weight))

    def oriented(self, value: float) -> float:
        """Higher is better, an undefined value is worst, and rounding errors tie, in any unit."""
        return -np.inf if np.isnan(value) else float(f"{value if self.greater_is_better else -value:.11e}")


def averaged(rows: Callable[[Array, Array], Array], labels: Array, predicted: Array) -> Smooth:
    return ratio(rows(labels, predicted).astype(np.float64), np.ones(len(labels)))


def mean_of(
    name: str, greater_is_better: bool, rows: Callable[[Array, Array], Array], takes: Takes = Takes.VALUES
) -> Metric:
    return Metric(name, greater_is_better, partial(averaged, rows), rows, takes)


def decided(predicted: Array) -> Array:
    """The classes as they are given, or else the most probable ones."""
    return predicted if predicted.ndim == 1 else top_class(predicted)


def correct(labels: Array, probabilities: Array) -> Array:
    return decided(probabilities) == labels


def log_losses(labels: Array, probabilities: Array) -> Array:
    return -np.log(probabilities[np.arange(len(labels)), labels].clip(FLOOR, 1))


def brier_scores(labels: Array, probabilities: Array) -> Array:
    """Summed over the classes, and halved for two of them, as in scikit-learn."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] - labels) ** 2
    squares = np.einsum("nk,nk->n", probabilities, probabilities)
    return squares - 2 * probabilities[np.arange(len(labels)), labels] + 1


def against_the_rest(binary: Prepare, labels: Array, scores: Array) -> Weighted:
    """Of the second of two classes, or the mean over more."""
    if scores.shape[1] == 2:
        return binary(labels, scores[:, 1])
    return macro([binary(labels == k, column) for k, column in enumerate(scores.T)])


def auc(labels: Array, probabilities: Array) -> Weighted:
    return against_the_rest(binary_auc, labels, probabilities)


def macro_f1(labels: Array, probabilities: Array) -> Weighted:
    return tallied(labels, decided(probabilities), Tally.macro_f1)


def binary_f1(truth: Array, p: Array) -> Weighted:
    return ratio(2.0 * ((truth == 1) & (p > 0.5)), 1.0 * (truth == 1) + ((truth >= 0) & (p > 0.5)))


def of_decisions(name: str, prepare: Prepare) -> Metric:
    return Metric(name, True, lambda labels, predicted: prepare(labels, decided(predicted)), takes=Takes.DECISIONS)


def masked_mean(rows: Callable[[Array, Array], Array]) -> Prepare:
    def prepare(truth: Array, p: Array) -> Weighted:
        known = 1.0 * (truth >= 0)
        return ratio(known * rows((truth == 1).astype(int), np.stack([1 - p, p]).T), known)

    return prepare


def masked_tally(summary: Callable[[Tally], float], truth: Array, p: Array) -> Weighted:
    value = tallied(1 * (truth == 1), 1 * (p > 0.5), summary)
    return lambda counts: value(counts * (truth >= 0))


def over_labels(name: str, greater_is_better: bool, binary: Prepare, takes: Takes = Takes.VALUES) -> Metric:
    def prepare(labels: Array, p: Array) -> Weighted:
        return macro(list(map(binary, np.ascontiguousarray(labels.T), np.ascontiguousarray(p.T))))

    return Metric(name, greater_is_better, prepare, takes=takes)


def squared_errors(targets: Array, predicted: Array) -> Array:
    return (predicted - targets) ** 2


def squared_log_errors(targets: Array, predicted: Array) -> Array:
    """A negative prediction counts as 0."""
    if targets.min() < 0:
        raise InputError(f"Logarithmic errors need targets of 0 or more; one is {targets.min():g}.")
    return squared_errors(np.log1p(targets), np.log1p(predicted.clip(min=0)))


def rounded_kappa(targets: Array, predicted: Array) -> Weighted:
    if (targets % 1).any():
        raise InputError("qwk needs targets that are whole numbers. Choose another --metric.")
    return quadratic_kappa(targets, predicted.round().clip(targets.min(), targets.max()))


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


CLASSIFICATION_METRICS = by_name(
    mean_of("accuracy", True, correct, Takes.DECISIONS),
    mean_of("nll", False, log_losses),
    mean_of("brier", False, brier_scores),
    Metric("auc", True, auc, takes=Takes.RANKS),
    Metric("macro-f1", True, macro_f1, takes=Takes.DECISIONS),
)
MULTILABEL_METRICS = by_name(
    over_labels("auc", True, binary_auc, Takes.RANKS),
    over_labels("accuracy", True, masked_mean(correct), Takes.DECISIONS),
    over_labels("nll", False, masked_mean(log_losses)),
    over_labels("brier", False, masked_mean(brier_scores)),
    over_labels("macro-f1", True, binary_f1, Takes.DECISIONS),
)
REGRESSION_METRICS = by_name(
    mean_of("mse", False, squared_errors),
    mean_of("mae", False, lambda targets, predicted: np.abs(predicted - targets)),
)
REPORTED: dict[str, dict[str, Metric]] = {  # whichever metric is chosen
    CLASSIFICATION: CLASSIFICATION_METRICS,
    MULTILABEL: MULTILABEL_METRICS,
    REGRESSION: REGRESSION_METRICS,
}
METRICS: dict[str, dict[str, Metric]] = {
    CLASSIFICATION: by_name(
        *CLASSIFICATION_METRICS.values(),
        of_decisions("balanced-accuracy", partial(tallied, summary=Tally.balanced_accuracy)),
        of_decisions("f1", binary_f1),
        of_decisions("weighted-f1", partial(tallied, summary=Tally.weighted_f1)),
        of_decisions("mcc", partial(tallied, summary=Tally.mcc)),
        of_decisions("qwk", quadratic_kappa),
        Metric("average-precision", True, partial(against_the_rest, binary_average_precision), takes=Takes.RANKS),
    ),
    MULTILABEL: by_name(
        *MULTILABEL_METRICS.values(),
        over_labels("balanced-accuracy", True, partial(masked_tally, Tally.balanced_accuracy), Takes.DECISIONS),
        over_labels("f1", True, binary_f1, Takes.DECISIONS),
        over_labels("mcc", True, partial(masked_tally, Tally.mcc), Takes.DECISIONS),
        over_labels("average-precision", True, binary_average_precision, Takes.RANKS),
    ),
    REGRESSION: by_name(
        *REGRESSION_METRICS.values(),
        Metric("rmse", False, lambda targets, predicted: root(averaged(squared_errors, targets, predicted))),
        mean_of("msle", False, squared_log_errors),
        Metric("rmsle", False, lambda targets, predicted: root(averaged(squared_log_errors, targets, predicted))),
        Metric("r2", True, r_squared),
        Metric("qwk", True, rounded_kappa, takes=Takes.DECISIONS),
    ),
}
