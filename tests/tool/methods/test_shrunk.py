"""The shrunk Super Learner: what it promises at either end, and the libraries that break a simpler prior."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal

import ensemblelab as el
from ensemblelab.core.arrays import subsample
from ensemblelab.tool.methods import shrinkage
from ensemblelab.tool.methods.posterior import effective_examples, posterior_mean
from ensemblelab.tool.methods.shrunk_regression import ErrorLoss
from synthetic import counts, library

pytestmark = pytest.mark.filterwarnings("ignore::ensemblelab.EnsembleWarning")  # the free rival meets separable rows
both_kinds = pytest.mark.parametrize("classes", [2, 5])


def held_out_nll(model, logits, labels, examples):
    """Fits on the first examples, and scores on the rest."""
    probabilities = model.fit(logits[:examples], labels[:examples]).predict_proba(logits[examples:])
    return -np.log(probabilities[np.arange(len(probabilities)), labels[examples:]].clip(min=1e-300)).mean()


def equal_members(seed, examples, members, classes):
    """Members that are equally good, and whose average is about calibrated."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=examples)
    common = 1.5 * np.eye(classes)[labels] + random.normal(size=(examples, classes))
    return 1.4 * (common[:, None] + 0.5 * random.normal(size=(examples, members, classes))), labels


def mean_excess(make, examples, rival, seeds=8):
    """The shrunk Super Learner's held-out NLL less the rival's, over several libraries."""
    libraries = [make(seed) for seed in range(seeds)]
    ours, theirs = ([held_out_nll(m, *each, examples) for each in libraries] for m in (el.ShrunkSuperLearner(), rival))
    return np.mean(ours) - np.mean(theirs)


def test_under_gaussian_noise_it_is_the_exact_posterior_mean():
    random = np.random.default_rng(0)
    slopes, shares = random.normal(size=(40, 3)), np.array([0.2, 0.3, 0.5])
    targets = slopes @ [0.6, 0.1, 0.4] + random.normal(size=40)
    evidence, means = [], []
    for width in shrinkage.WIDTHS:  # in the space of the 40 targets, where the product works in that of the 3 weights
        prior = shrinkage.TOTAL**2 * np.outer(shares, shares) + width**2 / 3 * (
            np.diag(shares) - np.outer(shares, shares)
        )
        covariance = slopes @ prior @ slopes.T + np.eye(40)
        evidence.append(multivariate_normal(slopes @ shares, covariance).logpdf(targets))
        means.append(shares + prior @ slopes.T @ np.linalg.solve(covariance, targets - slopes @ shares))
    loss = ErrorLoss(-targets, slopes, np.full(40, 1 / 40), 2)
    centre, precisions = shrinkage.prior(shares, np.zeros(0), is_pooled=False, has_zeros=False)
    np.testing.assert_allclose(posterior_mean(loss, 40, centre, precisions)[0], softmax(evidence) @ means)


@both_kinds
def test_equal_members_and_few_examples_leave_it_near_the_average(classes):
    def make(seed):
        return equal_members(seed, 2050, 8, classes)

    assert mean_excess(make, 50, el.Average("logit")) < 0.025
    assert mean_excess(make, 50, el.SuperLearner()) < -0.05


@both_kinds
def test_ample_examples_take_it_to_the_free_weights(classes):
    logits, labels = library(examples=10_000, members=6, classes=classes)
    logits[:, 0] = logits[:, 1] + np.random.default_rng(0).normal(size=(10_000, classes))
    logits[:, 2] += 2 * (logits[:, 0] - logits[:, 1])  # now member 0's noise can be cancelled, by a negative weight
    assert mean_excess(lambda seed: (logits, labels), 5000, el.SuperLearner(), seeds=1) < 1e-3


@both_kinds
@pytest.mark.parametrize("scales", [(100, 1, 1, 1), (0.01, 1, 1, 1), (0.1, 10, 0.1, 10), (100,) * 4, (0.01,) * 4])
def test_scales_that_differ_a_hundredfold_cost_little(classes, scales):
    losses = []
    for seed in range(8):
        logits, labels = equal_members(seed, 2100, 4, classes)
        scaled = logits * np.array(scales)[:, None]
        losses.append([held_out_nll(el.ShrunkSuperLearner(), x, labels, 100) for x in (logits, scaled)])
    as_given, rescaled = np.mean(losses, 0)
    assert rescaled < as_given + 0.015


