from functools import partial

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import ensemblelab as el
from ensemblelab.tool.compare.folds import splits_of
from ensemblelab.tool.metrics.choice import find_metric
from ensemblelab.tool.metrics.definitions import METRICS, Takes
from ensemblelab.tool.scores.classes import Classes
from synthetic import library

OF_CLASSES = {
    "accuracy": sk.accuracy_score,
    "balanced-accuracy": sk.balanced_accuracy_score,
    "macro-f1": partial(sk.f1_score, average="macro"),
    "weighted-f1": partial(sk.f1_score, average="weighted"),
    "f1": sk.f1_score,
    "mcc": sk.matthews_corrcoef,
    "qwk": partial(sk.cohen_kappa_score, weights="quadratic"),
}
OF_SCORES = {
    "nll": sk.log_loss,
    "auc": partial(sk.roc_auc_score, multi_class="ovr"),
    "average-precision": sk.average_precision_score,
}
OF_NUMBERS = {
    "mse": sk.mean_squared_error,
    "mae": sk.mean_absolute_error,
    "mape": sk.mean_absolute_percentage_error,
    "rmse": sk.root_mean_squared_error,
    "msle": sk.mean_squared_log_error,
    "rmsle": sk.root_mean_squared_log_error,
    "r2": sk.r2_score,
}
RANDOM = np.random.default_rng(0)
WEIGHTS = None, RANDOM.exponential(size=400)


@pytest.mark.parametrize("weights", WEIGHTS, ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "classes"), [(n, k) for n in OF_CLASSES | OF_SCORES for k in (2, 4) if (n, k) != ("f1", 4)]
)
def test_classification_metrics_are_scikit_learns(name, classes, weights):
    logits, labels = library(classes=classes)
    p = softmax(logits[:, 0].round(), 1)  # with many ties
    given = p.argmax(1) if name in OF_CLASSES else p[:, 1] if classes == 2 else p
    expected = (OF_CLASSES | OF_SCORES)[name](labels, given, sample_weight=weights)
    assert METRICS["classification"][name](labels, p, weights) == pytest.approx(expected)


@pytest.mark.parametrize("weights", WEIGHTS, ids=["plain", "weighted"])
@pytest.mark.parametrize("name", OF_NUMBERS)
def test_regression_metrics_are_scikit_learns(name, weights):
    targets, predicted = np.random.default_rng(1).exponential(size=(2, 400))
    expected = OF_NUMBERS[name](targets, predicted, sample_weight=weights)
    assert METRICS["regression"][name](targets, predicted, weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["balanced-accuracy", "f1", "mcc", "average-precision"])
def test_a_multilabel_metric_is_the_mean_over_the_known_labels(name):
    random = np.random.default_rng(2)
    p, labels = random.random((300, 3)), random.choice([0, 1, np.nan], (300, 3))
    given = p if name in OF_SCORES else p > 0.5
    each = [(OF_CLASSES | OF_SCORES)[name](y[y >= 0], x[y >= 0]) for y, x in zip(labels.T, given.T, strict=True)]
    assert METRICS["multilabel"][name](labels, p) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("name", ["auc", "rmse", "r2", "mae"])
def test_an_interval_without_resampling_is_as_wide_as_the_sampling_error(name):
    random, effects, errors = np.random.default_rng(0), [], []
    metric = METRICS["classification" if name == "auc" else "regression"][name]
    for _ in range(400):
        labels, weights = 1 * (random.random(300) < 0.3), random.uniform(0.2, 2, 300)
        noisy = labels[:, None] + random.normal(size=(300, 2)) * [0.7, 1]
        first, second = (metric.prepare(labels, np.c_[-x, x] if name == "auc" else x) for x in noisy.T)
        effects.append(first(weights) - second(weights))
        errors.append(np.linalg.norm(first.influence(weights) - second.influence(weights)))
    assert np.mean(errors) == pytest.approx(np.std(effects), rel=0.1)


