"""What must hold of every method on every task, on seeded data."""

import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import ensemblelab as el
from ensemblelab.tool.methods import cascade
from ensemblelab.tool.methods.catalogue import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::ensemblelab.EnsembleWarning")
KINDS = {"binary": "classification", "classes": "classification", "labels": "multilabel", "numbers": "regression"}
EVERY_METHOD = [(kind, method) for kind, task in KINDS.items() for method in [*METHODS[task], "recommended"]]
STRENGTHS = {"noise": 0, "fair": 0.9, "good": 1.2, "best": 1.5}  # a tie would go to the first
ROWS, LIMIT = 4800, 1200  # in a sample of 300 rows, chance alone moves a score as far as a biased sample does


def examples(kind, seed, rows=ROWS):
    """The labels come in a cycle, as those of matched pairs do, so every second, third or fourth row is alike."""
    random, position = np.random.default_rng(seed), np.arange(rows)
    truth = {
        "binary": position % 2,
        "classes": np.eye(4)[position % 4],
        "labels": np.c_[position % 2, position % 4 == 0],
        "numbers": 1.0 * (position % 4) + random.normal(0, 0.1, rows),
    }[kind]
    noise = {name: random.normal(size=truth.shape) for name in STRENGTHS}
    if kind == "numbers":
        return {name: truth + noise[name] / (0.7 + strength) for name, strength in STRENGTHS.items()}, truth
    logits = {name: (strength or 1) * (strength * (truth - 0.5) + noise[name]) for name, strength in STRENGTHS.items()}
    if kind == "classes":
        return {name: softmax(z, 1) for name, z in logits.items()}, truth.argmax(1)
    return {name: expit(z) for name, z in logits.items()}, truth


def rows_of(scores, rows):
    return {name: values[rows] for name, values in scores.items()}


def score(ensemble, kind, metric, scores, y):
    """By scikit-learn, from the table that `predict` gives."""
    table = ensemble.predict(scores)
    if kind == "numbers":
        return {"r2": metrics.r2_score, "mae": metrics.mean_absolute_error}[metric](y, table["prediction"])
    if metric == "auc":
        p = table["p_1"] if kind == "binary" else table.filter(regex="^p_")
        return metrics.roc_auc_score(y, p, multi_class="ovr")
    decided = table.filter(like="prediction").to_numpy().squeeze()
    return metrics.f1_score(y, decided, average="macro")


def goals(kind):
    """A metric that steers the choice of members, and one that has thresholds or another loss."""
    return ["r2", "mae"] if kind == "numbers" else ["auc", "macro-f1"]


@pytest.fixture
def small_samples(monkeypatch):
    """Lowers every limit on the rows that a step looks at, so that these small data cross it."""
    importlib.import_module("ensemblelab.tool.compare.comparison")  # and with it, every module that has a limit
    modules = [module for name, module in sys.modules.items() if name.startswith("ensemblelab.")]
    limits = [(module, name) for module in modules for name in vars(module) if name.startswith("MOST_ROWS")]
    assert len(limits) >= 4
    limits += [(cascade, "SEARCH_NUMBERS"), (cascade, "FEWEST_SEARCH_ROWS")]
    for module, name in limits:
        monkeypatch.setattr(module, name, LIMIT)


@pytest.mark.parametrize(("kind", "method"), EVERY_METHOD)
def test_the_order_of_the_rows_does_not_change_a_fit(small_samples, kind, method):
    (scores, y), new = examples(kind, 0), examples(kind, 1)
    by_label = y.reshape(ROWS, -1)[:, 0].argsort(kind="stable")  # otherwise the order of ties depends on the processor
    orders = [np.arange(ROWS), np.random.default_rng(0).permutation(ROWS), by_label]
    for metric in goals(kind):
        fits = [el.Ensemble.fit(rows_of(scores, order), y[order], method, metric=metric) for order in orders]
        assert np.ptp([score(fit, kind, metric, *new) for fit in fits]) < 0.02


@pytest.mark.parametrize(("kind", "metric"), [(kind, metric) for kind in KINDS for metric in goals(kind)])
def test_the_final_fit_scores_about_what_its_folds_promised(small_samples, kind, metric):
    (scores, y), new = examples(kind, 0), examples(kind, 1, rows=2 * ROWS)
    result = el.compare(scores, y, metric=metric, methods=list(METHODS[KINDS[kind]]))
    assert score(result.ensemble, kind, metric, *new) == pytest.approx(result.recommendation.value, abs=0.04)
    for entry in result.methods:
        delivered = score(el.Ensemble.fit(scores, y, entry.name, metric=metric), kind, metric, *new)
        assert delivered == pytest.approx(entry.metrics[metric], abs=0.04), entry.name


def with_extremes(scores, kind):
    """Adds what real members give: exact zeros and ones, a tiny probability, infinite logits, and hard votes."""
    if kind == "numbers":
        return scores | {"fair": scores["fair"].round()}
    sharp = np.where(scores["best"] < 0.1, 0, scores["best"])
    if kind == "classes":
        sharp[5] = [1, 1e-30, 0, 0]
        sharp /= sharp.sum(1, keepdims=True)
        masked = np.where(scores["good"] < 0.05, -np.inf, 3 * np.log(scores["good"]))
        return {"sharp": sharp, "masked": masked, "votes": scores["fair"].argmax(1), "noise": scores["noise"]}
    sharp[sharp > 0.9], sharp[5] = 1, 1e-30
    odds = np.log(scores["good"] / (1 - scores["good"]))
    masked = np.where(abs(odds) > 2.5, odds * np.inf, 9 * odds)
    return {"sharp": sharp, "masked": masked, "votes": scores["fair"].round(), "noise": scores["noise"]}


