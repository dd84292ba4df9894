"""Each member's new scores, taken from the tables and arrays that go by its name."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ensemblelab.core.errors import Question, listed
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.names import CONFIDENCE, lists_classes, plain
from ensemblelab.tool.readers.options import Options, stated_for
from ensemblelab.tool.readers.read.columns import columns_of
from ensemblelab.tool.readers.read.folds import folds_in, mean_of_folds
from ensemblelab.tool.readers.read.members import Claim, Claims
from ensemblelab.tool.readers.tables.rows import located, rows_of
from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.kinds import which_kind
from ensemblelab.tool.scores.layout import Layout, MemberLayout, TableLayout
from ensemblelab.tool.scores.rows import Rows

MOST_COORDINATES = 3  # a latitude, a longitude and a height


def sources_of(claims: Claims, layout: Layout, options: Options) -> list[Source]:
    """Return each member's scores, which are the mean of its folds if it has any."""
    sources, rows = [], None
    for position, own in claims.items():
        member, folds = layout.members[position], []
        for claim in own:
            for part in parts_of(claim, member, layout, options):
                for fold in folds_in(part, member, layout, options):
                    if not rows or rows.origin != fold.sheet.origin:  # the members of a wide table share their rows
                        rows = rows_with_coordinates(fold.sheet, layout.tables, rows)
                    folds.append(located(fold, rows))
        source = replace(mean_of_folds(folds, member, layout, options), name=member.name)
        require_known_order(source, member, layout.classes)
        require_known_kind(source, member)
        sources.append(source)
    return sources


def parts_of(claim: Claim, member: MemberLayout, layout: Layout, options: Options) -> Iterator[Source]:
    """Yield an array, or a table's scores. Where titles name folds, each of those comes by itself."""
    source, sheet = claim.source, claim.source.sheet
    if source.values is not None:
        yield source
        return
    if member.decimal and not sheet.decimal and sheet.unit == "line":  # the fit's mark holds unless another is proved
        source = replace(source, sheet=replace(sheet, decimal=member.decimal))
    folds = columns_of(member, sheet, claim.columns, layout)
    for columns in folds:
        first, last = (sheet.titles.get(columns[end], "") for end in (0, -1))
        is_top = len(columns) > 1 and lists_classes(first) and (member.kind == "top-k" or CONFIDENCE.search(last))
        # A stated order is about this file's columns, whatever their titles.
        is_stated = not is_top and stated_for(member.name, options.order)
        has_votes = bool(is_top) or member.kind == "labels"
        part = source.with_scores(
            sorted(columns) if is_stated else columns, chain(claim.all_columns, *folds), has_votes
        )
        values = part.values[:, 0] if part.width == 1 else part.values  # so that its rows cannot be taken for folds
        yield replace(part, values=values, columns=[] if is_stated else part.columns, kind="top-k" if is_top else None)


def rows_with_coordinates(sheet: Sheet, known: TableLayout, like: Rows | None = None) -> Rows:
    """Return a table's rows with their coordinates, which are not joined on but must agree with a sample's."""
    rows = rows_of(sheet, known, like)
    for column in filter(sheet.is_fractional, list(sheet.titles)[sheet.levels :][:MOST_COORDINATES]):
        if (numbers := sheet.numbers_or_none(column)) is not None:  # either file may have saved them in float32
            rows.fractions[plain(sheet.titles[column])] = np.nan_to_num(numbers).astype(np.float32)
    return rows


def require_known_order(source: Source, member: MemberLayout, classes: Classes) -> None:
    """Ask about columns that no longer name their classes, if those of the fit were not in the usual order."""
    fitted, usual = list(member.order), classes.names
    if source.width == 1 and member.has_one_column and fitted and classes.known_positive is not None:
        was_named, is_named = (classes.named_in("".join(own)) is not None for own in (member.titles, source.columns))
        usual = [usual[classes.known_positive]] if was_named and not is_named else fitted
    elif not (source.columns or fitted or member.kind == "top-k") and 1 < source.width == len(member.titles):
        positions, _ = classes.columns_of(member.name, member.titles, source.width)
        fitted = np.take(usual, np.argsort(positions)).tolist()
    else:
        return
    if fitted != usual and not member.order_declared:
        choices = {f"they score {listed(order)}": {"order": {member.name: order}} for order in (fitted, usual)}
        raise Question(f"{source.origin} does not name its classes, and the fit had {listed(member.titles)}.", choices)


def require_known_kind(source: Source, member: MemberLayout) -> None:
    """Ask about scores that are now called probabilities but were logits, or the reverse, if they could be either."""
    other = {"logits": "probabilities", "probabilities": "logits"}.get(member.kind)
    if other and not member.declared and source.values.dtype != object:
        was_called_so, is_called_so = (other[:4] in "".join(own).casefold() for own in (member.titles, source.columns))
        if is_called_so and not was_called_so and probability_rows(source.values, exclusive=False).all():
            message = f"{source.origin} is titled as {other}, but {member.name} was fitted on {member.kind}."
            raise which_kind(message, member.name, other, member.kind)
