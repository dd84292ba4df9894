"""The true labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse, product
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Floats, Integers, part_of
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.files.numbers import MISSING
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import LABEL_NAMES
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.rows import first_of_each_id
from ensemblelab.tool.scores.classes import Texts, folded
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.rows import Rows, as_index

BLANK, UNCERTAIN = 2, 3
# What a cell of a multi-label file may say.
FLAGS = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
FLAGS |= dict.fromkeys(MISSING, BLANK) | dict.fromkeys(["-1", "-100", "u", "?", "uncertain"], UNCERTAIN)
MEANINGS = {"ignore": np.nan, "negative": 0.0, "positive": 1.0}
SPREADSHEET_ERRORS = "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"
UNLABELLED = "-1", "-100"  # as scikit-learn and torch mark a row without a label


@dataclass(frozen=True)
class Target:
    """The columns of a sheet that hold the true labels."""

    sheet: Sheet
    rows: Rows
    columns: list[int]
    given: dict[str, Any] = field(default_factory=dict)  # folds, groups and the like
    candidates: Sequence[int] = ()  # if `columns` is only a first guess, all the columns that could be the labels
    is_among_scores: bool = False  # the sheet is a score file too
    dropped: int = 0  # how many rows were left out

    def take(self, positions: Integers | slice) -> "Target":
        given = {key: part_of(values, positions) for key, values in self.given.items()}
        return replace(self, sheet=self.sheet.take(positions), rows=self.rows.take(positions), given=given)

    @property
    def names(self) -> list[str]:
        return [self.sheet.titles.get(column, str(n)) for n, column in enumerate(self.columns)]

    @property
    def titles(self) -> list[str]:
        return self.sheet.titles_of(self.columns)

    @property
    def place(self) -> str:
        return f"{self.sheet.origin}, {listed(map(self.sheet.title, self.columns))}"

    @cached_property
    def as_numbers(self) -> Floats | None:
        return self.sheet.numbers_or_none(self.columns[0]) if len(self.columns) == 1 else None

    @cached_property
    def distinct(self) -> frozenset[str]:
        """The folded names of the classes or labels that it shows. A quantity with fractions shows none."""
        if len(self.columns) > 1:
            return frozenset(map(folded, self.names))
        if self.sheet.is_fractional(self.columns[0]):
            return frozenset()
        return frozenset(map(folded, set(self.cells) - {""}))

    @cached_property
    def cells(self) -> Texts:
        """Each row's class, or "" if it is blank."""
        if len(self.columns) > 1:
            if not self.is_one_hot:
                raise InputError(f"{self.rows.origin} has several labels a row. Pass --label-column or another --task.")
            return np.array(self.names, dtype=object)[self.marks.argmax(1)]
        cells = self.sheet.text(self.columns[0])
        is_error = as_index(cells).isin(SPREADSHEET_ERRORS)
        if is_error.any():
            at = is_error.argmax()
            raise InputError(f"{self.sheet.place(at, self.columns[0])}: {cells[at]!r} is no label. Correct that cell.")
        return np.where(as_index(cells).isin(["nan", "NaN", "#N/A"]), "", cells)

    @property
    def is_text(self) -> bool:
        """Whether the labels came as strings from a format that could have held numbers."""
        return self.sheet.unit == "row" and isinstance(self.sheet.columns[self.columns[0]][0], str)

    @cached_property
    def marks(self) -> Integers:
        """Each cell as 0, 1, BLANK or UNCERTAIN, with the shape (examples, labels)."""
        columns = []
        for column in self.columns:
            codes, cells = pd.factorize(self.sheet.text(column))
            marks = np.array([FLAGS.get(cell.casefold(), -1) for cell in cells], np.int8)[codes]
            if marks.min() < 0:
                at = marks.argmin()
                raise InputError(
                    f"{self.sheet.place(at, column)}: {cells[codes[at]]!r} is not 1, 0, -1 or blank, as each of "
                    "several labels must be. Regression takes one target at a time: combine each quantity by itself."
                )
            columns.append(marks)
        return np.column_stack(columns)

    @property
    def is_one_hot(self) -> bool:
        return bool((self.marks.sum(1) == 1).all())

    def could_be_predicted_by(self, values: Floats | None) -> bool:
        """Tell whether the labels are numbers, and these are on their scale."""
        truth = self.as_numbers
        if truth is None or values is None:
            return False
        return bool(abs(np.nanmedian(values) - np.nanmedian(truth)) <= 2 * np.nanstd(truth))

    def classes(self, options: Options) -> frozenset[str]:
        """Return the folded names of the classes that the user listed, or else of those that the labels show."""
        return frozenset(map(folded, map(str, options.classes or ()))) or self.distinct

    def flags(self, options: Options) -> Floats:
        """Return each cell as 1, 0, or NaN if it is to be ignored. Ask what blank and uncertain cells mean."""
        policies = {"blank": options.blank, "uncertain": options.uncertain}
        counts = {"blank": np.sum(self.marks == BLANK), "uncertain": np.sum(self.marks == UNCERTAIN)}
        if unstated := [key for key, count in counts.items() if count and not policies[key]]:
            meanings = {"they are unknown": "ignore", "they mean no": "negative", "they mean yes": "positive"}
            raise Question(
                f"{self.rows.origin} has {counts['blank']:,} blank and {counts['uncertain']:,} uncertain (-1) cells, "
                f"against {np.sum(self.marks == 0):,} of 0.",
                {meaning: dict.fromkeys(unstated, policy) for meaning, policy in meanings.items()},
            )
        return np.array([0, 1, *(MEANINGS[policy or "ignore"] for policy in policies.values())])[self.marks]

    def unlabelled(self, options: Options) -> Array:
        """Return a mask of the rows that have no label and are to be left out, or ask about them."""
        if len(self.columns) > 1 or options.task == "multilabel":
            return np.zeros(len(self.rows), bool)
        blank = self.cells == "" if self.as_numbers is None else np.isnan(self.as_numbers)
        if blank.any() and options.blank != "ignore":
            message = f"{self.rows.place(int(blank.argmax()))}: the label is missing. Fill it in."
            raise Question(message, {"such rows are to be left out": {"blank": "ignore"}})
        if options.uncertain == "ignore":
            blank |= np.isin(self.cells, UNLABELLED)
        return blank

    def numbers(self) -> Floats:
        if len(self.columns) > 1:
            raise InputError(
                f"{self.rows.origin} has several targets, and regression takes one. Choose it with --label-column."
            )
        values = self.sheet.numbers(self.columns[0]).astype(np.float64)
        finite = np.isfinite(values)
        if not finite.all():
            raise InputError(f"{self.rows.place(int(finite.argmin()))}: the target is missing or infinite. Fill it in.")
        return values

    def encoded(self, layout: Layout, options: Options) -> Array:
        """Return the labels as numbers, as the classes' positions, or as a 0 or 1 for each label."""
        if layout.task.numeric:
            return self.numbers()
        if layout.task.exclusive:
            return layout.classes.encode(self.cells, self.rows.place)
        order, _ = layout.classes.columns_of(self.rows.origin, self.names, len(self.columns))
        return self.flags(options)[:, order]

    def once_each(self) -> "Target":
        return self.take(first_of_each_id(self.rows, *map(self.sheet.columns.__getitem__, self.columns)))


