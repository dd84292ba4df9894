"""Scoring one method on validation rows that its fit did not see."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from joblib import cpu_count

from ensemblelab.core.combiners import one_blas_thread
from ensemblelab.tool.compare.cross_validation import CrossValidation
from ensemblelab.tool.compare.scoring import Scored, Scorer
from ensemblelab.tool.methods.catalogue import Complexity, Method
from ensemblelab.tool.methods.fitting import Fit, Prediction, fit_for
from ensemblelab.tool.methods.thresholds import needs_rule

FEWEST_FOR_THREADS = 100_000  # scores; a smaller fit spends its time in Python, which threads do not share
MOST_IN_THREADS = 1 << 23  # scores (64 MiB) in all the threads together, since some fits keep a copy of them
ALL_ROWS = -1  # in place of a fold, for the final fit


@dataclass(eq=False)
class Trial:
    """One method under cross-validation. Nothing is fitted until a result is asked for."""

    validation: CrossValidation
    name: str
    method: Method
    member: int | None = None  # the only one that the method is shown, which it then repairs
    warnings: list[str] = field(default_factory=list, init=False)  # of the fits so far

    @property
    def complexity(self) -> Complexity:
        return self.method.complexity if self.member is None else Complexity.MEMBER

    @property
    def member_name(self) -> str:
        return "" if self.member is None else self.validation.problem.schema.names[self.member]

    @contextmanager
    def fitting(self) -> Iterator[None]:
        """Note the warnings of the fits that are made inside, each once."""
        with one_blas_thread(), warnings.catch_warnings(record=True, action="always") as caught:
            yield
        messages = [str(warning.message).splitlines()[0] for warning in caught]
        self.warnings = list(dict.fromkeys(self.warnings + messages))

    def fit_without(self, fold: int) -> Fit:
        """Fit the method to the rows that this fold does not hold out."""
        validation, examples = self.validation, self.validation.fitting[fold]
        if self.member is not None:
            return fit_for(validation.metric, self.method.estimator, examples, [self.member])
        return validation.budget.fit(self.method, validation.metric, examples, validation.subsets[fold])

    @cached_property
    def fit(self) -> Fit:
        """The fit on all the validation rows."""
        with self.fitting():
            return self.fit_without(ALL_ROWS)

    def fit_each_fold(self) -> list[Fit]:
        examples, folds = self.validation.examples, range(len(self.validation.splits))
        copies_much = self.method.complexity == Complexity.PER_CLASS or examples.labels.ndim > 1
        if copies_much or not FEWEST_FOR_THREADS <= examples.scores.size <= MOST_IN_THREADS // 2:
            return list(map(self.fit_without, folds))
        with ThreadPoolExecutor(min(cpu_count(), MOST_IN_THREADS // examples.scores.size)) as pool:
            return list(pool.map(self.fit_without, folds))

    def predict_in_sample(self) -> Prediction:
        """Predict the scorer's rows from the fit on all the rows."""
        return self.fit.predict(self.validation.examples.scores[self.validation.scorer.held])

    def predict(self) -> Prediction:
        """Predict each of the scorer's rows from the fit that left it out."""
        validation = self.validation
        scores, labels = validation.examples.scores, validation.scorer.labels
        learns = self.method.complexity > Complexity.FIXED or needs_rule(validation.metric) or validation.budget.binds
        if not learns:  # a plain average is the same in every fold
            return self.predict_in_sample()

        values, decisions = np.empty((len(labels), *scores.shape[2:])), np.empty(labels.shape, np.intp)
        with self.fitting():
            fits = self.fit_each_fold()
            for fit, (_, held), places in zip(fits, validation.splits, validation.places, strict=True):
                part = fit.predict(scores[held])
                values[places] = part.values
                if part.decisions is not None:
                    decisions[places] = part.decisions
        all_decide = all(fit.rule for fit in fits)
        return Prediction(values, decisions if all_decide else None)

    @cached_property
    def scored(self) -> Scored:
        """How it does out of fold."""
        return self.validation.scorer.score(*self.predict())

    @property
    def merit(self) -> float:
        """Its out-of-fold score, turned so that higher is better."""
        return self.validation.scorer.oriented(self.scored)

    @cached_property
    def merit_in_sample(self) -> float:
        """The same on the rows that it was fitted to, which flatters it, but takes only one fit."""
        return self.validation.scorer.merit(*self.predict_in_sample())

    def scored_by(self, tester: Scorer) -> Scored:
        """Score the fit on all the validation rows on other rows."""
        return tester.score(*self.fit.predict(tester.problem.scores))


def warnings_of(trials: Iterable[Trial]) -> list[str]:
    """List each warning once, after the names of the methods that raised it."""
    raised_by = defaultdict(list)
    for trial in trials:
        for warning in trial.warnings:
            raised_by[warning].append(trial.name)
    return [f"{', '.join(names)}: {warning}" for warning, names in raised_by.items()]