@both_kinds
@pytest.mark.parametrize("extra", ["noise", "loud noise", "backward", "silent", "copies"])
def test_a_hopeless_member_or_near_copies_cost_little(classes, extra):
    losses = []
    for seed in range(8):
        logits, labels = equal_members(seed, 2100, 4, classes)
        first, noise = logits[:, :1], np.random.default_rng(seed + 99).normal(size=(2100, 5, classes))
        extras = {"noise": 2 * noise[:, :1], "loud noise": 200 * noise[:, :1], "backward": -first}
        extras |= {"silent": 0 * first, "copies": first + 1e-6 * noise}
        spoilt = np.concatenate([logits, extras[extra]], axis=1)
        losses.append([held_out_nll(el.ShrunkSuperLearner(), x, labels, 100) for x in (logits, spoilt)])
    without, with_it = np.mean(losses, 0)
    assert with_it < without + 0.025


@both_kinds
def test_more_members_than_examples(classes):
    assert mean_excess(lambda seed: equal_members(seed, 1040, 100, classes), 40, el.Average("logit"), seeds=4) < 0.03


@pytest.mark.parametrize(("examples", "members"), [(1, 3), (2, 1), (30, 1)])
def test_the_smallest_problems(examples, members):
    logits, labels = library(examples=examples, members=members)
    one_group = np.zeros(examples)
    assert np.isfinite(el.ShrunkSuperLearner().fit(logits, labels, groups=one_group).weights_).all()
    x, y = counts(examples=examples, members=members)
    assert np.isfinite(el.RegressionEnsemble("shrunk").fit(x, y, groups=one_group).predict(x)).all()


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_rows_repeated_within_a_group_count_once(task):
    x, y = counts(examples=60) if task == "regression" else library(examples=60)
    if task == "multilabel":
        y = np.eye(3, dtype=int)[y]
    model = {"classification": el.ShrunkSuperLearner(), "regression": el.RegressionEnsemble("shrunk")}.get(
        task, el.PerLabel(el.ShrunkSuperLearner())
    )
    once = model.fit(x, y).weights_
    x, y, names = x.repeat(3, 0), y.repeat(3, 0), np.array([f"patient {n}" for n in range(60)]).repeat(3)
    np.testing.assert_allclose(model.fit(x, y, groups=names).weights_, once, atol=5e-3)
    assert np.abs(model.fit(x, y).weights_ - once).max() > 0.015


def test_groups_reach_it_through_the_ensemble():
    x, y = library(examples=60)
    stored = el.Ensemble.fit(x.repeat(3, 0), y.repeat(3), "shrunk-super-learner", groups=np.arange(60).repeat(3))
    np.testing.assert_allclose(list(stored.weights.values()), el.ShrunkSuperLearner().fit(x, y).weights_, atol=5e-3)


def test_a_row_of_no_weight_is_no_row_and_uneven_weights_count_as_kish_says():
    x, y = library()
    dropped = el.ShrunkSuperLearner().fit(x, y, 7 * (np.arange(400) < 100), groups=np.arange(400))
    np.testing.assert_allclose(dropped.weights_, el.ShrunkSuperLearner().fit(x[:100], y[:100]).weights_)
    random = np.random.default_rng(0)
    weights = random.exponential(size=5000)
    kish = weights.sum() ** 2 / (weights**2).sum()
    assert effective_examples(random.random((5000, 8)), weights, None) == pytest.approx(kish, rel=0.05)


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_regression_ignores_the_targets_units_and_reaches_the_best_weights(metric):
    x, y = counts(examples=5000)
    model, convex = (el.RegressionEnsemble(rule, metric=metric).fit(x, y) for rule in ("shrunk", "convex"))
    power = {"rmse": 2, "mae": 1}[metric]
    ours, theirs = (np.mean(np.abs(each.predict(x) - y) ** power) for each in (model, convex))
    assert ours < 1.005 * theirs  # on the fitting rows, where the rival also has their noise to its credit
    rescaled = el.RegressionEnsemble("shrunk", metric=metric).fit(1e6 * x + 1e9, 1e6 * y + 1e9)
    np.testing.assert_allclose(rescaled.weights_, model.weights_, atol=1e-6)


