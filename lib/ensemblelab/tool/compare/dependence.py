"""Which rows err together, and so count as one unit in the folds and the intervals."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ensemblelab.core.arrays import Array, Floats, Integers, subsample
from ensemblelab.tool.compare.folds import Split, forward_splits, numbered, splits_by, splits_of, time_blocks
from ensemblelab.tool.metrics.definitions import METRICS
from ensemblelab.tool.readers.names import is_id_like
from ensemblelab.tool.readers.patterns import vary_between
from ensemblelab.tool.scores.problem import Problem

BLOCKS = 12  # of time: few enough to outlast most autocorrelation, and two for each part of five forward folds
NEIGHBOURS = 4  # rows in the short blocks, which reveal an autocorrelation that soon fades
FALSE_ALARMS = 0.01  # the chance that independent rows are taken to follow any of the columns
LARGEST_GROUP = 0.25  # a value that this share of the rows have describes them, as sex does, and does not group them
MOST_MEMBERS = 8  # whose errors are examined

# Errors follow features too, such as years of education. That is no dependence: new rows will have the same values.
# So a column must be titled as an identifier or a time, or else prove to be one. These match a title's words.
IDENTIFIER = re.compile(
    r"(^groups?|^cluster|\b(patient|subject|participant|person|user|customer|client|account|household|speaker|author"
    r"|writer|session|visit|study|scan|slide|lesion|video|recording|document|query|device|site|hospital|school|store))"
    r"( ?(id|no|nr|num|number|code|key|name))?$|\b(uid|uuid|pid|mrn|identifier)$"
)
TIME = re.compile(  # such as order_day or week_no, but not candidate_id or years_married
    r"\b(date|datetime|timestamp)\b"
    r"|\b(time|t|ts|dt|hour|day|week|month|quarter|year|period|(time)?step|era)( ?(id|no|num|number|index|idx))?$"
)
NO_TIME = re.compile(r"\b(birth\w*|born|dob|per|since)\b|\bof (day|week|month)$")  # hours_per_week, day_of_week


@dataclass(frozen=True)
class Units:
    """Groups of rows, or blocks of time, that are independent of one another."""

    numbers: Integers  # of each row's unit
    found_in: str = ""  # the column, if the user did not state them
    time: Array | None = None  # of each row, if the units are blocks of it

    @classmethod
    def of_time(cls, time: Array, found_in: str = "") -> "Units":
        return cls(time_blocks(time, BLOCKS), found_in, time)

    @property
    def in_time(self) -> bool:
        return self.time is not None

    def __len__(self) -> int:
        return int(self.numbers.max()) + 1

    def __str__(self) -> str:
        units = f"{len(self):,} {'blocks of time' if self.in_time else 'groups'}"
        if not self.found_in:
            return f"The intervals rest on {units}."
        return (
            f"The errors follow {self.found_in}, so the intervals rest on {units} "
            "(--groups or --time states the units; --ignore leaves a column out)."
        )

    def are_split_by(self, splits: list[Split]) -> bool:
        """Tell whether most held-out rows share their unit with rows that the fit saw."""
        seen = [np.isin(self.numbers[held], self.numbers[fitting]) for fitting, held in splits]
        return bool(np.concatenate(seen).mean() > 0.5)


def examined_members(problem: Problem) -> Integers:
    count = len(problem.schema.members)
    return np.arange(count)[subsample(count, MOST_MEMBERS)]


def error_signals(problem: Problem) -> Floats:
    """Return what a gain is made of, as (rows, signals): the squared errors against each other, and their bias.

    They are ranks, so that no outlier decides, and are centred within each class, so that a column which only repeats
    the labels shows nothing.
    """
    task, labels = problem.schema.task, problem.labels
    squared_error: Any = METRICS[task][task.squared_error]
    losses, biases = [], []
    for member in examined_members(problem):
        predicted = problem.output_of(member)
        losses.append(squared_error.prepare(labels, predicted).influence(np.ones(len(labels))))
        biases.append(np.subtract(*task.forecasts(labels, predicted)))
    signals = list(losses - np.mean(losses, 0))
    if labels.ndim == 1:
        signals.append(np.mean(biases, 0))
    ranks = pd.DataFrame(np.transpose(signals)).rank()
    centres = ranks.groupby(labels).transform("mean") if task.exclusive else ranks.mean()
    return np.asarray(ranks - centres)


def unit_sums(signals: Floats, units: Integers) -> Floats:
    return np.column_stack([np.bincount(units, signal) for signal in signals.T])


def p_value(signals: Floats, units: Integers) -> float:
    """Test whether the units differ, by an analysis of variance that is corrected for the number of centred signals."""
    sizes = np.bincount(units)
    if not 1 < len(sizes) < len(units):
        return 1.0
    between = (unit_sums(signals, units) ** 2 / sizes[:, None]).sum(0)
    within = ((signals**2).sum(0) - between).clip(min=1e-9)
    freedom_between, freedom_within = len(sizes) - 1, len(units) - len(sizes)
    largest_f = (between / within).max() * freedom_within / freedom_between
    return float(fdtrc(freedom_between, freedom_within, largest_f)) * signals.shape[1]


def design_effect(signals: Floats, units: Integers) -> float:
    """Return the factor by which these units multiply the variance of a mean."""
    return float((unit_sums(signals, units) ** 2).sum() / max((signals**2).sum(), 1e-9))


def words_of(title: str) -> str:
    """Part a title's words by spaces, in lower case: patientID and PATIENT_ID both become "patient id"."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", title).strip().lower()


