"""Sample weights, other losses and extreme scales, against independent solvers."""

import warnings

import numpy as np
import pytest
from scipy.optimize import linprog, minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import ensemblelab as el
from ensemblelab.core.arrays import mean_log
from ensemblelab.tool.methods.catalogue import METHODS, Complexity, output
from synthetic import counts, library

TIMES = np.random.default_rng(0).integers(0, 4, 400)
UNPENALISED = [
    (task, name)
    for task in ("classification", "regression")
    for name, method in METHODS[task].items()
    if method.complexity < Complexity.PER_CLASS and not name.startswith(("bayes", "average-ranks", "shrunk"))
]


@pytest.mark.parametrize(("task", "name"), UNPENALISED)
def test_a_weight_is_a_repeat(task, name):
    x, y = counts(examples=400) if task == "regression" else library()
    weighted = METHODS[task][name].new().fit(x, y, sample_weight=TIMES / 7)
    repeated = METHODS[task][name].new().fit(x.repeat(TIMES, 0), y.repeat(TIMES))
    np.testing.assert_allclose(output(weighted, x), output(repeated, x), atol=2e-4)


@pytest.mark.parametrize(
    "model", [el.ClassWeights(), el.LogisticStacking(), el.InterceptSuperLearner(), el.ConvolutionStack()]
)
def test_larger_models_follow_the_weights(model):
    x, y = library(classes=2)
    shifted = np.where(np.arange(400) < 200, y, 1 - y)
    assert model.fit(x, shifted, sample_weight=np.arange(400) >= 200).score(x, 1 - y) > 0.75


@pytest.mark.parametrize("classes", [2, 4])
def test_the_intercept_is_scipys(classes):
    x, y = library(classes=classes)
    x[:, :, 0] += 2

    def loss(w):
        return -log_softmax(w[:4] @ x + w[4:], 1)[np.arange(400), y].sum() + w[4:] @ w[4:] / 2

    model = el.InterceptSuperLearner().fit(x, y)
    np.testing.assert_allclose([*model.weights_, *model.intercept_], minimize(loss, np.zeros(4 + classes)).x, atol=1e-3)


@pytest.mark.parametrize("constraint", ["none", "nonnegative", "simplex", "l1"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scale", [1e4, 1e8])
def test_one_member_on_a_huge_scale(constraint, classes, scale):
    x, y = library(classes=classes)
    with warnings.catch_warnings(action="error"):
        loud = el.SuperLearner(constraint).fit(x * np.array([[scale], [1], [1], [1]]), y)
    bound = x if constraint in ("none", "nonnegative") else x[:, 1:]
    assert loud.loss_ <= el.SuperLearner(constraint).fit(bound, y).loss_ + 1e-6


def test_absolute_loss_is_the_linear_programs():
    x, y = counts(examples=300)
    model = el.RegressionEnsemble("nonnegative", metric="mae", intercept=True).fit(x, y)
    slack, members = np.eye(300), x.shape[1]
    columns = np.column_stack([x, np.ones(300), -np.ones(300), slack, -slack])
    best = linprog(np.r_[np.zeros(members + 2), np.ones(600)], A_eq=columns, b_eq=y).fun
    assert np.abs(x @ model.weights_ + model.intercept_ - y).sum() == pytest.approx(best, rel=2e-4)


def test_the_log_scale_is_scikit_learns_regression_of_logarithms():
    x, y = counts()
    model = el.RegressionEnsemble("nonnegative", metric="rmsle", intercept=True).fit(x, y)
    expected = LinearRegression(positive=True).fit(np.log1p(x), np.log1p(y)).predict(np.log1p(x))
    np.testing.assert_allclose(model.predict(x), np.expm1(expected).clip(min=0), atol=1e-8)


def test_the_top_k_is_the_best_of_the_prefixes():
    x, y = library(members=6, classes=2)
    p = softmax(x, 2)[..., 1]
    order = np.argsort([-roc_auc_score(y, member) for member in p.T])
    best = max(range(1, 7), key=lambda k: roc_auc_score(y, p[:, order[:k]].mean(1)))
    assert set(np.flatnonzero(el.TopAverage("auc").fit(x, y).weights_)) == set(order[:best])


@pytest.mark.parametrize("metric", [None, "accuracy"])
def test_the_top_k_of_logits_is_the_best_of_their_prefixes(metric):
    x, y = library(members=6)

    def score(members):
        p = softmax(x[:, members].mean(1), 1)
        return np.mean(p.argmax(1) == y) if metric else np.log(p[np.arange(400), y]).mean()

    order = sorted(range(6), key=lambda member: -score([member]))
    best = max((order[:k] for k in range(1, 7)), key=score)
    model = el.TopAverage(metric, scale="logit").fit(x, y)
    np.testing.assert_allclose(model.predict_proba(x), softmax(x[:, best].mean(1), 1))


def test_greedy_selection_follows_its_metric():
    x, y = library(members=6, classes=2)
    x[:, 0] = x.mean(1) / 100  # the best ranking, and almost no confidence
    by_nll, by_auc = (el.GreedySelection(metric=m).fit(x, y).predict_proba(x)[:, 1] for m in (None, "auc"))
    assert roc_auc_score(y, by_auc) > roc_auc_score(y, by_nll)
    assert roc_auc_score(y, by_auc) >= roc_auc_score(y, softmax(x[:, 0], 1)[:, 1])


@pytest.mark.parametrize("rows", [1, 6, 7, 8, 700, 705])
def test_products_give_the_mean_logarithm_and_do_not_underflow(rows):
    logs, weights = np.random.default_rng(rows).uniform(0, 100, (2, rows))
    assert mean_log(np.exp(-logs), None) == pytest.approx(-logs.mean(), rel=1e-13)
    assert mean_log(np.exp(-logs), weights) == pytest.approx(-np.average(logs, weights=weights), rel=1e-13)
    assert mean_log(np.full(rows, np.exp(-100)), None) == pytest.approx(-100, rel=1e-13)
