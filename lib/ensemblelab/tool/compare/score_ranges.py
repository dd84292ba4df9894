"""What the members' scores were like in the fit. ensemble.json stores this, and new scores are held against it."""

from dataclasses import dataclass, replace

import numpy as np

from ensemblelab.core.arrays import Array, Floats, subsample
from ensemblelab.tool.compare.agreement import Peer, closest, log_ratios
from ensemblelab.tool.scores.kinds import FILLS
from ensemblelab.tool.scores.problem import Problem

FEWEST_ROWS = 20  # the percentiles of fewer may be odd by chance
MOST_ROWS = 1000  # enough to measure a member
MOST_SCORES = 200_000  # in the fit, a member with few columns gets more rows, so that its extremes include a rare class
FACTOR = 2.3  # less than summing three folds does to scores, and more than ordinary drift does
CERTAIN = 1e-6  # a probability this close to 0 or 1 was saved as 0 or 1
SOFTENING = 0.003  # added to a probability, so that members need not agree on how small a tiny one is


@dataclass(frozen=True)
class ScoreRange:
    """What one member's scores were like. `low` and `high` are the 10th and the 90th percentile."""

    lowest: float
    low: float
    high: float
    highest: float
    blank: float  # the share of rows that were a vote, or a filler such as 0
    # Ensembles before version 5 lack the rest, and so do members that are not in use.
    means: tuple[float, ...] = ()  # of each column of its `comparable` scores
    deviation: float = 1.0  # about those means
    peers: tuple[Peer, ...] = ()

    @classmethod
    def of(cls, numbers: Floats, is_blank: Array) -> "ScoreRange":
        lowest, low, high, highest = np.quantile(numbers, [0, 0.1, 0.9, 1]).tolist()
        return cls(lowest, low, high, highest, float(is_blank.mean()))

    def exceeds(self, other: "ScoreRange") -> bool:
        """Tell whether these scores look like a multiple of the others. A trend would leave their width alone."""
        return self.size > FACTOR * other.size and self.width > FACTOR * other.width

    @property
    def size(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def width(self) -> float:
        return self.high - self.low

    def __str__(self) -> str:
        return f"mostly between {self.low:.4g} and {self.high:.4g}"


def saved_scores(problem: Problem, member: int, rows: Array | slice) -> tuple[Floats, Array]:
    """Return a member's scores, (rows, columns), on the scale of its file, and which rows are blank."""
    task, scores = problem.schema.task, problem.scores[rows, member]
    if task.numeric:
        return scores[:, None], np.isin(scores, FILLS)
    probabilities = task.output(scores)
    if task.exclusive:  # a constant added to a row of logits changes nothing
        scores = scores - scores.mean(1, keepdims=True)
    are_votes = (np.minimum(probabilities, 1 - probabilities) < CERTAIN).all(1)
    is_blank = np.asarray(are_votes | (np.abs(scores) < CERTAIN).all(1))
    if problem.schema.members[member].kind == "logits":
        return scores, is_blank
    # Of two classes, the first one's probability only mirrors the second's.
    return probabilities[:, 1:] if task.exclusive else probabilities, is_blank


def comparable(problem: Problem, member: int, rows: Array | slice, fitted: ScoreRange) -> Floats:
    """Return a member's scores, (rows, columns), without the extremes on which honest members differ."""
    output = problem.schema.task.output(problem.scores[rows, member]).astype(np.float64)
    if problem.schema.task.numeric:  # where a line goes on beyond the fit's range, a tree cannot follow
        return output.clip(fitted.lowest, fitted.highest)[:, None]
    return np.asarray(np.log((output + SOFTENING) / (1 - output + SOFTENING)))


def score_ranges(problem: Problem, needed: Array | None = None) -> list[ScoreRange]:
    """Describe each member's scores, and how those in use agree with each other. `needed` is a mask of those."""
    scores, everyone = problem.scores, range(len(problem.schema.members))
    rows = subsample(len(scores), max(MOST_ROWS, MOST_SCORES // scores[0, 0].size))
    ranges = [ScoreRange.of(*saved_scores(problem, member, rows)) for member in everyone]

    used = [member for member in everyone if needed is None or needed[member]]
    rows = subsample(len(scores), MOST_ROWS)
    if len(used) < 2 or len(scores) < FEWEST_ROWS:
        return ranges
    values = np.array([comparable(problem, member, rows, ranges[member]) for member in used])
    means = values.mean(1, keepdims=True)
    deviations = (values - means).std((1, 2), keepdims=True)
    deviations[deviations <= CERTAIN * np.abs(means).max()] = np.inf  # a constant member agrees with none
    standard = (values - means) / deviations
    for at, neighbours in enumerate(closest(standard)):
        member, peers = used[at], []
        own, size = scores[:, member], ranges[member].size
        for other in neighbours:
            ratios = log_ratios(own, scores[:, used[other]], size) if problem.schema.task.numeric else None
            peers.append(Peer.of(used[other], standard[at], standard[other], ratios))
        if peers:
            centre, deviation = tuple(means[at, 0].tolist()), deviations[at].item()
            ranges[member] = replace(ranges[member], means=centre, deviation=deviation, peers=tuple(peers))
    return ranges
