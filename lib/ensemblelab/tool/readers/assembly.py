"""Aligned members and labels become one Problem, once the labels have had their say."""

import math
from dataclasses import replace

import numpy as np

from ensemblelab.core.arrays import Array, Floats
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.alignment import leading_rows
from ensemblelab.tool.readers.formats import MAX_NUMBERS
from ensemblelab.tool.readers.joins import which_join
from ensemblelab.tool.readers.label_check import LabelCheck
from ensemblelab.tool.readers.members import read_member
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.repeats import with_repeats_grouped
from ensemblelab.tool.readers.row_metadata import other_columns
from ensemblelab.tool.readers.tables import Source
from ensemblelab.tool.readers.targets import Target
from ensemblelab.tool.scores.problem import Problem, Provenance, Schema


def assemble(
    schema: Schema, sources: dict[int, Source], target: Target | None, options: Options, is_fit: bool
) -> Problem:
    """Move the sources, which go by their members' positions, one at a time into one array. Absent members are 0."""
    classes, members, accounts = schema.classes.names, list(schema.members), []
    rows = target.rows if target else leading_rows(list(sources.values()))
    shape = (len(members), len(rows), len(classes)) if classes else (len(members), len(rows))
    if math.prod(shape) > MAX_NUMBERS:  # most likely, each value of a quantity was taken for a class
        message = f"{' × '.join(map(str, shape))} scores pass the limit of {MAX_NUMBERS:,}. Use fewer rows."
        raise Question(message, {"the labels are quantities": {"task": "regression"}})
    is_float32 = schema.task.exclusive and all(s.values.dtype in (np.float16, np.float32) for s in sources.values())
    scores: Floats = np.zeros(shape, np.float32 if is_float32 else np.float64)
    labels = encoded(target, schema, options) if target else np.empty(0)
    check = LabelCheck(schema, labels, target.given.get("groups")) if target else None

    for position, source in sources.items():
        read = read_member(source, members[position], schema, labels if is_fit else None)
        if source.order_is_guess and not (check and check.bears_out(read.logits)):
            raise which_join(
                f"{source.origin} has no ids, and the other files differ in their order.", source.table_name
            )
        if target and check:
            check_own_labels(source, read.logits, target, labels, schema)
            check.check(source, read)
        scores[position], members[position] = read.logits, read.member
        sources[position] = replace(source, values=np.empty((0, 0)))  # so that its memory, or its file's, is freed
        name, kind = read.member.name, read.member.kind
        accounts.append(Provenance(name, source.origin, kind, source.joined, read.matched, list(source.ignored)))

    unique_rows = rows if rows.index.is_unique else replace(rows, ids=None, given_ids=None)
    problem = Problem(replace(schema, members=members), scores.swapaxes(0, 1), labels, unique_rows, accounts)
    if not (target and check):
        return problem
    if is_fit:
        require_scored_class(problem, check)
        require_labels_scale(problem, check, target)
    beside = other_columns(target, list(sources.values()), options)
    problem = replace(problem, beside=beside, remarks=remarks(problem, target), **target.given)  # type: ignore[arg-type]
    if problem.groups is None and problem.time is None:
        return with_repeats_grouped(problem, [rows, *(s.rows for s in sources.values())], options.folds is not None)
    return problem


def encoded(target: Target, schema: Schema, options: Options) -> Array:
    """Return the labels as numbers, as the classes' positions, or as a 0 or 1 for each label."""
    if schema.task.numeric:
        return target.numbers()
    if schema.task.exclusive:
        return schema.classes.encode(target.cells, target.rows.place)
    order, _ = schema.classes.columns_of(target.rows.origin, target.names, len(target.columns))
    return target.flags(options)[:, order]


def require_scored_class(problem: Problem, check: LabelCheck) -> None:
    """Ask which class the single columns score, if nothing says so and the labels prove it of none of them."""
    classes, members = problem.schema.classes, problem.schema.members
    single = [n for n, member in enumerate(members) if len(member.order) == 1 and not member.order_declared]
    unnamed = [n for n in single if not problem.provenance[n].classes.endswith("by name")]
    if unnamed and classes.known_positive is None and not any(check.bears_out(problem.scores[:, n]) for n in unnamed):
        answers = {f"it is the score of {name}": {"positive": name} for name in classes.names}
        raise Question(f"{members[unnamed[0]].name} has one column, and does not say which class is positive.", answers)


def require_labels_scale(problem: Problem, check: LabelCheck, target: Target) -> None:
    """Ask about all the regression members that follow the labels on another scale."""
    members = enumerate(problem.schema.members)
    undeclared = {
        member.name: problem.scores[:, n] for n, member in members if member.kind == "values" and not member.declared
    }
    names = [name for name, predictions in undeclared.items() if check.is_off_scale(predictions)]
    if names:
        own, labels = undeclared[names[0]], problem.labels
        raise Question(
            f"The predictions of {listed(names)} follow the labels ({target.place}), but on another scale or with the "
            f"other sign: {names[0]} runs from {own.min():.4g} to {own.max():.4g}, and the labels from "
            f"{labels.min():.4g} to {labels.max():.4g}. Undo any logarithm or scaling, or check --label-column.",
            {"they are right as they are": {"kinds": dict.fromkeys(names, "values")}},
        )


def check_own_labels(source: Source, logits: Floats, target: Target, labels: Array, schema: Schema) -> None:
    """Require labels beside the scores to be the true ones, but for rounding, or the member's own predictions."""
    if source.sheet is None or source.label is None or labels.ndim > 1:
        return
    cells = source.sheet.text(source.label)
    if schema.task.numeric:
        agree = np.isclose(source.sheet.numbers(source.label), labels, rtol=1e-6, atol=1e-3 * labels.std())
    else:
        own = schema.classes.encode(cells, source.rows.place)
        agree = (own == labels) | np.array_equal(own, logits.argmax(1))
    if not agree.all():
        at = agree.argmin()
        raise InputError(
            f"The labels differ: {source.rows.place(at)} has {cells[at]!r}, but {target.rows.place(at)} has "
            f"{target.cells[at]!r}. Check that the files hold the same examples."
        )


def remarks(problem: Problem, target: Target) -> list[str]:
    """Say which rows were left out, and how the labels were read."""
    lines = []
    if target.dropped:
        total = target.dropped + len(problem.rows)
        lines.append(f"Left out {target.dropped:,} of {total:,} rows, which lack a label or a prediction.")
    if problem.labels.ndim == 2:
        for name, truth in zip(problem.schema.classes.names, problem.labels.T, strict=True):
            positive, negative, ignored = np.sum(truth == 1), np.sum(truth == 0), np.isnan(truth).sum()
            lines.append(f"{name}: {positive:,} positive, {negative:,} negative, {ignored:,} ignored.")
    if target.titles:
        lines.append(f"The labels are {target.place}.")
    return lines