def stated_labels(sheet: Sheet, options: Options) -> list[int]:
    """Return the columns that the user named as the labels."""
    for name in options.label_columns:
        if sheet.titles and not sheet.named(name):
            raise InputError(f"{sheet.origin} has no column {name!r}; it has {listed(sheet.titles.values())}.")
    return sheet.named(*options.label_columns)


def titled_labels(sheet: Sheet, options: Options) -> list[int]:
    """Return the columns that are titled as the labels are. Beside `label`, a `target` of 0.83 is a score."""
    own = options.label_columns if len(options.label_columns) == 1 else ()  # several labels' titles are the scores' too
    titled = [c for c in dict.fromkeys(sheet.named(*own, *LABEL_NAMES)) if c not in sheet.named(*options.beside)]
    return list(filterfalse(sheet.is_fractional, titled)) or titled


def labelled_sheet(sources: Sequence[Source], options: Options) -> Sheet:
    """Return the first sheet that has the stated labels beside its scores, or else the first with usual ones."""
    for titles, source in product([options.label_columns, LABEL_NAMES], sources):
        is_numbered = source.values is not None and source.sheet.named("0")  # an archive has a column for each label
        if source.path and (source.sheet.named(*titles) or is_numbered):
            return source.sheet
    raise InputError("The labels are missing: no score file has them. Pass --labels FILE, or --label-column.")


def which_labels(sheet: Sheet, columns: Sequence[int]) -> Question:
    message = f"{sheet.origin} does not show which column has the labels. Name it with --label-column."
    return Question(message, {f"it is {title}": {"label_columns": [title]} for title in sheet.titles_of(columns[:5])})