@pytest.mark.parametrize(
    ("function", "upward", "takes"),
    [
        (sk.log_loss, False, Takes.VALUES),
        (partial(sk.log_loss, normalize=False), False, Takes.VALUES),
        (partial(sk.roc_auc_score, max_fpr=0.1), True, Takes.VALUES),
        (sk.hinge_loss, False, Takes.VALUES),
        (sk.d2_log_loss_score, True, Takes.VALUES),
        (sk.cohen_kappa_score, True, Takes.DECISIONS),
        (partial(sk.fbeta_score, beta=2), True, Takes.DECISIONS),
        (sk.zero_one_loss, False, Takes.DECISIONS),
        ("jaccard_macro", True, Takes.DECISIONS),
        ("neg_log_loss", False, Takes.VALUES),
        ("roc_auc_ovo", True, Takes.VALUES),
    ],
)
def test_the_direction_and_input_of_scikit_learns_metrics_are_known(function, upward, takes):
    metric = find_metric("classification", function, None, Classes(["0", "1"]), library(classes=2)[1])
    assert (metric.greater_is_better, metric.takes) == (upward, takes)


@pytest.mark.parametrize("function", [sk.max_error, sk.mean_poisson_deviance, partial(sk.mean_pinball_loss, alpha=1)])
def test_scikit_learns_losses_of_numbers_are_minimised(function):
    targets, predicted = np.random.default_rng(1).exponential(size=(2, 50))
    metric = find_metric("regression", function, None, Classes([]), targets)
    assert metric.score(targets, predicted) == pytest.approx(-function(targets, predicted))


def test_the_direction_of_any_other_function_is_asked_for():
    def shortfall(truth, forecast):
        return np.maximum(truth - forecast, 0).mean()

    random = np.random.default_rng(0)
    y = random.gamma(5, 10, 200)
    members = {"good": y + random.normal(size=200), "poor": y + 15 * random.normal(size=200)}
    with pytest.raises(el.InputError, match="greater_is_better"):
        el.compare(members, y, metric=shortfall)
    assert el.compare(members, y, metric=shortfall, greater_is_better=False).members[0].name == "good"


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda y, called: (y != called).mean(), [0, 1]),
        (lambda y, called: called[y == 1].mean(), [0, 1]),
        (lambda y, p: sk.average_precision_score(y, p), [1, 2]),
        (lambda y, p: np.mean(p.argmax(1) == y), [1, 2, 3]),
        (lambda y, p: np.mean(p.argmax(1) == y), ["dog", "bird", "cat"]),
    ],
)
def test_an_input_that_cannot_be_proved_is_asked_for(function, names):
    with pytest.raises(el.InputError, match="response_method"):
        measured(function, names, True)


def test_a_percentage_of_zero_is_refused():
    with pytest.raises(el.InputError, match="one is 0"):
        METRICS["regression"]["mape"](np.arange(3.0), np.ones(3))


def test_a_scorer_that_we_do_not_have_gives_scikit_learns_number():
    targets, predicted = np.random.default_rng(1).exponential(size=(2, 50))
    metric = find_metric("regression", "neg_median_absolute_error", None, Classes([]), targets)
    assert metric(targets, predicted) == -sk.median_absolute_error(targets, predicted)


@pytest.mark.parametrize(("name", "message"), [("f1", "macro-f1"), ("best", "accuracy"), ("f1_samples", "f1_samples")])
def test_a_metric_that_does_not_apply(name, message):
    with pytest.raises(el.InputError, match=message):
        el.compare(*library(), metric=name)


def test_numbered_classes_rank_as_numbers_in_any_column_order():
    logits, labels = library()
    values = np.array([2, 0, 1])
    expected = sk.cohen_kappa_score(values[labels], values[logits[:, 0].argmax(1)], weights="quadratic")
    assert find_metric("classification", "qwk", None, Classes(["2", "0", "1"]), labels)(
        labels, logits[:, 0]
    ) == pytest.approx(expected)


def test_a_split_that_leaks_is_refused():
    with pytest.raises(el.InputError, match="also holds out"):
        splits_of(np.zeros(4), [([0, 1], [2, 3])], groups=np.array([0, 1, 1, 2]))


def measured(metric, names, greater_is_better=None, **stated):
    """Our score on columns in the order of `names`; the user's labels and decisions; and the probabilities."""
    logits, codes = library(classes=len(names))
    p, classes = softmax(logits[:, 0], 1), Classes([str(name) for name in names], **stated)
    found = find_metric("classification", metric, greater_is_better, classes, codes)
    return found.score(codes, p), np.array(names)[codes], np.array(names)[p.argmax(1)], p


