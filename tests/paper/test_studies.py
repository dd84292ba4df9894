"""Notebook 12, against an answer that uses none of our combiners."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from conftest import ROOT


def committed(name):
    return pd.read_csv(ROOT / f"figures/{name}.csv")


def test_the_boosted_trees_follow_scikit_learns():
    x, y = load_digits(return_X_y=True)
    theirs = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=100, random_state=0)
    accuracies = np.array(list(theirs.fit(x[::2], y[::2]).staged_score(x[1::2], y[1::2])))
    ours = committed("boosting").query("learner == 'Trees of depth 2'")["test"].to_numpy()
    np.testing.assert_allclose(ours[[0, 9, 99]], accuracies[[0, 9, 99]], atol=0.02)  # ties between splits differ
