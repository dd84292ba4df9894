"""Which ensemble to use: the shrunk Super Learner, unless the labels give a clear reason to leave it.

Choosing is itself a fit. Among twenty methods and a few hundred rows, the one that scores best is mostly the luckiest.
So there are few candidates, and one of them is the default. `benchmarks/quality.py` measures the rule on real data.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter

import numpy as np
from tqdm import tqdm

from ensemblelab.core.intervals import Interval
from ensemblelab.tool.compare.baseline import AsSaved, best_repaired, has_one_model, may_be_repaired
from ensemblelab.tool.compare.cross_validation import CrossValidation
from ensemblelab.tool.compare.scoring import Scorer
from ensemblelab.tool.compare.trials import Trial
from ensemblelab.tool.methods.catalogue import DEFAULT_METHOD, Complexity, MethodChoice, choose_methods, find_method
from ensemblelab.tool.methods.shrinkage import MOST_INTERCEPTS
from ensemblelab.tool.methods.thresholds import needs_rule
from ensemblelab.tool.metrics.definitions import METRICS

CANDIDATES = (  # beside the best member and the task's plain average
    DEFAULT_METHOD,
    "average-logits",  # for members of equal skill
    "cascade",  # which is tried only under costs or a budget
)
# These are there to be compared, even when the user names them. A vote has no probabilities, and Bayes' rules put
# nearly all the weight on one member.
NEVER = "vote", "weighted-vote", "bayes-optimal-logits", "bayes-optimal-probabilities"
# A clear gain is this many 95% margins of error, which makes a 99% interval. At 95%, the luckiest of ten equal
# networks won on 100 rows about one time in fifteen, and then lost two points on new rows.
CLEAR = 1.3
# A loss is negligible below this share of the score's own margin of error: 0.2 points, for 94% right of 5,000 rows.
NEGLIGIBLE = 1 / 3
FEWEST_TO_SIMPLIFY = 1000  # rows; on a few hundred, a single member often matches a better ensemble on every one
FEWEST_TO_SHOW_LOSS = 300  # rows, from which a 95% interval is enough to say that combining does harm
merit = attrgetter("merit")


@dataclass(frozen=True, repr=False)
class Recommendation:
    """The method or member to use, and the out-of-fold evidence for it."""

    name: str
    is_member: bool
    value: float
    repair: Interval  # what the best member gains alone, over its scores as they were saved
    repaired_by: str  # the method that gives it that, or empty if it is best as it was saved
    gain: Interval  # what combining adds to that
    beats_prior: bool  # by more than noise, where the prior gives every row the same prediction
    folds_split_groups: bool  # so that the gain may not last
    advise: Callable[[], str] = field(compare=False)

    def __repr__(self) -> str:
        return self.advise()


def candidate_methods(validation: CrossValidation) -> list[str]:
    """Name the methods that may be recommended, unless the user names others."""
    task = validation.examples.task
    wanted = {task.plain_average, *CANDIDATES}
    if validation.metric.key not in METRICS[task]:
        wanted.add("greedy-selection")  # Only a search can follow a metric of the user's own.
    if task.exclusive and validation.examples.scores.shape[2] > MOST_INTERCEPTS:
        wanted.add("super-learner-intercept")  # for a bias that members share, which the default then cannot learn
    return sorted(wanted.intersection(validation.default_methods()))


def is_as_good(scorer: Scorer, simpler: Trial, other: Trial) -> bool:
    """Tell whether the first scores no worse, and would lose next to nothing even at the far end of the interval."""
    lead = simpler.merit - other.merit
    if len(scorer.labels) < FEWEST_TO_SIMPLIFY or lead < 0:
        return False
    return scorer.margin(simpler.scored, other.scored) - lead < NEGLIGIBLE * scorer.margin(other.scored)


def choose(scorer: Scorer, default: Trial, candidates: Iterable[Trial]) -> Trial:
    """Leave the default only for a clear gain in the user's metric, or for something simpler that is as good."""
    best_first = sorted(candidates, key=merit, reverse=True)
    choice = next((each for each in best_first if scorer.beats(each.scored, default.scored, CLEAR)), default)
    for each in sorted(best_first, key=lambda each: each.complexity):
        if each.complexity < choice.complexity and is_as_good(scorer, each, choice):
            return each
    return choice