def test_regression_with_an_exact_member_or_a_wild_one():
    x, y = counts(examples=80)
    model = el.RegressionEnsemble("shrunk")
    np.testing.assert_allclose(model.fit(np.c_[x, y], y).predict(np.c_[x, y]), y, atol=1e-9)
    tame = model.fit(x, y).predict(x)
    np.testing.assert_allclose(model.fit(np.c_[x, 100 * x[:, 0]], y).predict(np.c_[x, 100 * x[:, 0]]), tame, rtol=0.05)


def test_a_subsample_is_seeded_and_blind_to_a_pattern_in_the_rows():
    rows = subsample(24_000, 12_000)
    assert len(np.unique(rows)) == 12_000
    assert np.mean(rows % 2) == pytest.approx(0.5, abs=0.02)
    assert np.array_equal(rows, subsample.__wrapped__(24_000, 12_000))


def test_alternating_labels_do_not_blind_a_search():
    random, labels = np.random.default_rng(0), np.arange(24_000) % 2
    logits = np.zeros((24_000, 2, 2))
    logits[..., 1] = random.normal(size=(24_000, 2)) + np.outer(labels, [0, 2])
    assert el.TopAverage("auc").fit(logits, labels).weights_.tolist() == [0, 1]


def test_the_top_k_needs_room_for_a_member():
    with pytest.raises(el.InputError, match="most"):
        el.TopAverage(most=0).fit(*library())


def test_many_classes_in_float32_give_the_weights_of_float64():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 64, 600)
    logits = (rng.normal(size=(600, 3, 64)) + 2 * np.eye(64)[labels, None]).astype(np.float32)[:, [0, 0, 1, 2]]
    single, double = (el.ShrunkSuperLearner().fit(x, labels).weights_ for x in (logits, logits.astype(np.float64)))
    assert single == pytest.approx(double, abs=1e-4)


@pytest.mark.parametrize("kind", [2, 5, 120, "rmse", "mae", "rmsle"])
def test_copies_give_just_what_one_member_gives(kind):
    if isinstance(kind, str):
        (x, y), model = counts(examples=300), el.RegressionEnsemble("shrunk", metric=kind)
        one, copies = (model.fit(each, y).predict(each) for each in (2 * x[:, [0]], 2 * x[:, [0] * 6]))
    else:
        (x, y), model = equal_members(0, 300, 1, kind), el.ShrunkSuperLearner()
        one, copies = (model.fit(each, y).predict_proba(each) for each in (3 * x, 3 * x[:, [0] * 6]))
    np.testing.assert_allclose(copies, one, atol=1e-7)


@pytest.mark.parametrize(("factor", "shift"), [(6, 0), (1 / 3, 0), (-1, 0), (1, 3), (1, -3), (50, 200), (1.4, 0.4)])
def test_one_flawed_member_is_repaired(factor, shift):
    random = np.random.default_rng(0)
    odds = random.normal(-1, 2, 6000)
    labels = 1 * (random.random(6000) < expit(odds))
    logits = np.stack([0 * odds, factor * odds + shift], 1)[:, None]
    ideal = np.logaddexp(0, odds * (1 - 2 * labels))[1000:].mean()
    assert held_out_nll(el.ShrunkSuperLearner(), logits, labels, 1000) < ideal + 0.006


@both_kinds
def test_a_zero_is_no_veto(classes):
    """The most accurate member is a vote, and gives every other class a probability of 0."""
    logits, labels = equal_members(0, 3300, 3, classes)
    votes = (2.5 * np.eye(classes)[labels] + np.random.default_rng(1).normal(size=(3300, classes))).argmax(1)
    scores = np.concatenate([logits, el.to_logits(np.eye(classes)[votes])[:, None]], axis=1)
    mixture = el.SuperLearner("simplex", scale="probability")
    assert held_out_nll(el.ShrunkSuperLearner(), scores, labels, 300) < held_out_nll(mixture, scores, labels, 300)


