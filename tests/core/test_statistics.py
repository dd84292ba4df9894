import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from ensemblelab.core import intervals
from ensemblelab.tool.compare import resampled
from ensemblelab.tool.metrics import definitions as metrics
from synthetic import library


@pytest.mark.parametrize("classes", [2, 5])
def test_metrics_agree_with_scikit_learn_on_a_resample(classes):
    logits, y = library(classes=classes)
    p, w = softmax(logits[:, 0].round(), 1), np.random.default_rng(1).integers(3, size=len(y)).astype(float)
    expected = {
        "accuracy": sk.accuracy_score(y, p.argmax(1), sample_weight=w),
        "nll": sk.log_loss(y, p, sample_weight=w),
        "brier": sum(sk.brier_score_loss(y == k, p[:, k], sample_weight=w) for k in range(classes == 2, classes)),
        "auc": np.mean([sk.roc_auc_score(y == k, p[:, k], sample_weight=w) for k in range(classes == 2, classes)]),
        "macro-f1": sk.f1_score(y, p.argmax(1), average="macro", sample_weight=w),
    }
    assert {name: metrics.CLASSIFICATION_METRICS[name](y, p, w) for name in expected} == pytest.approx(expected)


def test_multilabel_metrics_skip_masked_labels():
    random = np.random.default_rng(0)
    y, p = random.choice([0, 1, np.nan], (200, 3)), random.random((200, 3))
    known = [(truth[truth >= 0], scores[truth >= 0]) for truth, scores in zip(y.T, p.T, strict=True)]
    theirs = {"auc": sk.roc_auc_score, "nll": sk.log_loss, "macro-f1": lambda t, s: sk.f1_score(t, s > 0.5)}
    for name, function in theirs.items():
        assert metrics.MULTILABEL_METRICS[name](y, p) == pytest.approx(np.mean([function(*pair) for pair in known]))


def test_calibration_error_by_hand():
    p = np.array([[0.9, 0.1]] * 4 + [[0.35, 0.65]] * 2)
    error = metrics.CLASSIFICATION_METRICS["ece"](np.array([0, 0, 0, 1, 1, 1]), p)
    assert error == pytest.approx((4 * 0.15 + 2 * 0.35) / 6)


def outcomes(random, examples, only_first, only_second):
    cell = random.choice(4, examples, p=[only_first, only_second, 0.8, 0.2 - only_first - only_second])
    return (cell == 0) | (cell == 2), (cell == 1) | (cell == 2)


@pytest.mark.parametrize(
    ("examples", "first", "second"), [(10_000, 0.005, 0.004), (2000, 0.06, 0.02), (300, 0.02, 0.01)]
)
def test_paired_intervals_cover_at_their_stated_rate(examples, first, second):
    random = np.random.default_rng(0)
    drawn = [intervals.paired(*outcomes(random, examples, first, second)) for _ in range(2000)]
    assert 0.935 < np.mean([low <= first - second <= high for _, low, high in drawn]) < 0.975


def test_the_bootstrap_covers_when_rows_come_in_groups():
    random, groups, covered, naive = np.random.default_rng(0), np.repeat(np.arange(30), 10), [], []
    counts = np.array(list(resampled.resample_counts(groups, 200, seed=0)))
    for _ in range(1500):
        values = random.normal(size=30)[groups] + random.normal(size=300)
        _, low, high = resampled.bootstrap(values.mean(), counts @ values / 300, 30)
        covered.append(low <= 0 <= high)
        naive.append(np.prod(intervals.mean(values)[1:]) <= 0)
    assert 0.93 < np.mean(covered) < 0.97
    assert np.mean(naive) < 0.7


def test_wilsons_interval_of_81_in_263():
    assert intervals.proportion(np.arange(263) < 81) == pytest.approx((81 / 263, 0.2553, 0.3662), abs=5e-5)
