"""The two slips that notebooks 05 and 06 infer, against answers that use none of our combiners."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.metrics import log_loss

from conftest import ROOT
from ensemblelab import load_library

FIVE = ["vgg16", "resnet32", "resnet44", "resnet56", "resnet110-run0"]


def test_the_cost_of_a_nin_that_is_as_sure_as_the_papers_follows_from_the_scores():
    library = load_library(shipped="paper")
    good, nin, labels = library.logits("test", FIVE), library.logits("test", ["nin"]), library.labels("test")
    factor = brentq(lambda factor: log_loss(labels, softmax(factor * nin[:, 0], 1)) - 0.5779, 1, 5)
    handed = softmax(good, 2), np.hstack([softmax(good, 2), factor * nin])
    without, together = (np.mean(softmax(scores, 2).mean(1).argmax(1) == labels) for scores in handed)
    costs = pd.read_csv(ROOT / "figures/overconfidence.csv", index_col=["explanation", "library"])
    ours = costs.loc[("double softmax, NIN as sure as the paper's", "paper"), "Average of probabilities"]
    assert ours == pytest.approx(without - together, abs=3e-4)  # the notebook rounds its factor


def test_the_votes_of_copies_follow_from_the_scores():
    library = load_library(shipped="paper")
    table = pd.read_csv(ROOT / "figures/googlenet_copies_by_run.csv").query("library == 'paper' and run != 'all'")
    assert len(table) == 20
    for _, row in table.iterrows():  # no story about confidence or the softmax can change a vote
        for count in 3, 5:
            winners = stats.mode(library.logits("test", FIVE + [row["run"]] * count).argmax(2), axis=1).mode
            assert row[f"Vote, {count}"] == pytest.approx(np.mean(winners == library.labels("test")))
