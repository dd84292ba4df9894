"""The way in for new scores: `predict` and `compare --test` call `read`, and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ensemblelab.core.errors import InputError, listed
from ensemblelab.tool.readers.assembly import assemble, labelled_rows, predicted_rows
from ensemblelab.tool.readers.files.blocks import blocks_in
from ensemblelab.tool.readers.files.opening import open_scores
from ensemblelab.tool.readers.names import stem
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.read.labels import named_as_stated, read_labels, require_true_labels
from ensemblelab.tool.readers.read.members import claimed_blocks
from ensemblelab.tool.readers.read.sources import sources_of
from ensemblelab.tool.readers.tables.alignment import aligned, aligned_among_themselves, leading_rows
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
    has_names = isinstance(scores, Mapping) or hasattr(scores, "columns")  # or else the members are in the fit's order
    files, target = open_scores(scores, options, None if has_names else layout.names, layout.members[0].axis), None
    if labels is not False:
        files, target = read_labels(files, labels, layout, options)
    blocks = list(blocks_in(with_folds_concatenated(files, options, target), options, layout.names))
    claims, spare = claimed_blocks(blocks, layout, options, needed)
    if isinstance(labels, str | Path):  # a folder may have brought the labels' file too
        spare = [name for name in spare if name != stem(Path(labels))]
    sources = sources_of(claims, layout, options, target)
    if target:
        require_true_labels(target, sources)
        if labels is None and stem(Path(target.sheet.origin)) in spare and target.sheet.count(target.columns[0]) == 1:
            raise InputError(f"{target.place} has one value, as a sample submission does. Pass --test-labels FILE.")
        target = named_as_stated(target, leading_rows(sources), options)
        sources, gaps = aligned(sources, target.rows, options)
        if not any(sheet and sheet.named(str(options.time)) for sheet in (target.sheet, *(s.sheet for s in sources))):
            options = replace(options, time=None)  # test files need no times
        sources, target = predicted_rows(*labelled_rows(sources, target, gaps, options), layout.task, options)
    else:
        sources = aligned_among_themselves(sources, options)
    problem = assemble(layout, dict(zip(claims, sources, strict=True)), target, options)
    if spare:
        problem.notes.append(f"Not members of this ensemble, so not used: {listed(spare)}.")
    return problem


def with_stored(options: Options, layout: Layout) -> Options:
    """Add to the options what the fit knows about opening files."""
    tables, marks = layout.tables, {member.decimal for member in layout.members}
    return replace(
        options,
        id_column=tables.id_column,
        ignore=tables.ignore,
        header=tables.header,
        classes=layout.classes.names,
        decimal=options.decimal or ("," if marks == {","} else None),
        folds=None,
        fold_column=False,
    )