def units_in(title: str, column: Array) -> Units:
    """Return what the units would be, if the errors followed this column."""
    words = words_of(title)
    is_time = column.dtype.kind == "M" or (column.dtype.kind == "i" and TIME.search(words))
    is_hour_of_day = words.endswith("hour") and column.dtype.kind == "i" and column.max() <= 24
    if is_time and not (is_hour_of_day or NO_TIME.search(words)):
        return Units.of_time(column.astype(np.int64), title)
    codes = pd.factorize(column)[0]
    is_blank = (codes < 0) | (column == "")
    codes[is_blank] = -1 - np.flatnonzero(is_blank)  # each blank stands alone
    return Units(pd.factorize(codes)[0], title)


def are_near_copies(problem: Problem, units: Units) -> bool:
    """Tell whether every member makes much the same error on all of a unit's rows.

    A feature does not pass: some member has learnt it, and the labels' own noise differs from row to row.
    """
    task, labels = problem.schema.task, problem.labels
    outputs = np.array([problem.output_of(member) for member in examined_members(problem)])
    if labels.ndim == 1:
        errors = np.column_stack([np.subtract(*task.forecasts(labels, predicted)) for predicted in outputs])
    else:
        errors = np.nansum(outputs - labels, axis=2).T
    return bool(vary_between(errors, units.numbers).all())


def are_identified(problem: Problem, units: Units) -> bool:
    """Tell whether a column identifies units or times, and is no feature."""
    if units.in_time or is_id_like(units.found_in) or IDENTIFIER.search(words_of(units.found_in)):
        return True
    return are_near_copies(problem, units)


def p_value_of_units(signals: Floats, units: Units) -> float:
    """Test whether the errors follow these units. A time is tested both in long blocks and in short ones."""
    if units.time is None:
        return p_value(signals, units.numbers)
    short_blocks = time_blocks(units.time, len(signals) // NEIGHBOURS)
    return 2 * min(p_value(signals, units.numbers), p_value(signals, short_blocks))


def lengthened(signals: Floats, units: Units) -> Units:
    """Make blocks of time twice as long, where the errors outlast a block."""
    if units.time is None or p_value(signals, units.numbers) > FALSE_ALARMS:
        return units
    longer = replace(units, numbers=time_blocks(units.time, BLOCKS // 2))
    return max(units, longer, key=lambda each: design_effect(signals, each.numbers))


def find_units(problem: Problem) -> Units | None:
    """Return the user's groups or time, or else those of a column that the errors follow.

    Of several, the one that widens the intervals most is taken.
    """
    rows, candidates = len(problem.labels), []
    if problem.groups is not None:
        candidates.append(Units(numbered(problem.groups, "groups", rows)))
    if problem.time is not None and np.ptp(problem.time) > 0:
        candidates.append(Units.of_time(problem.time))
    candidates = candidates or followed_columns(problem)
    if not any(units.in_time for units in candidates) and len(candidates) <= 1:  # there is nothing to weigh up
        return next(iter(candidates), None)
    signals = error_signals(problem)
    candidates = [lengthened(signals, units) for units in candidates]
    return max(candidates, key=lambda units: design_effect(signals, units.numbers))


def followed_columns(problem: Problem) -> list[Units]:
    """Find the identifiers and times beside the labels that the members' errors follow."""
    rows = len(problem.labels)
    columns = [units_in(title, column) for title, column in problem.beside.items()]
    repeating = [units for units in columns if 1 < np.bincount(units.numbers).max() < LARGEST_GROUP * rows]
    if not repeating:
        return []
    signals, level = error_signals(problem), FALSE_ALARMS / len(repeating)
    followed = [units for units in repeating if p_value_of_units(signals, units) < level]
    return [units for units in followed if are_identified(problem, units)]


def splits_for(problem: Problem, units: Units | None, folds: Any, seed: int) -> list[Split]:
    """Return the user's own folds, or make a number of them that run forward in time or keep each unit together."""
    labels, counted = problem.labels, isinstance(folds, int | np.integer)
    if counted and problem.time is not None:
        return forward_splits(problem.time, folds)
    if counted and units and units.in_time and folds > 1:
        return splits_of(labels, units.numbers * folds // len(units))
    if counted and units:
        return splits_of(labels, folds, units.numbers, seed)
    if hasattr(folds, "split"):
        folds = splits_by(folds, labels, problem.groups)
    groups = None if problem.groups is None else numbered(problem.groups, "groups", len(labels))
    return splits_of(labels, folds, groups, seed)
