"""Signs that a member's scores are not what their owner thinks."""

import shlex
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform

from ensemblelab.core.arrays import Array, subsample
from ensemblelab.core.errors import InputError, listed
from ensemblelab.tool.metrics.definitions import METRICS
from ensemblelab.tool.scores.problem import Problem

MOST_SCORES = 5_000_000  # beyond this, only a sample of the rows is examined
MOST_ROWS = 2000  # enough to recognise a duplicate, or a second softmax

# A member may have leaked if its error is below all three of these.
PERFECT = 2e-3  # as an error rate, or as the share of the variance that is left
OF_RIVAL = 1 / 20  # times a good rival's error
OF_GUESSING = 1 / 50  # times that of the prior, which is itself "all but perfect" where fraud is 0.1% of the rows
LEARNT_AUC = 0.7  # from which a rival counts as good, even if it never predicts the rare class

WILD = 10  # times an error that the member makes on one row in twenty, and times another member's error on that row


def trust_flag(*names: str) -> str:
    """Spell the answer that these members are right as they are, for the command line and for Python."""
    return f"--trust {shlex.quote(','.join(names))} [trust={list(names)!r}]"


def trusted_members(trust: Sequence[str], names: Sequence[str]) -> list[str]:
    trusted = [trust] if isinstance(trust, str) else list(trust)
    if unknown := [name for name in trusted if name not in names]:
        raise InputError(f"--trust names {listed(unknown)}, but the members are {listed(names)}.")
    return trusted


