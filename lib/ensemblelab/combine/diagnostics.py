"""Signs that a member's scores are not what their owner thinks."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ensemblelab.scores.arrays import Array
from ensemblelab.scores.problem import Problem
from ensemblelab.scores.task import MULTILABEL

MOST_SCORES = 20_000_000  # beyond this, only evenly spaced rows are examined
SAMPLE = 2000  # rows that are enough to recognise a duplicate


def duplicates(names: Sequence[str], predictions: Sequence[Array]) -> list[str]:
    rows = slice(None, None, max(1, len(predictions[0]) // SAMPLE))
    samples = [p[rows] for p in predictions]
    tolerance = 1e-5 * max(np.ptp(sample) for sample in samples)
    twins: dict[int, int] = {}
    for i, j in combinations(range(len(names)), 2):
        if j not in twins and all(np.abs(samples[i][r] - samples[j][r]).max() <= tolerance for r in (0, slice(None))):
            twins[j] = i
    return [f"{names[j]} duplicates {names[i]}, so averages and votes count it twice." for j, i in twins.items()]


def squashed_twice(p: Array, exclusive: bool) -> str | None:
    """A softmax of probabilities lies in [1, e] / (e + K − 1); a sigmoid of them in [0.5, 0.7311]."""
    if len(p) < 10:
        return None
    classes = p.shape[1]
    if (not exclusive or classes == 2) and any(
        side.min() > 0.499 and 0.62 < side.max() < 0.7321 for side in (p.T if exclusive else [p])
    ):
        return "sigmoid"
    logs = np.log(p[:SAMPLE].clip(min=1e-300))
    inner = logs - logs.mean(1, keepdims=True) + 1 / classes  # the probabilities whose softmax these would be
    return "softmax" if exclusive and inner.min() > -0.01 and inner.max() > 0.5 + 0.5 / classes else None


def diagnose(problem: Problem) -> list[str]:
    rows = slice(None, None, max(1, problem.scores.size // MOST_SCORES))
    task, names, labels = problem.schema.task, problem.schema.names, problem.labels[rows]
    predictions = [problem.output_of(member, rows) for member in range(len(names))]
    notes = duplicates(names, predictions)
    if task == MULTILABEL:
        for name, truth in zip(problem.schema.classes.names, problem.labels.T, strict=True):
            if not (0 in truth and 1 in truth):
                notes.append(f"The label {name} does not show both classes, so its AUC is undefined.")
    errors = np.array([task.error(labels, predicted) for predicted in predictions])
    chance = task.chance(len(problem.schema.classes.names))
    for position, (name, predicted) in enumerate(zip(names, predictions, strict=True)):
        if not task.numeric and (twice := squashed_twice(predicted, task.exclusive)):
            notes.append(
                f"{name} looks like a {twice} applied twice: its probabilities stay between {predicted.min():.3f} and "
                f"{predicted.max():.3f}. Save the scores from before the last {twice}."
            )
        others = np.delete(errors, position)
        rival = np.sort(others)[min(1, len(others) // 3)] if len(others) else 0  # a leak may come in a pair
        if errors[position] < rival / 5 and (task.numeric or rival * len(labels) >= 10):
            notes.append(
                f"{name} has under a fifth of the error of its rivals ({errors[position]:.3g} against {rival:.3g}). "
                "The labels may have leaked: check that it was not trained on these rows."
            )
        if chance and errors[position] > chance + 2 * (chance * (1 - chance) / len(labels)) ** 0.5:
            notes.append(f"{name} is worse than chance. Check the order of its classes and rows.")
    return notes
