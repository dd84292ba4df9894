"""Fit on the validation images, predict the test images, and set the results beside the published ones."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone

from ensemblelab.ensembles.averaging import Average
from ensemblelab.ensembles.base import Combiner
from ensemblelab.ensembles.voting import Vote
from ensemblelab.errors import EnsembleWarning
from ensemblelab.paper.design import ARCHITECTURES, ORACLE
from ensemblelab.scores.arrays import Array, Floats, softmax, true_log_probabilities
from ensemblelab.scores.library import DATA, ScoreLibrary, complete_profiles, load_library
from ensemblelab.stats import intervals

AS_PUBLISHED, CORRECTED = READINGS = "as-published", "corrected"
Cell = tuple[str, str, str]  # row, column, reading


def readings_of(library: ScoreLibrary) -> Sequence[str]:
    """The paper's mix-up, like its numbers, belongs to CIFAR-10."""
    return READINGS if library.index.dataset == "CIFAR-10" else (CORRECTED,)


def libraries_beside(library: ScoreLibrary, folders: str = "") -> dict[str, ScoreLibrary]:
    """This library, then those in `folders`: with commas between, "none", or empty for the shipped ones of its data."""
    if folders:
        others = [load_library(folder.strip()) for folder in folders.split(",") if folders.lower() != "none"]
    else:
        shipped = [load_library(shipped=name) for name in complete_profiles() if name != library.profile]
        others = [other for other in shipped if other.index.dataset == library.index.dataset]
    named: dict[str, ScoreLibrary] = {}
    for number, each in enumerate([library, *others], 1):
        named[f"{each.profile}-{number}" if each.profile in named else each.profile] = each
    return named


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
    refits: dict[Cell, Array] = field(default_factory=dict)  # (resamples of the validation images, test images)

    @property
    def readings(self) -> list[str]:
        return list(dict.fromkeys(reading for _, _, reading in self.predictions))

    def right(self, row: str, column: str, reading: str = CORRECTED) -> Array:
        return self.predictions[row, column, reading] == self.labels

    def difference(
        self, first: tuple[str, str], second: tuple[str, str], reading: str = CORRECTED
    ) -> intervals.Interval:
        """In accuracy, between two (row, column) cells."""
        return intervals.paired(self.right(*first, reading), self.right(*second, reading))

    def accuracies(self) -> dict[Cell, intervals.Interval]:
        return {cell: intervals.proportion(self.right(*cell)) for cell in self.predictions}


def fitted(method: Combiner, scores: Floats, labels: Array, counts: Array | None = None) -> Combiner:
    with warnings.catch_warnings():  # of the second softmax, which the published reading makes on purpose
        warnings.filterwarnings("ignore", ".* expects logits", EnsembleWarning)
        model: Combiner = clone(method).fit(scores, labels, *([] if counts is None else [counts]))
    return model


def refitted(method: Combiner, validation: Floats, labels: Array, test: Floats, resamples: int) -> Array:
    """The test predictions after a fit on each bootstrap resample. Every method gets the same resamples."""
    predicted_with: dict[bytes, Array] = {}  # a selector makes the same few choices again and again
    predictions = []
    for counts in intervals.resample_counts(np.arange(len(labels)), resamples, seed=0):
        model = fitted(method, validation, labels, counts)
        if (key := model.weights_.round(9).tobytes()) not in predicted_with:
            predicted_with[key] = model.predict(test).astype(np.int16)
        predictions.append(predicted_with[key])
    return np.array(predictions)


def evaluate(
    library: ScoreLibrary,
    columns: Mapping[str, Sequence[str]],
    methods: Mapping[str, Combiner],
    readings: Sequence[str] | None = None,
    resamples: int = 0,
) -> Evaluation:
    """Every method on every column's members, under each reading, with the best member on the test set as an oracle.

    With `resamples`, each method that learns its weights is also fitted on that many resamples of the validation set.
    """
    outcome, labels = Evaluation(library.labels("test"), {}, {}), library.labels("validation")
    for column, members in columns.items():
        oracle = members[library.right("test", members).sum(0).argmax()]
        for reading in readings or readings_of(library):
            validation, test = (scores_under(reading, library, split, members) for split in ("validation", "test"))
            outcome.predictions[ORACLE, column, reading] = library.logits("test", [oracle])[:, 0].argmax(1)
            for row, method in methods.items():
                model = outcome.models[row, column, reading] = fitted(method, validation, labels)
                outcome.predictions[row, column, reading] = model.predict(test)
                if resamples and not isinstance(method, Average | Vote):
                    outcome.refits[row, column, reading] = refitted(method, validation, labels, test, resamples)
    return outcome


def member_accuracies(library: ScoreLibrary, cells: Mapping[tuple[str, str], str]) -> dict[Cell, intervals.Interval]:
    """The test accuracy of the member in each (row, column). A softmax changes no argmax, so the readings agree."""
    return {
        (*cell, reading): intervals.proportion(library.right("test", [member])[:, 0])
        for cell, member in cells.items()
        for reading in readings_of(library)
    }


def cross_entropies(library: ScoreLibrary) -> dict[Cell, intervals.Interval]:
    """The cells of Table 6."""
    return {
        (row, "Test set", reading): intervals.mean(
            -true_log_probabilities(scores_under(reading, library, "test", [member]), library.labels("test"))[:, 0]
        )
        for row, member in ARCHITECTURES.items()
        for reading in readings_of(library)
    }


@cache
def published_table(number: int) -> pd.DataFrame:
    return pd.read_csv(DATA / "published.csv").query(f"table == {number}")


def published(number: int, row: str, column: str) -> float:
    return float(published_table(number).set_index(["row", "column"])["value"][row, column])


def beside_published(number: int, reproduced: Mapping[Cell, tuple[float, float, float]]) -> pd.DataFrame:
    """A table of the paper in long form: each published cell under each reading, with our value and its interval.

    Without the published reading, the results are of another data set, and the published values are left empty.
    """
    readings = [reading for reading in READINGS if any(cell[2] == reading for cell in reproduced)]
    rows = [
        (cell.row, cell.column, reading, cell.metric, cell.value, *reproduced[cell.row, cell.column, reading])
        for cell in published_table(number).itertuples()
        for reading in readings
    ]
    table = pd.DataFrame(rows, columns=["row", "column", "reading", "metric", "published", "reproduced", "low", "high"])
    return table if AS_PUBLISHED in readings else table.assign(published=np.nan)
