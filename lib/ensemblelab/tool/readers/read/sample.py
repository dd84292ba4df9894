"""A sample submission, and which of the new rows belongs to each of its own."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Integers
from ensemblelab.tool.readers.files.opening import load_table
from ensemblelab.tool.readers.files.sheet import Sheet, from_frame
from ensemblelab.tool.readers.names import plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.read.sources import rows_with_coordinates
from ensemblelab.tool.readers.tables.joins import BY_POSITION, match, shared_columns, which_join
from ensemblelab.tool.readers.tables.rows import free_columns, without_last
from ensemblelab.tool.scores.layout import TableLayout
from ensemblelab.tool.scores.problem import Problem
from ensemblelab.tool.scores.rows import Rows


def sample_rows(like: Any, scored: Rows, options: Options) -> tuple[Sheet, Rows, list[int]]:
    """Return the sample, its rows, and the columns that do not identify them."""
    if isinstance(like, pd.DataFrame):
        sheet = from_frame(like, "like")
    else:
        sheet = load_table(Path(like), Options(), as_written=True)
    known = TableLayout(options.id_column or scored.id_name or None, scored.named_by)
    rows = rows_with_coordinates(without_last(sheet, known), known)
    only_id = rows.named_by[:1] if len(rows) == 1 else ()  # one row cannot prove it, but it is not to be filled
    free = free_columns(sheet, replace(known, id_column=rows.id_name or None, beside=only_id))
    if not sheet.titles and rows.ids is not None:
        del free[0]
    return sheet, rows, free


def sample_order(problem: Problem, sample: Rows, stated: str | None = None) -> Integers:
    """Return the row of the new scores that belongs to each row of a sample submission."""
    rows = problem.rows
    if rows.id_name and sample.id_name and stated != "position" and not sample.index.is_unique:
        once_each = sample.take(np.flatnonzero(~sample.index.duplicated()))
        return sample_order(problem, once_each, stated)[pd.factorize(sample.index)[0]]
    positions, how, rival = match(rows, sample, "like", stated)
    if stated:
        return positions
    if how == BY_POSITION and rival is not None and rows.id_name and sample.id_name:  # dates in one, numbers in one
        raise which_join(f"{rows.origin} and {sample.origin} have unlike ids, which run in different orders.", "like")
    for title, (own, wanted) in shared_columns(rows, sample).items():
        is_placeholder = plain(title) not in rows.required and not np.ptp(wanted)  # the column to be filled
        if not is_placeholder and not np.array_equal(own[positions], wanted):
            message = f"{rows.origin} and {sample.origin} differ in the column {title}, so they may be other rows."
            raise which_join(message, "like")
    # The same fractions in another order are coordinates, such as latitudes. Other values are the sample's own scores.
    for title in rows.fractions.keys() & sample.fractions.keys():
        own, wanted = rows.fractions[title][positions], sample.fractions[title]
        if np.array_equal(np.sort(own), np.sort(wanted)) and not np.array_equal(own, wanted):
            message = f"{rows.origin} and {sample.origin} have the column {title} in different orders."
            raise which_join(f"{message} Give both an id column, or sort them alike.", "like", "position")
    for member in problem.provenance:
        if (np.diff(positions) < 0).any() and member.rows == BY_POSITION and member.file != rows.origin:
            message = f"{member.file} has no ids, and {sample.origin} is in another order than {rows.origin}."
            raise which_join(f"{message} Save it with ids, or say how it joins {rows.origin}.", member.name)
    return positions
