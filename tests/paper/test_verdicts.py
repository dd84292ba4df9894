from collections import namedtuple
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from test_parameters import call, small_library  # noqa: F401

from conftest import shared
from ensemblelab import DiscreteSuperLearner, load_library
from ensemblelab.paper.verdicts import cross_predict, estimate, fitting_sets
from independent import scipy_weights

ROOT = Path(__file__).parents[2]
MARGIN = 0.005
Comparison = namedtuple("Comparison", "name values published")


def committed(name):
    return pd.read_csv(ROOT / f"figures/{name}.csv")


@pytest.fixture(scope="module")
def rule():
    """The cells of notebook 08 that hold the rule."""
    names = {"dataclass": dataclass, "cache": cache, "np": np, "Comparison": Comparison, "__name__": __name__}
    for cell in nbformat.read(ROOT / "notebooks/08_verdicts.ipynb", 4).cells:
        if "rule" in cell.metadata.get("tags", ()):
            exec(cell.source, names)
    return SimpleNamespace(**names)


@pytest.mark.parametrize(
    ("relation", "low", "high", "verdict"),
    [
        ("greater", 0.01, 0.05, "holds"),
        ("greater", -0.01, 0.11, "inconclusive"),
        ("greater", -0.01, 0.09, "fails"),
        ("much greater", 0.51, 0.9, "holds"),
        ("much greater", 0.2, 0.9, "inconclusive"),
        ("much greater", 0.2, 0.49, "fails"),
        ("no less", -0.24, 0.01, "holds"),
        ("no less", -0.26, 0.01, "inconclusive"),
        ("no less", -0.1, -0.01, "fails"),
        ("not much less", -0.49, -0.1, "holds"),
        ("not much less", -0.51, -0.1, "inconclusive"),
        ("not much less", -0.9, -0.51, "fails"),
        ("above", -0.01, 0.01, "inconclusive"),
    ],
)
def test_the_rule_is_the_one_in_the_notebooks_table(rule, relation, low, high, verdict):
    assert rule.Claim("", "", "", relation, []).decide(low / 100, high / 100, MARGIN) == verdict


def test_the_papers_figures_alone_choose_the_comparison(rule):
    """None of these can be measured, and the last is a rival that the paper lacks."""
    comparisons = [Comparison(name, None, figure) for name, figure in [("a", 0.02), ("b", 0.001), ("c", np.nan)]]
    assert rule.comparison_for(rule.Claim("", "", "", "greater", comparisons)).name == "b"


def test_a_claim_with_exceptions_is_tested_by_the_mean(rule):
    comparisons = [Comparison("a − b, on x", lambda _: 1.0, 0.02), Comparison("a − b, on y", lambda _: 4.0, 0.04)]
    mean = rule.comparison_for(rule.Claim("", "", "", "greater", comparisons, exceptions=1))
    assert (mean.name, mean.values(None), mean.published) == ("a − b, mean of all 2", 2.5, 0.03)