@both_kinds
@pytest.mark.parametrize("wild", [1e3, 1e9])
def test_one_wild_logit_does_not_wreck_the_fit(classes, wild):
    logits, labels = equal_members(0, 2150, 3, classes)
    tame = held_out_nll(el.ShrunkSuperLearner(), logits, labels, 150)
    logits[7, 1, labels[7] - 1] = wild
    assert held_out_nll(el.ShrunkSuperLearner(), logits, labels, 150) < tame + 0.03


@pytest.mark.parametrize("row", [7, 700], ids=["in the fit", "in new rows"])
@pytest.mark.parametrize("wild", [1e3, -1e12])
def test_one_wild_number_wrecks_neither_the_fit_nor_its_row(row, wild):
    random = np.random.default_rng(0)
    truth = random.normal(10, 3, 1400)
    x, y = truth[:, None] + random.normal(size=(1400, 3)), truth + random.normal(size=1400)
    x[row, 1] = wild
    predicted = el.RegressionEnsemble("shrunk").fit(x[:400], y[:400]).predict(x[400:])
    assert np.mean((predicted - y[400:]) ** 2) < 1.45  # three members leave 4/3, and two 3/2


@pytest.mark.parametrize("metric", ["rmse", "mae"])
@pytest.mark.parametrize(("scale", "offset"), [(0.7, 0), (1, 50), (1000, 0), (-2, 5)])
def test_regression_learns_a_scale_and_an_offset(metric, scale, offset):
    random = np.random.default_rng(0)
    truth = random.normal(10, 3, 2300)
    x, y = truth[:, None] + 0.5 * random.normal(size=(2300, 3)), truth + random.normal(size=2300)
    flawed = scale * x + offset
    predicted = el.RegressionEnsemble("shrunk", metric=metric).fit(flawed[:300], y[:300]).predict(flawed[300:])
    assert np.mean((predicted - y[300:]) ** 2) < 1.05 * np.mean((x.mean(1) - y)[300:] ** 2)


@pytest.mark.parametrize("method", ["shrunk-super-learner", "super-learner-intercept", "linear-stacking"])
@pytest.mark.parametrize("kind", ["counts", "debts", "proportions"])
def test_a_bound_that_members_and_targets_keep_is_kept(method, kind, tmp_path):
    random = np.random.default_rng(0)
    y = random.gamma(0.4, 10, 600)
    x = y[:, None] * random.lognormal(0, 0.2, (600, 3)) + 2
    x[500:] -= 2  # the new rows lack the bias that the fit takes away
    turn = {"counts": lambda v: v, "debts": lambda v: -v, "proportions": lambda v: 1 - v / 200}[kind]
    el.Ensemble.fit(turn(x[:500]), turn(y[:500]), method, task="regression").save(tmp_path / "e.json")
    predicted = el.Ensemble.load(tmp_path / "e.json").model.predict(turn(x[500:]))
    assert (predicted.min() if kind == "counts" else predicted.max()) == turn(0)


def test_members_may_lead_past_a_bound():
    """Summer's temperatures are all above 0."""
    x, y = counts(examples=200)
    assert el.RegressionEnsemble("shrunk").fit(x, y).predict(np.full((1, x.shape[1]), -5.0)) < -3


@pytest.mark.parametrize("rate", [0.5, 0.005])
def test_a_large_fit_from_a_sample_is_as_good_as_from_every_row(rate, monkeypatch):
    random = np.random.default_rng(0)
    labels = 1 * (random.random(30_000) < rate)
    odds = np.log(rate) + 2 * labels[:, None] + random.normal(size=(30_000, 4)) * [1, 2, 3, 1] - 1
    logits = np.stack([0 * odds, odds], -1)
    losses = []
    for most in 20_000, 3000:
        monkeypatch.setattr(shrinkage, "MOST_ROWS", most)
        p = el.ShrunkSuperLearner().fit(logits, labels).predict_proba(logits)
        losses.append(-np.log(p[np.arange(30_000), labels]).mean())
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


@both_kinds
def test_zeros_are_told_from_sure_networks(classes):
    logits, _ = equal_members(0, 200, 3, classes)
    assert not any(shrinkage.gives_zeros(scale * logits) for scale in (1, 5, 100))
    logits[:, 1] = el.to_logits(softmax(2 * logits[:, 1], 1).round(1))
    assert shrinkage.gives_zeros(logits + 7)
