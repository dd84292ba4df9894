"""From what a user calls a metric (our name, scikit-learn's, or a function) to a Metric."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Array
from ensemblelab.scores.task import Task, task_named
from ensemblelab.stats.measures import Weighted
from ensemblelab.stats.metrics import METRICS, Metric, Takes, decided

MetricChoice = str | Callable[..., float] | Metric | None
OTHER_NAMES = {
    "nll": ("neg-log-loss", "log-loss", "logloss"),
    "brier": ("neg-brier-score",),
    "auc": ("roc-auc", "roc-auc-ovr"),
    "macro-f1": ("f1-macro",),
    "weighted-f1": ("f1-weighted",),
    "mcc": ("matthews-corrcoef",),
    "qwk": ("quadratic-kappa",),
    "mse": ("neg-mean-squared-error",),
    "mae": ("neg-mean-absolute-error",),
    "rmse": ("neg-root-mean-squared-error",),
    "msle": ("neg-mean-squared-log-error",),
    "rmsle": ("neg-root-mean-squared-log-error",),
}
FUNCTIONS = {  # ours are faster, and the methods know how to fit to them
    "nll": sk.log_loss,
    "brier": sk.brier_score_loss,
    "auc": sk.roc_auc_score,
    "average-precision": sk.average_precision_score,
    "accuracy": sk.accuracy_score,
    "balanced-accuracy": sk.balanced_accuracy_score,
    "f1": sk.f1_score,
    "mcc": sk.matthews_corrcoef,
    "mse": sk.mean_squared_error,
    "mae": sk.mean_absolute_error,
    "rmse": sk.root_mean_squared_error,
    "msle": sk.mean_squared_log_error,
    "rmsle": sk.root_mean_squared_log_error,
    "r2": sk.r2_score,
}


def find_metric(
    task: str,
    metric: MetricChoice,
    greater_is_better: bool | None = None,
    classes: Sequence[str] = (),
    labels: Array | None = None,
) -> Metric:
    """Given `labels`, a function is tried out on them, to learn what it takes and which way is better."""
    task = task_named(task)
    if isinstance(metric, Metric):
        return metric
    found = named(task, metric or task.default_metric) if not callable(metric) else known_function(task, metric)
    if found is None:
        function = metric if callable(metric) else scorer_function(task, str(metric), len(classes))
        if labels is None:
            return from_callable(function, greater_is_better is not False)
        return tried_out(function, task, labels, len(classes), greater_is_better if callable(metric) else True)
    if found.key == "f1" and task.exclusive and len(classes) > 2:
        raise InputError(f"f1 is for two classes, and there are {len(classes)}. Choose macro-f1 or weighted-f1.")
    if callable(metric) and greater_is_better is not None:
        found = replace(found, greater_is_better=greater_is_better)
    return in_numeric_order(found, classes) if task.exclusive else found


def named(task: Task, name: str) -> Metric | None:
    name = name.strip().lower().replace("_", "-")
    return METRICS[task].get(next((own for own, others in OTHER_NAMES.items() if name in others), name))


def known_function(task: Task, function: Callable[..., float]) -> Metric | None:
    for name, known in FUNCTIONS.items():
        if function is known and name in METRICS[task] and (task.exclusive or task.numeric):
            return replace(METRICS[task][name], name=known.__name__, alias_of=name)
    return None


def in_numeric_order(metric: Metric, classes: Sequence[str]) -> Metric:
    """Classes that are numbers rank as numbers, whatever the order of the columns."""
    try:
        order = np.argsort([float(name) for name in classes])
    except ValueError:
        return metric
    if metric.key not in ("qwk", "f1", "average-precision") or (np.diff(order) > 0).all():
        return metric
    ranks = order.argsort()

    def prepare(labels: Array, predicted: Array) -> Weighted:
        return metric.prepare(ranks[labels], ranks[predicted] if predicted.ndim == 1 else predicted[:, order])

    return replace(metric, prepare=prepare, order=tuple(order.tolist()))


def from_callable(
    function: Callable[..., float],
    greater_is_better: bool,
    form: Callable[[Array], Array] = np.asarray,
    takes: Takes = Takes.VALUES,
) -> Metric:
    name = getattr(getattr(function, "func", function), "__name__", "metric")

    def prepare(labels: Array, predicted: Array) -> Weighted:
        given = form(predicted)

        def value(counts: Array) -> float:
            if not (counts % 1).any():
                return float(function(*(part.repeat(counts.astype(int), axis=0) for part in (labels, given))))
            if "sample_weight" not in inspect.signature(function).parameters:
                raise InputError(f"The rows have weights, so the metric {name} needs a parameter sample_weight.")
            return float(function(labels, given, sample_weight=counts))

        return value

    return Metric(name, greater_is_better, prepare, takes=takes)


def good_and_bad(task: Task, labels: Array, classes: int) -> tuple[Array, Array]:
    """Predictions that are all but right, and the same ones with every second row made wrong."""
    if task.numeric:
        good, wrong = labels, labels + (labels.std() or 1) * np.random.default_rng(0).uniform(1, 3, len(labels))
    elif task.exclusive:
        good = 0.8 * (labels[:, None] == np.arange(classes)) + 0.2 / classes
        wrong = np.roll(good, 1, axis=1)
    else:
        good = np.where(labels == 1, 0.9, 0.1)
        wrong = 1 - good
    bad = good.copy()
    bad[::2] = wrong[::2]
    return good, bad


def tried_out(function: Callable[..., float], task: Task, labels: Array, classes: int, upward: bool | None) -> Metric:
    """In the first form under which the function tells good predictions from bad."""
    forms: list[tuple[Callable[[Array], Array], Takes]] = [(np.asarray, Takes.VALUES)]
    if task.exclusive and classes == 2:
        forms.append((lambda p: p[:, 1], Takes.VALUES))
    if not task.numeric:
        forms.append((decided if task.exclusive else lambda p: 1 * (p > 0.5), Takes.DECISIONS))
    predictions, indifferent, errors = good_and_bad(task, labels, classes), [], []
    for form, takes in forms:
        metric = from_callable(function, upward is not False, form, takes)
        try:
            with warnings.catch_warnings(action="ignore"):
                good, bad = (metric(labels, predicted) for predicted in predictions)
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            errors.append(error)
            continue
        if good != bad:
            return metric if upward is not None else replace(metric, greater_is_better=not good < bad)
        indifferent.append(metric)
    if not indifferent:
        raise InputError(f"The metric {metric.name} does not suit this {task} task: {errors[-1]}") from errors[0]
    return indifferent[0]


class Echo(ClassifierMixin, BaseEstimator):
    """Hands ready predictions to a scikit-learn scorer, which expects to ask an estimator for them."""

    classes_: Any

    def fit(self, classes: Any) -> Self:
        self.classes_ = classes
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if len(self.classes_) else "regressor"
        return tags

    def predict(self, X: Array) -> Array:
        return X

    def predict_proba(self, X: Array) -> Array:
        return X


def scorer_function(task: Task, name: str, classes: int) -> Callable[..., float]:
    scorer = None
    with suppress(ValueError):
        scorer = sk.get_scorer(name := name.strip().lower().replace("-", "_"))
    if scorer is None:
        choices = ", ".join(METRICS[task])
        raise InputError(
            f"There is no {task} metric {name!r}. Choose from: {choices}; or a scikit-learn scorer's name."
        )

    def function(labels: Array, predicted: Array, sample_weight: Array | None = None) -> float:
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        with warnings.catch_warnings(action="ignore"):  # about a class that some resample never predicts
            return float(scorer(Echo().fit(np.arange(classes)), predicted, labels, **weighted))

    function.__name__ = name
    return function
