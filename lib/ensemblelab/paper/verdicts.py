"""The fixed rule that turns evidence on a claim into holds, fails or inconclusive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ensemblelab.scores.arrays import Array
from ensemblelab.stats import intervals

ALPHA = 0.05  # the chance of any wrong interval in the whole table
MARGIN = 0.005  # "as good as" means within half a point
NEGLIGIBLE = 0.001  # "better" fails once even a tenth of a point is ruled out
HOLDS, INCONCLUSIVE, FAILS = VERDICTS = "holds", "inconclusive", "fails"
Relation = Literal["greater", "no worse", "equal"]


@dataclass(frozen=True)
class Contrast:
    """One value for each test image on either side. Two classifiers' right-or-wrong values also get McNemar's test."""

    name: str
    first: Array
    second: Array
    classifiers: bool = True


@dataclass(frozen=True)
class Claim:
    text: str
    section: str
    relation: Relation  # that `first` must bear to `second`, in every contrast
    contrasts: Sequence[Contrast]


def rule(relation: Relation, interval: intervals.Interval, p: float) -> str:
    """`p` is McNemar's corrected p-value, or NaN where it does not apply. A direction needs it and the interval."""
    _, low, high = interval
    significant = np.isnan(p) or p < ALPHA
    if relation == "greater":
        return HOLDS if low > 0 and significant else FAILS if high < NEGLIGIBLE else INCONCLUSIVE
    if relation == "no worse":
        return FAILS if high < 0 and significant else HOLDS if low > -MARGIN else INCONCLUSIVE
    return HOLDS if low > -MARGIN and high < MARGIN else FAILS if low > MARGIN or high < -MARGIN else INCONCLUSIVE


def judge(claim: Claim, family: int) -> dict[str, Any]:
    """A claim is as good as its weakest contrast, which is the one reported.

    Bonferroni: each of the `family` verdicts gets an equal share of ALPHA, and splits it among its contrasts.
    """
    tests, rows = family * len(claim.contrasts), []
    for contrast in claim.contrasts:
        first, second = contrast.first, contrast.second
        interval = intervals.paired(first, second, 1 - ALPHA / tests)
        p = min(1.0, tests * intervals.mcnemar(first, second)) if contrast.classifiers else np.nan
        verdict = rule(claim.relation, interval, p)
        weakness = round(abs(interval.effect) if claim.relation == "equal" else -interval.effect, 10)
        row = {**interval._asdict(), "verdict": verdict, "mcnemar_p": p, "contrast": contrast.name}
        rows.append(((VERDICTS.index(verdict), weakness), row))
    return max(rows, key=lambda row: row[0])[1]


def judge_all(claims: Mapping[str, Sequence[Claim]]) -> pd.DataFrame:
    """One row for each claim under each reading."""
    family = sum(map(len, claims.values()))
    rows = [
        {
            "claim": claim.text,
            "section": claim.section,
            "reading": reading,
            **judge(claim, family),
            "relation": claim.relation,
        }
        for versions in zip(*claims.values(), strict=True)
        for reading, claim in zip(claims, versions, strict=True)
    ]
    return pd.DataFrame(rows)
