"""Which members to keep when inference has a cost."""

from collections.abc import Sequence

import numpy as np

from ensemblelab.ensembles.objectives import LogitLoss
from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.scores.arrays import Floats, Integers

Subset = tuple[int, ...]
SLACK = 1 + 1e-9  # so that a budget equal to a sum of costs admits that sum


class Search:
    """The subsets tried so far, each with its Super Learner's NLL plus a charge of 1 / n a member."""

    def __init__(self, logits: Floats, labels: Integers, costs: Floats) -> None:
        self.logits, self.labels, self.costs = logits, labels, costs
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

    def extend(self, subset: Subset, budget: float) -> None:
        """Try the affordable member that promises most, and the one that promises most for its cost."""
        spare = budget * SLACK - self.cost(subset)
        affordable = [member for member, cost in enumerate(self.costs) if member not in subset and cost <= spare]
        if not affordable:
            return
        for worth in self.promise(subset), self.promise(subset) / self.costs:
            best = affordable[worth[affordable].argmax()]
            self.attempt(tuple(sorted((*subset, best))))

    def starting_points(self, budget: float, budgets: Sequence[float]) -> list[Subset]:
        """The two leaders within this budget, and the one within each smaller budget."""
        subsets = []
        for other in budgets:
            if other <= budget:
                subsets += self.leaders(other, 2 if other == budget else 1)
        return subsets


def best_within_budgets(logits: Floats, labels: Integers, costs: Floats, budgets: Sequence[float]) -> list[list[int]]:
    """For each budget, the best subset found; an empty one if no member is affordable.

    Every member is tried alone. Then the leaders are extended, one member at a time, until nothing new turns up.
    This is a heuristic, not an exhaustive search.
    """
    search = Search(logits, labels, costs)
    for member in range(len(costs)):
        search.attempt((member,))
    tried = 0
    while tried < len(search.risks):
        tried = len(search.risks)
        for budget in budgets:
            for subset in search.starting_points(budget, budgets):
                search.extend(subset, budget)
    winners = [search.leaders(budget, 1) for budget in budgets]
    return [list(winner[0]) if winner else [] for winner in winners]
