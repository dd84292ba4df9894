"""The named methods that `compare` ranks and `fit` stores."""

from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import BaseEstimator, clone

from ensemblelab.ensembles.averaging import Average, RankAverage
from ensemblelab.ensembles.base import Floats
from ensemblelab.ensembles.calibration import TemperatureScaling
from ensemblelab.ensembles.multilabel import PerLabel
from ensemblelab.ensembles.regression import RegressionEnsemble
from ensemblelab.ensembles.selection import BayesOptimal, DiscreteSuperLearner, GreedySelection
from ensemblelab.ensembles.stacking import ClassWeights, LogisticStacking
from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.ensembles.voting import Vote
from ensemblelab.errors import InputError


@dataclass(frozen=True)
class Method:
    estimator: BaseEstimator
    complexity: int  # 0 a single member, 1 nothing fitted, 2 a rule or a number, 3 a number for each member, 4 more

    def new(self) -> Any:
        return clone(self.estimator)


CLASSIFICATION = {
    "average-probabilities": Method(Average("probability"), 1),
    "average-logits": Method(Average("logit"), 1),
    "vote": Method(Vote(), 1),
    "average-ranks": Method(RankAverage(), 2),
    "weighted-vote": Method(Vote(weights="accuracy"), 2),
    "discrete-super-learner": Method(DiscreteSuperLearner("nll"), 2),
    "discrete-super-learner-error": Method(DiscreteSuperLearner("error"), 2),
    "bayes-optimal-logits": Method(BayesOptimal("logit"), 2),
    "bayes-optimal-probabilities": Method(BayesOptimal("probability"), 2),
    "average-then-temperature": Method(TemperatureScaling("after"), 2),
    "temperature-then-average": Method(TemperatureScaling("before"), 3),
    "greedy-selection": Method(GreedySelection(), 3),
    "weighted-average": Method(SuperLearner("simplex", scale="probability"), 3),
    "super-learner-simplex": Method(SuperLearner("simplex"), 3),
    "super-learner-nonnegative": Method(SuperLearner("nonnegative"), 3),
    "super-learner": Method(SuperLearner(), 3),
    "class-weights": Method(ClassWeights(), 4),
    "logistic-stacking": Method(LogisticStacking(), 4),
}
METHODS = {
    "classification": CLASSIFICATION,
    "multilabel": {name: replace(m, estimator=PerLabel(m.estimator)) for name, m in CLASSIFICATION.items()},
    "regression": {
        "average": Method(RegressionEnsemble("average"), 1),
        "discrete-super-learner": Method(RegressionEnsemble("discrete"), 2),
        "weighted-average": Method(RegressionEnsemble("inverse-error"), 2),
        "super-learner": Method(RegressionEnsemble("convex"), 3),
    },
}
MAX_STACKING_INPUTS = 2000  # members × classes; beyond it the two largest methods run only when asked for


def plain_average(task: str) -> str:
    return next(iter(METHODS[task]))


def find_method(task: str, name: str) -> Method:
    if name not in METHODS[task]:
        raise InputError(f"There is no {task} method {name!r}. Choose from: {', '.join(METHODS[task])}.")
    return METHODS[task][name]


def default_methods(task: str, shape: tuple[int, ...], metric: str) -> list[str]:
    large = task == "classification" and shape[1] * shape[2] > MAX_STACKING_INPUTS
    names = [name for name, method in METHODS[task].items() if not (large and method.complexity == 4)]
    return [name for name in names if name != "average-ranks" or metric == "auc"]


def output(model: Any, scores: Floats) -> Floats:
    """Probabilities, or the numbers of a regression."""
    return model.predict(scores) if isinstance(model, RegressionEnsemble) else model.predict_proba(scores)
