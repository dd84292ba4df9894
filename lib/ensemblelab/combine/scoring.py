"""Scoring candidates on one set of examples, so that any two can be compared in pairs."""

from dataclasses import dataclass

import numpy as np

from ensemblelab.scores.arrays import Array, Integers
from ensemblelab.scores.problem import Problem
from ensemblelab.scores.task import MULTILABEL
from ensemblelab.stats import intervals, metrics
from ensemblelab.stats.folds import numbered
from ensemblelab.stats.intervals import Interval
from ensemblelab.stats.metrics import METRICS, Metric

RESAMPLES = 200


@dataclass(frozen=True)
class Scored:
    """All that is kept of one candidate's predictions."""

    values: dict[str, float]
    evidence: Array  # the chosen metric on each example, or on each bootstrap resample
    label_auc: dict[str, float] | None


class Scorer:
    """Scores candidates on one set of examples, so that any two can be compared in pairs."""

    def __init__(self, problem: Problem, metric: Metric, seed: int) -> None:
        self.problem, self.metric, self.seed = problem, metric, seed
        examples = len(problem.labels)
        self.groups = None if problem.groups is None else numbered(problem.groups, "groups", examples)
        self.units: Integers = np.arange(examples) if self.groups is None else self.groups
        self.rows = metric.rows if self.groups is None else None

    def score(self, predicted: Array) -> Scored:
        labels, schema, metric = self.problem.labels, self.problem.schema, self.metric
        reported = METRICS[schema.task] | {metric.name: metric}
        if schema.task.exclusive and predicted.shape[1] > 2 and metric.name != "auc":
            del reported["auc"]  # a sort for each class is the slowest of them, so only on request
        values = {name: function(labels, predicted) for name, function in reported.items()}
        if self.rows:
            evidence = self.rows(labels, predicted)
        else:
            resamples = intervals.resample_counts(self.units, RESAMPLES, self.seed)
            evidence = np.array(list(map(metric.prepare(labels, predicted), resamples)))
        label_auc = None
        if schema.task == MULTILABEL:
            each = map(metrics.binary_auc, labels.T, predicted.T)
            label_auc = {name: auc(np.ones(len(labels))) for name, auc in zip(schema.classes.names, each, strict=True)}
        return Scored(values, evidence, label_auc)

    def members(self) -> dict[str, Scored]:
        problem = self.problem
        return {name: self.score(problem.output_of(n)) for n, name in enumerate(problem.schema.names)}

    def merit(self, scored: Scored) -> float:
        value = scored.values[self.metric.name]
        return -np.inf if np.isnan(value) else round(value if self.metric.greater_is_better else -value, 12)

    def difference(self, first: Scored, second: Scored) -> Interval:
        if first is second:
            return Interval(0.0, 0.0, 0.0)
        if self.rows:
            return intervals.paired(first.evidence, second.evidence)
        effect = first.values[self.metric.name] - second.values[self.metric.name]
        return intervals.bootstrap(effect, first.evidence - second.evidence, int(self.units.max()) + 1)
