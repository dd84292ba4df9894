"""Rank members and methods honestly, and recommend one."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from ensemblelab.combine.crossfit import cross_fit
from ensemblelab.combine.diagnostics import diagnose
from ensemblelab.combine.methods import METHODS, Complexity, Method, default_methods, find_method, output
from ensemblelab.combine.results import Comparison, Entry, Recommendation
from ensemblelab.combine.scoring import Scored, Scorer
from ensemblelab.ensembles.threads import one_blas_thread
from ensemblelab.errors import InputError
from ensemblelab.readers.inputs import read_like, read_problem, read_target
from ensemblelab.readers.options import ALL, Options
from ensemblelab.scores.arrays import Array, Integers
from ensemblelab.scores.problem import Problem
from ensemblelab.stats.folds import assign_folds
from ensemblelab.stats.metrics import Metric, MetricChoice, find_metric


def compare(
    scores: Any,
    labels: Any = None,
    *,
    names: Sequence[str] | None = None,
    test_scores: Any = None,
    test_labels: Any = None,
    metric: MetricChoice = None,
    greater_is_better: bool = True,
    methods: Sequence[str] | None = None,
    folds: int | str | ArrayLike | None = None,
    groups: str | ArrayLike | None = None,
    test_groups: str | ArrayLike | None = None,
    kind: str | Mapping[str, str] | None = None,
    task: str | None = None,
    options: Options = Options(),  # noqa: B008
    seed: int = 0,
    progress: bool = False,
) -> Comparison:
    """Score every member, and every way of combining them, on examples that its fit did not see.

    Parameters
    ----------
    scores : array, mapping, DataFrame or files
        An array (examples, members, classes); a mapping from names to arrays or DataFrames; a DataFrame or an
        array with one column for each binary or regression member; or files, as on the command line.
    labels : array, Series, DataFrame or file
    names : sequence of str, optional
        For the members, in order.
    test_scores, test_labels : optional
        If given, the table is about these. The recommendation never looks at them.
    metric : str or callable, optional
        A name, or a function of (class numbers or targets, probabilities or predictions).
    greater_is_better : bool
        The direction of a function.
    methods : sequence of str, optional
        Only these, beside the plain average.
    folds, groups, test_groups : optional
        A value for each row, or a column or file that has them. `folds` may be a count.
    kind : str or mapping, optional
        "logits", "probabilities" and so on, for all members or by name, where detection should not decide.
    task : {"classification", "multilabel", "regression"}, optional
    options : Options
    seed : int
        For folds and resamples.
    progress : bool

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from ensemblelab import load_library
    >>> library = load_library(shipped="quick")
    >>> scores = {name: library.logits("validation", [name])[:, 0] for name in ("resnet56", "resnet110-run0", "nin")}
    >>> result = compare(scores, library.labels("validation"), metric="nll", methods=["super-learner"])
    >>> result.recommendation.name
    'super-learner'
    """
    options = replace(
        options,
        task=task or options.task,
        kinds={ALL: kind} if isinstance(kind, str) else kind or options.kinds,
        folds=folds if isinstance(folds, str) else options.folds,
        groups=groups if isinstance(groups, str) else options.groups,
    )
    problem, test = read_problem(scores, labels, options, names), None
    if test_scores is not None:
        column = options.groups if options.groups and not Path(options.groups).is_file() else None
        test_options = replace(options, folds=None, groups=test_groups if isinstance(test_groups, str) else column)
        target = read_target(test_labels, test_scores, test_options)
        test = with_groups(read_like(problem.schema, test_scores, test_options, target), test_groups)
    elif test_labels is not None:
        raise InputError("Test labels were given without test scores.")
    if folds is None or isinstance(folds, str):
        folds = 5 if problem.folds is None else problem.folds
    chosen = find_metric(problem.schema.task, metric, greater_is_better)
    with one_blas_thread():
        return rank(with_groups(problem, groups), test, chosen, methods, folds, seed, progress)


def with_groups(problem: Problem, groups: str | ArrayLike | None) -> Problem:
    return problem if groups is None or isinstance(groups, str) else replace(problem, groups=np.asarray(groups))


@dataclass(frozen=True)
class Trial:
    """How one method did."""

    out_of_fold: Scored
    shown: Scored  # on the test rows, if there are any
    weights: Array | None
    cautions: list[str]


def try_method(method: Method, validation: Scorer, test: Scorer | None, folds: Integers) -> Trial:
    scores, labels = validation.problem.scores, validation.problem.labels
    has_few_weights = method.complexity < Complexity.PER_CLASS
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # Without test rows, a fit on every row serves only to show the weights.
        model = method.new().fit(scores, labels) if test or has_few_weights else None
        if method.complexity == Complexity.FIXED:
            predicted = output(model, scores)
        else:
            predicted = cross_fit(method.estimator, scores, labels, folds)
    out_of_fold = validation.score(predicted)
    return Trial(
        out_of_fold,
        shown=test.score(output(model, test.problem.scores)) if test else out_of_fold,
        weights=model.weights_ if model and has_few_weights else None,
        cautions=[str(warning.message).splitlines()[0] for warning in caught],
    )


def cautions_of(trials: Mapping[str, Trial]) -> list[str]:
    """Each warning once, after the methods that raised it."""
    raised_by: dict[str, dict[str, None]] = defaultdict(dict)
    for name, trial in trials.items():
        for caution in trial.cautions:
            raised_by[caution][name] = None
    return [f"{', '.join(names)}: {caution}" for caution, names in raised_by.items()]


def left_out(task: str, tried: Sequence[str]) -> list[str]:
    largest = [name for name, method in METHODS[task].items() if method.complexity == Complexity.PER_CLASS]
    skipped = [name for name in largest if name not in tried]
    return [f"{' and '.join(skipped)} were left out, for their size. Ask for them with --methods."] if skipped else []


def rank(
    problem: Problem,
    test: Problem | None,
    metric: Metric,
    chosen: Sequence[str] | None,
    folds: int | ArrayLike,
    seed: int,
    progress: bool,
) -> Comparison:
    task = problem.schema.task
    names = [task.plain_average, *(chosen or default_methods(task, problem.scores.shape, metric.name))]
    methods = {name: find_method(task, name) for name in names}
    validation, tester = Scorer(problem, metric, seed), Scorer(test, metric, seed) if test else None
    assigned = assign_folds(problem.labels, folds, validation.groups, seed)

    members = validation.members()
    best = max(members, key=lambda name: validation.merit(members[name]))
    if np.isnan(members[best].values[metric.name]):
        raise InputError(f"The metric {metric.name} is undefined on these labels. Choose another with --metric.")
    waiting = tqdm(methods.items(), "Fitting", unit="method", leave=False, delay=2, disable=not progress)
    trials = {name: try_method(method, validation, tester, assigned) for name, method in waiting}

    final, shown_members = (tester, tester.members()) if tester else (validation, members)

    def entry(name: str, role: str, scored: Scored, weights: Array | None = None) -> Entry:
        versus_best = final.difference(scored, shown_members[best])
        versus_average = final.difference(scored, trials[task.plain_average].shown)
        return Entry(name, role, scored.values, versus_best, versus_average, scored.label_auc, weights)

    member_order = sorted(members, key=lambda name: -final.merit(shown_members[name]))
    method_order = sorted(trials, key=lambda name: -final.merit(trials[name].shown))
    notes = [*problem.notes, *(test.notes if test else []), *diagnose(problem), *cautions_of(trials)]
    return Comparison(
        schema=problem.schema,
        metric=metric,
        examples=len(problem.labels),
        test_examples=len(test.labels) if test else None,
        folds=int(assigned.max()) + 1,
        groups=None if validation.groups is None else int(validation.groups.max()) + 1,
        members=[entry(name, "member", shown_members[name]) for name in member_order],
        methods=[entry(name, "method", trials[name].shown, trials[name].weights) for name in method_order],
        best_member=best,
        average=task.plain_average,
        recommendation=recommend(validation, best, members[best], {n: t.out_of_fold for n, t in trials.items()}),
        readings=[*problem.readings, *(test.readings if test else [])],
        warnings=notes if chosen else notes + left_out(task, names),
    )


def recommend(scorer: Scorer, member: str, alone: Scored, crossed: dict[str, Scored]) -> Recommendation:
    """The simplest candidate that the top one does not beat beyond noise, judged out of fold."""
    methods = METHODS[scorer.problem.schema.task]
    candidates = [
        (Complexity.MEMBER, member, alone),
        *((methods[name].complexity, name, scored) for name, scored in crossed.items()),
    ]
    candidates.sort(key=lambda candidate: (candidate[0], -scorer.merit(candidate[2])))
    _, top_name, top = max(candidates, key=lambda candidate: scorer.merit(candidate[2]))

    def within_noise(scored: Scored) -> bool:
        lead = scorer.difference(top, scored)
        return not (lead.low > 0 if scorer.metric.greater_is_better else lead.high < 0)

    complexity, name, scored = next(candidate for candidate in candidates if within_noise(candidate[2]))
    return Recommendation(
        name,
        is_member=complexity == Complexity.MEMBER,
        value=scored.values[scorer.metric.name],
        gain=scorer.difference(scored, alone),
        top=top_name,
        top_lead=scorer.difference(top, scored),
    )
