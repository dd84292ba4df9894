"""Searching among plain averages of the members, for the one that scores highest."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

import numpy as np

from ensemblelab.core.arrays import Array, Floats, Integers, mean_log, part_of, softmax, subsample
from ensemblelab.core.combiners import Combiner
from ensemblelab.core.errors import InputError, check_option
from ensemblelab.core.member_scores import MemberScores, precision_for, shifted_in
from ensemblelab.core.predictors import SCALES, Form, Mixture, weighted_average
from ensemblelab.tool.methods.thresholds import class_judge, fit_rule, needs_rule
from ensemblelab.tool.metrics.choice import EstimatorClasses, MetricChoice, find_metric
from ensemblelab.tool.scores.task import CLASSIFICATION

Scores = Callable[[Iterable[Floats]], Floats]  # of several averages of the members' predictions; higher is better
PATIENCE = 10  # additions without a new best, after which a costly search ends
MOST_ROWS, MOST_NUMBERS = 20_000, 10_000_000  # that a search by a metric looks at


def greedy_weights(members: Sequence[Floats], scores_of: Scores, rounds: int, patience: int | None = None) -> Floats:
    """Keeps adding, with replacement, the member that helps most, and returns the best weights on the way."""
    if rounds < 1:
        raise InputError(f"rounds must be at least 1; got {rounds!r}.")
    total, picks, scores = np.zeros_like(members[0]), [], []
    for size in range(1, rounds + 1):
        candidates = scores_of((total + member) / size for member in members)
        picks.append(int(candidates.argmax()))
        scores.append(candidates.max())
        total += members[picks[-1]]
        if patience and size - (np.argmax(scores) + 1) >= patience:
            break
    kept = picks[: np.argmax(scores) + 1]
    return np.bincount(kept, minlength=len(members)) / len(kept)


def top_weights(members: Sequence[Floats], scores_of: Scores, most: int | None = None) -> Floats:
    """Puts equal weights on the k members that are best alone, for the k whose average is best."""
    if most is not None and most < 1:
        raise InputError(f"most must be at least 1; got {most!r}.")
    order = np.argsort(-scores_of(members), kind="stable")[:most]
    totals = accumulate(members[member] for member in order)
    scores = scores_of(total / size for size, total in enumerate(totals, start=1))
    kept = order[: np.argmax(scores) + 1]
    return np.bincount(kept, minlength=len(members)) / len(kept)


def probabilities_of(logits: MemberScores) -> Floats:
    """Takes one member's softmax, as (examples, classes), in float32 where that will do."""
    terms = shifted_in(precision_for(logits), np.asarray(logits))  # (classes, examples)
    np.exp(terms, out=terms)
    terms /= terms.sum(0)
    return terms.T


def candidates(
    logits: MemberScores,
    labels: Integers,
    sample_weight: Floats | None,
    choice: MetricChoice,
    classes: Array,
    scale: str = "probability",
) -> tuple[list[Floats], Scores]:
    """Returns what is averaged of each member, and the function that scores such averages."""
    if scale == "probability" and getattr(choice, "key", choice) in (None, "nll"):
        # The NLL needs only the true class's probabilities, which are few enough to use every row.
        truth = np.exp(logits.true_log_probabilities(labels).T.clip(min=-80), order="C")
        # The scores are rounded, so that copies of a member tie.
        return list(truth), lambda averages: np.round([mean_log(p, sample_weight) for p in averages], 12)

    rows = subsample(len(labels), min(MOST_ROWS, MOST_NUMBERS * len(labels) // logits.size + 1))
    logits, labels, sample_weight = logits[rows], labels[rows], part_of(sample_weight, rows)
    metric = find_metric(CLASSIFICATION, choice or "nll", None, EstimatorClasses.of(classes), labels)
    before, after = (np.asarray, softmax) if scale == "logit" else (probabilities_of, np.asarray)
    members = [before(logits.of_members(member)) for member in range(logits.shape[1])]
    judge = class_judge(metric, labels, sample_weight, len(classes))
    # Fitting thresholds to each candidate would be slow and noisy, so all share those of the plain average.
    rule = needs_rule(metric) and fit_rule(CLASSIFICATION, metric, labels, after(np.mean(members, 0)), sample_weight)
    if not rule:
        return members, lambda averages: judge.scores(map(after, averages))
    return members, lambda averages: judge.scores(rule(after(average)) for average in averages)


class GreedySelection(Combiner):
    """Caruana et al. (2004): keep adding, with replacement, the member that most improves the average.

    Parameters
    ----------
    rounds : int
        The most additions. The best of the ensembles on the way is kept.
    metric : str or callable, optional
        As `compare` takes it; the NLL by default. Any other is measured on at most 20,000 random rows.
    """

    def __init__(self, rounds: int = 30, metric: MetricChoice = None) -> None:
        self.rounds = rounds
        self.metric = metric

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        members, scores_of = candidates(logits, labels, sample_weight, self.metric, self.classes_)
        self.weights_ = greedy_weights(members, scores_of, self.rounds, PATIENCE if self.metric else None)

    @property
    def form(self) -> Mixture:
        return Mixture(self.weights_)


class TopAverage(Combiner):
    """The average of the k best members, with k chosen on the fitting examples.

    Parameters
    ----------
    metric : str or callable, optional
        Ranks the members and chooses k; the NLL by default.
    most : int, optional
        The largest k. With 1, this is the best member by that metric.
    scale : {"probability", "logit"}
        Average after the softmax, or before it.
    """

    def __init__(self, metric: MetricChoice = None, most: int | None = None, scale: str = "probability") -> None:
        self.metric = metric
        self.most = most
        self.scale = scale

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        check_option("scale", self.scale, SCALES)
        members, scores_of = candidates(logits, labels, sample_weight, self.metric, self.classes_, self.scale)
        self.weights_ = top_weights(members, scores_of, self.most)

    @property
    def form(self) -> Form:
        return weighted_average(self.weights_, self.scale)