@pytest.mark.parametrize("labels", [np.arange(270) % 3, np.arange(270) // 90], ids=["in turn", "sorted"])
@pytest.mark.parametrize("seed", [None, 5])
def test_every_deal_is_three_disjoint_thirds_with_the_classes_in_balance(labels, seed):
    fitting = fitting_sets(labels, seed)
    assert (fitting.reshape(4, 3, -1).sum(1) == 1).all()
    assert all(np.bincount(labels[rows]).tolist() == [30, 30, 30] for rows in fitting)
    assert (fitting == fitting_sets(labels, seed)).all() and (fitting != fitting_sets(labels, 6)).any()


def test_fixed_thirds_of_different_deals_share_exactly_a_ninth():
    fitting = fitting_sets(np.arange(90) % 10)
    shared_images = {(a & b).sum() for (i, a), (j, b) in combinations(enumerate(fitting), 2) if i // 3 != j // 3}
    assert shared_images == {10}


def test_an_image_counts_only_under_the_fits_that_did_not_see_it():
    fitting = fitting_sets(np.arange(90) % 10)
    assert estimate(np.where(fitting, 1.0, 0.25), fitting).effect == 0.25


def test_without_fits_the_interval_is_students():
    values = np.random.default_rng(0).normal(size=5000)
    fitting = fitting_sets(np.arange(5000) % 10)
    students = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate(values, fitting).interval()[1:] == pytest.approx(students, 1e-3)
    assert estimate(np.zeros(5000), fitting).interval().high > 0


def test_the_interval_covers_the_luck_of_the_fitting_images():
    """Each fit's effect is the mean luck of its own images, whose true mean is zero."""
    random, fitting = np.random.default_rng(0), fitting_sets(np.arange(450) % 10)
    intervals = []
    for luck, noise in random.normal(size=(600, 2, 450)):
        values = (fitting @ luck / 150)[:, None] + 0.5 * noise
        intervals.append(estimate(values, fitting).interval())
    assert 0.92 < np.mean([low < 0 < high for _, low, high in intervals]) < 0.98


def test_the_difference_from_the_paper_covers_the_truth_when_both_are_noisy():
    """Two studies of 10,000 images each, whose true effects are 1 and 2 points."""
    random, fitting = np.random.default_rng(0), fitting_sets(np.arange(10_000) % 10)
    covered = []
    for _ in range(400):
        ours, theirs = (random.choice([1, -1, 0], 10_000, p=[up, 0.04 - up, 0.96]) for up in (0.025, 0.03))
        _, low, high = estimate(ours, fitting).less_published(theirs.mean())
        covered.append(low < -0.01 < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_each_fit_learns_from_its_own_images_alone():
    """Member j is right on part j only, so the fit to that part selects it."""
    labels = np.arange(90) % 2
    fitting = fitting_sets(labels)[:3]
    answers = np.where(fitting, labels, 1 - labels)
    logits = 5.0 * np.eye(2)[answers.T]
    assert (cross_predict(DiscreteSuperLearner(), logits, labels, fitting) == answers).all()


def test_a_committed_lead_follows_from_the_scores_by_scipy_alone():
    library, members = load_library(shipped="paper"), [f"resnet8-run{n}" for n in range(4)]
    logits = np.concatenate([library.logits(split, members) for split in ("validation", "test")])
    labels = np.concatenate([library.labels(split) for split in ("validation", "test")])
    accuracies = [
        np.mean((scipy_weights(logits[rows], labels[rows]) @ logits[~rows]).argmax(1) == labels[~rows])
        for rows in fitting_sets(labels)
    ]
    average = np.mean(logits.sum(1).argmax(1) == labels)
    best = (logits.argmax(2) == labels[:, None]).mean(0).max()
    leads = committed("leads").query("experiment == 'ResNet 8 runs'").set_index("rival")["effect"]
    expected = np.mean(accuracies) - [best, average]
    assert leads[["best member", "average of logits"]].tolist() == pytest.approx(expected, abs=5e-5)


def test_a_claim_has_the_same_comparison_under_either_softmax_and_its_difference_is_ours_less_the_papers():
    verdicts = committed("verdicts")
    assert (verdicts.groupby("claim")["contrast"].nunique() == 1).all()
    sized = verdicts.dropna(subset="difference")
    assert len(sized) > 30
    assert sized["difference"].tolist() == pytest.approx((sized["effect"] - sized["published"]).tolist(), abs=2e-7)


def test_every_claim_quotes_the_paper():
    paper = " ".join(shared("paper/paper.txt").read_text("utf-8").split())
    assert [quote for quote in committed("verdicts")["quote"] if quote not in paper] == []


@pytest.mark.filterwarnings("ignore::ensemblelab.EnsembleWarning")  # so few rows can be separable
def test_notebook_08_takes_a_rival_random_splits_and_another_data_set(call, tmp_path):  # noqa: F811
    library = small_library(tmp_path / "scores", dataset="animals")
    call("08", scores="scores", methods="mine.py:First", resamples=3, beside="scores")
    leads = pd.read_csv("figures/leads.csv").query("experiment == 'five networks'").set_index(["method", "rival"])
    members = ["vgg16", "resnet32", "resnet44", "resnet56", "resnet110-run0"]
    accuracies = np.concatenate([library.right(split, members) for split in ("validation", "test")]).mean(0)
    over_first, over_best = leads.loc["Super Learner"].loc[["mine.py:First", "best member"], "effect"]
    assert over_first - over_best == pytest.approx(accuracies.max() - accuracies[0], abs=1e-6)

    verdicts = pd.read_csv("figures/verdicts.csv")
    assert set(verdicts["reading"]) == {"corrected"}
    assert verdicts[["published", "difference"]].isna().all(axis=None)
    assert pd.read_csv("figures/verdicts_mine-2.csv").equals(verdicts)
    assert "random splits" in pd.read_csv("figures/verdict_sensitivity.csv")
