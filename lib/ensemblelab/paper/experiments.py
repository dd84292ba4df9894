"""Fit on the validation images, predict the test images, and set the results beside the published ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone

from ensemblelab.ensembles.base import Combiner
from ensemblelab.paper.design import ORACLE
from ensemblelab.scores.arrays import Array, Floats, softmax
from ensemblelab.scores.library import DATA, ScoreLibrary
from ensemblelab.stats import intervals

AS_PUBLISHED, CORRECTED = READINGS = "as-published", "corrected"
Cell = tuple[str, str, str]  # row, column, reading


def scores_under(reading: str, library: ScoreLibrary, split: str, members: Sequence[str]) -> Floats:
    """What each method receives as "the scores". As published, every network but NIN hands over probabilities."""
    logits = library.logits(split, members)
    if reading == CORRECTED:
        return logits
    return np.where((np.array(members) == "nin")[:, None], logits, softmax(logits))


@dataclass(frozen=True)
class Evaluation:
    labels: Array
    models: dict[Cell, Combiner]
    predictions: dict[Cell, Array]

    def right(self, row: str, column: str, reading: str = CORRECTED) -> Array:
        return self.predictions[row, column, reading] == self.labels

    def difference(
        self, first: tuple[str, str], second: tuple[str, str], reading: str = CORRECTED
    ) -> intervals.Interval:
        """In accuracy, between two (row, column) cells."""
        return intervals.paired(self.right(*first, reading), self.right(*second, reading))

    def accuracies(self) -> dict[Cell, intervals.Interval]:
        return {cell: intervals.proportion(self.right(*cell)) for cell in self.predictions}


def evaluate(
    library: ScoreLibrary,
    columns: Mapping[str, Sequence[str]],
    methods: Mapping[str, Combiner],
    readings: Sequence[str] = READINGS,
) -> Evaluation:
    """Every method on every column's members, under each reading, with the best member on the test set as an oracle."""
    outcome = Evaluation(library.labels("test"), {}, {})
    for column, members in columns.items():
        oracle = members[library.right("test", members).sum(0).argmax()]
        for reading in readings:
            validation, test = (scores_under(reading, library, split, members) for split in ("validation", "test"))
            outcome.predictions[ORACLE, column, reading] = library.logits("test", [oracle])[:, 0].argmax(1)
            for row, method in methods.items():
                model = clone(method).fit(validation, library.labels("validation"))
                outcome.models[row, column, reading] = model
                outcome.predictions[row, column, reading] = model.predict(test)
    return outcome


def member_accuracies(library: ScoreLibrary, cells: Mapping[tuple[str, str], str]) -> dict[Cell, intervals.Interval]:
    """The test accuracy of the member in each (row, column). A softmax changes no argmax, so the readings agree."""
    return {
        (*cell, reading): intervals.proportion(library.right("test", [member])[:, 0])
        for cell, member in cells.items()
        for reading in READINGS
    }


@cache
def published_table(number: int) -> pd.DataFrame:
    return pd.read_csv(DATA / "published.csv").query(f"table == {number}")


def published(number: int, row: str, column: str) -> float:
    return float(published_table(number).set_index(["row", "column"])["value"][row, column])


def beside_published(number: int, reproduced: Mapping[Cell, tuple[float, float, float]]) -> pd.DataFrame:
    """A table of the paper in long form: each published cell under each reading, with our value and its interval."""
    rows = [
        (cell.row, cell.column, reading, cell.metric, cell.value, *reproduced[cell.row, cell.column, reading])
        for cell in published_table(number).itertuples()
        for reading in READINGS
    ]
    return pd.DataFrame(rows, columns=["row", "column", "reading", "metric", "published", "reproduced", "low", "high"])
