"""What a fit finds out about its files. ensemble.json stores it, and new files are read by it."""

from dataclasses import dataclass, replace
from typing import Literal

from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.kinds import LOG_ZERO
from ensemblelab.tool.scores.task import Task


@dataclass(frozen=True)
class MemberLayout:
    """Where one member's scores stand, and what they mean."""

    name: str
    kind: str  # one of kinds.KINDS, "top-k", or "values" for regression
    declared: bool = False  # by the user, so that the scores' looks are not held against it
    order: tuple[str, ...] = ()  # the class of each of its columns, where the user said so or it has only one
    order_declared: bool = False
    hit_rate: float | None = None  # of a member that only votes
    floor: float = LOG_ZERO  # the logit that stands for a probability of 0
    ceiling: float = -LOG_ZERO  # and for a yes-or-no probability of 1
    titles: tuple[str, ...] = ()  # of its columns; in a list of top classes, those of the confidences come last
    has_one_column: bool = False  # it gives one number, or one score for two classes
    flat: bool = False  # that came without an axis for the columns, so the shape (5, 1) would be new
    axis: Literal[0, 1] | None = None  # along which it was stacked with other members
    decimal: str | None = None  # the mark, if its file had commas in its numbers
    spread: float | None = None  # how far its scores differ from row to row, which is more than folds do


@dataclass(frozen=True)
class TableLayout:
    """The columns that hold no scores, by their titles."""

    id_column: str | None = None
    keys: tuple[str, ...] = ()  # they identify a row in place of an id, as a store and a date may
    beside: tuple[str, ...] = ()  # they only describe a row
    ignore: tuple[str, ...] = ()  # as the user asked; these may also be files, or keys of an archive
    label_columns: tuple[str, ...] = ()
    header: bool | None = None  # whether text files have one, if the user said


@dataclass(frozen=True)
class Layout:
    """All that is needed to read the scores of an ensemble's members."""

    task: Task
    classes: Classes  # or the labels of a multi-label task; none for regression
    members: list[MemberLayout]
    tables: TableLayout = TableLayout()

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def with_positive(self, name: object) -> "Layout":
        return replace(self, classes=self.classes.with_positive(name))
