"""Which members to keep when inference has a cost."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ensemblelab.ensembles.base import Floats, Integers
from ensemblelab.ensembles.objectives import LogitLoss
from ensemblelab.ensembles.super_learner import SuperLearner

Subset = tuple[int, ...]


def best_within_budgets(logits: Floats, labels: Integers, costs: Floats, budgets: Sequence[float]) -> list[list[int]]:
    """For each budget, the subset found whose Super Learner has the least NLL after a charge of 1 / n a member.

    Every member is tried alone. Then the leaders within each budget, and within the smaller ones, are extended by the
    members that promise most, outright and for their cost, until nothing new turns up.
    This is a heuristic, not an exhaustive search.
    """
    objective, members = LogitLoss(logits, labels), range(logits.shape[1])
    risks: dict[Subset, float] = {}

    @cache
    def fit(subset: Subset) -> Floats:
        model = SuperLearner().fit(logits[:, subset], labels)
        risks[subset] = round(model.loss_ + len(subset) / len(labels), 7)
        return model.weights_

    @cache
    def promise(subset: Subset) -> Floats:
        """The fall in NLL that one Newton step predicts from adding each member: Rao's score test."""
        weights, inside = np.zeros(len(members)), list(subset)
        weights[inside] = fit(subset)
        point = objective.at(weights)
        hessian = objective.hessian(point, exact=True)
        explained = (hessian[inside] * np.linalg.lstsq(hessian[np.ix_(inside, inside)], hessian[inside])[0]).sum(0)
        return point.gradient**2 / (2 * (np.diag(hessian) - explained).clip(min=1e-9))

    def leaders(budget: float) -> list[Subset]:
        return sorted((s for s in risks if costs[list(s)].sum() <= budget * (1 + 1e-9)), key=risks.__getitem__)[:2]

    for member in members:
        fit((member,))
    known = 0
    while known < len(risks):
        known = len(risks)
        for budget in budgets:
            for subset in [
                s for smaller in budgets if smaller <= budget for s in leaders(smaller)[: 1 + (smaller == budget)]
            ]:
                spare = budget * (1 + 1e-9) - costs[list(subset)].sum()
                if affordable := [j for j in members if j not in subset and costs[j] <= spare]:
                    for worth in promise(subset), promise(subset) / costs:
                        fit(tuple(sorted((*subset, affordable[worth[affordable].argmax()]))))
    return [list(next(iter(leaders(budget)), ())) for budget in budgets]
