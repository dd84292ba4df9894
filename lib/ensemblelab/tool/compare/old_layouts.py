"""Versions 1 to 4 of ensemble.json stored only a part of the layout. The rest is filled in here, as they are loaded."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from ensemblelab.core.probabilities import ZERO
from ensemblelab.tool.readers.names import is_id_like, plain
from ensemblelab.tool.scores.layout import Layout, TableLayout

KEY_TITLE = re.compile(
    "date(time)?|time(stamp)?|ds|year|month|week|day|groups?|patient|subject|site|user|customer|store|shop|item|series"
)


@dataclass(frozen=True)
class OldLayout:
    """The options that versions 3 and 4 stored."""

    columns: Literal["classes", "members"] | None = None  # which the members' names now tell
    member_axis: Literal[0, 1] | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    id_column: str | None = None
    label_columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


def upgraded(layout: Layout, old: OldLayout, version: int) -> Layout:
    """Return the whole layout of an older ensemble."""
    members, classes = [], layout.classes
    for member in layout.members:
        has_one_column = layout.task.numeric or len(member.order) == 1
        member = replace(member, has_one_column=has_one_column, axis=old.member_axis, decimal=old.decimal)
        if member.name.startswith("member-"):  # it came in one array in Python, which always had the examples first
            member = replace(member, axis=1)
        is_binary, is_voter = layout.task.exclusive and len(classes.names) == 2, member.kind == "labels"
        if version < 3 and is_voter and not layout.task.exclusive:
            member = replace(member, hit_rate=1 - ZERO)  # a vote on a label was taken as certain
        elif version < 3 and is_binary and not is_voter:
            scored = classes.names[classes.known_positive != 0]  # by a single column, should the member have one
            member = replace(member, order=(scored,))
        members.append(member)
    # The columns of times and groups were listed among those to ignore, and only their titles tell them apart.
    keys = tuple(title for title in old.ignore if KEY_TITLE.fullmatch(plain(title)))
    ignore = tuple(t for t in old.ignore if t not in keys and (not is_id_like(t) or plain(t) == "id"))
    tables = TableLayout(old.id_column, keys, (), ignore, old.label_columns, old.header)
    return replace(layout, members=members, tables=tables)