def examined(problem: Problem) -> tuple[Array, list[Array]]:
    """Return the labels and each member's predictions, of as many rows as are quick to examine."""
    rows = subsample(len(problem.labels), max(1, MOST_SCORES // problem.scores[0].size))
    return problem.labels[rows], [problem.output_of(member, rows) for member in range(len(problem.schema.members))]


def find_leaks(problem: Problem, labels: Array, predictions: Sequence[Array], may_be_many: bool = False) -> list[str]:
    """Find the members that are all but perfect, where rivals that have clearly learnt the task are far from it.

    `may_be_many` says that one slip could have leaked into any number of members.
    """
    task, names = problem.schema.task, problem.schema.names
    errors = np.array([task.error(labels, predicted) for predicted in predictions])
    # The rival is the second best member. Among four or more it is the third, since a leak may come in a pair.
    rank = 2 if len(names) >= 4 else 1
    if may_be_many:
        rank = int((errors <= PERFECT).sum())
    rival = errors.argsort()[min(rank, len(names) - 1)]
    prior = task.constants(labels, len(problem.schema.classes.names), None)[0]
    guessing = task.error(labels, np.broadcast_to(prior, predictions[rival].shape))

    suspects = np.flatnonzero(errors <= min(PERFECT, OF_RIVAL * errors[rival], OF_GUESSING * guessing))
    # Beside a rival that misses only a few rows, a clean sheet may be luck.
    rival_errs = errors[rival] > 0 if task.numeric else errors[rival] * len(labels) >= 10
    if not (len(suspects) and rival_errs):
        return []
    has_learnt = errors[rival] < 0.75 * guessing
    if not (has_learnt or task.numeric):
        has_learnt = METRICS[task]["auc"](labels, predictions[rival]) > LEARNT_AUC
    if not has_learnt:
        return []
    return [names[member] for member in suspects]


def leak_question(suspects: Sequence[str]) -> str:
    return (
        f"{listed(suspects)}: all but perfect where good rivals are not, so the labels may have leaked. Leave out a "
        f"member that was trained on these rows. If the task is simply easy for it, pass {trust_flag(*suspects)}."
    )


def duplicates(names: Sequence[str], predictions: Sequence[Array]) -> list[str]:
    rows = subsample(len(predictions[0]), MOST_ROWS)
    samples = [predicted[rows].ravel() for predicted in predictions]
    tolerance = 1e-5 * max(map(np.ptp, samples))
    # A few numbers rule out nearly every pair, which matters with hundreds of members.
    begin_alike = squareform(pdist([sample[:20] for sample in samples], "chebyshev") <= tolerance)
    originals: dict[int, int] = {}
    for first, second in np.argwhere(np.triu(begin_alike)):
        if second not in originals and np.abs(samples[first] - samples[second]).max() <= tolerance:
            originals[second] = first
    return [f"{names[j]} duplicates {names[i]}, so averages and votes count it twice." for j, i in originals.items()]


def squashed_twice(probabilities: Array, exclusive: bool) -> str | None:
    """Name the function that seems to have been applied to probabilities, as if they were logits."""
    rows, classes = probabilities.shape
    if rows < 10:
        return None
    if not exclusive or classes == 2:
        # A sigmoid takes [0, 1] to [0.5, 0.7311]. Of two classes, either may be the one that was scored. A member that
        # stays near the prior may lie there too, but does not span half of it.
        sides = probabilities.T if exclusive else [probabilities]
        if any(side.min() > 0.499 and side.max() < 0.7321 and np.ptp(side) > 0.11 for side in sides):
            return "sigmoid"
    if not exclusive:
        return None
    # Undo the softmax, so that each row sums to 1, and see whether that leaves confident probabilities that vary.
    logs = np.log(probabilities[subsample(rows, MOST_ROWS)].clip(min=1e-300))
    inner = logs - logs.mean(1, keepdims=True) + 1 / classes
    is_confident = inner.max() > 0.5 + 0.5 / classes and np.ptp(inner, axis=0).max() > 0.5
    return "softmax" if inner.min() > -0.01 and is_confident else None


def wild_predictions(problem: Problem) -> list[str]:
    """Name each member of whose error most comes from a few wild rows, where other members are not far off.

    A fit that has not seen such a row trusts the member on it, so one row can decide every out-of-fold score.
    """
    task = problem.schema.task
    if not (task.numeric or task.exclusive):
        return []
    rows = np.arange(len(problem.labels))
    if task.numeric:
        misses = sizes = np.abs(problem.scores - problem.labels[:, None])  # (examples, members)
    else:  # in logits, beside how far a member's logits usually spread
        misses = problem.scores.max(2) - problem.scores[rows, :, problem.labels]
        sizes = np.ptp(problem.scores[subsample(len(rows), 200)], axis=2)
    usual = np.quantile(sizes, 0.95, axis=0)
    notes = []
    for name, own, limit in zip(problem.schema.names, misses.T, WILD * usual, strict=True):
        wild = np.flatnonzero(own > limit)
        wild = wild[own[wild] > WILD * misses[wild].min(1)]
        if own[wild] @ own[wild] > own @ own / 2:
            notes.append(
                f"{name} is wildly off on {len(wild):,} of {len(rows):,} rows, most of all at "
                f"{problem.rows.place(wild[own[wild].argmax()])}. That outweighs all its other errors, and may spoil "
                "the score of any method that uses it. Correct those predictions, or leave the member out."
            )
    return notes


def label_warnings(problem: Problem) -> list[str]:
    labels, classes = problem.labels, np.array(problem.schema.classes.names)
    if labels.ndim == 2:
        has_both = (labels == 0).any(0) & (labels == 1).any(0)
        return [f"The label {name} does not show both classes, so its AUC is undefined." for name in classes[~has_both]]
    if np.ptp(labels) == 0:
        only = f"class, {classes[labels[0]]}" if len(classes) else f"value, {labels[0]:g}"
        return [f"The labels show only one {only}, so no comparison means much. Check the label column."]
    if 0 < 10 * len(classes) <= len(labels):  # among fewer rows, a class may well be missing
        absent = classes[np.bincount(labels, minlength=len(classes)) == 0]
        if len(absent):
            return [f"No label is {listed(absent)}, though the scores have a column for it. Check that it is a class."]
    return []


def input_warnings(problem: Problem, labels: Array, predictions: Sequence[Array]) -> list[str]:
    """List the warnings that `compare` and `fit` give about their input."""
    schema, task = problem.schema, problem.schema.task
    notes = duplicates(schema.names, predictions) + label_warnings(problem) + wild_predictions(problem)
    chance = 1 - 1 / len(schema.classes.names) if task.exclusive else 0.5  # the error of guessing
    worst = chance + 2 * np.sqrt(chance * (1 - chance) / len(labels))
    for member, predicted in zip(schema.members, predictions, strict=True):
        # A voter's probabilities are our own making: its hit rate, which may well lie between 0.5 and 0.73.
        has_own_probabilities = member.kind not in ("values", "labels")
        if has_own_probabilities and (twice := squashed_twice(predicted, task.exclusive)):
            notes.append(
                f"{member.name} looks like a {twice} applied twice: its probabilities stay between "
                f"{predicted.min():.3f} and {predicted.max():.3f}. Save the scores from before the last {twice}."
            )
        if not task.numeric and task.error(labels, predicted) > worst:
            notes.append(f"{member.name} is worse than chance. Check the order of its classes and rows.")
    return notes
