"""A table or an array as a block of candidate scores, before anything is known of its columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse

import numpy as np

from ensemblelab.tool.readers.files.blocks import Block
from ensemblelab.tool.readers.files.opening import which_axis
from ensemblelab.tool.readers.files.sheet import Sheet, from_array
from ensemblelab.tool.readers.infer.rows import find_rows
from ensemblelab.tool.readers.names import LABEL_NAMES, is_label_or_score
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.source import Source, array_source
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.classes import folded


@dataclass(frozen=True)
class Evidence:
    """What is known before the scores are looked at: the options and the labels."""

    options: Options
    target: Target

    @cached_property
    def classes(self) -> frozenset[str]:
        """The folded names of the classes that the user listed, or else of those that the labels show."""
        return frozenset(map(folded, map(str, self.options.classes or ()))) or self.target.distinct

    @property
    def label_titles(self) -> Sequence[str]:
        """The title that the labels have here, then those that labels commonly have."""
        if self.target.candidates or len(self.target.titles) > 1:  # several labels' titles are the scores' too
            return LABEL_NAMES
        return [*self.target.titles, *LABEL_NAMES]


def tables_in(block: Block, evidence: Evidence) -> Iterator[Source]:
    """Yield a table, an array, or each member of a stacked array."""
    content = block.content
    if isinstance(content, Sheet):
        yield from_sheet(block, content, evidence)
        return
    axis = stacking_axis(block, content.shape, evidence)
    for layer in [block] if axis is None else block.layers(axis):
        values = np.asarray(layer.content)
        if values.dtype.kind in "USO":  # votes, or numbers that came as text
            table = from_sheet(layer, from_array(values, layer.origin), evidence)
            if block.side:
                table = replace(table, rows=array_source(layer, values, evidence.options.added_to()).rows)
            yield table
        else:
            yield array_source(layer, values, evidence.options.added_to())


def stacking_axis(block: Block, shape: tuple[int, ...], evidence: Evidence) -> int | None:
    """Return the axis along which an array holds several members. The labels show which has the examples."""
    fitting = [1 - axis for axis, length in enumerate(shape[:2]) if length == len(evidence.target.rows)]
    if len(shape) < 3 and (len(fitting) < 2 or evidence.options.member_axis is None):
        return 0 if fitting == [0] else None
    if evidence.options.member_axis is not None:
        return evidence.options.member_axis
    if len(fitting) != 1:
        raise which_axis(block.origin, shape, "members")
    return fitting[0]


def from_sheet(block: Block, sheet: Sheet, evidence: Evidence) -> Source:
    """Split a table into its rows' ids, any true labels, and the columns of numbers and of text that remain."""
    target, labels = evidence.target, sheet.named(*evidence.label_titles)

    def may_be_scores(column: int) -> bool:
        title = sheet.titles.get(column, "")
        if title and not sheet.is_text(column) and target.could_be_predicted_by(sheet.numbers(column)):
            return True
        return is_label_or_score(title)

    rows, rest = find_rows(sheet, evidence.options, target.rows.id_name, labels, may_be_scores)
    label = None
    if sheet.origin == target.sheet.origin:
        rest = sorted(set(rest) - set(target.columns))
    elif (label := label_beside_scores(sheet, labels, rest, evidence)) is not None:
        rest.remove(label)
    numeric = list(filterfalse(sheet.is_text, rest))
    sheet = replace(sheet, decimal=sheet.decimal_of(numeric))
    values = np.array(list(map(sheet.numbers, numeric))).reshape(-1, len(rows)).T
    words = {sheet.titles.get(c, f"{block.name}-{c}"): sheet.text(c) for c in filter(sheet.is_text, rest)}
    side = sheet.without(list(filter(sheet.is_fractional, numeric)))
    source = Source(block.name, block.emptied(), rows, values, sheet.titles_of(numeric), words, sheet=side, label=label)
    return source.once_each()


def label_beside_scores(sheet: Sheet, titled: list[int], rest: list[int], evidence: Evidence) -> int | None:
    """Return the column of true labels, among those `titled` so. In a submission, that title is the prediction's."""
    target = evidence.target
    # Among classes, a column with fractions is a score.
    labels = [c for c in titled if c in rest and not (evidence.classes and sheet.is_fractional(c))]
    if not labels:
        return None
    for column in set(rest) - {labels[0]}:
        title = sheet.titles[column]
        if is_label_or_score(title) or sheet.is_fractional(column):
            return labels[0]
        # Words do not predict numbers. What the labels' own file has too, such as a store's number, describes the row.
        could_predict = sheet.is_text(labels[0]) or not sheet.is_text(column)
        if could_predict and (target.is_among_scores or not target.sheet.named(title)):
            return labels[0]
    return None
