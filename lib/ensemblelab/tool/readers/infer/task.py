"""What the files are about: classes, several labels a row, or a number."""

from collections.abc import Sequence

import numpy as np

from ensemblelab.core.arrays import Array, Floats, subsample
from ensemblelab.core.errors import Question, listed
from ensemblelab.tool.readers.checks.association import Truth, standardised
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.patterns import find_distributions
from ensemblelab.tool.readers.tables.target import UNLABELLED, Target
from ensemblelab.tool.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION, Task, task_named


def find_task(target: Target, tables: Sequence[Source], options: Options) -> Task:
    """Return the task that the user stated or that the labels show."""
    if options.task:
        return task_named(options.task)
    if len(target.columns) > 1:
        return CLASSIFICATION if target.is_one_hot else MULTILABEL
    if not target.distinct:  # the labels have fractions
        return REGRESSION
    tables = [table for table in tables if table.width]
    if target.as_numbers is None or len(target.distinct) <= 2 or options.classes or not tables:
        return CLASSIFICATION
    return task_of_whole_numbers(target, target.as_numbers, tables, options)


def task_of_whole_numbers(target: Target, truth: Floats, tables: Sequence[Source], options: Options) -> Task:
    """Tell from the predictions whether whole labels name classes or measure something, or else ask."""
    rows, count = subsample(len(truth), 2000), len(target.distinct)
    shown = listed(f"{number:g}" for number in np.unique(truth))
    truth, samples = truth[rows], [np.nan_to_num(table.values[rows], posinf=0, neginf=0) for table in tables]
    for table, sample in zip(tables, samples, strict=True):
        if table.width >= count and options.columns != "members":  # it may have a column for each class
            has_distribution = any(run.stop - run.start >= count for run in find_distributions(sample))
            if has_distribution or table.columns_are == "classes" or are_estimates(sample, truth).mean() < 0.5:
                return CLASSIFICATION

    columns = np.hstack(samples)
    are_whole, are_labels = ~(columns % 1).any(0), np.isin(columns, truth).mean(0) > 0.5
    votes = columns[:, are_whole & are_labels & (np.ptp(columns, 0) > 0)]
    message = f"{target.rows.origin} has {count} whole numbers ({shown}), and no member has a column for each."
    answers = {"they are quantities": {"task": "regression"}, "they are classes": {"task": "classification"}}
    negative = [label for label in target.distinct if label.startswith("-")]
    if len(negative) == 1 and negative[0] in UNLABELLED and not (votes < 0).any():  # 0, 1 and −1, beside one score
        raise Question(message, {f"{negative[0]} marks a row without a label": {"uncertain": "ignore"}} | answers)
    # Beside a model that estimates the labels with fractions, whole predictions are those of a naive forecast.
    has_estimates = are_estimates(columns[:, ~are_whole], truth).any()
    if votes.size and not has_estimates and not mostly_near_misses(votes[:, 0], truth):
        return CLASSIFICATION
    is_measured = are_estimates(columns, truth).any() or 2 * len(set(truth)) > len(truth)
    may_be_probabilities = np.abs(columns).max() <= 1
    if is_measured and not may_be_probabilities and votes.shape[1] < columns.shape[1]:
        return REGRESSION
    raise Question(message, answers)


def are_estimates(columns: Floats, truth: Floats) -> Array:
    """Tell which columns are nearer to the labels than their mean is. The score of a class is not."""
    return np.asarray(((columns - truth[:, None]) ** 2).mean(0) < truth.var())


def mostly_near_misses(votes: Floats, truth: Floats) -> bool:
    """Tell whether whole predictions are mostly wrong and yet rise with the labels, as rounded quantities do."""
    missed = votes != truth
    if missed.mean() <= 0.5:
        return False
    return Truth(standardised(truth[missed, None])).rises_with(standardised(votes[missed, None]))
