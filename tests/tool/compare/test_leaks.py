"""Members that are too good to be true, and warnings that Python must give as the commands do."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import ensemblelab as el
from ensemblelab.cli import main
from synthetic import counts, library

FEW = ["super-learner", "greedy-selection"]


def with_a_leak(kind):
    random = np.random.default_rng(0)
    if kind == "regression":
        y = random.normal(size=400)
        return {"a": y + 0.5 * random.normal(size=400), "b": y + 0.6 * random.normal(size=400), "tuned": 1.01 * y}, y
    if kind == "rare class":
        y = 1 * (random.random(1000) < 0.05)
        strengths = {"a": 0.6, "b": 0.5, "tuned": 5}
        return {n: expit(2 * s * (s * (2 * y - 1) + random.normal(size=1000)) - 3) for n, s in strengths.items()}, y
    x, y = library()
    return {"a": x[:, 0], "b": x[:, 1], "tuned": x[:, 2] + 30 * np.eye(3)[y]}, y


@pytest.mark.parametrize("kind", ["classes", "rare class", "regression"])
def test_a_leaked_member_is_shown_but_not_recommended(kind):
    scores, y = with_a_leak(kind)
    honest = {name: scores[name] for name in "ab"}
    result, without = el.compare(scores, y, methods=FEW), el.compare(honest, y, methods=FEW)
    assert result.members[0].name == "tuned" and any("tuned" in warning for warning in result.warnings)
    assert result.recommendation.name == without.recommendation.name
    assert result.recommendation.value == pytest.approx(without.recommendation.value)


@pytest.mark.parametrize("method", ["recommended", "average-logits"])
def test_no_ensemble_is_handed_out_until_the_user_has_answered(method):
    scores, y = with_a_leak("classes")
    with pytest.raises(el.InputError, match=r"leaked.*--trust tuned"):
        el.Ensemble.fit(scores, y, method)
    assert "tuned" in el.Ensemble.fit(scores, y, method, trust=["tuned"]).weights


def test_an_easy_task_never_gets_the_weak_member_unasked():
    x, y = make_moons(1000, noise=0.1, random_state=0)
    models = {"knn": KNeighborsClassifier(), "lr": LogisticRegression(), "nb": GaussianNB()}
    scores = {name: cross_val_predict(model, x, y, method="predict_proba") for name, model in models.items()}
    result = el.compare(scores, y, methods=FEW)
    assert "--trust knn" in result.advice
    with pytest.raises(el.InputError, match="--trust knn"):
        result.ensemble.predict(scores)
    answered = el.compare(scores, y, methods=FEW, trust=["knn"]).ensemble
    assert np.mean(answered.predict(scores)["prediction"] == y) > 0.99


def test_a_suspect_that_the_budget_cannot_buy_needs_no_answer():
    scores, y = with_a_leak("classes")
    with pytest.warns(el.EnsembleWarning, match="tuned"):
        assert list(el.Ensemble.fit(scores, y, "average-logits", costs=[1, 1, 9], budget=2).weights) == ["a", "b"]


@pytest.mark.parametrize("labels", [1, 3])
def test_a_low_error_on_a_rare_class_is_no_leak(labels):
    """With 0.15% positives, a member that finds a third of them has an error of 0.1%."""
    random = np.random.default_rng(0)
    y = 1 * (random.random((20_000, labels)) < 0.0015).squeeze()
    evidence = 3 * (3 * y + random.normal(size=y.shape)) - 4.5
    scores = {"plain": expit(evidence + np.log(0.0015)), "balanced": expit(evidence)}
    assert list(el.Ensemble.fit(scores, y, "average-logits").weights) == ["plain", "balanced"]
    with pytest.raises(el.InputError, match="--trust copy"):
        el.Ensemble.fit(scores | {"copy": 0.01 + 0.98 * y}, y, "average-logits")


def test_a_voter_is_not_said_to_be_squashed_twice():
    random = np.random.default_rng(0)
    y = random.integers(2, size=600)
    votes = {name: np.where(random.random(600) < 0.67, y, 1 - y) for name in "ab"}
    assert el.compare(votes, y, methods=["vote"]).warnings == []


@pytest.mark.parametrize("limit", [{"max_members": 1}, {"costs": [0.1, 1, 1], "budget": 1.5}])
def test_no_budget_buys_a_leaked_member(limit):
    scores, y = with_a_leak("classes")
    result = el.compare(dict(reversed(scores.items())), y, methods=["super-learner", "cascade"], **limit)
    assert not any(entry.weights[0].any() for entry in result.methods)


def test_python_warns_as_the_command_does(tmp_path, capsys):
    x, y = counts(examples=100)
    np.savez(tmp_path / "all.npz", forest=x[:, 0], linear=x[:, 1], boosted=x[:, 0], labels=y + 0.5)
    assert main(["fit", str(tmp_path / "all.npz"), "--out", str(tmp_path / "e.json")]) == 0
    printed = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Warning")]
    with pytest.warns(el.EnsembleWarning, match="boosted") as caught:
        el.Ensemble.fit(tmp_path / "all.npz")
    assert printed == [f"Warning: {warning.message}" for warning in caught]


@pytest.mark.parametrize("how", ["prefit", "frozen", "overlap"])
def test_members_that_were_fitted_on_the_same_rows_are_asked_about(how):
    x, y = make_moons(400, noise=0.35, random_state=0)
    models = {"lr": LogisticRegression(), "tree": DecisionTreeClassifier(), "knn": KNeighborsClassifier(1)}
    wrap = FrozenEstimator if how == "frozen" else lambda model: model
    members = [(name, wrap(model.fit(x, y))) for name, model in models.items()]
    cv = {"prefit": "prefit", "frozen": 3, "overlap": [(np.arange(400), np.arange(400))]}[how]
    with pytest.raises(el.InputError, match=r"knn.*tree.*leaked"):
        el.SuperLearnerClassifier(members, cv=cv).fit(x, y)
    el.SuperLearnerClassifier(members, cv=cv, trust=["knn", "tree"]).fit(x, y)
    el.SuperLearnerClassifier(members, cv=cv if how != "overlap" else 3).fit(
        *make_moons(400, noise=0.35, random_state=1)
    )


@pytest.mark.parametrize(("rows", "value"), [([7], 1000), ([7], 50), ([7, 8, 9], -345)])
def test_a_wild_prediction_is_named(rows, value):
    random = np.random.default_rng(0)
    truth = 10 + 3 * random.normal(size=400)
    y, members = truth + random.normal(size=400), {name: truth + random.normal(size=400) for name in "abc"}
    spoilt = members | {"b": np.where(np.isin(np.arange(400), rows), value, members["b"])}
    assert el.compare(members, y).warnings == []
    for result in el.compare(spoilt, y), el.compare(members, y, test_scores=spoilt, test_labels=y, trust=["b"]):
        assert [note[:22] for note in result.warnings] == [f"b is wildly off on {len(rows)} o"]


def test_a_wild_logit_is_named_but_no_long_tail():
    x, y = library()
    x[7, 1] = 500 * np.eye(3)[y[7] - 1]
    with pytest.warns(el.EnsembleWarning, match="member-1 is wildly off"):
        el.Ensemble.fit(x, y)
    assert el.compare(*counts(), task="regression").warnings == []


@pytest.mark.parametrize("prior", [[0.34, 0.66], [0.5, 0.25, 0.25]])
@pytest.mark.parametrize("noise", [0, 0.005])
def test_a_member_that_stays_near_the_prior_was_not_squashed_twice(prior, noise):
    x, y = library(classes=len(prior))
    flat = np.log(prior) + noise * x[:, 1]
    assert not [note for note in el.compare({"net": x[:, 0], "flat": flat}, y).warnings if "twice" in note]