@pytest.mark.parametrize("names", [[1, 2], [2, 1], [-1, 1], [1, 0]])
@pytest.mark.parametrize("function", [sk.f1_score, sk.recall_score, partial(sk.fbeta_score, beta=2)])
def test_functions_and_scorers_see_the_users_own_labels(function, names):
    for metric in function, sk.make_scorer(function), lambda y, called: function(y, called):
        value, y, called, _ = measured(metric, names, True)
        assert value == pytest.approx(function(y, called))


@pytest.mark.parametrize("names", [[1, 2], [2, 1]])
def test_a_function_of_one_column_gets_its_positive_classs(names):
    scorer = sk.make_scorer(sk.average_precision_score, response_method="predict_proba")
    for metric in sk.average_precision_score, partial(sk.average_precision_score, average="macro"), scorer:
        value, y, _, p = measured(metric, names)
        assert value == pytest.approx(sk.average_precision_score(y, p[:, names.index(1)]))


def test_words_reach_a_function_and_a_scorer():
    function = partial(sk.precision_score, pos_label="fraud")
    for metric in function, sk.make_scorer(function), lambda model, x, y: function(y, model.predict(x)):
        value, y, called, _ = measured(metric, ["legit", "fraud"])
        assert value == pytest.approx(function(y, called))


@pytest.mark.parametrize("metric", [lambda y, p: sk.log_loss(y, p), sk.get_scorer("neg_log_loss")])
def test_probabilities_follow_the_sorted_labels(metric):
    value, y, _, p = measured(metric, ["dog", "bird", "cat"], False)
    assert value == pytest.approx(-sk.log_loss(y, p[:, [1, 2, 0]]))


@pytest.mark.parametrize("names", [[0, 1], [1, 2, 3], [20, 10, 30]])
def test_a_function_that_accepts_only_the_classes_numbers_gets_them(names):
    value, y, _, p = measured(lambda y, p: p[np.arange(len(y)), y].mean(), names, True)
    assert value == pytest.approx(p[y[:, None] == names].mean())


@pytest.mark.parametrize("metric", ["f1", "recall", sk.f1_score, sk.recall_score, sk.make_scorer(sk.recall_score)])
def test_the_positive_class_of_words_is_stated_or_asked_for(metric):
    with pytest.raises(el.InputError, match="positive="):
        measured(metric, ["fraud", "legit"])
    value, y, called, _ = measured(metric, ["fraud", "legit"], positive="fraud")
    function = sk.f1_score if metric in ("f1", sk.f1_score) else sk.recall_score
    assert value == pytest.approx(function(y, called, pos_label="fraud"))


def test_a_scorer_of_margins_and_one_of_several_labels():
    value, y, _, p = measured(sk.make_scorer(sk.roc_auc_score, response_method="decision_function"), [5, 3])
    assert value == pytest.approx(sk.roc_auc_score(y, p[:, 0]))
    random = np.random.default_rng(0)
    p, labels = random.random((50, 2)), random.integers(2, size=(50, 2))
    for name, expected in (
        ("f1_micro", sk.f1_score(labels, p > 0.5, average="micro")),
        ("roc_auc", sk.roc_auc_score(labels, p)),
    ):
        metric = find_metric("multilabel", sk.get_scorer(name), None, Classes(["a", "b"]), labels)
        assert metric(labels, p) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 4, 400])
@pytest.mark.parametrize("name", [name for name, metric in METRICS["classification"].items() if metric.vectorised])
def test_many_draws_at_once_give_each_ones_value(name, classes):
    logits, labels = library(members=1, classes=classes, signal=3)
    value = METRICS["classification"][name].prepare(labels, logits[:, 0].argmax(1))
    draws = np.random.default_rng(0).poisson([[1], [1], [0.02]], (3, 400)).astype(float)
    np.testing.assert_allclose(value(draws), [value(draw) for draw in draws], atol=1e-12)


def test_calibration_error_is_the_gap_in_scikit_learns_bins():
    logits, labels = library()
    p, times = softmax(logits[:, 0], 1), np.resize([0, 1, 3], 400)
    confidence, right = p.max(1).repeat(times), (p.argmax(1) == labels).repeat(times)
    accuracy, stated = calibration_curve(right, confidence, n_bins=15)
    counts = np.histogram(confidence, 15, (0, 1))[0]
    expected = np.average(np.abs(accuracy - stated), weights=counts[counts > 0])
    assert METRICS["classification"]["ece"](labels, p, times) == pytest.approx(expected)
