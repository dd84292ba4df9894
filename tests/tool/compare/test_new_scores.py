"""New scores that are grossly unlike those of the fit are asked about, and honest ones never are."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

from ensemblelab import Ensemble, InputError, Options, compare, load_library


def prices(seed, rows=300, tail=0.4):
    random = np.random.default_rng(seed)
    level = 12 + tail * random.normal(size=rows)
    a, b, y = np.exp(level + 0.1 * random.normal(size=(3, rows)))
    return {"a": a, "b": b}, y


def long_tailed(seed):
    return prices(seed, tail=1.5)


def anomalies(seed):
    scores, y = prices(seed)
    return {name: np.log(p) - 12 for name, p in scores.items()}, np.log(y) - 12


def logits(seed, classes=4):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=300)
    return {name: random.normal(size=(300, classes)) + 1.5 * np.eye(classes)[y] for name in "ab"}, y


def probabilities(seed):
    scores, y = logits(seed)
    return {name: softmax(z, 1) for name, z in scores.items()}, y


def binary(seed):
    scores, y = logits(seed, classes=2)
    return {name: expit(z[:, 1] - z[:, 0]) for name, z in scores.items()}, y


def findings(seed):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=(300, 4))
    return {name: expit(random.normal(size=(300, 4)) + 2 * y - 1) for name in "ab"}, y


def fitted(make, seed=0):
    scores, y = make(seed)
    return Ensemble.fit(scores, y, "average" if y.dtype == float else "average-logits")


FAULTS = {
    "prices summed over five folds": (prices, lambda p: 5 * p),
    "prices summed over three": (prices, lambda p: 3 * p),
    "prices divided twice": (prices, lambda p: p / 5),
    "logarithms of prices": (prices, np.log1p),
    "negated prices": (prices, np.negative),
    "unfilled prices": (prices, np.zeros_like),
    "prices filled halfway": (prices, lambda p: p * (np.arange(300) < 150)),
    "gaps in prices filled with 0": (prices, lambda p: p * (np.arange(300) % 7 > 0)),
    "the last batches of logits unfilled": (logits, lambda z: z * (np.arange(300) < 256)[:, None]),
    "the last probabilities unfilled": (binary, lambda p: p * (np.arange(300) < 256)),
    "gaps in prices filled with -999": (prices, lambda p: np.where(np.arange(300) % 4, p, -999)),
    "even probabilities": (probabilities, lambda p: np.full_like(p, 0.25)),
    "anomalies summed": (anomalies, lambda p: 5 * p),
    "unfilled anomalies": (anomalies, np.zeros_like),
    "logits summed": (logits, lambda z: 5 * z),
    "unfilled logits": (logits, np.zeros_like),
    "votes for probabilities": (probabilities, lambda p: np.eye(4)[p.argmax(1)]),
    "binary votes": (binary, np.round),
    "unfilled probabilities": (binary, np.zeros_like),
    "votes on findings": (findings, np.round),
}


@pytest.mark.parametrize("spoiled", ["b", "ab"])
@pytest.mark.parametrize(("make", "spoil"), FAULTS.values(), ids=FAULTS)
def test_a_gross_change_is_asked_about_and_the_flag_accepts_it(make, spoil, spoiled, tmp_path):
    fitted(make).save(tmp_path / "e.json")
    ensemble, (new, _) = Ensemble.load(tmp_path / "e.json"), make(1)
    new |= {name: spoil(new[name]) for name in spoiled}
    with pytest.raises(InputError, match=f"unlike.*--trust {spoiled[0]}"):
        ensemble.predict(new)
    assert len(ensemble.predict(new, trust=list(spoiled))) == 300


@pytest.mark.parametrize(("make", "factor"), [(long_tailed, 5), (long_tailed, 0.2), (prices, 2), (anomalies, 3)])
def test_one_member_that_leaves_the_others_is_asked_about(make, factor):
    new, _ = make(1)
    with pytest.raises(InputError, match="--trust b"):
        fitted(make).predict(new | {"b": factor * new["b"]})


def test_small_batches_of_noisy_members_with_a_long_tail_pass():
    random = np.random.default_rng(0)
    a, b, y = np.exp(2 * random.normal(size=2000) + 0.5 * random.normal(size=(3, 2000)))
    ensemble = Ensemble.fit({"a": a[:200], "b": b[:200]}, y[:200], "average")
    for rows in np.arange(200, 2000).reshape(-1, 20):
        assert len(ensemble.predict({"a": a[rows], "b": b[rows]})) == 20


def test_a_batch_of_only_the_rare_class_passes():
    random = np.random.default_rng(0)
    y = random.random(40_000) < 0.002
    scores = {name: expit(2 * random.normal(size=40_000) + 5 * y - 9) for name in "ab"}
    ensemble = Ensemble.fit({name: p[:20_000] for name, p in scores.items()}, y[:20_000], "average-logits")
    assert len(ensemble.predict({name: p[20_000:][y[20_000:]] for name, p in scores.items()})) > 20


def test_zeros_pass_where_the_other_members_agree():
    scores, y = binary(0)
    scores["a"] = np.where(scores["b"] < 0.15, 0, scores["a"])
    ensemble, is_clear = Ensemble.fit(scores, y, "average-logits"), scores["b"] < 0.15
    assert len(ensemble.predict({name: p[is_clear] for name, p in scores.items()})) > 20
    with pytest.raises(InputError, match="zeros"):
        ensemble.predict(scores | {"a": np.zeros(300)})


@pytest.mark.parametrize("make", [prices, long_tailed, anomalies, logits, probabilities, binary, findings])
def test_any_choice_of_honest_rows_passes(make):
    for seed in range(5):
        ensemble, (new, y) = fitted(make, seed), make(seed + 10)
        by_score = new["a"].reshape(300, -1)[:, 0].argsort(kind="stable")
        by_label = y.reshape(300, -1)[:, 0].argsort(kind="stable")
        for rows in [7], [7] * 50, range(25), by_score[:60], by_score[-60:], by_label[:30], by_label[-30:]:
            assert len(ensemble.predict({name: scores[rows] for name, scores in new.items()})) == len(rows)


DRIFTS = {
    "prices double": (prices, lambda p: 2 * p),
    "prices halve": (prices, lambda p: p / 2),
    "a trend leaves the range": (anomalies, lambda p: p + 4),
    "one wild row": (prices, lambda p: np.r_[100 * p[:1], p[1:]]),
    "less confidence": (logits, lambda z: z / 3),
    "log-probabilities for logits": (logits, lambda z: np.log(softmax(z, 1))),
    "fewer digits": (binary, lambda p: p.round(1)),
    "a far rarer class": (binary, lambda p: p / (p + 1000 * (1 - p))),
    "a rarer class": (binary, lambda p: p / (p + 4 * (1 - p))),
}


@pytest.mark.parametrize(("make", "drift"), DRIFTS.values(), ids=DRIFTS)
def test_honest_drift_passes(make, drift):
    new, _ = make(1)
    assert len(fitted(make).predict({name: drift(scores) for name, scores in new.items()})) == 300


def test_a_member_that_is_mostly_certain_may_be_so_on_a_whole_batch():
    scores, y = binary(0)
    ensemble = Ensemble.fit({"a": np.where(abs(scores["a"] - 0.5) > 0.2, scores["a"].round(), scores["a"])}, y)
    assert len(ensemble.predict({"a": np.arange(400) % 2 * 1.0})) == 400
    with pytest.raises(InputError, match="zeros"):
        ensemble.predict({"a": np.zeros(400)})


def test_real_networks_pass_on_their_test_images():
    library = load_library(shipped="short")
    assert len(Ensemble.fit(library, method="average-logits").predict(library)) == 10_000


def test_the_command_takes_the_flag(cli):
    (scores, y), (new, _) = prices(0), prices(1)
    pd.DataFrame(scores | {"target": y}).to_csv("oof.csv", index=False)
    pd.DataFrame(new | {"a": 5 * new["a"]}).to_csv("new.csv", index=False)
    cli("fit oof.csv --method average --out e.json")
    assert cli("predict e.json new.csv --out p.csv", status=2).endswith("pass --trust a.\n")
    cli("predict e.json new.csv --trust a --out p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv")["prediction"], (5 * new["a"] + new["b"]) / 2)


@pytest.mark.parametrize("fault", ["prices summed over five folds", "logits summed", "unfilled probabilities"])
def test_compare_asks_about_test_scores_as_predict_does(fault):
    make, spoil = FAULTS[fault]
    (scores, y), (test, y_test) = make(0), make(1)
    given = {"test_labels": y_test, "methods": ["super-learner"]}
    assert compare(scores, y, test_scores=test, **given).test_examples == 300

    test["b"] = spoil(test["b"])
    with pytest.raises(InputError, match=r"scores of b .*--trust b"):
        compare(scores, y, test_scores=test, **given)
    assert compare(scores, y, test_scores=test, trust=["b"], **given).test_examples == 300


def trio(seed, rows=1000, classes=2):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    shared = random.normal(size=(rows, classes)) + 3 * np.eye(classes)[y]
    scores = {name: softmax(shared + 0.7 * random.normal(size=(rows, classes)), 1) for name in "abc"}
    return {name: p[:, 1] if classes == 2 else p for name, p in scores.items()}, y


DEPARTURES = {
    "flipped": (2, lambda p: 1 - p),
    "shuffled": (2, lambda p: np.roll(p, 1)),
    "a second sigmoid": (2, expit),
    "classes rotated": (5, lambda p: np.roll(p, 1, 1)),
    "rows shuffled": (5, lambda p: np.roll(p, 1, 0)),
    "a second softmax": (5, lambda p: softmax(p, 1)),
}


@pytest.mark.parametrize("rows", [30, 1000])
@pytest.mark.parametrize(("classes", "spoil"), DEPARTURES.values(), ids=DEPARTURES)
def test_the_member_that_has_left_the_others_is_named(classes, spoil, rows, tmp_path):
    Ensemble.fit(*trio(0, classes=classes), "average-logits").save(tmp_path / "e.json")
    ensemble, (new, _) = Ensemble.load(tmp_path / "e.json"), trio(1, rows, classes)
    ensemble.predict(new)
    with pytest.raises(InputError, match=r"scores of b no longer agree.*--trust b"):
        ensemble.predict(new | {"b": spoil(new["b"])})
    assert len(ensemble.predict(new | {"b": spoil(new["b"])}, trust=["b"])) == rows


def test_a_flip_is_found_in_a_batch_of_one_class():
    ensemble, (new, y) = Ensemble.fit(*trio(0), "average-logits"), trio(1, 40)
    new = {name: p[y == 1] for name, p in new.items()}
    ensemble.predict(new)
    with pytest.raises(InputError, match="--trust a"):
        ensemble.predict(new | {"a": 1 - new["a"]})


@pytest.mark.parametrize("rows", [1, 3, 15])
@pytest.mark.parametrize("spoil", [np.log1p, np.negative, np.zeros_like, lambda p: 10 * p, lambda p: p / 1000])
def test_a_few_prices_on_another_scale_are_proof(spoil, rows):
    new, _ = prices(1, rows)
    with pytest.raises(InputError, match="--trust b"):
        fitted(prices).predict(new | {"b": spoil(new["b"])})


def test_one_price_of_12_is_found_among_many_and_in_every_member():
    new, _ = prices(1, 5000)
    new["b"][4321] = 12
    with pytest.raises(InputError, match=r"scores of b .* 12 at .*4,?32[12]"):
        fitted(prices).predict(new)
    with pytest.raises(InputError, match="another scale"):
        fitted(prices).predict({"a": [12.1], "b": [11.9]})


def test_a_trend_that_a_tree_cannot_follow_passes():
    (scores, y), (new, _) = prices(0), prices(1, 30)
    later = {"a": np.full(30, scores["a"].max()), "b": 1.2 * scores["b"].max() + new["b"] / 10}
    assert len(Ensemble.fit(scores, y, "average").predict(later)) == 30


def test_real_networks_pass_on_damaged_images():
    library = load_library(shipped="short")
    ensemble, shifted = Ensemble.fit(library, method="average-logits"), library.logits("shifted")
    for rows in np.arange(len(shifted)).reshape(10, -1):
        assert len(ensemble.predict(dict(zip(library.names, shifted[rows].swapaxes(0, 1), strict=True)))) == len(rows)


@pytest.mark.parametrize("positive", [0, 1])
def test_probabilities_in_the_place_of_logits_are_asked_about(positive):
    new, _ = logits(1)
    with pytest.raises(InputError, match="probabilit"):
        fitted(logits).predict({"a": new["a"][:3], "b": softmax(new["b"][:3], 1)})

    scores, y = binary(0)
    margins = {"a": logit(scores["a"] if positive else 1 - scores["a"])}
    ensemble = Ensemble.fit(margins, y, "average-logits", positive=positive)
    with pytest.raises(InputError, match="probabilit"):
        ensemble.predict({"a": expit(margins["a"])})


def test_one_filler_is_found():
    new, _ = anomalies(1)
    new["a"][7] = -99
    with pytest.raises(InputError, match=r"filler.*--trust a"):
        fitted(anomalies).predict(new)


def test_near_copies_of_an_example_on_which_the_members_differ_pass():
    noise = 0.1 * np.random.default_rng(0).normal(size=(3, 50))
    new = dict(zip("abc", expit(noise + np.c_[[3, -3, 2]]), strict=True))
    assert len(Ensemble.fit(*trio(0), "average-logits").predict(new)) == 50


def test_a_member_that_mostly_gives_zeros_may_do_so_in_a_small_batch():
    scores, y = binary(0)
    scores["a"] = np.where(scores["b"] > 0.96, 0.6, 0)
    new = {"a": np.zeros(25), "b": np.linspace(0.05, 0.9, 25)}
    assert len(Ensemble.fit(scores, y, "average-probabilities", options=Options(unpredicted="keep")).predict(new)) == 25


def test_a_flipped_voter_is_found_among_voters():
    (scores, y), (new, _) = trio(0), trio(1)
    scores, new = ({name: (p > 0.5).astype(int) for name, p in own.items()} for own in (scores, new))
    ensemble = Ensemble.fit(scores, y, "vote")
    ensemble.predict(new)
    with pytest.raises(InputError, match="--trust c"):
        ensemble.predict(new | {"c": 1 - new["c"]})


def test_compare_offers_no_answer_that_the_test_files_would_not_get():
    (scores, y), (new, y_new) = prices(0), prices(1, 10)
    unclear = {name: np.random.default_rng(0).choice(scores[name], (5, 10)) for name in new}
    with pytest.raises(InputError, match="Save the test scores as"):
        compare(scores, y, test_scores=unclear, test_labels=y_new)
