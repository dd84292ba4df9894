"""The true labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Floats, Integers
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.formats import Arrays, check_sizes, load
from ensemblelab.tool.readers.names import FOLD_NAMES, ID_NAMES, LABEL_NAMES, is_generic, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.rows import find_rows, first_of_each_id
from ensemblelab.tool.readers.sheet import MISSING, Sheet, from_array
from ensemblelab.tool.scores.classes import Texts, folded
from ensemblelab.tool.scores.problem import Rows, Schema

BLANK, UNCERTAIN = 2, 3
# What a cell of a multi-label file may say.
FLAGS = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
FLAGS |= dict.fromkeys(MISSING, BLANK) | dict.fromkeys(["-1", "-100", "u", "?", "uncertain"], UNCERTAIN)
MEANINGS = {"ignore": np.nan, "negative": 0.0, "positive": 1.0}
UNLABELLED = "-1", "-100"  # as scikit-learn and torch mark a row without a label


@dataclass(frozen=True)
class Target:
    """The columns of a sheet that hold the true labels."""

    sheet: Sheet
    rows: Rows
    columns: list[int]
    given: dict[str, Array] = field(default_factory=dict)  # folds, groups and the like
    candidates: Sequence[int] = ()  # if `columns` is only a first guess, all the columns that could be the labels
    is_among_scores: bool = False  # the sheet is a score file too
    dropped: int = 0  # how many rows were left out

    def take(self, positions: Integers | slice) -> "Target":
        given = {key: values[positions] for key, values in self.given.items()}
        return replace(self, sheet=self.sheet.take(positions), rows=self.rows.take(positions), given=given)

    @property
    def names(self) -> list[str]:
        return [self.sheet.titles.get(column, str(n)) for n, column in enumerate(self.columns)]

    @property
    def titles(self) -> list[str]:
        return self.names if self.sheet.header else []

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
        return frozenset(() if self.sheet.is_fractional(self.columns[0]) else map(folded, set(self.cells) - {""}))

    @cached_property
    def cells(self) -> Texts:
        """Each row's class, or "" if it is blank."""
        if len(self.columns) == 1:
            cells = self.sheet.text(self.columns[0])
            return np.where(pd.Series(cells).isin(["nan", "NaN", "#N/A"]), "", cells)
        if not self.is_one_hot:
            raise InputError(f"{self.rows.origin} has several labels a row. Pass --label-column or another --task.")
        return np.array(self.names, dtype=object)[self.marks.argmax(1)]

    @property
    def is_text(self) -> bool:
        """Whether the labels came as strings from a format that could have held numbers."""
        return self.sheet.unit == "row" and isinstance(self.sheet.frame[self.columns[0]].iloc[0], str)

    @cached_property
    def marks(self) -> Integers:
        """Each cell as 0, 1, BLANK or UNCERTAIN, with the shape (examples, labels)."""
        columns = []
        for column in self.columns:
            codes, cells = pd.factorize(self.sheet.text(column))
            if bad := [code for code, cell in enumerate(cells) if cell.casefold() not in FLAGS]:
                at = self.sheet.place(int((codes == bad[0]).argmax()), column)
                raise InputError(
                    f"{at}: {cells[bad[0]]!r} is not 1, 0, -1 or blank, as each of several labels must be. "
                    "Regression takes one target at a time: combine each quantity by itself."
                )
            columns.append(np.array([FLAGS[cell.casefold()] for cell in cells], np.int8)[codes])
        return np.column_stack(columns)

    @property
    def is_one_hot(self) -> bool:
        return bool((self.marks.sum(1) == 1).all())

    def could_be_predicted_by(self, values: Floats) -> bool:
        """Tell whether the labels are numbers, and these are on their scale."""
        truth = self.as_numbers
        return truth is not None and bool(abs(np.nanmedian(values) - np.nanmedian(truth)) <= 2 * np.nanstd(truth))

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
        return blank | np.isin(self.cells, UNLABELLED) if options.uncertain == "ignore" else blank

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


