"""Trying every method out of fold, and setting the results side by side."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from ensemblelab.combine.advice import recommend
from ensemblelab.combine.budgets import Budget
from ensemblelab.combine.crossfit import held_out, out_of_fold
from ensemblelab.combine.diagnostics import diagnose, metric_cautions
from ensemblelab.combine.fitted import Ensemble
from ensemblelab.combine.fitting import Examples, Fit, fit_for
from ensemblelab.combine.methods import METHODS, Complexity, Method, choose_methods, default_methods
from ensemblelab.combine.results import Comparison, Entry
from ensemblelab.combine.scoring import Scored, Scorer
from ensemblelab.ensembles.decisions import needs_rule
from ensemblelab.errors import InputError, listed
from ensemblelab.scores.arrays import Array
from ensemblelab.scores.problem import Problem
from ensemblelab.scores.task import MULTILABEL
from ensemblelab.stats.folds import Split, splits_of
from ensemblelab.stats.metrics import Metric

MANY_LABELS = 30  # from which the many small fits are worth starting processes for
MOST_CORRELATED = 12  # members


@dataclass(frozen=True)
class Trial:
    """How one method did."""

    out_of_fold: Scored
    shown: Scored  # on the test rows, if there are any
    fit: Fit | None  # on every validation row
    weights: Array | None
    cautions: list[str]


@dataclass(frozen=True)
class Contest:
    """The terms on which every method is tried."""

    validation: Scorer
    test: Scorer | None
    splits: Sequence[Split]
    subsets: Sequence[list[int] | None]  # the affordable members for each split, and last for all the rows

    @property
    def examples(self) -> Examples:
        return Examples.of(self.validation.problem)

    def fit(self, method: Method, fold: int | None = None) -> Fit:
        examples = self.examples if fold is None else self.examples[self.splits[fold][0]]
        return fit_for(self.validation.metric, method.estimator, examples, self.subsets[-1 if fold is None else fold])

    def attempt(self, method: Method) -> Trial:
        validation, test, scores = self.validation, self.test, self.examples.scores
        has_few_weights = method.complexity < Complexity.PER_CLASS
        learns = method.complexity > Complexity.FIXED or needs_rule(validation.metric) or any(self.subsets)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            # Without test rows, a fit on every row serves only to show the weights.
            fit = self.fit(method) if test or has_few_weights else None
            if fit and not learns:
                predicted = fit.predict(scores[validation.held])
            else:
                threads = has_few_weights and self.examples.task != MULTILABEL  # the others make more copies
                predicted = out_of_fold(lambda fold: self.fit(method, fold), scores, self.splits, threads)
        crossed = validation.score(*predicted)
        return Trial(
            crossed,
            shown=test.score(*fit.predict(test.problem.scores)) if test and fit else crossed,
            fit=fit,
            weights=getattr(fit.model, "weights_", None) if fit and has_few_weights else None,
            cautions=[str(warning.message).splitlines()[0] for warning in caught],
        )

    def attempt_all(self, methods: Mapping[str, Method], progress: bool) -> dict[str, Trial]:
        schema = self.validation.problem.schema
        many = schema.task == MULTILABEL and len(schema.classes.names) >= MANY_LABELS
        names = sorted(methods, key=lambda name: -methods[name].complexity)  # the slowest first
        each = Parallel(-1 if many else 1, return_as="generator")(delayed(self.attempt)(methods[n]) for n in names)
        bar = tqdm(each, "Fitting", len(names), unit="method", leave=False, delay=2, disable=None if progress else True)
        trials = dict(zip(names, bar, strict=True))
        return {name: trials[name] for name in methods}


def cautions_of(trials: Mapping[str, Trial]) -> list[str]:
    """Each warning once, after the methods that raised it."""
    raised_by: dict[str, dict[str, None]] = defaultdict(dict)
    for name, trial in trials.items():
        for caution in trial.cautions:
            raised_by[caution][name] = None
    return [f"{', '.join(names)}: {caution}" for caution, names in raised_by.items()]


def left_out(task: str, tried: Mapping[str, Method]) -> list[str]:
    largest = [name for name, method in METHODS[task].items() if method.complexity == Complexity.PER_CLASS]
    skipped = [name for name in largest if name not in tried]
    return [f"{listed(skipped)} were left out, for their size. Ask for them with --methods."] if skipped else []


def rank(
    problem: Problem,
    test: Problem | None,
    metric: Metric,
    chosen: Sequence[str] | Mapping[str, Any] | None,
    folds: Any,
    seed: int,
    progress: bool,
    budget: Budget | None = None,
) -> Comparison:
    task, names, examples = problem.schema.task, problem.schema.names, Examples.of(problem)
    budget = budget or Budget(np.ones(len(names)))
    methods = choose_methods(task, [task.plain_average], metric)
    methods |= choose_methods(task, chosen or default_methods(task, problem.scores.shape, metric.key), metric)
    splits = splits_of(problem.labels, folds, Scorer(problem, metric, seed).groups, seed)
    validation, tester = Scorer(problem, metric, seed, held_out(splits)), Scorer(test, metric, seed) if test else None

    members = validation.members()
    member_order = sorted(members, key=lambda name: -validation.merit(members[name]))
    best = next(name for name in member_order if budget.affordable[names.index(name)])
    if np.isnan(members[best].values[metric.name]):
        raise InputError(f"The metric {metric.name} is undefined on these labels. Choose another with --metric.")
    fitting_rows = [*(fitting for fitting, _ in splits), np.arange(len(problem.labels))]
    subsets = [budget.subset(examples[rows], metric) if budget.binds else None for rows in fitting_rows]
    contest = Contest(validation, tester, splits, subsets)
    trials = contest.attempt_all(methods, progress)

    advice = recommend(validation, best, members[best], {n: t.out_of_fold for n, t in trials.items()}, methods)
    if advice.is_member:
        ensemble = Ensemble.of_member(problem.schema, advice.name)
    else:
        method = methods[advice.name]
        fit = trials[advice.name].fit or contest.fit(method)
        ensemble = Ensemble(advice.name, problem.schema, fit.model, fit.rule, custom=method.custom)

    final, shown_members = (tester, tester.members()) if tester else (validation, members)

    def entry(name: str, role: str, scored: Scored, crossed: Scored, weights: Array | None = None) -> Entry:
        versus_best = final.difference(scored, shown_members[best])
        versus_average = final.difference(scored, trials[task.plain_average].shown)
        details = scored.label_auc, weights, crossed.values, scored.calibration
        return Entry(name, role, scored.values, versus_best, versus_average, *details)

    member_entries = [entry(name, "member", shown_members[name], members[name]) for name in names]
    method_entries = [entry(name, "method", t.shown, t.out_of_fold, t.weights) for name, t in trials.items()]
    for entries in member_entries, method_entries:
        entries.sort(key=lambda entry: -metric.oriented(entry.metrics[metric.name]))
    leading = member_order[:MOST_CORRELATED]
    correlations = validation.error_correlations([names.index(name) for name in leading])
    notes = [*problem.notes, *(test.notes if test else []), *diagnose(problem), *metric_cautions(problem, metric.key)]
    return Comparison(
        schema=problem.schema,
        metric=metric,
        examples=len(problem.labels),
        test_examples=len(test.labels) if test else None,
        folds=len(splits),
        groups=None if validation.groups is None else int(validation.groups.max()) + 1,
        members=member_entries,
        methods=method_entries,
        best_member=best,
        average=task.plain_average,
        recommendation=advice,
        readings=[*problem.readings, *(test.readings if test else [])],
        warnings=notes + cautions_of(trials) + ([] if chosen else left_out(task, methods)),
        ensemble=ensemble,
        error_correlations=dict(zip(leading, correlations.tolist(), strict=True)),
        conditions=conditions(problem, splits, budget),
    )


def conditions(problem: Problem, splits: Sequence[Split], budget: Budget) -> list[str]:
    """What a reader must know to understand the table."""
    never = len(problem.labels) - np.count_nonzero(np.bincount(held_out(splits)))
    limits = [f"{budget.most} members"] if budget.most else []
    limits += [f"a cost of {budget.total:g}"] if np.isfinite(budget.total) else []
    said = {
        "The rows are weighted.": problem.weights is not None,
        f"{never:,} rows are never held out, and are not scored.": never > 0,
        f"Each method keeps within {' and '.join(limits)}; its members are chosen inside each fold.": budget.binds,
    }
    return [sentence for sentence, applies in said.items() if applies]
