"""The named methods that `compare` ranks and `fit` stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from ensemblelab.ensembles.averaging import Average, RankAverage
from ensemblelab.ensembles.base import Combiner
from ensemblelab.ensembles.calibration import TemperatureScaling
from ensemblelab.ensembles.decisions import binary_version
from ensemblelab.ensembles.multilabel import PerLabel
from ensemblelab.ensembles.regression import RegressionEnsemble
from ensemblelab.ensembles.selection import BayesOptimal, DiscreteSuperLearner, GreedySelection, TopAverage
from ensemblelab.ensembles.stacking import ClassWeights, InterceptSuperLearner, LogisticStacking
from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.ensembles.voting import Vote
from ensemblelab.ensembles.wrappers import MetaClassifier
from ensemblelab.errors import InputError
from ensemblelab.scores import task as tasks
from ensemblelab.scores.arrays import Floats
from ensemblelab.scores.task import Task, task_named
from ensemblelab.stats.metrics import Metric


class Complexity(IntEnum):
    """How much a candidate fits. The recommendation prefers less."""

    MEMBER = 0  # one member, as it is
    FIXED = 1  # nothing
    RULE = 2  # a choice, or one number
    PER_MEMBER = 3  # a number for each member
    PER_CLASS = 4  # more than that


@dataclass(frozen=True)
class Method:
    estimator: BaseEstimator
    complexity: Complexity
    custom: bool = False  # the user's own estimator, which no file can name

    def new(self) -> Any:
        return clone(self.estimator)


CLASSIFICATION = {
    "average-probabilities": Method(Average("probability"), Complexity.FIXED),
    "average-logits": Method(Average("logit"), Complexity.FIXED),
    "vote": Method(Vote(), Complexity.FIXED),
    "average-ranks": Method(RankAverage(), Complexity.RULE),
    "weighted-vote": Method(Vote(weights="accuracy"), Complexity.RULE),
    "discrete-super-learner": Method(DiscreteSuperLearner("nll"), Complexity.RULE),
    "discrete-super-learner-error": Method(DiscreteSuperLearner("error"), Complexity.RULE),
    "bayes-optimal-logits": Method(BayesOptimal("logit"), Complexity.RULE),
    "bayes-optimal-probabilities": Method(BayesOptimal("probability"), Complexity.RULE),
    "average-then-temperature": Method(TemperatureScaling("after"), Complexity.RULE),
    "average-top-k": Method(TopAverage(), Complexity.RULE),
    "temperature-then-average": Method(TemperatureScaling("before"), Complexity.PER_MEMBER),
    "greedy-selection": Method(GreedySelection(), Complexity.PER_MEMBER),
    "weighted-average": Method(SuperLearner("simplex", scale="probability"), Complexity.PER_MEMBER),
    "super-learner-simplex": Method(SuperLearner("simplex"), Complexity.PER_MEMBER),
    "super-learner-nonnegative": Method(SuperLearner("nonnegative"), Complexity.PER_MEMBER),
    "super-learner": Method(SuperLearner(), Complexity.PER_MEMBER),
    "super-learner-intercept": Method(InterceptSuperLearner(), Complexity.PER_CLASS),
    "class-weights": Method(ClassWeights(), Complexity.PER_CLASS),
    "logistic-stacking": Method(LogisticStacking(), Complexity.PER_CLASS),
}
METHODS: dict[str, dict[str, Method]] = {
    tasks.CLASSIFICATION: CLASSIFICATION,
    tasks.MULTILABEL: {name: replace(m, estimator=PerLabel(m.estimator)) for name, m in CLASSIFICATION.items()},
    tasks.REGRESSION: {
        "average": Method(RegressionEnsemble("average"), Complexity.FIXED),
        "discrete-super-learner": Method(RegressionEnsemble("discrete"), Complexity.RULE),
        "weighted-average": Method(RegressionEnsemble("inverse-error"), Complexity.RULE),
        "average-top-k": Method(RegressionEnsemble("top"), Complexity.RULE),
        "greedy-selection": Method(RegressionEnsemble("greedy"), Complexity.PER_MEMBER),
        "super-learner": Method(RegressionEnsemble("convex"), Complexity.PER_MEMBER),
        "super-learner-intercept": Method(RegressionEnsemble("convex", intercept=True), Complexity.PER_CLASS),
        "linear-stacking": Method(RegressionEnsemble("nonnegative", intercept=True), Complexity.PER_CLASS),
    },
}
MAX_STACKING_INPUTS = 2000  # members × classes; beyond it the largest methods run only when asked for


def find_method(task: str, name: str) -> Method:
    if name not in METHODS[task]:
        raise InputError(f"There is no {task} method {name!r}. Choose from: {', '.join(METHODS[task])}.")
    return METHODS[task][name]


def default_methods(task: str, shape: tuple[int, ...], metric: str) -> list[str]:
    large = task_named(task).exclusive and shape[1] * shape[2] > MAX_STACKING_INPUTS
    names = [
        name for name, method in METHODS[task].items() if not (large and method.complexity == Complexity.PER_CLASS)
    ]
    return [name for name in names if name != "average-ranks" or metric in ("auc", "average-precision")]


def tailored(task: Task, name: str, metric: Metric) -> Method:
    """The method as it is fitted for this metric. Accuracy is too coarse a guide for weights, so there NLL steers."""
    method = find_method(task, name)
    if task.numeric:
        return (
            method if name == task.plain_average else replace(method, estimator=method.new().set_params(metric=metric))
        )
    target = metric if task.exclusive else binary_version(metric)
    searches: dict[str, Combiner] = {"average-top-k": TopAverage(target)} if task.exclusive else {}
    if target and metric.key not in (task.default_metric, "nll"):
        searches = {
            "average-top-k": TopAverage(target),
            "discrete-super-learner": TopAverage(target, most=1),
            "greedy-selection": GreedySelection(metric=target),
        }
    if name not in searches:
        return method
    return replace(method, estimator=searches[name] if task.exclusive else PerLabel(searches[name]))


def custom(task: Task, estimator: Any) -> Method:
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict" if task.numeric else "predict_proba")):
        raise InputError(f"A method is a name, or an estimator with fit and predict_proba; got {estimator!r}.")
    ours = isinstance(estimator, Combiner | PerLabel | RegressionEnsemble)
    if not (ours or task.numeric):
        estimator = MetaClassifier(estimator)
    if isinstance(estimator, Combiner) and not task.exclusive:
        estimator = PerLabel(estimator)
    return Method(estimator, Complexity.PER_MEMBER if ours else Complexity.PER_CLASS, custom=True)


def choose_methods(task: Task, chosen: Sequence[str] | Mapping[str, Any], metric: Metric) -> dict[str, Method]:
    """From names, or from a mapping of the user's own names to estimators."""
    if isinstance(chosen, Mapping):
        return {str(name): custom(task, estimator) for name, estimator in chosen.items()}
    return {name: tailored(task, name, metric) for name in ([chosen] if isinstance(chosen, str) else chosen)}


def output(model: Any, scores: Floats) -> Floats:
    """Probabilities, or the numbers of a regression."""
    return np.asarray(model.predict(scores) if scores.ndim == 2 else model.predict_proba(scores))
