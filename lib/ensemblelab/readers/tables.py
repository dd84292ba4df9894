"""The blocks of scores in a table, before they are aligned."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemblelab.errors import InputError, listed
from ensemblelab.readers.columns import NO_ROLE, Evidence, Roles
from ensemblelab.readers.names import LABEL_NAMES, PREDICTION_NAMES, find_name, plain
from ensemblelab.readers.options import Options
from ensemblelab.readers.rows import column_named, columns_among, find_rows, order_if_any
from ensemblelab.readers.sheet import Sheet
from ensemblelab.readers.targets import Target
from ensemblelab.scores.arrays import Floats
from ensemblelab.scores.classes import affixes, folded
from ensemblelab.scores.problem import Rows, Schema
from ensemblelab.scores.task import REGRESSION


@dataclass(frozen=True)
class Source:
    name: str
    rows: Rows
    values: NDArray[Any]  # (examples, columns): numbers, or text for predicted classes
    columns: list[str] | None = None
    kind: str | None = None  # if the file says so
    sheet: Sheet | None = None  # with any labels, folds and groups that stand beside the scores
    labels: NDArray[Any] | None = None
    ignored: tuple[str, ...] = ()
    alias: str = ""  # a longer name, with the file's folder or the table's name
    single: bool = False  # known to be one member
    confidence: Floats | None = None  # of each predicted class
    notes: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()  # above its file, nearest first

    @property
    def origin(self) -> str:
        return self.rows.origin

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def each_column(self) -> list["Source"]:
        """A wide table's members."""
        names = self.columns or [f"{self.name}-{c}" for c in range(self.width)]
        return [
            replace(self, name=name, values=self.values[:, c : c + 1], columns=None, alias=f"{self.name}/{name}")
            for c, name in enumerate(names)
        ]


@dataclass(frozen=True)
class Context:
    """What is already known when scores are read."""

    options: Options
    target: Target | None = None
    members: int | None = None
    schema: Schema | None = None

    def evidence(self, rows: Rows, titles: list[str] | None) -> Evidence:
        evidence = Evidence()
        if (target := self.target) and len(target.columns) > 1:
            evidence = Evidence(frozenset(map(folded, target.names)), complete=target.sheet.header is not None)
        elif target:
            numeric = self.options.task == REGRESSION or target.may_be_numeric
            truth = target.as_numbers
            truth = None if truth is None or len(rows) != len(truth) else truth[order_if_any(target.rows, rows)]
            evidence = Evidence(target.distinct, numeric=numeric, truth=truth)
        if schema := self.schema:
            members = frozenset(title for title in titles or () if find_name([title], schema.names) is not None)
            classes = frozenset(map(folded, schema.classes.names))
            return Evidence(classes, True, schema.task.numeric, evidence.truth, members)
        return evidence


def label_beside(sheet: Sheet, rest: list[int], context: Context) -> int | None:
    """The column of true labels in a table of scores. Alone, a "label" column is the prediction."""
    target = context.target
    single = target and len(target.columns) == 1 and target.sheet.header
    told = target.names if target and single else context.options.label_columns
    found = [*(column_named(sheet, name) for name in told), *columns_among(sheet, LABEL_NAMES)]
    if not target or target.may_be_numeric:
        found += [c for c, title in sheet.titles.items() if plain(title) in LABEL_NAMES]
    return next((c for c in found if c in rest), None) if len(rest) > 1 else None


def from_table(name: str, sheet: Sheet, context: Context) -> list[Source]:
    """One source for each model whose columns are known to belong together; otherwise one for the whole table."""
    rows, rest = find_rows(sheet, context.options, context.target.rows.id_name if context.target else "")
    label = label_beside(sheet, rest, context)
    rest = [c for c in rest if c != label]
    if not rest:
        raise InputError(f"{sheet.origin} has no column of scores.")
    evidence = context.evidence(rows, list(sheet.titles.values()))
    words = [c for c in rest if sheet.is_text(c)]
    own = [c for c in columns_among(sheet, PREDICTION_NAMES) if c in rest and (c in words or not evidence.numeric)]
    numeric = [c for c in rest if c not in words and c not in own]
    read_labels = sheet.numbers if evidence.numeric and not evidence.classes else sheet.text
    beside = sheet.without([c for c in numeric if sheet.is_fractional(c)])
    whole = Source(name, rows, np.empty(0), sheet=beside, labels=None if label is None else read_labels(label))

    def source_of(columns: list[int]) -> Source:
        values = np.column_stack([sheet.text(c) if c in words else sheet.numbers(c) for c in columns])
        ignored = tuple(sheet.title(c) for c in rest if c not in columns)
        titles = [sheet.titles[c] for c in columns] if sheet.header else None
        return replace(whole, values=values, columns=titles, ignored=ignored)

    if not numeric:
        return [source_of(own[:1] or rest)]
    scores = source_of(numeric)
    if context.options.columns:
        return [scores]
    roles = Roles(scores.values, scores.columns, evidence, sheet.text(own[0]) if own else None).decide()
    if roles.confidence is not None:
        return [replace(source_of(own[:1]), confidence=scores.values[:, roles.confidence], ignored=())]
    if own and not any(sheet.is_fractional(c) for c in numeric) and not any(map(roles.is_named, roles.remaining)):
        voters = own[:1] if len(roles.remaining) < 2 else [*own, *(numeric[c] for c in roles.remaining)]
        return [source_of(voters)]
    return by_role(scores, roles, [sheet.title(c) for c in numeric])


def by_role(table: Source, roles: Roles, titles: list[str]) -> list[Source]:
    if doubtful := [titles[c] for c, why in roles.left_out.items() if why == NO_ROLE]:
        doubt = f"{table.origin}: {listed(doubtful)} cannot be scores like the other columns"
        if not roles.worded:
            raise InputError(f"{doubt}. Remove them, or add a header.")
        table = replace(table, notes=(f"{doubt}, and were left out. If each is a model, pass --columns members.",))
    table = replace(table, ignored=(*table.ignored, *(f"{titles[c]} ({why})" for c, why in roles.left_out.items())))
    sources = []
    for key, columns in roles.models.items():
        named = [table.columns[c] for c in columns] if table.columns else None
        values = table.values if len(columns) == table.width else table.values[:, columns]
        source = replace(table, values=values, columns=named, single=key != "")
        if len(roles.models) > 1:
            own = "".join(affixes(named)).strip("_-. :") if named and roles.worded else ""
            name = own or f"{table.name}-{key}"
            source = replace(source, name=name, alias=f"{table.name}/{name}", columns=named if roles.worded else None)
        sources.append(source)
    return sources
