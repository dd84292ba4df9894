"""The conditions under which every member and method is tried."""

from typing import Any

import numpy as np

from ensemblelab.core.errors import InputError
from ensemblelab.tool.compare.budgets import Budget
from ensemblelab.tool.compare.dependence import find_units, splits_for
from ensemblelab.tool.compare.folds import held_out
from ensemblelab.tool.compare.request import is_per_row
from ensemblelab.tool.compare.scoring import Scorer
from ensemblelab.tool.methods.catalogue import default_methods
from ensemblelab.tool.methods.fitting import Examples
from ensemblelab.tool.metrics.definitions import Metric
from ensemblelab.tool.scores.problem import Problem

FOLDS = 5


def folds_to_use(problem: Problem, folds: Any) -> Any:
    """Settle between the `folds` argument, a column of folds among the files, and the default count."""
    if folds is None and problem.time is not None:
        return FOLDS  # which run forward in time: a column of folds that nobody asked for yields to that
    if folds is None or is_per_row(folds):  # the readers have aligned each row's fold with the scores
        return FOLDS if problem.folds is None else problem.folds
    return folds


class CrossValidation:
    """The folds, the metric and the budget under which every member and method is tried.

    `details` adds what only a table or a report shows.
    """

    def __init__(
        self, problem: Problem, metric: Metric, budget: Budget, folds: Any, seed: int, details: bool = True
    ) -> None:
        self.problem, self.metric, self.budget = problem, metric, budget
        self.examples = Examples.of(problem)

        # Rows that err together, such as one patient's, form a unit. Our own folds keep each unit whole. The user's
        # may not, and a fit that has seen part of a unit does too well on the rest of it.
        folds, seed = folds_to_use(problem, folds), abs(seed)
        self.units = find_units(problem)
        self.splits = splits_for(problem, self.units, folds, seed)
        are_users_folds = not isinstance(folds, int | np.integer)
        self.folds_split_groups = are_users_folds and self.units is not None and self.units.are_split_by(self.splits)

        held, self.places = held_out(self.splits)
        self.scorer = Scorer(problem, metric, seed, self.units, held, details)
        self.affordable: list[int] = np.flatnonzero(budget.affordable).tolist()
        self.best_as_saved = max(self.affordable, key=self.scorer.merit_of)
        if self.scorer.merit_of(self.best_as_saved) == -np.inf:
            raise InputError(f"The metric {metric.name} is undefined on these labels. Choose another with --metric.")

        # The examples of each fold's fit, and last those of the final fit. A budget chooses its members anew in each.
        self.fitting = [self.examples[rows] for rows, _ in self.splits] + [self.examples]
        self.subsets = [budget.subset(examples, metric) for examples in self.fitting]

    def default_methods(self) -> list[str]:
        """Name every built-in method that suits these scores, this metric and this budget."""
        return default_methods(self.examples.task, self.examples.scores.shape, self.metric, self.budget.priced)

    def conditions(self) -> list[str]:
        """Say what a reader must know to understand the scores."""
        sentences = []
        if self.problem.weights is not None:
            sentences.append("The rows are weighted.")
        if self.units and (self.units.found_in or self.units.in_time):
            sentences.append(str(self.units))
        if never := len(self.problem.labels) - np.count_nonzero(np.bincount(self.scorer.positions)):
            sentences.append(f"{never:,} rows are never held out, and are not scored.")
        if self.budget.binds:
            sentences.append(f"Each method keeps within {self.budget}; its members are chosen inside each fold.")
        return sentences
