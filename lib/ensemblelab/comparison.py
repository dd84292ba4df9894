"""Rank members and methods honestly, and recommend one."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from ensemblelab import intervals, metrics
from ensemblelab.crossfit import assign_folds, cross_fit, numbered
from ensemblelab.diagnostics import diagnose
from ensemblelab.ensembles.base import Integers, one_blas_thread
from ensemblelab.errors import InputError
from ensemblelab.intervals import Interval
from ensemblelab.methods import METHODS, default_methods, find_method, output, plain_average
from ensemblelab.metrics import Array, Metric
from ensemblelab.readers.inputs import read_like, read_problem, read_target
from ensemblelab.readers.options import ALL, Options
from ensemblelab.readers.problem import Problem
from ensemblelab.results import Comparison, Entry, Recommendation

RESAMPLES = 200
METRICS = {
    "classification": metrics.CLASSIFICATION_METRICS,
    "multilabel": metrics.MULTILABEL_METRICS,
    "regression": metrics.REGRESSION_METRICS,
}
MetricChoice = str | Callable[[Array, Array], float] | None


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

    scores: an array (examples, members, classes); a mapping from names to arrays or DataFrames; a DataFrame or an
        array with one column for each binary or regression member; or files, as on the command line.
    labels: an array, a Series, a DataFrame or a file.
    test_scores, test_labels: if given, the table is about these. The recommendation never looks at them.
    metric: a name, or a function of (class numbers or targets, probabilities or predictions), for which
        `greater_is_better` gives the direction.
    folds, groups, test_groups: a value for each row, or a column or file that has them. `folds` may be a count.
    kind: "logits", "probabilities" and so on, for all members or by name, where detection should not decide.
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


def find_metric(task: str, metric: MetricChoice, greater_is_better: bool) -> Metric:
    if callable(metric):
        return metrics.from_callable(metric, greater_is_better)
    name = (metric or next(iter(METRICS[task]))).lower().replace("_", "-")
    if name not in METRICS[task]:
        raise InputError(f"There is no {task} metric {metric!r}. Choose from: {', '.join(METRICS[task])}.")
    return METRICS[task][name]


@dataclass(frozen=True)
class Scored:
    """All that is kept of one candidate's predictions."""

    values: dict[str, float]
    evidence: Array  # the chosen metric on each example, or on each bootstrap resample
    label_auc: dict[str, float] | None


class Scorer:
    """Scores candidates on one set of examples, so that any two can be compared in pairs."""

    def __init__(self, problem: Problem, metric: Metric, seed: int) -> None:
        self.problem, self.metric, self.seed = problem, metric, seed
        examples = len(problem.labels)
        self.groups = None if problem.groups is None else numbered(problem.groups, "groups", examples)
        self.units: Integers = np.arange(examples) if self.groups is None else self.groups
        self.rows = metric.rows if self.groups is None else None

    def score(self, predicted: Array) -> Scored:
        labels, schema, metric = self.problem.labels, self.problem.schema, self.metric
        reported = METRICS[schema.task] | {metric.name: metric}
        if schema.task == "classification" and predicted.shape[1] > 2 and metric.name != "auc":
            del reported["auc"]  # a sort for each class is the slowest of them, so only on request
        values = {name: function(labels, predicted) for name, function in reported.items()}
        if self.rows:
            evidence = self.rows(labels, predicted)
        else:
            resamples = intervals.resample_counts(self.units, RESAMPLES, self.seed)
            evidence = np.array(list(map(metric.prepare(labels, predicted), resamples)))
        label_auc = None
        if schema.task == "multilabel":
            each = map(metrics.binary_auc, labels.T, predicted.T)
            label_auc = {name: auc(np.ones(len(labels))) for name, auc in zip(schema.classes.names, each, strict=True)}
        return Scored(values, evidence, label_auc)

    def members(self) -> dict[str, Scored]:
        problem = self.problem
        return {name: self.score(problem.output_of(n)) for n, name in enumerate(problem.schema.names)}

    def merit(self, scored: Scored) -> float:
        value = scored.values[self.metric.name]
        return -np.inf if np.isnan(value) else round(value if self.metric.greater_is_better else -value, 12)

    def difference(self, first: Scored, second: Scored) -> Interval:
        if first is second:
            return Interval(0.0, 0.0, 0.0)
        if self.rows:
            return intervals.paired(first.evidence, second.evidence)
        effect = first.values[self.metric.name] - second.values[self.metric.name]
        return intervals.bootstrap(effect, first.evidence - second.evidence, int(self.units.max()) + 1)


