import numpy as np
import pandas as pd
import pytest

from ensemblelab import InputError
from ensemblelab.paper import verdicts
from ensemblelab.paper.verdicts import Claim, Contrast


def outcomes(random, examples, only_first, only_second):
    cell = random.choice(4, examples, p=[only_first, only_second, 0.8, 0.2 - only_first - only_second])
    return (cell == 0) | (cell == 2), (cell == 1) | (cell == 2)


def test_a_whole_table_of_verdicts_covers_together():
    random, missed = np.random.default_rng(0), []
    for _ in range(400):
        claims = [Claim("", "", "greater", [Contrast("", *outcomes(random, 1000, 0.05, 0.05))]) for _ in range(12)]
        table = verdicts.judge_all({"first": claims[:6], "second": claims[6:]})
        missed.append(((table["low"] > 0) | (table["high"] < 0)).any())
    assert 0.02 < np.mean(missed) < 0.075


@pytest.mark.parametrize(
    ("relation", "first", "second", "verdict"),
    [
        ("greater", 200, 100, "holds"),
        ("greater", 110, 100, "inconclusive"),
        ("greater", 100, 200, "fails"),
        ("greater", 0, 0, "fails"),
        ("no worse", 50, 55, "holds"),
        ("no worse", 500, 530, "inconclusive"),
        ("no worse", 0, 20, "fails"),
        ("equal", 20, 25, "holds"),
        ("equal", 140, 100, "inconclusive"),
        ("equal", 100, 300, "fails"),
    ],
)
def test_the_rule_and_the_weakest_contrast(relation, first, second, verdict):
    image = np.arange(10_000)
    safe = Contrast("safe", image < (500 if relation == "greater" else 0), image < 0)
    tested = Contrast("tested", image < first, (image >= first) & (image < first + second))
    row = verdicts.judge(Claim("", "", relation, [safe, tested]), family=1)
    assert (row["verdict"], row["contrast"], row["effect"]) == (verdict, "tested", (first - second) / 10_000)


def share_of(verdict, trials, claim):
    return np.mean([verdicts.judge(claim(), family=1, alpha=0.1)["verdict"] == verdict for _ in range(trials)])


@pytest.mark.parametrize("exceptions", [0, 1])
def test_a_false_claim_holds_no_more_often_than_alpha_allows_and_not_much_less(exceptions):
    """The worst case: just too many contrasts are null, and the rest are plainly true. One tail is alpha / 2."""
    random = np.random.default_rng(1)

    def claim():
        rates = [(0.05, 0.05)] * (exceptions + 1) + [(0.15, 0.01)] * 5
        return Claim("", "", "greater", [Contrast("", *outcomes(random, 2000, *r)) for r in rates], "", exceptions)

    assert 0.025 < share_of("holds", 700, claim) < 0.07


@pytest.mark.parametrize("exceptions", [0, 1])
def test_a_true_claim_fails_no_more_often_than_alpha_allows(exceptions):
    """The worst case: every contrast is on the edge, but for the excused ones, which are plainly false."""
    random = np.random.default_rng(2)

    def claim():
        rates = [(0.05, 0.05)] * 6 + [(0.01, 0.15)] * exceptions
        return Claim("", "", "no worse", [Contrast("", *outcomes(random, 2000, *r)) for r in rates], "", exceptions)

    assert 0.015 < share_of("fails", 700, claim) < 0.07


def test_a_lucky_validation_set_does_not_make_a_claim_hold():
    random = np.random.default_rng(3)

    def claim(refits):
        luck = random.normal(0, 0.01, 21)  # of the real fit, then of twenty others
        sides = outcomes(random, 4000, 0.05 + luck[0] / 2, 0.05 - luck[0] / 2)
        return Claim("", "", "greater", [Contrast("", *sides, refits=luck[0] + luck[1:] if refits else None)])

    assert share_of("holds", 500, lambda: claim(refits=True)) < 0.07
    assert share_of("holds", 500, lambda: claim(refits=False)) > 0.15


def test_alpha_and_the_margin_move_a_verdict():
    image = np.arange(10_000)
    contrasts = [Contrast("", image < 140, (image >= 140) & (image < 240))]
    assert [verdicts.judge(Claim("", "", "greater", contrasts), 1, alpha)["verdict"] for alpha in (0.05, 0.001)] == [
        "holds",
        "inconclusive",
    ]
    assert [verdicts.judge(Claim("", "", "equal", contrasts), 1, margin=m)["verdict"] for m in (0.01, 0.0005)] == [
        "holds",
        "fails",
    ]
    with pytest.raises(InputError, match="alpha must lie"):
        verdicts.judge(Claim("", "", "equal", contrasts), 1, alpha=5)


def test_only_holds_against_fails_is_a_flip():
    def table(*results):
        return pd.DataFrame({"claim": ["a", "b", "c"], "reading": "corrected", "verdict": results})

    tables = {"short": table("holds", "holds", "holds"), "quick": table("holds", "inconclusive", "fails")}
    assert verdicts.flips(tables) == ["c (corrected): holds on short, fails on quick"]
