"""What each column of a table is. The values decide, and names only break ties."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ensemblelab.readers.names import PREDICTION_NAMES, is_generic, plain
from ensemblelab.scores.arrays import Array, Floats
from ensemblelab.scores.classes import folded, numbering, without_class
from ensemblelab.scores.distributions import FEWEST_ROWS, find_distributions

NO_ROLE = "fits no role"


@dataclass(frozen=True)
class Evidence:
    """What is known from outside the table."""

    classes: frozenset[str] = frozenset()  # folded; or the labels of a multi-label task
    complete: bool = False  # there are no other classes
    numeric: bool = False  # the targets may be numbers
    truth: Floats | None = None  # the targets in this table's row order, if they are numbers of any kind
    members: frozenset[str] = frozenset()  # titles that are known to be models


@dataclass
class Roles:
    """Sorts numeric columns into `models`, `left_out` and a `confidence`. Columns go by position."""

    values: Floats
    titles: list[str] | None
    evidence: Evidence
    predicted: Array | None = None  # from a column that is named as the model's own predicted class
    models: dict[str, list[int]] = field(default_factory=dict)  # under "" if they may also be one for each column
    left_out: dict[int, str] = field(default_factory=dict)
    confidence: int | None = None

    @property
    def remaining(self) -> list[int]:
        return [c for c in range(self.values.shape[1]) if c not in self.left_out]

    @property
    def worded(self) -> bool:
        return self.titles is not None and numbering(self.titles) is None

    def title(self, column: int) -> str:
        return self.titles[column] if self.titles else ""

    def is_named(self, column: int) -> bool:
        """As a known member, or after a class."""
        title = self.title(column)
        return title in self.evidence.members or (
            self.worded and without_class(title, self.evidence.classes) is not None
        )

    def leave_out(self, reasons: Mapping[int, str]) -> None:
        if len(reasons) < len(self.remaining):  # a model's only columns are its scores, however odd
            self.left_out |= reasons

    def decide(self) -> "Roles":
        if len(self.values) >= FEWEST_ROWS and self.worded:
            self.leave_out({c: "constant" for c in self.remaining if self.is_setting(c)})
        known = any(self.title(c) in self.evidence.members for c in self.remaining)
        self.models = {} if known else self.named_by_class() or self.distributions()
        if self.models:
            used = {c for columns in self.models.values() for c in columns}
            self.leave_out({c: self.derivation(c) or NO_ROLE for c in self.remaining if c not in used})
            return self
        if len(self.values) >= FEWEST_ROWS:
            self.leave_out({c: why for c in self.remaining if not self.is_named(c) and (why := self.stray(c))})
        if not known and any(is_generic(self.title(c)) for c in self.remaining):  # one model, beside its inputs
            unrelated = [c for c in self.remaining if not (self.is_named(c) or is_generic(self.title(c), partly=True))]
            self.leave_out(dict.fromkeys(unrelated, NO_ROLE))
        if self.predicted is not None and len(self.remaining) == 1 and self.is_confidence(self.remaining[0]):
            self.confidence = self.remaining[0]
        self.models = {"": self.remaining}
        return self

    def is_setting(self, column: int) -> bool:
        """A constant such as a hyperparameter. Zero may instead be a class that is never predicted."""
        cells = self.values[:, column]
        return bool(cells[0] != 0 and (cells == cells[0]).all() and not self.is_named(column))

    def named_by_class(self) -> dict[str, list[int]]:
        """Sets of columns such as rf_cat, rf_dog and knn_cat, knn_dog."""
        classes, sets = self.evidence.classes, defaultdict(list)
        for column in self.remaining if self.worded and not self.evidence.numeric else ():
            if (stem := without_class(self.title(column), classes)) is not None:
                sets[stem].append(column)
        whole = {stem: columns for stem, columns in sets.items() if len(columns) == len(classes) > 1}
        if whole and self.evidence.complete and len(whole) == 1:
            return whole
        if len(whole) < 2 or self.has_more_classes(whole):
            return {}
        return dict([next(iter(whole.items()))]) if all(map(is_generic, whole)) else whole

    def has_more_classes(self, sets: Mapping[str, list[int]]) -> bool:
        """Whether a set has a further column, for a class that no label shows."""
        used = {c for columns in sets.values() for c in columns}
        return any(stem and stem in self.title(c) for stem in sets for c in self.remaining if c not in used)

    def distributions(self) -> dict[str, list[int]]:
        columns = np.array(self.remaining)
        runs = find_distributions(self.values[:: max(1, len(self.values) // 500)][:, columns])
        if self.evidence.numeric and not any(len(run) >= len(self.evidence.classes) > 0 for run in runs):
            return {}
        return {str(n): columns[run].tolist() for n, run in enumerate(runs)}

    def is_whole(self, column: int) -> bool:
        return not np.nan_to_num(self.values[:2000, column] % 1).any()

    def derivation(self, column: int) -> str | None:
        """What else a column merely repeats."""
        cells, truth = self.values[:, column], self.evidence.truth
        if (cells == cells[0]).all():
            return "constant"
        if truth is not None and np.array_equal(cells, truth) and plain(self.title(column)) not in PREDICTION_NAMES:
            return "a copy of the labels"
        for columns in self.models.values():
            scores = self.values[:, columns]
            if np.array_equal(cells, scores.max(1)):
                return "the largest score"
            if same_partition(cells, scores.argmax(1)):
                return "the predicted class"
        return None

    def stray(self, column: int) -> str | None:
        """Why a column is no score, in a table that holds no distribution."""
        cells, classes, truth = self.values[:, column], self.evidence.classes, self.evidence.truth
        if why := self.derivation(column):
            return why if self.worded or why != "constant" else None
        if not self.is_whole(column) or not (fractions := self.fractional):
            return None
        if len(fractions) > 1 and same_partition(cells, self.values[:, fractions].argmax(1)):
            return "the predicted class"
        if self.evidence.numeric:
            off_scale = truth is not None and abs(np.nanmedian(cells) - np.median(truth)) > 2 * truth.std()
            return NO_ROLE if off_scale else None
        is_binary_vote = np.isin(cells, (0, 1)).all() and (len(classes) <= 2 or not self.worded)
        return None if is_binary_vote or len(classes) == 2 == len(classes | as_classes(cells)) else NO_ROLE

    @cached_property
    def fractional(self) -> list[int]:
        return [c for c in self.remaining if not self.is_whole(c)]

    def is_confidence(self, column: int) -> bool:
        """Whether a lone score is that of the predicted class, rather than of one fixed class."""
        score, predicted = self.values[:, column], pd.Series(self.predicted)
        if self.evidence.numeric or not 0 <= score.min() <= score.max() <= 1:
            return False
        if len(self.evidence.classes) > 2:
            return True
        ranges = pd.Series(score).groupby(predicted).agg(["min", "max"]).sort_values("min")
        thresholded = len(ranges) == 2 and ranges["max"].iloc[0] <= ranges["min"].iloc[1]
        if score.min() >= 0.5:
            return not (thresholded and predicted.value_counts().min() >= FEWEST_ROWS)
        return (
            len(ranges) == 2 and not thresholded and bool(re.search("conf|predictionscore", plain(self.title(column))))
        )


def as_classes(cells: Floats) -> set[str]:
    return {folded(str(cell)) for cell in np.unique(cells)}


def same_partition(first: Array, second: Array) -> bool:
    """Whether two columns are the same but for the names of their values."""
    return np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])
