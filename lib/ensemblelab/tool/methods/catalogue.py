"""The table of methods, which `compare`, `fit`, the commands' help and the notebooks all read."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from ensemblelab.core.arrays import Floats
from ensemblelab.core.combiners import Average, BayesOptimal, Combiner, DiscreteSuperLearner, Vote
from ensemblelab.core.errors import InputError
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.core.super_learner import SuperLearner
from ensemblelab.tool.methods.averages import RankAverage, TemperatureScaling
from ensemblelab.tool.methods.cascade import Cascade
from ensemblelab.tool.methods.custom import as_estimator, defined_in_file, name_of
from ensemblelab.tool.methods.member_selection import GreedySelection, TopAverage
from ensemblelab.tool.methods.multilabel import PerLabel
from ensemblelab.tool.methods.regression import SEARCHES, RegressionEnsemble
from ensemblelab.tool.methods.shrinkage import ShrunkSuperLearner
from ensemblelab.tool.methods.stacking import ClassWeights, InterceptSuperLearner, LogisticStacking
from ensemblelab.tool.methods.thresholds import binary_version
from ensemblelab.tool.methods.wrappers import MetaClassifier
from ensemblelab.tool.metrics.definitions import Metric, Takes
from ensemblelab.tool.scores import task as tasks
from ensemblelab.tool.scores.task import Task

DEFAULT_METHOD = "shrunk-super-learner"  # of `fit`, for every task
MAX_STACKING_INPUTS = 2000  # members × classes; beyond it the largest methods run only when asked for


class Complexity(IntEnum):
    """How much a candidate fits. The recommendation prefers less."""

    MEMBER = 0  # one member, as it is
    FIXED = 1  # nothing
    RULE = 2  # a choice, or one number
    PER_MEMBER = 3  # a number for each member
    PER_CLASS = 4  # more than that


@dataclass(frozen=True)
class Method:
    """One row of the table."""

    estimator: BaseEstimator
    complexity: Complexity
    for_metric: Callable[[Metric], Any] = lambda metric: None  # an estimator that is fitted for this metric instead
    only_ranks: bool = False  # its outputs are not calibrated, so it is tried only for a metric of ranks
    mean_cost: bool = False  # it takes the costs and the budget itself, and bounds only its mean cost
    custom: bool = False  # the user's own estimator, which no file can name

    def new(self) -> Any:
        return clone(self.estimator)


def steered(search: Callable[..., Combiner]) -> Callable[[Metric], Combiner | None]:
    """Makes a search follow the user's metric. Accuracy is too coarse a guide, so there the NLL steers."""
    return lambda metric: None if metric.key in ("accuracy", "nll") else search(metric=metric)


def per_label(method: Method) -> Method:
    """Applies a method of classification to each label. Under the default metric, the NLL steers."""

    def for_metric(metric: Metric) -> PerLabel | None:
        binary = binary_version(metric)
        if binary is None or metric.key == tasks.MULTILABEL.default_metric:
            return None
        combiner = method.for_metric(binary)
        return None if combiner is None else PerLabel(combiner)

    return replace(method, estimator=PerLabel(method.estimator), for_metric=for_metric)


def regression(rule: str, complexity: Complexity, intercept: bool = False) -> Method:
    """Makes a row for regression. A search follows any metric, and the other rules only those that have a loss."""

    def for_metric(metric: Metric) -> RegressionEnsemble | None:
        if rule in SEARCHES or metric.key in ("mae", "mape", "msle", "rmsle"):
            return RegressionEnsemble(rule, metric=metric, intercept=intercept)
        return None

    return Method(RegressionEnsemble(rule, intercept=intercept), complexity, for_metric)


CLASSIFICATION = {
    "average-probabilities": Method(Average("probability"), Complexity.FIXED),
    "average-logits": Method(Average("logit"), Complexity.FIXED),
    "vote": Method(Vote(), Complexity.FIXED),
    "average-ranks": Method(RankAverage(), Complexity.RULE, only_ranks=True),
    "weighted-vote": Method(Vote(weights="accuracy"), Complexity.RULE),
    "discrete-super-learner": Method(
        DiscreteSuperLearner("nll"), Complexity.RULE, steered(partial(TopAverage, most=1))
    ),
    "discrete-super-learner-error": Method(DiscreteSuperLearner("error"), Complexity.RULE),
    "bayes-optimal-logits": Method(BayesOptimal("logit"), Complexity.RULE),
    "bayes-optimal-probabilities": Method(BayesOptimal("probability"), Complexity.RULE),
    "average-then-temperature": Method(TemperatureScaling("after"), Complexity.RULE),
    "average-top-k": Method(TopAverage(), Complexity.RULE, TopAverage),
    "temperature-then-average": Method(TemperatureScaling("before"), Complexity.PER_MEMBER),
    "greedy-selection": Method(GreedySelection(), Complexity.PER_MEMBER, steered(GreedySelection)),
    "weighted-average": Method(SuperLearner("simplex", scale="probability"), Complexity.PER_MEMBER),
    DEFAULT_METHOD: Method(ShrunkSuperLearner(), Complexity.PER_MEMBER),
    "super-learner-simplex": Method(SuperLearner("simplex"), Complexity.PER_MEMBER),
    "super-learner-nonnegative": Method(SuperLearner("nonnegative"), Complexity.PER_MEMBER),
    "super-learner": Method(SuperLearner(), Complexity.PER_MEMBER),
    "cascade": Method(Cascade(), Complexity.PER_MEMBER, mean_cost=True),
    "super-learner-intercept": Method(InterceptSuperLearner(), Complexity.PER_CLASS),
    "class-weights": Method(ClassWeights(), Complexity.PER_CLASS),
    "logistic-stacking": Method(LogisticStacking(), Complexity.PER_CLASS),
}
METHODS: dict[str, dict[str, Method]] = {
    tasks.CLASSIFICATION: CLASSIFICATION,
    tasks.MULTILABEL: {name: per_label(method) for name, method in CLASSIFICATION.items() if not method.mean_cost},
    tasks.REGRESSION: {
        "average": Method(RegressionEnsemble("average"), Complexity.FIXED),
        "discrete-super-learner": regression("discrete", Complexity.RULE),
        "weighted-average": regression("inverse-error", Complexity.RULE),
        "average-top-k": regression("top", Complexity.RULE),
        "greedy-selection": regression("greedy", Complexity.PER_MEMBER),
        DEFAULT_METHOD: regression("shrunk", Complexity.PER_MEMBER),
        "super-learner": regression("convex", Complexity.PER_MEMBER),
        "super-learner-intercept": regression("convex", Complexity.PER_CLASS, intercept=True),
        "linear-stacking": regression("nonnegative", Complexity.PER_CLASS, intercept=True),
    },
}


