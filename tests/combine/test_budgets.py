from itertools import combinations

import numpy as np
import pytest

import ensemblelab as el
from ensemblelab.combine.budgets import best_within_budgets
from synthetic import library as synthetic


@pytest.mark.parametrize("seed", range(3))
def test_the_budget_search_comes_close_to_trying_every_subset(seed):
    logits, labels = synthetic(seed, 1000, members=6)
    costs, budgets = np.random.default_rng(seed).uniform(1, 5, 6), [5, 8, 12, 30]
    subsets = [subset for size in range(1, 7) for subset in combinations(range(6), size)]
    risks = {subset: el.SuperLearner().fit(logits[:, subset], labels).loss_ + len(subset) / 1000 for subset in subsets}
    for budget, found in zip(budgets, best_within_budgets(logits, labels, costs, budgets), strict=True):
        assert costs[found].sum() <= budget
        assert risks[tuple(found)] < min(risk for s, risk in risks.items() if costs[list(s)].sum() <= budget) + 2e-3
