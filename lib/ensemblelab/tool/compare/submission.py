"""Predictions as a table: in our own shape, or in that of a sample submission."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array
from ensemblelab.core.combiners import REJECTED
from ensemblelab.core.errors import InputError, listed
from ensemblelab.tool.methods.fitting import Prediction
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import LABEL_NAMES, PREDICTION_NAMES
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.read.sample import sample_order, sample_rows
from ensemblelab.tool.scores.classes import Classes, without_class
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.problem import Problem
from ensemblelab.tool.scores.rows import Rows

# A submission must spell ids and classes exactly, so it gets no apostrophes. What could really run is refused instead.
RUNNABLE = re.compile(r"\s*(=|[-+@].*[(|])", re.DOTALL)


def winners(labels: Array, prediction: Prediction) -> Array:
    """Return each row's class among these labels, or None where a vote rejected the row."""
    values, decisions = prediction
    chosen = values.argmax(1) if decisions is None else decisions
    return np.where(chosen == REJECTED, np.array(None), labels[chosen]) if REJECTED in chosen else labels[chosen]


def predicted_columns(layout: Layout, prediction: Prediction) -> dict[str, Array]:
    (values, decisions), names = prediction, layout.classes.names
    if layout.task.numeric:
        return {"prediction": values} if decisions is None else {"prediction": decisions, "value": values}
    columns = {f"p_{name}": values[:, n] for n, name in enumerate(names)}
    if layout.task.exclusive:
        return {"prediction": winners(layout.classes.labels, prediction)} | columns
    if decisions is not None:
        columns |= {f"prediction_{name}": decisions[:, n] for n, name in enumerate(names)}
    return columns


def prediction_table(layout: Layout, rows: Rows, prediction: Prediction) -> pd.DataFrame:
    """Make what `predict` writes without a sample: the ids, then the task's own columns."""
    columns = predicted_columns(layout, prediction)
    return with_index(pd.DataFrame(rows.identity(columns) | columns, copy=False), rows.frame_index)


def with_index(table: pd.DataFrame, index: pd.Index | None) -> pd.DataFrame:
    """Give the table the user's own index, so that `frame["p"] = table["prediction"]` puts each row in its place."""
    if index is None:
        return table
    # pandas cannot merge or sort on a name that is both a column's and the index's.
    names = [None if name in table.columns.tolist() else name for name in index.names]
    table.index = index.set_names(names)
    return table


def refuse_runnable(cells: Array, origin: str) -> None:
    for cell in cells:
        if isinstance(cell, str) and RUNNABLE.match(cell):
            raise InputError(f"{origin}: a spreadsheet could run {cell!r} as a formula. Rename it.")


@dataclass(frozen=True)
class SampleSubmission:
    """A sample submission."""

    sheet: Sheet
    rows: Rows
    open_columns: list[int]  # all but those that identify a row
    join: str | None = None  # as the user stated it

    @property
    def dialect(self) -> dict[str, Any]:
        """The arguments with which `write_csv` writes a table as the sample is written."""
        separator = self.sheet.separator if self.sheet.separator in ",;\t|" else " "
        return {"formula": RUNNABLE, "sep": separator, "header": bool(self.sheet.titles)}

    def filled(self, problem: Problem, prediction: Prediction, decide: bool | None) -> pd.DataFrame:
        """Fill in the sample. `decide` says whether the metric scores decisions; if it is None, the sample tells."""
        values: Array
        layout, (values, decisions) = problem.schema, prediction
        if columns := self.class_columns(layout):
            if decide and not layout.task.exclusive:  # 0 or 1 for each label
                values = 1 * (values > 0.5) if decisions is None else decisions
            answers = dict(zip(columns, values.T, strict=True))
        else:
            column = self.target_column(layout)
            answers = {column: self.one_answer(column, layout, prediction, decide)}
        order, table = sample_order(problem, self.rows, self.join), self.sheet.frame.reset_index(drop=True)
        for column, answer in answers.items():
            table[column] = answer[order]
        return with_index(table.rename(columns=self.sheet.titles), self.rows.frame_index)

    def class_columns(self, layout: Layout) -> list[int]:
        """Find the column for each class or label, if the sample has one for each."""
        classes, titles = layout.classes, self.sheet.titles
        if layout.task.numeric:
            return []
        keys = [classes.key(name) for name in classes.names]
        columns = [c for c in self.open_columns if c in titles and without_class(titles[c], keys) is not None]
        if len(columns) != len(keys):
            columns = self.open_columns
            # Two columns may also be a key or a feature, and then the target.
            has_one_target = any(map(self.sheet.is_text, columns)) or len(self.placeholders()) == 1
            if layout.task.exclusive and (len(columns) != len(keys) or has_one_target):
                return []
        if len(columns) == len(keys) == 1:
            return columns
        own_titles = [titles[c] for c in columns if c in titles] or None
        order, _ = classes.columns_of(self.sheet.origin, own_titles, len(columns))
        return [columns[position] for position in order]

    def placeholders(self) -> list[int]:
        """Find the columns that have the same value in every row, as those that wait to be filled do."""
        return [c for c in self.open_columns if self.sheet.count(c) == 1]

    def target_column(self, layout: Layout) -> int:
        """Find the one column to fill: by the title that the fit's labels had, by a usual title, or by its values."""
        as_in_fit = self.sheet.named(*layout.tables.label_columns)
        usual = self.sheet.named(*LABEL_NAMES, *PREDICTION_NAMES)
        # A feature may be called y or class, and a column such as the year may be constant: so first try both signs.
        placeholders = self.placeholders()
        for columns in self.open_columns, as_in_fit, set(usual) & set(placeholders), usual, placeholders:
            candidates = set(columns) & set(self.open_columns)
            if len(candidates) == 1:
                return candidates.pop()
        each = f", or one for each class ({listed(layout.classes.names)})" if layout.classes.names else ""
        has = listed(map(self.sheet.title, self.open_columns)) or "none"
        raise InputError(f"{self.sheet.origin} needs one column to fill{each}. Beside its ids, it has {has}.")

    def one_answer(self, column: int, layout: Layout, prediction: Prediction, decide: bool | None) -> Array:
        (values, decisions), classes = prediction, layout.classes
        if layout.task.numeric:
            return values if decisions is None else decisions
        if decide is None:
            decide = not self.sheet.is_fractional(column)
        if not decide and len(classes.names) == 2:
            return values[:, self.scored_class(column, classes)]
        refuse_runnable(classes.labels, "The classes")
        return winners(classes.labels, prediction)

    def scored_class(self, column: int, classes: Classes) -> int:
        """Find the class that one column is about: the one in its title, or else the positive one."""
        named = classes.named_in(self.sheet.titles.get(column, ""))
        return classes.lowest_first(f"The one column of {self.sheet.origin}")[1] if named is None else named


def read_sample(like: Any, scored: Rows, options: Options) -> SampleSubmission:
    if isinstance(like, SampleSubmission):
        return like
    sheet, rows, open_columns = sample_rows(like, scored, options)
    for column in sheet.columns.keys() - open_columns:
        refuse_runnable(sheet.columns[column], f"The ids of {sheet.origin}")
    if isinstance(like, pd.DataFrame):  # an index without a name is no column
        sheet = sheet.without(set(sheet.named("")).intersection(range(sheet.levels)))
    return SampleSubmission(sheet, rows, open_columns, options.join.get("like"))
