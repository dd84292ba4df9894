"""The baseline for a gain: the best single member, with every repair that the ensemble gets.

A temperature, an intercept or a threshold helps one model too, so it is no gain from combining. A method that is shown
one member alone can do nothing else, and so *repairs* it.
"""

from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np
import pandas as pd

from ensemblelab.tool.compare.cross_validation import CrossValidation
from ensemblelab.tool.compare.scoring import Scored, Scorer
from ensemblelab.tool.compare.trials import Trial
from ensemblelab.tool.methods.catalogue import find_method
from ensemblelab.tool.methods.fitting import Fit, fit_for
from ensemblelab.tool.metrics.definitions import METRICS, Takes

ONE_MEMBER = "discrete-super-learner"  # the method under which a member is stored as it is


class AsSaved(Trial):
    """A member without any repair, not even a decision rule."""

    member: int

    @classmethod
    def of(cls, validation: CrossValidation, member: int) -> "AsSaved":
        return cls(validation, ONE_MEMBER, find_method(validation.examples.task, ONE_MEMBER), member)

    def fit_without(self, fold: int) -> Fit:
        examples = self.validation.examples
        needs_no_rule = METRICS[examples.task][examples.task.smooth_metric]
        return fit_for(needs_no_rule, self.method.estimator, examples, [self.member])

    @cached_property
    def scored(self) -> Scored:
        return self.scored_by(self.validation.scorer)

    def scored_by(self, tester: Scorer) -> Scored:
        return tester.member(self.member)


def best_repaired(trial: Trial) -> list[Trial]:
    """Put each member through this trial's method alone. List the trial of the best, if the method can take one."""
    repaired = [replace(trial, member=member) for member in trial.validation.affordable]
    if trial.method.mean_cost:  # a cascade is about the order of several members
        return []
    if not trial.method.custom:
        # Our methods fit as few numbers to one member as to another, so one fit to each ranks them fairly, and only
        # the winner needs the folds.
        return [max(repaired, key=attrgetter("merit_in_sample"))]
    try:  # The user's own estimator may learn its rows by heart.
        return [max(repaired, key=attrgetter("merit"))]
    except (ValueError, LookupError):  # It was written for all the members, as fixed weights are.
        return []


def may_be_repaired(validation: CrossValidation) -> bool:
    """Tell whether a repair could change a member's score. It can change the ranks of a label only by a flip."""
    problem, task = validation.problem, validation.examples.task
    if validation.metric.takes != Takes.RANKS or (task.exclusive and problem.scores.shape[2] > 2):
        return True
    truth = pd.DataFrame(task.ideal(problem.labels, 2))
    centred = (truth - truth.mean()).fillna(0).to_numpy()  # (examples, labels)
    covariances = (np.einsum("nk,nk->k", centred, problem.ranking_of(member)) for member in validation.affordable)
    return any(each.min() < 0 for each in covariances)


def has_one_model(validation: CrossValidation) -> bool:
    """Tell whether there is nothing to combine: only one member may be used, or all are copies of it."""
    examples, usable = validation.examples, validation.affordable
    outputs = (examples.task.output(block[:, usable]) for _, block in examples.scores.blocks())
    return validation.budget.most == 1 or all(np.allclose(each, each[:, :1], atol=0) for each in outputs)
