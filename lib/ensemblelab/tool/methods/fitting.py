"""One method fitted for one metric: on the members that can be afforded, and with its decision rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ensemblelab.core.arrays import Array, Floats, Integers, part_of
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.tool.methods.catalogue import output
from ensemblelab.tool.methods.thresholds import Rule, fit_rule, needs_rule
from ensemblelab.tool.methods.wrappers import OnSubset, fit_weighted
from ensemblelab.tool.metrics.definitions import Metric
from ensemblelab.tool.scores.problem import Problem
from ensemblelab.tool.scores.task import Task


@dataclass(frozen=True)
class Examples:
    """All that a fit may see."""

    task: Task
    scores: MemberScores
    labels: Array
    weights: Floats | None = None
    groups: Array | None = None  # the unit that each row belongs to, such as its patient

    @classmethod
    def of(cls, problem: Problem) -> "Examples":
        return cls(problem.schema.task, MemberScores(problem.scores), problem.labels, problem.weights, problem.groups)

    def __getitem__(self, rows: Integers | slice) -> "Examples":
        weights, groups = part_of(self.weights, rows), part_of(self.groups, rows)
        return Examples(self.task, self.scores[rows], self.labels[rows], weights, groups)


class Prediction(NamedTuple):
    """What a fit says of some rows."""

    values: Floats  # probabilities, or numbers
    decisions: Array | None = None  # where a rule makes them


@dataclass(frozen=True)
class Fit:
    """A fitted estimator, and the rule that turns its output into decisions."""

    model: Any
    rule: Rule | None = None

    def predict(self, scores: Floats | MemberScores) -> Prediction:
        values = output(self.model, scores)
        return Prediction(values, self.rule(values) if self.rule else None)


def fit_for(metric: Metric, estimator: Any, examples: Examples, subset: Sequence[int] | None = None) -> Fit:
    """Fits a new copy of the estimator, and then the decision rule if the metric needs one."""
    model = clone(estimator) if subset is None else OnSubset(estimator, subset)
    scores = np.asarray(examples.scores) if examples.task.numeric else examples.scores  # any regressor takes an array
    fit_weighted(model, scores, examples.labels, examples.weights, examples.groups)
    if not needs_rule(metric):
        return Fit(model)
    predicted = output(model, examples.scores)
    return Fit(model, fit_rule(examples.task, metric, examples.labels, predicted, examples.weights))
