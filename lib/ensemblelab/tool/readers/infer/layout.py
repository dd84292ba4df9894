"""The fit's way in: `find_members` and `infer_layout` guess, and `read_validation` puts them together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.assembly import assemble, labelled_rows, predicted_rows, scores_shape
from ensemblelab.tool.readers.checks.label_check import LabelCheck
from ensemblelab.tool.readers.files.opening import open_scores
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.infer.classes import find_classes, label_names
from ensemblelab.tool.readers.infer.columns import Table
from ensemblelab.tool.readers.infer.label_column import choose_labels
from ensemblelab.tool.readers.infer.labels import find_labels
from ensemblelab.tool.readers.infer.members import as_saved, measured
from ensemblelab.tool.readers.infer.residuals import without_residuals
from ensemblelab.tool.readers.infer.rows import table_layout
from ensemblelab.tool.readers.infer.tables import tables_in
from ensemblelab.tool.readers.infer.task import find_task
from ensemblelab.tool.readers.names import LABEL_NAMES, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.alignment import aligned, leading_rows
from ensemblelab.tool.readers.tables.fold_files import with_folds_concatenated
from ensemblelab.tool.readers.tables.logits import which_class
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.problem import Problem
from ensemblelab.tool.scores.task import Task

MAX_MEMBERS = 1000


def read_validation(scores: Any, labels: Any, options: Options, names: Sequence[str] | None = None) -> Problem:
    """Infer the layout of validation scores, and read them by it."""
    tables, target, options = labelled_tables(open_scores(scores, options), scores, labels, options, names)
    task = find_task(target, tables, options)
    sources, target = predicted_rows(named(find_members(tables, target, task, options), names), target, task, options)
    sources = without_residuals(sources, target, list(options.kinds))
    layout = infer_layout(sources, target, task, options)
    target, by_position = with_keys(target, sources, layout), dict(enumerate(sources))
    del tables, sources  # so that each member's memory is freed as it is converted
    problem = assemble(layout, by_position, target, options)
    if any(member.has_one_column for member in layout.members):
        check = LabelCheck(layout, problem.labels, target.given.get("groups"))
        require_scored_class(problem, check)
        require_labels_scale(problem, check, target)
    return problem


def infer_layout(sources: list[Source], target: Target, task: Task, options: Options) -> Layout:
    """Return all that is needed to read these members again, without their labels."""
    members = options.applied_to(list(map(as_saved, sources)))
    classes = Classes([])
    if task.exclusive:
        classes = find_classes(target, list(zip(sources, members, strict=True)), options)
    elif not task.numeric:
        classes = Classes(label_names(target, sources))
    layout = Layout(task, classes, members, table_layout(sources, target, options))
    scores_shape(layout, len(target.rows))
    labels = target.encoded(layout, options)
    return replace(layout, members=[measured(*pair, layout, labels) for pair in zip(sources, members, strict=True)])


def labelled_tables(
    opened: list[Source], scores: Any, labels: Any, options: Options, names: Sequence[str] | None
) -> tuple[list[Source], Target, Options]:
    """Return the tables in the labels' order, the labels, and the options with the labels' titles among them."""
    sources, target = find_labels(opened, labels, scores, options)
    if not target.candidates:
        options = replace(options, label_columns=target.titles)
    sources, tables = with_folds_concatenated(sources, options, target), []
    for source in named(sources, names) if names and len(names) == len(sources) else sources:  # for --join
        tables += tables_in(source, target, options)
    tables, gaps = aligned(tables, target.rows, options)
    if target.candidates and tables and options.task != "multilabel":
        columns = choose_labels(target, tables)
        # The tables were read without knowing the labels' title, which matters unless it is a common one.
        if columns != target.columns or (len(columns) == 1 and plain(target.titles[0]) not in LABEL_NAMES):
            chosen = replace(options, label_columns=target.sheet.titles_of(columns))
            return labelled_tables(opened, scores, labels, chosen, names)
    return *labelled_rows(tables, target, gaps, options), options


def find_members(tables: list[Source], target: Target, task: Task, options: Options) -> list[Source]:
    headers, sources = [table.columns for table in tables], []
    for table in tables:
        if table.width and (table.columns_are or options.columns) == "classes":
            sources.append(replace(table, columns_are="classes"))
            continue
        found = Table(table, task, target, options, has_twin=headers.count(table.columns) > 1).members()
        holds_only_labels = len(tables) > 1 and target.rows.origin == table.origin
        if not found and not holds_only_labels:
            raise InputError(f"{table.origin} has no column of scores. If it is no member, leave it out with --ignore.")
        sources += found
    if not 1 <= len(sources) <= MAX_MEMBERS:
        raise InputError(f"There are {len(sources):,} members; the limits are 1 and {MAX_MEMBERS:,}.")
    return sources


def named(sources: list[Source], names: Sequence[str] | None) -> list[Source]:
    """Give the members the user's names. Tell namesakes apart by their folder or table, or else by a number."""
    if names is None:
        counts = Counter(name for name, _ in {(source.name, source.alias) for source in sources})
        names = [source.alias if counts[source.name] > 1 else source.name for source in sources]
    elif not len(set(names)) == len(names) == len(sources):
        raise InputError(f"There are {len(sources)} members but {len(set(names))} names. Give each its own.")
    distinct, seen = [], Counter[str]()
    for source, name in zip(sources, map(str, names), strict=True):
        seen[name] += 1
        distinct.append(replace(source, name=f"{name} ({seen[name]})" if seen[name] > 1 else name))
    return distinct


def with_keys(target: Target, sources: list[Source], layout: Layout) -> Target:
    """Name the labels' rows as predictions will name theirs, if they have no ids."""
    if target.rows.id_name:
        return target
    keys = leading_rows(sources).keys | target.rows.keys
    named_by = tuple(filter(layout.tables.keys.__contains__, keys))
    return replace(target, rows=replace(target.rows, keys=keys, named_by=named_by))


def require_scored_class(problem: Problem, check: LabelCheck) -> None:
    """Ask which class the single columns score, if nothing says so and the labels prove it of none of them."""
    layout, unnamed = problem.schema, []
    for n, (member, account) in enumerate(zip(layout.members, problem.provenance, strict=True)):
        if len(member.order) == 1 and not member.order_declared and not account.classes.endswith("by name"):
            if layout.classes.known_positive is not None or check.bears_out(problem.scores[:, n]):
                return
            unnamed.append(member.name)
    if unnamed:
        raise which_class(unnamed[0], layout.classes)


def require_labels_scale(problem: Problem, check: LabelCheck, target: Target) -> None:
    """Ask about all the regression members that follow the labels on another scale."""
    off_scale = {}
    for n, member in enumerate(problem.schema.members):
        if member.kind == "values" and not member.declared and check.is_off_scale(problem.scores[:, n]):
            off_scale[member.name] = problem.scores[:, n]
    for name, own in off_scale.items():
        labels = problem.labels
        raise Question(
            f"The predictions of {listed(off_scale)} follow the labels ({target.place}), but on another scale or with "
            f"the other sign: {name} runs from {own.min():.4g} to {own.max():.4g}, and the labels from "
            f"{labels.min():.4g} to {labels.max():.4g}. Undo any logarithm or scaling, or check --label-column.",
            {"they are right as they are": {"kinds": dict.fromkeys(off_scale, "values")}},
        )
