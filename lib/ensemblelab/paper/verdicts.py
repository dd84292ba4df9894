"""The fixed rule that turns evidence on a claim into holds, fails or inconclusive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Array
from ensemblelab.stats import intervals

ALPHA = 0.05  # bounds the chance of any wrong verdict in a table
MARGIN = 0.005  # "as good as" means within half a point
NEGLIGIBLE = 0.001  # "better" fails once even a tenth of a point is ruled out
HOLDS, INCONCLUSIVE, FAILS = VERDICTS = "holds", "inconclusive", "fails"
Relation = Literal["greater", "no worse", "equal"]


class Finding(NamedTuple):
    interval: intervals.Interval
    p: float  # McNemar's, corrected as the interval is; NaN where it does not apply


@dataclass(frozen=True)
class Contrast:
    """One value for each test image on either side. Two classifiers' right-or-wrong values also get McNemar's test."""

    name: str
    first: Array
    second: Array
    classifiers: bool = True
    refits: Array | None = None  # the effect after fitting again on each resample of the validation images

    def finding(self, alpha: float, tests: int) -> Finding:
        """As one of so many tests that share `alpha`."""
        interval = intervals.paired(self.first, self.second, 1 - alpha / tests)
        if self.refits is not None:
            interval = intervals.widened(interval, self.refits, 1 - alpha / tests)
        p = min(1.0, tests * intervals.mcnemar(self.first, self.second)) if self.classifiers else np.nan
        return Finding(interval, p)


@dataclass(frozen=True)
class Claim:
    text: str
    section: str
    relation: Relation  # that `first` must bear to `second`, in every contrast but `exceptions` of them
    contrasts: Sequence[Contrast]
    quote: str = ""  # the paper's own words
    exceptions: int = 0


def rule(
    relation: Relation,
    interval: intervals.Interval,
    p: float,
    alpha: float = ALPHA,
    margin: float = MARGIN,
    against: Finding | None = None,
) -> str:
    """The verdict on one contrast. Failing is judged on `against`, if that needs another correction than holding."""
    (_, low, high), ((_, wide_low, wide_high), wide_p) = interval, against or (interval, p)
    if relation == "greater":
        return HOLDS if low > 0 and not p >= alpha else FAILS if wide_high < NEGLIGIBLE else INCONCLUSIVE
    if relation == "no worse":
        return FAILS if wide_high < 0 and not wide_p >= alpha else HOLDS if low > -margin else INCONCLUSIVE
    outside = wide_low > margin or wide_high < -margin
    return HOLDS if -margin < low and high < margin else FAILS if outside else INCONCLUSIVE


def judge(claim: Claim, family: int, alpha: float = ALPHA, margin: float = MARGIN) -> dict[str, Any]:
    """A claim is as good as its weakest contrast, after its exceptions. That contrast is the one reported.

    Each of the `family` verdicts gets an equal share of `alpha`. A claim that needs all its contrasts holds wrongly
    only if one particular false contrast passes, so they need no correction (Berger, 1982); it could fail wrongly on
    any of them, so they share. With exceptions, both counts follow Benjamini and Heller (2008).
    """
    if not (0 < alpha < 1 and margin > 0):
        raise InputError(f"alpha must lie between 0 and 1, and the margin above 0; got {alpha} and {margin}.")
    chances_to_hold, chances_to_fail = claim.exceptions + 1, len(claim.contrasts) - claim.exceptions
    rows = []
    for contrast in claim.contrasts:
        in_favour, against = (contrast.finding(alpha, family * n) for n in (chances_to_hold, chances_to_fail))
        verdict = rule(claim.relation, *in_favour, alpha, margin, against)
        interval, p = against if verdict == FAILS else in_favour
        weakness = round(abs(interval.effect) if claim.relation == "equal" else -interval.effect, 10)
        row = {**interval._asdict(), "verdict": verdict, "mcnemar_p": p, "contrast": contrast.name}
        rows.append(((VERDICTS.index(verdict), weakness), row))
    weakest_first = sorted(rows, key=lambda row: row[0], reverse=True)
    return weakest_first[claim.exceptions][1]


def judge_all(claims: Mapping[str, Sequence[Claim]], alpha: float = ALPHA, margin: float = MARGIN) -> pd.DataFrame:
    """One row for each claim under each reading."""
    family = sum(map(len, claims.values()))
    rows = [
        {
            "claim": claim.text,
            "section": claim.section,
            "reading": reading,
            **judge(claim, family, alpha, margin),
            "relation": claim.relation,
            "quote": claim.quote,
        }
        for versions in zip(*claims.values(), strict=True)
        for reading, claim in zip(claims, versions, strict=True)
    ]
    return pd.DataFrame(rows)


def flips(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """A line for each verdict that holds on one library and fails on another. `tables` are by library."""
    side_by_side = pd.DataFrame({name: t.set_index(["claim", "reading"])["verdict"] for name, t in tables.items()})
    return [
        f"{claim} ({reading}): " + ", ".join(f"{verdict} on {name}" for name, verdict in row.dropna().items())
        for (claim, reading), row in side_by_side.iterrows()
        if {HOLDS, FAILS} <= set(row)
    ]
