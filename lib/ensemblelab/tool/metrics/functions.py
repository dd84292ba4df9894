"""A user's function, or a scikit-learn scorer, as a Metric.

A scorer says which way is better and what it takes, and scikit-learn's own functions say so by their names. Of any
other function the user states the direction. Its input is known only where it refuses every other, and is otherwise
asked for.
"""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer
from sklearn.utils import Tags

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.tool.metrics.definitions import Metric, Takes, decided
from ensemblelab.tool.metrics.measures import MetricOfWeights
from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION, Task

LOSSES = "_loss", "_error", "_deviance"  # how scikit-learn ends the name of a function for which lower is better
# What one of its functions takes, by the name of the second parameter. Any other name stands for decisions or numbers.
RESPONSES = {"y_proba": "predict_proba", "y_score": "predict_proba", "pred_decision": "decision_function"}


@dataclass(frozen=True)
class View:
    """One way of showing labels and predictions to a function."""

    method: str  # of an estimator that gives such predictions
    predictions: Callable[[Array], Array] = np.asarray
    labels: Callable[[Array], Array] = np.asarray
    classes: Array | None = None  # as such an estimator's `classes_`

    @property
    def takes(self) -> Takes:
        return Takes.DECISIONS if self.method == "predict" and self.classes is not None else Takes.VALUES


class Echo(BaseEstimator):
    """Hands ready predictions to a scikit-learn scorer, which expects to ask an estimator for them."""

    def __init__(self, view: View) -> None:
        def respond(X: Array) -> Array:
            return X

        # It has only the view's own method, whose name tells the scorer what kind of prediction it is getting.
        respond.__name__ = view.method
        setattr(self, view.method, respond)
        self.view, self.classes_ = view, view.classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes_ is None else "classifier"
        return tags


@dataclass(frozen=True)
class Function:
    """A function of (labels, predictions), or a scorer, which is a function of (estimator, X, labels)."""

    call: Callable[..., float]
    name: str
    greater_is_better: bool = True
    is_scorer: bool = True

    def __call__(self, view: View, labels: Array, predictions: Array, **weights: Array) -> float:
        if not self.is_scorer:
            return float(self.call(labels, predictions, **weights))
        with warnings.catch_warnings(action="ignore"):  # about a class that some resample never predicts
            return float(self.call(Echo(view), predictions, labels, **weights))

    def metric(self, view: View) -> Metric:
        """Make a Metric that shows the function its predictions in this view."""

        def prepare(labels: Array, predicted: Array) -> MetricOfWeights:
            shown = view.labels(labels), view.predictions(predicted)

            def value(counts: Array) -> float:
                if not (counts % 1).any():  # a resample's whole counts become repeats, which any function can take
                    return self(view, *(part.repeat(counts.astype(int), axis=0) for part in shown))
                if "sample_weight" not in parameters_of(self.call):
                    raise InputError(
                        f"The rows have weights, so the metric {self.name} needs a sample_weight parameter."
                    )
                return self(view, *shown, sample_weight=counts)

            return value

        return Metric(self.name, self.greater_is_better, prepare, takes=view.takes)


