"""Rank members and methods honestly, and recommend one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ensemblelab.core.combiners import one_blas_thread
from ensemblelab.core.errors import InputError, listed
from ensemblelab.tool.compare.budgets import Costs
from ensemblelab.tool.compare.cross_validation import CrossValidation
from ensemblelab.tool.compare.dependence import find_units
from ensemblelab.tool.compare.diagnostics import wild_predictions
from ensemblelab.tool.compare.ensemble import Ensemble
from ensemblelab.tool.compare.new_scores import check_new_scores
from ensemblelab.tool.compare.recommendation import Contest
from ensemblelab.tool.compare.request import PerRow, Request, prepare, read_test
from ensemblelab.tool.compare.results import Comparison
from ensemblelab.tool.compare.score_ranges import score_ranges
from ensemblelab.tool.compare.scoring import Scorer
from ensemblelab.tool.compare.table import Table
from ensemblelab.tool.methods.catalogue import MethodChoice, too_large
from ensemblelab.tool.metrics.choice import MetricChoice
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.scores.problem import Problem, library_problem


def compare(
    scores: Any,
    labels: Any = None,
    *,
    names: Sequence[str] | None = None,
    test_scores: Any = None,
    test_labels: Any = None,
    metric: MetricChoice = None,
    greater_is_better: bool | None = None,
    methods: MethodChoice = None,
    folds: Any = None,
    groups: PerRow = None,
    test_groups: PerRow = None,
    sample_weight: PerRow = None,
    test_sample_weight: PerRow = None,
    max_members: int | None = None,
    costs: Costs | None = None,
    budget: float | None = None,
    trust: Sequence[str] = (),
    time: PerRow = None,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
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
        Our name for one, a scikit-learn scorer or its name, or a function of (your labels, predictions). Methods
        are fitted to it. A function that accepts both probabilities and classes must be given as a scorer.
    greater_is_better : bool, optional
        The direction of a function, which is required unless it is one of scikit-learn's.
    methods : sequence of str or mapping, optional
        Only these, beside the plain average: our names, or your names for estimators of your own.
    folds : int, splitter, array or str, optional
        A count, a scikit-learn splitter, or each row's fold. Rows that are never held out are not scored.
    groups, time, sample_weight, test_groups, test_sample_weight : optional
        A value for each row, or a column or file that has them. A Series is joined by its index.
    max_members : int, optional
    costs, budget : optional
        Each member's cost (a mapping, a sequence or a file), and the most that an ensemble's members may add up to.
        A cascade keeps to it on average. A library's costs are its FLOPs.
    trust : sequence of str
        Members that may be used although they look too good to be true, or change grossly on the test rows.
    classes : sequence, optional
        In the order of unnamed columns, which for ordinal classes is from lowest to highest.
    positive : optional
        Of two classes, the one that a single column, the F1 and the average precision are about.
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
    >>> library = load_library(shipped="short")
    >>> scores = {name: library.logits("validation", [name])[:, 0] for name in ("resnet56", "resnet110-run0", "nin")}
    >>> result = compare(scores, library.labels("validation"), metric="nll", methods=["super-learner"])
    >>> result.recommendation.name
    'super-learner'
    """
    request = prepare(**locals())
    test = None
    if test_scores is not None:
        schema = request.problem.schema
        test = read_test(schema, test_scores, test_labels, request.options, test_groups, test_sample_weight)
    elif test_labels is not None:
        raise InputError("Test labels were given without test scores.")
    elif request.library and "test" in request.library.index.labels:
        test = replace(library_problem(request.library, "test"), provenance=[])  # read as its validation split was
    if test:  # a table of scores that were summed over folds would blame the methods
        doubted = [member for member, name in enumerate(test.schema.names) if name not in request.trusted]
        check_new_scores(test, score_ranges(request.problem), doubted)
    with one_blas_thread():
        return comparison_of(request, test)


def comparison_of(request: Request, test: Problem | None) -> Comparison:
    """Cross-validate the candidates, recommend one, and score them on any test rows."""
    problem, metric = request.problem, request.metric
    validation = CrossValidation(problem, metric, request.budget, request.folds, request.seed)
    contest = Contest(validation, request.methods, request.progress)
    winner = contest.winner
    ensemble = Ensemble.of_fit(problem, winner.name, winner.fit, winner.method.custom)

    notes, conditions = list(request.warnings), validation.conditions()
    if not request.methods and (skipped := too_large(problem.schema.task, problem.scores.shape)):
        notes.append(f"{listed(skipped)} were left out, for their size. Ask for them with --methods.")
    readings, remarks, scorer = problem.provenance, problem.remarks, validation.scorer
    if test:
        readings, remarks = readings + test.provenance, remarks + test.remarks
        notes += test.notes + wild_predictions(test)
        units = find_units(test)
        scorer = Scorer(test, metric, request.seed, units)
        if units and units.found_in:
            conditions.append(f"The test rows' errors follow {units.found_in}, in {len(units):,} units.")

    return Comparison(
        schema=problem.schema,
        metric=metric,
        validation=validation,
        test=test,
        rows=Table(contest, scorer, request.methods),
        best_member=contest.baseline.member_name,
        average=contest.average.name,
        readings=readings,
        remarks=remarks,
        notes=notes,
        fitted=ensemble.labelled(request.stated_metric),
        question=request.question,
        conditions=conditions,
    )
