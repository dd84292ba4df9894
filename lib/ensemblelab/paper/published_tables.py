"""The numbers of the paper's Tables 1 to 10, and ours set beside them."""

from collections.abc import Mapping
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd

from ensemblelab.core import intervals
from ensemblelab.core.arrays import Array
from ensemblelab.core.intervals import Interval, written
from ensemblelab.core.library import DATA
from ensemblelab.display.prose import Text, fixed, literal, show
from ensemblelab.paper.readings import AS_PUBLISHED, CORRECTED

ORACLE = "Best base learner"  # the paper's row for the member that is best on the test set
Cell = tuple[str, str, str]  # row, column, reading


@cache
def published_table(number: int) -> pd.DataFrame:
    """One table of the paper in long form: row, column, metric and value."""
    return pd.read_csv(DATA / "published.csv").query(f"table == {number}")


@cache
def published(number: int, row: str, column: str) -> float:
    """One cell of a table, or NaN if the paper has no such cell."""
    return float(published_table(number).set_index(["row", "column"])["value"].get((row, column), np.nan))


def beside_published(number: int, ours: Mapping[Cell, tuple[float, float, float]]) -> pd.DataFrame:
    """Our values and their intervals in long form, each with the paper's value if it has one.

    Results without the published reading are of another data set, so they get none of the paper's values.
    """
    table = pd.DataFrame(
        [(*cell, *interval) for cell, interval in ours.items()],
        columns=["row", "column", "reading", "reproduced", "low", "high"],
    )
    table.insert(3, "metric", published_table(number)["metric"].iloc[0])
    table.insert(4, "published", np.nan)
    if AS_PUBLISHED in table["reading"].to_numpy():
        table["published"] = [published(number, row, column) for row, column, _ in ours]
    by_first_mention = table.sort_values(["row", "column"], key=lambda names: names.factorize()[0])
    return by_first_mention.reset_index(drop=True)


def paired_differences(number: int, values: Mapping[Cell, Array]) -> pd.DataFrame:
    """Every row of a table less every other row of its column, from each cell's value on each test image."""
    beside_paper = any(reading == AS_PUBLISHED for *_, reading in values)
    rows = []
    for first, second in permutations(values, 2):
        (row, column, reading), rival = first, second[0]
        if first[1:] == second[1:]:
            theirs = published(number, row, column) - published(number, rival, column) if beside_paper else np.nan
            rows.append((row, rival, column, reading, theirs, *intervals.paired(values[first], values[second])))
    return pd.DataFrame(rows, columns=["row", "rival", "column", "reading", "published", "difference", "low", "high"])


def differences(
    number: int, right: Mapping[Cell, Array], pairs: Mapping[str, tuple[tuple[str, str], tuple[str, str]]]
) -> Text:
    """Differences in accuracy between pairs of (row, column) cells: the paper's, and ours with the single softmax."""
    table = pd.DataFrame(index=pd.Index(pairs, name="difference in test accuracy"))
    if any(reading == AS_PUBLISHED for *_, reading in right):
        theirs = [published(number, *first) - published(number, *second) for first, second in pairs.values()]
        table["paper"] = pd.Series(theirs, table.index).map(lambda gap: f"{fixed(100 * gap, 2, '+')} points", "ignore")
    ours = [intervals.paired(right[*first, CORRECTED], right[*second, CORRECTED]) for first, second in pairs.values()]
    table["ours"] = [written(Interval(*gap), 2, "points") for gap in 100 * np.array(ours)]
    return show(table.rename(literal), caption=f"**What Table {number} shows**, with paired 95% intervals.")
