"""The way in for new scores: `predict` and `compare --test` call `read`, and nothing else."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ensemblelab.core.errors import listed
from ensemblelab.tool.readers.assembly import assemble
from ensemblelab.tool.readers.files.opening import open_scores
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.read.labels import read_labels, with_labels
from ensemblelab.tool.readers.read.members import find_claims
from ensemblelab.tool.readers.read.sources import sources_of
from ensemblelab.tool.readers.tables.alignment import aligned_among_themselves
from ensemblelab.tool.readers.tables.fold_files import with_folds_concatenated
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.problem import Problem


def read(scores: Any, layout: Layout, options: Options, labels: Any = False, needed: Sequence[bool] = ()) -> Problem:
    """Read further rows of fitted members.

    `labels` is False if the rows have none, and None if they stand beside the scores. `needed` is a mask of the
    members that must be there, which by default are all.
    """
    # What the user says of the new files stands before what the fit found.
    layout = replace(layout.with_positive(options.positive), tables=options.added_to(layout.tables))
    if not layout.task.numeric:
        layout = replace(layout, members=options.applied_to(layout.members))
    options = with_stored(options, layout)
    sources, target = open_scores(scores, options, layout.members), None
    if labels is not False:
        sources, target = read_labels(sources, labels, layout, options)
    claims, spare = find_claims(with_folds_concatenated(sources, options, target), layout, options, needed)
    sources, spare = sources_of(claims, layout, options), [source for source in spare if not source.is_at(labels)]
    if target:
        sources, target = with_labels(sources, spare, target, layout, options)
    else:
        sources = aligned_among_themselves(sources, options)
    problem = assemble(layout, dict(zip(claims, sources, strict=True)), target, options)
    if spare:
        problem.notes.append(f"Not members of this ensemble, so not used: {listed(source.name for source in spare)}.")
    return problem


def with_stored(options: Options, layout: Layout) -> Options:
    """Add to the options what the fit knows about opening files."""
    tables, marks = layout.tables, {member.decimal for member in layout.members}
    # A line such as 12,50 is one number only if a file of the fit could have had such lines, and not ids.
    had_bare_numbers = not tables.id_column or not all(member.titles for member in layout.members)
    return replace(
        options,
        id_column=tables.id_column,
        ignore=tables.ignore,
        header=tables.header,
        label_columns=tables.label_columns,
        classes=layout.classes.names,
        decimal=options.decimal or ("," if marks == {","} and had_bare_numbers else None),
        folds=None,
        fold_column=False,
    )
