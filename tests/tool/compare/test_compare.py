import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import ensemblelab as el
from synthetic import library

X, Y = library(examples=600)
FEW = ["super-learner", "greedy-selection"]


def test_fitted_methods_are_scored_on_the_users_folds():
    folds = np.arange(len(Y)) % 3
    expected = (cross_val_predict(el.SuperLearner(), X, Y, cv=PredefinedSplit(folds)) == Y).mean()
    assert el.compare(X, Y, folds=folds, methods=FEW).table["accuracy"]["super-learner"] == pytest.approx(expected)


def test_noise_earns_nothing_out_of_fold():
    noise, labels = np.random.default_rng(0).normal(size=(200, 30, 3)), Y[:200]
    assert el.LogisticStacking().fit(noise, labels).score(noise, labels) > 0.5
    assert el.compare(noise, labels, methods=["logistic-stacking"]).table["accuracy"]["logistic-stacking"] < 0.42


def test_test_labels_change_the_table_but_never_the_choice():
    alone = el.compare(X[:300], Y[:300], methods=FEW)
    tested, scrambled = (
        el.compare(X[:300], Y[:300], test_scores=X[300:], test_labels=y, methods=FEW) for y in (Y[300:], Y[:300])
    )
    assert alone.recommendation == tested.recommendation == scrambled.recommendation
    expected = el.SuperLearner().fit(X[:300], Y[:300]).score(X[300:], Y[300:])
    assert tested.table["accuracy"]["super-learner"] == pytest.approx(expected)


def test_honest_members_raise_no_warning():
    assert el.compare(X, Y).warnings == []


def test_metrics_by_name_and_by_callable():
    def balanced(labels, probabilities):
        return balanced_accuracy_score(labels, probabilities.argmax(1))

    table = el.compare(X[:, :2], Y, metric=balanced, greater_is_better=True, methods=["vote"]).table
    assert table["balanced"]["member-0"] == balanced(Y, X[:, 0])
    assert table["balanced"].is_monotonic_decreasing
    table = el.compare(X[..., 1], Y == 1, metric="auc", folds=2).table
    assert table["auc"]["member-0"] == pytest.approx(roc_auc_score(Y == 1, X[:, 0, 1]))
    assert "average-ranks" in table.index
    assert el.compare(X, Y, metric="nll", methods=FEW).table["nll"].round(10).is_monotonic_increasing


def test_weights_read_later_are_those_of_all_the_rows_as_they_were_given():
    scores = X.copy()
    entries = {entry.name: entry for entry in el.compare(scores, Y).methods}
    scores[:] = 0
    assert entries["super-learner"].weights == pytest.approx(el.SuperLearner().fit(X, Y).weights_)
    assert entries["logistic-stacking"].weights is None
