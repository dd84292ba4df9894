"""The metrics of each task, by name. A new one needs only a row in a table at the end of this file.

A prediction is probabilities (examples, classes), per-label probabilities, or numbers. A metric of decisions also
takes the decided classes themselves, and a metric of ranks any scores that rise with the probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn import metrics as sk

from ensemblelab.core.arrays import Array, Integers, top_class
from ensemblelab.core.errors import InputError
from ensemblelab.tool.metrics.calibration_error import weighted_calibration_error
from ensemblelab.tool.metrics.measures import (
    MetricOfWeights,
    Tally,
    WithInfluence,
    binary_auc,
    binary_average_precision,
    macro,
    quadratic_kappa,
    r_squared,
    ratio,
    root,
    tallied,
)
from ensemblelab.tool.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION

Prepare = Callable[[Array, Array], MetricOfWeights]
FLOOR = np.finfo(np.float64).eps  # on a probability inside a logarithm, as in scikit-learn


class Takes(Enum):
    """What a metric looks at."""

    VALUES = auto()
    RANKS = auto()
    DECISIONS = auto()


@dataclass(frozen=True)
class Metric:
    """A measure of predictions, with all that the methods, the tables and the commands need to know of it."""

    name: str
    greater_is_better: bool
    prepare: Prepare  # does once whatever every bootstrap resample shares
    rows: Callable[[Array, Array], Array] | None = None  # each example's value, if it is their plain mean
    takes: Takes = Takes.VALUES
    aliases: tuple[str, ...] = ()  # its other names, scikit-learn's among them
    function: Callable[..., float] | None = None  # scikit-learn's equal, which this replaces
    reported: bool = False  # whichever metric is chosen
    vectorised: bool = False  # what `prepare` returns takes many draws of the counts at once
    has_positive: bool = False  # of two classes, it scores the second
    ordinal: bool = False  # it takes the classes to run from lowest to highest
    alias_of: str = ""  # our own name for a metric that goes by a function's name
    order: tuple[int, ...] = ()  # the classes from lowest to highest, where that matters and is not their numbering

    @property
    def key(self) -> str:
        """Our own name for it, whatever the user called it."""
        return self.alias_of or self.name

    def __call__(self, labels: Array, predicted: Array, sample_weight: Array | None = None) -> float:
        counts = np.ones(len(labels)) if sample_weight is None else sample_weight
        return float(self.prepare(labels, predicted)(counts))

    def score(self, labels: Array, predicted: Array, sample_weight: Array | None = None) -> float:
        """Return the value, turned so that higher is better."""
        return self.oriented(self(labels, predicted, sample_weight))

    def oriented(self, value: float) -> float:
        """Turn a value so that higher is better, an undefined one is worst, and rounding errors tie, in any unit."""
        return -np.inf if np.isnan(value) else float(f"{value if self.greater_is_better else -value:.11e}")


def in_order(metric: Metric, order: Integers) -> Metric:
    """Renumber the metric's classes, so that the class `order[0]` is 0, and so on."""
    if (np.diff(order) > 0).all():
        return metric
    ranks = order.argsort()

    def prepare(labels: Array, predicted: Array) -> MetricOfWeights:
        return metric.prepare(ranks[labels], ranks[predicted] if predicted.ndim == 1 else predicted[:, order])

    return replace(metric, prepare=prepare, order=tuple(order.tolist()))


def averaged(rows: Callable[[Array, Array], Array], labels: Array, predicted: Array) -> WithInfluence:
    return ratio(rows(labels, predicted).astype(np.float64), np.ones(len(labels)))


def mean_of(name: str, greater_is_better: bool, rows: Callable[[Array, Array], Array], **facts: Any) -> Metric:
    """Define a metric that is the mean of a value for each example."""
    return Metric(name, greater_is_better, partial(averaged, rows), rows, **facts)


