"""Each member's new scores, taken from the tables and arrays that go by its name."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from ensemblelab.core.errors import Question, listed
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.blocks import Block
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import CONFIDENCE, LABEL_NAMES, lists_classes, plain
from ensemblelab.tool.readers.options import Options, stated_for
from ensemblelab.tool.readers.read.columns import columns_of
from ensemblelab.tool.readers.read.folds import folds_in_array, folds_in_table, mean_of_folds
from ensemblelab.tool.readers.read.members import Claims
from ensemblelab.tool.readers.tables.rows import rows_by_title
from ensemblelab.tool.readers.tables.source import Source, array_source
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.kinds import which_kind
from ensemblelab.tool.scores.layout import Layout, MemberLayout, TableLayout
from ensemblelab.tool.scores.rows import Rows

MOST_COORDINATES = 3  # a latitude, a longitude and a height


def sources_of(claims: Claims, layout: Layout, options: Options, target: Target | None) -> list[Source]:
    """Return each member's scores, which are the mean of its folds if it has any."""
    picked: dict[str, dict[int, list[list[int]]]] = defaultdict(dict)  # by table and member, each fold's columns
    for position, own in claims.items():
        for block, among, _ in own:
            if isinstance(block.content, Sheet):
                picked[block.origin][position] = columns_of(layout.members[position], block.content, among, layout)

    sources, rows = [], None
    tables: dict[str, Source] = {}  # the members of a wide table share their rows
    for position, own in claims.items():
        member, folds = layout.members[position], []
        for block, among, _ in own:
            sheet = block.content
            if not isinstance(sheet, Sheet):
                if sheet.dtype.kind in "USO" and member.kind != "labels":
                    with suppress(ValueError, TypeError):  # text that is no number is pointed out with its row
                        sheet = sheet.astype(np.float64)
                for values in folds_in_array(sheet, block.origin, member, layout, options):
                    folds.append(array_source(block, values, layout.tables))
                continue
            if block.origin not in tables:
                scores = [*chain(*chain(*picked[block.origin].values())), *sheet.named(*layout.names)]
                rows = located_rows(sheet, layout.tables, scores, rows)
                tables[block.origin] = table_of(block, rows, sheet.without(scores) if target else None, layout)
            for columns in picked[block.origin][position]:
                source = with_scores(tables[block.origin], sheet, columns, member)
                # A stated order is about this file's columns, and the titles in a stack count through all its members.
                is_stacked = among and not member.titles and member.name.rpartition("-")[2].isdecimal()
                if is_stacked or stated_for(member.name, options.order):
                    source = replace(source, values=source.values[:, np.argsort(columns)], columns=[])
                folds += folds_in_table(source, member, layout, options)
        sources.append(replace(mean_of_folds(folds, member, layout, options), name=member.name))
        require_known_order(sources[-1], member, layout.classes)
        require_known_kind(sources[-1], member)
    return sources


def require_known_order(source: Source, member: MemberLayout, classes: Classes) -> None:
    """Ask about columns that have lost their titles, if those of the fit were not in the order of the classes."""
    if source.width == 1 and member.has_one_column and member.order and not member.order_declared:
        fitted, named = classes.named_in("".join(member.titles)), classes.named_in("".join(source.columns))
        if named is None and fitted is not None and classes.known_positive == 1 - fitted:
            scored = {f"it scores {name}": {"order": {member.name: [name]}} for name in classes.names}
            raise Question(f"{source.origin} does not name its class, and the fit had {member.titles[0]!r}.", scored)
    if source.columns or member.order or member.kind == "top-k" or not 1 < source.width == len(member.titles):
        return
    positions, _ = classes.columns_of(member.name, member.titles, source.width)
    if positions != sorted(positions):
        orders = np.take(classes.names, np.argsort(positions)).tolist(), classes.names
        choices = {f"they are {listed(order)}": {"order": {member.name: order}} for order in orders}
        raise Question(f"{source.origin} does not name its columns, and their order is ambiguous.", choices)


def require_known_kind(source: Source, member: MemberLayout) -> None:
    """Ask about scores that are now called probabilities but were logits, or the reverse, if they could be either."""
    if member.declared or member.kind not in ("logits", "probabilities") or source.values.dtype == object:
        return
    other = "probabilities" if member.kind == "logits" else "logits"
    was_called_so, is_called_so = (other[:4] in "".join(own).casefold() for own in (member.titles, source.columns))
    if is_called_so and not was_called_so and probability_rows(source.values, exclusive=False).all():
        message = f"{source.origin} is titled as {other}, but {member.name} was fitted on {member.kind}."
        raise which_kind(message, member.name, other, member.kind)


def table_of(block: Block, rows: Rows, side: Sheet | None, layout: Layout) -> Source:
    """Return a table without its scores. `side` has its other columns, if there are labels to hold them against."""
    table = Source(block.name, block.emptied(), rows, np.empty((0, 0)), sheet=side)
    if side:
        for column in side.named(*layout.tables.label_columns, *LABEL_NAMES):
            if layout.task.numeric or not side.is_fractional(column):  # among classes, that would be a score
                return replace(table, label=column)
    return table


def located_rows(sheet: Sheet, known: TableLayout, scores: list[int], like: Rows | None = None) -> Rows:
    """Return a table's rows with their coordinates, which are not joined on but must agree with a sample's."""
    rows = rows_by_title(sheet, known, scores, like)
    for column in list(sheet.titles)[sheet.levels :][:MOST_COORDINATES]:  # they stand before the scores
        if column not in scores and sheet.is_fractional(column):
            numbers = sheet.numbers_or_none(column)
            if numbers is not None:  # either file may have saved them in float32
                rows.fractions[plain(sheet.titles[column])] = np.nan_to_num(numbers).astype(np.float32)
    return rows


def with_scores(table: Source, sheet: Sheet, columns: list[int], member: MemberLayout) -> Source:
    """Give a table's rows the values of these columns, in the number format of the fit unless they prove another."""
    if sheet.unit == "line":
        sheet = replace(sheet, decimal=sheet.decimal_of(columns) or member.decimal)
    titles = sheet.titles_of(columns)
    if len(titles) > 1 and lists_classes(titles[0]) and CONFIDENCE.search(titles[-1]) and not len(titles) % 2:
        classes, confidences = np.reshape(columns, (2, -1)).tolist()
        votes, values = np.array(list(map(sheet.text, classes))), np.array(list(map(sheet.numbers, confidences)))
        return replace(table, values=votes.T, confidences=values.T).once_each()
    convert = sheet.text if member.kind == "labels" and sheet.is_text(columns[0]) else sheet.numbers
    return replace(table, values=np.array(list(map(convert, columns))).T, columns=titles).once_each()
