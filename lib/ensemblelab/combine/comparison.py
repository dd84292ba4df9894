"""Rank members and methods honestly, and recommend one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ensemblelab.combine.budgets import find_budget
from ensemblelab.combine.costs import Costs
from ensemblelab.combine.ranking import rank
from ensemblelab.combine.request import PerRow, are_text, read_test, read_validation, settled
from ensemblelab.combine.results import Comparison
from ensemblelab.ensembles.threads import one_blas_thread
from ensemblelab.errors import InputError
from ensemblelab.readers.options import Options
from ensemblelab.scores.library import library_in
from ensemblelab.stats.choice import MetricChoice, find_metric


def compare(
    scores: Any,
    labels: Any = None,
    *,
    names: Sequence[str] | None = None,
    test_scores: Any = None,
    test_labels: Any = None,
    metric: MetricChoice = None,
    greater_is_better: bool | None = None,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    folds: Any = None,
    groups: PerRow = None,
    test_groups: PerRow = None,
    sample_weight: PerRow = None,
    test_sample_weight: PerRow = None,
    max_members: int | None = None,
    costs: Costs | None = None,
    budget: float | None = None,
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
        array with one column for each binary or regression member; or files, as on the command line; or a score
        library or its folder, which brings its own labels and test split.
    labels : array, Series, DataFrame or file
    names : sequence of str, optional
        For the members, in order.
    test_scores, test_labels : optional
        If given, the table is about these. The recommendation never looks at them.
    metric : str or callable, optional
        Ours or a scikit-learn scorer's name, or a function of (class numbers or targets, predictions). Methods are
        fitted to it. A function gets probabilities or, if it cannot use them, the decided classes.
    greater_is_better : bool, optional
        The direction of a function. By default it is found by trying the function out.
    methods : sequence of str or mapping, optional
        Only these, beside the plain average: our names, or your names for estimators of your own.
    folds : int, splitter, array or str, optional
        A count, a scikit-learn splitter, or each row's fold. Rows that are never held out are not scored.
    groups, test_groups, sample_weight, test_sample_weight : optional
        A value for each row, or a column or file that has them.
    max_members : int, optional
    costs, budget : optional
        Each member's cost (a mapping, a sequence or a file), and the most that an ensemble's members may add up to.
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
    options = settled(options, task, kind, folds, groups, sample_weight)
    scores = (library := library_in(scores)) or scores
    problem, test = read_validation(scores, labels, options, names, groups, sample_weight), None
    schema = problem.schema
    if test_scores is not None:
        test = read_test(schema, test_scores, test_labels, options, test_groups, test_sample_weight)
    elif test_labels is not None:
        raise InputError("Test labels were given without test scores.")
    elif library and "test" in library.index.labels:
        test = replace(library.problem("test"), readings=[])
    if folds is None or isinstance(folds, str | Path):
        folds = 5 if problem.folds is None else problem.folds
    chosen = find_metric(schema.task, metric, greater_is_better, schema.classes.names, problem.labels)
    limit = find_budget(schema.names, max_members, costs, budget)
    with one_blas_thread():
        result = rank(problem, test, chosen, methods, folds, seed, progress, limit)
    return replace(result, ensemble=result.ensemble.labelled(chosen if metric else None, are_text(labels)))
