"""The named methods that `compare` ranks and `fit` stores."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from sklearn.base import BaseEstimator, clone

from ensemblelab.ensembles.averaging import Average, RankAverage
from ensemblelab.ensembles.calibration import TemperatureScaling
from ensemblelab.ensembles.multilabel import PerLabel
from ensemblelab.ensembles.regression import RegressionEnsemble
from ensemblelab.ensembles.selection import BayesOptimal, DiscreteSuperLearner, GreedySelection
from ensemblelab.ensembles.stacking import ClassWeights, LogisticStacking
from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.ensembles.voting import Vote
from ensemblelab.errors import InputError
from ensemblelab.scores import task as tasks
from ensemblelab.scores.arrays import Floats
from ensemblelab.scores.task import task_named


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
    "temperature-then-average": Method(TemperatureScaling("before"), Complexity.PER_MEMBER),
    "greedy-selection": Method(GreedySelection(), Complexity.PER_MEMBER),
    "weighted-average": Method(SuperLearner("simplex", scale="probability"), Complexity.PER_MEMBER),
    "super-learner-simplex": Method(SuperLearner("simplex"), Complexity.PER_MEMBER),
    "super-learner-nonnegative": Method(SuperLearner("nonnegative"), Complexity.PER_MEMBER),
    "super-learner": Method(SuperLearner(), Complexity.PER_MEMBER),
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
        "super-learner": Method(RegressionEnsemble("convex"), Complexity.PER_MEMBER),
    },
}
MAX_STACKING_INPUTS = 2000  # members × classes; beyond it the two largest methods run only when asked for


def find_method(task: str, name: str) -> Method:
    if name not in METHODS[task]:
        raise InputError(f"There is no {task} method {name!r}. Choose from: {', '.join(METHODS[task])}.")
    return METHODS[task][name]


def default_methods(task: str, shape: tuple[int, ...], metric: str) -> list[str]:
    large = task_named(task).exclusive and shape[1] * shape[2] > MAX_STACKING_INPUTS
    names = [
        name for name, method in METHODS[task].items() if not (large and method.complexity == Complexity.PER_CLASS)
    ]
    return [name for name in names if name != "average-ranks" or metric == "auc"]


def output(model: Any, scores: Floats) -> Floats:
    """Probabilities, or the numbers of a regression."""
    return model.predict(scores) if isinstance(model, RegressionEnsemble) else model.predict_proba(scores)
