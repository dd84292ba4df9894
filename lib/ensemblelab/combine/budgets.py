"""Which members to keep when inference has a cost."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemblelab.combine.costs import Costs, costs_of
from ensemblelab.combine.fitting import Examples, fit_for
from ensemblelab.combine.methods import tailored
from ensemblelab.ensembles.objectives import LogitLoss
from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Array, Floats, Integers
from ensemblelab.stats.metrics import METRICS, Metric, Takes

Subset = tuple[int, ...]
FEW_MEMBERS = 8  # up to this many, trying every addition costs little
SLACK = 1 + 1e-9  # so that a budget equal to a sum of costs admits that sum


class Search:
    """The subsets tried so far, each with its Super Learner's NLL plus a charge of 1 / n a member."""

    def __init__(self, logits: Floats, labels: Integers, costs: Floats, most: int | None = None) -> None:
        self.logits, self.labels, self.costs, self.most = logits, labels, costs, most
        self.risks: dict[Subset, float] = {}
        self.weights: dict[Subset, Floats] = {}
        self.promises: dict[Subset, Floats] = {}

    def cost(self, subset: Subset) -> float:
        return float(self.costs[list(subset)].sum())

    def attempt(self, subset: Subset) -> None:
        if subset not in self.risks:
            model = SuperLearner().fit(self.logits[:, subset], self.labels)
            self.risks[subset] = round(model.loss_ + len(subset) / len(self.labels), 7)
            self.weights[subset] = model.weights_

    def leaders(self, budget: float, count: int) -> list[Subset]:
        affordable = [subset for subset in self.risks if self.cost(subset) <= budget * SLACK]
        return sorted(affordable, key=self.risks.__getitem__)[:count]

    def promise(self, subset: Subset) -> Floats:
        """The fall in NLL that one Newton step predicts from adding each member: Rao's score test."""
        if subset not in self.promises:
            objective, inside = LogitLoss(self.logits, self.labels), list(subset)
            weights = np.zeros(len(self.costs))
            weights[inside] = self.weights[subset]
            point = objective.at(weights)
            hessian = objective.hessian(point, exact=True)
            projection = np.linalg.lstsq(hessian[np.ix_(inside, inside)], hessian[inside])[0]
            unexplained = np.diag(hessian) - (hessian[inside] * projection).sum(0)
            self.promises[subset] = point.gradient**2 / (2 * unexplained.clip(min=1e-9))
        return self.promises[subset]

    def additions(self, subset: Subset, budget: float) -> list[int]:
        spare = budget * SLACK - self.cost(subset) if len(subset) != self.most else -1
        return [member for member, cost in enumerate(self.costs) if member not in subset and cost <= spare]

    def extend(self, subset: Subset, budget: float) -> None:
        """Try the affordable member that promises most, and the one that promises most for its cost."""
        if not (affordable := self.additions(subset, budget)):
            return
        for worth in self.promise(subset), self.promise(subset) / self.costs.clip(min=1e-100):
            best = affordable[worth[affordable].argmax()]
            self.attempt(tuple(sorted((*subset, best))))

    def starting_points(self, budget: float, budgets: Sequence[float]) -> list[Subset]:
        """The two leaders within this budget, and the one within each smaller budget."""
        subsets = []
        for other in budgets:
            if other <= budget:
                subsets += self.leaders(other, 2 if other == budget else 1)
        return subsets

    def run(self, budgets: Sequence[float]) -> list[list[int]]:
        """Every member is tried alone. Then the leaders are extended, a member at a time, until nothing is new."""
        for member in range(len(self.costs)):
            self.attempt((member,))
        tried = 0
        while tried < len(self.risks):
            tried = len(self.risks)
            for budget in budgets:
                for subset in self.starting_points(budget, budgets):
                    self.extend(subset, budget)
        winners = [self.leaders(budget, 1) for budget in budgets]
        return [list(winner[0]) if winner else [] for winner in winners]


class RefitSearch(Search):
    """For any task and metric. With no score test to go by, it refits with each member that could be added."""

    def __init__(self, examples: Examples, metric: Metric, costs: Floats, most: int | None) -> None:
        super().__init__(examples.scores, examples.labels, costs, most)
        task, self.examples = examples.task, examples
        smooth = METRICS[task]["mse" if task.numeric else "nll"]
        self.metric = smooth if metric.takes == Takes.DECISIONS else metric
        self.estimator = tailored(
            task, "super-learner-intercept" if task.numeric else "super-learner", metric
        ).estimator

    def attempt(self, subset: Subset) -> None:
        if subset not in self.risks:
            predicted = fit_for(self.metric, self.estimator, self.examples, subset).predict(self.logits).values
            self.risks[subset] = -self.metric.merit(self.labels, predicted, self.examples.weights)

    def extend(self, subset: Subset, budget: float) -> None:
        for member in self.additions(subset, budget):
            self.attempt(tuple(sorted((*subset, member))))


def best_within_budgets(logits: Floats, labels: Integers, costs: Floats, budgets: Sequence[float]) -> list[list[int]]:
    """For each budget, the best subset found by a heuristic search; an empty one if no member is affordable."""
    return Search(logits, labels, costs).run(budgets)


@dataclass(frozen=True)
class Budget:
    """What the user can afford to serve."""

    costs: Floats
    total: float = np.inf
    most: int | None = None  # members

    @property
    def affordable(self) -> Array:
        return self.costs <= self.total * SLACK

    @property
    def binds(self) -> bool:
        return bool(self.costs.sum() > self.total * SLACK or len(self.costs) > (self.most or np.inf))

    def subset(self, examples: Examples, metric: Metric) -> list[int]:
        """The members to combine."""
        scored_by_nll = metric.takes == Takes.DECISIONS or metric.key == "nll"
        if examples.task.exclusive and examples.weights is None and scored_by_nll and len(self.costs) > FEW_MEMBERS:
            search = Search(examples.scores, examples.labels, self.costs, self.most)
        else:
            search = RefitSearch(examples, metric, self.costs, self.most)
        smaller = [self.total * share for share in (0.25, 0.5, 0.75) if np.isfinite(self.total)]  # cheap starts
        with warnings.catch_warnings(action="ignore"):
            return search.run([*smaller, self.total])[-1]


def find_budget(names: list[str], max_members: int | None, costs: Costs | None, budget: float | None) -> Budget:
    if max_members is not None and not (isinstance(max_members, int | np.integer) and max_members >= 1):
        raise InputError(f"--max-members must be a whole number of 1 or more; got {max_members!r}.")
    if (costs is None) != (budget is None):
        raise InputError("--costs and --budget go together: give both, or neither.")
    if costs is None or budget is None:
        return Budget(np.ones(len(names)), most=max_members)
    found = Budget(costs_of(names, costs), budget, max_members)
    if not found.affordable.any():
        cheapest = found.costs.argmin()
        raise InputError(f"A budget of {budget:g} buys no member: {names[cheapest]} costs {found.costs[cheapest]:g}.")
    return found
