"""A gain must come from combining. benchmarks/false_gains.py measures the rates."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import ensemblelab as el
from ensemblelab.tool.metrics.definitions import METRICS
from synthetic import library


def flawed(task, seed, rows=240, classes=2):
    """One member with a random scale and bias, its labels, and what must be stated to read it."""
    random = np.random.default_rng(seed)
    truth = 2 * random.normal(size=(rows, classes)) - np.arange(classes)
    scores = random.uniform(2, 5) * truth + random.uniform(1, 3) * np.arange(classes)
    if task == "regression":
        labels = np.abs(truth[:, 0] + 8 + random.normal(size=rows)).round() + 1
        return 1.3 * truth[:, 0] + 12, labels, {"task": task}
    if task == "multilabel":
        return scores, 1 * (truth + random.logistic(size=truth.shape) > 0), {"task": task, "kind": "logits"}
    return scores, (truth + random.gumbel(size=truth.shape)).argmax(1), {"kind": "logits"}


def noisy_copies(scores, spread, count=3):
    random = np.random.default_rng(1)
    return {f"copy{n}": scores + spread * random.normal(size=scores.shape) for n in range(count)}


@pytest.mark.parametrize(("task", "metric"), [(task, name) for task in METRICS for name in METRICS[task]])
def test_one_member_or_its_copies_gain_nothing(task, metric):
    seed = len(task + metric)
    scores, labels, stated = flawed(task, seed)
    copies = {f"m{n}": scores for n in range(1 + seed % 3)}
    result = el.compare(copies, labels, metric=metric, folds=2, **stated)
    assert {entry.versus_best_member for entry in result.methods} == {(0, 0, 0)}
    assert "a real gain" not in result.advise(everything=True)
    assert result.recommendation.is_member and list(result.ensemble.weights) == ["m0"]


@pytest.mark.parametrize("metric", ["nll", "brier", "accuracy", "balanced-accuracy", "macro-f1"])
def test_no_method_gains_by_repairing_a_fault_that_noisy_copies_share(metric):
    scores, labels, stated = flawed("classification", 0, 1500, classes=3)
    result = el.compare({"net": scores} | noisy_copies(scores, 1), labels, metric=metric, **stated)
    assert [entry.name for entry in result.methods if result.sign_of(entry.versus_best_member) > 0] == []
    assert "a real gain" not in result.advice


def test_an_average_that_only_calibrates_is_no_gain():
    random = np.random.default_rng(0)
    odds = 2 * random.normal(size=1500)
    members, labels = {"sure": 1.7 * odds, "timid": 0.1 * odds}, 1 * (random.random(1500) < expit(odds))
    result = el.compare(members, labels, metric="nll", methods=["average-logits"], kind="logits")
    assert result.table["nll"]["average-logits"] < result.table["nll"][["sure", "timid"]].min() - 0.02
    assert "a real gain" not in result.advice


def test_the_best_member_is_chosen_after_its_repair_and_the_gain_is_split():
    random, folds = np.random.default_rng(0), np.arange(3000) % 3
    labels = random.integers(3, size=3000)
    sure, weak = np.eye(3)[labels] * np.array([1.5, 1])[:, None, None] + random.normal(size=(2, 3000, 3))
    x = np.stack([10 * sure, weak], axis=1)
    result = el.compare(x, labels, names=["sure", "weak"], metric="nll", folds=folds, methods=["shrunk-super-learner"])

    def out_of_fold(scores):
        model, cv = el.ShrunkSuperLearner(), PredefinedSplit(folds)
        return log_loss(labels, cross_val_predict(model, scores, labels, cv=cv, method="predict_proba"))

    saved, repaired, together = result.table["nll"]["sure"], out_of_fold(x[:, :1]), out_of_fold(x)
    assert result.best_member == "sure" and result.members[0].name == "weak"
    assert result.recommendation.repair.effect == pytest.approx(repaired - saved, abs=2e-3)
    assert result.table["versus_best_member"]["shrunk-super-learner"] == pytest.approx(together - repaired, abs=2e-3)
    assert "a real gain" in result.advice and "sure (repaired)" in str(result)
    assert str(result.recommendation) == result.advice


@pytest.mark.parametrize("metric", ["f1", "balanced-accuracy"])
def test_a_threshold_is_no_gain_and_one_repaired_member_can_be_stored(metric, tmp_path):
    random = np.random.default_rng(0)
    labels = 1 * (random.random(900) < 0.08)
    odds = logit(0.08) + 1.2 * (1.2 * (labels - 0.5) + random.normal(size=900))
    members = {name: expit(each) for name, each in ({"net": odds} | noisy_copies(odds, 0.3)).items()}
    result = el.compare(members, labels, metric=metric)
    assert "a real gain" not in result.advice and f"{result.best_member} (repaired) alone" in result.advice

    el.Ensemble.fit(members, labels, "recommended", metric=metric, max_members=1).save(tmp_path / "one.json")
    alone = {result.best_member: members[result.best_member]}
    called = el.Ensemble.load(tmp_path / "one.json").predict(alone)["prediction"]
    assert called.sum() > 3 * (alone[result.best_member] > 0.5).sum()


def test_with_test_rows_every_sentence_names_its_rows():
    x, y = library(examples=500)
    for rows in 100, 200, 400:
        result = el.compare(x[:rows], y[:rows], test_scores=x[400:], test_labels=y[400:])
        numbers = [sentence for sentence in result.advise(everything=True).split(". ") if "0." in sentence]
        assert numbers and all("out of fold" in s.lower() or "same rows" in s for s in numbers)
        assert f"{result.recommended.metrics['accuracy']:.4f}" in result.outcome.partition("test set")[2]


def test_under_a_metric_of_ranks_only_a_flip_is_a_repair():
    scores, labels, stated = flawed("multilabel", 0, 600, classes=3)
    members = {"net": scores} | noisy_copies(scores, 4)
    assert el.compare(members, labels, **stated).recommendation.repaired_by == ""
    flipped = el.compare({name: each * [1, 1, -1] for name, each in members.items()}, labels, **stated)
    assert flipped.recommendation.repair.low > 0.1 and "a real gain" not in flipped.advice


def test_an_ensemble_that_clearly_loses_to_one_member_is_not_recommended():
    for seed in range(8, 14):
        scores, labels, stated = flawed("regression", seed, 600)
        result = el.compare({"net": scores} | noisy_copies(scores, 0.5), labels, metric="mae", **stated)
        assert result.sign_of(result.recommendation.gain) >= 0


def test_ones_own_method_is_repaired_alone_unless_it_needs_every_member():
    x, y = library(examples=900, signal=2)
    fixed = el.compare(x, y, methods={"fixed": el.Average(weights=[1, 2, 3, 4])})
    assert fixed.table["versus_best_member"]["fixed"] > 0
    mixed = x[:, 0] + 0.8 * x[:, 0, [1, 2, 0]]  # which only a weight from each class to each class can undo
    result = el.compare(
        {"net": mixed} | noisy_copies(mixed, 0.2), y, metric="nll", methods={"own": LogisticRegression()}
    )
    assert result.recommendation.repaired_by == "own" and "a real gain" not in result.advice
