"""Ensembles that are built for a metric, a budget or a splitter."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, RepeatedKFold, TimeSeriesSplit

import ensemblelab as el
from synthetic import counts, grades, library

X, Y = library(examples=600)
FEW = ["super-learner", "greedy-selection"]


@pytest.mark.parametrize(
    ("metric", "shares", "scorer", "gain"),
    [
        ("balanced-accuracy", (0.08, 0.17, 0.25, 0.5), sk.balanced_accuracy_score, 0.03),
        ("macro-f1", (0.08, 0.17, 0.25, 0.5), lambda y, c: sk.f1_score(y, c, average="macro"), 0.02),
        ("qwk", (0.08, 0.17, 0.25, 0.5), lambda y, c: sk.cohen_kappa_score(y, c, weights="quadratic"), 0.04),
        ("f1", (0.85, 0.15), sk.f1_score, 0.2),
        ("mcc", (0.85, 0.15), sk.matthews_corrcoef, 0.08),
    ],
)
def test_a_rule_moves_only_the_prediction_and_survives_storage(metric, shares, scorer, gain, tmp_path):
    (x, y), (new, truth) = grades(shares=shares), grades(1, 8000, shares)
    el.Ensemble.fit(x, y, metric=metric).save(str(tmp_path / "e.json"))
    ruled, plain = el.Ensemble.load(str(tmp_path / "e.json")).predict(new), el.Ensemble.fit(x, y).predict(new)
    pd.testing.assert_frame_equal(ruled.drop(columns="prediction"), plain.drop(columns="prediction"))
    assert scorer(truth, ruled["prediction"]) > scorer(truth, plain["prediction"]) + gain


def test_a_rule_is_fitted_inside_the_folds():
    x, y = grades(examples=500)
    folds, decided = np.arange(500) % 3, np.zeros(500, int)
    for held in folds == 0, folds == 1, folds == 2:
        decided[held] = el.Ensemble.fit(x[~held], y[~held], "super-learner", metric="macro-f1").predict(x[held])[
            "prediction"
        ]
    table = el.compare(x, y, metric="macro-f1", folds=folds, methods=FEW).table
    assert table["macro-f1"]["super-learner"] == pytest.approx(sk.f1_score(y, decided, average="macro"))


def test_thresholds_for_each_label(tmp_path):
    parts = [grades(seed, shares=(0.85, 0.15)) for seed in range(2)]
    x, y = np.stack([x[..., 1] - x[..., 0] for x, _ in parts], 2), np.column_stack([y for _, y in parts])
    el.Ensemble.fit(x, y, metric="macro-f1", task="multilabel", kind="logits").save(tmp_path / "e.json")
    table = el.Ensemble.load(tmp_path / "e.json").predict(x)
    ruled, halved = table.filter(like="prediction_"), table.filter(like="p_") > 0.5
    assert sk.f1_score(y, ruled, average="macro") > sk.f1_score(y, halved, average="macro") + 0.2


@pytest.mark.parametrize(
    ("metric", "scorer"), [("mae", sk.mean_absolute_error), ("rmsle", sk.root_mean_squared_log_error)]
)
def test_skewed_counts(metric, scorer, tmp_path):
    (x, y), (new, truth) = counts(), counts(examples=6000)
    el.Ensemble.fit(x, y, "recommended", metric=metric, task="regression").save(tmp_path / "e.json")
    fitted, plain = el.Ensemble.load(tmp_path / "e.json"), el.Ensemble.fit(x, y, task="regression")
    assert scorer(truth, fitted.predict(new)["prediction"]) < 0.96 * scorer(truth, plain.predict(new)["prediction"])


def test_kappa_of_a_regression_gives_whole_numbers(tmp_path):
    logits, y = grades()
    x = softmax(logits, 2) @ np.arange(4) + 1
    el.Ensemble.fit(x, y + 1, metric="qwk", task="regression").save(tmp_path / "e.json")
    table = el.Ensemble.load(tmp_path / "e.json").predict(x)
    ruled, rounded = (
        sk.cohen_kappa_score(y + 1, c, weights="quadratic") for c in (table["prediction"], table["value"].round())
    )
    assert set(table["prediction"]) == {1, 2, 3, 4} and ruled > rounded + 0.03


@pytest.mark.parametrize(
    "flags",
    [
        "--metric qwk --seed 3 --methods vote,super-learner",
        "--metric neg_log_loss --max-members 2 --weights w --folds 3",
    ],
)
def test_compare_prints_the_command_that_stores_its_advice(cli, flags):
    x, y = grades(examples=300)
    for n in range(3):
        np.save(f"model {n}.npy", x[:, n])
    pd.DataFrame({"grade": y, "w": np.linspace(0.5, 2, 300)}).to_csv("y.csv", index=False)
    arguments = ["compare", *map(str, Path().glob("*.npy")), *f"--labels y.csv --label-column grade {flags}".split()]
    cli(shlex.split(cli(arguments).splitlines()[-1])[1:])
    advice, stored = json.loads(cli([*arguments, "--json"]))["recommendation"], el.Ensemble.load("ensemble.json")
    assert stored.weights == pytest.approx(advice["weights"])
    assert stored.method == ("discrete-super-learner" if advice["is_member"] else advice["name"])


def test_weights_reach_fits_metrics_and_intervals():
    weights = np.random.default_rng(0).exponential(size=600) ** 2
    plain, weighted = (el.compare(X, Y, metric="nll", methods=FEW, sample_weight=w) for w in (None, weights))
    assert weighted.table["nll"]["member-0"] == pytest.approx(
        sk.log_loss(Y, softmax(X[:, 0], 1), sample_weight=weights)
    )
    fitted = next(entry.weights for entry in weighted.methods if entry.name == "super-learner")
    np.testing.assert_allclose(fitted, el.SuperLearner().fit(X, Y, weights).weights_)
    narrow, wide = (r.table.eval("versus_average_high - versus_average_low")["member-0"] for r in (plain, weighted))
    assert wide > 1.3 * narrow
    with pytest.raises(el.InputError, match="row 1 has -"):
        el.compare(X, Y, sample_weight=-weights)


@pytest.mark.parametrize("members", [4, 10])
@pytest.mark.parametrize("task", ["classification", "regression", "multilabel"])
def test_only_the_affordable_members_are_served(task, members, tmp_path):
    x, y = counts(members=members) if task == "regression" else library(members=members)
    y, scores = np.eye(3)[y] if task == "multilabel" else y, {f"m{n}": x[:, n] for n in range(members)}
    result = el.compare(scores, y, task=task, max_members=2, methods=FEW)
    assert all(np.count_nonzero(entry.weights.reshape(members, -1).any(1)) <= 2 for entry in result.methods)
    result.ensemble.save(tmp_path / "e.json")
    served = el.Ensemble.load(tmp_path / "e.json").predict({name: scores[name] for name in result.ensemble.weights})
    assert len(result.ensemble.weights) <= 2
    pd.testing.assert_frame_equal(served, result.ensemble.predict(scores))


def test_a_budget_finds_the_best_affordable_set(cli):
    random = np.random.default_rng(0)
    y = random.normal(size=2000)
    errors = random.normal(size=(2000, 4)) * [0.3, 0.8, 1, 1]
    pd.DataFrame(y[:, None] + errors, columns=["huge", "large", "a", "b"]).assign(target=y).to_csv(
        "oof.csv", index=False
    )
    Path("costs.csv").write_text("Model;ms\nHuge;10\nlarge;2,0\na;1\nb;1\n")
    result = json.loads(cli("compare oof.csv --costs costs.csv --budget 2 --json"))
    assert set(result["recommendation"]["weights"]) == {"a", "b"} and result["best_member"] == "large"
    assert "0.5" in cli("fit oof.csv --costs costs.csv --budget 0.5 --out e.json", status=2)
    assert "--costs" in cli("fit oof.csv --budget 3 --out e.json", status=2)
    Path("costs.csv").write_text("name,cost\nhuge,1\nlarge,1\na,-1\n")
    assert "a, b" in cli("fit oof.csv --costs costs.csv --budget 3 --out e.json", status=2)


def test_the_members_are_chosen_inside_the_folds():
    noise, labels = np.random.default_rng(0).normal(size=(150, 60, 3)), Y[:150]
    result = el.compare(noise, labels, max_members=4, methods=["super-learner"])
    assert (
        el.Ensemble.fit(noise, labels, "super-learner", max_members=4).model.estimator_.loss_
        < np.log(3)
        < result.table["nll"].min()
    )


def test_rows_that_a_time_series_never_holds_out_are_not_scored():
    splits = list(TimeSeriesSplit(3).split(X))
    hits = [el.SuperLearner().fit(X[a], Y[a]).predict(X[b]) == Y[b] for a, b in splits]
    result = el.compare(X, Y, folds=TimeSeriesSplit(3), methods=FEW)
    assert result.table["accuracy"]["super-learner"] == pytest.approx(np.mean(hits))
    assert result.table["accuracy"]["member-0"] == pytest.approx(np.mean(X[150:, 0].argmax(1) == Y[150:]))
    assert "150 rows" in result.setting


def test_repeated_folds_do_not_narrow_an_interval():
    def width(folds, **more):
        table = el.compare(X, Y, folds=folds, metric="nll", methods=["vote"], **more).table
        return table.eval("versus_average_high - versus_average_low")["member-0"]

    assert width(RepeatedKFold(n_repeats=3, random_state=0)) == pytest.approx(width(5))
    assert width(GroupKFold(3), groups=np.arange(600) // 2) == pytest.approx(width(5), rel=0.2)


def test_estimators_of_ones_own(tmp_path):
    mine = {"bounded": el.SuperLearner("l1", bound=1), "logistic": LogisticRegression()}
    result = el.compare(X, Y, methods=mine, test_scores=X, test_labels=Y, metric=sk.log_loss)
    flat = X.reshape(600, -1)
    assert result.table["log_loss"]["logistic"] == pytest.approx(
        sk.log_loss(Y, LogisticRegression().fit(flat, Y).predict_proba(flat))
    )
    assert result.table["log_loss"].is_monotonic_increasing and "<table>" in result._repr_html_()
    with pytest.raises(el.InputError, match="your own estimator"):
        el.Ensemble.fit(X, Y, mine["bounded"]).save(tmp_path / "e.json")


@pytest.mark.parametrize("classes", [[3, 5, 10], ["1", "2", "3"], ["ant", "bee", "cat"], [False, True]])
def test_labels_come_back_as_they_were_given(classes, tmp_path):
    x, y = library(classes=len(classes))
    labels, scores = np.array(classes)[y], {"cnn": x[:, 0], "gbm": x[:, 1]}
    el.compare(scores, labels, methods=FEW).ensemble.save(tmp_path / "e.json")
    assert set(el.Ensemble.load(tmp_path / "e.json").predict(scores)["prediction"]) == set(classes)
    assert type(el.Ensemble.fit(scores, labels).predict(scores)["prediction"].tolist()[0]) is type(classes[0])


def test_no_gain_is_real_unless_it_beats_the_prior():
    noise = 3 * np.random.default_rng(0).normal(size=(2000, 4, 2))
    result = el.compare(noise, np.arange(2000) % 2, metric="nll", methods=FEW)
    assert result.recommendation.repair.high < 0 and not result.recommendation.beats_prior
    assert "a real gain" not in result.advice


def test_one_good_member_among_poor_ones_has_not_leaked():
    noise = np.random.default_rng(0).normal(size=(600, 4, 3))
    for strengths in (3.5, 0.7, 0.7, 0.7), (30, 0.2, 0.2, 0.2):
        scores = noise + np.eye(3)[Y][:, None] * np.array(strengths)[:, None]
        assert el.compare(scores, Y, methods=["vote"]).warnings == []


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("metric", ["mse", "mae", "r2"])
def test_the_targets_unit_changes_nothing(unit, metric):
    x, y = counts(examples=300)
    plain, scaled = (el.compare(x * u, y * u, metric=metric, task="regression") for u in (1, unit))
    assert list(plain.table.index) == list(scaled.table.index) and plain.warnings == scaled.warnings
    assert plain.ensemble.weights == pytest.approx(scaled.ensemble.weights, abs=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_members_auc_is_that_of_its_raw_probabilities(classes):
    x, y = library(classes=classes)
    p = np.random.default_rng(0).multinomial(10, softmax(x, 2)) / 10  # as a small forest gives: ties, zeros and ones
    expected = sk.roc_auc_score(y, p[:, 0, 1] if classes == 2 else p[:, 0], multi_class="ovr")
    assert el.compare(p, y, metric="auc", methods=["vote"]).table["auc"]["member-0"] == pytest.approx(
        expected, abs=1e-12
    )