def rank(
    problem: Problem,
    test: Problem | None,
    metric: Metric,
    chosen: Sequence[str] | None,
    folds: int | ArrayLike,
    seed: int,
    progress: bool,
) -> Comparison:
    task, scores, labels = problem.schema.task, problem.scores, problem.labels
    average = plain_average(task)
    names = list(dict.fromkeys([average, *(chosen or default_methods(task, scores.shape, metric.name))]))
    methods = {name: find_method(task, name) for name in names}
    validation = Scorer(problem, metric, seed)
    assigned = assign_folds(labels, folds, validation.groups, seed)
    members = validation.members()
    best = max(members, key=lambda name: validation.merit(members[name]))
    if np.isnan(members[best].values[metric.name]):
        raise InputError(f"The metric {metric.name} is undefined on these labels. Choose another with --metric.")

    final = Scorer(test, metric, seed) if test else validation
    crossed, shown, weights, cautions = {}, {}, {}, {}
    for name in tqdm(methods, "Fitting", unit="method", leave=False, delay=2, disable=not progress):
        method = methods[name]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            # Without test rows, a fit on every row serves only to show the weights, and the largest have too many.
            model = method.new().fit(scores, labels) if test or method.complexity < 4 else None
            fixed = method.complexity == 1
            predicted = output(model, scores) if fixed else cross_fit(method.estimator, scores, labels, assigned)
        crossed[name] = validation.score(predicted)
        shown[name] = final.score(output(model, test.scores)) if test else crossed[name]
        weights[name] = model.weights_ if model and method.complexity < 4 else None
        cautions[name] = dict.fromkeys(str(warning.message).splitlines()[0] for warning in caught)

    shown_members = final.members() if test else members

    def entries(group: dict[str, Scored], role: str) -> list[Entry]:
        return [
            Entry(
                name,
                role,
                scored.values,
                final.difference(scored, shown_members[best]),
                final.difference(scored, shown[average]),
                scored.label_auc,
                weights[name] if role == "method" else None,
            )
            for name, scored in sorted(group.items(), key=lambda item: -final.merit(item[1]))
        ]

    notes = [*problem.notes, *(test.notes if test else []), *diagnose(problem)]
    for message in dict.fromkeys(message for messages in cautions.values() for message in messages):
        notes.append(f"{', '.join(name for name in names if message in cautions[name])}: {message}")
    if not chosen and (
        skipped := [name for name, m in METHODS[task].items() if m.complexity == 4 and name not in names]
    ):
        notes.append(f"{' and '.join(skipped)} were left out, for their size. Ask for them with --methods.")
    return Comparison(
        schema=problem.schema,
        metric=metric,
        examples=len(labels),
        test_examples=len(test.labels) if test else None,
        folds=int(assigned.max()) + 1,
        groups=None if validation.groups is None else int(validation.groups.max()) + 1,
        members=entries(shown_members, "member"),
        methods=entries(shown, "method"),
        best_member=best,
        average=average,
        recommendation=recommend(validation, best, members[best], crossed),
        readings=[*problem.readings, *(test.readings if test else [])],
        warnings=notes,
    )


def recommend(scorer: Scorer, member: str, alone: Scored, crossed: dict[str, Scored]) -> Recommendation:
    """The simplest candidate that the top one does not beat beyond noise, judged out of fold."""
    methods = METHODS[scorer.problem.schema.task]
    candidates = [(0, member, alone), *((methods[name].complexity, name, scored) for name, scored in crossed.items())]
    candidates.sort(key=lambda candidate: (candidate[0], -scorer.merit(candidate[2])))
    _, top_name, top = max(candidates, key=lambda candidate: scorer.merit(candidate[2]))

    def within_noise(scored: Scored) -> bool:
        lead = scorer.difference(top, scored)
        return not (lead.low > 0 if scorer.metric.greater_is_better else lead.high < 0)

    complexity, name, scored = next(candidate for candidate in candidates if within_noise(candidate[2]))
    return Recommendation(
        name,
        is_member=complexity == 0,
        value=scored.values[scorer.metric.name],
        gain=scorer.difference(scored, alone),
        top=top_name,
        top_lead=scorer.difference(top, scored),
    )
