"""The file ensemble.json. Every version is read, and the latest is written."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator, with_config

from ensemblelab.core.errors import InputError
from ensemblelab.tool.compare.old_layouts import OldLayout, upgraded
from ensemblelab.tool.compare.score_ranges import ScoreRange
from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.kinds import KINDS
from ensemblelab.tool.scores.layout import Layout, MemberLayout, TableLayout
from ensemblelab.tool.scores.task import task_named

FORMAT, VERSION = "ensemblelab-ensemble", 5
EXACT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

# These are stored field by field, as they are. A new field needs a default, which older files then get.
with_config(EXACT)(MemberLayout)
with_config(EXACT)(TableLayout)
with_config(EXACT)(OldLayout)
with_config(EXACT)(ScoreRange)


class Document(BaseModel):
    """The fields that every method has. Its own, such as `weights`, are checked as it restores itself."""

    model_config = ConfigDict(strict=True, extra="allow")

    format: Literal["ensemblelab-ensemble"]
    version: Literal[1, 2, 3, 4, 5]
    task: Literal["classification", "multilabel", "regression"]
    method: str
    classes: list[str]
    classes_ordered: bool
    members: list[MemberLayout] = Field(min_length=1)
    labels: list[dict[str, Any]] | None = None
    metric: str | None = None
    output: Literal["decision", "value"] | None = None
    rule: dict[str, Any] | None = None
    subset: list[NonNegativeInt] | None = Field(None, min_length=1)
    logarithmic: bool = False
    classes_are_text: bool = False
    classes_ranked: bool = False
    positive: str | None = None
    layout: OldLayout = OldLayout()  # of versions 3 and 4
    tables: TableLayout = TableLayout()
    ranges: list[ScoreRange] = []

    @model_validator(mode="after")
    def agrees_with_itself(self) -> Self:
        task, subset = task_named(self.task), self.subset or []
        fewest_classes = 2 if task.exclusive else 1
        classes_suit = not self.classes if task.numeric else len(self.classes) >= fewest_classes
        kinds = ["values"] if task.numeric else [*KINDS, "top-k"]
        hit_rates = [member.hit_rate for member in self.members if member.hit_rate is not None]
        columns = len(self.classes) or 1
        rules = {
            "classes must all differ": len(set(self.classes)) == len(self.classes),
            f"classes do not suit a {task} task": classes_suit,
            "positive must be one of the classes": self.positive in (None, *self.classes),
            "members must have different names": len({m.name for m in self.members}) == len(self.members),
            f"members must have a kind that suits {task}": all(member.kind in kinds for member in self.members),
            "members must have a hit_rate between 0 and 1": all(0 < rate < 1 for rate in hit_rates),
            "members must have a floor below their ceiling": all(m.floor < m.ceiling for m in self.members),
            "members must have a point or a comma as decimal": all(m.decimal in (None, ".", ",") for m in self.members),
            "ranges must have an entry for each member": len(self.ranges) in (0, len(self.members)),
            "ranges must have a mean for each column, or none": all(len(r.means) in (0, columns) for r in self.ranges),
            "ranges must have a positive deviation": all(r.deviation > 0 for r in self.ranges),
            "ranges must have two gaps for each peer": all(len(p.gaps) == 2 for r in self.ranges for p in r.peers),
            "members must have an order of the classes": all(set(m.order) <= set(self.classes) for m in self.members),
            "subset must list members, each once": len(set(subset) & set(range(len(self.members)))) == len(subset),
            "metric must be given, or null, from version 2 on": self.version == 1 or "metric" in self.model_fields_set,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError(broken[0])
        return self

    def to_layout(self) -> Layout:
        classes = Classes(self.classes, self.classes_ordered, self.positive, self.classes_ranked, self.classes_are_text)
        layout = Layout(task_named(self.task), classes, self.members, self.tables)
        return layout if self.version == VERSION else upgraded(layout, self.layout, self.version)


def document_text(method: str, metric: str | None, layout: Layout, fitted: dict[str, Any]) -> str:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "metric": metric,
        "method": method,
        "task": layout.task,
        "classes": layout.classes.names,
        "classes_ordered": layout.classes.ordered,
        "classes_ranked": layout.classes.ranked,
        "classes_are_text": layout.classes.text,
        "positive": layout.classes.positive,
        "members": layout.members,
        "tables": layout.tables,
    }
    return json.dumps(document | fitted, indent=2, ensure_ascii=False, allow_nan=False, default=asdict) + "\n"


def read_document(path: Path) -> Document:
    try:
        return Document.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("version",) and isinstance(first["input"], int) and first["input"] > VERSION:
            raise InputError(
                f"{path} has version {first['input']}; this release reads {VERSION}. Upgrade it."
            ) from None
        field, fault = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        cause = f"{field}: {fault}" if field else fault
        raise InputError(f"{path} is not an ensemble that `ensemblelab fit` wrote ({cause}). Fit again.") from None