def parameters_of(function: Callable[..., float]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def is_scorer(function: Callable[..., float]) -> bool:
    """Tell whether a function needs three arguments, as a scorer's (estimator, X, labels) are."""
    parameters = parameters_of(function)
    parameters.pop("sample_weight", None)
    return sum(p.kind == p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters.values()) == 3


def name_of(function: Any) -> str:
    """Name a function, a partial or a scorer. A scorer of a loss gets scikit-learn's prefix, neg_."""
    inner = getattr(function, "_score_func", function)
    name = getattr(getattr(inner, "func", inner), "__name__", "metric")
    return f"neg_{name}" if getattr(function, "_sign", 1) < 0 else name


def described(function: Callable[..., float], greater_is_better: bool | None) -> Function:
    """Take what is known of a scorer or of one of scikit-learn's functions, and ask for the direction of any other."""
    name = name_of(function)
    if is_scorer(function):
        return Function(function, name)
    inner = getattr(function, "func", function)  # of a partial
    if getattr(inner, "__module__", "").startswith("sklearn.metrics"):
        second = list(parameters_of(function))[1]
        # Before scikit-learn 1.8, the log loss called its probabilities y_pred.
        response = "predict_proba" if "log_loss" in name else RESPONSES.get(second, "predict")
        is_score = not name.endswith(LOSSES) if greater_is_better is None else greater_is_better
        return Function(make_scorer(function, response_method=response), name, is_score)
    if greater_is_better is None:
        raise InputError(
            f"Is a higher or a lower {name} better? Pass greater_is_better=True or False, or give the metric as "
            "sklearn.metrics.make_scorer(function, greater_is_better=...)."
        )
    return Function(function, name, greater_is_better, is_scorer=False)


def class_views(own: Array, function: Function) -> list[View]:
    """List the views under these labels for the classes. As in scikit-learn, columns follow the sorted labels."""
    order = own.argsort()

    def view(method: str, predictions: Callable[[Array], Array]) -> View:
        return View(method, predictions, own.__getitem__, own[order])

    def margins(p: Array) -> Array:
        logs = np.log(p[:, order].clip(min=1e-300))
        return logs[:, 1] - logs[:, 0] if len(own) == 2 else logs

    views = [view("predict_proba", lambda p: p[:, order])]
    if function.is_scorer:
        views.append(view("decision_function", margins))
    elif len(own) == 2:  # a function such as roc_auc_score takes only the positive class's column
        stated = getattr(parameters_of(function.call).get("pos_label"), "default", None)
        positive = own.tolist().index(stated) if stated in own.tolist() else order[1]
        views.append(view("predict_proba", lambda p: p[:, positive]))
    return [*views, view("predict", lambda p: own[decided(p)])]


def label_views(names: Array, function: Function) -> list[View]:
    """List the views of a multi-label task: probabilities, and then decisions."""
    classes = np.tile([0, 1], (len(names), 1))
    return [View("predict_proba", classes=classes), View("predict", lambda p: 1 * (p > 0.5), classes=classes)]


VIEWS: dict[str, Callable[[Array, Function], list[View]]] = {
    CLASSIFICATION: class_views,
    MULTILABEL: label_views,
    REGRESSION: lambda names, function: [View("predict")],
}


class Response(NamedTuple):
    """A view that a function accepts, as a metric, and its value on some arbitrary predictions."""

    metric: Metric
    value: float


def responses(function: Function, task: Task, shown: Array, labels: Array, errors: list[Exception]) -> list[Response]:
    """Call the function once in each view, with `shown` as the classes' labels. Its refusals are added to `errors`."""
    if task.numeric:
        predicted = np.full(len(labels), labels.mean())
    else:
        predicted = task.output(np.random.default_rng(0).normal(size=(len(labels), len(shown))))
    accepted = []
    for metric in map(function.metric, VIEWS[task](shown, function)):
        try:
            with warnings.catch_warnings(action="ignore"):
                accepted.append(Response(metric, metric(labels, predicted)))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            errors.append(error)
    return accepted


def from_function(function: Function, task: Task, classes: Classes, labels: Array, renumber: bool = False) -> Metric:
    """Make a Metric of a function. It sees the user's labels, unless it needs 0 to K − 1 or `renumber` says so."""
    errors: list[Exception] = []
    respond = partial(responses, function, task, labels=labels, errors=errors)
    own, numbered = respond(classes.labels), []
    if task.exclusive:
        numbered = respond(classes.labels.argsort().argsort())
    if numbered and (renumber or not own):
        own = numbered = respond(np.argsort(classes.lowest_first(function.name)))
    if not own:
        raise InputError(f"The metric {function.name} does not suit this {task} task: {errors[-1]}") from errors[-1]

    # A plain function may accept what it was not written for: probabilities in place of decisions, or the user's
    # labels where it compares them with an argmax. So its next view, and the classes' numbers, must make no difference.
    first, rivals = own[0], own[1:2]
    if first.metric.takes == Takes.VALUES:
        rivals += numbered[:1]
    if not (function.is_scorer or np.allclose([each.value for each in rivals], first.value, equal_nan=True)):
        raise InputError(
            f"What does {function.name} take? It accepts several inputs, and gives them different values. Give it as "
            f"sklearn.metrics.make_scorer(function, greater_is_better={function.greater_is_better}), with "
            'response_method="predict" for classes or "predict_proba" for probabilities. It then gets your own labels.'
        )
    return first.metric
