import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import mean_pinball_loss, roc_auc_score

import ensemblelab as el
from ensemblelab.tool.compare.recommendation import CANDIDATES
from ensemblelab.tool.compare.trials import Trial
from synthetic import counts, library

DEFAULT = "shrunk-super-learner"


def recommended(scores, labels, **arguments):
    return el.Ensemble.fit(scores, labels, "recommended", **arguments)


def rare_class(seed, rows, strengths):
    """Calibrated, independent members, on rows of which 2% are positive."""
    random = np.random.default_rng(seed)
    labels = 1 * (random.random(rows) < 0.02)
    signals = {name: size * (labels - 0.5) + random.normal(size=rows) for name, size in strengths.items()}
    return {name: expit(logit(0.02) + strengths[name] * signal) for name, signal in signals.items()}, labels


def test_few_rows_are_no_reason_to_leave_the_default():
    short = el.load_library(shipped="short")
    logits = short.logits("validation", [f"resnet110-run{run}" for run in range(4)])
    parts = np.arange(1000).reshape(10, 100)
    assert {recommended(logits[rows], short.labels("validation")[rows]).method for rows in parts} == {DEFAULT}


def test_something_simpler_is_taken_where_it_is_as_good():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=3000)
    peers = np.eye(3)[labels][:, None] + random.normal(size=(3000, 4, 3))
    assert recommended(peers, labels).method == "average-logits"
    assert el.compare(peers[:, [0, 0]], labels).recommendation.is_member
    loud = np.concatenate([peers, 20 * random.normal(size=(3000, 5, 3))], axis=1)
    assert recommended(loud, labels).method == DEFAULT


def test_a_clear_gain_leaves_the_default_but_only_in_the_users_metric():
    random = np.random.default_rng(0)
    prior = -np.linspace(0, 4, 25)  # of more classes than the default has intercepts for
    labels = (prior + random.gumbel(size=(900, 25))).argmax(1)
    balanced = np.eye(25)[labels][:, None] + random.normal(size=(900, 2, 25))  # as if trained on equal classes
    assert recommended(balanced, labels, metric="nll").method == "super-learner-intercept"
    assert recommended(balanced, labels, metric="balanced-accuracy").method == DEFAULT


def test_a_budget_for_auc_keeps_up_with_a_cheaper_average():
    strengths = {"small": 0.6, "mid": 0.9, "big": 1.4}
    (scores, labels), (new, truth) = rare_class(0, 5000, strengths), rare_class(1, 20_000, strengths)
    ensemble = recommended(scores, labels, metric="auc", costs=[1, 4, 20], budget=6)
    plain = roc_auc_score(truth, logit(new["small"]) + logit(new["mid"]))
    assert roc_auc_score(truth, ensemble.predict(new)["p_1"]) > plain - 0.005


def test_a_vote_is_never_recommended_even_where_it_wins():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=600)
    wild = np.where(random.random((600, 5)) < 0.15, -30, 1) * (2 * labels[:, None] - 1.0)  # when wrong, very sure
    result = el.compare(wild, labels, kind="logits", methods=["vote", "average-logits"])
    assert result.methods[0].name == "vote" != result.recommendation.name
    assert f"vote leads {result.recommended.title} by" in result.advice


def test_a_metric_of_ones_own_brings_in_a_search():
    x, y = counts(examples=400)
    scaled = x * [0.5, 1, 2.5, 3]

    def high_quantile(truth, predicted):
        return mean_pinball_loss(truth, predicted, alpha=0.9)

    ensemble = recommended(scaled, y, metric=high_quantile, greater_is_better=False, task="regression")
    assert set(ensemble.weights) <= {"member-2", "member-3"}


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1", "ece"])
def test_fit_agrees_with_compare_and_other_methods_wait_until_they_are_asked_for(metric, monkeypatch):
    x, y = library(examples=1200)
    fitted, fit = set(), Trial.fit_without
    monkeypatch.setattr(Trial, "fit_without", lambda trial, fold: fitted.add(trial.name) or fit(trial, fold))
    expected = el.compare(x, y, metric=metric)
    assert recommended(x, y, metric=metric).weights == expected.ensemble.weights
    monkeypatch.setattr("ensemblelab.tool.compare.table.QUICK", 0)
    assert "17 more methods" in str(expected) and expected.recommendation.beats_prior
    assert DEFAULT in fitted <= {"average-probabilities", *CANDIDATES}
    assert {entry.name for entry in expected.methods} == fitted > {"vote", "logistic-stacking"}