def find_method(task: str, name: str, metric: Metric | None = None) -> Method:
    """Looks up a built-in method, as it is fitted for this metric."""
    if name not in METHODS[task]:
        raise InputError(f"There is no {task} method {name!r}. Choose from: {', '.join(METHODS[task])}.")
    method = METHODS[task][name]
    estimator = method.for_metric(metric) if metric else None
    return method if estimator is None else replace(method, estimator=estimator)


def custom_method(task: Task, estimator: Any) -> Method:
    """Wraps the user's own estimator or function, so that it takes this task's scores."""
    estimator = as_estimator(estimator)
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict" if task.numeric else "predict_proba")):
        raise InputError(
            f"A method is a name, a function, or an estimator with fit and predict_proba; got {estimator!r}."
        )
    ours = isinstance(estimator, Combiner | PerLabel | RegressionEnsemble)
    if not ours and not task.numeric:
        estimator = MetaClassifier(estimator)
    if isinstance(estimator, Combiner) and not task.exclusive:
        estimator = PerLabel(estimator)
    return Method(estimator, Complexity.PER_MEMBER if ours else Complexity.PER_CLASS, custom=True)


def named_method(task: Task, method: Any, metric: Metric | None = None) -> tuple[str, Method]:
    """Gives the name and the row of what the user chose: one of ours, `FILE.py:NAME`, an estimator or a function.

    A stored ensemble's method goes to `find_method` instead, which runs no file.
    """
    if not isinstance(method, str):
        return name_of(method), custom_method(task, method)
    if ":" in method:
        return method, custom_method(task, defined_in_file(method))
    name = re.sub("[ _]", "-", method.strip().lower())
    name = task.plain_average if name == "average" else name
    return name, find_method(task, name, metric)


def too_large(task: Task, shape: tuple[int, ...]) -> list[str]:
    """Names the methods that are not tried by default on scores of this shape."""
    if not task.exclusive or shape[1] * shape[2] <= MAX_STACKING_INPUTS:
        return []
    return [name for name, method in METHODS[task].items() if method.complexity == Complexity.PER_CLASS]


def default_methods(task: Task, shape: tuple[int, ...], metric: Metric, priced: bool) -> list[str]:
    """Names the methods that `compare` tries unasked. `priced` says that the user has given costs or a budget."""
    methods, skipped = METHODS[task], too_large(task, shape)
    if metric.takes != Takes.RANKS:
        skipped += [name for name in methods if methods[name].only_ranks]
    if not priced:
        skipped += [name for name in methods if methods[name].mean_cost]
    return [name for name in methods if name not in skipped]


MethodChoice = Sequence[Any] | Mapping[str, Any] | None  # what `named_method` takes; a mapping gives the names


def choose_methods(task: Task, chosen: Sequence[Any] | Mapping[str, Any], metric: Metric) -> dict[str, Method]:
    """Gives the methods to compare: the plain average, and those that were chosen."""
    methods = {task.plain_average: find_method(task, task.plain_average)}
    if isinstance(chosen, Mapping):
        return methods | {str(name): named_method(task, each, metric)[1] for name, each in chosen.items()}
    for each in [chosen] if isinstance(chosen, str) else chosen:
        name, method = named_method(task, each, metric)
        if method.custom and name in methods:
            raise InputError(f"Two methods are called {name}. Name them, as in methods={{'mine': ...}}.")
        methods[name] = method
    return methods


def output(model: Any, scores: Floats | MemberScores) -> Floats:
    """Predicts probabilities, or the numbers of a regression, from scores that have been read and checked."""
    if scores.ndim == 2:
        return np.asarray(model.predict(np.asarray(scores)))
    return np.asarray(model.predict_proba(MemberScores.of(scores)))