@pytest.mark.parametrize(("kind", "method"), EVERY_METHOD)
def test_a_rows_prediction_does_not_depend_on_its_batch(kind, method, tmp_path):
    scores, y = examples(kind, 0, rows=200)
    fitted = el.Ensemble.fit(with_extremes(scores, kind), y, method, metric=goals(kind)[1])
    fitted.save(tmp_path / "e.json")
    new = with_extremes(examples(kind, 1, rows=40)[0], kind)
    whole, stored = fitted.predict(new).drop(columns="id"), el.Ensemble.load(tmp_path / "e.json")
    start = 0
    for size in 1, 1, 2, 4, 3, 1, 28:  # among them, as many rows as there are members or classes
        rows = slice(start, start := start + size)
        batch = stored.predict(rows_of(new, rows)).drop(columns="id")
        np.testing.assert_allclose(batch.astype(float), whole[rows].astype(float), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_a_gap_in_a_member_that_is_not_used_changes_nothing(kind):
    scores, y = examples(kind, 0, rows=200)
    ensemble = el.Ensemble.fit(scores, y, "discrete-super-learner")
    gappy = scores | {"noise": np.where(np.arange(200) % 7, scores["noise"].T, np.nan).T}
    pd.testing.assert_frame_equal(ensemble.predict(gappy), ensemble.predict(scores))


INDEXES = {
    "shuffled": pd.Index(np.random.default_rng(0).permutation(40)),
    "filtered": pd.RangeIndex(100, 220, 3),
    "counted from 1": pd.RangeIndex(1, 41),
    "named": pd.Index([f"00{n}" for n in range(40)], name="patient"),
    "dates": pd.date_range("2024", periods=40, tz="UTC"),
    "two levels": pd.MultiIndex.from_product([["b", "a"], range(20)], names=["shop", "week"]),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_the_index_that_goes_in_comes_out(kind, index):
    ensemble = el.Ensemble.fit(*examples(kind, 0, rows=200))
    new, _ = examples(kind, 1, rows=40)
    expected = ensemble.predict(new).iloc[:, 1:].set_axis(index)
    frames = {name: pd.DataFrame(values, index).squeeze() for name, values in new.items()}
    forms = [frames, frames | {"noise": new["noise"]}]
    if new["best"].ndim == 1:
        forms.append(pd.DataFrame(new, index))
    for form in forms:
        predicted = ensemble.predict(form).iloc[:, index.nlevels :]  # each level is a column of the id
        pd.testing.assert_frame_equal(predicted, expected, check_names=False, check_freq=False)


@pytest.mark.parametrize(
    "ids", [np.arange(940, 900, -1), [f"{n:04}" for n in range(40)], [f"-x{n}" for n in range(40)]]
)
def test_the_ids_that_go_in_come_out(ids, cli):
    el.Ensemble.fit(*examples("binary", 0, rows=200)).save("e.json")
    new = pd.DataFrame({"id": ids} | examples("binary", 1, rows=40)[0])
    for frame in new, new.set_index("id"):
        assert len(new.merge(el.Ensemble.load("e.json").predict(frame), on="id")) == 40
    new.to_csv("new.csv", index=False)
    cli("predict e.json new.csv --out p.csv")
    assert pd.read_csv("p.csv", dtype=str)["id"].tolist() == list(map(str, ids))


def test_a_sample_keeps_its_index():
    ensemble, (new, _) = el.Ensemble.fit(*examples("binary", 0, rows=200)), examples("binary", 1, rows=40)
    sample = pd.DataFrame({"id": np.arange(40) + 500, "target": 0.5}, INDEXES["shuffled"])
    expected = sample.assign(target=ensemble.predict(new)["p_1"].to_numpy())
    pd.testing.assert_frame_equal(ensemble.predict(new, like=sample), expected)


@pytest.mark.parametrize("classes", [["-ve", "+ve"], [False, True], [-1, 1], ["nö", "ja, 是"], ["1", "2"]])
def test_the_classes_that_go_in_come_out(classes, cli):
    scores, y = examples("binary", 0, rows=200)
    el.Ensemble.fit(scores, np.array(classes)[y], positive=classes[1], metric="accuracy").save("e.json")
    table = el.Ensemble.load("e.json").predict(scores)
    assert table["prediction"].tolist() == [classes[is_high] for is_high in table[f"p_{classes[1]}"] > 0.5]
    pd.DataFrame(scores).to_csv("new.csv", index=False)
    pd.DataFrame({"id": range(200), "prediction": classes[0]}).to_csv("sample.csv", index=False)
    for like in "", "--like sample.csv":
        cli(f"predict e.json new.csv {like} --out p.csv --replace")
        assert pd.read_csv("p.csv", dtype=str)["prediction"].tolist() == list(map(str, table["prediction"]))


@pytest.mark.parametrize(("rule", "votes_needed"), [("majority", 3), ("unanimity", 4)])
def test_a_votes_rejections_come_out(rule, votes_needed):
    scores, y = examples("classes", 0, rows=200)
    votes = sum(np.eye(4)[p.argmax(1)] for p in scores.values())
    expected = np.where(votes.max(1) >= votes_needed, votes.argmax(1), None).tolist()
    ensemble = el.Ensemble.fit(scores, y, el.Vote(rule))
    sample = pd.DataFrame({"id": range(200), "prediction": 0})
    assert None in expected
    assert ensemble.predict(scores)["prediction"].tolist() == expected
    assert ensemble.predict(scores, like=sample)["prediction"].tolist() == expected