def side_table(arrays: Arrays, origin: str, options: Options, labels: bool) -> Sheet | None:
    """Return the arrays of an archive that describe its rows (ids, labels, folds and groups) as a sheet."""
    told = options.id_column or "id", *options.beside, *options.label_columns
    wanted = {*ID_NAMES, *FOLD_NAMES, *LABEL_NAMES, "groups", *map(plain, told)} - set(map(plain, options.ignore))
    columns: dict[str, Array] = {}
    for key, array in arrays.items():
        if plain(key) in wanted and array.ndim in (1, 2) and array.size == len(array):
            columns[key] = array.ravel()
        elif plain(key) in wanted and array.ndim == 2 and labels:  # one-hot, or several labels a row
            columns |= {str(n): column for n, column in enumerate(array.T)}
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"{origin}: {listed(columns)} should each have one entry for every example.")
    if not columns:
        return None
    frame = pd.DataFrame(dict(enumerate(columns.values())))
    return Sheet(origin, frame.set_axis(range(1, len(frame) + 1)), list(columns))


def as_sheet(loaded: Sheet | Arrays, origin: str, options: Options) -> Sheet:
    if isinstance(loaded, Sheet):
        return loaded
    if len(loaded) == 1:
        return from_array(next(iter(loaded.values())), origin)
    sheet = side_table(loaded, origin, options, labels=True)
    if not sheet:
        raise InputError(f"{origin} has the keys {listed(loaded)}. Name the labels' key with --label-column.")
    return sheet


def load_table(path: Path, options: Options, as_written: bool = False) -> Sheet:
    check_sizes(path)
    return as_sheet(load(path, options, as_written), str(path), options)


def find_target(sheet: Sheet, options: Options, headers: Sequence[list[str]] | None, schema: Schema | None) -> Target:
    """Find the labels and their ids. `headers` are those of the score files, or None if this sheet is one of them.

    Where a file of labels has several columns that could be them, this is a first guess, for `choose_labels` to settle.
    """
    stated = options.label_columns if sheet.header else ()
    if absent := [name for name in stated if not sheet.named(name)]:
        raise InputError(f"{sheet.origin} has no column {absent[0]!r}; it has {listed(sheet.titles.values())}.")
    as_fitted = schema.layout.get("label_columns", []) if schema else []
    if not stated and all(map(sheet.named, as_fitted)):
        stated = as_fitted
    named = [c for c in sheet.named(*LABEL_NAMES) if c not in sheet.named(*options.beside)]
    named = [c for c in named if not sheet.is_fractional(c)] or named  # beside `label`, a `target` of 0.83 is a score
    columns = sheet.named(*stated) or (named if len(named) == 1 else [])
    guess = Target(sheet, Rows(sheet.origin, sheet.frame.index.to_numpy()), columns)

    def may_be_scores(column: int) -> bool:
        return headers is None and not sheet.is_text(column) and guess.could_be_predicted_by(sheet.numbers(column))

    expected = shared_id_title(sheet, columns or [sheet.frame.columns[-1]], headers or ())
    rows, rest = find_rows(sheet, options, expected, columns, may_be_scores)
    # Text that never repeats, such as a review, names no classes.
    candidates = [
        c for c in rest if not (headers is not None and sheet.is_text(c) and sheet.frame[c].is_unique)
    ] or rest
    is_open = not stated and len(candidates) > 1 and headers is not None and bool(sheet.header)
    if not columns and len(candidates) == 1:
        columns = candidates
    if not columns and not named:
        flags = [c for c in candidates if all(cell.casefold() in FLAGS for cell in set(sheet.text(c)))]
        columns = flags if len(flags) > 1 else []
    if not columns and not is_open:
        raise which_labels(sheet, candidates)
    columns = columns or candidates[-1:]

    kept = first_of_each_id(rows, *(sheet.frame[c].to_numpy() for c in columns))
    if not is_open:  # any scores are held by their own Source
        sheet = sheet.without([c for c in rest if c not in columns and sheet.is_fractional(c)])
    return Target(sheet, rows, columns, {}, candidates if is_open else (), headers is None).take(kept)


def shared_id_title(sheet: Sheet, labels: list[int], headers: Sequence[list[str]]) -> str:
    """Return the title of a column without repeats that the score files have too, such as customer_no."""
    shared = []
    for header in headers:  # in `id,price`, the last column is the prediction, though the labels' file has it too
        shared += header if any(map(is_generic, header)) else header[:-1]
    for column in sorted(sheet.named(*filter(None, shared))):
        if column not in labels and not is_generic(sheet.titles[column]) and sheet.frame[column].is_unique:
            return sheet.titles[column]
    return ""


def which_labels(sheet: Sheet, columns: Sequence[int]) -> InputError:
    titles = [sheet.titles[c] for c in columns[:5] if sheet.header]
    message = f"{sheet.origin} does not show which column has the labels. Name it with --label-column."
    return Question(message, {f"it is {title}": {"label_columns": [title]} for title in titles})
