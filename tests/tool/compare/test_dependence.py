"""Rows that err together. benchmarks/false_gains.py measures the rates."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit, logit
from scipy.stats import f_oneway
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

import ensemblelab as el
from ensemblelab.tool.compare.dependence import find_units, p_value, units_in
from ensemblelab.tool.compare.folds import forward_splits
from ensemblelab.tool.compare.request import read_validation
from synthetic import library

FEW = {"methods": ["super-learner"], "metric": "nll"}


def patients(seed, groups=20, size=10):
    """Nearly equal rows for each patient. No ensemble can beat m0, of which the others are noisy copies."""
    random, patient = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    odds = 1.5 * random.normal(size=groups)
    labels = 1 * (random.random(groups) < expit(odds))[patient]
    noise = (np.arange(5) > 0) * 0.5 * random.normal(size=(groups, 5))
    scores = expit((odds[:, None] + noise)[patient] + 0.05 * random.normal(size=(len(patient), 1)))
    return {f"m{n}": scores[:, n] for n in range(5)}, labels, patient


def width(result, name="m1"):
    return result.table.eval("versus_average_high - versus_average_low")[name]


@pytest.mark.parametrize("title", ["patient_id", "speaker", "farm"])
def test_a_column_that_the_errors_follow_serves_as_groups(title):
    scores, labels, patient = patients(0)
    column = patient if title != "speaker" else [f"s{n}" for n in patient]
    found = el.compare(scores, pd.DataFrame({title: column, "label": labels}), **FEW)
    pd.testing.assert_frame_equal(found.table, el.compare(scores, labels, groups=patient, **FEW).table)
    assert title in found.setting


def test_groups_that_nobody_passed_give_no_false_gain():
    blind = seen = 0
    for scores, labels, patient in map(patients, range(8)):
        blind += "a real gain" in el.compare(scores, labels, **FEW).advice
        seen += "a real gain" in el.compare(scores, pd.DataFrame({"subject": patient, "label": labels}), **FEW).advice
    assert blind >= 3 and seen == 0


def test_no_gain_is_real_on_folds_that_part_the_groups():
    scores, labels, patient = patients(0, groups=200, size=4)
    noise = 2 * np.random.default_rng(1).normal(size=(5, 200))[:, patient]  # of each member's own, so combining gains
    scores = {name: expit(logit(p) + own) for (name, p), own in zip(scores.items(), noise, strict=True)}
    table = pd.DataFrame({"patient": patient, "label": labels})
    assert "a real gain" in el.compare(scores, table, **FEW).advice
    assert "a real gain" not in el.compare(scores, table, folds=np.arange(800) % 4, **FEW).advice


def test_columns_that_the_errors_do_not_follow_change_nothing():
    x, y = library(classes=6)
    random = np.random.default_rng(0)
    columns = {"site": random.integers(20, size=400), "date": pd.date_range("2020", periods=400)}
    table = pd.DataFrame(columns | {"animal": np.array(list("uvwxyz"))[y], "label": y})
    pd.testing.assert_frame_equal(el.compare(x, table, **FEW).table, el.compare(x, y, **FEW).table)


@pytest.mark.parametrize("title", ["date", "week"])
def test_errors_that_drift_widen_the_intervals(title):
    random = np.random.default_rng(0)
    truth, order = random.normal(size=400), random.permutation(400)
    errors = lfilter([0.2], [1, -0.97], random.normal(size=(400, 3)), axis=0)
    scores = {f"m{n}": (truth + errors[:, n])[order] for n in range(3)}
    time = pd.date_range("2020", periods=400) if title == "date" else np.arange(400) // 2
    table = pd.DataFrame({title: time[order], "target": truth[order]})
    found, blind = (el.compare(scores, labels, methods=["super-learner"]) for labels in (table, truth[order]))
    assert width(found) > 2.5 * width(blind)
    assert found.table["mse"]["m0"] == pytest.approx(blind.table["mse"]["m0"])


def test_time_gives_forward_folds_in_any_order_of_the_rows():
    (x, y), order = library(examples=600), np.random.default_rng(0).permutation(600)
    forward = [el.SuperLearner().fit(x[a], y[a]).predict_proba(x[b]) for a, b in TimeSeriesSplit(5).split(x)]
    result = el.compare(x[order], pd.DataFrame({"day": order, "fold": order % 3, "label": y[order]}), time="day", **FEW)
    assert result.table["nll"]["super-learner"] == pytest.approx(log_loss(y[100:], np.concatenate(forward)))


def test_a_forward_fold_never_parts_rows_of_one_time():
    time = np.random.default_rng(0).integers(9, size=200)
    assert all(time[fitting].max() < time[held].min() for fitting, held in forward_splits(time, 5))
    with pytest.raises(el.InputError):
        forward_splits(time % 2, 5)


def test_the_analysis_of_variance_is_scipys():
    random = np.random.default_rng(0)
    units, signal = random.integers(7, size=90), random.normal(size=90)
    expected = f_oneway(*(signal[units == unit] for unit in range(7))).pvalue
    assert p_value((signal - signal.mean())[:, None], units) == pytest.approx(expected)


def with_a_feature(seed, task):
    """Independent rows. Each member underrates one of two features, so its errors follow that feature."""
    random = np.random.default_rng(seed)
    level, x = random.integers(1, 17, 1500), random.normal(size=1500)
    truth = 0.3 * (level - 8.5) + 1.3 * x
    scores = {"a": 0.3 * (level - 8.5) + 0.4 * x, "b": 0.1 * (level - 8.5) + 1.3 * x}
    if task == "regression":
        return scores, truth + random.normal(size=1500), level
    return {name: expit(z) for name, z in scores.items()}, 1 * (random.random(1500) < expit(truth)), level


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("title", ["education", "years_of_education", "hours_per_week", "age_group", "occupation"])
def test_a_feature_that_the_errors_follow_is_no_unit(title, task):
    for seed in range(3):
        scores, labels, level = with_a_feature(seed, task)
        column = [f"job{n}" for n in level] if title == "occupation" else level
        assert find_units(read_validation(scores, pd.DataFrame({title: column, "label": labels}), el.Options())) is None


def test_a_feature_does_not_undo_a_real_gain_on_the_users_folds():
    scores, labels, level = with_a_feature(0, "classification")
    table = pd.DataFrame({"education": level, "label": labels, "fold": np.arange(1500) % 5})
    assert "a real gain" in el.compare(scores, table, **FEW).advice


@pytest.mark.parametrize(
    ("titles", "are_times"),
    [
        ("day week_no order_day date_block_num time_id TransactionDT timestamp year t era timestep", True),
        ("candidate_id sentiment validated_by years_married year_built birth_year day_of_week holiday", False),
    ],
)
def test_a_time_is_known_by_whole_words(titles, are_times):
    assert {units_in(title, np.arange(50)).in_time for title in titles.split()} == {are_times}


class Latest:
    """Holds out the latest year."""

    def split(self, X, y=None, groups=None):
        yield [np.flatnonzero(groups < groups.max()), np.flatnonzero(groups == groups.max())]


class LatestOfKFold(Latest, TimeSeriesSplit):
    """Its base class says that it ignores groups."""


class FirstRows:
    def split(self, X, y=None):
        return [(np.arange(50, 400), np.arange(50))]


@pytest.mark.parametrize("splitter", [Latest(), LatestOfKFold(), FirstRows()])
def test_a_splitter_needs_only_split_and_sees_the_groups_as_they_were_given(splitter):
    x, y = library()
    years = np.repeat([2024, 999, 2001, 2002], [50, 100, 100, 150])
    result = el.compare(x, y, folds=splitter, groups=years)
    assert result.table["accuracy"]["member-0"] == pytest.approx((x[:50, 0].argmax(1) == y[:50]).mean())
