import numpy as np
import pytest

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
