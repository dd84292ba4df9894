"""What a user can say to settle an ambiguous file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

TASKS = "classification", "multilabel", "regression"
ALL = "*"


@dataclass(frozen=True)
class Options:
    task: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)  # member, or ALL -> how to read its scores
    classes: Sequence[str] | None = None  # in the order of unnamed columns
    columns: str | None = None  # "classes" or "members"
    member_axis: int | None = None  # of a stacked array
    header: bool | None = None
    decimal: str | None = None
    id_column: str | None = None
    label_columns: Sequence[str] = ()
    folds: str | None = None  # a column or a file
    groups: str | None = None