def root_mean(rows: Callable[[Array, Array], Array], targets: Array, predicted: Array) -> WithInfluence:
    return root(averaged(rows, targets, predicted))


def decided(predicted: Array) -> Array:
    """Return the classes as they are given, or else the most probable ones."""
    return predicted if predicted.ndim == 1 else top_class(predicted)


def correct(labels: Array, probabilities: Array) -> Array:
    return decided(probabilities) == labels


def log_losses(labels: Array, probabilities: Array) -> Array:
    return -np.log(probabilities[np.arange(len(labels)), labels].clip(FLOOR, 1))


def brier_scores(labels: Array, probabilities: Array) -> Array:
    """Sum the squared errors over the classes. For two classes it is halved, as in scikit-learn."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] - labels) ** 2
    squares = np.einsum("nk,nk->n", probabilities, probabilities)
    return squares - 2 * probabilities[np.arange(len(labels)), labels] + 1


def against_the_rest(binary: Prepare, labels: Array, scores: Array) -> MetricOfWeights:
    """Score the second of two classes, or the mean over more classes of each against the rest."""
    if scores.shape[1] == 2:
        return binary(labels, scores[:, 1])
    return macro([binary(labels == k, column) for k, column in enumerate(scores.T)])


def binary_f1(truth: Array, p: Array) -> MetricOfWeights:
    return ratio(2.0 * ((truth == 1) & (p > 0.5)), 1.0 * (truth == 1) + ((truth >= 0) & (p > 0.5)))


def of_decisions(name: str, prepare: Prepare, **facts: Any) -> Metric:
    """Define a metric of the decided classes."""

    def of_classes(labels: Array, predicted: Array) -> MetricOfWeights:
        return prepare(labels, decided(predicted))

    return Metric(name, True, of_classes, takes=Takes.DECISIONS, **facts)


def of_tally(name: str, summary: Callable[[Tally], Any], **facts: Any) -> Metric:
    """Define a metric of the counts in a confusion matrix."""
    return of_decisions(name, partial(tallied, summary), vectorised=True, **facts)


def of_ranks(name: str, binary: Prepare, **facts: Any) -> Metric:
    """Define a metric of how the rows are ranked, from its form for two classes."""
    return Metric(name, True, partial(against_the_rest, binary), takes=Takes.RANKS, **facts)


def masked(metric: Metric) -> Prepare:
    """Apply a metric of two classes to one label's probabilities. Rows whose truth is unknown do not count."""

    def prepare(truth: Array, p: Array) -> MetricOfWeights:
        known, labels, pair = 1.0 * (truth >= 0), 1 * (truth == 1), np.stack([1 - p, p]).T
        if metric.rows:
            return ratio(known * metric.rows(labels, pair), known)
        value = metric.prepare(labels, pair)
        return lambda counts: value(counts * known)

    return prepare


def over_labels(name: str, binary: Prepare | None = None) -> Metric:
    """Define the mean over labels of a classification metric. `binary` is a form of it that masks rows itself."""
    metric = CLASSIFICATION_METRICS[name]
    each = binary or masked(metric)

    def prepare(labels: Array, p: Array) -> MetricOfWeights:
        return macro(list(map(each, np.ascontiguousarray(labels.T), np.ascontiguousarray(p.T))))

    return replace(metric, prepare=prepare, rows=None, function=None, vectorised=False)


def squared_errors(targets: Array, predicted: Array) -> Array:
    return (predicted - targets) ** 2


def absolute_errors(targets: Array, predicted: Array) -> Array:
    return np.abs(predicted - targets)


def relative_errors(targets: Array, predicted: Array) -> Array:
    """Give each absolute error as a fraction of its target."""
    if not targets.all():
        raise InputError("mape divides by the targets, and one is 0. Choose another --metric, such as mae.")
    return np.abs(predicted / targets - 1)