class Contest:
    """The candidates' trials, the best ensemble among them, and the single member that it must beat.

    `named` are the user's `methods`, which replace our candidates.
    """

    def __init__(self, validation: CrossValidation, named: MethodChoice, progress: bool) -> None:
        self.validation, self.scorer, self.progress = validation, validation.scorer, progress
        self.trials = self.trials_of(named or candidate_methods(validation))
        self.average = self.trials[validation.examples.task.plain_average]
        self.default = self.trials.get(DEFAULT_METHOD, self.average)  # the user's `methods` may leave ours out
        self.candidates = [trial for name, trial in sorted(self.trials.items()) if name not in NEVER]
        self.ensemble = choose(self.scorer, self.default, self.candidates)
        self.as_saved = AsSaved.of(validation, validation.best_as_saved)
        self.has_one_model = has_one_model(validation)

    def trials_of(self, chosen: MethodChoice) -> dict[str, Trial]:
        """Cross-validate these methods, and the plain average."""
        methods = choose_methods(self.validation.examples.task, chosen or [], self.validation.metric)
        trials = {name: Trial(self.validation, name, method) for name, method in methods.items()}
        # With disable=None, tqdm shows a bar only on a terminal.
        bar = tqdm(trials.values(), "Fitting", unit="method", leave=False, delay=2, disable=not self.progress or None)
        return {trial.name: trial for trial in bar if trial.scored}

    @cached_property
    def repaired(self) -> list[Trial]:
        """The best member after the default method's repair, and the best after that of the best ensemble.

        The default's repair always counts, since even a plain average calibrates members that are too sure.
        """
        validation = self.validation
        if not may_be_repaired(validation):
            return []
        default = find_method(validation.examples.task, DEFAULT_METHOD, validation.metric)
        repaired = best_repaired(Trial(validation, DEFAULT_METHOD, default))
        return repaired if self.ensemble.name == DEFAULT_METHOD else repaired + best_repaired(self.ensemble)

    @cached_property
    def baseline(self) -> Trial:
        """The best member, repaired unless it does better as it was saved."""
        return max([self.as_saved, *self.repaired], key=merit)

    def baseline_of(self, trial: Trial) -> Trial:
        """Return what a method is held against, so that the difference is only what combining adds."""
        if self.has_one_model:  # the method is then its own repair
            return trial
        if trial is self.ensemble or trial.merit <= self.baseline.merit:  # one that is behind claims no gain
            return self.baseline
        # Our simpler methods have no repair that the default lacks, but their decision rule may fall otherwise.
        may_repair_more = trial.method.custom or trial.complexity == Complexity.PER_CLASS
        return max([self.baseline, *(best_repaired(trial) if may_repair_more else self.with_rule)], key=merit)

    @cached_property
    def with_rule(self) -> list[Trial]:
        """The best member with a decision rule and no other repair, if the metric needs one."""
        return best_repaired(self.average) if needs_rule(self.validation.metric) else []

    def may_repair_win(self) -> bool:
        """Tell whether a repaired member could be recommended. Where none could, `fit` saves half its time."""
        scorer, default = self.scorer, self.default
        if len(scorer.labels) >= FEWEST_TO_SIMPLIFY or default is self.average or default.method.custom:
            return any(each.merit_in_sample >= default.merit for each in self.repaired)
        # On few rows it needs a clear lead over a default that has the same repair. One fit, of the member that the
        # default leans on most, would show that on the rows that it was fitted to.
        weights = np.abs(default.fit.model.weights_)
        flattered = replace(default, member=int(weights.reshape(len(weights), -1).sum(1).argmax())).predict_in_sample()
        return scorer.beats(scorer.score(*flattered), default.scored)

    @cached_property
    def winner(self) -> Trial:
        """What to recommend: the best ensemble, or the baseline."""
        if self.has_one_model:
            return self.baseline
        scorer, member = self.scorer, self.baseline if self.may_repair_win() else self.as_saved
        is_loss = len(scorer.labels) >= FEWEST_TO_SHOW_LOSS and scorer.beats(member.scored, self.ensemble.scored)
        is_chosen = choose(scorer, self.default, [member, *self.candidates]) is member
        return self.baseline if is_loss or is_chosen else self.ensemble

    def recommendation(self, advise: Callable[[], str]) -> Recommendation:
        scorer, winner, baseline = self.scorer, self.winner, self.baseline
        return Recommendation(
            baseline.member_name if winner is baseline else winner.name,
            is_member=winner is baseline,
            value=winner.scored.values[scorer.metric.name],
            repair=scorer.difference(baseline.scored, scorer.members[baseline.member_name]),
            repaired_by="" if isinstance(baseline, AsSaved) else baseline.name,
            gain=scorer.difference(winner.scored, baseline.scored),
            beats_prior=scorer.beats_prior(winner.scored),
            folds_split_groups=self.validation.folds_split_groups,
            advise=advise,
        )
