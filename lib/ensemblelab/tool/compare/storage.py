"""The file ensemble.json. Every version is read, and the latest is written."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator, with_config

from ensemblelab.core.errors import InputError
from ensemblelab.tool.compare.new_scores import ScoreRange
from ensemblelab.tool.scores.classes import Classes
from ensemblelab.tool.scores.kinds import KINDS
from ensemblelab.tool.scores.problem import MemberSchema, Schema
from ensemblelab.tool.scores.task import task_named

FORMAT, VERSION = "ensemblelab-ensemble", 4
EXACT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

# These two are stored field by field, as they are. A new field needs a default, which older files then get.
with_config(EXACT)(MemberSchema)
with_config(EXACT)(ScoreRange)


class Layout(BaseModel):
    """How the files were laid out, as fields of `Options`."""

    model_config = EXACT

    columns: Literal["classes", "members"] | None = None
    member_axis: Literal[0, 1] | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    id_column: str | None = None
    label_columns: list[str] = []
    ignore: list[str] = []


class Document(BaseModel):
    """The fields that every method has. Its own, such as `weights`, are checked as it restores itself."""

    model_config = ConfigDict(strict=True, extra="allow")

    format: Literal["ensemblelab-ensemble"]
    version: Literal[1, 2, 3, 4]
    task: Literal["classification", "multilabel", "regression"]
    method: str
    classes: list[str]
    classes_ordered: bool
    members: list[MemberSchema] = Field(min_length=1)
    labels: list[dict[str, Any]] | None = None
    metric: str | None = None
    output: Literal["decision", "value"] | None = None
    rule: dict[str, Any] | None = None
    subset: list[NonNegativeInt] | None = Field(None, min_length=1)
    logarithmic: bool = False
    classes_are_text: bool = False
    classes_ranked: bool = False
    positive: str | None = None
    layout: Layout = Layout()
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

    def to_schema(self) -> Schema:
        classes = Classes(self.classes, self.classes_ordered, self.positive, self.classes_ranked, self.classes_are_text)
        return Schema(task_named(self.task), classes, self.members, self.layout.model_dump(exclude_defaults=True))


def document_text(method: str, metric: str | None, schema: Schema, fitted: dict[str, Any]) -> str:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "metric": metric,
        "method": method,
        "task": schema.task,
        "classes": schema.classes.names,
        "classes_ordered": schema.classes.ordered,
        "classes_ranked": schema.classes.ranked,
        "classes_are_text": schema.classes.text,
        "positive": schema.classes.positive,
        "members": schema.members,
        "layout": schema.layout,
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
