"""Scoring candidates on one set of examples, so that any two can be compared in pairs."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemblelab.core import intervals
from ensemblelab.core.arrays import Array, Integers, blocks, subsample
from ensemblelab.core.intervals import Interval
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.tool.compare import resampled
from ensemblelab.tool.compare.dependence import Units
from ensemblelab.tool.metrics import measures
from ensemblelab.tool.metrics.calibration_error import calibration_curve
from ensemblelab.tool.metrics.definitions import REPORTED, Metric, Takes
from ensemblelab.tool.scores.problem import Problem

RESAMPLES = 200  # which fix a standard error to within about 5%
SAMPLE = 20_000  # predictions that are enough for a calibration curve or a correlation


@dataclass(frozen=True)
class Scored:
    """All that is kept of one candidate's predictions."""

    values: dict[str, float]  # of each metric
    # What intervals are made of. It is the chosen metric on each example, where that is a plain mean; or else each
    # unit's influence on the metric, where that is known; or else the metric on each bootstrap resample.
    replicates: Array
    resampled: bool = False
    label_auc: dict[str, float] | None = None
    calibration: Array | None = None
    skill: "Scored | None" = None  # the same predictions under `Scorer.skill`


class Scorer:
    """Scores candidates on one set of examples, so that any two can be compared in pairs."""

    def __init__(
        self,
        problem: Problem,
        metric: Metric,
        seed: int,
        units: Units | None,
        held: Integers | None = None,
        details: bool = True,
    ) -> None:
        """`held` are the rows to score, if not each once; a row's repeats count as one unit.

        `details` adds what only a table or a report shows: the other metrics, and calibration.
        """
        self.problem, self.task, self.metric = problem, problem.schema.task, metric
        self.seed, self.details = seed, details
        every = np.arange(len(problem.labels))
        self.positions = every if held is None else held
        # The same rows as a slice, where they are all the rows, since that copies no scores.
        self.held: Integers | slice = slice(None) if np.array_equal(self.positions, every) else self.positions
        self.labels = problem.labels[self.held]
        self.counts = np.ones(len(self.labels)) if problem.weights is None else problem.weights[self.held]
        self.sample = subsample(len(self.labels), max(1, SAMPLE // self.labels[0].size))

        unit_of_row = units.numbers if units else every
        distinct, self.units = np.unique(unit_of_row[self.held], return_inverse=True)
        self.unit_count = len(distinct)
        self.rows_are_alike = self.unit_count == len(self.labels) and problem.weights is None  # and independent
        self.scored_members: dict[int, Scored] = {}

    @cached_property
    def resamples(self) -> Array:
        """How often each unit is drawn, as (resamples, units). Every candidate is scored on the same draws."""
        drawn = resampled.resample_counts(np.arange(self.unit_count), RESAMPLES, self.seed)
        return np.array([counts.astype(np.uint8) for counts in drawn])

    @cached_property
    def skill(self) -> "Scorer | None":
        """A scorer of squared error, for calibration error, under which guessing the prior is all but perfect."""
        if self.metric.key != "ece":
            return None
        skill = copy(self)
        skill.metric = REPORTED[self.task][self.task.squared_error]
        return skill

    def measure(self, given: Array) -> Scored:
        """Compute the chosen metric alone, with the replicates for its intervals."""
        measure = self.metric.prepare(self.labels, given)
        values = {self.metric.name: measure(self.counts)}
        if self.metric.rows and self.rows_are_alike:
            return Scored(values, self.metric.rows(self.labels, given))
        if isinstance(measure, measures.WithInfluence):
            return Scored(values, np.bincount(self.units, measure.influence(self.counts)))
        replicates: list[float] = []
        for some in blocks(np.broadcast_to(0, (RESAMPLES, len(self.labels)))):
            counts = self.counts * self.resamples[some].take(self.units, axis=1)  # (resamples, rows)
            replicates.extend(np.asarray(measure(counts)) if self.metric.vectorised else map(measure, counts))
        return Scored(values, np.array(replicates), resampled=True)

    @cached_property
    def reported(self) -> dict[str, Metric]:
        """The metrics to compute for each candidate."""
        reported = dict(REPORTED[self.task]) if self.details else {}
        if self.task.exclusive and len(self.problem.schema.classes.names) > 2 and self.metric.name != "auc":
            reported.pop("auc", None)  # a sort for each class is the slowest of them, so only on request
        return reported | {self.metric.name: self.metric}

    @property
    def needs_ranks(self) -> bool:
        return any(metric.takes == Takes.RANKS for metric in self.reported.values())

    def score(self, predicted: Array, decisions: Array | None = None, ranking: Array | None = None) -> Scored:
        """Score predictions for the held rows. By default, their decisions and their ranking follow from them."""
        given = {Takes.VALUES: predicted, Takes.DECISIONS: predicted if decisions is None else decisions}
        if self.needs_ranks:
            given[Takes.RANKS] = self.task.ranking(predicted) if ranking is None else ranking
        scored = self.measure(given[self.metric.takes])
        if self.skill:
            scored = replace(scored, skill=self.skill.measure(predicted))
        if not self.details:
            return scored

        values = {}
        for name, metric in self.reported.items():
            is_known = name in scored.values
            values[name] = scored.values[name] if is_known else metric(self.labels, given[metric.takes], self.counts)
        label_auc = self.label_auc(given[Takes.RANKS]) if self.labels.ndim == 2 else None
        stated, happened = self.task.forecasts(self.labels[self.sample], predicted[self.sample])
        calibration = calibration_curve(stated, happened) if len(stated) else np.empty((0, 2))
        return replace(scored, values=values, label_auc=label_auc, calibration=calibration)

    def label_auc(self, ranking: Array) -> dict[str, float]:
        each = map(measures.binary_auc, self.labels.T, ranking.T)
        return {name: auc(self.counts) for name, auc in zip(self.problem.schema.classes.names, each, strict=True)}

    @cached_property
    def members(self) -> dict[str, Scored]:
        return {name: self.member(position) for position, name in enumerate(self.problem.schema.names)}

    def member(self, position: int) -> Scored:
        """Score a member as it was saved."""
        if position not in self.scored_members:
            ranking = self.problem.ranking_of(position, self.held) if self.needs_ranks else None
            self.scored_members[position] = self.score(self.output_of(position, self.held), ranking=ranking)
        return self.scored_members[position]

    def merit(self, predicted: Array, decisions: Array | None = None) -> float:
        """Return the oriented score of predictions without its interval, which is most of the work."""
        if self.metric.takes == Takes.RANKS:
            predicted = self.task.ranking(predicted)
        return self.metric.score(self.labels, predicted if decisions is None else decisions, self.counts)

    def merit_of(self, member: int) -> float:
        """Return the same of a member as it was saved."""
        predictions_of = self.problem.ranking_of if self.metric.takes == Takes.RANKS else self.output_of
        return self.metric.score(self.labels, predictions_of(member, self.held), self.counts)

    def output_of(self, member: int, rows: Integers | slice) -> Array:
        """Compute a member's own predictions, in blocks to save memory."""
        alone = MemberScores(self.problem.scores[:, member : member + 1])
        return alone[rows].map(lambda block: self.task.output(block[:, 0]))

    def error_correlations(self, members: list[int]) -> Array:
        rows = self.positions[self.sample]
        residuals = [self.task.residuals(self.problem.labels[rows], self.output_of(m, rows)) for m in members]
        with np.errstate(invalid="ignore", divide="ignore"):  # a perfect member's residuals do not vary
            return np.atleast_2d(np.corrcoef(residuals))

    def oriented(self, scored: Scored) -> float:
        """Return the candidate's score, turned so that higher is better."""
        return self.metric.oriented(scored.values[self.metric.name])

    def difference(self, first: Scored, second: Scored) -> Interval:
        """Return the first's score minus the second's, with a paired 95% interval."""
        if first is second:
            return Interval(0.0, 0.0, 0.0)
        if self.metric.rows and self.rows_are_alike:
            return intervals.paired(first.replicates, second.replicates)
        effect = first.values[self.metric.name] - second.values[self.metric.name]
        if self.oriented(first) == self.oriented(second) > -np.inf:  # they differ by rounding alone
            effect = 0.0
        if first.resampled:
            return resampled.bootstrap(effect, first.replicates - second.replicates, self.unit_count)
        return resampled.from_influence(effect, first.replicates - second.replicates)

    def margin(self, first: Scored, second: Scored | None = None) -> float:
        """Return the 95% margin of error of the difference between two scores, or of one score alone."""
        _, low, high = self.difference(first, second or replace(first, replicates=np.zeros_like(first.replicates)))
        return (high - low) / 2

    def beats(self, first: Scored, second: Scored, margins: float = 1) -> bool:
        """Tell whether the first is better by more than noise: by more than this many 95% margins of error."""
        if self.oriented(first) <= self.oriented(second):
            return False
        _, low, high = self.difference(first, second)
        lead = self.metric.oriented((low + high) / 2)  # for accuracy, a little nearer to 0 than the plain difference
        return bool(lead > margins * (high - low) / 2)

    def beats_prior(self, scored: Scored) -> bool:
        """Tell whether a candidate beats the best prediction that is the same for every row."""
        scorer, scored = self.skill or self, scored.skill or scored
        constants = self.task.constants(self.labels, len(self.problem.schema.classes.names), self.counts)
        guesses = [scorer.measure(np.broadcast_to(each, (len(self.labels), *each.shape))) for each in constants]
        return scorer.beats(scored, max(guesses, key=scorer.oriented))
