import json

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone

from ensemblelab import SuperLearner, load_library
from ensemblelab.core.errors import InputError
from ensemblelab.tool.methods import state
from ensemblelab.tool.methods.cascade import MARGIN, THRESHOLDS, Cascade

COSTS = np.array([9.0, 1.0, 3.0, 20.0])


def ladder(seed, examples=1500, classes=4):
    """Members whose skill rises with their cost, but for the dearest, which knows nothing."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=examples)
    skill = np.array([2.4, 1.5, 1.9, 0.0])[:, None]
    return skill * np.eye(classes)[labels][:, None] + rng.normal(size=(examples, 4, classes)), labels


def row_by_row(cascade, logits, threshold):
    probabilities, costs = [], []
    for row in logits:
        for stage in range(len(cascade.order_)):
            asked = cascade.order_[: stage + 1]
            answer = softmax(cascade.weights_[asked, stage] @ row[asked])
            if answer.max() >= threshold:
                break
        probabilities.append(answer)
        costs.append(COSTS[asked].sum())
    return np.array(probabilities), np.array(costs)


@pytest.mark.parametrize("classes", [2, 4])
def test_each_row_gets_the_super_learner_of_the_members_it_reached(classes):
    logits, labels = ladder(0, classes=classes)
    cascade = Cascade(COSTS, budget=5).fit(logits, labels)
    assert len(cascade.order_) > 1
    for stage in range(len(cascade.order_)):
        asked = cascade.order_[: stage + 1]
        expected = SuperLearner().fit(logits[:, asked], labels).weights_
        np.testing.assert_allclose(cascade.weights_[asked, stage], expected, atol=1e-4)
    new = ladder(1, 200, classes)[0]
    probabilities, costs = row_by_row(cascade, new, cascade.threshold_)
    np.testing.assert_allclose(cascade.predict_proba(new), probabilities, atol=1e-12)
    np.testing.assert_array_equal(cascade.cost(new), costs)
    assert cascade.worst_cost_ == costs.max()


def test_a_tight_budget_is_spent_up_to_its_margin():
    logits, labels = ladder(0, 600)
    cascade = Cascade(COSTS, budget=3).fit(logits, labels)
    bounds = []
    for threshold in cascade.threshold_, THRESHOLDS[cascade.threshold_ < THRESHOLDS][3]:
        costs = row_by_row(cascade, logits, threshold)[1]
        bounds.append(costs.mean() + MARGIN * costs.std() / len(costs) ** 0.5)
    assert bounds[0] <= 3 < bounds[1]


@pytest.mark.parametrize("budget", [1, 1.5, 3, 6, 12])
def test_the_mean_cost_keeps_within_the_budget_on_new_rows(budget):
    logits, labels = ladder(2)
    cascade = Cascade(COSTS, budget).fit(logits, labels)
    assert cascade.mean_cost_ == pytest.approx(cascade.cost(logits).mean())
    assert max(cascade.mean_cost_, cascade.cost(ladder(3, 20_000)[0]).mean()) <= budget


def test_without_a_budget_it_matches_the_super_learner_for_less():
    (logits, labels), (new, truth) = ladder(4), ladder(5, 10_000)
    cascade = Cascade(COSTS).fit(logits, labels)
    assert cascade.needed.tolist() == [True, True, True, False]
    assert cascade.mean_cost_ < COSTS[:3].sum()
    assert cascade.score(new, truth) > SuperLearner().fit(logits, labels).score(new, truth) - 0.003


def test_max_members_bounds_the_stages():
    assert len(Cascade(COSTS, max_members=2).fit(*ladder(4)).order_) == 2


def test_the_budget_bounds_the_weighted_mean():
    logits, labels = ladder(6)
    weights = np.where(softmax(logits[:, 1], 1).max(1) < 0.5, 10.0, 1.0)  # the rows that go on
    cascade = Cascade(COSTS, 3).fit(logits, labels, weights)
    assert np.average(cascade.cost(logits), weights=weights) <= 3
    assert np.average(Cascade(COSTS, 3).fit(logits, labels).cost(logits), weights=weights) > 3


def test_on_real_networks_it_beats_any_one_for_less_than_the_best_costs():
    library = load_library(shipped="short")
    costs = np.array([library.record(name)["flops"] for name in library.names]) / 1e6
    cascade = Cascade(costs, 350).fit(library.logits("validation"), library.labels("validation"))
    alone = library.right("test").mean(0)
    assert cascade.score(library.logits("test"), library.labels("test")) > alone.max()
    assert cascade.cost(library.logits("test")).mean() < 350 < costs[alone.argmax()]


@pytest.fixture(scope="module")
def fitted():
    return Cascade(COSTS, 5).fit(*ladder(7))


def test_its_state_restores_it(fitted):
    restored, new = state.restored(Cascade(), json.loads(json.dumps(fitted.state())), 4, 4), ladder(8)[0]
    np.testing.assert_array_equal(restored.predict_proba(new), fitted.predict_proba(new))
    assert (restored.mean_cost_, restored.worst_cost_) == (fitted.mean_cost_, fitted.worst_cost_)


@pytest.mark.parametrize(
    "damage",
    [{"order": [1, 1, 0]}, {"order": [1, 2, 4]}, {"order": [0, 2, 1]}, {"threshold": 2}, {"costs": [1, 1, 1, -1]}],
)
def test_a_damaged_state_is_refused(fitted, damage):
    with pytest.raises(InputError):
        clone(fitted).restore({**fitted.state(), **damage}, 4, 4)


@pytest.mark.parametrize(
    "limits", [{"costs": [1, 2]}, {"costs": [1, 1, 1, np.nan]}, {"budget": 0.5}, {"budget": np.nan}, {"max_members": 0}]
)
def test_impossible_limits_are_refused(limits):
    with pytest.raises(InputError):
        Cascade(**limits).fit(*ladder(0, 50))
