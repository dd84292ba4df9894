"""The rows of a comparison's table. A method that cannot be recommended is fitted only when its row is asked for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ensemblelab.core.arrays import Array
from ensemblelab.core.intervals import Interval
from ensemblelab.tool.compare.baseline import AsSaved
from ensemblelab.tool.compare.budgets import describe_cost
from ensemblelab.tool.compare.recommendation import Contest
from ensemblelab.tool.compare.scoring import Scored, Scorer
from ensemblelab.tool.compare.trials import Trial, warnings_of
from ensemblelab.tool.methods.catalogue import Complexity, MethodChoice

QUICK = 200_000  # scores, up to which every method together takes about a second


@dataclass(frozen=True, eq=False)
class Entry:
    """One row of the table."""

    name: str
    role: str  # "member", "method", or "baseline" for the best member after its repair
    metrics: dict[str, float]
    # This entry's metric minus the other's, with a 95% interval. A member is held against the best member as it was
    # saved, and a method against that member repaired.
    versus_best_member: Interval
    versus_average: Interval
    lead: Interval  # over the recommendation, out of fold
    out_of_fold: dict[str, float]  # the same as `metrics`, unless there are test rows
    label_auc: dict[str, float] | None
    calibration: Array | None  # (bins, 2): what was stated, and what happened
    trial: Trial | None = field(repr=False)  # of any row but a member's

    @property
    def title(self) -> str:
        """Its name, which for a repaired member says so."""
        is_repaired = self.role == "baseline" and not isinstance(self.trial, AsSaved)
        return f"{self.name} (repaired)" if is_repaired else self.name

    @property
    def has_weights(self) -> bool:
        """Whether it is a method, and not one of those that have too many weights to show."""
        return self.trial is not None and self.trial.complexity < Complexity.PER_CLASS

    @property
    def weights(self) -> Array | None:
        """A method's weights, (members,) or (members, labels), from a fit on all the validation rows."""
        return getattr(self.trial.fit.model, "weights_", None) if self.trial and self.has_weights else None

    @property
    def cost(self) -> str:
        """Of a cascade: its order, its mean cost and its worst case."""
        if not (self.trial and (self.trial.method.mean_cost or self.trial.method.custom)):
            return ""
        validation = self.trial.validation
        return describe_cost(self.trial.fit.model, validation.problem.schema.names, validation.budget.unit)


class Table:
    """Scores each row with `scorer`: that of the test rows, or else the contest's own, out of fold."""

    def __init__(self, contest: Contest, scorer: Scorer, named: MethodChoice) -> None:
        self.contest, self.scorer = contest, scorer
        self.shown: dict[Trial, Scored] = {}
        self.best_member = self.scorer.members[contest.baseline.member_name]
        self.members = self.best_first(
            self.entry(name, "member", scored, self.best_member, contest.scorer.members[name])
            for name, scored in self.scorer.members.items()
        )
        self.repaired = self.method_entry(contest.baseline)
        self.candidates = self.best_first(map(self.method_entry, contest.trials.values()))
        self.waiting = [name for name in contest.validation.default_methods() if not (named or name in contest.trials)]
        self.fitted = list(contest.trials.values())

    @cached_property
    def methods(self) -> list[Entry]:
        """The candidates and all the other methods."""
        others = [trial for name, trial in self.contest.trials_of(self.waiting).items() if name in self.waiting]
        self.fitted += others
        return self.best_first([*self.candidates, *map(self.method_entry, others)])

    def leading(self, everything: bool) -> list[Entry]:
        """List every method, or else the candidates. Where it is quick to find, the best out of fold joins these."""
        if everything:
            return self.methods
        if self.contest.validation.problem.scores.size > QUICK:
            return self.candidates
        top = self.best_out_of_fold(self.candidates + self.methods)
        return self.candidates if top in self.candidates else [*self.candidates, top]

    def best_out_of_fold(self, entries: Iterable[Entry]) -> Entry:
        metric = self.scorer.metric
        return max(entries, key=lambda entry: metric.oriented(entry.out_of_fold[metric.name]))

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.fitted)

    def best_first(self, entries: Iterable[Entry]) -> list[Entry]:
        metric = self.scorer.metric
        return sorted(entries, key=lambda entry: -metric.oriented(entry.metrics[metric.name]))

    def scored(self, trial: Trial) -> Scored:
        if trial not in self.shown:
            self.shown[trial] = trial.scored if self.scorer is self.contest.scorer else trial.scored_by(self.scorer)
        return self.shown[trial]

    def method_entry(self, trial: Trial) -> Entry:
        role = "method" if trial.member is None else "baseline"
        baseline = self.scored(self.contest.baseline_of(trial))
        return self.entry(trial.member_name or trial.name, role, self.scored(trial), baseline, trial.scored, trial)

    def entry(
        self, name: str, role: str, scored: Scored, baseline: Scored, out_of_fold: Scored, trial: Trial | None = None
    ) -> Entry:
        return Entry(
            name,
            role,
            scored.values,
            versus_best_member=self.scorer.difference(scored, baseline),
            versus_average=self.scorer.difference(scored, self.scored(self.contest.average)),
            lead=self.contest.scorer.difference(out_of_fold, self.contest.winner.scored),
            out_of_fold=out_of_fold.values,
            label_auc=scored.label_auc,
            calibration=scored.calibration,
            trial=trial,
        )
