"""Examples that stand in several rows, as after a repeated cross-validation, so that each can count once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Floats, Integers
from ensemblelab.core.errors import Question
from ensemblelab.tool.readers.names import REPEAT_NAMES, plain
from ensemblelab.tool.readers.patterns import vary_between
from ensemblelab.tool.scores.problem import Problem
from ensemblelab.tool.scores.rows import Rows

FEWEST_EXAMPLES = 20  # with fewer, a pattern in the labels may be chance, or the levels of an experiment
MOST_REPEATS = 100


def with_repeats_grouped(problem: Problem, files: Sequence[Rows], keep_folds: bool) -> Problem:
    """Make each example's rows one group, if the labels and the members' errors both show that examples repeat."""
    labels = np.nan_to_num(problem.labels, nan=-1).reshape(len(problem.labels), -1)
    for numbers in possible_examples(labels, files):
        _, firsts, examples, sizes = np.unique(numbers, return_index=True, return_inverse=True, return_counts=True)
        all_repeat = len(sizes) >= FEWEST_EXAMPLES and np.gcd.reduce(sizes) > 1
        if all_repeat and (labels == labels[firsts[examples]]).all() and errors_repeat(problem, examples):
            remark = f"The {len(labels):,} rows repeat {len(sizes):,} examples, so each example's rows count as one."
            folds = problem.folds if keep_folds else None  # the repeats' own folds hold each example several times
            return replace(problem, groups=examples.astype(str), folds=folds, remarks=[*problem.remarks, remark])

    for title in problem.beside:
        if plain(title) not in REPEAT_NAMES:
            continue
        counts = pd.crosstab(problem.beside[title], labels[:, 0])  # of each label in each repeat
        if len(counts) > len(counts.drop_duplicates()) == 1:
            message = f"Each {title} has the same labels, so examples repeat. Keep one, or name them with --groups."
            raise Question(message, {"all the rows are different examples": {"ignore": [title]}})
    return problem


def possible_examples(labels: Array, files: Sequence[Rows]) -> Iterator[Array]:
    """Yield ways to say which example each row is."""
    for rows in files:
        if not rows.index.is_unique:  # caret's rowIndex, or the index that pandas keeps through a split
            yield pd.factorize(rows.index)[0]
    yield labels[:, 0]  # a measured quantity tells the examples apart by itself
    for repeats in range(MOST_REPEATS, 1, -1):  # one repeat below another, each in the same order
        length, left_over = divmod(len(labels), repeats)
        if not left_over and np.array_equal(labels[length:], labels[:-length]):
            yield np.arange(len(labels)) % length


def errors_repeat(problem: Problem, examples: Integers) -> bool:
    """Tell whether some member's scores, beyond what the labels explain, mostly vary between examples."""
    members = range(min(8, len(problem.schema.members)))
    scores: Floats = np.column_stack([problem.output_of(m).reshape(len(examples), -1)[:, -1] for m in members])
    truth = np.nan_to_num(problem.schema.task.ideal(problem.labels, len(problem.schema.classes.names))[:, -1])
    centred = (truth - truth.mean())[:, None]  # all 0 if there is only one label, which lstsq allows
    errors = scores - centred @ np.linalg.lstsq(centred, scores)[0]
    has_errors = errors.var(0) > 1e-12 * scores.var(0)  # those of a perfect member are only rounding
    return bool((has_errors & vary_between(errors, examples)).any())
