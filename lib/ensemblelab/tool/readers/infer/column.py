"""What can be said of one column of a table, before it is known which columns belong together."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from ensemblelab.core.arrays import Array, subsample
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import LABEL_NAMES, SIDE_NAMES, is_generic, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.patterns import FEWEST_ROWS, is_whole
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.classes import folded, has_named_columns, without_class
from ensemblelab.tool.scores.task import Task


@dataclass(eq=False)
class Column:
    """A column of numbers or of text."""

    number: int
    title: str
    cells: Array
    sample: Array  # of its cells, in the same rows for every column
    is_text: bool
    is_whole: bool
    is_vote: bool  # most of its cells are classes
    is_stated: bool  # to be a member
    is_shared: bool  # the labels' file has a column of that title too
    is_output: bool  # its title says only that it is a model's output, as prob and p_fraud do
    is_prediction: bool  # it is an output, or is titled as the labels are, which is how a submission has it
    is_side: bool  # its title is that of a description, such as date or entropy
    stem: str | None  # if it is named after a class, the rest of its title: "rf" of rf_cat

    @property
    def is_constant(self) -> bool:
        return len(self.cells) >= FEWEST_ROWS and len(pd.unique(self.cells)) == 1

    @property
    def is_feature(self) -> bool:
        return self.is_shared and not (self.is_vote or self.is_prediction)


def columns_in(table: Source, task: Task, target: Target, options: Options) -> Iterator[Column]:
    """Describe a table's columns, with those of text last."""
    classes, named = target.classes(options), has_named_columns(table.columns)
    votes, rows = classes.union(map(str, range(len(classes)))), subsample(len(table.rows), 2000)
    label_titles = set(map(plain, (*options.label_columns[: len(target.columns) == 1], *LABEL_NAMES)))
    titles = [*(table.columns or [""] * table.width), *table.words]
    whole_table, sampled = ([*own.values.T, *own.words.values()] for own in (table, table.take(rows)))
    for number, (title, cells, sample) in enumerate(zip(titles, whole_table, sampled, strict=True)):
        is_text, whole = cells.dtype == object, is_whole(sample)
        hits = [folded(str(cell).removeprefix("LABEL_")) in votes for cell in sample[: 200 * whole]]
        stem = without_class(title, classes) if named and not task.numeric else None
        is_stated, is_output = title in options.kinds or options.columns == "members", is_generic(stem or title)
        yield Column(
            number,
            title,
            cells,
            sample,
            is_text,
            is_whole=whole and not is_text,
            is_vote=task.exclusive and 2 * sum(hits) > len(hits),
            is_stated=is_stated,
            is_shared=named and target.sheet.origin != table.origin and bool(target.sheet.named(title)),
            is_output=is_output,
            is_prediction=is_output or plain(title) in label_titles,
            is_side=plain(title) in SIDE_NAMES and stem is None and not is_stated,
            stem=stem,
        )
