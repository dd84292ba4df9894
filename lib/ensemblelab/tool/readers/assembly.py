"""Aligned members and labels become one Problem. The fit and `read` both end here."""

import math
from dataclasses import replace

import numpy as np

from ensemblelab.core.arrays import Array, Floats
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.checks.label_check import LabelCheck, check_own_labels
from ensemblelab.tool.readers.checks.repeats import with_repeats_grouped
from ensemblelab.tool.readers.checks.unfilled import rows_to_drop, unpredicted
from ensemblelab.tool.readers.files.formats import MAX_NUMBERS
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.alignment import Gap, leading_rows
from ensemblelab.tool.readers.tables.joins import BY_POSITION, which_join
from ensemblelab.tool.readers.tables.logits import read_member
from ensemblelab.tool.readers.tables.row_values import folds_in, other_columns, row_values
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.problem import Problem, Provenance
from ensemblelab.tool.scores.task import Task

Labelled = tuple[list[Source], Target]


def labelled_rows(sources: list[Source], target: Target, gaps: list[Gap], options: Options) -> Labelled:
    """Give the labels their folds, groups, weights and times, and keep the rows that every file has."""
    if not target.rows.identified and sources:
        target = replace(target, rows=target.rows.named_like(leading_rows(sources)))
    sheets = [target.sheet, *(source.sheet for source in sources)]
    given = row_values(sheets, target.rows, options)
    if options.fold_column:
        given.setdefault("folds", folds_in(sheets))
    dropped = target.unlabelled(options) | rows_to_drop(gaps, given.get("time"), options)
    return without(dropped, sources, replace(target, given=given))


def predicted_rows(sources: list[Source], target: Target, task: Task, options: Options) -> Labelled:
    """Keep the rows that every member predicted, or ask about the others."""
    gaps: list[Gap] = []
    for source in sources:
        gaps += unpredicted(source, target, task, options)
    return without(rows_to_drop(gaps, target.given.get("time"), options), sources, target)


def without(dropped: Array, sources: list[Source], target: Target) -> Labelled:
    if not dropped.any():
        return sources, target
    if dropped.all():
        raise InputError("No row has both a label and every member's score.")
    kept = np.flatnonzero(~dropped)
    target = replace(target.take(kept), dropped=target.dropped + int(dropped.sum()))
    return [source.take(kept) for source in sources], target


def scores_shape(layout: Layout, rows: int) -> tuple[int, ...]:
    """Return the shape of all the scores, member by member, if they are within the limit."""
    shape = (len(layout.members), rows, len(layout.classes.names))[: 3 - layout.task.numeric]
    if math.prod(shape) > MAX_NUMBERS:  # most likely, each value of a quantity was taken for a class
        message = f"{' × '.join(map(str, shape))} scores pass the limit of {MAX_NUMBERS:,}. Use fewer rows."
        raise Question(message, {"the labels are quantities": {"task": "regression"}})
    return shape


def assemble(layout: Layout, sources: dict[int, Source], target: Target | None, options: Options) -> Problem:
    """Move the sources, which go by their members' positions, one at a time into one array. Absent members are 0."""
    rows = target.rows if target else leading_rows(list(sources.values()))
    is_float32 = layout.task.exclusive and all(s.values.dtype in (np.float16, np.float32) for s in sources.values())
    scores: Floats = np.zeros(scores_shape(layout, len(rows)), np.float32 if is_float32 else np.float64)
    labels, check, accounts = np.empty(0), None, []
    if target:
        labels = target.encoded(layout, options)
        check = LabelCheck(layout, labels, target.given.get("groups"))

    for position, source in sources.items():
        member = layout.members[position]
        read = read_member(source, member, layout)
        if source.order_is_guess and not (check and check.bears_out(read.logits)):
            message = f"{source.origin} has no ids, and the other files differ in their order."
            raise which_join(message, source.file)
        if target and check:
            check_own_labels(source, read.logits, target, labels, layout, options)
            check.check(source, member, read)
        scores[position] = read.logits
        sources[position] = replace(source, values=None)  # so that its memory, or its file's, is freed
        ignored = [f"{title} ({reason})" for title, reason in source.ignored.items()]
        titles = [] if read.matched.endswith("by name") or source.columns == [member.name] else source.columns
        how = member.kind, source.joined, read.matched, ignored, member.decimal, titles
        accounts.append(Provenance(member.name, source.origin, *how))

    unique_rows = rows if rows.index.is_unique else replace(rows, ids=None)
    problem = Problem(layout, scores.swapaxes(0, 1), labels, unique_rows, accounts)
    if not target:
        return problem
    beside = other_columns(target, list(sources.values()), options)
    problem = replace(problem, beside=beside, remarks=remarks(problem, target), **target.given)
    if problem.groups is None and problem.time is None:
        return with_repeats_grouped(problem, [rows, *(s.rows for s in sources.values())], options.folds is not None)
    return problem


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
    if (problem.rows.named_by or problem.rows.id_name) and problem.provenance[0].rows == BY_POSITION:
        lines.append(f"The rows are named by {listed(problem.rows.identity())}.")  # no join has said so
    if target.titles:
        lines.append(f"The labels are {target.place}.")
    return lines
