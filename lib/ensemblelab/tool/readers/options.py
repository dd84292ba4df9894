"""What a user can state about files that could be read in several ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ensemblelab.core.errors import InputError, check_option, listed
from ensemblelab.tool.scores.layout import MemberLayout, TableLayout

ALL = "*"
POLICIES = "ignore", "negative", "positive"
COLUMN_CHOICES = {"each is a model": {"columns": "members"}, "each is a class": {"columns": "classes"}}
CHOICES = {"columns": ("classes", "members"), "blank": POLICIES, "uncertain": POLICIES, "unpredicted": ("drop", "keep")}


@dataclass(frozen=True)
class Options:
    """Answers to the questions that the readers ask. Each is also a flag of the commands.

    Parameters
    ----------
    task : {"classification", "multilabel", "regression"}, optional
    kinds : mapping
        From a member's name, or "*" for all, to "logits", "probabilities", "log-probabilities", "percentages",
        "linear-probabilities" or "labels". In regression, "values" accepts a member that seems to be on another scale.
    classes : sequence of str, optional
        In the order of unnamed columns, which for ordinal classes is from lowest to highest.
    columns : {"classes", "members"}, optional
        What a table's columns are.
    member_axis : {0, 1}, optional
        Of an array that stacks members, or the folds of one member.
    header : bool, optional
    decimal : {".", ","}, optional
    id_column : str, optional
    label_columns : sequence of str
    folds, groups, weights, time : optional
        A column, a file, or a value for each row. `folds` may also be whatever `compare` takes for it.
    fold_column : bool
        Whether a column that is called "fold" gives the folds.
    positive : str, optional
        Of two classes, the one that a single column, the F1 and the average precision are about.
    order : mapping
        From a member's name, or "*", to the class of each of its columns.
    join : mapping
        From a file's name, or "*", to "id" or "position". Joined by id, a file without ids follows the sorted ids.
    ignore : sequence of str
        Columns, keys and files to leave out.
    blank, uncertain : {"ignore", "negative", "positive"}, optional
        What a blank label means, and what −1 does.
    unpredicted : {"drop", "keep"}, optional
        Leave out rows that some member has no score for, or take scores of exactly 0 as they are.
    outputs : sequence of Path
        Files that the command writes, which are no members though they lie in a folder of members.
    """

    task: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    classes: Sequence[str] | None = None
    columns: str | None = None
    member_axis: int | None = None
    header: bool | None = None
    decimal: str | None = None
    id_column: str | None = None
    label_columns: Sequence[str] = ()
    folds: Any = None
    groups: Any = None
    fold_column: bool = True
    weights: Any = None
    time: Any = None
    positive: str | None = None
    order: Mapping[str, Sequence[str]] = field(default_factory=dict)
    join: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    blank: str | None = None
    uncertain: str | None = None
    unpredicted: str | None = None
    outputs: Sequence[Path] = ()

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            check_option(name, getattr(self, name) or allowed[0], allowed)
        for how in self.join.values():
            check_option("join", how, ("id", "position"))

    @property
    def per_row(self) -> dict[str, Any]:
        """The folds, groups, weights and times that were given."""
        return {
            key: value for key in ("folds", "groups", "weights", "time") if (value := getattr(self, key)) is not None
        }

    @property
    def beside(self) -> list[str]:
        """The columns and files that hold no scores."""
        return [*texts(self.folds, self.groups, self.weights, self.time), *self.ignore]

    def added_to(self, stored: TableLayout = TableLayout()) -> TableLayout:  # noqa: B008
        """Return what is known of the columns that hold no scores, with what the user states of them now."""
        return TableLayout(
            self.id_column or stored.id_column,
            (*stored.keys, *texts(self.groups, self.time)),
            (*stored.beside, *texts(self.folds, self.weights)),
            (*stored.ignore, *self.ignore),
            tuple(self.label_columns or stored.label_columns),
            stored.header if self.header is None else self.header,
        )

    def applied_to(self, members: list[MemberLayout]) -> list[MemberLayout]:
        """Return the members with the kinds and the orders that the user states."""
        names = [member.name for member in members]
        for flag, stated in ("--kind", self.kinds), ("--order", self.order):
            if unknown := set(stated) - {ALL, *names}:
                raise InputError(f"{flag} names {listed(unknown)}, but the members are {listed(names)}.")
        applied = []
        for member in members:
            if kind := stated_for(member.name, self.kinds):
                member = replace(member, kind=kind, declared=True)
            if order := stated_for(member.name, self.order):
                member = replace(member, order=tuple(map(str, order)), order_declared=True)
            applied.append(member)
        return applied


def stated_for(name: str, by_name: Mapping[str, Any]) -> Any:
    """Return what an option of the form [NAME=]VALUE says of one file or member."""
    return by_name.get(name, by_name.get(ALL))


def texts(*values: Any) -> list[str]:
    return [value for value in values if isinstance(value, str)]