def squared_log_errors(targets: Array, predicted: Array) -> Array:
    """Square the errors of log(1 + y). A negative prediction counts as 0."""
    if targets.min() < 0:
        raise InputError(f"Logarithmic errors need targets of 0 or more; one is {targets.min():g}.")
    return squared_errors(np.log1p(targets), np.log1p(predicted.clip(min=0)))


def rounded_kappa(targets: Array, predicted: Array) -> MetricOfWeights:
    if (targets % 1).any():
        raise InputError("qwk needs targets that are whole numbers. Choose another --metric.")
    return quadratic_kappa(targets, predicted.round().clip(targets.min(), targets.max()))


def like(loss: Callable[..., float]) -> dict[str, Any]:
    """Return the facts of a loss that equals this one of scikit-learn's, whose scorer is neg_ and its name."""
    return {"function": loss, "aliases": (f"neg-{loss.__name__}".replace("_", "-"),)}


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


CLASSIFICATION_METRICS = by_name(
    mean_of("accuracy", True, correct, takes=Takes.DECISIONS, function=sk.accuracy_score, reported=True),
    mean_of(
        "nll", False, log_losses, aliases=("neg-log-loss", "log-loss", "logloss"), function=sk.log_loss, reported=True
    ),
    Metric("ece", False, weighted_calibration_error, aliases=("calibration-error",), reported=True),
    mean_of("brier", False, brier_scores, aliases=("neg-brier-score",), function=sk.brier_score_loss, reported=True),
    of_ranks("auc", binary_auc, aliases=("roc-auc", "roc-auc-ovr"), function=sk.roc_auc_score, reported=True),
    of_tally("macro-f1", Tally.macro_f1, aliases=("f1-macro",), reported=True),
    of_tally("balanced-accuracy", Tally.balanced_accuracy, function=sk.balanced_accuracy_score),
    of_decisions("f1", binary_f1, function=sk.f1_score, has_positive=True, vectorised=True),
    of_tally("weighted-f1", Tally.weighted_f1, aliases=("f1-weighted",)),
    of_tally("mcc", Tally.mcc, aliases=("matthews-corrcoef",), function=sk.matthews_corrcoef),
    of_decisions("qwk", quadratic_kappa, aliases=("quadratic-kappa",), ordinal=True, vectorised=True),
    of_ranks("average-precision", binary_average_precision, function=sk.average_precision_score, has_positive=True),
)
MULTILABEL_METRICS = by_name(
    over_labels("auc", binary_auc),
    over_labels("accuracy"),
    over_labels("nll"),
    over_labels("ece"),
    over_labels("brier"),
    over_labels("macro-f1", binary_f1),
    over_labels("balanced-accuracy"),
    over_labels("f1", binary_f1),
    over_labels("mcc"),
    over_labels("average-precision", binary_average_precision),
)
REGRESSION_METRICS = by_name(
    mean_of("mse", False, squared_errors, **like(sk.mean_squared_error), reported=True),
    mean_of("mae", False, absolute_errors, **like(sk.mean_absolute_error), reported=True),
    mean_of("mape", False, relative_errors, **like(sk.mean_absolute_percentage_error)),
    Metric("rmse", False, partial(root_mean, squared_errors), **like(sk.root_mean_squared_error)),
    mean_of("msle", False, squared_log_errors, **like(sk.mean_squared_log_error)),
    Metric("rmsle", False, partial(root_mean, squared_log_errors), **like(sk.root_mean_squared_log_error)),
    Metric("r2", True, r_squared, function=sk.r2_score),
    Metric("qwk", True, rounded_kappa, takes=Takes.DECISIONS, aliases=("quadratic-kappa",), ordinal=True),
)
METRICS: dict[str, dict[str, Metric]] = {
    CLASSIFICATION: CLASSIFICATION_METRICS,
    MULTILABEL: MULTILABEL_METRICS,
    REGRESSION: REGRESSION_METRICS,
}
REPORTED = {task: by_name(*filter(attrgetter("reported"), metrics.values())) for task, metrics in METRICS.items()}
