"""The one step from the arguments of `compare` and `fit` to what they work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from ensemblelab.core.errors import InputError, Question
from ensemblelab.core.library import ScoreLibrary
from ensemblelab.core.validation import row_weights
from ensemblelab.tool.compare.budgets import Budget, Costs, find_budget
from ensemblelab.tool.compare.diagnostics import examined, find_leaks, input_warnings, leak_question, trusted_members
from ensemblelab.tool.methods.catalogue import MethodChoice
from ensemblelab.tool.metrics.choice import MetricChoice, find_metric
from ensemblelab.tool.metrics.definitions import Metric
from ensemblelab.tool.readers.infer.layout import read_validation
from ensemblelab.tool.readers.options import ALL, Options
from ensemblelab.tool.readers.read.reading import read
from ensemblelab.tool.readers.tables.row_values import row_values
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.problem import Problem, library_in, library_problem

# These fields of Options describe the validation files. The layout holds them, and test files are read by that.
OF_VALIDATION_FILES: dict[str, Any] = {"kinds": {}, "order": {}, "member_axis": None}
PerRow = str | Path | ArrayLike | None  # a column, a file, or a value for each row


@dataclass(frozen=True)
class Request:
    """The validation scores, read and checked, with what an ensemble of them is for and what it may cost."""

    problem: Problem
    metric: Metric
    budget: Budget
    stated_metric: Metric | None = None  # the metric again, unless it is only the task's default
    options: Options = Options()  # with all that the arguments stated
    library: ScoreLibrary | None = None
    suspects: Sequence[str] = ()  # members that may have leaked, and that the budget would buy
    warnings: Sequence[str] = ()
    trusted: Sequence[str] = ()  # members that no guard asks about
    # The rest says how a recommendation is made.
    folds: Any = None
    methods: MethodChoice = None
    seed: int = 0
    progress: bool = False

    @property
    def question(self) -> str:
        """The question that the user must answer before an ensemble is handed out, if there is one."""
        return leak_question(self.suspects) if self.suspects else ""


def prepare(
    scores: Any,
    labels: Any,
    options: Options,
    *,
    names: Sequence[str] | None = None,
    metric: MetricChoice = None,
    greater_is_better: bool | None = None,
    max_members: int | None = None,
    costs: Costs | None = None,
    budget: float | None = None,
    trust: Sequence[str] = (),
    methods: MethodChoice = None,
    seed: int = 0,
    progress: bool = False,
    **stated: Any,
) -> Request:
    """Read and check the arguments, which are those of `compare`. Any that are not about the fit are passed over."""
    folds = options.folds if stated.get("folds") is None else stated["folds"]
    options, library = with_arguments(options, **stated | {"folds": folds}), library_in(scores)
    if library and (labels is not None or names or options.beside):
        raise InputError("A score library has its own labels and names, and no other columns.")
    problem = read_library(library, options) if library else read_validation(scores, labels, options, names)
    problem = with_scaled_weights(problem)
    schema = problem.schema
    goal = find_metric(schema.task, metric, greater_is_better, schema.classes, problem.labels)

    sample, trusted = examined(problem), trusted_members(trust, schema.names)
    if library:  # what `train` made is held out by construction, however well it does
        trusted += [name for name in schema.names if "recipe" in library.record(name)]
    leaked = [name for name in find_leaks(problem, *sample) if name not in trusted]
    limits = find_budget(schema.names, max_members, costs, budget, library, leaked)
    suspects = [name for name in leaked if limits.costs[schema.names.index(name)] <= limits.total]
    warnings = [*problem.notes, *input_warnings(problem, *sample)]
    if leaked:
        warnings.append(leak_question(leaked))
    request = Request(problem, goal, limits, goal if metric else None, options, library, suspects, warnings, trusted)
    return replace(request, folds=folds, methods=methods, seed=abs(seed), progress=progress)


def is_per_row(folds: Any) -> bool:
    """Tell whether `folds` gives each row's fold, and is not a count, a splitter or a list of splits."""
    if isinstance(folds, list | tuple):
        return not (folds and isinstance(folds[0], tuple))
    return isinstance(folds, str | Path) or getattr(folds, "ndim", 0) > 0


def with_arguments(options: Options, *, kind: Any = None, folds: Any = None, **arguments: Any) -> Options:
    """Add to the options whatever was given as an argument."""
    arguments["weights"] = arguments.get("sample_weight")
    arguments["kinds"] = {ALL: kind} if isinstance(kind, str) else kind
    if folds is not None:
        options = replace(options, fold_column=False, folds=None)
    if is_per_row(folds):
        arguments["folds"] = folds
    for name, value in arguments.items():
        if value is not None and name in vars(options):
            options = replace(options, **{name: str(value) if isinstance(value, Path) else value})  # type: ignore[arg-type]
    return options


def read_library(library: ScoreLibrary, options: Options) -> Problem:
    problem = library_problem(library, "validation")
    layout = problem.schema.with_positive(options.positive)
    if options.classes is not None and list(map(str, options.classes)) == layout.classes.names:
        layout = replace(layout, classes=replace(layout.classes, ranked=True))
    return replace(problem, schema=layout, **row_values([], problem.rows, options))


def read_test(layout: Layout, scores: Any, labels: Any, options: Options, groups: PerRow, weights: PerRow) -> Problem:
    """Read the test scores. Columns that gave the validation rows' groups, weights or times do so here too."""
    columns = {key: name for key, name in options.per_row.items() if isinstance(name, str) and not Path(name).is_file()}
    options = replace(options, groups=columns.get("groups"), weights=columns.get("weights"), time=columns.get("time"))
    options = with_arguments(replace(options, **OF_VALIDATION_FILES), groups=groups, sample_weight=weights)
    try:
        return with_scaled_weights(read(scores, layout, options, labels))
    except Question as question:
        if all(answer.keys() & OF_VALIDATION_FILES for answer in question.choices.values()):  # none would be heard
            raise InputError(f"{question.cause} Save the test scores as the validation scores were saved.") from None
        raise


def with_scaled_weights(problem: Problem) -> Problem:
    if problem.weights is None:
        return problem
    return replace(problem, weights=row_weights(problem.weights, len(problem.labels)))
